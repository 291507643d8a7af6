// SPDX-License-Identifier: BSD-2-Clause
/* The engine's run loop, and the life of peers and their links. */
#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "proto/engine/engine_private.h"
#include "proto/codec/native.h"

/* A caller that waits asks again at least every second, so after this long it has given up. */
#define WAITER_MEMORY (3 * SECOND)

void engine_init(struct engine *engine, const struct engine_ops *ops,
		 const struct engine_config *config, const struct hello *self, uint64_t seed)
{
	*engine = (struct engine){
		.ops = ops,
		.config = *config,
		.self = *self,
		.first_serial = seed,
		.next_serial = seed,
	};
	engine->self.version_min = NATIVE_VERSION_MIN;
	engine->self.version_max = NATIVE_VERSION_MAX;
	engine->self.features = NATIVE_FEATURES;
}

void engine_destroy(struct engine *engine)
{
	struct peer *peer, *next;

	DL_FOREACH_SAFE(engine->peers, peer, next)
		peer_free(peer, PEER_CAUSE_SHUTDOWN);

	/* Whatever is left now was counted or indexed once too often. */
	for (enum hs_state state = HS_IDLE; state <= HS_GONE; state++)
		assert(!engine->states[state]);
	assert(!engine->peer_count && !engine->aliases);
	assert(!engine->by_local && !engine->by_id && !engine->by_epoch);
	assert(!engine->conn_timers.root && !engine->peer_timers.root);
}

struct peer *peer_new(struct engine *engine, const struct address *address, struct fault *fault)
{
	struct peer *peer;

	if (engine->peer_count >= engine->config.max_peers) {
		fault_set(fault, QPLINK_REASON_QUOTA, "qplinkd already has limits.peers = %u peers",
			  engine->config.max_peers);
		return NULL;
	}
	peer = calloc(1, sizeof(*peer));
	if (!peer) {
		fault_no_memory(fault);
		return NULL;
	}
	peer->engine = engine;
	peer->address = *address;
	peer->generation = engine->self.generation;
	peer->timer = TIMER_UNSET;
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++)
		peer->links[kind] = (struct peer_link){ .peer = peer, .kind = kind };
	DL_APPEND(engine->peers, peer);
	engine->peer_count++;
	peer_schedule(peer);
	return peer;
}

struct peer *engine_peer_foreign(struct engine *engine, const struct address *address,
				 struct fault *fault)
{
	struct peer *peer = peer_new(engine, address, fault);

	if (!peer)
		return NULL;
	peer->foreign = true;
	peer->knows_ports = true;
	peer->state = PEER_FOREIGN;
	return peer;
}

void peer_free(struct peer *peer, enum peer_cause cause)
{
	struct engine *engine = peer->engine;
	struct conn *conn, *next;

	peer_set_state(peer, PEER_GONE, cause);
	engine->ops->peer_freed(peer);
	DL_FOREACH_SAFE(peer->conns, conn, next)
		conn_free(conn);
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
		const struct peer_link *link = &peer->links[kind];

		assert(!link->users && !link_has_queued(link) && !link->window.in_flight);
	}
	assert(!peer->by_caller);
	paths_free(peer);
	peer_drop_aliases(peer);
	table_remove(engine->by_id, by_id, peer);
	table_remove(engine->by_epoch, by_epoch, peer);
	timer_set(&engine->peer_timers, &peer->timer, NEVER);
	DL_DELETE(engine->peers, peer);
	engine->peer_count--;
	free(peer);
}

void peer_retire(struct peer *peer, enum peer_cause cause)
{
	struct conn *conn;

	DL_FOREACH(peer->conns, conn) {
		enum qplink_reason reason = QPLINK_REASON_HOST_LOST;

		if (cause == PEER_CAUSE_REBOOTED)
			reason = QPLINK_REASON_HOST_REBOOTED;
		else if (!conn->hs.peer_may_know)
			reason = QPLINK_REASON_UNREACHABLE; /* its REQ never left this host */
		conn_abandon(conn, reason, NULL);
	}
	peer_free(peer, cause);
}

void peer_signal_all(struct peer *peer, enum hs_event event)
{
	struct conn *conn;

	DL_FOREACH(peer->conns, conn)
		conn_signal(conn, event);
}

void peer_heard(struct peer *peer)
{
	peer->daemon_heard_at = engine_now(peer->engine);
	contact_heard(&peer->contact, &peer->engine->config.timing, peer->daemon_heard_at);
}

void engine_peer_alive(struct peer *peer, usec_t ago)
{
	const usec_t now = engine_now(peer->engine);

	contact_heard(&peer->contact, &peer->engine->config.timing, now - MIN(ago, now));
	peer_update_state(peer, PEER_CAUSE_HOST_ANSWERED);
}

