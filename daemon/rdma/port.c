// SPDX-License-Identifier: BSD-2-Clause
/* Reads a port's state and its tables of GIDs and P_Keys, and looks things up in them. */
#include "daemon/rdma/port.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/rdma/ipoib.h"
#include "daemon/rdma/driver.h"
#include "daemon/rdma/sa/path_records.h"
#include "daemon/rdma/partition.h"

#include <endian.h>
#include <errno.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#define READ_RETRY SECOND

/* The kernel takes this much off an interface's MTU, in iboe_get_mtu(). */
#define ROCE_HEADERS 96

static enum fabric_kind fabric_of(const struct port *port, const struct ibv_gid_entry *entry)
{
	if (!port->is_ethernet)
		return FABRIC_INFINIBAND;
	return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? FABRIC_ROCE_V2 : FABRIC_ROCE_V1;
}

static bool is_usable_entry(const struct port *port, const struct ibv_gid_entry *entry)
{
	/* An address vector has one byte for the index; InfiniBand pads with bare prefixes. */
	return entry->port_num == port->number && entry->gid_index <= UINT8_MAX &&
	       (port->is_ethernet || entry->gid.global.interface_id);
}

/* Both tables come from calloc(), so their padding is equal too. */
static bool same_table(const void *a, size_t a_count, const void *b, size_t b_count, size_t size)
{
	return a_count == b_count && (!a_count || !memcmp(a, b, a_count * size));
}

static void warn_unreadable(const struct port *port, const char *what, int error)
{
	log_warn("cannot read the %s of %s port %u: %s", what, port->device->name, port->number,
		 strerror(error));
}

uint8_t roce_mtu_within(uint32_t interface_mtu)
{
	uint8_t mtu = MTU_4096;

	while (mtu > MTU_256 && mtu_bytes(mtu) + ROCE_HEADERS > interface_mtu)
		mtu--;
	return mtu;
}

/*
 * Returns 0 for an interface that this namespace does not have. Unlike a query of the port, these
 * calls never wait for the RTNL lock.
 */
static uint8_t interface_mtu(int socket, uint32_t ifindex)
{
	struct ifreq request = { .ifr_ifindex = (int)ifindex };

	if (!ifindex || ioctl(socket, SIOCGIFNAME, &request) || ioctl(socket, SIOCGIFMTU, &request))
		return 0;
	return roce_mtu_within((uint32_t)request.ifr_mtu);
}

/* A VLAN can have a smaller MTU than its port, and some drivers leave no room for headers. */
static void read_interface_mtus(const struct port *port, struct gid_entry *gids, size_t count)
{
	const int any_socket = devices_socket(port->device->devices);

	for (size_t i = 0; port->is_ethernet && i < count; i++)
		gids[i].mtu = interface_mtu(any_socket, gids[i].ifindex);
}

/* Takes over @gids. */
static void set_gids(struct port *port, struct gid_entry *gids, size_t count)
{
	read_interface_mtus(port, gids, count);
	if (!same_table(port->gids, port->gid_count, gids, count, sizeof(*gids))) {
		port->gid_generation++;
		device_mark_changed(port->device);
	}
	free(port->gids);
	port->gids = gids;
	port->gid_count = count;
}

void port_read_gids(struct port *port)
{
	/* The call covers every port of the device. */
	const size_t room = (size_t)port->gid_slots * port->device->port_count + 1;
	struct ibv_gid_entry *entries = calloc(room, sizeof(*entries));
	const ssize_t count =
		entries ? ibv_query_gid_table(port->device->context, entries, room, 0) : -ENOMEM;
	struct gid_entry *gids = count >= 0 ? calloc((size_t)count + 1, sizeof(*gids)) : NULL;
	size_t usable = 0;

	port->gids_are_stale = false;
	for (ssize_t i = 0; gids && i < count; i++) {
		if (!is_usable_entry(port, &entries[i]))
			continue;
		memcpy(gids[usable].gid, entries[i].gid.raw, GID_SIZE);
		gids[usable].ifindex = entries[i].ndev_ifindex;
		gids[usable].index = (uint8_t)entries[i].gid_index;
		gids[usable++].fabric = (uint8_t)fabric_of(port, &entries[i]);
	}
	free(entries);
	if (gids)
		set_gids(port, gids, usable);
	else
		warn_unreadable(port, "GIDs", count < 0 ? (int)-count : ENOMEM);
}

