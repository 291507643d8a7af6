// SPDX-License-Identifier: BSD-2-Clause
/* A connection's QP: making or adopting it, and letting it go. */
#include "lib/conn/conn.h"
#include "lib/verbs/device.h"

#define DEFAULT_WORK_REQUESTS 64

static int open_own_device(struct qplink_conn *conn)
{
	const int error = conn_expect_path(conn, "use the device");

	if (error || conn->own_device)
		return error;
	if (conn->handle.reason == QPLINK_REASON_DEVICE_REMOVED)
		return handle_failure(&conn->handle);
	conn->own_device = device_open(conn->handle.context, conn->path.route.device);
	return conn->own_device ? 0 : last_error();
}

/* Whether the connection can be given a QP of this type now. */
static int check_vacant(const struct qplink_conn *conn, enum ibv_qp_type type)
{
	const int error =
		conn_expect(conn, conn->incoming ? QPLINK_STATE_REQUESTED : QPLINK_STATE_RESOLVED,
			    "give it a QP");

	if (error)
		return error;
	if (conn->qpn || conn->holder != HELD_BY_NOBODY)
		return fail(INVALID, "the connection has a QP already");
	if (type != IBV_QPT_RC && type != IBV_QPT_UC)
		return fail(INVALID, "the QP must be RC or UC, not of type %d", type);
	return 0;
}

static int use_verbs(struct qplink_conn *conn, struct ibv_context *verbs)
{
	const char *name = ibv_get_device_name(verbs->device);

	if (strcmp(name, conn->path.route.device) != 0)
		return fail(INVALID,
			    "the verbs objects are on %s, but the connection is on %s; name the "
			    "device when resolving or listening",
			    name, conn->path.route.device);
	device_put(conn->qp_device);
	conn->qp_device = device_of(conn->handle.context, verbs);
	return conn->qp_device ? 0 : last_error();
}

static void drop_verbs(struct qplink_conn *conn)
{
	device_put(conn->qp_device);
	conn->qp_device = NULL;
}

static int word_failure(const struct qplink_conn *conn, struct fault *fault, const char *step,
			int error)
{
	const char *hint = "";

	if (error == ENOMEM)
		hint = "; check the memory-lock limit (ulimit -l) and the device's limits";
	else if (error == EINVAL)
		hint = "; check the sizes against the device's limits (ibv_devinfo -v)";
	return fault_set(fault, QPLINK_REASON_QP_FAILED, "cannot %s on %s: %s%s", step,
			 conn->path.route.device, strerror(error), hint);
}

static void adopt(struct qplink_conn *conn, struct ibv_qp *qp)
{
	conn->qp = qp;
	conn->qpn = qp->qp_num;
	conn->qp_kind = (enum qp_kind)qp->qp_type;
}

static struct ibv_qp_cap cap_with_defaults(struct ibv_qp_cap cap, bool has_srq)
{
	cap.max_send_wr = cap.max_send_wr ?: DEFAULT_WORK_REQUESTS;
	cap.max_send_sge = cap.max_send_sge ?: 1;
	cap.max_recv_wr = has_srq ? 0 : cap.max_recv_wr ?: DEFAULT_WORK_REQUESTS;
	cap.max_recv_sge = has_srq ? 0 : cap.max_recv_sge ?: 1;
	return cap;
}

static bool share_context(const struct qplink_qp_options *options, const struct ibv_context *verbs)
{
	return (!options->send_cq || options->send_cq->context == verbs) &&
	       (!options->recv_cq || options->recv_cq->context == verbs) &&
	       (!options->channel || options->channel->context == verbs) &&
	       (!options->srq || options->srq->context == verbs);
}

