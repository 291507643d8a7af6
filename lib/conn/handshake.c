// SPDX-License-Identifier: BSD-2-Clause
/* The library's part in a handshake: connect, accept, reject, and the way to ready. */
#include "lib/conn/conn.h"
#include "lib/verbs/device.h"

#include <sys/param.h>

/* The daemon knows better why a deadline passed, so it gets this long to say so first. */
#define DAEMON_GRACE_US (1000 * US_PER_MS)

#define CONN_FLAGS (QPLINK_CONN_NO_FLUSH | QPLINK_CONN_MOVED)

static int check_data(const struct qplink_conn *conn, const void *data, size_t size)
{
	const enum qplink_transport transport = conn->path.route.transport;
	size_t limit = QPLINK_DATA_MAX;

	if (transport == QPLINK_TRANSPORT_UD)
		limit = QPLINK_DATA_MAX_UD;
	else if (transport == QPLINK_TRANSPORT_SCM || transport == QPLINK_TRANSPORT_UCM)
		limit = QPLINK_DATA_MAX_UDAPL;
	if (size > limit)
		return fail_as(EMSGSIZE, INVALID,
			       "%zu bytes of private data are too many: %s carries at most %zu",
			       size, transport_name(transport), limit);
	return size && !data ? fail_null("the private data") : 0;
}

static int32_t wish(uint32_t option)
{
	return option ? (int32_t)(option & ~QPLINK_EXACTLY(0)) : OPTION_UNSET;
}

static int read_wishes(struct qp_options *wishes, const struct qplink_conn_options *options)
{
	*wishes = (struct qp_options){
		.rd_in = wish(options->rd_in),
		.rd_out = wish(options->rd_out),
		.min_rd_out = wish(options->min_rd_out),
		.mtu = wish(options->mtu),
		.timeout = wish(options->ack_timeout),
		.retry_cnt = wish(options->retry_cnt),
		.rnr_retry = wish(options->rnr_retry),
		.min_rnr_timer = wish(options->min_rnr_timer),
		.traffic_class = wish(options->traffic_class),
		.sl = wish(options->sl),
		.pkey = wish(options->pkey),
		.hop_limit = wish(options->hop_limit),
	};
	return qp_options_check(wishes, last_fault());
}

/* Repeats the daemon's negotiation, on the terms that came with the request. */
static int plan_accept(struct qplink_conn *conn, const struct qp_options *wishes)
{
	const struct qp_plan *draft = &conn->draft;
	const struct local_end end = {
		.terms = conn->terms,
		.options = *wishes,
		.qp_kind = conn->peer.qp_kind,
	};
	struct fault ignored; /* whether the accept may go ahead is the daemon's to say */
	struct offer reply;

	if (wishes->pkey != OPTION_UNSET)
		return fail(INVALID, "an accept that is planned ahead cannot choose its P_Key");
	negotiate_accept(&end, &conn->peer, &reply, &conn->plan, &ignored);
	conn->plan.pkey_index = draft->pkey_index;
	return 0;
}

/* Returns the handle of the descriptor's loan if the daemon is to drive, else 0. */
static uint64_t choose_drive(struct qplink_conn *conn)
{
	const struct qplink_context *context = conn->handle.context;
	uint64_t loan = 0;

	if (conn->drive == QPLINK_DRIVE_MANUAL)
		return 0;
	if (conn->path.drive == QPLINK_DRIVE_DAEMON && context->link.trusted &&
	    !context->drive_client)
		loan = device_lend(conn->qp_device);
	conn->drive = loan ? QPLINK_DRIVE_DAEMON : QPLINK_DRIVE_CLIENT;
	return loan;
}

void handshake_send(struct qplink_conn *conn, struct bytes data)
{
	struct ipc_msg msg = {
		.op = conn->incoming ? IPC_ACCEPT : IPC_CONNECT,
		.handle = conn->handle.id,
		.data = data,
		.start = { .options = conn->options, .qp_kind = conn->qp_kind, .qpn = conn->qpn },
	};

	if (!conn->incoming) {
		const int64_t left_ms = (conn->deadline - now_us() + US_PER_MS - 1) / US_PER_MS;

		msg.start.route = conn->path.route;
		msg.start.timeout_ms = (uint32_t)MAX(left_ms, 1);
		memcpy(msg.start.service, conn->service, sizeof(conn->service));
	}
	msg.start.verbs = choose_drive(conn);
	msg.start.drive = conn->drive;
	conn->step = STEP_AWAIT_MOVE;
	if (conn->drive == QPLINK_DRIVE_DAEMON) {
		msg.start.qp_handle = conn->qp->handle;
		conn->step = STEP_AWAIT_READY;
		conn_hold(conn, HELD_BY_DAEMON);
	}
	conn->known_to_daemon = true;
	link_queue(conn->handle.context, &msg);
	if (conn->moved_early)
		handshake_moved(conn);
	handle_set_deadline(&conn->handle, conn->deadline + (conn->incoming ? 0 : DAEMON_GRACE_US));
}

