// SPDX-License-Identifier: BSD-2-Clause
/* Feeds a connection's state machine with what happens, and carries out its actions. */
#include "lib/conn/conn.h"

#include <stdio.h>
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

bool bytes_copy(struct copied_bytes *copy, struct bytes bytes)
{
	/* The application may hold a pointer to the first copy. */
	if (!bytes.size || copy->data)
		return true;
	copy->data = malloc(bytes.size);
	if (!copy->data)
		return false;
	memcpy(copy->data, bytes.data, bytes.size);
	copy->size = bytes.size;
	return true;
}

int conn_expect(const struct qplink_conn *conn, enum qplink_state state, const char *what)
{
	static const char *const names[] = {
		[QPLINK_STATE_RESOLVING] = "still resolving",
		[QPLINK_STATE_RESOLVED] = "an outgoing one that has not been connected",
		[QPLINK_STATE_REQUESTED] = "an undecided request",
		[QPLINK_STATE_CONNECTING] = "in the middle of its handshake",
		[QPLINK_STATE_READY] = "ready",
	};
	const enum qplink_state actual = conn_public_state(conn->state);

	if (actual == state)
		return 0;
	if (actual == QPLINK_STATE_ENDED)
		return handle_failure(&conn->handle);
	return fail(INVALID, "cannot %s: the connection is %s", what, names[actual]);
}

int conn_expect_path(const struct qplink_conn *conn, const char *what)
{
	return conn->path.route.device[0] ? 0 : conn_expect(conn, QPLINK_STATE_RESOLVED, what);
}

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

void conn_post(struct qplink_conn *conn, enum qplink_event_type type)
{
	if (conn->driver)
		conn->driver->event(conn->driver, conn, type);
	else if (conn->whole)
		group_member_event(conn, type);
	else
		event_post(&conn->handle, type);
}

