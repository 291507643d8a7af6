// SPDX-License-Identifier: BSD-2-Clause
/*
 * The handshake state machine. hs_step() dispatches each input to an on_*() function, which
 * changes the state and notes the actions to take. handshake.h has the diagram.
 */
#include "proto/engine/handshake.h"

#include <sys/param.h>

/* The acceptor's deadline trails the caller's, so that the caller's REJ normally ends it. */
#define ACCEPTOR_GRACE SECOND

/* Time-waits end on this grid, so that many share one wake-up. */
#define TIME_WAIT_GRID (250 * MILLISECOND)

/* The arguments and the result of one hs_step(). */
struct step {
	struct handshake *hs;
	const struct hs_input *input;
	const struct hs_context *context;
	const struct timing *timing;
	usec_t now;
	struct hs_actions actions;
};

/* Changes state, and with it the pending message. */
static void enter(struct step *step, enum hs_state state, enum msg_op pending)
{
	struct handshake *hs = step->hs;

	hs->state = state;
	hs->pending = pending;
	hs->delivery = pending ? DELIVERY_QUEUED : DELIVERY_NONE;
	hs->sends = 0;
	hs->resend_at = NEVER;
	hs->wait_at = NEVER;
}

static void send_pending(struct step *step)
{
	struct handshake *hs = step->hs;

	step->actions.send = hs->pending;
	hs->peer_may_know = true;
	if (hs->sends < UINT8_MAX)
		hs->sends++;
}

static void resend_after(struct step *step, usec_t gap)
{
	struct handshake *hs = step->hs;

	hs->resend_gap = MIN(gap, step->timing->retry_max);
	hs->resend_at = step->now + hs->resend_gap + hs->resend_gap * step->context->jitter / 1024;
}

static void transmit(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->delivery != DELIVERY_QUEUED)
		return;
	hs->delivery = DELIVERY_SENT;
	hs->sent_at = step->now;
	send_pending(step);
	if (step->context->retry)
		resend_after(step, step->context->retry);
}

static void requeue(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->pending) {
		hs->delivery = DELIVERY_QUEUED;
		hs->resend_at = NEVER;
	}
}

/* After a second copy has gone out there is no telling which one was answered. */
static void measure(struct step *step)
{
	const struct handshake *hs = step->hs;

	if (hs->delivery == DELIVERY_SENT && hs->sends == 1)
		step->actions.round_trip = MAX(step->now - hs->sent_at, 1);
}

/* On a lossy link, the sender needs to hear something before its timer runs out. */
static void schedule_wait(struct step *step)
{
	if (step->context->retry)
		step->hs->wait_at = step->now + step->timing->answer_delay;
}

static enum msg_op wait_op(const struct handshake *hs)
{
	return hs->state == HS_ACCEPTING && hs->offers ? MSG_OFFER : MSG_WAIT;
}

static void become_ready(struct step *step)
{
	struct handshake *hs = step->hs;

	enter(step, HS_READY, hs->peer_may_have_forgotten ? MSG_SYNC : MSG_NONE);
	hs->deadline = NEVER;
	hs->was_ready = true;
	hs->peer_may_know = true;
	hs->peer_may_be_ready = true;
	step->actions.ready = true;
}

/* An attempt that the peer never heard of has no duplicates to absorb, so it is gone at once. */
static void time_wait(struct step *step)
{
	struct handshake *hs = step->hs;
	const usec_t wait = hs->unclaimed ? step->timing->linger : step->timing->time_wait;

	enter(step, hs->peer_may_know ? HS_TIME_WAIT : HS_GONE, MSG_NONE);
	hs->deadline = roundup(step->now + wait, TIME_WAIT_GRID);
}

/* A caller that has not heard our REJ may ask again until its deadline, which ours follows. */
static void time_wait_past_caller(struct step *step)
{
	const usec_t deadline = step->hs->deadline;

	time_wait(step);
	step->hs->deadline = MAX(step->hs->deadline, deadline);
}

static void report_end(struct step *step, enum qplink_reason reason, enum qplink_reason peer_reason)
{
	step->hs->reason = reason;
	step->hs->peer_reason = peer_reason;
	step->actions.ended = true;
}

/* The message that tells the peer of an end. */
static enum msg_op end_op(const struct handshake *hs)
{
	return hs->was_ready ? MSG_DREQ : MSG_REJ;
}

