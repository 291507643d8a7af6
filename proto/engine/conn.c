// SPDX-License-Identifier: BSD-2-Clause
/* A connection in the engine: stepping its handshake, and carrying out what that asks for. */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/engine/engine_private.h"

/* About the size of a REQ without private data. */
#define WINDOW_SHARE_MIN 112

/* After this many timeouts of one message, a link that has said nothing is in doubt. */
#define SILENT_AFTER_RESENDS 2

/* With more moves than this under way, both adapters are busy anyway, and OFFERs only add work. */
#define OFFERS_AT_ONCE 4

static bool uses_link(enum hs_state state)
{
	return hs_is_live(state) || state == HS_CLOSING;
}

/* Enters the connection in the counts of its engine, peer and link, or takes it out. */
static void conn_count(const struct conn *conn, enum hs_state state, int change)
{
	struct peer_link *link = conn->link;

	link->peer->engine->states[state] += (uint32_t)change;
	link->peer->states[state] += (uint32_t)change;
	if (state == HS_CLOSING && !conn->hs.is_caller && !conn->hs.was_ready)
		link->peer->refusals += (uint32_t)change;
	if (uses_link(state))
		link->users += (uint32_t)change;
}

static struct conn **queue_of(const struct conn *conn)
{
	return conn->is_paced ? &conn->link->pacing.queue : &conn->link->queue;
}

void conn_update_queue(struct conn *conn, enum hs_delivery delivery)
{
	struct peer_link *link = conn->link;
	const bool queued = conn->queue_prev != NULL;

	if (conn->awaits_path)
		return;
	if (delivery != DELIVERY_SENT && conn->window_share) {
		link->window.in_flight -= conn->window_share;
		link->pacing.in_flight -= conn->is_paced ? conn->window_share : 0;
		conn->window_share = 0;
		if (link_has_queued(link))
			peer_schedule(link->peer);
	}
	if (delivery == DELIVERY_QUEUED && !queued) {
		conn->is_paced = pacing_applies(conn);
		DL_APPEND2(*queue_of(conn), conn, queue_prev, queue_next);
		peer_schedule(link->peer);
	} else if (delivery != DELIVERY_QUEUED && queued) {
		DL_DELETE2(*queue_of(conn), conn, queue_prev, queue_next);
		conn->queue_prev = NULL;
	}
}

static void conn_join_link(struct conn *conn, struct peer_link *link)
{
	conn->link = link;
	DL_APPEND(link->peer->conns, conn);
	conn_count(conn, conn->hs.state, 1);
}

static void conn_leave_link(struct conn *conn)
{
	struct peer *peer = conn->link->peer;

	conn_stop_awaiting_path(conn);
	conn_leave_path(conn);
	conn_update_queue(conn, DELIVERY_NONE);
	pacing_forget(conn);
	conn_count(conn, conn->hs.state, -1);
	table_remove(peer->by_caller, by_caller, conn);
	DL_DELETE(peer->conns, conn);
	if (!peer->conns || uses_link(conn->hs.state))
		peer_schedule(peer);
}

bool conn_id_is_ours(const struct engine *engine, const struct conn_id *id)
{
	return id->serial - engine->first_serial < engine->next_serial - engine->first_serial;
}

/* Enters the connection in the engine's table, under a new serial unless it has one to keep. */
static bool conn_index(struct engine *engine, struct conn *conn, uint64_t serial)
{
	conn->local.serial = serial;
	/* A claim may have taken a serial ahead of its turn. */
	while (!conn->local.serial ||
	       (!serial && table_find(engine->by_local, by_local, &conn->local)))
		conn->local.serial = engine->next_serial++;
	return table_add(engine->by_local, by_local, local, conn);
}

struct conn *conn_new(struct peer_link *link, const struct conn_id *local, uint32_t uid)
{
	struct engine *engine = link->peer->engine;
	struct conn *conn = calloc(1, sizeof(*conn));

