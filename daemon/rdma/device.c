// SPDX-License-Identifier: BSD-2-Clause
/* Opens the devices that appear, follows their events, and lets go of those that vanish. */
#include "daemon/rdma/device.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/rdma/hotplug.h"
#include "lib/common/device_name.h"
#include "proto/base/table.h"
#include "daemon/rdma/port.h"
#include "daemon/rdma/path/route.h"
#include "daemon/rdma/mover/uverbs.h"
#include "daemon/rdma/driver.h"
#include "daemon/rdma/sa/path_records.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define VERBS_CLASS_FOLDER "/sys/class/infiniband_verbs"

struct devices {
	struct loop *loop;
	struct device *list;
	uint32_t last_serial;
	struct routes *routes;
	struct hotplug *hotplug;
	struct loop_timer report; /* it runs while a device has a change to report */
	device_change_fn *changed;
	void (*routes_changed)(void *arg);
	void *arg;
};

struct device *device_get(struct device *device)
{
	device->references++;
	return device;
}

void device_put(struct device *device)
{
	if (!device || --device->references)
		return;
	free(device->ports);
	free(device);
}

struct port *port_get(struct port *port)
{
	device_get(port->device);
	return port;
}

void port_put(struct port *port)
{
	if (port)
		device_put(port->device);
}

struct ibv_context *device_hold_context(struct device *device)
{
	device_get(device)->context_users++;
	return device->context;
}

void device_release_context(struct device *device)
{
	if (!--device->context_users) {
		ibv_close_device(device->context);
		device->context = NULL;
	}
	device_put(device);
}

struct port *device_port(const struct device *device, unsigned int number)
{
	return number >= 1 && number <= device->port_count ? &device->ports[number - 1] : NULL;
}

struct device *devices_first(const struct devices *devices)
{
	return devices->list;
}

struct device *devices_find(const struct devices *devices, const char *name)
{
	struct device *device = devices->list;

	while (device && strcmp(device->name, name) != 0)
		device = device->next;
	return device;
}

uint32_t port_id(const struct port *port)
{
	return port->device->serial << CHAR_BIT | port->number;
}

struct port *devices_port(const struct devices *devices, uint32_t id)
{
	const struct device *device;

	LL_SEARCH_SCALAR(devices->list, device, serial, id >> CHAR_BIT);
	return device ? device_port(device, id & UINT8_MAX) : NULL;
}

uint64_t devices_hardware(const struct devices *devices)
{
	const struct device *device = devices->list;

	while (device && !device->node_guid)
		device = device->next;
	return device ? be64toh(device->node_guid) : 0;
}

bool devices_have_address(const struct devices *devices, const uint8_t ip[GID_SIZE])
{
	struct route_query query = { .wants_entry = 1 };
	struct route route;
	int error;

	memcpy(query.destination, ip, GID_SIZE);
	error = routes_lookup(devices->routes, &query, &route);
	return error ? error == -ENOMEM : route.is_local && !route.is_down;
}

struct routes *devices_routes(const struct devices *devices)
{
	return devices->routes;
}

static void notify_now(struct device *device, enum device_change change)
{
	const struct devices *devices = device->devices;

	if (change != DEVICE_FAILED_OVER)
		device->changed = false;
	if (devices->changed && !device->open_error)
		devices->changed(devices->arg, device, change);
}

void device_mark_changed(struct device *device)
{
	device->changed = true;
	loop_timer_start(device->devices->loop, &device->devices->report, 0);
}

int devices_socket(const struct devices *devices)
{
	return hotplug_socket(devices->hotplug);
}

struct loop *device_loop(const struct device *device)
{
	return device->devices->loop;
}

static void on_report_timer(struct loop_timer *timer)
{
	const struct devices *devices = container_of(timer, struct devices, report);

	for (struct device *device = devices->list; device; device = device->next) {
		if (!device->changed)
			continue;
		log_debug("%s has changed", device->name);
		notify_now(device, DEVICE_CHANGED);
	}
}

/* Gives up all that the list itself holds open. */
static void device_close(struct device *device)
{
	for (unsigned int i = 0; i < device->port_count; i++)
		port_clear(&device->ports[i]);
	if (device->async_event)
		event_free(device->async_event);
	device->async_event = NULL;
	if (device->context)
		device_release_context(device);
}

static void device_remove(struct device *device)
{
	LL_DELETE(device->devices->list, device);
	device->removed = true;
	device_close(device);
	notify_now(device, DEVICE_REMOVED);
	device_put(device);
}

static void scan(struct devices *devices);

