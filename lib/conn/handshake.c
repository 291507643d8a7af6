// SPDX-License-Identifier: BSD-2-Clause
/* The application's calls that start or advance a handshake: connect, accept, reject and so on. */
#include <sys/param.h>

#include "lib/conn/group.h"
#include "lib/conn/index.h"
#include "lib/conn/pool.h"
#include "proto/base/transport.h"

#define CONN_FLAGS (QPLINK_CONN_NO_FLUSH | QPLINK_CONN_MOVED | QPLINK_CONN_WAIT)

/* Whether the connect uses what only a qplinkd at the other end knows. */
static bool needs_native_peer(const struct qplink_conn *conn,
			      const struct qplink_conn_options *options)
{
	return options->key || options->join || conn->group ||
	       !qp_type_find(conn->qp_kind)->is_in_first_release;
}

/*
 * A connect that cm cannot carry gains nothing from the fallback, and one that waits is waiting for
 * a daemon.
 */
static enum qplink_transport transport_for(const struct qplink_conn *conn, const char *service,
					   const struct qplink_conn_options *options)
{
	if (service && conn->path.in_place_of &&
	    (needs_native_peer(conn, options) ||
	     (options->flags & QPLINK_CONN_WAIT && !options->wait_ms) || conn->qp_kind != QP_RC ||
	     !service_as_port(service)))
		return (enum qplink_transport)conn->path.in_place_of;
	return conn->path.route.transport;
}

static int check_data(enum qplink_transport transport, enum data_use use, const void *data,
		      size_t size)
{
	if (transport_check_data(transport, use, size, last_fault()))
		return -EMSGSIZE;
	return size && !data ? fail_null("the private data") : 0;
}

/* A public option is 0 for the default, and has the bit of QPLINK_EXACTLY() set to mean 0. */
static int32_t option_value(uint32_t option)
{
	return option ? (int32_t)(option & ~QPLINK_EXACTLY(0)) : OPTION_UNSET;
}

static int read_qp_options(struct qp_options *wanted, const struct qplink_conn_options *options)
{
	*wanted = (struct qp_options){
		.rd_in = option_value(options->rd_in),
		.rd_out = option_value(options->rd_out),
		.min_rd_out = option_value(options->min_rd_out),
		.mtu = option_value(options->mtu),
		.timeout = option_value(options->ack_timeout),
		.retry_cnt = option_value(options->retry_cnt),
		.rnr_retry = option_value(options->rnr_retry),
		.min_rnr_timer = option_value(options->min_rnr_timer),
		.traffic_class = option_value(options->traffic_class),
		.sl = option_value(options->sl),
		.pkey = option_value(options->pkey),
		.hop_limit = option_value(options->hop_limit),
	};
	if (options->flow_label > FLOW_LABEL_MASK)
		return fail(INVALID, "flow_label is %u, but has only 20 bits", options->flow_label);
	return qp_options_check(wanted, last_fault());
}

static struct qp_extras extras_of(const struct qplink_conn *conn,
				  const struct qplink_conn_options *options)
{
	struct qp_extras extras = { .srq_num =
					    conn->qp_kind == QP_XRC_RECV ? options->srq_num : 0 };

	/* The labels wrap round without 0, which leaves the choice to the driver. */
	if (options->flow_label)
		extras.flow_label =
			(options->flow_label - 1 + conn->label.qp_index) % FLOW_LABEL_MASK + 1;
	if (conn->qp_kind == QP_UD)
		extras.qkey = conn->qp ? conn->qp->ud.qkey : QPLINK_QKEY;
	return extras;
}

/*
 * Repeats the daemon's negotiation, on the terms that came with the request. Returns whether it
 * succeeded, though that is the daemon's to say.
 */
static bool negotiate(const struct qplink_conn *conn, const struct qp_options *wanted,
		      struct qp_plan *plan)
{
	const uint16_t pkey_index = conn->plan.pkey_index;
	const struct local_end end = {
		.terms = conn->terms,
		.options = *wanted,
		.qp_kind = conn->qp_kind ?: qp_kind_facing(conn->peer.qp_kind),
		.extras = conn->extras,
	};
	struct fault ignored;
	struct offer reply;
	const int error = negotiate_accept(&end, &conn->peer, &reply, plan, &ignored);

	plan->pkey_index = pkey_index;
	return !error;
}