/* One read of a port. Its worker touches nothing else, so it has a copy of all that it needs. */
struct port_reading {
	struct job job;
	struct port *port;
	struct ibv_context *context;
	uint8_t number;
	bool is_ethernet;
	unsigned int parts; /* enum port_part; P_Keys are read only together with the state */

	int error; /* a positive errno */
	struct ibv_port_attr attr;
	uint16_t *pkeys;
	struct ifaddrs *interfaces;
};

static int read_state(struct port_reading *reading)
{
	int error = ibv_query_port(reading->context, reading->number, &reading->attr);

	/*
	 * Netlink announces a new MTU before Soft-RoCE has it. Its query copies the old one, and
	 * only then waits for the link's change to end, so it is the second answer that counts.
	 */
	if (!error && reading->is_ethernet)
		error = ibv_query_port(reading->context, reading->number, &reading->attr);
	reading->is_ethernet = reading->attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	return error;
}

/* libibverbs reads the table under the device's first name, and so cannot after a rename. */
static int keep_old_pkeys(struct port_reading *reading)
{
	free(reading->pkeys);
	reading->pkeys = NULL;
	return 0;
}

static int read_pkeys(struct port_reading *reading)
{
	reading->pkeys = calloc((size_t)reading->attr.pkey_tbl_len + 1, sizeof(*reading->pkeys));
	if (!reading->pkeys)
		return ENOMEM;
	for (int i = 0; i < reading->attr.pkey_tbl_len; i++) {
		__be16 pkey;

		if (!ibv_query_pkey(reading->context, reading->number, i, &pkey))
			reading->pkeys[i] = be16toh(pkey);
		else if (!i)
			return keep_old_pkeys(reading);
	}
	return 0;
}

static void reading_run(struct job *job)
{
	struct port_reading *reading = container_of(job, struct port_reading, job);

	if (reading->parts & PORT_STATE)
		reading->error = read_state(reading);
	if (!reading->error && reading->parts & PORT_PKEYS)
		reading->error = read_pkeys(reading);
	if (!reading->error && reading->parts & PORT_IPOIB && !reading->is_ethernet &&
	    getifaddrs(&reading->interfaces))
		reading->error = errno;
}

static void set_state(struct port *port, const struct ibv_port_attr *attr)
{
	const struct driver *driver = device_driver(port->device);
	const uint16_t lid = driver->has_false_lid ? 0 : attr->lid;

	if (attr->state != port->state || attr->active_mtu != port->mtu || lid != port->lid)
		device_mark_changed(port->device);
	port->state = attr->state;
	port->is_ethernet = attr->link_layer == IBV_LINK_LAYER_ETHERNET;
	port->mtu = (uint8_t)attr->active_mtu;
	port->lid = lid;
	/* RoCE ports set the flag too, but there every release uses a GRH anyway. */
	port->flags =
		(!port->is_ethernet && attr->flags & IBV_QPF_GRH_REQUIRED ? PORT_NEEDS_GRH : 0) |
		(driver->has_fixed_mtu ? PORT_FIXED_MTU : 0);
	/* Silence from the last subnet manager says nothing about this one. */
	if (attr->sm_lid != port->sm_lid)
		path_records_forget(port);
	port->sm_lid = attr->sm_lid;
	port->sm_sl = attr->sm_sl;
	port->gid_slots = (uint32_t)attr->gid_tbl_len;
	port_read_gids(port);
}

/* Takes over @pkeys. */
static void set_pkeys(struct port *port, uint16_t *pkeys, size_t count)
{
	if (!same_table(port->pkeys, port->pkey_count, pkeys, count, sizeof(*pkeys)))
		device_mark_changed(port->device);
	free(port->pkeys);
	port->pkeys = pkeys;
	port->pkey_count = count;
}

