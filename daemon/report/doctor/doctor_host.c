// SPDX-License-Identifier: BSD-2-Clause
/* The doctor's checks of this host: daemon, device, port, GID, route, class and service QP. */
#include "daemon/report/doctor/doctor_host.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/report/doctor/checkup.h"
#include "daemon/report/doctor/finding.h"
#include "daemon/report/report.h"
#include "daemon/rdma/driver.h"
#include "daemon/rdma/sa/path_records.h"

/* The search for a path says what stopped it; this says which check that amounts to. */
static const char *failed_check(const struct report *report, const struct ipc_route *route,
				const struct fault *fault)
{
	const struct device_list *named = &report->manager->settings->network.device;
	const char *check = "device";

	if (fault->reason != QPLINK_REASON_NO_DEVICE)
		return fault->reason == QPLINK_REASON_NO_PATH ? "gid" : "route";
	for (const struct device *device = devices_first(report->manager->transports->devices);
	     device; device = device->next) {
		if (!device_is_supported(device) ||
		    (route->device[0] ? strcmp(route->device, device->name) != 0 :
					!device_list_has(named, device->name)))
			continue;
		for (uint8_t i = 0; i < device->port_count; i++) {
			if (port_is_usable(&device->ports[i]))
				return "gid";
			check = "port";
		}
	}
	return check;
}

static void send_no_path(struct row *row, const struct ipc_route *route, const struct fault *fault)
{
	const char *check = failed_check(row->report, route, fault);
	const char *remedy;

	if (fault->reason == QPLINK_REASON_UNREACHABLE)
		remedy = "check the address, or add a route to it; `ip route get` shows the choice";
	else if (fault->reason == QPLINK_REASON_NO_PATH)
		remedy = "give the RDMA interface an address that suits the peer's, or correct "
			 "network.subnet; `qplink devices` shows the GIDs";
	else
		remedy = "check network.device against `qplink devices`, and that qplinkd's user "
			 "may open /dev/infiniband/uverbs*";
	finding_failed(row, check, fault, remedy);
}

static int find_path(const struct row *row, const struct ipc_resolve *host,
		     struct resolution *resolution, struct fault *fault)
{
	const struct ipc_route *route = &host->route;
	const struct path_constraints constraints = { route->device, route->port_num,
						      route->source };
	const struct path_view view =
		transports_view_of(row->report->manager->transports, row->client->netns);
	const struct address nobody = { .kind = ADDRESS_NONE };

	if (!host->count)
		return path_for_caller(&view, &nobody, &constraints, &resolution->path, fault);
	return checkup_resolve(row, host, resolution, fault);
}

static void send_port(struct row *row, const struct port *port)
{
	const struct device *device = port->device;

	row_text(row, "device", device->name);
	finding_ok(row, "device", "%s, with the %s driver", device->name,
		   device_driver(device)->name);
	finding_ok(row, "port", "port %u is active, on %s, with an MTU of %u", port->number,
		   port->is_ethernet ? "Ethernet" : "InfiniBand", mtu_bytes(port->mtu));
}

static void send_gid(struct row *row, const struct path *path, bool has_peer)
{
	const uint8_t *gid = path->local.address.gid;

	if (path->port->is_ethernet && gid_is_link_local(gid) && !has_peer)
		finding_warning(row, "gid", "the best GID is link-local, so it cannot be routed",
				"give the device's interface an IP address");
	else
		finding_ok(row, "gid", "%s, at index %u", gid_text(gid).text,
			   path->local.gid_index);
}

/* The type of service that the kernel's connection manager was told to use, or 0. */
static unsigned long read_default_tos(const struct port *port)
{
	char path[PATH_MAX], text[8] = "";
	FILE *file;

	snprintf(path, sizeof(path), "/sys/kernel/config/rdma_cm/%s/ports/%u/default_roce_tos",
		 port->device->name, port->number);
	file = fopen(path, "re");
	if (!file)
		return 0;
	if (!fgets(text, sizeof(text), file))
		text[0] = '\0';
	fclose(file);
	return strtoul(text, NULL, 10);
}