static int plan_accept(struct qplink_conn *conn, const struct qp_options *wanted,
		       const struct qplink_conn_options *options)
{
	if (wanted->pkey != OPTION_UNSET)
		return fail(INVALID, "an accept that is planned ahead cannot choose its P_Key");
	conn->extras = extras_of(conn, options);
	negotiate(conn, wanted, &conn->plan);
	return 0;
}

/*
 * Plans an accept here if the daemon is sure to arrive at the same, so that the move need not wait
 * for it. It might not if the host has changed, or if the device's total of rd_in may have a say.
 */
static bool plan_if_certain(struct qplink_conn *conn, const struct qp_options *wanted)
{
	struct qp_plan plan;

	if (conn->drive == QPLINK_DRIVE_MANUAL || wanted->pkey != OPTION_UNSET ||
	    conn->shown_at_change != conn->handle.context->host_changes ||
	    !negotiate(conn, wanted, &plan) || plan.rd_in > conn->shown_rd_in ||
	    conn->rd_in_is_scarce)
		return false;
	conn->plan = plan;
	return true;
}

static bool awaits_confirmation(const struct qplink_conn *conn)
{
	return conn->state == CONN_MOVING && conn->drive == QPLINK_DRIVE_MANUAL;
}

/* Whether MOVE, READY or FAILED has been posted. */
static bool has_outcome(const struct handle *handle)
{
	const struct qplink_conn *conn = (const struct qplink_conn *)handle;

	return conn_state_was_ready(conn->state) || conn->state == CONN_FAILED ||
	       awaits_confirmation(conn);
}

static bool move_is_due(const struct qplink_conn *conn)
{
	return conn->state == CONN_MOVING && conn->qp && conn->qp->job == QP_IDLE;
}

static bool has_outcome_or_move(const struct handle *handle)
{
	return has_outcome(handle) || move_is_due((const struct qplink_conn *)handle);
}

static int await_outcome(struct qplink_conn *conn)
{
	const uint32_t events = EVENT_BIT(MOVE) | EVENT_BIT(READY) | EVENT_BIT(FAILED);
	int error;

	handle_await_events(&conn->handle, events);
	error = handle_wait(&conn->handle, has_outcome_or_move, 0, UNTIL_OUTCOME);
	conn->has_waiting_mover = false;
	if (!error && move_is_due(conn)) {
		conn_move_qp(conn, MOVE_HERE_IF_QUICK);
		daemon_socket_flush(&conn->handle.context->session->socket);
		work_run_here(conn->handle.context);
		error = handle_wait(&conn->handle, has_outcome, 0, UNTIL_OUTCOME);
	}
	handle_end_await(&conn->handle, events, error);
	return error;
}

/* Ends a call that has tried to start a step, and got @error. A blocking one awaits the outcome. */
static int finish_call(struct qplink_conn *conn, int error, enum call_style style)
{
	if (error || style == NON_BLOCKING)
		return context_leave(conn->handle.context, error);
	error = await_outcome(conn);
	if (!error && conn->state == CONN_FAILED)
		error = handle_failure(&conn->handle);
	conn_show_state(conn);
	return context_leave(conn->handle.context, error);
}

static int check_can_start(const struct qplink_conn *conn, const char *service,
			   const struct qplink_conn_options *options)
{
	const bool connects = service != NULL;
	enum qplink_transport transport;
	const char *what = connects ? "connect" : "accept";
	const int error =
		conn_expect(conn, connects ? QPLINK_STATE_RESOLVED : QPLINK_STATE_REQUESTED, what);

	if (error)
		return error;
	if (is_first_member(conn))
		return fail(INVALID, "cannot %s a member alone: do that to its group", what);
	if (!conn->qpn)
		return fail(INVALID, "cannot %s: %s no QP yet", what,
			    conn->group ? "a member of the group has" : "the connection has");
	if (options->flags & QPLINK_CONN_MOVED && (connects || conn->drive != QPLINK_DRIVE_MANUAL))
		return fail(INVALID, "only a manual accept can move its QP beforehand");
	if (!connects && (options->key || options->flags & QPLINK_CONN_WAIT))
		return fail(INVALID, "only a connect can have a key, or wait");
	transport = transport_for(conn, service, options);
	if (transport_is_foreign(transport) && needs_native_peer(conn, options))
		return fail(INVALID, "%s carries no keys or groups, and no UD or XRC QPs",
			    transport_name(transport));
	if (options->join && (options->key || conn->drive == QPLINK_DRIVE_MANUAL))
		return fail(INVALID,
			    "a QP that joins a group can have no key, and cannot be manual");
	if (options->join && group_check_join(options->join, conn))
		return last_error();
	if (conn_check_daemon(conn, options->key, &(struct qp_extras){ options->flow_label }))
		return last_error();
	return check_data(transport, connects ? DATA_OF_REQUEST : DATA_OF_ACCEPT, options->data,
			  options->data_size);
}

