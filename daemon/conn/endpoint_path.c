// SPDX-License-Identifier: BSD-2-Clause
/* Puts an endpoint on a path that works, and tells its client what becomes of that path. */
#include "daemon/conn/endpoint.h"
#include "daemon/conn/pairing.h"

static void fail(const struct endpoint *endpoint, const struct fault *fault)
{
	engine_close(endpoint->holder.conn, fault->reason, fault->text, (struct bytes){ 0 });
}

/* Makes the caller's offer anew, for another GID of the same port. */
static void change_gid(struct endpoint *endpoint, const struct path *path)
{
	struct local_path *local = &endpoint->attempt->terms.path;
	struct conn *conn = endpoint->holder.conn;
	struct local_end end = {
		.options = endpoint->attempt->options,
		.qpn = conn->offer.qpn,
		.qp_kind = conn->offer.qp_kind,
		.held = conn->offer.held,
		.ece = conn->offer.ece,
		.extras = conn->offer.extras,
	};

	endpoint->history.gid_why = path->why;
	local->address = path->local.address;
	local->gid_index = path->local.gid_index;
	end.terms = endpoint->attempt->terms;
	negotiate_request(&end, &conn->offer, &conn->plan);
}

/*
 * The acceptor has the last word on a path, and knows best why there is none. So a request waits
 * only while waiting can improve its GID, or find a way for its datagrams.
 */
static bool is_worth_waiting(const struct conn *conn, const struct pairing *pairing)
{
	if (!conn->link->up && conn->link->kind == LINK_DATAGRAM)
		return pairing->verdict == CHOICE_WAITING || pairing->verdict == CHOICE_UNDECIDED;
	return pairing->verdict == CHOICE_WAITING &&
	       (pairing->has_other_gid || conn->link->kind == LINK_DATAGRAM);
}

void endpoint_choose_gid(struct endpoint *endpoint)
{
	const struct viewpoint from = viewpoint_of(endpoint->manager, endpoint->client);
	const struct attempt *attempt = endpoint->attempt;
	struct conn *conn = endpoint->holder.conn;
	struct ipc_route route = { .peer = endpoint->peer, .port_num = endpoint->port->number };
	struct pairing pairing;
	struct path_list list;
	struct fault fault;

	memcpy(route.device, endpoint->port->device->name, sizeof(route.device));
	if (attempt->local_is_named)
		route.source = attempt->local;
	if (!conn->link->peer->port_count || resolve_alternatives(from, &route, &list, &fault) ||
	    !pair_as_caller(from, conn->link->peer, &endpoint->peer, &list, endpoint->started_at,
			    &pairing)) {
		engine_use_path(conn, NULL);
		return;
	}
	if (is_worth_waiting(conn, &pairing))
		return;
	if (!ports_are_same(&pairing.ends.local, &conn->offer.port))
		change_gid(endpoint, &pairing.path);
	engine_use_path(conn, &pairing.ends);
	endpoint_path_changed(endpoint, endpoint_path_state(endpoint));
}

int endpoint_list_ports(const struct client *client, const struct peer_link *link,
			const struct port_address *caller, const struct address *dialled,
			const char *device, struct path_list *list, struct fault *fault)
{
	struct transport *transport = transport_of(link);
	const struct path_view view = transports_view_of(transport->shared, client->netns);
	const size_t count = path_list_for_acceptor(&view, caller, dialled, device, list, fault) ?
				     0 :
				     list->count;
	struct fault later;

	list->count = 0;
	for (size_t i = 0; i < count; i++) {
		struct path *path = &list->paths[i];
		struct fault *cause = i ? &later : fault;

		if (transport->ops->fit_path && transport->ops->fit_path(transport, path, cause))
			continue;
		if (path->port->flags & PORT_NEEDS_GRH &&
		    !(link->peer->contact.features & PEER_FEATURE_GRH))
			fault_set(cause, QPLINK_REASON_VERSION_MISMATCH,
				  "%s needs a GRH, which the caller's qplinkd cannot be asked for; "
				  "upgrade it",
				  path->port->device->name);
		else
			list->paths[list->count++] = *path;
	}
	return list->count ? 0 : -reason_errno(fault->reason);
}

/*
 * One channel carries the requests for all of a host's addresses. A caller that has dialled the
 * acceptor's RoCE address is therefore known by its own, whatever address the channel has. The GID
 * is only a claim, so it counts only if a CHECK has been answered from it, or a channel has come.
 */