/* Whatever was sent on the link may have been lost, so it is queued again. */
static void link_reset(struct peer_link *link, bool up)
{
	struct conn *conn;

	if (link->up) {
		DL_FOREACH(link->peer->conns, conn)
			if (conn->link == link && conn->hs.pending)
				conn_signal(conn, HS_LINK_RESET);
	}
	link->up = up;
	link->silent = link->full = false;
	link->asked_at = 0;
	link->window.backed_off = 0;
	pacing_reset(link);
	peer_schedule(link->peer);
}

void engine_link_up(struct peer_link *link)
{
	link_reset(link, true);
}

void engine_link_down(struct peer_link *link)
{
	link_reset(link, false);
}

void engine_link_drained(struct peer_link *link)
{
	link->full = false;
	peer_schedule(link->peer);
}

/* Fails a request, or stops telling of its end. A daemon that has it learns of that in time. */
static void give_up_request(struct conn *conn, const struct fault *fault)
{
	if (conn->hs.state == HS_REQUESTING ||
	    (conn->hs.state == HS_CLOSING && !conn->hs.peer_may_be_ready))
		conn_abandon(conn, fault->reason, fault->text);
}

/* A request that awaits its path is spared, since a path that works may bring the link up. */
void engine_link_failed(struct peer_link *link, const struct fault *fault)
{
	const bool checks_paths = link->peer->contact.features & PEER_FEATURE_CHECKS_PATHS;
	struct conn *conn;

	DL_FOREACH(link->peer->conns, conn)
		if (conn->link == link && !(conn->awaits_path && checks_paths))
			give_up_request(conn, fault);
}

/* A request for another of the peer's IP addresses waits for the greeting to that one. */
static void give_up_requests_for(struct peer_link *link, const struct address *address,
				 const struct fault *fault)
{
	const struct peer *peer = link->peer;
	struct conn *conn;

	DL_FOREACH(peer->conns, conn) {
		const struct address called = conn_called(conn);
		const bool is_greeted =
			called.kind == ADDRESS_IP && engine_peer_has_address(peer, &called);

		if (conn->link == link &&
		    address_equal(is_greeted ? &called : &peer->address, address))
			give_up_request(conn, fault);
	}
}

/* The peer's library has failed its handshakes, so ours need not wait for its daemon's return. */
static void on_daemon_away(struct peer_link *link)
{
	struct conn *conn;

	link->peer->contact.away = true;
	peer_update_state(link->peer, PEER_CAUSE_NO_DAEMON);
	DL_FOREACH(link->peer->conns, conn)
		if (conn->link == link && conn->hs.state < HS_READY)
			conn_signal(conn, HS_PEER_RESTARTED);
	peer_schedule(link->peer);
}

static bool link_is_unresponsive(const struct peer_link *link)
{
	const struct contact *contact = &link->peer->contact;

	return link->silent || contact->stopping || contact_is_quiet(contact);
}

void engine_greeting_failed(struct peer *peer, const struct address *address,
			    const struct fault *fault)
{
	const bool answered = fault->reason != QPLINK_REASON_UNREACHABLE &&
			      fault->reason != QPLINK_REASON_NO_RESOURCES;

	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
		struct peer_link *link = &peer->links[kind];

		/* A failed greeting does not count against a link that still works. */
		if (!link->users || (link->up && !(answered && link_is_unresponsive(link))))
			continue;
		give_up_requests_for(link, address, fault);
		if (fault->reason == QPLINK_REASON_NO_PEER_DAEMON &&
		    address_equal(&peer->address, address))
			on_daemon_away(link);
	}
	if (answered)
		engine_peer_alive(peer, 0);
}

void link_send_signal(struct peer_link *link, enum msg_op op)
{
	if (op == MSG_PING && link->up && link->kind == LINK_STREAM && !link->asked_at)
		link->asked_at = engine_now(link->peer->engine);
	link_send(link, &(struct msg){ .op = op, .generation = link->peer->generation });
}

static void send_on_all_links(struct peer *peer, enum msg_op op)
{
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++)
		link_send_signal(&peer->links[kind], op);
}

void engine_goodbye(struct engine *engine)
{
	struct peer *peer;

	DL_FOREACH(engine->peers, peer)
		if (!peer->foreign && peer->conns)
			send_on_all_links(peer, MSG_GOODBYE);
}

/* A peer that learns of a new generation repeats all that is unanswered. */
void engine_recall_requests(struct engine *engine)
{
	struct peer *peer;

	DL_FOREACH(engine->peers, peer) {
		if (!peer->has_deferred_request)
			continue;
		peer->has_deferred_request = false;
		peer->generation = ++engine->self.generation;
		send_on_all_links(peer, MSG_PING);
	}
}

