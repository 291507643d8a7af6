// SPDX-License-Identifier: BSD-2-Clause
/* A connection's life outside the handshake: its end, its closing, and a daemon's restart. */
#include "lib/conn/conn.h"

#include "lib/verbs/device.h"
#include "lib/conn/resolve.h"
#include "lib/ipc/session.h"

#include <stdio.h>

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

	if (conn->state == state)
		return 0;
	if (conn->state == QPLINK_STATE_ENDED)
		return handle_failure(&conn->handle);
	return fail(INVALID, "cannot %s: the connection is %s", what, names[conn->state]);
}

int conn_expect_path(const struct qplink_conn *conn, const char *what)
{
	return conn->path.route.device[0] ? 0 : conn_expect(conn, QPLINK_STATE_RESOLVED, what);
}

void conn_hold(struct qplink_conn *conn, enum qp_holder holder)
{
	conn->holder = holder;
	handle_get(&conn->handle);
}

static void let_go(struct qplink_conn *conn)
{
	if (conn->holder == HELD_BY_DAEMON)
		device_end_attempt(conn->qp_device);
	conn->holder = HELD_BY_NOBODY;
	conn->handle.context->loop.changed = true;
	handle_put(&conn->handle);
}

void conn_release(struct qplink_conn *conn)
{
	if (conn->state == QPLINK_STATE_ENDED)
		qp_flush(conn);
	if (conn->handle.closed && conn->borrows && !conn->handle.context->closing)
		event_post(&conn->handle, QPLINK_EVENT_RELEASED);
	let_go(conn);
	if (conn->handle.closed)
		qp_discard(conn);
}

/* Everything that an end does but reporting it. The daemon is told @cause, if it needs telling. */
static void stop(struct qplink_conn *conn, const struct fault *fault, const char *cause)
{
	struct qplink_context *context = conn->handle.context;

	if (conn->lookup)
		lookup_leave(conn);
	if (conn->state == QPLINK_STATE_REQUESTED || conn->state == QPLINK_STATE_CONNECTING)
		context->handshakes--;
	conn->state = QPLINK_STATE_ENDED;
	handle_end(&conn->handle, fault);
	if (qp_cancel_job(conn))
		let_go(conn);
	if (conn->holder == HELD_BY_NOBODY)
		qp_flush(conn);
	if (conn->known_to_daemon)
		link_queue_close(context, conn->handle.id, fault->reason, cause);
	conn->known_to_daemon = false;
}

static void end_and_report(struct qplink_conn *conn, const struct fault *fault, const char *cause)
{
	if (conn->state == QPLINK_STATE_ENDED)
		return;
	stop(conn, fault, cause);
	if (conn->listener)
		conn_close(conn); /* the application never saw it */
	else
		event_post(&conn->handle,
			   conn->was_ready ? QPLINK_EVENT_DISCONNECTED : QPLINK_EVENT_FAILED);
}

void conn_end(struct qplink_conn *conn, const struct fault *fault)
{
	end_and_report(conn, fault, fault->text);
}

static void word_end(const struct qplink_conn *conn, struct fault *fault, enum qplink_reason reason,
		     const char *cause)
{
	if (conn->state == QPLINK_STATE_RESOLVING)
		fault_set(fault, reason, "resolving stopped: %s", cause);
	else
		fault_set(fault, reason, "the connection %s %s on %s %s: %s",
			  conn->incoming ? "from" : "to", address_text(&conn->path.route.peer).text,
			  conn->path.route.device, conn->was_ready ? "ended" : "failed", cause);
}

void conn_fail(struct qplink_conn *conn, enum qplink_reason reason, const char *cause)
{
	struct fault fault;

	word_end(conn, &fault, reason, cause ? cause : reason_advice(reason));
	end_and_report(conn, &fault, cause ? cause : "");
}

void conn_close(struct qplink_conn *conn)
{
	static const struct fault closed = { .reason = QPLINK_REASON_CLOSED };

	if (conn->listener)
		listener_remove_request(conn);
	if (conn->state != QPLINK_STATE_ENDED)
		stop(conn, &closed, "");
	handle_close(&conn->handle);
	if (conn->holder == HELD_BY_NOBODY)
		qp_discard(conn);
}

static void on_ended(struct qplink_conn *conn, const struct ipc_msg *msg)
{
	struct fault fault;

	conn->known_to_daemon = false;
	if (!conn->incoming && !conn->was_ready) {
		bytes_copy(&conn->peer_data, msg->data);
		lookups_forget(conn->handle.context);
	}
	fault_from_end(&fault, &msg->end);
	/* This is the only sign of a loan that the daemon had no room for. */
	if (conn->holder == HELD_BY_DAEMON &&
	    (fault.reason == QPLINK_REASON_NO_RESOURCES || fault.reason == QPLINK_REASON_QUOTA))
		device_end_loan(conn->qp_device);
	conn_end(conn, &fault);
}

static void conn_receive(struct handle *handle, const struct ipc_msg *msg)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (conn->holder == HELD_BY_DAEMON && (msg->op == IPC_READY || msg->op == IPC_RELEASED))
		conn_release(conn);
	if (!conn->known_to_daemon)
		return;
	if (msg->op == IPC_ENDED)
		on_ended(conn, msg);
	else if (msg->op == IPC_MOVE)
		handshake_on_move(conn, msg);
	else if (msg->op == IPC_READY)
		handshake_on_ready(conn, msg);
}

