// SPDX-License-Identifier: BSD-2-Clause
/* Posts work requests and polls completions. The model reaches the buffers itself, as DMA does. */
#include "test/loopback/verbs/request.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

/* How many rows always fit in one request or reply. */
enum { ROWS_MAX = 128 };

/* Scatter lists and plain numbers share a row, so an entry's keys carry its position. */
static void add_pieces(struct text *text, const struct ibv_sge *pieces, int count)
{
	text_add(text, " pieces=%d", count);
	for (int i = 0; i < count; i++)
		text_add(text, " a%d=%" PRIu64 " n%d=%u k%d=%u", i, pieces[i].addr, i,
			 pieces[i].length, i, pieces[i].lkey);
}

static void add_send(struct text *text, const struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	text_add(text, "\nid=%" PRIu64 " opcode=%d flags=%u imm=%u", wr->wr_id, wr->opcode,
		 wr->send_flags, wr->imm_data);
	if (qp->qp_type == IBV_QPT_XRC_SEND)
		text_add(text, " srq_num=%u", wr->qp_type.xrc.remote_srqn);
	if (qp->qp_type == IBV_QPT_UD)
		text_add(text, " ah=%u qpn=%u qkey=%u", wr->wr.ud.ah->handle, wr->wr.ud.remote_qpn,
			 wr->wr.ud.remote_qkey);
	else if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
		 wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		text_add(text, " address=%" PRIu64 " rkey=%u operand=%" PRIu64 " swap=%" PRIu64,
			 wr->wr.atomic.remote_addr, wr->wr.atomic.rkey, wr->wr.atomic.compare_add,
			 wr->wr.atomic.swap);
	else
		text_add(text, " address=%" PRIu64 " rkey=%u", wr->wr.rdma.remote_addr,
			 wr->wr.rdma.rkey);
	add_pieces(text, wr->sg_list, wr->num_sge);
}

/* The work requests of one call go together, so the model sees how many READs are in flight. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int error = 0;

	while (wr && !error) {
		struct text text;

		text_start(&text, "post_send");
		text_add(&text, " handle=%u state=%d", qp->handle, qp->state);
		*bad = wr;
		for (int rows = 0; wr && rows < ROWS_MAX; rows++, wr = wr->next)
			add_send(&text, qp, wr);
		error = request_send(qp->context->cmd_fd, &text, -1);
		for (uint64_t n = error ? row_number(text.bytes, "posted") : 0; n; n--)
			*bad = (*bad)->next;
	}
	return error;
}

static int post_receives(const struct ibv_context *context, const char *operation, uint32_t handle,
			 struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int error = 0;

	while (wr && !error) {
		struct text text;

		text_start(&text, operation);
		text_add(&text, " handle=%u", handle);
		*bad = wr;
		for (int rows = 0; wr && rows < ROWS_MAX; rows++, wr = wr->next) {
			text_add(&text, "\nid=%" PRIu64, wr->wr_id);
			add_pieces(&text, wr->sg_list, wr->num_sge);
		}
		error = request_send(context->cmd_fd, &text, -1);
		for (uint64_t n = error ? row_number(text.bytes, "posted") : 0; n; n--)
			*bad = (*bad)->next;
	}
	return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receives(qp->context, "post_recv", qp->handle, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receives(srq->context, "post_srq_recv", srq->handle, wr, bad);
}

static int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *wc)
{
	struct text reply;
	int count = 0, asked;

	do {
		asked = MIN(room, count + ROWS_MAX);
		if (request(cq->context, &reply, "poll_cq handle=%u count=%d", cq->handle,
			    asked - count))
			return count ? count : -1;
		for (const char *row = row_next(reply.bytes); row; row = row_next(row))
			wc[count++] = (struct ibv_wc){
				.wr_id = row_number(row, "id"),
				.status = (enum ibv_wc_status)row_number(row, "status"),
				.opcode = (enum ibv_wc_opcode)row_number(row, "opcode"),
				.byte_len = (uint32_t)row_number(row, "length"),
				.imm_data = (uint32_t)row_number(row, "imm"),
				.qp_num = (uint32_t)row_number(row, "qpn"),
				.src_qp = (uint32_t)row_number(row, "src_qp"),
				.wc_flags = (unsigned int)row_number(row, "flags"),
				.slid = (uint16_t)row_number(row, "slid"),
				.sl = (uint8_t)row_number(row, "sl"),
			};
	} while (count == asked && count < room);
	return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	order_with_events();
	return request(cq->context, NULL, "req_notify_cq handle=%u", cq->handle);
}

void set_data_ops(struct ibv_context_ops *ops)
{
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->post_srq_recv = post_srq_recv;
	ops->poll_cq = poll_cq;
	ops->req_notify_cq = req_notify_cq;
}
