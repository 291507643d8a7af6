// SPDX-License-Identifier: BSD-2-Clause
/* Steps a connection's state machine, and carries out its actions. */
#include <sys/param.h>

#include "lib/conn/control.h"
#include "lib/conn/device_events.h"
#include "lib/conn/group.h"
#include "lib/conn/index.h"
#include "lib/conn/listener.h"
#include "lib/conn/loan.h"
#include "lib/conn/pool.h"
#include "lib/conn/resolve.h"
#include "lib/conn/waiting.h"

/* The daemon knows better why a deadline has passed, so it gets this long to say so first. */
#define DAEMON_GRACE SECOND

/* A failure is reported without its flush if the daemon keeps the QP for longer than this. */
#define RELEASE_WAIT (20 * MILLISECOND)

/* Lends the QP's verbs descriptor if the daemon is to move it. */
static void choose_drive(struct qplink_conn *conn)
{
	const struct qplink_context *context = conn->handle.context;

	if (conn->drive == QPLINK_DRIVE_MANUAL)
		return;
	if (conn->path.drive == QPLINK_DRIVE_DAEMON && context->session->socket.trusted &&
	    !context->drive_client && !conn->qp->withheld_access &&
	    qp_type_find(conn->qp_kind)->is_in_first_release)
		conn->loan = loan_begin_handshake(conn->qp->device);
	conn->drive = conn->loan ? QPLINK_DRIVE_DAEMON : QPLINK_DRIVE_CLIENT;
}

/* The daemon cannot apply ECE, which passes through the provider in this process. */
static struct ece own_ece(const struct qplink_conn *conn)
{
	return conn->drive == QPLINK_DRIVE_CLIENT ? conn->qp->ece : conn->manual_ece;
}

static void send_start(struct qplink_conn *conn, struct bytes data)
{
	struct ipc_msg msg = {
		.op = conn->incoming ? IPC_ACCEPT : IPC_CONNECT,
		.handle = conn->handle.id,
		.data = data,
		.start = { .options = conn->options,
			   .qp_kind = conn->qp_kind,
			   .qpn = conn->qpn,
			   .extras = conn->extras },
	};

	if (!conn->incoming) {
		const usec_t now = clock_now();
		const usec_t left = conn->deadline > now ? conn->deadline - now : 1;

		msg.start.route = conn->path.route;
		msg.start.label = conn->label;
		msg.start.waits = conn->flags & QPLINK_CONN_WAIT;
		msg.start.timeout_ms = (uint32_t)howmany(left, MILLISECOND);
		memcpy(msg.start.service, conn->service, sizeof(conn->service));
		handle_set_deadline(&conn->handle, conn->deadline + DAEMON_GRACE);
	}
	choose_drive(conn);
	msg.start.drive = conn->drive;
	msg.start.ece = own_ece(conn);
	if (conn->drive == QPLINK_DRIVE_DAEMON) {
		msg.start.verbs = conn->loan->id;
		msg.start.qp_handle = conn->qp->verbs->handle;
		qp_give_to_daemon(conn->qp);
		conn->is_planned = false;
	}
	msg.start.has_plan = conn->is_planned;
	msg.start.plan = conn->plan;
	session_send(conn->handle.context, &msg);
}

void conn_move_qp(struct qplink_conn *conn, enum qp_mover mover)
{
	qp_start_move(conn->qp, &conn->plan, conn->path.port.gid, conn->peer.ece, mover);
}

static void move_qp(struct qplink_conn *conn)
{
	if (conn->drive == QPLINK_DRIVE_MANUAL)
		event_post(&conn->handle, QPLINK_EVENT_MOVE);
	else if (conn->has_waiting_mover)
		conn->handle.context->loop.changed = true;
	else
		conn_move_qp(conn, MOVE_ON_WORKER);
}

static void post_success(struct qplink_conn *conn, enum qplink_event_type type)
{
	handle_set_deadline(&conn->handle, NEVER);
	conn_post(conn, type);
}

static void send_moved(const struct qplink_conn *conn)
{
	const struct ipc_msg msg = { .op = IPC_MOVED,
				     .handle = conn->handle.id,
				     .agreed = own_ece(conn) };

	session_send(conn->handle.context, &msg);
}