static void check_traffic_class(struct row *row, const struct resolution *resolution)
{
	const struct port *port = resolution->path.port;
	const unsigned long tos = read_default_tos(port);
	char message[160], remedy[160];
	struct qp_settings qp;

	settings_qp(row->report->manager->settings,
		    (struct qp_scope){ port->device->name,
				       resolution->peer.kind ? &resolution->peer : NULL },
		    &qp);
	if (!tos || tos == (unsigned long)qp.defaults.traffic_class)
		return;
	snprintf(message, sizeof(message),
		 "librdmacm's connections get the traffic class %lu here (default_roce_tos), but "
		 "qplink's get %d",
		 tos, qp.defaults.traffic_class);
	snprintf(
		remedy, sizeof(remedy),
		"set qp.traffic_class = %lu, and qp.sl to its priority if the switches go by VLAN tags",
		tos);
	finding_warning(row, "traffic_class", message, remedy);
}

static void check_path_records(struct row *row, const struct port *port)
{
	const int error = path_records_error(port);
	char message[160];

	if (!row->report->manager->settings->network.path_records) {
		finding_warning(
			row, "path_records",
			"each path's service level and MTU are a guess, since the subnet "
			"administrator is not asked",
			"set network.path_records if the fabric has QoS, mixed MTUs or routers");
	} else if (error) {
		snprintf(message, sizeof(message),
			 "paths are a guess, since the last query failed: %s", strerror(error));
		finding_warning(
			row, "path_records", message,
			error == ETIMEDOUT ?
				"check the subnet manager with `sminfo`" :
				"let qplinkd open /dev/infiniband/umad*, as adapters.md describes");
	} else {
		finding_ok(row, "path_records",
			   "%ju asked for so far, and the last query did not fail",
			   (uintmax_t)path_records_asked(port));
	}
}

static bool check_service_qp(struct row *row, const struct path *path)
{
	const struct ud *ud = &row->report->native->ud;
	const struct address address = ud_address(ud, path);
	struct fault cause, fault;
	struct rlimit limit;

	if (!ud_check_port(ud, path->port, &cause)) {
		finding_ok(row, "service_qp", "qplinkd takes datagrams at %s",
			   address.kind ? address_text(&address).text :
					  gid_text(path->local.address.gid).text);
		return true;
	}
	if (ud_port_lacks_ud(ud, path->port)) {
		finding_warning(row, "service_qp", cause.text,
				"use the tcp transport, which then carries the heartbeats too");
		return true;
	}
	if (cause.reason == QPLINK_REASON_NO_RESOURCES && !getrlimit(RLIMIT_MEMLOCK, &limit) &&
	    limit.rlim_cur != RLIM_INFINITY) {
		fault_set(&fault, cause.reason,
			  "qplinkd has no service QP, and may lock only %ju KiB of memory: %s",
			  (uintmax_t)limit.rlim_cur >> 10, cause.text);
		finding_failed(
			row, "memlock", &fault,
			"restart qplinkd with LimitMEMLOCK=infinity or `ulimit -l unlimited`");
	} else {
		fault_set(&fault, QPLINK_REASON_NO_DEVICE, "qplinkd has no service QP: %s",
			  cause.text);
		finding_failed(row, "service_qp", &fault, "check qp.pkey and ud.queue_depth");
	}
	return false;
}

bool doctor_check_host(struct row *row, const struct ipc_resolve *host,
		       struct resolution *resolution)
{
	struct report *report = row->report;
	const bool has_peer = host->count > 0;
	const struct path *path = &resolution->path;
	struct fault fault;

	finding_ok(row, "daemon", "qplinkd %s answers, as process %d on %s", PACKAGE_VERSION,
		   getpid(), report->manager->engine.self.name);
	if (find_path(row, host, resolution, &fault)) {
		send_no_path(row, &host->route, &fault);
		return false;
	}
	send_port(row, path->port);
	send_gid(row, path, has_peer);
	if (has_peer)
		finding_ok(row, "route", "%s: %s", address_text(&resolution->peer).text, path->why);
	if (path->port->is_ethernet)
		check_traffic_class(row, resolution);
	else
		check_path_records(row, path->port);
	return check_service_qp(row, path);
}
