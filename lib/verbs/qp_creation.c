// SPDX-License-Identifier: BSD-2-Clause
/* Makes a QP, or adopts the application's, and moves it to INIT. */
#include "lib/verbs/qp_creation.h"

#include "lib/common/qp_attr.h"

#define DEFAULT_WORK_REQUESTS 64

/* @error is the positive errno of the verbs call that was to do @step, or 0 if it set none. */
static int explain(struct qp_creation *creation, const char *step, int error)
{
	const char *hint = "";

	if (error == ENOMEM)
		hint = "; check the memory-lock limit (ulimit -l) and the device's limits";
	else if (error == EINVAL)
		hint = "; check the sizes against the device's limits (ibv_devinfo -v)";
	else if (error == EOPNOTSUPP)
		hint = "; many adapters have no UC, and some no SRQ";
	return fault_set(&creation->fault, QPLINK_REASON_QP_FAILED, "cannot %s on %s: %s%s", step,
			 creation->device->name, strerror(error ?: EIO), hint);
}

static struct ibv_qp_cap cap_with_defaults(struct ibv_qp_cap cap, bool has_srq)
{
	cap.max_send_wr = cap.max_send_wr ?: DEFAULT_WORK_REQUESTS;
	cap.max_send_sge = cap.max_send_sge ?: 1;
	cap.max_recv_wr = has_srq ? 0 : cap.max_recv_wr ?: DEFAULT_WORK_REQUESTS;
	cap.max_recv_sge = has_srq ? 0 : cap.max_recv_sge ?: 1;
	return cap;
}

/* Makes one CQ in place of those that the application has not given. */
static int make_cq(struct qp_creation *creation, struct ibv_qp_init_attr *attr)
{
	struct ibv_srq_attr receives = { .max_wr = attr->cap.max_recv_wr };

	/* Every receive of an SRQ may complete on this one QP. */
	if (attr->srq && !attr->recv_cq) {
		const int error = ibv_query_srq(attr->srq, &receives);

		if (error)
			return explain(creation, "read the SRQ's size", error);
	}
	creation->cq = ibv_create_cq(creation->device->verbs,
				     (int)(attr->cap.max_send_wr + receives.max_wr),
				     attr->qp_context, creation->options.channel, 0);
	if (!creation->cq)
		return explain(creation, "create a CQ", errno);
	attr->send_cq = attr->send_cq ?: creation->cq;
	attr->recv_cq = attr->recv_cq ?: creation->cq;
	return 0;
}

static int make_qp(struct qp_creation *creation)
{
	const struct qplink_qp_options *options = &creation->options;
	struct ibv_qp_init_attr attr = {
		.qp_context = options->qp_context,
		.send_cq = options->send_cq,
		.recv_cq = options->recv_cq,
		.srq = options->srq,
		.cap = cap_with_defaults(options->cap, options->srq),
		.qp_type = options->qp_type,
		.sq_sig_all = options->sq_sig_all != 0,
	};
	int error = device_open(creation->device, &creation->fault);

	if (!error && (!attr.send_cq || !attr.recv_cq))
		error = make_cq(creation, &attr);
	if (error)
		return error;
	creation->qp = ibv_create_qp(options->pd ? options->pd : creation->device->pd, &attr);
	return creation->qp ? 0 : explain(creation, "create a QP", errno);
}

int qp_attr_for_init(uint8_t port_num, enum ibv_qp_type type, struct ibv_qp_attr *attr)
{
	return qp_attr_init(&(struct qp_plan){ .port_num = port_num, .qp_kind = (uint8_t)type },
			    attr);
}

unsigned int qp_withheld_access(const struct qplink_qp_options *options)
{
	return (options->flags & QPLINK_QP_NO_REMOTE_WRITE ? IBV_ACCESS_REMOTE_WRITE : 0U) |
	       (options->flags & QPLINK_QP_NO_REMOTE_ATOMIC ? IBV_ACCESS_REMOTE_ATOMIC : 0U);
}

static int move_to_init(struct qp_creation *creation)
{
	struct ibv_qp_attr attr;
	const int mask = qp_attr_for_init(creation->port_num, creation->qp->qp_type, &attr);
	int error;

	/* Some drivers never take back what INIT has granted. */
	attr.qp_access_flags &= ~qp_withheld_access(&creation->options);
	creation->ud.qkey = attr.qkey;
	error = ibv_modify_qp(creation->qp, &attr, mask);
	return error ? explain(creation, "move the QP to INIT", error) : 0;
}

static int modify(void *qp, struct ibv_qp_attr *attr, int mask)
{
	return ibv_modify_qp(qp, attr, mask);
}

/* Takes the application's UD QP to RTS from wherever it is, and keeps what it has been given. */
static int start_shared_qp(struct qp_creation *creation)
{
	const int wanted = IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	struct qp_plan plan = { .qp_kind = QP_UD };
	struct ibv_qp_init_attr ignored;
	enum ibv_qp_state stage;
	struct ibv_qp_attr attr;
	int error = ibv_query_qp(creation->qp, &attr, wanted, &ignored);

	if (error)
		return explain(creation, "query the UD QP", error);
	if (attr.qp_state == IBV_QPS_RESET) {
		error = move_to_init(creation);
		if (error)
			return error;
	} else if (attr.port_num != creation->port_num) {
		return fault_set(&creation->fault, QPLINK_REASON_INVALID,
				 "the UD QP is on port %u, but the connection on port %u",
				 attr.port_num, creation->port_num);
	} else {
		creation->ud = (struct ud_binding){ attr.qkey, attr.pkey_index };
	}
	if (attr.qp_state == IBV_QPS_RTS)
		return 0;
	if (attr.qp_state > IBV_QPS_INIT)
		return fault_set(&creation->fault, QPLINK_REASON_INVALID,
				 "a UD QP must be in RESET, INIT or RTS");
	plan.pkey_index = creation->ud.pkey_index;
	error = qp_move(&plan, modify, creation->qp, &stage);
	return error ? explain(creation, "move the UD QP to RTS", error) : 0;
}

/* Two threads may give the same QP to their connections at once. */
static int adopt_ud_qp(struct qp_creation *creation)
{
	int error;

	pthread_mutex_lock(&creation->device->open_lock);
	error = start_shared_qp(creation);
	pthread_mutex_unlock(&creation->device->open_lock);
	return error;
}

static int prepare(struct qp_creation *creation)
{
	const int error = creation->hooks.prepare(creation->qp, creation->hooks.user);

	return error ? explain(creation, "prepare a QP in the pool's callback", abs(error)) : 0;
}

struct ece qp_read_ece(struct ibv_qp *qp)
{
	struct ibv_ece ece = { 0 };

	if (ibv_query_ece(qp, &ece))
		return (struct ece){ 0 };
	return (struct ece){ ece.vendor_id, ece.options };
}

void qp_creation_run(struct qp_creation *creation)
{
	creation->qp = creation->adopted;
	if (!creation->adopted)
		creation->error = make_qp(creation);
	if (!creation->error)
		creation->error = creation->adopted && creation->qp->qp_type == IBV_QPT_UD ?
					  adopt_ud_qp(creation) :
					  move_to_init(creation);
	if (!creation->error && creation->hooks.prepare)
		creation->error = prepare(creation);
	if (!creation->error) {
		creation->ece = qp_read_ece(creation->qp);
		return;
	}
	if (creation->qp && !creation->adopted)
		ibv_destroy_qp(creation->qp);
	if (creation->cq)
		ibv_destroy_cq(creation->cq);
	creation->qp = NULL;
	creation->cq = NULL;
}