static void send_claim(const struct qplink_conn *conn)
{
	const struct ipc_msg msg = {
		.op = IPC_CLAIM,
		.handle = conn->handle.id,
		.data = { conn->record.data, conn->record.size },
	};

	session_send(conn->handle.context, &msg);
}

/* The peer's library would take a plain close for that of the whole group. */
static void send_close(const struct qplink_conn *conn, const char *cause)
{
	const bool leaves_group = conn->whole && conn->handle.reason == QPLINK_REASON_CLOSED &&
				  !conn_state_has_ended(conn->whole->state);

	if (leaves_group)
		session_send_close(conn->handle.context, conn->handle.id, QPLINK_REASON_QP_FAILED,
				   "the application gave this QP of the group up");
	else if (!conn->group)
		session_send_close(conn->handle.context, conn->handle.id, conn->handle.reason,
				   cause);
}

static void record_end(struct qplink_conn *conn, const struct fault *fault)
{
	if (conn->lookup)
		lookup_leave(conn);
	index_release_key(conn);
	control_stop(conn);
	handle_end(&conn->handle, fault);
}

/* Returns whether the end's event should wait for the flush. */
static bool flush_qp(struct qplink_conn *conn, const struct conn_input *input)
{
	const struct qplink_conn *shown_as =
		conn->whole && is_first_member(conn) ? conn->whole : conn;

	if (conn->group)
		return group_end(conn, input);
	if (!conn->qp)
		return false;
	qp_cancel(conn->qp);
	/* The application could make nothing of the completions of a QP that it never hears of. */
	if (conn->flags & QPLINK_CONN_NO_FLUSH ||
	    (shown_as->driver && !conn_state_was_ready(shown_as->state)))
		return false;
	if (qp_flush(conn->qp))
		return true;
	if (input->event != CONN_EV_ENDED || conn->qp->job != QP_WITH_DAEMON)
		return false;
	/* The daemon's RELEASED follows its ENDED at once, unless a transition is in flight. */
	handle_set_deadline(&conn->handle, clock_now() + RELEASE_WAIT);
	return true;
}

static void post_end(struct qplink_conn *conn)
{
	conn_post(conn, conn_state_was_ready(conn->state) ? QPLINK_EVENT_DISCONNECTED :
							    QPLINK_EVENT_FAILED);
}

/* Returns the event that follows at once from the actions, or CONN_EVENTS if there is none. */
static enum conn_event act(struct qplink_conn *conn, unsigned int actions,
			   const struct conn_input *input)
{
	if (actions & CONN_POST_RESOLVED)
		post_success(conn, QPLINK_EVENT_RESOLVED);
	if (actions & CONN_SEND_START) {
		send_start(conn, input->data);
		if (conn->drive == QPLINK_DRIVE_DAEMON)
			return CONN_EV_DAEMON_MOVES;
		if (conn->flags & QPLINK_CONN_MOVED)
			return CONN_EV_MOVED;
		if (conn->is_planned)
			return CONN_EV_MOVE;
	}
	if (actions & CONN_MOVE_QP)
		move_qp(conn);
	if (actions & CONN_SEND_MOVED)
		send_moved(conn);
	if (actions & CONN_POST_READY)
		post_success(conn, QPLINK_EVENT_READY);
	if (actions & CONN_SEND_CLAIM)
		send_claim(conn);
	if (actions & CONN_RECORD_END)
		record_end(conn, input->fault);
	if (actions & CONN_SEND_CLOSE)
		send_close(conn, input->cause);
	if (actions & CONN_FLUSH_QP && !flush_qp(conn, input))
		return CONN_EV_FLUSHED;
	if (actions & CONN_POST_END)
		post_end(conn);
	return CONN_EVENTS;
}

/* Whether its end must be reported before the removal of its device is. */
static bool delays_device_events(const struct qplink_conn *conn)
{
	return (conn->state == CONN_FAILING || conn->state == CONN_DISCONNECTING) &&
	       conn->handle.reason == QPLINK_REASON_DEVICE_REMOVED;
}

