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
	CHECK("no paced message waits without a cause",
	      !link->up || !link->pacing.queue || in_flight || link->full || link->pacing.asked_at);
	CHECK("a link counts its users", users == link->users);
}

static void check_death_is_noticed(const struct host *host, const struct peer *peer)
{
	const struct host *other = host_behind(peer);
	const usec_t silent_since = other->power_changed_at + world.weather.late_delay;
	const struct conn *conn;

	/* A refusal at an address that has moved passes for the old holder's. */
	if (other->up || peer->contact.stopping || world.moved_at)
		return;
	DL_FOREACH(peer->conns, conn) {
		struct end *end = conn->user;
		const usec_t since = MAX(silent_since, host->daemon_changed_at);

		/* A request that has been sent afresh, under a new id, is watched afresh. */
		if (end && end->serial != conn->local.serial) {
			end->serial = conn->local.serial;
			end->watched_since = world.now;
		}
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

/*
 * A daemon that has restarted, or has given the caller's host up, cannot know a duplicate. Nor can
 * one whose address has been away.
 */
void check_request(const struct host *host, struct attempt *attempt)
{
	CHECK("no call reaches the wrong host", host == host_at(&attempt->address));
	CHECK("a listener sees a request once",
	      attempt->shown_epoch != host->daemon.life ||
		      attempt->shown_peers_freed != host->peers_freed ||
		      (is_floating(&attempt->address) &&
		       attempt->caller->began_at <= world.moved_at));
	attempt->shown_epoch = host->daemon.life;
	attempt->shown_peers_freed = host->peers_freed;
}

static void check_acceptor_depth(const struct end *acceptor, const struct end *caller)
{
	const int limit = acceptor->process->host->paths->max_rd_in;

	if (acceptor->rd_in != OPTION_UNSET)
		CHECK("rule 3: the acceptor's own values count",
		      acceptor->qp.rd_in == MIN(acceptor->rd_in, limit));
	else if (caller->rd_out != OPTION_UNSET)
		CHECK("rule 3: without values, accept follows the request",
		      acceptor->qp.rd_in >=
				      MIN(MIN(caller->rd_out, limit), caller->qp.rd_out / 2) &&
			      acceptor->qp.rd_in <= caller->rd_out);
}

/* Whether datagrams have had every chance to cross a rail for longer than a round of CHECKs. */
static bool is_rail_sound(const struct host *host, const struct host *other, enum network rail)
{
	const usec_t since = world.now - MIN(world.now, world.config.timing.peer_timeout);

	return host_reaches(host, other, rail) && host->rewired_at[rail] < since &&
	       other->rewired_at[rail] < since && host->dropped_at < since &&
	       other->power_changed_at < since && host->daemon_changed_at < since;
}

void check_path_state(const struct peer_path *path)
{
	const struct host *host = host_of(path->peer), *other = host_behind(path->peer);
	const usec_t since = world.now - MIN(world.now, world.config.timing.peer_timeout);

	if (path->trial.state != QPLINK_PATH_DEAD)
		return;
	totals.dead_paths++;
	/* Only over the control network can an absent daemon be told from a dead rail. */
	if (path->peer->address.kind == ADDRESS_IP && host_reaches(host, other, CONTROL) &&
	    MAX(host->rewired_at[CONTROL], other->rewired_at[CONTROL]) < since &&
	    world.moved_at < since && path->users &&
	    !memcmp(&path->peer->id, &other->engine.self.id, sizeof(path->peer->id)))
		CHECK("a sound rail is never called dead",
		      !is_rail_sound(host, other, path->ends.local_port));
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
	if (end->is_checked)
		CHECK("ready means that packets have crossed",
		      *crossed_at(end->process->host, partner->process->host, end->rail) &&
			      *crossed_at(partner->process->host, end->process->host, end->rail));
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
static bool is_reachable(const struct conn *conn)
{
	const struct peer *peer = conn->link->peer;
	const struct host *host = host_of(peer);
	const struct end *end = conn->user;
	struct host *other =
		end && end->was_ready ? partner_of(end)->process->host : host_behind(peer);

	if (conn->hs.is_caller && !conn->hs.was_ready && is_floating(&end->attempt->address))
		return other == host_at(&end->attempt->address) && has_path(host, other, CONTROL) &&
		       is_settled(world.moved_at) && !peer->contact.epoch;
	/* A fabric address that a reboot has outdated is all that such a request has left. */
	if (!conn->hs.was_ready && peer->has_no_address)
		return false;
	if (end && end->was_ready && conn->hs.was_ready && !partner_of(end)->process->actor.life)
		return false;
	if (peer->address.kind == ADDRESS_IP && has_path(host, other, CONTROL) &&
	    (conn->hs.was_ready || is_settled(world.moved_at)))
		return true;
	return has_path(host, other, FIRST_RAIL) && has_path(host, other, SECOND_RAIL) &&
	       is_settled(host->dropped_at) && is_settled(other->daemon_changed_at) &&
	       !other->daemon.stopped && other->daemon.life &&
	       other->daemon.life == peer->contact.epoch &&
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
	if (reason == QPLINK_REASON_HOST_REBOOTED)
		CHECK("no connection between live hosts is ended", !partner->process->actor.life);
	if (reason == QPLINK_REASON_PEER_DIED)
		CHECK("the reason is true", !partner->process->actor.life);
	if (reason != QPLINK_REASON_HOST_LOST)
		CHECK("a connection ends only for a cause", is_doomed(partner));
}

void check_ending(const struct end *end, const struct conn *conn, const struct ending *ending)
{
	TRACE(host_of(conn->link->peer), "%04x with h%u at %s ends while %s: %s",
	      (uint16_t)conn->local.serial, host_behind(conn->link->peer)->index,
	      address_text(&conn->link->peer->address).text, hs_state_name(ending->stage),
	      reason_name(ending->reason));
	CHECK("an end has a reason", ending->reason != QPLINK_REASON_NONE);
	if (ending->reason == QPLINK_REASON_HOST_LOST && !ending->by_peer)
		CHECK("no connection between live hosts is ended", !is_reachable(conn));
	if (!end || end->state == END_OVER)
		return;
	if (ending->reason == QPLINK_REASON_REJECTED && ending->data.size)
		check_data(end, ending->data);
	if (end->was_ready)
		check_end_has_cause(end, ending->reason);
	else if (!world.weather.faults && !world.weather.mischief &&
		 ending->reason != QPLINK_REASON_CROSSED)
		CHECK("loss alone fails no handshake", world.weather.loss > 10);
}

/* A daemon that said goodbye is waited for, and at a fabric address until its successor is met. */
static bool waits_at_stale_address(const struct end *end)
{
	const struct peer *peer = end->conn->link->peer;

	return peer->contact.stopping &&
	       (address_is_fabric(&peer->address) || peer->has_no_address) &&
	       !engine_peer_by_epoch(peer->engine, host_behind(peer)->daemon.life);
}

void check_agreement(void)
{
	jobs_check_when_quiet();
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
		CHECK("every control message arrives once the network is quiet",
		      (!end->to_say && !end->mailbox.unconfirmed) || waits_at_stale_address(end));
		CHECK("no path stays dead once the network is quiet",
		      end->conn->path->trial.state != QPLINK_PATH_DEAD ||
			      waits_at_stale_address(end));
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
