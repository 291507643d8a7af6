// SPDX-License-Identifier: BSD-2-Clause
/* Choosing the path, on made-up devices and routes. */
#include "daemon/rdma/ipoib.h"
#include "daemon/rdma/path/path.h"

#include <errno.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define V1 FABRIC_ROCE_V1
#define V2 FABRIC_ROCE_V2
#define IB FABRIC_INFINIBAND
#define CONTAINER 20 /* an interface in another namespace */
#define MANAGEMENT 9 /* an interface without a device */

static struct {
	struct device devices[3];
	struct port ports[3][2];
	struct gid_entry gids[3][2][8];
	size_t device_count;
	struct {
		struct subnet to;
		struct route route;
	} routes[8];
	size_t route_count;
	struct subnet_list subnets;
	struct {
		struct ifaddrs entry;
		char name[16];
		struct sockaddr_storage address;
	} listed[10];
	size_t listed_count;
	struct ifaddrs *interfaces;
} host;

static struct path_view view;
static struct path_constraints wish;
static struct path path;
static struct fault fault;

static struct address ip(const char *text)
{
	struct address address = { .kind = ADDRESS_IP };

	assert_true(ip_parse(address.bytes, text));
	return address;
}

static int first_route(struct routes *routes, const struct route_query *query, struct route *route)
{
	const struct gid_entry *gids = &host.gids[0][0][0];

	/* Every GID's address is local to its own interface, unless that is a container's. */
	for (size_t i = 0; query->wants_entry && i < sizeof(host.gids) / sizeof(*gids); i++) {
		*route = (struct route){ .is_local = true };
		if (gids[i].ifindex == query->ifindex && query->ifindex != CONTAINER &&
		    !memcmp(gids[i].gid, query->destination, GID_SIZE))
			return 0;
	}
	for (size_t i = 0; i < host.route_count; i++) {
		*route = host.routes[i].route;
		if (subnet_match(&host.routes[i].to, query->destination) &&
		    (!query->ifindex || query->ifindex == route->ifindex))
			return 0;
	}
	return -ENETUNREACH;
}

static void add_route(const char *to, const char *source, uint32_t ifindex)
{
	assert_true(subnet_parse(&host.routes[host.route_count].to, to));
	assert_true(ip_parse(host.routes[host.route_count].route.source, source));
	host.routes[host.route_count++].route.ifindex = ifindex;
}

static struct port *add_port(struct device *device, uint16_t lid)
{
	struct port *port = &device->ports[device->port_count];

	*port = (struct port){ .device = device,
			       .state = IBV_PORT_ACTIVE,
			       .is_ethernet = !lid,
			       .lid = lid,
			       .mtu = MTU_1024,
			       .gids = host.gids[device - host.devices][device->port_count] };
	port->number = ++device->port_count;
	return port;
}

static struct port *add_device(const char *name, uint16_t lid)
{
	struct device *device = &host.devices[host.device_count];

	snprintf(device->name, sizeof(device->name), "%s", name);
	device->ports = host.ports[host.device_count];
	device->max_rd_in = 16;
	device->max_rd_out = 8;
	if (host.device_count++)
		device[-1].next = device;
	view.devices = host.devices;
	return add_port(device, lid);
}

static void add_gid(struct port *port, uint8_t index, const char *text, uint8_t fabric,
		    uint32_t ifindex)
{
	struct gid_entry *entry = &port->gids[port->gid_count++];

	*entry = (struct gid_entry){ .index = index, .fabric = fabric, .ifindex = ifindex };
	assert_true(ip_parse(entry->gid, text));
}

/* Adds to what getifaddrs() would give, and returns the room for the entry's address. */
static struct sockaddr_storage *add_listed(const char *name)
{
	__auto_type listed = &host.listed[host.listed_count++];

