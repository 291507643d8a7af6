// SPDX-License-Identifier: BSD-2-Clause
/* Runs a QP's jobs, one at a time, from its creation to its release. */
#include "lib/verbs/qp.h"

#include "lib/common/qp_attr.h"
#include "lib/verbs/qp_creation.h"

static struct qplink_context *context_of(const struct qp *qp)
{
	return qp->device->context;
}

/* The application's UD QP may serve other connections too. */
static bool is_shared(const struct qp *qp)
{
	return !qp->is_ours && qp->verbs && qp->verbs->qp_type == IBV_QPT_UD;
}

static void qp_free(struct qp *qp)
{
	struct qp_owner *owner = qp->owner;

	context_of(qp)->loop.changed = true;
	DL_DELETE(context_of(qp)->qps, qp);
	device_put(qp->device);
	free(qp);
	owner->job_done(owner, QP_RELEASING, NULL);
}

static void run_flush(struct work *work)
{
	const struct qp *qp = container_of(work, struct qp, work);

	/* This fails only if the device has gone, and then there is nothing left to flush. */
	ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE);
}

static void run_destroy(struct work *work)
{
	const struct qp *qp = container_of(work, struct qp, work);
	void *qp_context = qp->verbs->qp_context;

	if (qp->ah)
		ibv_destroy_ah(qp->ah);
	if (!qp->is_ours)
		return;
	ibv_destroy_qp(qp->verbs);
	if (qp->own_cq)
		ibv_destroy_cq(qp->own_cq);
	if (qp->hooks.release)
		qp->hooks.release(qp_context, qp->hooks.user);
}

static void destroy_done(struct work *work)
{
	qp_free(container_of(work, struct qp, work));
}

static void flush_done(struct work *work);

static void start_job(struct qp *qp, enum qp_job job, struct work work)
{
	qp->job = job;
	qp->work = work;
	work_queue(context_of(qp), &qp->work);
}

/* Starts the flush or the release that has been waiting for the QP. This may free it. */
static void start_next_job(struct qp *qp)
{
	if (qp->job != QP_IDLE || qp->is_being_queried)
		return;
	if (qp->wants_flush && qp->verbs && !is_shared(qp)) {
		qp->wants_flush = false;
		start_job(qp, QP_FLUSHING, (struct work){ run_flush, flush_done, LANE_END });
	} else if (qp->wants_release && (qp->is_ours || qp->ah) && qp->verbs) {
		start_job(qp, QP_RELEASING, (struct work){ run_destroy, destroy_done, LANE_END });
	} else if (qp->wants_release) {
		qp_free(qp);
	}
}

static void end_job(struct qp *qp, const struct fault *fault)
{
	const enum qp_job job = qp->job;
	const bool owner_waits = !qp->wants_release && job != QP_WITH_DAEMON;

	qp->job = QP_IDLE;
	context_of(qp)->loop.changed = true;
	start_next_job(qp);
	if (owner_waits)
		qp->owner->job_done(qp->owner, job, fault);
}

static void flush_done(struct work *work)
{
	end_job(container_of(work, struct qp, work), NULL);
}

static void run_creation(struct work *work)
{
	qp_creation_run(container_of(work, struct qp, work)->creation);
}

static void creation_done(struct work *work)
{
	struct qp *qp = container_of(work, struct qp, work);
	struct qp_creation *creation = qp->creation;

	qp->creation = NULL;
	qp->verbs = creation->qp;
	qp->own_cq = creation->cq;
	qp->ece = creation->ece;
	qp->ud = creation->ud;
	end_job(qp, creation->error ? &creation->fault : NULL);
	free(creation);
}

/* Takes over the reference to the creation's device, even on failure. */
static struct qp *qp_new(struct qp_owner *owner, const struct qp_creation *creation, uint64_t lane)
{
	struct qp *qp = malloc(sizeof(*qp));
	struct qp_creation *copy = malloc(sizeof(*copy));

	if (!qp || !copy) {
		free(qp);
		free(copy);
		device_put(creation->device);
		(void)fail_no_memory();
		return NULL;
	}
	*copy = *creation;
	*qp = (struct qp){
		.owner = owner,
		.device = creation->device,
		.is_ours = !creation->adopted,
		.withheld_access = qp_withheld_access(&creation->options),
		.hooks = creation->hooks,
		.creation = copy,
	};
	DL_APPEND(context_of(qp)->qps, qp);
	start_job(qp, QP_CREATING, (struct work){ run_creation, creation_done, lane });
	return qp;
}

static struct verbs_device *get_applications_device(struct qplink_context *context,
						    struct ibv_context *verbs, const char *wanted)
{
	const char *name = ibv_get_device_name(verbs->device);