	if (!conn)
		return NULL;
	conn->hs = HANDSHAKE_IDLE;
	conn->timer = TIMER_UNSET;
	conn->local.uid = uid;
	if (!conn_index(engine, conn, local ? local->serial : 0)) {
		free(conn);
		return NULL;
	}
	conn_join_link(conn, link);
	return conn;
}

void conn_free(struct conn *conn)
{
	struct engine *engine = conn->link->peer->engine;

	if (engine->ops->conn_freed)
		engine->ops->conn_freed(conn);
	conn_leave_link(conn);
	timer_set(&engine->conn_timers, &conn->timer, NEVER);
	table_remove(engine->by_local, by_local, conn);
	free(conn->payload);
	free(conn);
}

void conn_move(struct conn *conn, struct peer_link *link)
{
	const bool awaited_path = conn->awaits_path, had_path = conn->path;
	const struct path_ends ends = had_path ? conn->path->ends : (struct path_ends){ 0 };

	conn_leave_link(conn);
	conn_join_link(conn, link);
	if (awaited_path)
		engine_await_path(conn);
	else if (had_path && conn->hs.was_ready)
		engine_use_path(conn, &ends);
	conn_signal(conn, HS_LINK_RESET);
	peer_schedule(link->peer);
}

/*
 * Whoever had the address may still answer the request, and may get the address back. Under a new
 * id, nothing that is said of the old one can touch it.
 */
void conn_ask_other_host(struct conn *conn, struct peer *peer)
{
	struct engine *engine = peer->engine;

	conn_move(conn, &peer->links[conn->link->kind]);
	if (!conn->hs.peer_may_know)
		return;
	table_remove(engine->by_local, by_local, conn);
	if (conn_index(engine, conn, 0))
		return;
	/* No message can find it now, so there is nothing to remember it for. */
	conn->hs.peer_may_know = false;
	conn_abandon(conn, QPLINK_REASON_NO_RESOURCES, NULL);
}

void conn_switch_link(struct conn *conn, struct peer_link *link)
{
	conn_update_queue(conn, DELIVERY_NONE);
	conn_count(conn, conn->hs.state, -1);
	conn->link = link;
	conn_count(conn, conn->hs.state, 1);
	conn_signal(conn, HS_LINK_RESET);
	peer_schedule(link->peer);
}

struct address conn_called(const struct conn *conn)
{
	const struct address *usual = &conn->link->peer->address;

	return conn->payload && conn->payload->called.kind ? conn->payload->called : *usual;
}

/* Replaces the payload. On failure the connection has none. */
static bool conn_set_payload(struct conn *conn, struct bytes text, struct bytes data)
{
	struct payload *payload = calloc(1, sizeof(*payload) + text.size + data.size);

	if (payload) {
		payload->text_size = (uint16_t)text.size;
		payload->data_size = (uint16_t)data.size;
		if (text.size)
			memcpy(payload->bytes, text.data, text.size);
		if (data.size)
			memcpy(payload->bytes + text.size, data.data, data.size);
	}
	free(conn->payload);
	conn->payload = payload;
	return payload != NULL;
}

static void conn_clear_payload(struct conn *conn)
{
	free(conn->payload);
	conn->payload = NULL;
}

void link_send(struct peer_link *link, const struct msg *msg)
{
	struct engine *engine = link->peer->engine;

	if (!link->up)
		return;
	engine->stats.sent++;
	engine->ops->send(link, msg);
}