/* The stream loses nothing. If a datagram is lost, the callers' own timers make up for it. */
static struct peer_link *best_link(struct peer *peer)
{
	return &peer->links[peer->links[LINK_STREAM].up ? LINK_STREAM : LINK_DATAGRAM];
}

void engine_announce_listener(struct engine *engine, const char *service)
{
	struct msg msg = { .op = MSG_LISTENING };
	struct peer *peer;

	memcpy(msg.service, service, strnlen(service, QPLINK_SERVICE_MAX));
	DL_FOREACH(engine->peers, peer)
		if (peer->waiter_refused_at &&
		    engine_now(engine) < peer->waiter_refused_at + WAITER_MEMORY)
			link_send(best_link(peer), &msg);
}

void peer_take_message(struct peer *peer, const struct msg *msg)
{
	peer_heard(peer);
	if (msg->op == MSG_GOODBYE)
		peer->contact.stopping = true;
	peer->contact.away = peer->contact.stopping;
	peer_update_state(peer, msg->op == MSG_GOODBYE ? PEER_CAUSE_GOODBYE : PEER_CAUSE_MESSAGE);
	/* A new generation may come with any message: its HELLO may be lost or never sent. */
	if (msg->generation > peer->contact.generation) {
		peer->contact.generation = msg->generation;
		peer_signal_all(peer, HS_PEER_FORGOT);
	}
}

void engine_receive(struct peer_link *link, const struct msg *msg)
{
	struct peer *peer = link->peer;

	peer->engine->stats.received++;
	link->heard_at = engine_now(peer->engine);
	link->asked_at = 0;
	/* What went unanswered meanwhile need not wait out its back-off. */
	if (link->silent)
		engine_link_up(link);
	peer_take_message(peer, msg);
	switch (msg->op) {
	case MSG_PORTS:
		if (link->kind == LINK_STREAM)
			paths_receive_ports(peer, msg->data);
		break;
	case MSG_PING:
		link_send_signal(link, MSG_PONG);
		break;
	case MSG_GOODBYE:
		peer->engine->may_have_stopped_fabric_peers |= peer_is_stopped_on_fabric(peer);
		peer_schedule(peer);
		break;
	case MSG_ECHO:
	case MSG_RECEIPT:
		if (peer->engine->ops->probe)
			peer->engine->ops->probe(link, msg);
		break;
	case MSG_LISTENING:
		if (peer->engine->ops->listening)
			peer->engine->ops->listening(peer, msg->service);
		break;
	case MSG_PONG:
		pacing_answered(link);
		break;
	case MSG_NONE:
	case MSG_HELLO:
	case MSG_PROBE:
	case MSG_CHECK:
		break;
	default:
		conn_receive(link, msg);
		break;
	}
}

static bool link_works(const struct peer_link *link)
{
	return link->up && !link->silent;
}

/* Either network may have failed, so it is the link that was heard from last. */
static struct peer_link *control_link(struct peer *peer)
{
	struct peer_link *stream = &peer->links[LINK_STREAM],
			 *datagram = &peer->links[LINK_DATAGRAM];

	return stream->up && (!link_works(datagram) || stream->heard_at >= datagram->heard_at) ?
		       stream :
		       datagram;
}

void engine_send_control(struct conn *conn, struct bytes data)
{
	struct peer *peer = conn->link->peer;
	struct peer_link *link = control_link(peer);

	if (conn->hs.state == HS_READY &&
	    conn->features & peer->contact.features & PEER_FEATURE_CONTROL)
		link_send(link, &(struct msg){ .op = MSG_CONTROL,
					       .src = conn->local,
					       .dst = conn->remote,
					       .data = data });
}

/*
 * A stream hangs without a sign when its address leaves the host. So if the peer has others, a
 * stream that has been quiet is asked for a sign of life whenever something is to be sent.
 */
static void ask_quiet_stream(struct peer *peer, usec_t now)
{
	struct peer_link *stream = &peer->links[LINK_STREAM];

	if ((link_has_queued(stream) || (peer->awaiting_path && stream->users)) &&
	    !stream->asked_at && peer_has_several_addresses(peer) &&
	    now > stream->heard_at + peer->engine->config.timing.retry_initial)
		link_send_signal(stream, MSG_PING);
}

/* When the peer is to be sought at its other addresses, for want of an answer on the stream. */
static usec_t stream_doubted_at(const struct peer *peer)
{
	const struct peer_link *stream = &peer->links[LINK_STREAM];

	if (!stream->asked_at || !stream->users || !peer_has_several_addresses(peer))
		return NEVER;
	return stream->asked_at + peer->engine->config.timing.redial;
}

static struct contact_demand peer_demand(const struct peer *peer, usec_t now)
{
	const struct peer_link *stream = &peer->links[LINK_STREAM];
	struct contact_demand demand = { .remembered = peer->conns != NULL };

