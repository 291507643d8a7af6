// SPDX-License-Identifier: BSD-2-Clause
/* Creates, moves, queries and destroys QPs. */
#include "test/loopback/verbs/request.h"

#include <errno.h>
#include <stdlib.h>

static void read_capacity(const char *row, struct ibv_qp_cap *cap)
{
	cap->max_send_wr = (uint32_t)row_number(row, "max_send_wr");
	cap->max_recv_wr = (uint32_t)row_number(row, "max_recv_wr");
	cap->max_send_sge = (uint32_t)row_number(row, "max_send_sge");
	cap->max_recv_sge = (uint32_t)row_number(row, "max_recv_sge");
	cap->max_inline_data = (uint32_t)row_number(row, "max_inline_data");
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	/* create_qp in core/uverbs_cmd.c takes no receive CQ for an XRC sender. */
	const struct ibv_cq *recv_cq =
		attr->qp_type == IBV_QPT_XRC_SEND ? attr->send_cq : attr->recv_cq;
	struct ibv_qp *qp = calloc(1, sizeof(*qp));
	const struct ibv_qp_cap *cap = &attr->cap;
	struct text reply;
	int error;

	if (!qp || !attr->send_cq || !recv_cq)
		return creation_failed(qp, qp ? EINVAL : ENOMEM);
	error = request(pd->context, &reply,
			"create_qp pd=%u type=%d cookie=%ju send_cq=%u recv_cq=%u srq=%d"
			" signal_all=%d max_send_wr=%u max_recv_wr=%u max_send_sge=%u"
			" max_recv_sge=%u max_inline_data=%u",
			pd->handle, attr->qp_type, (uintmax_t)(uintptr_t)qp, attr->send_cq->handle,
			recv_cq->handle, attr->srq ? (int)attr->srq->handle : -1, attr->sq_sig_all,
			cap->max_send_wr, cap->max_recv_wr, cap->max_send_sge, cap->max_recv_sge,
			cap->max_inline_data);
	if (error)
		return creation_failed(qp, error);
	*qp = (struct ibv_qp){
		.context = pd->context,
		.qp_context = attr->qp_context,
		.pd = pd,
		.send_cq = attr->send_cq,
		.recv_cq = attr->recv_cq,
		.srq = attr->srq,
		.handle = (uint32_t)row_number(reply.bytes, "handle"),
		.qp_num = (uint32_t)row_number(reply.bytes, "qpn"),
		.state = IBV_QPS_RESET,
		.qp_type = attr->qp_type,
	};
	read_capacity(reply.bytes, &attr->cap);
	return qp;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	const int error = modify_qp_as_provider(qp, attr, attr_mask);

	if (!error && attr_mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	return error;
}

static void read_address(const char *row, struct ibv_ah_attr *address)
{
	row_gid(row, "dgid", &address->grh.dgid);
	address->grh.sgid_index = (uint8_t)row_number(row, "sgid_index");
	address->grh.hop_limit = (uint8_t)row_number(row, "hop_limit");
	address->grh.traffic_class = (uint8_t)row_number(row, "traffic_class");
	address->grh.flow_label = (uint32_t)row_number(row, "flow_label");
	address->dlid = (uint16_t)row_number(row, "dlid");
	address->sl = (uint8_t)row_number(row, "sl");
	address->src_path_bits = (uint8_t)row_number(row, "src_path_bits");
	address->static_rate = (uint8_t)row_number(row, "static_rate");
	address->is_global = (uint8_t)row_number(row, "is_global");
	address->port_num = (uint8_t)row_number(row, "av_port");
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
		 struct ibv_qp_init_attr *init_attr)
{
	struct text reply;
	const int error = request(qp->context, &reply, "query_qp handle=%u", qp->handle);
	const char *row = reply.bytes;

	if (error)
		return error;
	*attr = (struct ibv_qp_attr){
		.qp_state = (enum ibv_qp_state)row_number(row, "qp_state"),
		.cur_qp_state = (enum ibv_qp_state)row_number(row, "qp_state"),
		.path_mtu = (enum ibv_mtu)row_number(row, "path_mtu"),
		.qkey = (uint32_t)row_number(row, "qkey"),
		.rq_psn = (uint32_t)row_number(row, "rq_psn"),
		.sq_psn = (uint32_t)row_number(row, "sq_psn"),
		.dest_qp_num = (uint32_t)row_number(row, "dest_qp_num"),
		.qp_access_flags = (unsigned int)row_number(row, "access"),
		.pkey_index = (uint16_t)row_number(row, "pkey_index"),
		.max_rd_atomic = (uint8_t)row_number(row, "max_rd_atomic"),
		.max_dest_rd_atomic = (uint8_t)row_number(row, "max_dest_rd_atomic"),
		.min_rnr_timer = (uint8_t)row_number(row, "min_rnr_timer"),
		.port_num = (uint8_t)row_number(row, "port_num"),
		.timeout = (uint8_t)row_number(row, "timeout"),
		.retry_cnt = (uint8_t)row_number(row, "retry_cnt"),
		.rnr_retry = (uint8_t)row_number(row, "rnr_retry"),
	};
	read_address(row, &attr->ah_attr);
	read_capacity(row, &attr->cap);
	*init_attr = (struct ibv_qp_init_attr){
		.qp_context = qp->qp_context,
		.send_cq = qp->send_cq,
		.recv_cq = qp->recv_cq,
		.srq = qp->srq,
		.cap = attr->cap,
		.qp_type = qp->qp_type,
		.sq_sig_all = (int)row_number(row, "signal_all"),
	};
	if (attr_mask & IBV_QP_STATE)
		qp->state = attr->qp_state;
	return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct text reply;
	const int error = request(qp->context, &reply, "destroy_qp handle=%u", qp->handle);

	if (error)
		return error;
	wait_for_acks(&qp->mutex, &qp->cond, &qp->events_completed,
		      row_number(reply.bytes, "events"));
	free(qp);
	return 0;
}

int ibv_query_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	struct text reply;
	const int error = request(qp->context, &reply, "query_ece handle=%u", qp->handle);

	if (error)
		return error;
	ece->vendor_id = (uint32_t)row_number(reply.bytes, "vendor_id");
	ece->options = (uint32_t)row_number(reply.bytes, "options");
	return 0;
}

int ibv_set_ece(struct ibv_qp *qp, struct ibv_ece *ece)
{
	return request(qp->context, NULL, "set_ece handle=%u vendor_id=%u options=%u", qp->handle,
		       ece->vendor_id, ece->options);
}