static void set_ipoib(struct port *port, const struct ifaddrs *interfaces)
{
	struct ipoib_table fresh;
	const int error = ipoib_find(port, interfaces, &fresh);

	if (error) {
		warn_unreadable(port, "IPoIB addresses", error);
		free(fresh.addresses);
		return;
	}
	if (!same_table(port->ipoib.addresses, port->ipoib.count, fresh.addresses, fresh.count,
			sizeof(*fresh.addresses)))
		device_mark_changed(port->device);
	free(port->ipoib.addresses);
	port->ipoib = fresh;
}

/* Gives the port what was read, and frees the rest. */
static void reading_finish(struct port_reading *reading)
{
	struct port *port = reading->port;

	if (!port->device->removed && reading->error) {
		warn_unreadable(port, "attributes", reading->error);
		port->stale_parts |= reading->parts;
		loop_timer_start(device_loop(port->device), &port->retry, READ_RETRY);
	} else if (!port->device->removed) {
		if (reading->parts & PORT_STATE)
			set_state(port, &reading->attr);
		if (reading->pkeys)
			set_pkeys(port, reading->pkeys, reading->attr.pkey_tbl_len);
		reading->pkeys = NULL;
		if (reading->interfaces)
			set_ipoib(port, reading->interfaces);
	}
	free(reading->pkeys);
	if (reading->interfaces)
		freeifaddrs(reading->interfaces);
}

static struct port_reading reading_of(struct port *port, unsigned int parts)
{
	return (struct port_reading){
		.port = port,
		.context = port->device->context,
		.number = port->number,
		.is_ethernet = port->is_ethernet,
		.parts = parts & PORT_PKEYS ? parts | PORT_STATE : parts,
	};
}

static void on_retry(struct loop_timer *timer)
{
	port_read_later(container_of(timer, struct port, retry), 0);
}

void port_init(struct port *port, struct device *device, uint8_t number)
{
	struct port_reading reading;

	*port = (struct port){ .device = device, .number = number };
	loop_timer_init(&port->retry, on_retry);
	reading = reading_of(port, PORT_EVERYTHING);
	reading_run(&reading.job);
	reading_finish(&reading);
}

static void reading_done(struct job *job)
{
	struct port_reading *reading = container_of(job, struct port_reading, job);
	struct port *port = reading->port;

	reading_finish(reading);
	free(reading);
	port->is_being_read = false;
	if (port->stale_parts && !port->device->removed && !loop_timer_is_running(&port->retry))
		port_read_later(port, 0);
	device_release_context(port->device);
}

void port_read_later(struct port *port, unsigned int parts)
{
	struct port_reading *reading;

	port->stale_parts |= parts;
	if (port->is_being_read)
		return;
	reading = malloc(sizeof(*reading));
	if (!reading) {
		warn_unreadable(port, "attributes", ENOMEM);
		return;
	}
	*reading = reading_of(port, port->stale_parts);
	reading->job = (struct job){ reading_run, reading_done, LANE_PORT_READS };
	port->stale_parts = 0;
	loop_timer_cancel(device_loop(port->device), &port->retry);
	port->is_being_read = true;
	device_hold_context(port->device);
	workers_submit(device_loop(port->device)->workers, &reading->job);
}

void port_follow_link(struct port *port)
{
	port_read_gids(port);
	port_read_later(port, PORT_STATE);
}

bool port_uses_interface(const struct port *port, uint32_t ifindex)
{
	for (size_t i = 0; i < port->gid_count; i++)
		if (port->gids[i].ifindex == ifindex)
			return true;
	return false;
}

void port_clear(struct port *port)
{
	loop_timer_cancel(device_loop(port->device), &port->retry);
	path_records_close(port);
	free(port->gids);
	free(port->pkeys);
	free(port->ipoib.addresses);
	port->ipoib = (struct ipoib_table){ 0 };
	port->gids = NULL;
	port->pkeys = NULL;
	port->gid_count = 0;
	port->pkey_count = 0;
	port->state = IBV_PORT_DOWN;
	port->gid_generation++;
}