static void follow_port_event(const struct device *device, const struct ibv_async_event *event)
{
	struct port *port = device_port(device, (unsigned int)event->element.port_num);
	unsigned int parts;

	switch (event->event_type) {
	case IBV_EVENT_GID_CHANGE:
		/* A port without GIDs has no known interface, so it may have missed a new MTU. */
		parts = port && !port->gid_count ? PORT_STATE | PORT_IPOIB : 0;
		if (port)
			port->gids_are_stale = true;
		break;
	case IBV_EVENT_PORT_ERR:
	case IBV_EVENT_LID_CHANGE:
	case IBV_EVENT_SM_CHANGE:
		parts = PORT_STATE;
		break;
	case IBV_EVENT_PORT_ACTIVE:
	case IBV_EVENT_PKEY_CHANGE:
	case IBV_EVENT_CLIENT_REREGISTER:
		parts = PORT_EVERYTHING;
		break;
	default:
		return;
	}
	if (port && parts) {
		path_records_forget(port);
		port_read_later(port, parts);
	}
}

static void async_readable(evutil_socket_t fd, short what, void *arg)
{
	struct device *device = arg;
	struct devices *devices = device->devices;
	struct ibv_async_event event;
	bool fatal = false;

	while (!ibv_get_async_event(device->context, &event)) {
		log_debug("%s: %s", device->name, ibv_event_type_str(event.event_type));
		fatal |= event.event_type == IBV_EVENT_DEVICE_FATAL;
		follow_port_event(device, &event);
		ibv_ack_async_event(&event);
	}
	if (fatal || errno == EIO) {
		log_warn("%s has failed or been unplugged", device->name);
		device_remove(device);
		scan(devices);
		return;
	}
	for (unsigned int i = 0; i < device->port_count; i++) {
		if (device->ports[i].gids_are_stale)
			port_read_gids(&device->ports[i]);
	}
}

uint8_t device_depth_limit(int reported)
{
	return (uint8_t)MAX(0, MIN(reported, DEPTH_MAX));
}

/* Returns 0 or a positive errno. */
static int device_open(struct device *device, struct ibv_device *found)
{
	struct ibv_device_attr attr;
	struct ibv_context *context = ibv_open_device(found);
	int error;

	if (!context)
		return errno ? errno : ENODEV;
	device->context = context;
	device_hold_context(device);
	error = ibv_query_device(context, &attr);
	if (error)
		return error;
	device->max_rd_in = device_depth_limit(attr.max_qp_rd_atom);
	device->max_rd_out = device_depth_limit(attr.max_qp_init_rd_atom);
	device->total_rd_in = (uint32_t)MAX(0, attr.max_res_rd_atom);
	device->node_guid = attr.node_guid;
	device->driver_id = uverbs_find_driver(context->cmd_fd);

	evutil_make_socket_nonblocking(context->async_fd);
	device->async_event = event_new(device->devices->loop->base, context->async_fd,
					EV_READ | EV_PERSIST, async_readable, device);
	device->ports = calloc(attr.phys_port_cnt, sizeof(*device->ports));
	if (!device->ports || !device->async_event || event_add(device->async_event, NULL))
		return ENOMEM;
	device->port_count = attr.phys_port_cnt;
	for (unsigned int i = 0; i < device->port_count; i++)
		port_init(&device->ports[i], device, (uint8_t)(i + 1));
	return 0;
}

struct node_path {
	char text[sizeof(VERBS_CLASS_FOLDER "/") + IBV_SYSFS_NAME_MAX];
};

static struct node_path node_path(const char *folder, const char *node_name)
{
	struct node_path path;

	snprintf(path.text, sizeof(path.text), "%s/%s", folder, node_name);
	return path;
}

static void device_try_open(struct device *device, struct ibv_device *found)
{
	const struct node_path path = node_path(VERBS_NODE_FOLDER, device->node_name);
	const int earlier_error = device->open_error;

	/* Asked to open a node that it may not, libibverbs waits for seconds. */
	if (faccessat(AT_FDCWD, path.text, R_OK | W_OK, AT_EACCESS))
		device->open_error = errno;
	else
		device->open_error = device_open(device, found);
	if (device->open_error) {
		device_close(device);
		free(device->ports);
		device->ports = NULL;
		if (device->open_error != earlier_error)
			log_warn("cannot open %s (%s): %s", device->name, path.text,
				 strerror(device->open_error));
		return;
	}
	log_info("found %s (driver %s)%s", device->name, device_driver(device)->name,
		 device_is_supported(device) ? "" : ", but it is neither InfiniBand nor RoCE");
	notify_now(device, DEVICE_ADDED);
}

static int by_name(const struct device *a, const struct device *b)
{
	return strverscmp(a->name, b->name);
}

static struct device *device_add(struct devices *devices, const struct ibv_device *found)
{
	struct device *device;
	struct stat node;

	if (stat(node_path(VERBS_NODE_FOLDER, found->dev_name).text, &node))
		return NULL;
	device = calloc(1, sizeof(*device));
	if (!device) {
		log_error("no memory for the device %s", found->name);
		return NULL;
	}
	snprintf(device->name, sizeof(device->name), "%s", found->name);
	snprintf(device->node_name, sizeof(device->node_name), "%s", found->dev_name);
	device->transport = found->transport_type;
	device->node = node.st_rdev;
	device->node_inode = node.st_ino;
	device->devices = devices;
	device->serial = ++devices->last_serial;
	device->references = 1;
	LL_INSERT_INORDER(devices->list, device, by_name);
	return device;
}