static int place_order(struct qplink_conn *conn, const struct qplink_qp_options *options)
{
	const enum ibv_qp_type usual = conn->peer.qp_kind == QP_UC ? IBV_QPT_UC : IBV_QPT_RC;
	const enum ibv_qp_type type = options->qp_type ?: usual;
	struct ibv_pd *pd = options->pd ?: options->srq ? options->srq->pd : NULL;
	const bool borrows = pd || options->send_cq || options->recv_cq || options->channel;
	int error = check_vacant(conn, type);

	if (!error && !pd)
		error = open_own_device(conn);
	if (error)
		return error;
	pd = pd ?: conn->own_device->pd;
	if (!share_context(options, pd->context))
		return fail(INVALID, "the PD, CQs, channel and SRQ must share one verbs context; "
				     "with your own context, give your own PD too");
	error = use_verbs(conn, pd->context);
	if (error)
		return error;
	conn->borrows = borrows;
	conn->order = (struct qp_order){
		.pd = pd,
		.channel = options->channel,
		.attr = {
			.qp_context = options->qp_context,
			.send_cq = options->send_cq,
			.recv_cq = options->recv_cq,
			.srq = options->srq,
			.cap = cap_with_defaults(options->cap, options->srq),
			.qp_type = type,
			.sq_sig_all = options->sq_sig_all != 0,
		},
	};
	conn_hold(conn, HELD_BY_CREATOR);
	return 0;
}

/* Returns 0 or a positive errno. */
static int make_qp(struct qp_order *order, uint8_t port_num)
{
	struct ibv_qp_init_attr *attr = &order->attr;

	if (!attr->send_cq || !attr->recv_cq) {
		const uint32_t receives = attr->srq ? DEFAULT_WORK_REQUESTS : attr->cap.max_recv_wr;

		order->failed_step = "create a CQ";
		order->cq =
			ibv_create_cq(order->pd->context, (int)(attr->cap.max_send_wr + receives),
				      attr->qp_context, order->channel, 0);
		if (!order->cq)
			return errno ?: EIO;
		attr->send_cq = attr->send_cq ?: order->cq;
		attr->recv_cq = attr->recv_cq ?: order->cq;
	}
	order->failed_step = "create a QP";
	order->qp = ibv_create_qp(order->pd, attr);
	if (!order->qp)
		return errno ?: EIO;
	order->failed_step = "move the QP to INIT";
	return qp_apply_init(order->qp, port_num);
}

static void destroy(struct ibv_qp *qp, struct ibv_cq *cq)
{
	if (qp)
		ibv_destroy_qp(qp);
	if (cq)
		ibv_destroy_cq(cq);
}

/* Runs without the lock. */
static void fill_order(struct job *job)
{
	struct qplink_conn *conn = container_of(job, struct qplink_conn, order.job);
	struct qp_order *order = &conn->order;

	order->error = make_qp(order, conn->path.route.port_num);
	if (order->error)
		destroy(order->qp, order->cq);
}

static int collect_order(struct qplink_conn *conn, struct fault *fault)
{
	const struct qp_order *order = &conn->order;

	if (order->error) {
		drop_verbs(conn);
	} else {
		adopt(conn, order->qp);
		conn->own_cq = order->cq;
		conn->own_qp = true;
	}
	conn_release(conn);
	return order->error ? word_failure(conn, fault, order->failed_step, order->error) : 0;
}

static void order_filled(struct job *job)
{
	struct qplink_conn *conn = container_of(job, struct qplink_conn, order.job);
	struct fault fault;

	if (collect_order(conn, &fault))
		conn_end(conn, &fault);
	else if (conn->state != QPLINK_STATE_ENDED)
		event_post(&conn->handle, QPLINK_EVENT_QP_CREATED);
}

/* Other threads may make their own QPs meanwhile. */
static int fill_order_here(struct qplink_conn *conn)
{
	struct qplink_context *context = conn->handle.context;
	int error;

	loop_step_out(context);
	fill_order(&conn->order.job);
	loop_step_in(context);
	error = collect_order(conn, last_fault());
	return error ?: conn->handle.reason ? handle_failure(&conn->handle) : 0;
}

