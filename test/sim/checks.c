// SPDX-License-Identifier: BSD-2-Clause
/* What must hold, judged from what really happened in the world. */
#include "test/sim/sim.h"

/* After a change for the better, two daemons get this long to find each other. */
#define RECOVERY (3 * SECOND)

static struct end *partner_of(const struct end *end)
{
	return end_by_qpn(end->qp.dest_qpn);
}

static void check_link(const struct peer_link *link)
{
	uint32_t in_flight = 0, messages = 0, users = 0;
	const struct conn *conn;

	DL_FOREACH(link->peer->conns, conn) {
		if (conn->link != link)
			continue;
		users += conn->hs.state <= HS_CLOSING;
		if (link->kind == LINK_DATAGRAM && conn->hs.delivery == DELIVERY_SENT) {
			CHECK("the window counts what is unanswered", conn->window_share);
			in_flight += conn->window_share;
			messages++;
		}
	}
	CHECK("the window counts what is unanswered", in_flight == link->window.in_flight);
	CHECK("the window holds", in_flight <= world.config.window || messages == 1);
	CHECK("nothing waits for an open window",
	      !link->up || !link->queue || in_flight || link->full);
	CHECK("a link counts its users", users == link->users);
}

static void check_death_is_noticed(const struct host *host, const struct peer *peer)
{
	const struct host *other = host_at(&peer->address);
	const usec_t silent_since = other->power_changed_at + world.weather.late_delay;
	const struct conn *conn;

	if (other->up || peer->contact.stopping)
		return;
	DL_FOREACH(peer->conns, conn) {
		const struct end *end = conn->user;
		const usec_t since = MAX(silent_since, host->daemon_changed_at);

		CHECK("a dead host is lost in time",
		      !end || world.now <= MAX(since, end->watched_since) +
						   world.config.timing.peer_timeout + SECOND);
	}
}

void check_host(struct host *host)
{
	const struct peer *peer;

	DL_FOREACH(host->engine.peers, peer) {
		for (enum link_kind kind = 0; kind < LINK_KINDS; kind++)
			check_link(&peer->links[kind]);
		check_death_is_noticed(host, peer);
	}
}

void check_sent(const struct host *host, const struct msg *msg)
{
	if (msg->op == MSG_REP)
		CHECK("rule 4: the acceptor is in RTS before REP leaves",
		      end_by_qpn(msg->offer.qpn)->qp.state == IBV_QPS_RTS);
}

void check_data(const struct end *sender, struct bytes data)
{
	const struct bytes sent = end_data(sender);

	CHECK("private data arrives intact",
	      data.size == sent.size && (!data.size || !memcmp(data.data, sent.data, data.size)));
}

/* A daemon that has restarted, or has given the caller's host up, cannot know a duplicate. */
void check_request(const struct host *host, struct attempt *attempt)
{
	CHECK("a request reaches the host that it is for", host == attempt->target);
	CHECK("a listener sees a request once",
	      attempt->shown_epoch != host->daemon.life ||
		      attempt->shown_peers_freed != host->peers_freed);
	attempt->shown_epoch = host->daemon.life;
	attempt->shown_peers_freed = host->peers_freed;
}

static void check_acceptor_depth(const struct end *acceptor, const struct end *caller)
{
	const int limit = acceptor->process->host->path.max_rd_in;

	if (acceptor->rd_in != OPTION_UNSET)
		CHECK("rule 3: the acceptor's own values count",
		      acceptor->qp.rd_in == MIN(acceptor->rd_in, limit));
	else if (caller->rd_out != OPTION_UNSET)
		CHECK("rule 3: without values, accept follows the request",
		      acceptor->qp.rd_in >=
				      MIN(MIN(caller->rd_out, limit), caller->qp.rd_out / 2) &&
			      acceptor->qp.rd_in <= caller->rd_out);
}

void check_ready(const struct end *end)
{
	const struct qp *ours = &end->qp, *theirs;
	const struct end *partner;

	CHECK("a ready QP is in RTS", ours->state == IBV_QPS_RTS);
	partner = partner_of(end);
	theirs = &partner->qp;
	CHECK("a ready QP's peer is in RTS", theirs->state == IBV_QPS_RTS);
	CHECK("ready ends name each other's QP and PSN",
	      partner->attempt == end->attempt && theirs->dest_qpn == end->qpn &&
		      theirs->rq_psn == ours->sq_psn && theirs->sq_psn == ours->rq_psn);
	CHECK("ready ends have one MTU", ours->mtu == theirs->mtu);
	CHECK("rule 2: rd_out never exceeds the peer's rd_in", ours->rd_out <= theirs->rd_in);
	if (end->side == CALLER)
		check_acceptor_depth(partner, end);
}

