// SPDX-License-Identifier: BSD-2-Clause
/* The application's calls that give a connection its QP, or ask about its verbs objects. */
#include "lib/common/qp_attr.h"
#include "lib/conn/group.h"
#include "lib/conn/index.h"
#include "lib/conn/pool.h"

/* Fails unless the connection can be given a QP of this type now. */
static int check_can_take_qp(const struct qplink_conn *conn, enum ibv_qp_type type)
{
	const int error =
		conn_expect(conn, conn->incoming ? QPLINK_STATE_REQUESTED : QPLINK_STATE_RESOLVED,
			    "give it a QP");

	if (error)
		return error;
	if (conn->qpn || conn->qp)
		return fail(INVALID, "the connection has a QP already");
	if (!qp_type_is_supported(type))
		return fail(INVALID, "the QP must be RC, UC, UD or XRC, not of type %d", type);
	return 0;
}

/* A pool may hand over a QP that a worker is still making. */
static bool creation_is_over(const void *arg)
{
	const struct qplink_conn *conn = arg;

	return !conn->qp || conn->qp->job != QP_CREATING;
}

/* Gives the connection a QP, whose creation may be queued, or passes on why there is none. */
static int take_qp(struct qplink_conn *conn, struct qp *qp, enum call_style style)
{
	struct fault fault = { .reason = QPLINK_REASON_NONE };
	int error = 0;

	if (!qp)
		return last_error();
	conn->qp = qp;
	handle_get(&conn->handle); /* until the QP has been released */
	if (qp->job == QP_IDLE) {
		conn_note_qp(conn, style);
		return 0;
	}
	if (style == NON_BLOCKING) {
		work_submit_all(conn->handle.context);
		return 0;
	}
	/* The lock is let go while the QP is made, so the connection may end, or be closed. */
	handle_get(&conn->handle);
	conn->creation_failure = &fault;
	work_run_here(conn->handle.context);
	loop_wait(conn->handle.context, creation_is_over, conn, UNTIL_OUTCOME);
	if (conn->creation_failure == &fault)
		conn->creation_failure = NULL;
	if (fault.reason) {
		*last_fault() = fault;
		error = last_error();
	} else if (conn_state_has_ended(conn->state)) {
		error = handle_failure(&conn->handle);
	}
	handle_put(&conn->handle);
	return error;
}

static enum ibv_qp_type default_qp_type(const struct qplink_conn *conn)
{
	return conn->peer.qp_kind == QP_UC ? IBV_QPT_UC : IBV_QPT_RC;
}

static bool has_qps_or_has_ended(const struct handle *handle)
{
	const struct qplink_conn *conn = (const struct qplink_conn *)handle;

	return conn->qpn || conn->state == CONN_FAILED;
}

/* Where a QP comes from: @pool, unless that is NULL. */
struct qp_source {
	struct qplink_pool *pool;
	const struct qplink_qp_options *options;
};

static int give_one_qp(struct qplink_conn *conn, struct qp_source source, enum call_style style)
{
	const struct ipc_route *route = &conn->path.route;
	struct qp_recipe recipe;

	/* A mesh connects each rank only once, so a second QP for it would never be used. */
	if (source.pool && (conn->whole ?: conn)->peer_rank != UINT32_MAX)
		pool_shrink(source.pool);
	if (source.pool)
		return take_qp(conn,
			       pool_draw(source.pool, &conn->qp_owner, route->device,
					 route->port_num, default_qp_type(conn)),
			       style);
	recipe = (struct qp_recipe){ .port_num = route->port_num, .options = *source.options };
	memcpy(recipe.device, route->device, sizeof(recipe.device));
	recipe.options.qp_type = recipe.options.qp_type ?: default_qp_type(conn);
	return take_qp(conn, qp_create(conn->handle.context, &conn->qp_owner, &recipe, LANE_CREATE),
		       style);
}

/*
 * A group's QPs are made at the same time, on the workers. If the first is refused, nothing has
 * changed. A later refusal ends the group.
 */
static int give_members_qps(struct qplink_conn *conn, struct qp_source source)
{
	const struct fault earlier_error = *last_fault();
	struct qplink_conn *member;
	bool has_begun = false;
	struct fault fault;

	for_each_part(conn, member) {
		if (member->qp || conn_state_has_ended(conn->state))
			continue;
		if (!give_one_qp(member, source, NON_BLOCKING)) {
			has_begun = true;
		} else if (has_begun) {
			fault = *last_fault();
			*last_fault() = earlier_error;
			conn_end(conn, &fault);
		} else {
			return last_error();
		}
	}
	return 0;
}