static int create_call(struct qplink_conn *conn, const struct qplink_qp_options *given,
		       enum call_style style)
{
	struct qplink_qp_options options;
	int error = read_options(&options, given, 0) ?: handle_enter(handle_of(conn));

	if (error)
		return error;
	error = place_order(conn, &options);
	if (!error && style == BLOCKING) {
		error = fill_order_here(conn);
	} else if (!error) {
		conn->order.job = (struct job){ .run = fill_order,
						.done = order_filled,
						.lane_key = WORK_CREATE };
		workers_submit(conn->handle.context->workers, &conn->order.job);
	}
	return context_leave(conn->handle.context, error);
}

int qplink_create_qp(struct qplink_conn *conn, const struct qplink_qp_options *options)
{
	return create_call(conn, options, BLOCKING);
}

int qplink_create_qp_start(struct qplink_conn *conn, const struct qplink_qp_options *options)
{
	return create_call(conn, options, NON_BLOCKING);
}

static int set_qp(struct qplink_conn *conn, struct ibv_qp *qp)
{
	int error = check_vacant(conn, qp->qp_type);

	if (!error && qp->state != IBV_QPS_RESET && qp->state != IBV_QPS_INIT)
		error = fail(INVALID, "the QP must be in RESET or INIT; move it to RESET first");
	error = error ?: use_verbs(conn, qp->context);
	if (error)
		return error;
	error = qp_apply_init(qp, conn->path.route.port_num);
	if (error) {
		drop_verbs(conn);
		return word_failure(conn, last_fault(), "move the QP to INIT", error);
	}
	adopt(conn, qp);
	conn->borrows = true;
	return 0;
}

int qplink_set_qp(struct qplink_conn *conn, struct ibv_qp *qp)
{
	const int error = qp ? handle_enter(handle_of(conn)) : fail_null("the QP");

	return error ?: context_leave(conn->handle.context, set_qp(conn, qp));
}

int qplink_set_manual(struct qplink_conn *conn, enum ibv_qp_type qp_type, uint32_t qpn)
{
	int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	error = check_vacant(conn, qp_type);
	if (!error && (!qpn || qpn > QPN_MAX))
		error = fail(INVALID, "%u is not a QP number", qpn);
	if (!error) {
		conn->drive = QPLINK_DRIVE_MANUAL;
		conn->qp_kind = (enum qp_kind)qp_type;
		conn->qpn = qpn;
	}
	return context_leave(conn->handle.context, error);
}

bool qp_cancel_job(struct qplink_conn *conn)
{
	if (conn->holder == HELD_BY_CREATOR)
		return workers_cancel(conn->handle.context->workers, &conn->order.job);
	return conn->holder == HELD_BY_MOVER && gate_cancel(&conn->move);
}

void qp_discard(struct qplink_conn *conn)
{
	if (conn->own_qp)
		destroy(conn->qp, conn->own_cq);
	conn->qp = NULL;
	drop_verbs(conn);
	device_put(conn->own_device);
	conn->own_device = NULL;
}

struct ibv_qp *qplink_qp(struct qplink_conn *conn)
{
	struct ibv_qp *qp;

	if (handle_enter(handle_of(conn)))
		return NULL;
	qp = conn->qp;
	context_leave(conn->handle.context, 0);
	return qp;
}

struct ibv_context *qplink_verbs(struct qplink_conn *conn)
{
	struct ibv_context *verbs;

	if (handle_enter(handle_of(conn)))
		return NULL;
	verbs = open_own_device(conn) ? NULL : conn->own_device->verbs;
	context_leave(conn->handle.context, 0);
	return verbs;
}

struct ibv_pd *qplink_pd(struct qplink_conn *conn)
{
	struct ibv_pd *pd = NULL;

	if (handle_enter(handle_of(conn)))
		return NULL;
	if (conn->qp)
		pd = conn->qp->pd;
	else if (!open_own_device(conn))
		pd = conn->own_device->pd;
	context_leave(conn->handle.context, 0);
	return pd;
}