/* Ends the attempt and tells the peer, if it may know of it. */
static void close_locally(struct step *step, enum qplink_reason reason)
{
	struct handshake *hs = step->hs;
	const usec_t linger = step->now + step->timing->linger;

	if (!hs_is_live(hs->state))
		return;
	report_end(step, reason, reason_for_peer(reason));
	if (!hs->peer_may_know) {
		time_wait(step);
		return;
	}
	/* A peer that cannot be ready gives up by itself, at the same deadline. */
	if (hs->peer_may_be_ready)
		hs->deadline = linger;
	else
		hs->deadline = MIN(MAX(hs->deadline, step->now) + step->timing->time_wait, linger);
	enter(step, HS_CLOSING, end_op(hs));
}

/* Ends the attempt, or stops telling the peer of its end, without sending anything. */
static void abandon(struct step *step, enum qplink_reason reason)
{
	struct handshake *hs = step->hs;

	if (hs_is_live(hs->state))
		report_end(step, reason, reason_for_peer(reason));
	else if (hs->state != HS_CLOSING)
		return;
	step->actions.dropped_silently = hs->peer_may_be_ready;
	if (hs->state == HS_CLOSING && !hs->is_caller && !hs->peer_may_be_ready)
		time_wait_past_caller(step);
	else
		time_wait(step);
}

static void on_req(struct step *step)
{
	struct handshake *hs = step->hs;

	switch (hs->state) {
	case HS_IDLE:
		enter(step, HS_DECIDING, MSG_NONE);
		hs->peer_may_know = true;
		hs->deadline = step->now + step->input->timeout + ACCEPTOR_GRACE;
		schedule_wait(step);
		step->actions.show_request = true;
		break;
	case HS_DECIDING:
	case HS_ACCEPTING:
		step->actions.send = wait_op(hs);
		break;
	case HS_REPLIED:
	case HS_CLOSING:
		if (hs->delivery == DELIVERY_QUEUED)
			step->actions.send = MSG_WAIT;
		else
			send_pending(step);
		break;
	case HS_TIME_WAIT:
		/* The caller is still asking, so more copies may follow. */
		time_wait_past_caller(step);
		step->actions.send = end_op(hs);
		break;
	default:
		break;
	}
}

static void on_offer(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->state != HS_REQUESTING)
		return;
	measure(step);
	enter(step, HS_MOVING, MSG_NONE);
	hs->peer_may_know = true;
	step->actions.move_qp = true;
}

static void confirm(struct step *step)
{
	become_ready(step);
	step->actions.send = MSG_RTU;
}

static void on_rep(struct step *step)
{
	struct handshake *hs = step->hs;

	if (!hs->is_caller && !hs->was_ready)
		return;
	/* Without an OFFER the move begins only now, and the state is MOVING from here on. */
	on_offer(step);
	if (hs->state == HS_HAS_MOVED) {
		confirm(step);
	} else if (hs->state != HS_MOVING) {
		step->actions.send = hs->was_ready ? MSG_RTU : MSG_REJ;
	} else if (hs->peer_may_be_ready) {
		step->actions.send = MSG_WAIT;
	} else {
		hs->peer_may_be_ready = true;
		schedule_wait(step);
	}
}

static void on_wait(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->delivery != DELIVERY_SENT || (hs->pending != MSG_REQ && hs->pending != MSG_REP))
		return;
	measure(step);
	hs->delivery = DELIVERY_HELD;
	hs->resend_at = NEVER;
	/* REP and REJ repeat themselves. Only another REP brings a lost RTU back. */
	if (hs->pending == MSG_REP && step->context->retry)
		resend_after(step, MAX(step->context->retry, step->timing->retry_max / 4));
}

/* Handles a REJ or a DREQ. */
static void on_end(struct step *step)
{
	struct handshake *hs = step->hs;
	enum qplink_reason reason = step->input->reason;

	step->actions.send = MSG_DREP;
	if (hs->state == HS_IDLE) {
		/* It overtook the REQ, or the application's claim. Keep it for when that comes. */
		hs->unclaimed = hs->was_ready = step->input->op == MSG_DREQ;
		hs->reason = reason;
		hs->peer_reason = QPLINK_REASON_PEER_CLOSED;
	} else if (hs_is_live(hs->state)) {
		/* Only a ready caller sends DREQ, so it stands for the RTU that it overtook. */
		if (hs->state == HS_REPLIED && step->input->op == MSG_DREQ)
			become_ready(step);
		if (reason == QPLINK_REASON_PEER_CLOSED && !hs->was_ready)
			reason = QPLINK_REASON_CANCELLED;
		report_end(step, reason, QPLINK_REASON_PEER_CLOSED);
	} else if (hs->state != HS_CLOSING) {
		return;
	}
	hs->peer_may_know = true;
	time_wait(step);
}