/* Fails the connection if there is no memory for what the message brings. */
static bool take_result(struct qplink_conn *conn, const struct ipc_msg *msg)
{
	conn->plan = msg->ready.plan;
	conn->has_plan = true;
	conn->peer = msg->ready.offer;
	conn->path.port = msg->ready.port;
	if (bytes_copy(&conn->record, msg->ready.record) &&
	    (conn->incoming || bytes_copy(&conn->peer_data, msg->data)))
		return true;
	conn_fail(conn, QPLINK_REASON_NO_RESOURCES, NULL);
	return false;
}

void handshake_on_move(struct qplink_conn *conn, const struct ipc_msg *msg)
{
	if (conn->moved_early && !plans_equal(&conn->plan, &msg->move.plan))
		conn_fail(conn, QPLINK_REASON_QP_FAILED,
			  "this host's addresses or settings changed after the QP was moved");
	if (conn->state != QPLINK_STATE_CONNECTING || conn->step != STEP_AWAIT_MOVE ||
	    !take_result(conn, msg))
		return;
	conn->step = STEP_MOVING;
	if (conn->drive == QPLINK_DRIVE_MANUAL)
		event_post(&conn->handle, QPLINK_EVENT_MOVE);
	else
		qp_start_move(conn);
}

void handshake_moved(struct qplink_conn *conn)
{
	conn->step = STEP_AWAIT_READY;
	link_queue(conn->handle.context,
		   &(struct ipc_msg){ .op = IPC_MOVED, .handle = conn->handle.id });
}

/* Some providers refuse to send until their own copy of the state says RTS. */
static void note_rts(struct qplink_conn *conn)
{
	if (conn->drive == QPLINK_DRIVE_DAEMON && conn->qp->state != IBV_QPS_RTS)
		conn->qp->state = IBV_QPS_RTS;
}

void handshake_on_ready(struct qplink_conn *conn, const struct ipc_msg *msg)
{
	if (conn->state != QPLINK_STATE_CONNECTING || conn->step != STEP_AWAIT_READY ||
	    !take_result(conn, msg))
		return;
	note_rts(conn);
	conn->state = QPLINK_STATE_READY;
	conn->was_ready = true;
	conn->handle.context->handshakes--;
	handle_set_deadline(&conn->handle, 0);
	event_post(&conn->handle, QPLINK_EVENT_READY);
}

static bool awaits_confirmation(const struct qplink_conn *conn)
{
	return conn->state == QPLINK_STATE_CONNECTING && conn->drive == QPLINK_DRIVE_MANUAL &&
	       conn->step == STEP_MOVING;
}

static bool has_outcome(const struct handle *handle)
{
	const struct qplink_conn *conn = (const struct qplink_conn *)handle;

	return conn->state != QPLINK_STATE_CONNECTING || awaits_confirmation(conn);
}

/* The rest of a call that has tried to start a step, and got @error. */
static int finish_call(struct qplink_conn *conn, int error, enum call_style style)
{
	if (!error && style == BLOCKING) {
		error = handle_wait(&conn->handle, has_outcome,
				    EVENT_BIT(MOVE) | EVENT_BIT(READY) | EVENT_BIT(FAILED),
				    UNTIL_OUTCOME);
		if (!error && conn->handle.reason && !conn->was_ready)
			error = handle_failure(&conn->handle);
	}
	return context_leave(conn->handle.context, error);
}