static void conn_daemon_lost(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;
	const bool in_flight = conn->known_to_daemon && !conn->was_ready;

	/* The next daemon may pick the same numbers as this one did. */
	if (conn->incoming)
		handle_drop_id(handle);
	conn->known_to_daemon = false;
	if (conn->holder == HELD_BY_DAEMON)
		conn_release(conn);
	if (in_flight)
		conn_fail(conn, QPLINK_REASON_DAEMON_RESTARTED,
			  "this host's qplinkd went away in the middle of the handshake");
}

static void claim(struct qplink_conn *conn)
{
	struct ipc_msg msg = { .op = IPC_CLAIM, .data = { conn->record.data, conn->record.size } };

	if (!conn->handle.id && !handle_renumber(&conn->handle)) {
		conn_fail(conn, QPLINK_REASON_NO_RESOURCES, NULL);
		return;
	}
	msg.handle = conn->handle.id;
	link_queue(conn->handle.context, &msg);
	conn->known_to_daemon = true;
}

static void conn_daemon_back(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (conn->state == QPLINK_STATE_READY)
		claim(conn);
	else if (conn->state == QPLINK_STATE_CONNECTING)
		handshake_send(conn,
			       (struct bytes){ conn->unsent_data.data, conn->unsent_data.size });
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

	if (conn->lookup) {
		lookup_overdue(conn, &fault);
	} else if (conn->incoming || conn->step == STEP_MOVING) {
		word_end(conn, &fault, QPLINK_REASON_TIMED_OUT,
			 conn->step == STEP_MOVING ? "the QP was not in RTS by the deadline" :
						     "the accept was not confirmed in time");
	} else {
		snprintf(what, sizeof(what), "cannot connect to %s",
			 address_text(&conn->path.route.peer).text);
		context_overdue(handle->context, &fault, what);
	}
	end_and_report(conn, &fault, "");
}

static void conn_describe(struct handle *handle, struct qplink_event *event)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (handle->closed)
		return;
	event->conn = conn;
	if (conn->listener) {
		event->listener = conn->listener;
		memcpy(event->device, conn->path.route.device, sizeof(event->device));
		event->user = handle->user = handle_of(conn->listener)->user;
		listener_remove_request(conn);
	}
}

static void conn_close_handle(struct handle *handle)
{
	conn_close((struct qplink_conn *)handle);
}

static void conn_free(struct handle *handle)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	free(conn->unsent_data.data);
	free(conn->peer_data.data);
	free(conn->record.data);
}

struct qplink_conn *conn_create(struct qplink_context *context, uint64_t id)
{
	static const struct handle_ops ops = {
		.receive = conn_receive,
		.daemon_lost = conn_daemon_lost,
		.daemon_back = conn_daemon_back,
		.device_removed = conn_device_removed,
		.expire = conn_expire,
		.describe = conn_describe,
		.close = conn_close_handle,
		.free = conn_free,
	};
	struct qplink_conn *conn = handle_new(context, &ops, sizeof(*conn), id);

	if (!conn)
		return NULL;
	conn->state = QPLINK_STATE_RESOLVING;
	conn->peer_uid = UINT32_MAX;
	qp_options_init(&conn->options);
	return conn;
}

static int end_call(struct qplink_conn *conn, enum qplink_reason reason, const char *cause)
{
	const int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	conn_fail(conn, reason, cause);
	return context_leave(conn->handle.context, 0);
}

int qplink_disconnect(struct qplink_conn *conn)
{
	return end_call(conn, QPLINK_REASON_CLOSED, NULL);
}

int qplink_abort(struct qplink_conn *conn, const char *cause)
{
	return end_call(conn, QPLINK_REASON_QP_FAILED, cause);
}

static bool is_at_rest(const struct handle *handle)
{
	const struct qplink_conn *conn = (const struct qplink_conn *)handle;

	return conn->state == QPLINK_STATE_ENDED && conn->holder == HELD_BY_NOBODY;
}

int qplink_wait_end(struct qplink_conn *conn, int timeout_ms)
{
	int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	error = handle_wait(&conn->handle, is_at_rest, EVENT_BIT(FAILED) | EVENT_BIT(DISCONNECTED),
			    caller_timeout(timeout_ms));
	return context_leave(conn->handle.context, error);
}

int qplink_conn_close(struct qplink_conn *conn)
{
	int error;

	if (!conn)
		return 0;
	error = handle_enter(&conn->handle);
	if (error)
		return error;
	conn_close(conn);
	if (conn->holder != HELD_BY_NOBODY && conn->borrows)
		error = fail_as(EINPROGRESS, NONE, "the QP is in use until the RELEASED event");
	return context_leave(conn->handle.context, error);
}

void qplink_conn_set_user(struct qplink_conn *conn, void *user)
{
	handle_set_user(handle_of(conn), user);
}

void *qplink_conn_user(struct qplink_conn *conn)
{
	return handle_user(handle_of(conn));
}