	snprintf(listed->name, sizeof(listed->name), "%s", name);
	listed->entry = (struct ifaddrs){ .ifa_next = host.interfaces,
					  .ifa_name = listed->name,
					  .ifa_addr = (struct sockaddr *)&listed->address };
	host.interfaces = &listed->entry;
	return &listed->address;
}

static void add_ipoib_link(const char *name, const char *gid, uint16_t pkey)
{
	static struct sockaddr_storage broadcasts[10];
	uint8_t *broadcast = (uint8_t *)&broadcasts[host.listed_count];
	const struct sockaddr_ll link = { .sll_family = AF_PACKET,
					  .sll_hatype = ARPHRD_INFINIBAND,
					  .sll_halen = 20 };
	uint8_t *room = memcpy(add_listed(name), &link, sizeof(link));

	assert_true(ip_parse(room + offsetof(struct sockaddr_ll, sll_addr) + 4, gid));
	broadcast[offsetof(struct sockaddr_ll, sll_addr) + 8] = (uint8_t)(pkey >> 8);
	broadcast[offsetof(struct sockaddr_ll, sll_addr) + 9] = (uint8_t)pkey;
	host.interfaces->ifa_broadaddr = (struct sockaddr *)broadcast;
}

static void add_address(const char *label, const char *text)
{
	const struct address address = ip(text);

	address_to_socket(&address, add_listed(label));
}

/* Two rails, the first with both versions and gaps, and a management network. */
static void add_rails(void)
{
	struct port *port = add_device("roce0", 0);

	add_gid(port, 0, "fe80::1", V1, 2);
	add_gid(port, 1, "fe80::1", V2, 2);
	add_gid(port, 4, "10.0.0.7", V2, 2);
	add_gid(port, 5, "10.0.0.1", V1, 2);
	add_gid(port, 6, "10.0.0.1", V2, 2);
	add_gid(port, 9, "fd00::1", V2, 2);
	port = add_device("roce1", 0);
	add_gid(port, 0, "fe80::2", V2, 3);
	add_gid(port, 1, "10.1.0.1", V2, 3);
	add_route("10.0.0.0/24", "10.0.0.1", 2);
	add_route("fd00::/64", "fd00::1", 2);
	add_route("10.1.0.0/24", "10.1.0.1", 3);
	add_route("192.0.2.0/24", "192.0.2.1", MANAGEMENT);
	add_route("127.0.0.0/8", "127.0.0.1", 1);
}

static int call(const char *peer)
{
	const struct address address = ip(peer);

	return path_for_caller(&view, &address, &wish, &path, &fault);
}

static int answer(const char *gid, uint8_t fabric, const char *dialled, const char *device)
{
	struct port_address caller = { .fabric = fabric, .lid = fabric == IB ? 40 : 0 };
	const struct address local = ip(dialled);

	assert_true(ip_parse(caller.gid, gid));
	return path_for_acceptor(&view, &caller, &local, device, &path, &fault);
}

#define assert_chosen(result, device_name, index)                          \
	do {                                                               \
		assert_int_equal(result, 0);                               \
		assert_string_equal(path.port->device->name, device_name); \
		assert_int_equal(path.local.gid_index, index);             \
	} while (0)