/* With a @service it connects, without one it accepts. */
static int begin(struct qplink_conn *conn, const char *service,
		 const struct qplink_conn_options *options)
{
	struct qplink_context *context = conn->handle.context;
	const struct bytes data = { options->data, options->data_size };
	const char *what = service ? "connect" : "accept";
	const bool moved = options->flags & QPLINK_CONN_MOVED;
	struct qp_options wishes;
	int error;

	error = conn_expect(conn, service ? QPLINK_STATE_RESOLVED : QPLINK_STATE_REQUESTED, what);
	if (!error && !conn->qpn)
		error = fail(INVALID, "cannot %s: the connection has no QP yet", what);
	if (!error && moved && (service || conn->drive != QPLINK_DRIVE_MANUAL))
		error = fail(INVALID, "only a manual accept can move its QP beforehand");
	error = error ?: check_data(conn, data.data, data.size);
	error = error ?: read_wishes(&wishes, options);
	error = error ?: name_read(conn->service, sizeof(conn->service), service, "a service");
	if (!error && moved)
		error = plan_accept(conn, &wishes);
	if (error)
		return error;
	if (!context->registered && !bytes_copy(&conn->unsent_data, data))
		return fail_no_memory();

	conn->options = wishes;
	conn->moved_early = moved;
	conn->no_flush = options->flags & QPLINK_CONN_NO_FLUSH;
	conn->deadline = context_deadline(context, options->timeout_ms);
	conn->state = QPLINK_STATE_CONNECTING;
	if (service)
		context->handshakes++;
	if (context->registered)
		handshake_send(conn, data);
	else
		handle_set_deadline(&conn->handle, conn->deadline);
	return 0;
}

static int begin_call(struct qplink_conn *conn, const char *service,
		      const struct qplink_conn_options *given, enum call_style style)
{
	struct qplink_conn_options options;
	int error = read_options(&options, given, CONN_FLAGS);

	error = error ?: handle_enter(handle_of(conn));
	return error ?: finish_call(conn, begin(conn, service, &options), style);
}

int qplink_connect(struct qplink_conn *conn, const char *service,
		   const struct qplink_conn_options *options)
{
	return service ? begin_call(conn, service, options, BLOCKING) : fail_null("the service");
}

int qplink_connect_start(struct qplink_conn *conn, const char *service,
			 const struct qplink_conn_options *options)
{
	if (!service)
		return fail_null("the service");
	return begin_call(conn, service, options, NON_BLOCKING);
}

int qplink_accept(struct qplink_conn *conn, const struct qplink_conn_options *options)
{
	return begin_call(conn, NULL, options, BLOCKING);
}

int qplink_accept_start(struct qplink_conn *conn, const struct qplink_conn_options *options)
{
	return begin_call(conn, NULL, options, NON_BLOCKING);
}

int qplink_plan_accept(struct qplink_conn *conn, const struct qplink_conn_options *given)
{
	struct qplink_conn_options options;
	struct qp_options wishes;
	int error = read_options(&options, given, CONN_FLAGS) ?: read_wishes(&wishes, &options);

	error = error ?: handle_enter(handle_of(conn));
	if (error)
		return error;
	error = conn_expect(conn, QPLINK_STATE_REQUESTED, "plan an accept");
	return context_leave(conn->handle.context, error ?: plan_accept(conn, &wishes));
}

static int confirm_call(struct qplink_conn *conn, enum call_style style)
{
	int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	error = conn_expect(conn, QPLINK_STATE_CONNECTING, "confirm");
	if (!error && !awaits_confirmation(conn))
		error = fail(INVALID, "cannot confirm: only a manual connection can, after MOVE");
	if (!error)
		handshake_moved(conn);
	return finish_call(conn, error, style);
}

int qplink_confirm(struct qplink_conn *conn)
{
	return confirm_call(conn, BLOCKING);
}

int qplink_confirm_start(struct qplink_conn *conn)
{
	return confirm_call(conn, NON_BLOCKING);
}

int qplink_reject(struct qplink_conn *conn, const void *data, size_t data_size)
{
	struct ipc_msg msg = { .op = IPC_REJECT, .data = { data, data_size } };
	int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	error = conn_expect(conn, QPLINK_STATE_REQUESTED, "reject");
	error = error ?: check_data(conn, data, data_size);
	if (!error) {
		msg.handle = conn->handle.id;
		link_queue(conn->handle.context, &msg);
		conn->known_to_daemon = false;
		conn_fail(conn, QPLINK_REASON_REJECTED, "this application rejected it");
		event_withdraw(&conn->handle, QPLINK_EVENT_FAILED);
	}
	return context_leave(conn->handle.context, error);
}

int qplink_notify(struct qplink_conn *conn)
{
	const int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	if (conn->state == QPLINK_STATE_CONNECTING && conn->step == STEP_AWAIT_READY &&
	    !conn->notified) {
		conn->notified = true;
		note_rts(conn);
		if (conn->incoming)
			link_queue(
				conn->handle.context,
				&(struct ipc_msg){ .op = IPC_NOTIFY, .handle = conn->handle.id });
	}
	return context_leave(conn->handle.context, 0);
}