static void on_sync(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->state == HS_IDLE)
		hs->unclaimed = true;
	if (hs->state == HS_IDLE || hs->state == HS_REPLIED)
		become_ready(step);
	if (hs->state == HS_READY)
		step->actions.send = MSG_SYNCED;
	else if (!hs_is_live(hs->state))
		step->actions.send = end_op(hs);
}

static void on_message(struct step *step)
{
	struct handshake *hs = step->hs;

	switch (step->input->op) {
	case MSG_REQ:
		on_req(step);
		break;
	case MSG_REP:
		on_rep(step);
		break;
	case MSG_OFFER:
		on_offer(step);
		break;
	case MSG_WAIT:
		on_wait(step);
		break;
	case MSG_RTU:
		if (hs->state == HS_REPLIED) {
			measure(step);
			become_ready(step);
		}
		break;
	case MSG_REJ:
	case MSG_DREQ:
		on_end(step);
		break;
	case MSG_DREP:
		if (hs->state == HS_CLOSING) {
			measure(step);
			time_wait(step);
		}
		break;
	case MSG_SYNC:
		on_sync(step);
		break;
	case MSG_SYNCED:
		if (hs->pending == MSG_SYNC) {
			measure(step);
			enter(step, HS_READY, MSG_NONE);
		}
		break;
	default:
		break;
	}
}

static void on_deadline(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->state == HS_TIME_WAIT)
		enter(step, HS_GONE, MSG_NONE);
	else if (hs->state == HS_CLOSING)
		abandon(step, hs->reason);
	else
		close_locally(step, QPLINK_REASON_TIMED_OUT);
}

static void on_timer(struct step *step)
{
	struct handshake *hs = step->hs;

	if (step->now >= hs->deadline) {
		on_deadline(step);
	} else if (step->now >= hs->wait_at) {
		hs->wait_at = NEVER;
		step->actions.send = wait_op(hs);
	} else if (step->now >= hs->resend_at) {
		step->actions.timed_out = hs->delivery == DELIVERY_SENT;
		send_pending(step);
		resend_after(step, hs->resend_gap * 2);
	}
}

/* The OFFER goes by the timer, so a QP that is in RTS within this pass costs none. */
static void on_accept(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->state != HS_DECIDING)
		return;
	/* Not enter(), which would cancel a WAIT that is still to be sent. */
	hs->state = HS_ACCEPTING;
	hs->offers = step->input->offers;
	if (hs->offers)
		hs->wait_at = step->now;
	step->actions.move_qp = true;
}

static void on_moved(struct step *step)
{
	struct handshake *hs = step->hs;

	if (hs->state == HS_ACCEPTING) {
		const usec_t wait_at = hs->wait_at;

		enter(step, HS_REPLIED, MSG_REP);
		hs->peer_may_be_ready = true;
		/*
		 * An OFFER that is still due is of no use now, but the caller has yet to hear
		 * anything.
		 */
		if (!hs->offers)
			hs->wait_at = wait_at;
		else if (wait_at != NEVER)
			schedule_wait(step);
	} else if (hs->state == HS_MOVING && hs->peer_may_be_ready) {
		confirm(step);
	} else if (hs->state == HS_MOVING) {
		enter(step, HS_HAS_MOVED, MSG_NONE);
	}
}

static void on_claim(struct step *step)
{
	struct handshake *hs = step->hs;

	hs->unclaimed = false;
	if (hs->state == HS_IDLE) {
		hs->peer_may_have_forgotten = true;
		become_ready(step);
		step->actions.ready = false;
	} else if (hs->state == HS_TIME_WAIT) {
		time_wait(step);
	}
}

static void on_peer_forgot(struct step *step)
{
	step->hs->peer_may_have_forgotten = true;
	if (step->hs->state == HS_READY)
		enter(step, HS_READY, MSG_SYNC);
	else
		requeue(step);
}

