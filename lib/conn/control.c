// SPDX-License-Identifier: BSD-2-Clause
/* Joins a connection's mailbox to the daemon, the timers and the application. */
#include "lib/conn/control.h"

#include "lib/conn/group.h"
#include "proto/ipc/mailbox.h"

struct control {
	struct qplink_conn *conn;
	struct mailbox mailbox;
	struct loop_timer resend;
	bool owes_room_event;
};

static bool is_ready(const struct qplink_conn *conn)
{
	return conn_public_state(conn->state) == QPLINK_STATE_READY;
}

/*
 * The daemon knows only a group's members. Any will do, since the mailbox allows for loss and
 * disorder.
 */
static const struct qplink_conn *find_carrier(const struct qplink_conn *conn)
{
	const struct qplink_conn *part;

	for_each_part(conn, part)
		if (part->state == CONN_READY)
			break;
	return part;
}

/*
 * Sends what is due. Without a daemon the frames are lost, and the mailbox's timer makes up for it.
 */
static void send_frames(struct control *control)
{
	struct qplink_conn *conn = control->conn;
	struct qplink_context *context = conn->handle.context;
	uint8_t buffer[MAILBOX_FRAME_MAX];
	const struct qplink_conn *carrier = find_carrier(conn);
	struct ipc_msg msg = { .op = IPC_CONTROL, .handle = carrier ? carrier->handle.id : 0 };

	if (!is_ready(conn))
		return;
	while ((msg.data = mailbox_next_frame(&control->mailbox, clock_now(), buffer)).size)
		if (carrier && !context->session->socket.congested)
			session_send(context, &msg);
	loop_timer_set(&context->loop, &control->resend, control->mailbox.resend_at ?: NEVER);
	if (mailbox_is_done(&control->mailbox))
		conn_fail(conn, QPLINK_REASON_CLOSED, "both ends have finished");
}

static void on_resend_timer(struct loop_timer *timer)
{
	send_frames(container_of(timer, struct control, resend));
}

/* Returns NULL if memory is short. */
static struct control *control_of(struct qplink_conn *conn)
{
	if (conn->control)
		return conn->control;
	conn->control = calloc(1, sizeof(*conn->control));
	if (conn->control) {
		conn->control->conn = conn;
		loop_timer_init(&conn->control->resend, on_resend_timer);
	}
	return conn->control;
}

/*
 * A peer that finishes without data sends an empty last message, which the application never sees.
 */
static const struct letter *next_message(const struct qplink_conn *conn)
{
	const struct letter *letter = conn->control ? conn->control->mailbox.untaken : NULL;

	return letter && (letter->size || !letter->is_last) ? letter : NULL;
}

static bool peer_has_finished(const struct qplink_conn *conn)
{
	return conn->control && conn->control->mailbox.peer_has_finished;
}

void control_post_missed(struct qplink_conn *conn)
{
	if (next_message(conn))
		conn_post(conn, QPLINK_EVENT_CONTROL);
	if (peer_has_finished(conn))
		conn_post(conn, QPLINK_EVENT_PEER_FINISHED);
}

void control_receive(struct qplink_conn *conn, struct bytes frame)
{
	struct control *control = conn->state == CONN_READY ? control_of(conn) : NULL;
	uint32_t received;

	if (!control)
		return;
	received = control->mailbox.received;
	mailbox_receive(&control->mailbox, frame);
	conn->handle.context->loop.changed = true;
	if (control->mailbox.received != received)
		control_post_missed(conn);
	if (control->owes_room_event && mailbox_has_room(&control->mailbox)) {
		control->owes_room_event = false;
		conn_post(conn, QPLINK_EVENT_CONTROL_ROOM);
	}
	send_frames(control);
}

uint32_t control_unconfirmed(const struct qplink_conn *conn)
{
	const struct letter *letter;
	uint32_t count = 0;

	DL_FOREACH(conn->control ? conn->control->mailbox.unconfirmed : NULL, letter)
		count += letter->size || !letter->is_last;
	return count;
}

void control_stop(struct qplink_conn *conn)
{
	if (conn->control)
		loop_timer_set(&conn->handle.context->loop, &conn->control->resend, NEVER);
}

void control_free(struct qplink_conn *conn)
{
	if (conn->control)
		mailbox_clear(&conn->control->mailbox);
	free(conn->control);
}

static int fail_for_member(void)
{
	return fail(INVALID, "control messages belong to a group, not to its members");
}

