// SPDX-License-Identifier: BSD-2-Clause
/* Ends the connections whose QP a change of port or GID has killed. */
#include "daemon/conn/endpoint.h"

static bool has_moved_qp(const struct endpoint *endpoint)
{
	const enum hs_state state = endpoint->holder.conn->hs.state;

	return endpoint->port &&
	       (state == HS_READY || state == HS_REPLIED || state == HS_HAS_MOVED);
}

static void fail(const struct endpoint *endpoint, const struct fault *fault)
{
	engine_close(endpoint->holder.conn, fault->reason, fault->text, (struct bytes){ 0 });
}

/*
 * A QP holds on to its entry in the GID table. If the address is removed, that entry is useless for
 * good: the same address, added again, gets another index.
 */
void endpoint_check_gid(const struct endpoint *endpoint)
{
	const struct conn *conn = endpoint->holder.conn;
	const struct port *port = endpoint->port;
	struct fault fault;

	if (!has_moved_qp(endpoint) || port_entry(port, &conn->offer.port, conn->plan.sgid_index))
		return;
	/* An InfiniBand port that is down may get its LID back. */
	if (!port->is_ethernet && !port_is_usable(port))
		return;
	if (port->lid != conn->offer.port.lid)
		fault_set(&fault, QPLINK_REASON_NO_PATH,
			  "%s port %u has changed its LID from %u to %u; connect again",
			  port->device->name, port->number, conn->offer.port.lid, port->lid);
	else
		fault_set(&fault, QPLINK_REASON_NO_PATH,
			  "%s port %u has lost the QP's GID %s, as when its address is removed or "
			  "its link goes down; connect again",
			  port->device->name, port->number, gid_text(conn->offer.port.gid).text);
	fail(endpoint, &fault);
}

/* The kernel may move a port's QPs to ERR when its link goes down, as it does on Soft-RoCE. */
static void check_qp_state(const struct endpoint *endpoint, const struct qp_states *states)
{
	const struct port *port = endpoint->port;
	struct fault fault;

	if (!has_moved_qp(endpoint) || !port->device->may_have_killed_qps ||
	    qp_states_find(states, port->device->name, endpoint->holder.conn->offer.qpn) !=
		    IBV_QPS_ERR)
		return;
	fault_set(&fault, QPLINK_REASON_NO_PATH,
		  "the QP is in ERR after a change of %s port %u, as when its link goes down; "
		  "connect again",
		  port->device->name, port->number);
	fail(endpoint, &fault);
}

static void on_qp_states(struct qp_states_wait *wait, const struct qp_states *states)
{
	struct conn_manager *manager = container_of(wait, struct conn_manager, after_port_change);
	struct endpoint *endpoint, *next;
	const struct client *client;
	struct device *device;

	DL_FOREACH(manager->clients->all, client)
		HASH_ITER(by_handle, client->endpoints, endpoint, next)
			check_qp_state(endpoint, states);
	LL_FOREACH(devices_first(manager->transports->devices), device)
		device->may_have_killed_qps = false;
}

void manager_device_changed(struct conn_manager *manager, struct device *device)
{
	struct endpoint *endpoint, *next;
	const struct client *client;

	DL_FOREACH(manager->clients->all, client) {
		HASH_ITER(by_handle, client->endpoints, endpoint, next) {
			if (!has_moved_qp(endpoint) || endpoint->port->device != device)
				continue;
			device->may_have_killed_qps = true;
			endpoint_check_gid(endpoint);
		}
	}
	if (!device->may_have_killed_qps)
		return;
	manager->after_port_change.read = on_qp_states;
	qp_states_ask(&manager->qp_states, manager->loop->workers, &manager->after_port_change);
}