	if (!strcmp(name, wanted))
		return device_by_verbs(context, verbs);
	(void)fail(INVALID,
		   "the verbs objects are on %s, but the connection is on %s; name the device when "
		   "resolving or listening",
		   name, wanted);
	return NULL;
}

static bool share_context(const struct qplink_qp_options *options, const struct ibv_context *verbs)
{
	return (!options->send_cq || options->send_cq->context == verbs) &&
	       (!options->recv_cq || options->recv_cq->context == verbs) &&
	       (!options->channel || options->channel->context == verbs) &&
	       (!options->srq || options->srq->context == verbs);
}

int qp_check_creatable(enum ibv_qp_type type)
{
	if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
		return fail(INVALID, "make an XRC QP yourself, and give it to qplink_set_qp()");
	if (type && !qp_type_is_supported(type))
		return fail(INVALID, "the QP must be RC, UC or UD, not of type %d", type);
	return 0;
}

struct qp *qp_create(struct qplink_context *context, struct qp_owner *owner,
		     const struct qp_recipe *recipe, uint64_t lane)
{
	const struct qplink_qp_options *options = &recipe->options;
	struct qp_creation creation = { .port_num = recipe->port_num,
					.options = *options,
					.hooks = recipe->hooks };
	struct ibv_pd *pd = options->srq && !options->pd ? options->srq->pd : options->pd;
	struct qp *qp;

	creation.options.pd = pd;
	creation.device = pd ? get_applications_device(context, pd->context, recipe->device) :
			       device_by_name(context, recipe->device);
	if (!creation.device)
		return NULL;
	if (!share_context(options, creation.device->verbs)) {
		device_put(creation.device);
		(void)fail(INVALID, "the PD, CQs, channel and SRQ must share one verbs context; "
				    "with your own context, give your own PD too");
		return NULL;
	}
	qp = qp_new(owner, &creation, lane);
	if (qp)
		qp->uses_application_objects =
			pd || options->send_cq || options->recv_cq || options->channel;
	return qp;
}

struct qp *qp_adopt(struct qplink_context *context, struct qp_owner *owner, const char *device_name,
		    uint8_t port_num, struct ibv_qp *given)
{
	struct qp_creation creation = { .port_num = port_num, .adopted = given };
	struct qp *qp;

	if (given->qp_type != IBV_QPT_UD && given->state != IBV_QPS_RESET &&
	    given->state != IBV_QPS_INIT) {
		(void)fail(INVALID, "the QP must be in RESET or INIT; move it to RESET first");
		return NULL;
	}
	creation.device = get_applications_device(context, given->context, device_name);
	qp = creation.device ? qp_new(owner, &creation, LANE_CREATE) : NULL;
	if (qp)
		qp->uses_application_objects = true;
	return qp;
}

static bool is_in_state(struct ibv_qp *verbs, enum ibv_qp_state state)
{
	struct ibv_qp_init_attr ignored;
	struct ibv_qp_attr attr;

	return !ibv_query_qp(verbs, &attr, IBV_QP_STATE, &ignored) && attr.qp_state == state;
}

static void run_check(struct work *work)
{
	struct qp *qp = container_of(work, struct qp, work);

	qp->has_left_init = !is_in_state(qp->verbs, IBV_QPS_INIT);
}

static void check_done(struct work *work)
{
	static const struct fault failed = { .reason = QPLINK_REASON_QP_FAILED };
	struct qp *qp = container_of(work, struct qp, work);

	end_job(qp, qp->has_left_init ? &failed : NULL);
}

void qp_start_check(struct qp *qp)
{
	start_job(qp, QP_CHECKING, (struct work){ run_check, check_done, LANE_POOL });
}

static int modify(void *arg, struct ibv_qp_attr *attr, int mask)
{
	const struct qp *qp = arg;

	attr->qp_access_flags &= ~qp->withheld_access;
	return ibv_modify_qp(qp->verbs, attr, mask);
}

/* A UD QP has no peer of its own, so the plan's path goes into an address handle. */
static int run_ud_move(struct qp *qp)
{
	const int error = is_shared(qp) ? 0 : qp_move(&qp->move.plan, modify, qp, &qp->move.stage);
	struct ibv_qp_attr attr;

	if (error)
		return error;
	qp->move.stage = IBV_QPS_RTR;
	qp_attr_rtr(&qp->move.plan, &attr);
	qp->move.ah = ibv_create_ah(qp->verbs->pd, &attr.ah_attr);
	return qp->move.ah ? 0 : errno ?: EIO;
}