static int check_can_send(struct qplink_conn *conn, struct bytes data)
{
	int error = conn_expect(conn, QPLINK_STATE_READY, "send a control message");

	if (!error)
		error = session_check_feature(conn->handle.context, IPC_FEATURE_CONTROL,
					      "control messages");
	if (error)
		return error;
	if (conn->whole)
		return fail_for_member();
	if (!conn->has_control)
		return fail(
			VERSION_MISMATCH,
			"the connection to %s carries no control messages: when it was made, one end had uDAPL, or a qplinkd or libqplink of release 1.0.0",
			address_text(&conn->path.route.peer).text);
	if (data.size > QPLINK_CONTROL_MAX)
		return fail_as(EMSGSIZE, INVALID, "a control message has at most %d bytes, not %zu",
			       QPLINK_CONTROL_MAX, data.size);
	if (data.size && !data.data)
		return fail_null("the message");
	if (!control_of(conn))
		return fail_no_memory();
	return conn->control->mailbox.has_finished ?
		       fail(INVALID, "this end has finished, and can send nothing more") :
		       0;
}

static int put(struct qplink_conn *conn, struct bytes data, bool is_last)
{
	const int error = check_can_send(conn, data);

	if (error)
		return error;
	if (!is_last && !mailbox_has_room(&conn->control->mailbox)) {
		conn->control->owes_room_event = true;
		return fail_as(EAGAIN, NONE, "the peer has left %d control messages untaken",
			       QPLINK_CONTROL_QUEUE);
	}
	if (!mailbox_put(&conn->control->mailbox, data, is_last))
		return fail_no_memory();
	send_frames(conn->control);
	return 0;
}

int qplink_send_control(struct qplink_conn *conn, const void *data, size_t size)
{
	const int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	return context_leave(conn->handle.context, put(conn, (struct bytes){ data, size }, false));
}

static bool has_news(const struct handle *handle)
{
	const struct qplink_conn *conn = (const struct qplink_conn *)handle;

	return next_message(conn) || peer_has_finished(conn) || conn_state_has_ended(conn->state);
}

static int take(struct qplink_conn *conn, void *data, size_t *size)
{
	const struct letter *letter = next_message(conn);

	if (!letter && peer_has_finished(conn))
		return fail_as(ENODATA, NONE, "the peer has finished");
	if (!letter)
		return handle_failure(&conn->handle);
	if (letter->size > *size)
		return fail_as(EMSGSIZE, INVALID,
			       "the control message has %u bytes, but there is room for %zu",
			       letter->size, *size);
	*size = letter->size;
	if (*size)
		memcpy(data, letter->data, *size);
	free(mailbox_take(&conn->control->mailbox));
	if (!next_message(conn))
		event_withdraw(&conn->handle, QPLINK_EVENT_CONTROL);
	send_frames(conn->control);
	return 0;
}

int qplink_get_control(struct qplink_conn *conn, void *data, size_t *size, int timeout_ms)
{
	int error = size && (data || !*size) ? handle_enter(handle_of(conn)) :
					       fail_null("the place for the message or its size");
	struct qplink_context *context;

	if (error)
		return error;
	context = conn->handle.context;
	error = conn->whole ? fail_for_member() :
			      handle_wait(&conn->handle, has_news, 0, caller_timeout(timeout_ms));
	return context_leave(context, error ? error : take(conn, data, size));
}

static bool is_disconnected(const struct handle *handle)
{
	return ((const struct qplink_conn *)handle)->state == CONN_DISCONNECTED;
}

/*
 * The peer ends the connection as soon as it knows that both have finished, perhaps before we do.
 */
static int await_end(struct qplink_conn *conn)
{
	const int error =
		handle_wait(&conn->handle, is_disconnected, EVENT_BIT(DISCONNECTED), UNTIL_OUTCOME);
	const enum qplink_reason reason = conn->handle.reason;

	if (error)
		return error;
	if (peer_has_finished(conn) &&
	    (reason == QPLINK_REASON_CLOSED || reason == QPLINK_REASON_PEER_CLOSED))
		return 0;
	return handle_failure(&conn->handle);
}

static int finish_call(struct qplink_conn *conn, struct bytes data, uint32_t timeout_ms,
		       enum call_style style)
{
	int error = handle_enter(handle_of(conn));
	struct qplink_context *context;

	if (error)
		return error;
	context = conn->handle.context;
	error = put(conn, data, true);
	if (!error && is_ready(conn))
		handle_set_deadline(&conn->handle, session_deadline(context, timeout_ms));
	if (!error && style == BLOCKING)
		error = await_end(conn);
	return context_leave(context, error);
}

int qplink_finish(struct qplink_conn *conn, const void *data, size_t size, uint32_t timeout_ms)
{
	return finish_call(conn, (struct bytes){ data, size }, timeout_ms, BLOCKING);
}

int qplink_finish_start(struct qplink_conn *conn, const void *data, size_t size,
			uint32_t timeout_ms)
{
	return finish_call(conn, (struct bytes){ data, size }, timeout_ms, NON_BLOCKING);
}