static bool is_settled(usec_t changed_at)
{
	return world.now > changed_at + RECOVERY;
}

static bool has_path(const struct host *host, const struct host *other, enum network network)
{
	return host_reaches(host, other, network) && is_settled(host->rewired_at[network]) &&
	       is_settled(other->rewired_at[network]) && is_settled(other->power_changed_at) &&
	       is_settled(host->daemon_changed_at);
}

/* Over IP the kernel answers for the host. On the fabric only a daemon that knows us does. */
static bool is_reachable(const struct peer *peer)
{
	const struct host *host = host_of(peer);
	struct host *other = host_at(&peer->address);

	if (peer->address.kind == ADDRESS_IP && has_path(host, other, CONTROL))
		return true;
	return has_path(host, other, FABRIC) && is_settled(host->dropped_at) &&
	       is_settled(other->daemon_changed_at) && !other->daemon.stopped &&
	       other->daemon.life && other->daemon.life == peer->contact.epoch &&
	       engine_peer_by_epoch(&other->engine, host->daemon.life);
}

/* Whether the other end has gone, or is bound to when its library next meets a daemon. */
static bool is_doomed(const struct end *end)
{
	return end->ended || end->state == END_OVER ||
	       (end->state == END_PENDING && end->epoch != end->process->host->daemon.life);
}

void check_end_has_cause(const struct end *end, enum qplink_reason reason)
{
	const struct end *partner = partner_of(end);

	if (end->state == END_OVER)
		return;
	if (reason == QPLINK_REASON_PEER_DIED || reason == QPLINK_REASON_HOST_REBOOTED)
		CHECK("the reason is true", !partner->process->actor.life);
	if (reason != QPLINK_REASON_HOST_LOST)
		CHECK("a connection ends only for a cause", is_doomed(partner));
}

void check_ending(const struct end *end, const struct conn *conn, const struct ending *ending)
{
	CHECK("an end has a reason", ending->reason != QPLINK_REASON_NONE);
	if (ending->reason == QPLINK_REASON_HOST_LOST && !ending->by_peer)
		CHECK("a reachable host is never lost", !is_reachable(conn->link->peer));
	if (!end || end->state == END_OVER)
		return;
	if (ending->reason == QPLINK_REASON_REJECTED && ending->data.size)
		check_data(end, ending->data);
	if (end->was_ready)
		check_end_has_cause(end, ending->reason);
	else if (!world.weather.faults && !world.weather.mischief)
		CHECK("loss alone fails no handshake", world.weather.loss > 10);
}

/* A daemon that said goodbye is waited for, and at a fabric address until its successor is met. */
static bool waits_at_stale_address(const struct end *end)
{
	const struct peer *peer = end->conn->link->peer;

	return peer->contact.stopping && address_is_fabric(&peer->address) &&
	       !engine_peer_by_epoch(peer->engine, host_at(&peer->address)->daemon.life);
}

void check_agreement(void)
{
	for (uint32_t qpn = 1; qpn <= world.end_count; qpn++) {
		const struct end *end = end_by_qpn(qpn);

		if (end->state == END_OVER)
			continue;
		TRACE(end->process->host, "qp %u is still there, with qp %u", qpn,
		      end->qp.dest_qpn);
		CHECK("one outcome: every attempt has one", end->state == END_READY);
		CHECK("the daemon knows every connection",
		      end->conn && end->epoch == end->process->host->daemon.life);
		CHECK("both ends agree once the network is quiet",
		      partner_of(end)->state == END_READY || waits_at_stale_address(end));
	}
}

void check_nothing_left(void)
{
	for (uint32_t i = 0; i < world.host_count; i++) {
		const struct host *host = &world.hosts[i];
		const struct engine *engine = &host->engine;

		TRACE(host, "has %u peers left", engine->peer_count);
		CHECK("nothing is left: connections", !engine->by_local);
		for (enum hs_state state = 0; state <= HS_GONE; state++)
			CHECK("nothing is left: counts", !engine->states[state]);
		CHECK("nothing is left: peers", !engine->peers && !engine->peer_count &&
							!engine->by_id && !engine->by_epoch &&
							!engine->aliases);
		CHECK("nothing is left: timers",
		      !engine->conn_timers.root && !engine->peer_timers.root);
		CHECK("nothing is left: channels", !host->channels);
	}
}
