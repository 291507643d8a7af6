// SPDX-License-Identifier: BSD-2-Clause
/* Opens the devices that appear, follows their events, and lets go of those that vanish. */
#include "daemon/rdma/device.h"

#include "daemon/base/log.h"
#include "daemon/base/loop.h"
#include "daemon/rdma/hotplug.h"
#include "daemon/rdma/port.h"
#include "daemon/rdma/path/route.h"
#include "daemon/rdma/mover/uverbs.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#define VERBS_CLASS_FOLDER "/sys/class/infiniband_verbs"

struct devices {
	struct event_base *base;
	struct device *list;
	struct routes *routes;
	struct hotplug *hotplug;
	struct event *report;
	device_change_fn *changed;
	void *arg;
};

/* By enum rdma_driver_id, which older headers have only in part. */
static const struct driver_kind {
	const char *name;
	bool stateless; /* its provider keeps nothing from RTR and RTS in the client's memory */
	bool unmetered; /* it states a total for rd_in, but gives each QP memory of its own */
} driver_kinds[] = {
	[1] = { "mlx5" },
	[2] = { "mlx4", true },
	[4] = { "cxgb4" },
	[5] = { "mthca", true },
	[6] = { "bnxt_re" },
	[7] = { "ocrdma" },
	[9] = { "irdma" },
	[10] = { "vmw_pvrdma" },
	[11] = { "qedr" },
	[12] = { "hns" },
	[14] = { "rxe", true, true },
	[15] = { "hfi1", true },
	[16] = { "qib", true },
	[17] = { "efa" },
	[18] = { "siw" },
	[19] = { "erdma" },
	[20] = { "mana" },
	[21] = { "ionic" },
};

static const struct driver_kind *driver_kind(const struct device *device)
{
	static const struct driver_kind unknown = { "unknown" };
	const size_t id = device->driver_id;

	if (id >= sizeof(driver_kinds) / sizeof(*driver_kinds) || !driver_kinds[id].name)
		return &unknown;
	return &driver_kinds[id];
}

const char *device_driver_name(const struct device *device)
{
	return driver_kind(device)->name;
}

uint32_t device_total_rd_in(const struct device *device, uint32_t setting)
{
	return setting ?: driver_kind(device)->unmetered ? 0 : device->total_rd_in;
}

enum qplink_drive device_drive(const struct device *device, enum qplink_drive setting)
{
	if (setting == QPLINK_DRIVE_AUTO ? driver_kind(device)->stateless :
					   setting == QPLINK_DRIVE_DAEMON && device->driver_id)
		return QPLINK_DRIVE_DAEMON;
	return QPLINK_DRIVE_CLIENT;
}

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

struct routes *devices_routes(const struct devices *devices)
{
	return devices->routes;
}

static void tell(struct device *device, enum device_change change)
{
	const struct devices *devices = device->table;

	device->changed = false;
	if (devices->changed && !device->open_error)
		devices->changed(devices->arg, device, change);
}

void device_report_change(struct device *device)
{
	device->changed = true;
	event_active(device->table->report, 0, 0);
}

static void report_changes(evutil_socket_t fd, short what, void *arg)
{
	const struct devices *devices = arg;

	for (struct device *device = devices->list; device; device = device->next) {
		if (!device->changed)
			continue;
		log_debug("%s has changed", device->name);
		tell(device, DEVICE_CHANGED);
	}
}

/* Gives up all that the table itself holds open. */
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
	LL_DELETE(device->table->list, device);
	device->removed = true;
	device_close(device);
	tell(device, DEVICE_REMOVED);
	device_put(device);
}

static void scan(struct devices *devices);

static void async_readable(evutil_socket_t fd, short what, void *arg)
{
	struct device *device = arg;
	struct devices *devices = device->table;
	struct ibv_async_event event;
	bool fatal = false;

	while (!ibv_get_async_event(device->context, &event)) {
		log_debug("%s: %s", device->name, ibv_event_type_str(event.event_type));
		fatal |= event.event_type == IBV_EVENT_DEVICE_FATAL;
		ibv_ack_async_event(&event);
	}
	if (fatal || errno == EIO) {
		log_warn("%s has failed or been unplugged", device->name);
		device_remove(device);
		scan(devices);
		return;
	}
	for (unsigned int i = 0; i < device->port_count; i++)
		port_refresh(&device->ports[i]);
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
	device->async_event = event_new(device->table->base, context->async_fd,
					EV_READ | EV_PERSIST, async_readable, device);
	device->ports = calloc(attr.phys_port_cnt, sizeof(*device->ports));
	if (!device->ports || !device->async_event || event_add(device->async_event, NULL))
		return ENOMEM;
	device->port_count = attr.phys_port_cnt;
	for (unsigned int i = 0; i < device->port_count; i++) {
		device->ports[i].device = device;
		device->ports[i].number = (uint8_t)(i + 1);
		port_refresh(&device->ports[i]);
	}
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
	log_info("found %s (driver %s)%s", device->name, device_driver_name(device),
		 device->is_iwarp ? ", but iWARP cannot be connected out of band" : "");
	tell(device, DEVICE_ADDED);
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
	device->is_iwarp = found->transport_type == IBV_TRANSPORT_IWARP;
	device->node = node.st_rdev;
	device->node_inode = node.st_ino;
	device->table = devices;
	device->references = 1;
	LL_INSERT_INORDER(devices->list, device, by_name);
	return device;
}

static void device_rename(struct device *device, const char *name)
{
	log_info("%s is now called %s", device->name, name);
	snprintf(device->name, sizeof(device->name), "%s", name);
	LL_DELETE(device->table->list, device);
	LL_INSERT_INORDER(device->table->list, device, by_name);
	device_report_change(device);
}

static void device_found(struct devices *devices, struct ibv_device *found)
{
	struct device *device = devices->list;

	while (device && strcmp(device->node_name, found->dev_name) != 0)
		device = device->next;
	if (!device)
		device = device_add(devices, found);
	else if (strcmp(device->name, found->name) != 0)
		device_rename(device, found->name);
	if (device && !device->context)
		device_try_open(device, found);
}

/* Most drivers raise no event when they are removed: the node goes, and then they wait for us. */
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

static void host_changed(void *arg, unsigned int news)
{
	struct devices *devices = arg;

	if (news & HOTPLUG_ROUTES)
		routes_forget(devices->routes);
	if (news & HOTPLUG_DEVICES)
		scan(devices);
	if (!(news & HOTPLUG_LINKS))
		return;
	for (struct device *device = devices->list; device; device = device->next) {
		for (unsigned int i = 0; i < device->port_count; i++)
			port_follow_links(&device->ports[i]);
	}
}

struct devices *devices_new(struct loop *loop, device_change_fn *changed, void *arg)
{
	struct devices *devices = calloc(1, sizeof(*devices));

	if (!devices)
		return NULL;
	devices->base = loop->base;
	devices->report = event_new(loop->base, -1, 0, report_changes, devices);
	devices->routes = devices->report ? routes_new() : NULL;
	devices->hotplug = devices->routes ? hotplug_new(loop->base, host_changed, devices) : NULL;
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
	if (devices->report)
		event_free(devices->report);
	free(devices);
}