bool conn_is_hidden(const struct qplink_conn *conn)
{
	return conn->driver || (conn->whole && conn->whole->driver);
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
	 * there is one.
	 */
	const bool hands_back = conn->state == CONN_REQUESTED && conn->is_shared &&
				(conn->listener || conn->handle.context->closing);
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

/*
 * Some providers refuse to send until their own copy of the state says RTS, which the daemon cannot
 * write. Nor may the service thread, since the provider reads it without a lock.
 */
static void show_qp_state(const struct qplink_conn *conn)
{
	const struct qp *qp = conn->qp;

	if (conn->drive != QPLINK_DRIVE_DAEMON || !conn_state_was_ready(conn->state) || !qp)
		return;
	if (qp->job == QP_IDLE && !qp->is_being_queried && qp->verbs->state == IBV_QPS_INIT)
		qp->verbs->state = IBV_QPS_RTS;
}

void conn_show_state(struct qplink_conn *conn)
{
	const struct qplink_conn *part;

	for_each_part(conn, part)
		show_qp_state(part);
}

void conn_note_qp(struct qplink_conn *conn, enum call_style style)
{
	conn->qpn = conn->qp->verbs->qp_num;
	conn->qp_kind = (enum qp_kind)conn->qp->verbs->qp_type;
	index_add_qp(conn);
	if (is_first_member(conn))
		group_member_has_qp(conn, style);
	else if (style == NON_BLOCKING && !conn_state_has_ended(conn->state))
		conn_post(conn, QPLINK_EVENT_QP_CREATED);
}

static void on_qp_created(struct qplink_conn *conn, const struct fault *fault)
{
	if (!fault) {
		conn_note_qp(conn, conn->creation_failure ? BLOCKING : NON_BLOCKING);
	} else if (conn->creation_failure) {
		/* The blocking call returns the failure, and the application may try again. */
		*conn->creation_failure = *fault;
		qp_release(conn->qp);
	} else {
		conn_end(conn, fault);
	}
}

static void on_qp_released(struct qplink_conn *conn)
{
	conn->qp = NULL;
	loan_put(conn->loan);
	conn->loan = NULL;
	if (conn->handle.closed)
		conn_report_release(conn);
	handle_put(&conn->handle);
}

static void on_qp_job_done(struct qp_owner *owner, enum qp_job job, const struct fault *fault)
{
	struct qplink_conn *conn = container_of(owner, struct qplink_conn, qp_owner);

	if (job == QP_CREATING)
		on_qp_created(conn, fault);
	else if (job == QP_RELEASING)
		on_qp_released(conn);
	else if (job == QP_FLUSHING)
		conn_apply(conn, (struct conn_input){ CONN_EV_FLUSHED });
	else if (fault)
		conn_end(conn, fault);
	else
		conn_apply(conn, (struct conn_input){ CONN_EV_MOVED });
}

static bool qp_is_with_daemon(const struct qplink_conn *conn)
{
	return conn->qp && conn->qp->job == QP_WITH_DAEMON;
}

static void take_qp_back(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (!qp_is_with_daemon(conn))
		return;
	loan_end_handshake(conn->loan);
	qp_take_back(conn->qp);
}

/* Takes what MOVE or READY brings, if the connection is waiting for that message. */
static void on_result(struct qplink_conn *conn, enum conn_event event, const struct ipc_msg *msg)
{
	if (conn_step(conn->state, event).next == conn->state)
		return;
	conn->plan = msg->ready.plan;
	conn->peer = msg->ready.offer;
	conn->path.port = msg->ready.port;
	conn->has_control = msg->ready.has_control;
	if (bytes_copy(&conn->record, msg->ready.record) &&
	    (conn->incoming || bytes_copy(&conn->peer_data, msg->data)))
		conn_apply(conn, (struct conn_input){ event });
	else
		conn_fail(conn, QPLINK_REASON_NO_RESOURCES, NULL);
}

static void on_move(struct qplink_conn *conn, const struct ipc_msg *msg)
{
	if (conn->flags & QPLINK_CONN_MOVED && !plans_equal(&conn->plan, &msg->move.plan))
		conn_fail(conn, QPLINK_REASON_QP_FAILED,
			  "this host's addresses or settings changed after the QP was moved");
	else
		on_result(conn, CONN_EV_MOVE, msg);
}

static void on_ended(struct qplink_conn *conn, const struct ipc_msg *msg)
{
	struct fault fault;

	fault_from_end(&fault, &msg->end);
	conn->has_ended_alone = msg->end.is_inferred;
	if (!conn->incoming && conn->state != CONN_READY) {
		bytes_copy(&conn->peer_data, msg->data);
		/* An outdated path may be why it failed. */
		lookups_forget(conn->handle.context);
	}
	/* This is the only sign of a loan that the daemon had no room for. */
	if (qp_is_with_daemon(conn) &&
	    (fault.reason == QPLINK_REASON_NO_RESOURCES || fault.reason == QPLINK_REASON_QUOTA))
		loan_recall(conn->loan);
	if (!waiting_pause(conn, &fault))
		conn_apply(conn, (struct conn_input){ CONN_EV_ENDED, .fault = &fault });
}

static void on_path_state(struct qplink_conn *conn, uint32_t state)
{
	const bool was_dead = conn->path_state == QPLINK_PATH_DEAD;

	if (conn->state != CONN_READY || state > QPLINK_PATH_DEAD)
		return;
	conn->path_state = (enum qplink_path_state)state;
	if (conn->whole && !conn->label.qp_index)
		conn->whole->path_state = conn->path_state;
	if (!was_dead && state == QPLINK_PATH_DEAD)
		conn_post(conn, QPLINK_EVENT_PATH_DOWN);
	else if (was_dead && state == QPLINK_PATH_WORKING)
		conn_post(conn, QPLINK_EVENT_PATH_UP);
}

static void conn_receive(struct handle *handle, const struct ipc_msg *msg)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (msg->op == IPC_READY || msg->op == IPC_RELEASED)
		take_qp_back(handle);
	if (!conn_state_is_known_to_daemon(conn->state))
		return;
	if (msg->op == IPC_ENDED) {
		on_ended(conn, msg);
	} else if (msg->op == IPC_MOVE) {
		on_move(conn, msg);
	} else if (msg->op == IPC_READY) {
		on_result(conn, CONN_EV_READY, msg);
		on_path_state(conn, msg->ready.path_state);
	} else if (msg->op == IPC_PATH) {
		on_path_state(conn, msg->path_state);
	} else if (msg->op == IPC_CONTROL) {
		control_receive(conn->whole ?: conn, msg->data);
	}
}

static void conn_daemon_lost(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;
	struct fault fault;

	/* The next daemon may pick the same numbers as this one did. */
	if (conn->incoming)
		handle_drop_id(handle);
	conn_explain_end(conn, &fault, QPLINK_REASON_DAEMON_RESTARTED,
			 "this host's qplinkd went away in the middle of the handshake");
	conn_apply(conn, (struct conn_input){ CONN_EV_DAEMON_LOST, .fault = &fault });
}

int conn_check_daemon(const struct qplink_conn *conn, uint64_t key, const struct qp_extras *extras)
{
	const struct qplink_context *context = conn->handle.context;

	if ((key || conn->group || conn->whole) &&
	    session_check_feature(context, IPC_FEATURE_LABELS, "keys, meshes or groups"))
		return last_error();
	if (extras->flow_label || !qp_type_find(conn->qp_kind)->is_in_first_release)
		return session_check_feature(context, IPC_FEATURE_EXTRAS,
					     "UD or XRC QPs, or flow labels");
	return 0;
}