static int take_key(struct qplink_conn *conn, uint64_t key)
{
	int error;

	conn->label.key = key;
	conn->label.caller = conn->handle.context->session->identity;
	error = index_claim_key(conn, last_fault());
	if (error)
		conn->label.key = 0;
	return error;
}

static void start(struct qplink_conn *conn, const struct qplink_conn_options *options,
		  struct bytes data)
{
	struct qplink_context *context = conn->handle.context;

	conn->extras = extras_of(conn, options);
	conn->is_planned =
		conn->incoming && context->session->features & IPC_FEATURE_PLANNED_ACCEPT &&
		(options->flags & QPLINK_CONN_MOVED || plan_if_certain(conn, &conn->options));
	conn->flags = options->flags;
	conn->deadline = session_deadline(context, options->timeout_ms);
	conn->waits_until = options->wait_ms ?
				    clock_now() + MIN(options->wait_ms, UINT32_MAX) * MILLISECOND :
				    NEVER;
	handle_set_deadline(&conn->handle, conn->deadline);
	conn_apply(conn, (struct conn_input){ CONN_EV_START, data });
	if (session_is_up(context))
		conn_apply(conn, (struct conn_input){ CONN_EV_DAEMON_UP, data });
}

/* The first member carries the private data. */
static void start_members(struct qplink_conn *conn, const struct qplink_conn_options *options,
			  struct bytes data)
{
	struct qplink_conn *member;

	conn->group->accept = *options;
	conn->group->accept.data = NULL;
	conn->group->accept.data_size = 0;
	conn_apply(conn, (struct conn_input){ CONN_EV_MEMBERS_START });
	for_each_part(conn, member) {
		if (conn_state_has_ended(conn->state))
			return;
		member->path.route.transport = conn->path.route.transport;
		member->options = conn->options;
		member->peer_rank = conn->peer_rank;
		member->label.key = conn->label.key;
		member->label.caller = conn->label.caller;
		member->label.rank = conn->label.rank;
		member->label.ranks = conn->label.ranks;
		memcpy(member->service, conn->service, sizeof(member->service));
		start(member, options, member->label.qp_index ? (struct bytes){ 0 } : data);
	}
}

/* With a @service it connects, and without one it accepts. */
static int begin(struct qplink_conn *conn, const char *service,
		 const struct qplink_conn_options *options, enum call_style style)
{
	struct qplink_conn *sender = conn_next_part(conn, &(uint32_t){ 0 });
	const struct bytes data = { options->data, options->data_size };
	struct qp_options wanted;
	int error = check_can_start(conn, service, options);

	if (!error)
		error = read_qp_options(&wanted, options);
	if (!error)
		error = name_read(conn->service, sizeof(conn->service), service, "a service");
	if (!error && options->flags & QPLINK_CONN_MOVED)
		error = plan_accept(conn, &wanted, options);
	if (error)
		return error;
	if (service && take_key(conn, options->key))
		return last_error();
	if ((!session_is_up(conn->handle.context) || options->flags & QPLINK_CONN_WAIT) &&
	    !bytes_copy(&sender->unsent_data, data)) {
		index_release_key(conn);
		return fail_no_memory();
	}

	conn->path.route.transport = transport_for(conn, service, options);
	conn->options = wanted;
	conn->has_waiting_mover = style == BLOCKING;
	if (options->join)
		group_join(options->join, conn);
	if (conn->group)
		start_members(conn, options, data);
	else
		start(conn, options, data);
	return 0;
}

int conn_read_options(struct qplink_conn_options *options, const struct qplink_conn_options *given)
{
	struct qp_options wanted;
	const int error = read_options(options, given, QPLINK_CONN_NO_FLUSH);

	if (error)
		return error;
	if (options->key || options->join)
		return fail(INVALID, "only a connect can have a key, or join a group");
	if (options->data_size > QPLINK_DATA_MAX)
		return fail_as(EMSGSIZE, INVALID,
			       "%zu bytes of private data are too many: the most is %d",
			       options->data_size, QPLINK_DATA_MAX);
	if (options->data_size && !options->data)
		return fail_null("the private data");
	return read_qp_options(&wanted, options);
}