static void send_message(struct conn *conn, enum msg_op op, usec_t now)
{
	const struct handshake *hs = &conn->hs;
	const struct payload *payload = conn->payload;
	struct msg msg = {
		.op = op,
		.src = conn->local,
		.dst = conn->remote,
		.resends = op == hs->pending && hs->sends ? hs->sends - 1 : 0,
		.generation = conn->link->peer->generation,
		.offer = conn->offer,
		.plan = &conn->plan,
		.features = conn->features,
		.process = conn->process,
		.your_process = conn->peer_process,
		.reason = hs->peer_reason,
	};

	/* A REJ without a source id came from a peer that kept no state, so it needs no DREP. */
	if (op == MSG_DREP && !conn->remote.serial)
		return;
	if (payload && (op == MSG_REQ || op == MSG_REP || op == MSG_OFFER || op == MSG_REJ ||
			op == MSG_DREQ)) {
		msg.text = (struct bytes){ payload->bytes, payload->text_size };
		msg.data =
			(struct bytes){ payload->bytes + payload->text_size, payload->data_size };
	}
	if (payload && op == MSG_REQ) {
		const usec_t left = MAX(hs->deadline, now) - now;

		msg.timeout_ms = (uint32_t)MIN(howmany(left, MILLISECOND), UINT32_MAX);
		memcpy(msg.service, payload->service, sizeof(msg.service));
		msg.label = payload->label;
	}
	if (payload && op == MSG_REQ && payload->called.kind == ADDRESS_IP) {
		memcpy(msg.called, payload->called.bytes, sizeof(msg.called));
		msg.verify_called = peer_can_verify(conn->link->peer, &payload->called);
	}
	link_send(conn->link, &msg);
}

/*
 * Differs from host to host and from moment to moment, but is the same for messages that leave
 * together, so that their retransmissions share a datagram too.
 */