static struct address callers_address(const struct endpoint *endpoint)
{
	const struct attempt *attempt = endpoint->attempt;
	const struct conn *conn = endpoint->holder.conn;
	const struct peer *peer = conn->link->peer;
	struct address claimed = { .kind = ADDRESS_IP, .port = peer->address.port };

	memcpy(claimed.bytes, conn->peer_offer.port.gid, GID_SIZE);
	if (attempt->local_is_named &&
	    !memcmp(attempt->local.bytes, attempt->terms.path.address.gid, GID_SIZE) &&
	    (endpoint_path_state(endpoint) == QPLINK_PATH_WORKING ||
	     engine_peer_has_address(peer, &claimed)))
		return claimed;
	return peer->address;
}

bool endpoint_choose_port(struct endpoint *endpoint, const struct path_list *list)
{
	struct conn *conn = endpoint->holder.conn;
	struct peer *peer = conn->link->peer;
	struct pairing pairing;
	struct fault fault;

	if (peer->foreign)
		return true;
	if (peer->knows_ports)
		pair_as_acceptor(peer, &conn->peer_offer.port, list, endpoint->started_at,
				 &pairing);
	if (!peer->knows_ports || pairing.verdict == CHOICE_WAITING ||
	    pairing.verdict == CHOICE_UNDECIDED) {
		engine_await_path(conn);
		return false;
	}
	if (pairing.verdict == CHOICE_NONE) {
		explain_dead_path(endpoint->manager->transports,
				  engine_find_path(peer, &pairing.ends), &fault);
		fail(endpoint, &fault);
		return false;
	}
	port_get(pairing.path.port);
	port_put(endpoint->port);
	endpoint->port = pairing.path.port;
	endpoint->attempt->terms.path = pairing.path.local;
	endpoint->history.gid_why = pairing.path.why;
	engine_use_path(conn, &pairing.ends);
	endpoint->peer = callers_address(endpoint);
	return true;
}

void endpoint_use_agreed_path(const struct endpoint *endpoint)
{
	struct conn *conn = endpoint->holder.conn;

	engine_use_path(conn, &(struct path_ends){ port_id(endpoint->port), conn->offer.port,
						   conn->peer_offer.port });
}

void endpoint_send_path_state(struct endpoint *endpoint)
{
	struct client *client = endpoint->client;

	endpoint->owes_path_state = client_is_congested(client);
	if (endpoint->owes_path_state)
		client->is_owed_path_states = true;
	else
		client_send(client,
			    &(struct ipc_msg){ .op = IPC_PATH,
					       .handle = endpoint->handle,
					       .path_state = endpoint_path_state(endpoint) });
}

void endpoints_send_path_states(struct client *client)
{
	struct endpoint *endpoint, *next;

	if (!client->is_owed_path_states)
		return;
	client->is_owed_path_states = false;
	HASH_ITER(by_handle, client->endpoints, endpoint, next)
		if (endpoint->owes_path_state)
			endpoint_send_path_state(endpoint);
}

static bool some_path_may_work(const struct peer *peer)
{
	const struct peer_path *path;

	DL_FOREACH(peer->paths, path)
		if (!trial_has_failed(&path->trial))
			return true;
	return false;
}

void endpoint_path_changed(struct endpoint *endpoint, enum qplink_path_state before)
{
	const enum qplink_path_state state = endpoint_path_state(endpoint);
	struct conn_observer *observer = endpoint->manager->observer;
	const struct conn *conn = endpoint->holder.conn;
	const struct peer *peer = conn->link->peer;
	struct fault fault;

	if (conn->hs.state == HS_READY && state != before) {
		endpoint_send_path_state(endpoint);
		if (state == QPLINK_PATH_DEAD ||
		    (state == QPLINK_PATH_WORKING && before == QPLINK_PATH_DEAD))
			observer->path_changed(observer, endpoint);
	} else if (conn->hs.state == HS_REQUESTING && conn->link->kind == LINK_DATAGRAM &&
		   conn->path && trial_has_failed(&conn->path->trial) &&
		   (!some_path_may_work(peer) || !conn->link->up || conn->link->silent) &&
		   peer->contact.heard_at > conn->path->trial.round_began_at) {
		/* The host is there, but the acceptor cannot refuse what never reaches it. */
		explain_dead_path(endpoint->manager->transports, conn->path, &fault);
		fail(endpoint, &fault);
	}
}