void conn_leave_pool(struct qplink_conn *conn)
{
	if (conn->pool)
		pool_let_go(conn->pool);
	conn->pool = NULL;
}

void conn_report_release(struct qplink_conn *conn)
{
	conn_leave_pool(conn);
	if (conn->owes_released_event && !conn->handle.context->closing)
		event_post(&conn->handle, QPLINK_EVENT_RELEASED);
	if (conn->whole)
		group_let_go(conn);
}

static void close_handle_and_qp(struct qplink_conn *conn)
{
	if (conn->listener)
		listener_remove(conn);
	index_remove_qp(conn);
	handle_close(&conn->handle);
	device_put(conn->device);
	conn->device = NULL;
	if (conn->group)
		group_close(conn);
	else if (conn->qp)
		qp_release(conn->qp);
	else
		conn_report_release(conn);
}

void conn_apply(struct qplink_conn *conn, struct conn_input input)
{
	const bool delayed = delays_device_events(conn);
	struct fault crossed;

	if (input.event == CONN_EV_READY && conn->state == CONN_AWAITING_READY &&
	    index_confirm_key(conn, &crossed))
		input = (struct conn_input){ CONN_EV_END, .fault = &crossed, .cause = "" };
	while (input.event != CONN_EVENTS) {
		const struct conn_transition to = conn_step(conn->state, input.event);

		if (conn->state == CONN_PAUSED && to.next != CONN_PAUSED)
			waiting_end(conn);
		conn->state = to.next;
		input.event = act(conn, to.actions, &input);
	}
	if (!delayed && delays_device_events(conn))
		device_events_hold(conn->handle.context);
	else if (delayed && !delays_device_events(conn))
		device_events_release(conn->handle.context);
	/* Nobody else would close a request that has ended before the application took it. */
	if (conn->listener && conn_state_has_ended(conn->state) &&
	    !conn_state_was_ready(conn->state))
		close_handle_and_qp(conn);
	if (conn->whole && conn_public_state(conn->state) >= QPLINK_STATE_READY)
		group_review(conn->whole, conn);
}

void conn_end(struct qplink_conn *conn, const struct fault *fault)
{
	conn_apply(conn, (struct conn_input){ CONN_EV_END, .fault = fault, .cause = fault->text });
}

void conn_explain_end(const struct qplink_conn *conn, struct fault *fault,
		      enum qplink_reason reason, const char *cause)
{
	if (conn->state == CONN_RESOLVING)
		fault_set(fault, reason, "resolving stopped: %s", cause);
	else
		fault_set(fault, reason, "the connection %s %s on %s %s: %s",
			  conn->incoming ? "from" : "to", address_text(&conn->path.route.peer).text,
			  conn->path.route.device,
			  conn_state_was_ready(conn->state) ? "ended" : "failed", cause);
}

void conn_fail(struct qplink_conn *conn, enum qplink_reason reason, const char *cause)
{
	struct fault fault;

	conn_explain_end(conn, &fault, reason, cause ?: reason_advice(reason));
	conn_apply(conn, (struct conn_input){ CONN_EV_END, .fault = &fault, .cause = cause ?: "" });
}

void conn_close(struct qplink_conn *conn)
{
	/*
	 * The daemon gives a request that the application will never decide to another listener, if
	 * there is one. The rest of a group that is being gathered is still the daemon's, and all
	 * of it must get the same answer.
	 */
	const bool hands_back =
		conn->state == CONN_REQUESTED &&
		((conn->is_shared && (conn->listener || conn->handle.context->closing)) ||
		 (conn->group && conn->group->is_gathering));
	const struct fault closed = { .reason = hands_back ? QPLINK_REASON_NO_SERVICE :
							     QPLINK_REASON_CLOSED };
	struct qplink_conn *part;

	conn_apply(conn, (struct conn_input){ CONN_EV_CLOSE, .fault = &closed, .cause = "" });
	/* That listener may be in this context too. */
	for_each_part(conn, part)
		if (hands_back)
			handle_drop_id(&part->handle);
	if (!conn->handle.closed)
		close_handle_and_qp(conn);
}
