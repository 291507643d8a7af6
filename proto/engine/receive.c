// SPDX-License-Identifier: BSD-2-Clause
/* Finds the connection that a message is about, or decides what to do without one. */
#include <errno.h>

#include "proto/engine/engine_private.h"

/* The peer chooses the uid that an orphan is charged to, so the quotas do not bound the total. */
#define ORPHANS_MAX 1048576

/* Answers for a connection that we do not have. */
static void answer_without_conn(struct peer_link *link, const struct msg *msg, enum msg_op op,
				enum qplink_reason reason, const char *cause)
{
	const struct msg reply = {
		.op = op,
		.src = msg->dst,
		.dst = msg->src,
		.reason = reason,
		.text = cause_bytes(cause),
	};

	if (msg->src.serial)
		link_send(link, &reply);
}

/*
 * Whether the connection is with @peer. A claimed one waits on an unidentified peer until we learn
 * who is at its address; if @peer is the host that the claim named, it is moved there now.
 */
static bool conn_bind_to_peer(struct conn *conn, struct peer *peer)
{
	const struct peer *current = conn->link->peer;

	if (current == peer)
		return true;
	if (current->contact.epoch || current->foreign || peer->foreign || !conn->hs.was_ready ||
	    !host_id_equal(&conn->host, &peer->id))
		return false;
	conn_move(conn, link_for_claim(peer, conn->link->kind));
	return true;
}

/* Both ids must fit, so a stale message never touches a newer connection. */
static struct conn *conn_find(struct peer_link *link, const struct msg *msg)
{
	struct peer *peer = link->peer;
	struct conn *conn;

	if (!msg->dst.serial)
		return table_find(peer->by_caller, by_caller, &msg->src);
	conn = table_find(peer->engine->by_local, by_local, &msg->dst);
	if (!conn || (conn->remote.serial && !conn_id_equal(&conn->remote, &msg->src)))
		return NULL;
	return conn_bind_to_peer(conn, peer) ? conn : NULL;
}

static void deliver(struct conn *conn, const struct msg *msg)
{
	const struct hs_input input = {
		.event = HS_MESSAGE,
		.op = msg->op,
		/* The sender converts it too, but a faulty one must not give a local reason. */
		.reason = reason_for_peer(msg->reason),
		.timeout = msg->timeout_ms * MILLISECOND,
	};

	if (!conn->remote.serial &&
	    (msg->op == MSG_REP || msg->op == MSG_OFFER || msg->op == MSG_REJ))
		conn->remote = msg->src;
	conn_step(conn, &input, msg);
}

/* An idle connection for a message that names only the caller's end. */
static struct conn *conn_new_for_caller(struct peer_link *link, const struct msg *msg, uint32_t uid)
{
	struct conn *conn = conn_new(link, NULL, uid);

	if (!conn)
		return NULL;
	conn->remote = msg->src;
	if (table_add(link->peer->by_caller, by_caller, remote, conn))
		return conn;
	conn_free(conn);
	return NULL;
}

/* An idle connection for a message that names an end from an earlier epoch of ours. */
static struct conn *conn_new_for_old_epoch(struct peer_link *link, const struct msg *msg)
{
	struct conn *conn = conn_new(link, &msg->dst, msg->dst.uid);

	if (conn) {
		conn->remote = msg->src;
		conn->process = msg->your_process;
		conn->peer_process = msg->process;
	}
	return conn;
}

static bool is_from_old_epoch(const struct peer_link *link, const struct conn_id *id)
{
	struct engine *engine = link->peer->engine;

	return id->serial && !link->peer->foreign && !conn_id_is_ours(engine, id) &&
	       !table_find(engine->by_local, by_local, id);
}

