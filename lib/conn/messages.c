// SPDX-License-Identifier: BSD-2-Clause
/* Turns the daemon's messages, its loss and its return into a connection's inputs. */
#include "lib/conn/messages.h"

#include "lib/conn/control.h"
#include "lib/conn/loan.h"
#include "lib/conn/resolve.h"
#include "lib/conn/waiting.h"

void conn_take_qp_back(struct handle *handle)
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

void conn_receive(struct handle *handle, const struct ipc_msg *msg)
{
	struct qplink_conn *conn = (struct qplink_conn *)handle;

	if (msg->op == IPC_READY || msg->op == IPC_RELEASED)
		conn_take_qp_back(handle);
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

void conn_daemon_lost(struct handle *handle)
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

void conn_daemon_connected(struct handle *handle)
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
