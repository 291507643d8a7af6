// SPDX-License-Identifier: BSD-2-Clause
/* XRC's objects, which <verbs.h> makes through the extended context. */
#include "test/loopback/verbs/request.h"

#include <errno.h>
#include <stdlib.h>

/* A domain is private to its context: the model has none that processes share. */
struct domain {
	struct ibv_xrcd public;
	uint32_t handle;
};

static struct ibv_xrcd *open_xrcd(struct ibv_context *context, struct ibv_xrcd_init_attr *attr)
{
	struct domain *domain = calloc(1, sizeof(*domain));
	struct text reply;
	const int error = domain ? request(context, &reply, "open_xrcd") : ENOMEM;

	if (error)
		return creation_failed(domain, error);
	*domain = (struct domain){ { context }, (uint32_t)row_number(reply.bytes, "handle") };
	return &domain->public;
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	const int error = request(xrcd->context, NULL, "close_xrcd handle=%u",
				  ((struct domain *)xrcd)->handle);

	if (!error)
		free(xrcd);
	return error;
}

static struct ibv_srq *create_srq_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *attr)
{
	struct ibv_srq *srq = calloc(1, sizeof(*srq));
	struct text reply;
	int error = ENOMEM;

	if (srq)
		error = request(context, &reply,
				"create_xrc_srq pd=%u xrcd=%u cq=%u max_wr=%u max_sge=%u",
				attr->pd->handle, ((struct domain *)attr->xrcd)->handle,
				attr->cq->handle, attr->attr.max_wr, attr->attr.max_sge);
	if (error)
		return creation_failed(srq, error);
	*srq = (struct ibv_srq){ .context = context,
				 .pd = attr->pd,
				 .handle = (uint32_t)row_number(reply.bytes, "handle") };
	return srq;
}

static int get_srq_num(struct ibv_srq *srq, uint32_t *number)
{
	struct text reply;
	const int error = request(srq->context, &reply, "get_srq_num handle=%u", srq->handle);

	*number = error ? 0 : (uint32_t)row_number(reply.bytes, "number");
	return error;
}

/* <verbs.h> leaves only a receiving QP to this call. It has no PD, CQ or queues of its own. */
static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	struct ibv_qp *qp = calloc(1, sizeof(*qp));
	struct text reply;
	int error = qp ? EOPNOTSUPP : ENOMEM;

	if (qp && attr->qp_type == IBV_QPT_XRC_RECV)
		error = request(context, &reply, "create_xrc_target xrcd=%u cookie=%ju",
				((struct domain *)attr->xrcd)->handle, (uintmax_t)(uintptr_t)qp);
	if (error)
		return creation_failed(qp, error);
	*qp = (struct ibv_qp){
		.context = context,
		.handle = (uint32_t)row_number(reply.bytes, "handle"),
		.qp_num = (uint32_t)row_number(reply.bytes, "qpn"),
		.qp_type = attr->qp_type,
	};
	return qp;
}

void set_xrc_ops(struct verbs_context *context)
{
	context->open_xrcd = open_xrcd;
	context->close_xrcd = close_xrcd;
	context->create_srq_ex = create_srq_ex;
	context->get_srq_num = get_srq_num;
	context->create_qp_ex = create_qp_ex;
}