/* Whether a call that does not block has begun to give one of the members its QP. */
static bool is_owed_qp_event(const struct qplink_conn *conn)
{
	const struct qplink_conn *member;

	for_each_part(conn, member)
		if (member->qp && !member->qpn && !member->creation_failure)
			return true;
	return conn->group->owes_qp_event;
}

static int give_qps(struct qplink_conn *conn, struct qp_source source, enum call_style style)
{
	int error = check_can_take_qp(conn, IBV_QPT_RC);
	uint32_t replaced; /* the events that a blocking call stands in for */

	if (error || !conn->group)
		return error ?: give_one_qp(conn, source, style);
	replaced = EVENT_BIT(FAILED) | (is_owed_qp_event(conn) ? 0 : EVENT_BIT(QP_CREATED));
	error = give_members_qps(conn, source);
	if (!error && source.pool && !conn->handle.closed)
		group_use_pool(conn, source.pool);
	if (error || style == NON_BLOCKING)
		return error;
	error = handle_wait(&conn->handle, has_qps_or_has_ended, replaced, UNTIL_OUTCOME);
	return !error && conn_state_has_ended(conn->state) ? handle_failure(&conn->handle) : error;
}

static int create_call(struct qplink_conn *conn, const struct qplink_qp_options *given,
		       enum call_style style)
{
	struct qplink_qp_options options;
	struct qplink_context *context;
	int error = read_options(&options, given, QP_FLAGS);

	if (!error)
		error = qp_check_creatable(options.qp_type);
	if (!error)
		error = handle_enter(handle_of(conn));
	if (error)
		return error;
	context = conn->handle.context;
	return context_leave(context,
			     give_qps(conn, (struct qp_source){ .options = &options }, style));
}

int qplink_create_qp(struct qplink_conn *conn, const struct qplink_qp_options *options)
{
	return create_call(conn, options, BLOCKING);
}

int qplink_create_qp_start(struct qplink_conn *conn, const struct qplink_qp_options *options)
{
	return create_call(conn, options, NON_BLOCKING);
}

int conn_draw_qp(struct qplink_conn *conn, struct qplink_pool *pool, enum call_style style)
{
	return give_qps(conn, (struct qp_source){ pool }, style);
}

static int draw_call(struct qplink_conn *conn, struct qplink_pool *pool, enum call_style style)
{
	const int error = pool ? handle_enter(handle_of(conn)) : fail_null("the pool");
	struct qplink_context *context;

	if (error)
		return error;
	context = conn->handle.context;
	if (handle_of(pool)->context != context)
		return context_leave(context, fail(INVALID, "the pool belongs to another context"));
	return context_leave(context, conn_draw_qp(conn, pool, style));
}

int qplink_take_qp(struct qplink_conn *conn, struct qplink_pool *pool)
{
	return draw_call(conn, pool, BLOCKING);
}

int qplink_take_qp_start(struct qplink_conn *conn, struct qplink_pool *pool)
{
	return draw_call(conn, pool, NON_BLOCKING);
}

int qplink_set_qp(struct qplink_conn *conn, struct ibv_qp *qp)
{
	int error = qp ? handle_enter(handle_of(conn)) : fail_null("the QP");
	struct qplink_context *context;

	if (error)
		return error;
	context = conn->handle.context;
	error = conn->group ? fail(INVALID, "give each member of a group its own QP") :
			      check_can_take_qp(conn, qp->qp_type);
	if (!error)
		error = take_qp(conn,
				qp_adopt(context, &conn->qp_owner, conn->path.route.device,
					 conn->path.route.port_num, qp),
				BLOCKING);
	return context_leave(context, error);
}

int qplink_set_manual(struct qplink_conn *conn, enum ibv_qp_type qp_type, uint32_t qpn)
{
	int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	error = check_can_take_qp(conn, qp_type);
	if (!error && (conn->group || conn->whole))
		error = fail(INVALID, "a group's QPs cannot be manual");
	if (!error && (!qpn || qpn > QPN_MAX))
		error = fail(INVALID, "%u is not a QP number", qpn);
	if (!error) {
		conn->drive = QPLINK_DRIVE_MANUAL;
		conn->qp_kind = (enum qp_kind)qp_type;
		conn->qpn = qpn;
		index_add_qp(conn);
	}
	return context_leave(conn->handle.context, error);
}