static void device_rename(struct device *device, const char *name)
{
	log_info("%s is now called %s", device->name, name);
	snprintf(device->name, sizeof(device->name), "%s", name);
	LL_DELETE(device->devices->list, device);
	LL_INSERT_INORDER(device->devices->list, device, by_name);
	device_mark_changed(device);
}

static void device_found(struct devices *devices, struct ibv_device *found)
{
	const struct device_name name = device_present_name(found);
	struct device *device = devices->list;

	while (device && strcmp(device->node_name, found->dev_name) != 0)
		device = device->next;
	if (!device)
		device = device_add(devices, found);
	if (device && strcmp(device->name, name.text) != 0)
		device_rename(device, name.text);
	if (device && !device->context)
		device_try_open(device, found);
}

/* Most drivers raise no event on removal: the node goes, and the kernel waits for our close. */
static bool device_is_gone(const struct device *device)
{
	struct stat node;

	if (stat(node_path(VERBS_NODE_FOLDER, device->node_name).text, &node))
		return errno == ENOENT;
	if (node.st_ino != device->node_inode)
		return true;
	return stat(node_path(VERBS_CLASS_FOLDER, device->node_name).text, &node) &&
	       errno == ENOENT;
}

static void scan(struct devices *devices)
{
	struct device *device, *next;
	struct ibv_device **found;

	LL_FOREACH_SAFE(devices->list, device, next) {
		if (device_is_gone(device)) {
			log_info("%s has been removed", device->name);
			device_remove(device);
		}
	}
	if (access(VERBS_NODE_FOLDER, F_OK))
		return;
	found = ibv_get_device_list(NULL);
	if (!found) {
		log_warn("cannot list the RDMA devices: %m");
		return;
	}
	for (size_t i = 0; found[i]; i++)
		device_found(devices, found[i]);
	ibv_free_device_list(found);
}

static void on_devices_changed(void *arg)
{
	scan(arg);
}

/* No verbs event tells of a new MTU on Ethernet. */
static void on_link_changed(void *arg, uint32_t ifindex)
{
	const struct devices *devices = arg;

	for (struct device *device = devices->list; device; device = device->next) {
		for (unsigned int i = 0; i < device->port_count; i++) {
			struct port *port = &device->ports[i];

			if (port->is_ethernet &&
			    (ifindex == HOTPLUG_ANY_LINK || port_uses_interface(port, ifindex)))
				port_follow_link(port);
		}
	}
}

static void on_failover(void *arg, uint32_t ifindex)
{
	const struct devices *devices = arg;

	for (struct device *device = devices->list; device; device = device->next) {
		for (unsigned int i = 0; i < device->port_count; i++) {
			if (port_uses_interface(&device->ports[i], ifindex)) {
				notify_now(device, DEVICE_FAILED_OVER);
				break;
			}
		}
	}
}

/* On Ethernet an address is a GID, and so has a verbs event. On InfiniBand it has none. */
static void on_addresses_changed(void *arg)
{
	const struct devices *devices = arg;

	for (struct device *device = devices->list; device; device = device->next) {
		for (unsigned int i = 0; i < device->port_count; i++)
			if (!device->ports[i].is_ethernet)
				port_read_later(&device->ports[i], PORT_IPOIB);
	}
}

static void on_routes_changed(void *arg)
{
	const struct devices *devices = arg;

	routes_forget(devices->routes);
	if (devices->routes_changed)
		devices->routes_changed(devices->arg);
}

void devices_watch_routes(struct devices *devices, void (*changed)(void *arg))
{
	devices->routes_changed = changed;
}

static const struct hotplug_ops hotplug_ops = {
	.devices_changed = on_devices_changed,
	.link_changed = on_link_changed,
	.failed_over = on_failover,
	.addresses_changed = on_addresses_changed,
	.routes_changed = on_routes_changed,
};

struct devices *devices_new(struct loop *loop, device_change_fn *changed, void *arg)
{
	struct devices *devices = calloc(1, sizeof(*devices));

	if (!devices)
		return NULL;
	devices->loop = loop;
	loop_timer_init(&devices->report, on_report_timer);
	devices->routes = routes_new(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
	if (devices->routes)
		devices->hotplug = hotplug_new(loop->base, &hotplug_ops, devices);
	if (!devices->hotplug) {
		devices_free(devices);
		return NULL;
	}
	scan(devices);
	devices->changed = changed;
	devices->arg = arg;
	return devices;
}

void devices_free(struct devices *devices)
{
	struct device *device, *next;

	if (!devices)
		return;
	devices->changed = NULL;
	LL_FOREACH_SAFE(devices->list, device, next) {
		device_remove(device);
	}
	hotplug_free(devices->hotplug);
	routes_free(devices->routes);
	loop_timer_cancel(devices->loop, &devices->report);
	free(devices);
}
