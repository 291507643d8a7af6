// SPDX-License-Identifier: BSD-2-Clause
/* Chooses the transport, the port and the GID for the peer that a caller names. */
#include "daemon/conn/resolve.h"
#include "daemon/rdma/driver.h"
#include "proto/base/transport.h"

static struct transport *choose_transport(const struct transports *transports,
					  const struct ipc_route *route)
{
	if (route->transport != QPLINK_TRANSPORT_DEFAULT)
		return transports_find(transports, route->transport);
	if (address_is_fabric(&route->peer))
		return transports_find(transports, QPLINK_TRANSPORT_UD);
	return transports_find(transports, transports->settings->network.transport);
}

int resolve_route(struct viewpoint from, const struct ipc_route *route,
		  struct resolution *resolution, struct fault *fault)
{
	const struct path_constraints constraints = { route->device, route->port_num,
						      route->source };
	const struct path_view view = transports_view_of(from.transports, from.netns);
	struct address *peer = &resolution->peer;
	int error;

	resolution->transport = choose_transport(from.transports, route);
	if (!resolution->transport)
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "this qplinkd has no transport number %u", route->transport);
	if (view.is_container && transport_is_foreign(resolution->transport->id))
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "%s needs a qplinkd in the container's own network namespace",
				 transport_name(resolution->transport->id));
	*peer = route->peer;
	if (peer->kind == ADDRESS_NONE)
		return fault_set(fault, QPLINK_REASON_INVALID, "no host was named");
	error = resolution->transport->ops->complete_address(resolution->transport, peer, fault);
	if (!error)
		error = path_for_caller(&view, peer, &constraints, &resolution->path, fault);
	if (!error && resolution->transport->ops->fit_path)
		error = resolution->transport->ops->fit_path(resolution->transport,
							     &resolution->path, fault);
	return error;
}

int resolve_alternatives(struct viewpoint from, const struct ipc_route *route,
			 struct path_list *list, struct fault *fault)
{
	const struct path_constraints constraints = { route->device, route->port_num,
						      route->source };
	const struct path_view view = transports_view_of(from.transports, from.netns);

	return path_list_for_caller(&view, &route->peer, &constraints, list, fault);
}

void resolve_describe(const struct transports *transports, const struct resolution *resolution,
		      struct ipc_resolved *resolved)
{
	const struct path *path = &resolution->path;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): fault_set() never returns 0 */
	struct device *device = path->port->device;
	struct qp_settings qp;

	settings_qp(transports->settings, (struct qp_scope){ device->name, &resolution->peer },
		    &qp);
	*resolved = (struct ipc_resolved){
		.route = { .transport = resolution->transport->id,
			   .peer = resolution->peer,
			   .port_num = path->port->number },
		.local = path->source,
		.port = path->local.address,
		.drive = device_drive(device, qp.drive),
	};
	memcpy(resolved->route.device, device->name, sizeof(resolved->route.device));
	if (qp.drive == QPLINK_DRIVE_DAEMON && resolved->drive != qp.drive &&
	    !device->has_warned_of_drive) {
		device->has_warned_of_drive = true;
		log_warn(
			"qp.drive = daemon cannot work on %s (driver %s), so its applications move "
			"their own QPs",
			device->name, device_driver(device)->name);
	}
}

int resolve_address(struct viewpoint from, const struct ipc_resolve *question, uint8_t index,
		    struct resolution *resolution, struct fault *fault)
{
	struct ipc_route route = question->route;

	route.peer = question->peers[index];
	return resolve_route(from, &route, resolution, fault);
}

int resolve_first_usable(struct viewpoint from, const struct ipc_resolve *question,
			 struct resolution *resolution, struct fault *fault)
{
	struct fault later;

	fault_set(fault, QPLINK_REASON_INVALID, "no host was named");
	for (uint8_t i = 0; i < question->count; i++) {
		if (!resolve_address(from, question, i, resolution, i ? &later : fault))
			return 0;
	}
	return -reason_errno(fault->reason);
}

int resolve_best(struct viewpoint from, const struct ipc_resolve *question,
		 struct ipc_resolved *answer, struct fault *fault)
{
	struct resolution resolution;
	struct fault cause;

	if (resolve_first_usable(from, question, &resolution, &cause))
		return fault_set(fault, cause.reason, "choosing a path to %s failed: %s",
				 address_text(&question->peers[0]).text, cause.text);
	resolve_describe(from.transports, &resolution, answer);
	answer->route.source = question->route.source;
	return 0;
}