int conn_start(struct qplink_conn *conn, const char *service,
	       const struct qplink_conn_options *options)
{
	return begin(conn, service, options, NON_BLOCKING);
}

/* Only the remote caller is to hear of the last error, so the one from before it is put back. */
static void refuse(struct qplink_conn *conn, const struct fault *earlier_error)
{
	const struct fault fault = *last_fault();

	*last_fault() = *earlier_error;
	conn_fail(conn, QPLINK_REASON_QP_FAILED, fault.text);
}

void conn_draw_unasked(struct qplink_conn *conn, struct qplink_pool *pool)
{
	const struct fault earlier_error = *last_fault();

	conn->pool = pool;
	pool_hold(pool);
	if (conn_draw_qp(conn, pool, NON_BLOCKING))
		refuse(conn, &earlier_error);
}

void conn_accept_unasked(struct qplink_conn *conn, const struct qplink_conn_options *options)
{
	const struct fault earlier_error = *last_fault();

	if (conn_start(conn, NULL, options))
		refuse(conn, &earlier_error);
}

static int begin_call(struct qplink_conn *conn, const char *service,
		      const struct qplink_conn_options *given, enum call_style style)
{
	struct qplink_conn_options options;
	int error = read_options(&options, given, CONN_FLAGS);

	if (!error)
		error = handle_enter(handle_of(conn));
	if (error)
		return error;
	return finish_call(conn, begin(conn, service, &options, style), style);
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
	struct qp_options wanted;
	int error = read_options(&options, given, CONN_FLAGS);

	if (!error)
		error = read_qp_options(&wanted, &options);
	if (!error)
		error = handle_enter(handle_of(conn));
	if (error)
		return error;
	error = conn_expect(conn, QPLINK_STATE_REQUESTED, "plan an accept");
	if (!error)
		error = plan_accept(conn, &wanted, &options);
	return context_leave(conn->handle.context, error);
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
		conn_apply(conn, (struct conn_input){ CONN_EV_MOVED });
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
	struct qplink_conn *part;
	struct fault fault;

	if (error)
		return error;
	error = conn_expect(conn, QPLINK_STATE_REQUESTED, "reject");
	if (!error && is_first_member(conn))
		error = fail(INVALID, "cannot reject a member alone: reject its group");
	if (!error)
		error = check_data(conn->path.route.transport, DATA_OF_REJECT, data, data_size);
	if (!error) {
		/*
		 * Each member gets the data, since the caller reports whichever refusal comes
		 * first.
		 */
		for_each_part(conn, part) {
			msg.handle = part->handle.id;
			session_send(conn->handle.context, &msg);
		}
		conn_explain_end(conn, &fault, QPLINK_REASON_REJECTED,
				 "this application rejected it");
		conn_apply(conn, (struct conn_input){ CONN_EV_REJECTED, .fault = &fault });
	}
	return context_leave(conn->handle.context, error);
}

static void notify(struct qplink_conn *conn)
{
	if (conn->state != CONN_AWAITING_READY || conn->notify_sent)
		return;
	/* The application may be mistaken, and the daemon may not have moved the QP yet. */
	if (conn->drive == QPLINK_DRIVE_DAEMON && !qp_query_is_in_rts(conn->qp))
		return;
	conn->notify_sent = true;
	if (conn->incoming && conn->state == CONN_AWAITING_READY)
		session_send(conn->handle.context,
			     &(struct ipc_msg){ .op = IPC_NOTIFY, .handle = conn->handle.id });
}

/* The caller was ready before it sent on one member, so the news holds for them all. */
void conn_notify(struct qplink_conn *conn)
{
	struct qplink_conn *whole = is_first_member(conn) ? conn->whole : conn, *part;

	handle_get(&whole->handle);
	for_each_part(whole, part) {
		if (part != whole && !is_first_member(part))
			continue;
		handle_get(&part->handle);
		notify(part);
		handle_put(&part->handle);
	}
	conn_show_state(whole);
	handle_put(&whole->handle);
}

int qplink_notify(struct qplink_conn *conn)
{
	const int error = handle_enter(handle_of(conn));
	struct qplink_context *context;

	if (error)
		return error;
	context =
		conn->handle.context; /* another thread may close @conn while the lock is let go */
	conn_notify(conn);
	return context_leave(context, 0);
}
