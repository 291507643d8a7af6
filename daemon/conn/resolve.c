// SPDX-License-Identifier: BSD-2-Clause
/* From what a caller names to a transport, a port and a GID. */
#include "daemon/conn/resolve.h"

static const struct transport *choose_transport(const struct daemon *daemon,
						const struct ipc_route *route)
{
	if (route->transport != QPLINK_TRANSPORT_DEFAULT)
		return transport_find(route->transport);
	if (address_is_fabric(&route->peer))
		return transport_find(QPLINK_TRANSPORT_UD);
	return transport_find(daemon->settings->network.transport);
}

int resolve_route(struct daemon *daemon, const struct ipc_route *route,
		  struct resolution *resolution, struct fault *fault)
{
	const struct path_constraints wish = { route->device, route->port_num, route->source };
	const struct path_view view = daemon_view(daemon);
	struct address *peer = &resolution->peer;
	int error;

	resolution->transport = choose_transport(daemon, route);
	if (!resolution->transport)
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "this qplinkd has no transport number %u", route->transport);
	*peer = route->peer;
	if (peer->kind == ADDRESS_NONE)
		return fault_set(fault, QPLINK_REASON_INVALID, "no host was named");
	error = resolution->transport->complete_address(daemon, peer, fault);
	if (!error)
		error = path_for_caller(&view, peer, &wish, &resolution->path, fault);
	if (!error && resolution->transport->fit_path)
		error = resolution->transport->fit_path(daemon, &resolution->path, fault);
	return error;
}

void resolve_describe(const struct daemon *daemon, const struct resolution *resolution,
		      struct ipc_resolved *resolved)
{
	const struct path *path = &resolution->path;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): fault_set() never returns 0 */
	const struct device *device = path->port->device;
	struct qp_settings qp;

	settings_qp(daemon->settings, device->name, &resolution->peer, &qp);
	*resolved = (struct ipc_resolved){
		.route = { .transport = resolution->transport->id,
			   .peer = resolution->peer,
			   .port_num = path->port->number },
		.local = path->source,
		.port = path->local.address,
		.drive = device_drive(device, qp.drive),
	};
	memcpy(resolved->route.device, device->name, sizeof(resolved->route.device));
}

int resolve_first_usable(struct daemon *daemon, const struct ipc_resolve *question,
			 struct resolution *resolution, struct fault *fault)
{
	struct ipc_route route = question->route;
	struct fault later;

	fault_set(fault, QPLINK_REASON_INVALID, "no host was named");
	for (uint8_t i = 0; i < question->count; i++) {
		route.peer = question->peers[i];
		if (!resolve_route(daemon, &route, resolution, i ? &later : fault))
			return 0;
	}
	return -reason_errno(fault->reason);
}

int resolve_best(struct daemon *daemon, const struct ipc_resolve *question,
		 struct ipc_resolved *answer, struct fault *fault)
{
	struct resolution resolution;
	struct fault cause;

	if (resolve_first_usable(daemon, question, &resolution, &cause))
		return fault_set(fault, cause.reason, "choosing a path to %s failed: %s",
				 address_text(&question->peers[0]).text, cause.text);
	resolve_describe(daemon, &resolution, answer);
	answer->route.source = question->route.source;
	return 0;
}
