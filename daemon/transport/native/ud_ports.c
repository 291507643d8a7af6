// SPDX-License-Identifier: BSD-2-Clause
/* Keeps one service QP on each port that can have one, and remembers why the others have none. */
#include <stdlib.h>

#include "daemon/rdma/partition.h"
#include "daemon/transport/native/ud.h"

struct ud_failure {
	const struct port *port;
	struct fault fault;
	struct ud_failure *next;
};

struct ud_port *ud_find_port(const struct ud *ud, const struct port *wanted)
{
	struct ud_port *port;

	DL_FOREACH(ud->ports, port)
		if (service_qp_port(port->service) == wanted)
			break;
	return port;
}

int ud_check_port(const struct ud *ud, const struct port *port, struct fault *fault)
{
	const struct ud_failure *failure;

	if (ud_find_port(ud, port))
		return 0;
	LL_SEARCH_SCALAR(ud->failures, failure, port, port);
	if (!failure)
		return fault_set(fault, QPLINK_REASON_NO_RESOURCES, "it has not been opened yet");
	*fault = failure->fault;
	return -reason_errno(fault->reason);
}

bool ud_port_lacks_ud(const struct ud *ud, const struct port *port)
{
	struct fault fault;

	return ud_check_port(ud, port, &fault) && fault.reason == QPLINK_REASON_NO_DEVICE;
}

static void note_failure(struct ud *ud, const struct port *port, const struct fault *fault)
{
	struct ud_failure *failure = malloc(sizeof(*failure));

	log_warn("no ud transport and no heartbeats on %s port %u: %s", port->device->name,
		 port->number, fault->text);
	if (!failure)
		return;
	*failure = (struct ud_failure){ .port = port, .fault = *fault };
	LL_PREPEND(ud->failures, failure);
}

/* Forgets those of @device, or all if it is NULL. */
static void forget_failures(struct ud *ud, const struct device *device)
{
	struct ud_failure **link = &ud->failures;

	while (*link) {
		struct ud_failure *failure = *link;

		if (device && failure->port->device != device) {
			link = &failure->next;
		} else {
			*link = failure->next;
			free(failure);
		}
	}
}

static void on_renumbered(void *arg)
{
	const struct ud_port *port = arg;

	ud_announce_change(port->native);
	loop_wake(port->native->shared->loop);
}

static void open_port(struct native *native, struct port *rdma_port)
{
	const struct transports *shared = native->shared;
	struct ud_port *port = calloc(1, sizeof(*port));
	struct service_qp_options options = {
		.qkey = DATAGRAM_QKEY,
		.receives = shared->settings->ud.queue_depth,
		.max_payload = DATAGRAM_MAX,
		.keep_longer = true, /* the doctor's probes */
		.receive = ud_receive,
		.renumbered = on_renumbered,
		.arg = port,
	};
	struct qp_settings qp;
	struct fault fault;

	/* Handshakes travel in the same partition and class as the connections that they make. */
	settings_qp(shared->settings, (struct qp_scope){ rdma_port->device->name }, &qp);
	options.pkey = (uint16_t)qp.defaults.pkey ?: partition_default(rdma_port);
	options.sl = (uint8_t)qp.defaults.sl;
	options.traffic_class = (uint8_t)qp.defaults.traffic_class;
	options.hop_limit = (uint8_t)qp.defaults.hop_limit;
	fault_no_memory(&fault);
	if (port)
		port->service = service_qp_open(shared->loop, rdma_port, &options, &fault);
	if (!port || !port->service) {
		note_failure(&native->ud, rdma_port, &fault);
		free(port);
		return;
	}
	port->native = native;
	port->configured_pkey = (uint16_t)qp.defaults.pkey;
	DL_APPEND(native->ud.ports, port);
}

void ud_update_ports(struct native *native, struct device *device)
{
	forget_failures(&native->ud, device);
	for (uint8_t i = 0; i < device->port_count; i++) {
		struct port *rdma_port = &device->ports[i];
		const struct ud_port *port = ud_find_port(&native->ud, rdma_port);

		/* A port without GIDs, such as a switchdev representor, is never chosen. */
		if (!port_is_usable(rdma_port) || !rdma_port->gid_count)
			continue;
		if (port)
			service_qp_follow_pkey(port->service, port->configured_pkey ?:
								      partition_default(rdma_port));
		else
			open_port(native, rdma_port);
	}
}

static void close_port(struct ud_port *port)
{
	struct ud *ud = &port->native->ud;
	const struct peer *peer;

	DL_FOREACH(port->native->shared->engine->peers, peer) {
		struct native_peer *remote = native_peer_of(peer);

		if (remote && remote->port == port)
			ud_unbind_link(remote);
	}
	ud->counters[DATAGRAM_OVERSIZED] += service_qp_counters(port->service)->receive_dropped;
	service_qp_close(port->service);
	DL_DELETE(ud->ports, port);
	free(port);
}

void ud_close_ports(struct native *native, const struct device *device)
{
	struct ud_port *port, *next;

	forget_failures(&native->ud, device);
	DL_FOREACH_SAFE(native->ud.ports, port, next)
		if (!device || service_qp_port(port->service)->device == device)
			close_port(port);
}
