// SPDX-License-Identifier: BSD-2-Clause
/* A connection as a handle: its making and freeing, its events, its deadline and its QP's news. */
#include "lib/conn/conn.h"

#include <stdio.h>

#include "lib/conn/control.h"
#include "lib/conn/group.h"
#include "lib/conn/index.h"
#include "lib/conn/listener.h"
#include "lib/conn/loan.h"
#include "lib/conn/messages.h"
#include "lib/conn/resolve.h"
#include "lib/conn/waiting.h"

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

int conn_expect_path(const struct qplink_conn *conn, const char *what)
{
	return conn->path.route.device[0] ? 0 : conn_expect(conn, QPLINK_STATE_RESOLVED, what);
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
		.socket_closed = conn_take_qp_back,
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