#define assert_refused(result, why, words)                           \
	do {                                                         \
		assert_true((result) < 0);                           \
		assert_int_equal(fault.reason, QPLINK_REASON_##why); \
		assert_non_null(strstr(fault.text, words));          \
	} while (0)

static int set_up(void **state)
{
	memset(&host, 0, sizeof(host));
	view = (struct path_view){ .route = first_route, .subnets = &host.subnets };
	wish = (struct path_constraints){ 0 };
	return 0;
}

static void the_routed_address_wins_in_version_2(void **state)
{
	add_rails();
	assert_chosen(call("10.0.0.2"), "roce0", 6);
	assert_int_equal(path.local.address.fabric, V2);
	assert_int_equal(path.local.max_rd_out, 8);
	assert_chosen(call("fd00::2"), "roce0", 9);
	assert_chosen(call("10.1.0.2"), "roce1", 1);
	assert_refused(call("10.9.0.2"), UNREACHABLE, "to 10.9.0.2");
}

static void a_peer_behind_a_router_gets_no_link_local_gid(void **state)
{
	add_rails();
	add_route("172.16.0.0/12", "10.0.0.1", 2);
	add_route("2001:db8::/32", "fd00::1", 2);
	assert_chosen(call("172.16.5.2"), "roce0", 6);
	assert_chosen(call("2001:db8::2"), "roce0", 9);
	assert_chosen(answer("172.16.5.2", V2, "192.0.2.1", NULL), "roce0", 6);
}

/* Containers that share an adapter share its table. Ours has the routes of interface 8 alone. */
static void the_gids_of_other_containers_are_passed_over(void **state)
{
	struct port *port = add_device("roce0", 0);

	add_gid(port, 1, "10.0.0.1", V2, 7);
	add_gid(port, 3, "10.0.0.5", V2, 8);
	add_gid(port, 5, "10.0.0.9", V2, 9);
	add_route("10.0.0.0/24", "10.0.0.5", 8);
	assert_chosen(call("10.0.0.2"), "roce0", 3);
	assert_chosen(answer("10.0.0.2", V2, "192.0.2.1", NULL), "roce0", 3);
}

static void a_control_address_without_a_gid_gets_the_best_active_port(void **state)
{
	add_rails();
	assert_chosen(call("127.0.0.1"), "roce0", 6);
	assert_chosen(call("192.0.2.2"), "roce0", 6);
	assert_memory_equal(path.source.bytes, ip("192.0.2.1").bytes, GID_SIZE);
	host.ports[0][0].state = IBV_PORT_DOWN;
	assert_chosen(call("192.0.2.2"), "roce1", 1);
	host.ports[1][0].gid_count = 1;
	assert_chosen(call("192.0.2.2"), "roce1", 0);
}

static void settings_beat_routing_and_the_application_beats_both(void **state)
{
	add_rails();
	view.named = &(struct device_list){ 2, { "absent", "roce1" } };
	assert_chosen(call("10.0.0.2"), "roce1", 1);
	wish.source = ip("10.0.0.7");
	assert_chosen(call("10.0.0.2"), "roce0", 4);
	wish = (struct path_constraints){ .device = "roce0" };
	assert_chosen(call("10.1.0.2"), "roce0", 6);

	wish.device = NULL;
	view.named = NULL;
	assert_true(subnet_parse(&host.subnets.items[host.subnets.count++], "fd00::/64"));
	assert_chosen(call("10.1.0.2"), "roce0", 9);
}

static void each_obstacle_is_named(void **state)
{
	assert_refused(call("10.0.0.2"), NO_DEVICE, "no RDMA device");
	add_rails();
	view.named = &(struct device_list){ 1, { "mlx5_9" } };
	assert_refused(call("10.0.0.2"), NO_DEVICE, "mlx5_9, which network.device");
	wish = (struct path_constraints){ .source = ip("192.0.2.1") };
	assert_refused(call("192.0.2.2"), NO_PATH, "192.0.2.1 is not a GID");
	wish = (struct path_constraints){ .device = "roce1", .port_num = 2 };
	assert_refused(call("10.0.0.2"), NO_DEVICE, "roce1 has no port 2");
	wish.port_num = 0;
	host.ports[1][0].state = IBV_PORT_DOWN;
	assert_refused(call("10.0.0.2"), NO_DEVICE, "roce1 port 1 is not active");
	host.devices[1].transport = IBV_TRANSPORT_IWARP;
	assert_refused(call("10.0.0.2"), NO_DEVICE, "roce1 is an iWARP");
	host.devices[1].open_error = EACCES;
	assert_refused(call("10.0.0.2"), NO_DEVICE, "cannot open roce1");
}

static void the_acceptor_matches_the_callers_kind_of_gid(void **state)
{
	add_rails();
	assert_chosen(answer("10.0.0.2", V1, "10.0.0.1", NULL), "roce0", 5);
	assert_chosen(answer("fd00::2", V2, "10.0.0.1", NULL), "roce0", 9);
	assert_chosen(answer("fe80::9", FABRIC_UNSTATED, "10.1.0.1", NULL), "roce1", 0);
	assert_refused(answer("10.1.0.2", V1, "10.1.0.1", "roce1"), NO_PATH, "RoCE v1");
	assert_refused(answer("fe80::9", IB, "10.0.0.1", NULL), NO_PATH, "InfiniBand");
}

static void the_acceptor_prefers_the_dialled_address_if_it_reaches(void **state)
{
	add_rails();
	assert_chosen(answer("10.0.0.2", V2, "10.0.0.7", NULL), "roce0", 4);
	assert_chosen(answer("10.1.0.2", V2, "10.0.0.7", NULL), "roce1", 1);
	assert_chosen(answer("10.1.0.2", V2, "192.0.2.1", NULL), "roce1", 1);
	assert_chosen(answer("10.0.0.7", V2, "127.0.0.1", NULL), "roce0", 4);
	assert_refused(answer("10.9.0.2", V2, "10.0.0.1", NULL), NO_PATH, "no route");
	add_route("10.0.0.0/24", "10.1.0.1", 3);
	assert_chosen(answer("10.0.0.2", V2, "10.1.0.1", NULL), "roce1", 1);
}

static void infiniband_goes_by_lid_and_subnet_prefix(void **state)
{
	const struct address lid = { .kind = ADDRESS_LID, .lid = 40 };
	struct port *port;

	add_rails();
	assert_refused(path_for_caller(&view, &lid, &wish, &path, &fault), NO_PATH, "LID 40");
	port = add_device("ib0", 11);
	add_gid(port, 0, "fe80::11", IB, 0);
	add_gid(add_port(port->device, 12), 0, "fec0::12", IB, 0);
	assert_chosen(path_for_caller(&view, &lid, &wish, &path, &fault), "ib0", 0);
	assert_chosen(call("192.0.2.2"), "ib0", 0);
	assert_int_equal(path.local.address.lid, 11);
	assert_chosen(answer("fec0::40", IB, "192.0.2.1", NULL), "ib0", 0);
	assert_int_equal(path.local.port_num, 2);
	assert_chosen(call("10.0.0.2"), "roce0", 6);
}

static void an_ipoib_address_stands_for_its_port(void **state)
{
	struct port *ports[] = { add_device("ib0", 11), add_device("ib1", 12) };

	add_gid(ports[0], 0, "fec0::11", IB, 0);
	add_gid(ports[1], 0, "fec0::12", IB, 0);
	add_ipoib_link("ib", "fe80::11", 0xffff);
	add_ipoib_link("ib1", "fe80::12", 0xffff);
	add_ipoib_link("ib1.8001", "fe80::12", 0x8001);
	add_address("ib", "10.0.0.1");
	add_address("ib1:extra", "10.1.0.1");
	add_address("ib1.8001", "fd01::1");
	add_address("eth0", "192.0.2.1");
	add_listed("tun0");
	host.interfaces->ifa_addr = NULL;
	add_route("10.0.0.0/24", "10.0.0.1", 2);
	add_route("10.1.0.0/24", "10.1.0.1", 3);
	add_route("fd01::/64", "fd01::1", 4);
	add_route("192.0.2.0/24", "192.0.2.1", MANAGEMENT);
	for (size_t i = 0; i < 2; i++) {
		assert_int_equal(ipoib_find(ports[i], host.interfaces, &ports[i]->ipoib), 0);
		assert_int_equal(ports[i]->ipoib.count, i + 1);
	}

	assert_chosen(call("10.0.0.2"), "ib0", 0);
	assert_chosen(call("10.1.0.2"), "ib1", 0);
	assert_int_equal(path.ipoib_pkey, 0xffff);
	assert_chosen(call("fd01::2"), "ib1", 0);
	assert_int_equal(path.ipoib_pkey, 0x8001);
	assert_chosen(call("192.0.2.2"), "ib0", 0);
	assert_chosen(answer("fec0::40", IB, "10.0.0.1", NULL), "ib0", 0);
	assert_chosen(answer("fec0::40", IB, "10.1.0.1", NULL), "ib1", 0);
	wish.source = ip("10.1.0.1");
	assert_chosen(call("10.0.0.2"), "ib1", 0);
	wish = (struct path_constraints){ 0 };
	assert_true(subnet_parse(&host.subnets.items[host.subnets.count++], "10.1.0.0/24"));
	assert_chosen(call("192.0.2.2"), "ib1", 0);
	free(ports[0]->ipoib.addresses);
	free(ports[1]->ipoib.addresses);
}

static void a_choice_among_equal_infiniband_ports_is_called_a_guess(void **state)
{
	add_gid(add_device("ib0", 11), 0, "fe80::11", IB, 0);
	assert_chosen(answer("fe80::40", IB, "192.0.2.1", NULL), "ib0", 0);
	assert_null(strstr(path.why, "guess"));
	add_gid(add_device("ib1", 11), 0, "fe80::12", IB, 0);
	assert_chosen(answer("fe80::40", IB, "192.0.2.1", NULL), "ib0", 0);
	assert_non_null(strstr(path.why, "guess"));
}

static void a_containers_gid_is_never_chosen(void **state)
{
	struct port *port = add_device("roce0", 0);

	add_gid(port, 1, "10.0.0.1", V2, CONTAINER);
	add_gid(port, 2, "10.0.0.9", V2, 2);
	add_route("192.0.2.0/24", "192.0.2.1", MANAGEMENT);
	assert_chosen(call("192.0.2.2"), "roce0", 2);
}

static void a_literal_gid_is_routed(void **state)
{
	struct address peer = ip("10.1.0.2");

	add_rails();
	peer.kind = ADDRESS_GID;
	assert_chosen(path_for_caller(&view, &peer, &wish, &path, &fault), "roce1", 1);
}

static void udapl_takes_index_0_or_nothing(void **state)
{
	add_rails();
	assert_chosen(call("10.0.0.2"), "roce0", 6);
	assert_chosen(path_use_first_gid(&path, &fault), "roce0", 0);
	assert_int_equal(path.local.address.fabric, V1);
	path.port->gids++;
	assert_refused(path_use_first_gid(&path, &fault), NO_PATH, "index 0");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(the_routed_address_wins_in_version_2, set_up),
		cmocka_unit_test_setup(a_peer_behind_a_router_gets_no_link_local_gid, set_up),
		cmocka_unit_test_setup(the_gids_of_other_containers_are_passed_over, set_up),
		cmocka_unit_test_setup(a_control_address_without_a_gid_gets_the_best_active_port,
				       set_up),
		cmocka_unit_test_setup(settings_beat_routing_and_the_application_beats_both,
				       set_up),
		cmocka_unit_test_setup(each_obstacle_is_named, set_up),
		cmocka_unit_test_setup(the_acceptor_matches_the_callers_kind_of_gid, set_up),
		cmocka_unit_test_setup(the_acceptor_prefers_the_dialled_address_if_it_reaches,
				       set_up),
		cmocka_unit_test_setup(infiniband_goes_by_lid_and_subnet_prefix, set_up),
		cmocka_unit_test_setup(an_ipoib_address_stands_for_its_port, set_up),
		cmocka_unit_test_setup(a_choice_among_equal_infiniband_ports_is_called_a_guess,
				       set_up),
		cmocka_unit_test_setup(a_containers_gid_is_never_chosen, set_up),
		cmocka_unit_test_setup(a_literal_gid_is_routed, set_up),
		cmocka_unit_test_setup(udapl_takes_index_0_or_nothing, set_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