static void conn_daemon_connected(struct handle *handle)
{
	const struct fault earlier_error = *last_fault();
	struct qplink_conn *conn = (struct qplink_conn *)handle;
	const struct bytes data = { conn->unsent_data.data, conn->unsent_data.size };

	if (conn->state == CONN_UNCLAIMED && !handle->id && !handle_renumber(handle))
		conn_fail(conn, QPLINK_REASON_NO_RESOURCES, NULL);
	else if (conn->state == CONN_UNSENT &&
		 conn_check_daemon(conn, conn->label.key, &conn->extras))
		conn_fail(conn, last_fault()->reason, last_fault()->text);
	else
		conn_apply(conn, (struct conn_input){ CONN_EV_DAEMON_UP, data });
	*last_fault() = earlier_error;
}

static void conn_device_removed(struct handle *handle, const char *name)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (!strcmp(conn->path.route.device, name))
		conn_fail(conn, QPLINK_REASON_DEVICE_REMOVED, NULL);
}

static void conn_expire(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;
	char what[sizeof(struct address_text) + 32];
	struct fault fault;

	if (conn_state_has_ended(conn->state)) {
		if (qp_is_with_daemon(conn))
			conn_apply(conn, (struct conn_input){ CONN_EV_FLUSHED });
		return;
	}
	if (conn->state == CONN_PAUSED) {
		waiting_expire(conn);
		return;
	}
	if (conn_state_was_ready(conn->state)) {
		conn_fail(conn, QPLINK_REASON_TIMED_OUT,
			  "the two ends had not both finished by the deadline");
		return;
	}
	if (conn->lookup) {
		lookup_explain_timeout(conn, &fault);
	} else if (conn->state == CONN_MOVING) {
		conn_explain_end(conn, &fault, QPLINK_REASON_TIMED_OUT,
				 "the QP was not in RTS by the deadline");
	} else if (conn->incoming) {
		conn_explain_end(conn, &fault, QPLINK_REASON_TIMED_OUT,
				 "the accept was not confirmed in time");
	} else {
		snprintf(what, sizeof(what), "cannot connect to %s",
			 address_text(&conn->path.route.peer).text);
		session_explain_timeout(handle->context, &fault, what);
	}
	conn_apply(conn, (struct conn_input){ CONN_EV_END, .fault = &fault, .cause = "" });
}

static void describe_path_event(const struct qplink_conn *conn, struct qplink_event *event)
{
	memcpy(event->device, conn->path.route.device, sizeof(event->device));
	snprintf(event->message, sizeof(event->message), "packets %s between %s on %s and %s at %s",
		 event->type == QPLINK_EVENT_PATH_UP ? "cross again" : "no longer cross",
		 gid_text(conn->path.port.gid).text, conn->path.route.device,
		 gid_text(conn->peer.port.gid).text, address_text(&conn->path.route.peer).text);
}

static void conn_describe(struct handle *handle, struct qplink_event *event)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (handle->closed)
		return;
	event->conn = conn;
	if (conn->whole) {
		event->user = handle->user ?: conn->whole->handle.user;
		memcpy(event->device, conn->path.route.device, sizeof(event->device));
	}
	conn_show_state(conn);
	if (event->type == QPLINK_EVENT_PATH_DOWN || event->type == QPLINK_EVENT_PATH_UP)
		describe_path_event(conn, event);
	if (conn->listener) {
		event->listener = conn->listener;
		memcpy(event->device, conn->path.route.device, sizeof(event->device));
		listener_hand_over(conn);
		event->user = handle->user;
	}
}

static void conn_close_handle(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	conn_close(conn->whole ?: conn);
}

static void conn_free(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	free(conn->unsent_data.data);
	free(conn->peer_data.data);
	free(conn->record.data);
	free(conn->last_refusal);
	free(conn->group);
	control_free(conn);
}

void conn_become_group(struct qplink_conn *conn, struct group *group)
{
	static const struct handle_ops ops = {
		.describe = conn_describe,
		.free = conn_free,
		.expire = conn_expire,
		.close = conn_close_handle,
	};

	conn->handle.ops = &ops;
	conn->group = group;
}

struct qplink_conn *conn_new(struct qplink_context *context, uint64_t id)
{
	static const struct handle_ops ops = {
		.receive = conn_receive,
		.daemon_lost = conn_daemon_lost,
		.socket_closed = take_qp_back,
		.describe = conn_describe,
		.free = conn_free,
		.daemon_connected = conn_daemon_connected,
		.device_removed = conn_device_removed,
		.expire = conn_expire,
		.close = conn_close_handle,
	};
	struct qplink_conn *conn = handle_new(context, &ops, sizeof(*conn), id);

	if (!conn)
		return NULL;
	conn->peer_uid = conn->peer_rank = UINT32_MAX;
	conn->qp_owner.job_done = on_qp_job_done;
	qp_options_init(&conn->options);
	return conn;
}