static int run_connected_move(struct qp *qp)
{
	struct ibv_ece ece = { qp->move.ece.vendor_id, qp->move.ece.options };
	/* This fails for another vendor's options, and the QP then goes on without any. */
	const bool has_ece = ece.vendor_id && !ibv_set_ece(qp->verbs, &ece);
	const int error = qp_move(&qp->move.plan, modify, qp, &qp->move.stage);

	qp->move.ece = has_ece && !error ? qp_read_ece(qp->verbs) : (struct ece){ 0 };
	return error;
}

static int run_move(struct gate_job *job)
{
	struct qp *qp = container_of(job, struct qp, move.job);

	return qp->verbs->qp_type == IBV_QPT_UD ? run_ud_move(qp) : run_connected_move(qp);
}

static void move_done(struct gate_job *job, int error)
{
	struct qp *qp = container_of(job, struct qp, move.job);
	struct fault fault;

	if (error)
		qp_move_fault(&fault, &qp->move.plan, qp->device->name, qp->move.source_gid,
			      qp->move.stage, error);
	/* The daemon takes only this reason from a client, and finds the rest in the text. */
	fault.reason = QPLINK_REASON_QP_FAILED;
	qp->ece = qp->move.ece;
	qp->ah = qp->move.ah;
	if (!error && is_shared(qp) && qp->ud.pkey_index != qp->move.plan.pkey_index)
		error = fault_set(
			&fault, QPLINK_REASON_QP_FAILED,
			"the UD QP has P_Key index %u, but the peer is in the partition of index %u; give it that in INIT",
			qp->ud.pkey_index, qp->move.plan.pkey_index);
	end_job(qp, error ? &fault : NULL);
}

static void run_move_here(struct work *work)
{
	struct qp *qp = container_of(work, struct qp, work);

	qp->move.error = run_move(&qp->move.job);
}

static void move_here_done(struct work *work)
{
	struct qp *qp = container_of(work, struct qp, work);

	move_done(&qp->move.job, qp->move.error);
}

void qp_start_move(struct qp *qp, const struct qp_plan *plan, const uint8_t source_gid[GID_SIZE],
		   struct ece peers_ece, enum qp_mover mover)
{
	struct gate_key key = { .lane_key = LANE_MOVE };

	memcpy(key.source, source_gid, GID_SIZE);
	memcpy(key.destination, plan->dgid, GID_SIZE);
	qp->job = QP_MOVING;
	qp->move.job = (struct gate_job){ .run = run_move, .done = move_done };
	qp->move.plan = *plan;
	qp->move.ece = peers_ece;
	qp->move.stage = IBV_QPS_RTR;
	memcpy(qp->move.source_gid, source_gid, GID_SIZE);
	if (mover == MOVE_HERE_IF_QUICK && gate_is_open(&context_of(qp)->gate, &key))
		start_job(qp, QP_MOVING, (struct work){ run_move_here, move_here_done, LANE_MOVE });
	else
		gate_submit(&context_of(qp)->gate, &qp->move.job, &key);
}

void qp_give_to_daemon(struct qp *qp)
{
	qp->job = QP_WITH_DAEMON;
}

void qp_take_back(struct qp *qp)
{
	end_job(qp, NULL);
}

void qp_cancel(struct qp *qp)
{
	if (qp->job == QP_CREATING && work_cancel(&qp->work)) {
		free(qp->creation);
		qp->creation = NULL;
		qp->job = QP_IDLE;
	} else if (qp->job == QP_MOVING && gate_cancel(&qp->move.job)) {
		qp->job = QP_IDLE;
	}
}

bool qp_flush(struct qp *qp)
{
	const bool is_soon = qp->verbs && !qp_is_in_transition(qp);

	if (is_shared(qp))
		return false;
	qp->wants_flush = true;
	start_next_job(qp);
	return is_soon;
}

void qp_release(struct qp *qp)
{
	qp->wants_release = true;
	start_next_job(qp);
}

bool qp_query_is_in_rts(struct qp *qp)
{
	struct qplink_context *context = context_of(qp);
	bool is_in_rts;

	if (qp->is_being_queried)
		return false;
	qp->is_being_queried = true;
	loop_step_out(context);
	is_in_rts = is_in_state(qp->verbs, IBV_QPS_RTS);
	loop_step_in(context);
	qp->is_being_queried = false;
	start_next_job(qp);
	return is_in_rts;
}

bool qps_of_application_are_with_daemon(const struct qplink_context *context)
{
	const struct qp *qp;

	DL_FOREACH(context->qps, qp)
		if (qp->job == QP_WITH_DAEMON && !qp->device->is_ours)
			return true;
	return false;
}

void qps_leave_to_daemon(struct qplink_context *context)
{
	struct qp *qp;

	DL_FOREACH(context->qps, qp)
		if (qp->job == QP_WITH_DAEMON)
			qp->verbs = NULL;
}