static uint8_t jitter(const struct engine *engine, usec_t now)
{
	return (uint8_t)((now ^ engine->first_serial) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static void update_link_estimates(struct conn *conn, const struct hs_actions *actions)
{
	struct peer_link *link = conn->link;
	struct engine *engine = link->peer->engine;

	if (actions->round_trip)
		window_measured(&link->window, actions->round_trip);
	if (!actions->timed_out)
		return;
	engine->stats.resent++;
	window_timed_out(&link->window, &engine->config.timing, conn->hs.resend_gap);
	if (conn->hs.sends > SILENT_AFTER_RESENDS && link->heard_at <= conn->hs.sent_at &&
	    !link->silent) {
		link->silent = true;
		peer_schedule(link->peer);
	}
}

/* Brings the counts, the link's queue and the timer in line with the handshake after a step. */
static void conn_update_counts(struct conn *conn, enum hs_state before)
{
	struct peer_link *link = conn->link;
	const struct handshake *hs = &conn->hs;

	if (hs->state != before) {
		const bool was_used = link->users;

		conn_stop_awaiting_path(conn);
		if (!hs_is_live(hs->state))
			conn_leave_path(conn);
		conn_count(conn, before, -1);
		conn_count(conn, hs->state, 1);
		if (was_used != (link->users > 0))
			peer_schedule(link->peer);
	}
	conn_update_queue(conn, hs->delivery);
	if (hs->state == HS_READY || hs->state >= HS_TIME_WAIT)
		pacing_forget(conn);
	timer_set(&link->peer->engine->conn_timers, &conn->timer, hs_next_timer(hs));
}

static const char *use_of_features(uint32_t features)
{
	if (features & PEER_FEATURE_GRH)
		return ": this port needs a GRH";
	if (features & PEER_FEATURE_LABELS)
		return ": keys, meshes and groups";
	return features & PEER_FEATURE_REJECTS_QP_TYPES ? ": UD and XRC QPs" : "";
}

/* Ends an attempt that depends on features outside @available. Returns true if it did. */
static bool close_if_features_missing(struct conn *conn, uint32_t available)
{
	const uint32_t missing = conn->features & ~(available | PEER_FEATURES_OPTIONAL);
	struct fault fault;

	if (!missing)
		return false;
	fault_set(
		&fault, QPLINK_REASON_VERSION_MISMATCH,
		"the acceptor's qplinkd lacks protocol features that this connection needs (bits %#x%s); "
		"upgrade it",
		missing, use_of_features(missing));
	engine_close(conn, fault.reason, fault.text, NO_BYTES);
	return true;
}

/* For a caller, @rep is the REP or OFFER that completes its plan. For an acceptor it is NULL. */
static void start_move(struct conn *conn, const struct msg *rep)
{
	struct fault fault;

	if (rep) {
		conn->peer_offer = rep->offer;
		conn->peer_process = rep->process;
		/* A feature counts only once the answer has repeated it. */
		if (close_if_features_missing(conn, rep->features))
			return;
		conn->features &= rep->features;
		if (negotiate_reply(&conn->offer, &rep->offer, &conn->plan, &fault)) {
			engine_close(conn, fault.reason, fault.text, NO_BYTES);
			return;
		}
	}
	conn->link->peer->engine->ops->move_qp(conn, rep ? rep->data : NO_BYTES);
}

static void report_end(struct conn *conn, enum hs_state stage, const struct hs_input *input,
		       const struct msg *msg)
{
	const struct ending ending = {
		.reason = conn->hs.reason,
		.stage = stage,
		.by_peer = input->event == HS_MESSAGE,
		.text = msg ? msg->text : NO_BYTES,
		.data = msg ? msg->data : NO_BYTES,
	};

	conn->link->peer->engine->ops->ended(conn, &ending);
	conn->user = NULL;
}

void conn_step(struct conn *conn, const struct hs_input *input, const struct msg *msg)
{
	struct peer_link *link = conn->link;
	struct engine *engine = link->peer->engine;
	const struct timing *timing = &engine->config.timing;
	const enum hs_state before = conn->hs.state;
	const usec_t now = engine_now(engine);
	const struct hs_context context = {
		.timing = timing,
		.now = now,
		.retry = link->kind == LINK_DATAGRAM ? window_retry(&link->window, timing) : 0,
		.jitter = jitter(engine, now),
	};
	const struct hs_actions actions = hs_step(&conn->hs, input, &context);

	conn_update_counts(conn, before);
	update_link_estimates(conn, &actions);
	if (engine->ops->state_changed && conn->hs.state != before)
		engine->ops->state_changed(conn, before, input);
	/* After a local close the payload is the REJ's or DREQ's, and has yet to be sent. */
	if (actions.ready || (actions.ended && input->event != HS_CLOSE))
		conn_clear_payload(conn);
	if (actions.send)
		send_message(conn, actions.send, now);
	/* A new generation makes the peer check each of its connections with a SYNC. */
	if (actions.dropped_silently && !link->peer->foreign)
		link->peer->generation = ++engine->self.generation;
	if (actions.show_request)
		engine->ops->request(conn, msg);
	if (actions.move_qp)
		start_move(conn, msg);
	if (actions.ready && conn->hs.unclaimed)
		engine->ops->orphan(conn);
	else if (actions.ready)
		engine->ops->ready(conn);
	if (actions.ended)
		report_end(conn, actions.ready ? HS_READY : before, input, msg);
}

void conn_signal(struct conn *conn, enum hs_event event)
{
	conn_step(conn, &(struct hs_input){ .event = event }, NULL);
}

void conn_abandon(struct conn *conn, enum qplink_reason reason, const char *cause)
{
	conn_step(conn, &(struct hs_input){ .event = HS_ABANDON, .reason = reason },
		  &(struct msg){ .text = cause_bytes(cause) });
}

/* Whether a REQ names an address that the peer cannot verify, and was not met at lately. */
static bool request_may_go_astray(const struct conn *conn)
{
	struct peer *peer = conn->link->peer;
	const struct address called = conn_called(conn);

	return conn->hs.pending == MSG_REQ && !conn->hs.peer_may_know && !peer->foreign &&
	       called.kind == ADDRESS_IP && !peer_can_verify(peer, &called) &&
	       engine_address_owner(peer->engine, &called) != peer;
}

static void pump_queue(struct peer_link *link, struct conn *const *queue)
{
	const uint32_t limit = link->peer->engine->config.window;
	const bool is_paced = queue == &link->pacing.queue;

	while (link->up && !link->full && *queue) {
		struct conn *conn = *queue;
		const struct payload *payload = conn->payload;
		const uint32_t share =
			WINDOW_SHARE_MIN + (payload ? payload->text_size + payload->data_size : 0U);

		/*
		 * Only now are the peer's features known: a REQ is queued before the first HELLO,
		 * and is queued again for a restarted daemon, which may be an older one.
		 */
		if (conn->hs.pending == MSG_REQ &&
		    close_if_features_missing(conn, link->peer->contact.features))
			continue;
		if (request_may_go_astray(conn)) {
			conn_redirect(conn);
			continue;
		}
		if (is_paced && !pacing_has_room(link, share))
			break;
		if (link->kind == LINK_DATAGRAM) {
			if (!window_has_room(&link->window, share, limit))
				break;
			link->window.in_flight += share;
			link->pacing.in_flight += is_paced ? share : 0;
			conn->window_share = share;
		}
		conn_signal(conn, HS_TRANSMIT);
		pacing_sent(link, is_paced);
	}
}

/*
 * The others' messages go first, unless they have taken the window and left the paced ones none.
 * Those go in batches, between which both hosts are free for the others' work.
 */
void link_pump(struct peer_link *link)
{
	const bool batch_is_due = pacing_batch_is_due(link);

	if (batch_is_due && link->window.in_flight)
		pump_queue(link, &link->pacing.queue);
	pump_queue(link, &link->queue);
	if (batch_is_due)
		pump_queue(link, &link->pacing.queue);
}

struct conn *engine_connect(struct peer_link *link, const struct connect_request *request,
			    struct fault *fault)
{
	const struct proposal *proposal = &request->proposal;
	struct conn *conn = conn_new(link, NULL, request->uid);

	if (!conn || !conn_set_payload(conn, NO_BYTES, proposal->data)) {
		if (conn)
			conn_free(conn);
		fault_no_memory(fault);
		return NULL;
	}
	memcpy(conn->payload->service, request->service,
	       strnlen(request->service, QPLINK_SERVICE_MAX));
	conn->payload->called = *request->called;
	conn->payload->label = request->label;
	conn->process = proposal->process;
	conn->features = request->features;
	negotiate_request(&proposal->end, &conn->offer, &conn->plan);
	if (!link->up && !link_has_queued(link) && !link->peer->awaiting_path) {
		contact_reset_backoff(&link->peer->contact);
		/* The address that is wanted now is a better first try than the last one used. */
		if (!link->peer->links[LINK_STREAM].up && request->called->kind == ADDRESS_IP &&
		    engine_peer_has_address(link->peer, request->called))
			link->peer->address = *request->called;
	}
	conn_step(conn, &(struct hs_input){ .event = HS_CONNECT, .timeout = request->timeout },
		  NULL);
	return conn;
}

static bool should_offer(const struct conn *conn, const struct proposal *proposal)
{
	return conn->features & PEER_FEATURE_OFFER && proposal->is_slow_to_move &&
	       conn->link->peer->states[HS_ACCEPTING] < OFFERS_AT_ONCE;
}

void engine_accept(struct conn *conn, const struct proposal *proposal)
{
	struct fault fault;

	if (conn->hs.state != HS_DECIDING)
		return;
	conn->process = proposal->process;
	if (negotiate_accept(&proposal->end, &conn->peer_offer, &conn->offer, &conn->plan, &fault))
		engine_close(conn, fault.reason, fault.text, NO_BYTES);
	else if (proposal->data.size && !conn_set_payload(conn, NO_BYTES, proposal->data))
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, NO_BYTES);
	else
		conn_step(conn,
			  &(struct hs_input){ .event = HS_ACCEPT,
					      .offers = should_offer(conn, proposal) },
			  NULL);
}

void engine_moved(struct conn *conn)
{
	conn_signal(conn, HS_MOVED);
}

void engine_notify(struct conn *conn)
{
	conn_signal(conn, HS_NOTIFY);
}

void engine_close(struct conn *conn, enum qplink_reason reason, const char *cause,
		  struct bytes data)
{
	const struct msg with_cause = { .text = cause_bytes(cause), .data = data };

	if (!hs_is_live(conn->hs.state))
		return;
	conn_clear_payload(conn);
	/* A reject without its data would pass for a complete one. */
	if ((with_cause.text.size || data.size) && !conn_set_payload(conn, with_cause.text, data) &&
	    data.size)
		reason = QPLINK_REASON_NO_RESOURCES;
	conn_step(conn, &(struct hs_input){ .event = HS_CLOSE, .reason = reason }, &with_cause);
}