int qplink_set_ece(struct qplink_conn *conn, const struct ibv_ece *ece)
{
	int error = ece ? handle_enter(handle_of(conn)) : fail_null("the ECE");

	if (error)
		return error;
	if (conn->drive == QPLINK_DRIVE_MANUAL)
		conn->manual_ece = (struct ece){ ece->vendor_id, ece->options };
	else
		error = fail(INVALID,
			     "only a manual connection takes an ECE; others agree on one unasked");
	return context_leave(conn->handle.context, error);
}

int qplink_peer_ece(struct qplink_conn *conn, struct ibv_ece *ece)
{
	const int error = ece ? handle_enter(handle_of(conn)) : fail_null("the ECE");

	if (error)
		return error;
	*ece = (struct ibv_ece){ conn->peer.ece.vendor_id, conn->peer.ece.options };
	return context_leave(conn->handle.context, 0);
}

struct ibv_qp *qplink_qp(struct qplink_conn *conn)
{
	struct ibv_qp *qp;

	if (handle_enter(handle_of(conn)))
		return NULL;
	qp = conn->qp ? conn->qp->verbs : NULL;
	context_leave(conn->handle.context, 0);
	return qp;
}

struct ibv_ah *qplink_ah(struct qplink_conn *conn)
{
	struct ibv_ah *ah;

	if (handle_enter(handle_of(conn)))
		return NULL;
	ah = conn->qp ? conn->qp->ah : NULL;
	context_leave(conn->handle.context, 0);
	return ah;
}

/*
 * Returns the library's PD on the connection's device, which the connection holds from now on; or
 * NULL with the last error set. The lock may be let go meanwhile.
 */
static struct ibv_pd *own_pd(struct qplink_conn *conn)
{
	struct verbs_device *device;
	struct ibv_pd *pd;

	if (conn_expect_path(conn, "use the device"))
		return NULL;
	/* After a removal, the name may stand for another device than the one that the QP is on. */
	if (!conn->device && conn->qp && conn->qp->device->is_ours) {
		conn->device = device_get(conn->qp->device);
	} else if (!conn->device && conn->handle.reason == QPLINK_REASON_DEVICE_REMOVED) {
		handle_failure(&conn->handle);
	} else if (!conn->device) {
		conn->device = device_by_name(conn->handle.context, conn->path.route.device);
	}
	if (!conn->device)
		return NULL;
	device = device_get(conn->device);
	pd = device_open_dropping_lock(device) ? NULL : device->pd;
	device_put(device);
	return pd;
}

struct ibv_context *qplink_verbs(struct qplink_conn *conn)
{
	struct qplink_context *context;
	struct ibv_context *verbs;
	const struct ibv_pd *pd;

	if (handle_enter(handle_of(conn)))
		return NULL;
	context = conn->handle.context;
	pd = own_pd(conn);
	verbs = pd ? pd->context : NULL;
	context_leave(context, 0);
	return verbs;
}

struct ibv_pd *qplink_pd(struct qplink_conn *conn)
{
	struct qplink_context *context;
	struct ibv_pd *pd;

	if (handle_enter(handle_of(conn)))
		return NULL;
	context = conn->handle.context;
	pd = conn->qp && conn->qp->verbs && conn->qp_kind != QP_XRC_RECV ? conn->qp->verbs->pd :
									   own_pd(conn);
	context_leave(context, 0);
	return pd;
}

static int read_attr(const struct qplink_conn *conn, enum ibv_qp_state state,
		     struct ibv_qp_attr *attr, int *mask)
{
	const int error = conn_expect_path(conn, "give QP attributes");

	if (error)
		return error;
	if (state == IBV_QPS_INIT)
		*mask = qp_attr_for_init(conn->path.route.port_num, (enum ibv_qp_type)conn->qp_kind,
					 attr);
	else if (state != IBV_QPS_RTR && state != IBV_QPS_RTS)
		return fail(INVALID, "there are attributes for INIT, RTR and RTS only");
	else if (conn_has_plan(conn))
		*mask = (state == IBV_QPS_RTR ? qp_attr_rtr : qp_attr_rts)(&conn->plan, attr);
	else if (conn->handle.reason)
		return handle_failure(&conn->handle);
	else
		return fail(INVALID, "RTR and RTS are not known until the peer has accepted");
	return 0;
}

int qplink_qp_attr(struct qplink_conn *conn, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		   int *mask)
{
	const int error = attr && mask ? handle_enter(handle_of(conn)) : fail_null("attr or mask");

	if (error)
		return error;
	return context_leave(conn->handle.context, read_attr(conn, state, attr, mask));
}
