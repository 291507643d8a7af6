// SPDX-License-Identifier: BSD-2-Clause
/* The doctor's checks of this host: daemon, device, port, GID, route and service QP. */
#include "daemon/report/doctor/doctor_host.h"

#include <sys/resource.h>
#include <unistd.h>

#include "daemon/report/doctor/finding.h"
#include "daemon/report/report.h"

/* The search for a path says what stopped it; this says which check that amounts to. */
static const char *failed_check(const struct report *report, const struct ipc_route *route,
				const struct fault *fault)
{
	const char *wanted =
		route->device[0] ? route->device : report->manager->settings->network.device;
	const char *check = "device";

	if (fault->reason != QPLINK_REASON_NO_DEVICE)
		return fault->reason == QPLINK_REASON_NO_PATH ? "gid" : "route";
	for (const struct device *device = devices_first(report->manager->transports->devices);
	     device; device = device->next) {
		if (device->is_iwarp || (wanted[0] && strcmp(wanted, device->name) != 0))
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

static int find_path(struct report *report, const struct ipc_resolve *host,
		     struct resolution *resolution, struct fault *fault)
{
	const struct ipc_route *route = &host->route;
	const struct path_constraints constraints = { route->device, route->port_num,
						      route->source };
	const struct path_view view = transports_path_view(report->manager->transports);
	const struct address nobody = { .kind = ADDRESS_NONE };
	struct ipc_resolve native = *host;

	if (!host->count)
		return path_for_caller(&view, &nobody, &constraints, &resolution->path, fault);
	/* Over TCP where that can be had, so that a dead fabric does not hide the peer. */
	native.route.transport =
		address_is_fabric(&host->peers[0]) ? QPLINK_TRANSPORT_UD : QPLINK_TRANSPORT_TCP;
	return resolve_first_usable(report->manager->transports, &native, resolution, fault);
}

static void send_port(struct row *row, const struct port *port)
{
	const struct device *device = port->device;

	row_text(row, "device", device->name);
	finding_ok(row, "device", "%s, with the %s driver", device->name,
		   device_driver_name(device));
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

static bool check_service_qp(struct row *row, const struct path *path)
{
	const struct address address = ud_address(&row->report->native->ud, path);
	struct rlimit limit;
	struct fault fault;

	if (address.kind != ADDRESS_NONE) {
		finding_ok(row, "service_qp", "qplinkd takes datagrams at %s",
			   address_text(&address).text);
		return true;
	}
	if (!getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != RLIM_INFINITY) {
		fault_set(&fault, QPLINK_REASON_NO_RESOURCES,
			  "qplinkd has no service QP on %s, and may lock only %ju KiB of memory",
			  path->port->device->name, (uintmax_t)limit.rlim_cur >> 10);
		finding_failed(row, "memlock", &fault,
			       "restart qplinkd with LimitMEMLOCK=infinity or `ulimit -l "
			       "unlimited`; its log has the exact error");
	} else {
		fault_set(&fault, QPLINK_REASON_NO_DEVICE, "qplinkd has no service QP on %s",
			  path->port->device->name);
		finding_failed(row, "service_qp", &fault,
			       "see qplinkd's log for why; check qp.pkey and ud.queue_depth");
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
	if (find_path(report, host, resolution, &fault)) {
		send_no_path(row, &host->route, &fault);
		return false;
	}
	send_port(row, path->port);
	send_gid(row, path, has_peer);
	if (has_peer)
		finding_ok(row, "route", "%s: %s", address_text(&resolution->peer).text, path->why);
	return check_service_qp(row, path);
}