	if (peer->foreign)
		return demand;
	demand.stream_idle = stream->up && !stream->users;
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
		const struct peer_link *link = &peer->links[kind];

		demand.in_use |= link->users > 0;
		demand.link_wanted |= link->users && !link_works(link);
	}
	demand.link_wanted |= now >= stream_doubted_at(peer);
	demand.link_wanted |= demand.in_use && paths_are_in_doubt(peer);
	return demand;
}

/* A link may never return, as when its device is gone, and the peer must still hear of an end. */
static void move_ends_to_working_link(struct peer *peer)
{
	struct peer_link *stream = &peer->links[LINK_STREAM],
			 *datagram = &peer->links[LINK_DATAGRAM];
	struct peer_link *good = link_works(stream) ? stream : datagram;
	struct conn *conn;

	if (!peer->states[HS_CLOSING] || link_works(stream) == link_works(datagram) ||
	    !(good == stream ? datagram : stream)->users)
		return;
	DL_FOREACH(peer->conns, conn)
		if (conn->link != good && conn->hs.state == HS_CLOSING &&
		    conn->hs.peer_may_be_ready)
			conn_switch_link(conn, good);
}

/* The first address is greeted alone at first, so that a host that is well gets one dial. */
static void greet(struct peer *peer, usec_t now)
{
	const struct peer_link *stream = &peer->links[LINK_STREAM];
	const struct timing *timing = &peer->engine->config.timing;
	const bool is_repeated =
		peer->contact.greet_gap >= MIN(2 * timing->retry_initial, timing->redial) ||
		contact_is_quiet(&peer->contact);

	if (!peer->has_no_address)
		peer->engine->ops->greet(peer, &peer->address);
	if (stream->up ? stream->asked_at && now >= stream->asked_at + timing->redial : is_repeated)
		peer_greet_elsewhere(peer);
	if (stream->up && !stream->asked_at && peer_has_several_addresses(peer))
		link_send_signal(&peer->links[LINK_STREAM], MSG_PING);
}

/* Steps the peer's machines, carries out its actions, and sends what is queued. */
static void peer_run(struct peer *peer, usec_t now)
{
	struct engine *engine = peer->engine;
	struct contact_demand demand;
	struct contact_actions actions;
	usec_t next;

	if (!peer->contact.epoch && peer->states[HS_READY] && peer->contact.probes)
		claims_join_known_hosts(peer);
	if (peer->states[HS_REQUESTING] && contact_is_quiet(&peer->contact))
		peer_redirect_stranded(peer);
	ask_quiet_stream(peer, now);
	next = paths_run(peer, now);
	demand = peer_demand(peer, now);
	actions = contact_step(&peer->contact, &demand, &engine->config.timing, now);
	if (actions.lost || actions.forget) {
		peer_retire(peer, actions.lost ? PEER_CAUSE_NO_ANSWER : PEER_CAUSE_UNUSED);
		return;
	}
	/* With no address to ask at, a reboot shows only in whom else we have met. */
	if (actions.ping && peer->has_no_address && peer_has_successor(peer)) {
		peer_retire(peer, PEER_CAUSE_REBOOTED);
		return;
	}
	if (actions.ping)
		peer_update_state(peer, PEER_CAUSE_NO_ANSWER);
	else
		peer_update_state(peer, demand.in_use ? PEER_CAUSE_USED : PEER_CAUSE_UNUSED);
	if (actions.hang_up) {
		engine_link_down(&peer->links[LINK_STREAM]);
		engine->ops->hang_up(peer);
	}
	if (actions.ping)
		send_on_all_links(peer, MSG_PING);
	if (actions.greet)
		greet(peer, now);
	if (stream_doubted_at(peer) > now)
		next = MIN(next, stream_doubted_at(peer));
	/* A callback may have asked for another run already. */
	timer_set(&engine->peer_timers, &peer->timer,
		  MIN(peer->timer.when, MIN(next, actions.next)));
	paths_offer(peer);
	move_ends_to_working_link(peer);
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++)
		link_pump(&peer->links[kind]);
}

usec_t engine_run(struct engine *engine)
{
	const usec_t now = engine_now(engine);

	for (;;) {
		struct timer *timer = timer_take_due(&engine->conn_timers, now);

		if (timer) {
			struct conn *conn = container_of(timer, struct conn, timer);

			if (conn->hs.state == HS_GONE)
				conn_free(conn);
			else
				conn_signal(conn, HS_TIMER);
			continue;
		}
		timer = timer_take_due(&engine->peer_timers, now);
		if (!timer)
			break;
		peer_run(container_of(timer, struct peer, timer), now);
	}
	return MIN(timer_next(&engine->conn_timers), timer_next(&engine->peer_timers));
}
