// SPDX-License-Identifier: BSD-2-Clause
/* Finds the connection that a message or a claim is about, or decides what to do without one. */
#include <errno.h>

#include "proto/engine/engine_private.h"

/* A SYNC names the user whose quota its orphan spends, so quotas alone would not bound orphans. */
#define ORPHANS_MAX 1048576

static bool host_id_equal(const struct host_id *a, const struct host_id *b)
{
	return a->port == b->port && !memcmp(a->boot, b->boot, sizeof(a->boot));
}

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

/* A peer that we know only from the fabric cannot be dialled, so its claims do without a stream. */
static struct peer_link *link_for_claim(struct peer *peer, enum link_kind kind)
{
	return &peer->links[address_is_fabric(&peer->address) ? LINK_DATAGRAM : kind];
}

/*
 * Whether the connection is with @peer. A claimed one waits on an unidentified peer until we learn
 * who is at its address; if @peer is the host that the claim named, it is moved there now.
 */
static bool conn_match_peer(struct conn *conn, struct peer *peer)
{
	const struct peer *holder = conn->link->peer;

	if (holder == peer)
		return true;
	if (holder->contact.epoch || holder->foreign || peer->foreign || !conn->hs.was_ready ||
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
	return conn_match_peer(conn, peer) ? conn : NULL;
}

static void deliver(struct conn *conn, const struct msg *msg)
{
	const struct hs_input input = {
		.event = HS_MESSAGE,
		.op = msg->op,
		/* The sender should have done this, but a faulty one must not speak for us. */
		.reason = reason_for_peer(msg->reason),
		.timeout = msg->timeout_ms * MILLISECOND,
	};

	if (!conn->remote.serial && (msg->op == MSG_REP || msg->op == MSG_REJ))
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
	const struct engine_ops *ops = link->peer->engine->ops;
	uint32_t uid = UID_UNKNOWN;
	struct fault fault;
	int error = qp_type_check_offered(req->offer.qp_kind, &fault);
	struct conn *conn;

	if (!error)
		error = ops->admit(link, req, &uid, &fault);
	if (error == -EAGAIN) {
		link->peer->has_deferred_request = true;
		return;
	}
	if (error) {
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
	conn->features = req->features & link->peer->engine->self.features;
	deliver(conn, req);
}

/* Remembers an end that came before its REQ, or before the application's claim. */
static void on_unknown_end(struct peer_link *link, const struct msg *msg)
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

void conn_receive(struct peer_link *link, const struct msg *msg)
{
	struct conn *conn = conn_find(link, msg);

	if (conn) {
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
			on_unknown_end(link, msg);
	}
}

void engine_describe(const struct conn *conn, struct claim *claim)
{
	const struct peer *peer = conn->link->peer;

	*claim = (struct claim){
		.local = conn->local,
		.remote = conn->remote,
		.host = peer->id,
		.address = peer->address,
		.link = conn->link->kind,
		.process = conn->process,
		.peer_process = conn->peer_process,
		.features = conn->features,
	};
}

static struct conn *claim_known(struct conn *conn, const struct claim *claim, struct fault *fault)
{
	if (!conn_id_equal(&conn->remote, &claim->remote) ||
	    (hs_is_live(conn->hs.state) && !conn->hs.unclaimed)) {
		fault_set(fault, QPLINK_REASON_DENIED, "the connection belongs to someone else");
		return NULL;
	}
	conn->features = claim->features;
	conn_signal(conn, HS_CLAIM);
	if (conn->hs.state == HS_READY)
		return conn;
	fault_set(fault, conn->hs.reason, "%s", reason_advice(conn->hs.reason));
	return NULL;
}

/*
 * A claim comes from an application, so it may add a peer but never changes a known peer's address.
 */
static struct peer *peer_for_claim(struct engine *engine, const struct claim *claim,
				   struct fault *fault)
{
	struct peer *peer = engine_peer_by_id(engine, &claim->host);

	if (!peer)
		peer = engine_peer_at(engine, &claim->address, fault);
	if (peer && peer->contact.epoch && !host_id_equal(&peer->id, &claim->host)) {
		fault_set(fault, QPLINK_REASON_HOST_REBOOTED, "%s",
			  reason_advice(QPLINK_REASON_HOST_REBOOTED));
		return NULL;
	}
	return peer;
}

struct conn *engine_claim(struct engine *engine, const struct claim *claim, struct fault *fault)
{
	struct conn *conn = table_find(engine->by_local, by_local, &claim->local);
	struct peer *peer;

	if (conn)
		return claim_known(conn, claim, fault);
	if (conn_id_is_ours(engine, &claim->local)) {
		fault_set(fault, QPLINK_REASON_NO_DAEMON,
			  "qplinkd ended it when it lost touch with this process");
		return NULL;
	}
	peer = peer_for_claim(engine, claim, fault);
	if (!peer)
		return NULL;
	conn = conn_new(link_for_claim(peer, claim->link), &claim->local, claim->local.uid);
	if (!conn) {
		fault_no_memory(fault);
		return NULL;
	}
	conn->remote = claim->remote;
	conn->host = claim->host;
	conn->process = claim->process;
	conn->peer_process = claim->peer_process;
	conn->features = claim->features;
	conn_signal(conn, HS_CLAIM);
	return conn;
}