bool port_is_usable(const struct port *port)
{
	return port->state == IBV_PORT_ACTIVE && device_is_supported(port->device);
}

uint8_t port_gid_mtu(const struct port *port, const uint8_t gid[GID_SIZE])
{
	uint8_t mtu = port->mtu;

	for (size_t i = 0; i < port->gid_count; i++)
		if (port->gids[i].mtu && !memcmp(port->gids[i].gid, gid, GID_SIZE))
			mtu = MIN(mtu, port->gids[i].mtu);
	return mtu;
}

static int fail_removed(const struct port *port, struct fault *fault)
{
	return fault_set(fault, QPLINK_REASON_DEVICE_REMOVED, "%s has been removed",
			 port->device->name);
}

int port_find_pkey(const struct port *port, uint16_t pkey, uint16_t *index, struct fault *fault)
{
	const uint16_t wanted[] = { pkey | PKEY_FULL_MEMBER, pkey & ~PKEY_FULL_MEMBER };

	*index = 0;
	if (!pkey)
		return 0;
	if (port->device->removed)
		return fail_removed(port, fault);
	/* Partition 0 marks an empty slot. */
	for (size_t choice = 0; wanted[1] && choice < 2; choice++) {
		for (size_t i = 0; i < port->pkey_count; i++) {
			if (port->pkeys[i] == wanted[choice]) {
				*index = (uint16_t)i;
				return 0;
			}
		}
	}
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "%s port %u is not in the partition with P_Key 0x%04x", port->device->name,
			 port->number, pkey);
}

const struct gid_entry *port_entry(const struct port *port, const struct port_address *address,
				   int index)
{
	for (size_t i = 0; address->lid == port->lid && i < port->gid_count; i++) {
		const struct gid_entry *entry = &port->gids[i];

		if (!memcmp(entry->gid, address->gid, GID_SIZE) &&
		    entry->fabric == address->fabric && (index < 0 || entry->index == index))
			return entry;
	}
	return NULL;
}

static const struct gid_entry *cached_gid(const struct port *port,
					  const struct port_address *address, uint8_t hint)
{
	const struct gid_entry *found = NULL;

	for (size_t i = 0; i < port->gid_count; i++) {
		const struct gid_entry *entry = &port->gids[i];

		if (memcmp(entry->gid, address->gid, GID_SIZE) != 0)
			continue;
		if (address->fabric != FABRIC_UNSTATED && address->fabric != entry->fabric)
			continue;
		if (!found || entry->index == hint ||
		    (found->index != hint && entry->fabric > found->fabric))
			found = entry;
	}
	return found;
}

/* The event that tells of a change may still be waiting its turn in this pass of the loop. */
static bool kernel_confirms(struct port *port, const struct gid_entry *entry)
{
	const usec_t pass = loop_now(device_loop(port->device));
	struct ibv_gid_entry actual;

	if (port->confirmed_index == entry->index && port->confirmed_at == pass)
		return true;
	if (ibv_query_gid_ex(port->device->context, port->number, entry->index, &actual, 0) ||
	    memcmp(actual.gid.raw, entry->gid, GID_SIZE) != 0 ||
	    fabric_of(port, &actual) != entry->fabric)
		return false;
	port->confirmed_index = entry->index;
	port->confirmed_at = pass;
	return true;
}

int port_find_gid(struct port *port, const struct port_address *address, uint8_t *index,
		  struct fault *fault)
{
	if (port->device->removed)
		return fail_removed(port, fault);
	for (int attempt = 0; attempt < 2; attempt++) {
		const struct gid_entry *entry;

		if (attempt)
			port_read_gids(port);
		entry = cached_gid(port, address, *index);
		if (entry && kernel_confirms(port, entry)) {
			*index = entry->index;
			return 0;
		}
	}
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "%s port %u no longer has GID %s: its address has been removed",
			 port->device->name, port->number, gid_text(address->gid).text);
}