static void on_new_request(struct peer_link *link, const struct msg *req)
{
	struct engine *engine = link->peer->engine;
	const struct engine_ops *ops = engine->ops;
	uint32_t uid = UID_UNKNOWN;
	struct fault fault;
	int error = qp_type_check_offered(req->offer.qp_kind, &fault);
	struct conn *conn;

	if (req->verify_called && !ops->has_address(engine, req->called)) {
		answer_without_conn(link, req, MSG_NOT_HERE, QPLINK_REASON_NONE, NULL);
		return;
	}
	if (!error && link->peer->refusals >= REFUSALS_MAX)
		error = fault_set(&fault, QPLINK_REASON_BUSY,
				  "the caller's host has not confirmed the end of %u requests",
				  REFUSALS_MAX);
	if (!error)
		error = ops->admit(link, req, &uid, &fault);
	if (error == -EAGAIN) {
		link->peer->has_deferred_request = true;
		return;
	}
	if (error) {
		if (req->features & PEER_FEATURE_WAITS)
			link->peer->waiter_refused_at = engine_now(engine);
		answer_without_conn(link, req, MSG_REJ, reason_for_peer(fault.reason), fault.text);
		return;
	}
	conn = conn_new_for_caller(link, req, uid);
	if (!conn) {
		answer_without_conn(link, req, MSG_REJ, QPLINK_REASON_NO_RESOURCES, NULL);
		return;
	}
	conn->peer_offer = req->offer;
	conn->peer_process = req->process;
	conn->features = req->features & engine->self.features;
	deliver(conn, req);
}

/* Remembers a REJ or DREQ that came before its REQ, or before the application's claim. */
static void on_unknown_rej_or_dreq(struct peer_link *link, const struct msg *msg)
{
	const struct peer *peer = link->peer;
	struct conn *conn = NULL;

	if (msg->src.serial && peer->states[HS_TIME_WAIT] < peer->engine->config.max_remembered) {
		if (!msg->dst.serial && msg->op == MSG_REJ)
			conn = conn_new_for_caller(link, msg, UID_UNKNOWN);
		else if (is_from_old_epoch(link, &msg->dst))
			conn = conn_new_for_old_epoch(link, msg);
	}
	if (conn)
		deliver(conn, msg);
	else
		answer_without_conn(link, msg, MSG_DREP, QPLINK_REASON_NONE, NULL);
}

static bool has_room_for_orphan(const struct engine *engine)
{
	const uint32_t *states = engine->states;

	return states[HS_READY] + states[HS_CLOSING] + states[HS_TIME_WAIT] < ORPHANS_MAX;
}

static void on_unknown_sync(struct peer_link *link, const struct msg *sync)
{
	struct conn *conn;

	if (!is_from_old_epoch(link, &sync->dst)) {
		answer_without_conn(link, sync, MSG_DREQ, QPLINK_REASON_PEER_CLOSED,
				    "it ended while the two daemons were out of touch");
		return;
	}
	/* Without room or memory, say nothing: a DREQ would end a connection that may be alive. */
	conn = has_room_for_orphan(link->peer->engine) ? conn_new_for_old_epoch(link, sync) : NULL;
	if (conn)
		deliver(conn, sync);
}

/* Only a caller that is ready sends one, so it stands for the RTU that it has overtaken. */
static void on_control(struct conn *conn, const struct msg *msg)
{
	const struct engine_ops *ops = conn->link->peer->engine->ops;

	if (!msg->dst.serial || !(conn->features & PEER_FEATURE_CONTROL))
		return;
	engine_notify(conn);
	if (conn->hs.state == HS_READY && !conn->hs.unclaimed && ops->control)
		ops->control(conn, msg->data);
}

void conn_receive(struct peer_link *link, const struct msg *msg)
{
	struct conn *conn = conn_find(link, msg);

	if (conn && msg->op == MSG_NOT_HERE) {
		if (conn->hs.state == HS_REQUESTING && conn->hs.peer_may_know)
			conn_redirect(conn);
	} else if (conn && msg->op == MSG_CONTROL) {
		on_control(conn, msg);
	} else if (conn && msg->op == MSG_OFFER && !(conn->features & PEER_FEATURE_OFFER)) {
		/*
		 * A caller that did not ask for it may use its QP as soon as that has been moved.
		 */
		link->peer->engine->stats.stale++;
	} else if (conn) {
		/* A REJ or DREQ that came on the peer's other link is answered on that link. */
		if (conn->link != link && (msg->op == MSG_REJ || msg->op == MSG_DREQ))
			conn_switch_link(conn, link);
		deliver(conn, msg);
	} else if (msg->op == MSG_REQ) {
		on_new_request(link, msg);
	} else if (msg->op == MSG_SYNC) {
		on_unknown_sync(link, msg);
	} else {
		link->peer->engine->stats.stale++;
		if (msg->op == MSG_REP)
			answer_without_conn(link, msg, MSG_REJ, QPLINK_REASON_CANCELLED, NULL);
		else if (msg->op == MSG_REJ || msg->op == MSG_DREQ)
			on_unknown_rej_or_dreq(link, msg);
	}
}