/* The peer's library keeps what was ready, and fails the rest. A REQ is new to the new daemon. */
static void on_peer_restarted(struct step *step)
{
	const struct handshake *hs = step->hs;

	if (hs->state == HS_READY)
		on_peer_forgot(step);
	else if (hs->state == HS_REQUESTING || (hs->state == HS_CLOSING && hs->peer_may_be_ready))
		requeue(step);
	else if (hs->peer_may_be_ready)
		close_locally(step, QPLINK_REASON_DAEMON_RESTARTED);
	else
		abandon(step, QPLINK_REASON_DAEMON_RESTARTED);
}

static void dispatch(struct step *step)
{
	struct handshake *hs = step->hs;

	switch (step->input->event) {
	case HS_CONNECT:
		if (hs->state == HS_IDLE) {
			enter(step, HS_REQUESTING, MSG_REQ);
			hs->is_caller = true;
			hs->deadline = step->now + step->input->timeout;
		}
		break;
	case HS_ACCEPT:
		on_accept(step);
		break;
	case HS_MOVED:
		on_moved(step);
		break;
	case HS_NOTIFY:
		/* No data can come before REP has left, and becoming ready would withdraw it. */
		if (hs->state == HS_REPLIED && hs->sends)
			become_ready(step);
		break;
	case HS_CLOSE:
		close_locally(step, step->input->reason);
		break;
	case HS_CLAIM:
		on_claim(step);
		break;
	case HS_MESSAGE:
		on_message(step);
		break;
	case HS_TRANSMIT:
		hs->wait_at = NEVER;
		transmit(step);
		break;
	case HS_LINK_RESET:
		requeue(step);
		break;
	case HS_PEER_FORGOT:
		on_peer_forgot(step);
		break;
	case HS_PEER_RESTARTED:
		on_peer_restarted(step);
		break;
	case HS_ABANDON:
		abandon(step, step->input->reason);
		break;
	case HS_TIMER:
		on_timer(step);
		break;
	}
}

struct hs_actions hs_step(struct handshake *hs, const struct hs_input *input,
			  const struct hs_context *context)
{
	struct step step = { hs, input, context, context->timing, context->now, { 0 } };

	if (hs->state != HS_GONE)
		dispatch(&step);
	return step.actions;
}

usec_t hs_next_timer(const struct handshake *hs)
{
	if (hs->state == HS_GONE)
		return 0;
	return MIN(hs->deadline, MIN(hs->resend_at, hs->wait_at));
}

const char *hs_state_name(enum hs_state state)
{
	static const char *const names[] = {
		[HS_IDLE] = "idle",	    [HS_REQUESTING] = "requesting",
		[HS_MOVING] = "moving",	    [HS_HAS_MOVED] = "moved",
		[HS_DECIDING] = "deciding", [HS_ACCEPTING] = "accepting",
		[HS_REPLIED] = "replied",   [HS_READY] = "ready",
		[HS_CLOSING] = "closing",   [HS_TIME_WAIT] = "time_wait",
		[HS_GONE] = "gone",
	};

	return names[state];
}

const char *hs_input_name(const struct hs_input *input)
{
	static const char *const events[] = {
		[HS_CONNECT] = "connect",
		[HS_ACCEPT] = "accept",
		[HS_MOVED] = "moved",
		[HS_NOTIFY] = "notify",
		[HS_CLOSE] = "close",
		[HS_CLAIM] = "claim",
		[HS_MESSAGE] = "message",
		[HS_TRANSMIT] = "transmit",
		[HS_LINK_RESET] = "link_reset",
		[HS_PEER_FORGOT] = "peer_forgot",
		[HS_PEER_RESTARTED] = "peer_restarted",
		[HS_ABANDON] = "abandon",
		[HS_TIMER] = "timer",
	};
	static const char *const messages[] = {
		[MSG_REQ] = "REQ",     [MSG_REP] = "REP",   [MSG_RTU] = "RTU",
		[MSG_REJ] = "REJ",     [MSG_DREQ] = "DREQ", [MSG_DREP] = "DREP",
		[MSG_WAIT] = "WAIT",   [MSG_SYNC] = "SYNC", [MSG_SYNCED] = "SYNCED",
		[MSG_OFFER] = "OFFER",
	};

	if (input->event == HS_MESSAGE && input->op <= MSG_OFFER && messages[input->op])
		return messages[input->op];
	return events[input->event];
}
