// SPDX-License-Identifier: BSD-2-Clause
/* Shares one CQ, one SRQ if the device has any, and one registration among any number of QPs. */
#include "lib/cli/queues.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/cli/conn.h"
#include "lib/cli/loop.h"

/* In a work request's id, above the slot: a failed completion has no valid opcode. */
#define RECEIVE_BIT (UINT64_C(1) << 32)

int region_open(struct region *region, struct ibv_pd *pd, uint32_t size, int access)
{
	size_t length = MAX(size, 1);
	int error;

	region->data = calloc(1, length);
	if (!region->data)
		return -ENOMEM;
	region->size = size;
	region->mr = ibv_reg_mr(pd, region->data, length, IBV_ACCESS_LOCAL_WRITE | access);
	if (region->mr)
		return 0;
	error = errno ? -errno : -EIO;
	region_close(region);
	return error;
}

void region_close(struct region *region)
{
	if (region->mr)
		ibv_dereg_mr(region->mr);
	free(region->data);
	*region = (struct region){ 0 };
}

/* Without an SRQ, every QP that ends flushes a receive into the CQ, and many may end at once. */
#define FLUSHES_MAX 65536

static uint32_t slot_offset(const struct queues *queues, uint32_t slot)
{
	return slot * queues->shape.slot_size;
}

static int post_receive(const struct queues *queues, const struct own_receive *own, uint32_t slot)
{
	const struct region *region = queues->srq ? &queues->slots : &own->slot;
	struct ibv_sge sge = {
		.addr = (uintptr_t)(region->data + slot_offset(queues, slot)),
		.length = queues->shape.slot_size,
		.lkey = region->mr->lkey,
	};
	struct ibv_recv_wr request = { .wr_id = RECEIVE_BIT | slot, .sg_list = &sge, .num_sge = 1 };
	struct ibv_recv_wr *bad;

	if (queues->srq)
		return -abs(ibv_post_srq_recv(queues->srq, &request, &bad));
	return -abs(ibv_post_recv(own->qp, &request, &bad));
}

static bool give_up(struct queues *queues, const char *step, int error)
{
	snprintf(queues->problem, sizeof(queues->problem), "cannot %s on %s: %s%s", step,
		 ibv_get_device_name(queues->pd->context->device), strerror(abs(error)),
		 abs(error) == ENOMEM ? "; check 'ulimit -l'" : "");
	queues_close(queues);
	return false;
}

bool queues_open(struct queues *queues, struct ibv_pd *pd, const struct queues_shape *shape)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = shape->receives, .max_sge = 1 } };
	struct ibv_device_attr device;
	int error = ibv_query_device(pd->context, &device), completions = (int)shape->completions;

	*queues = (struct queues){ .shape = *shape, .pd = pd };
	if (error)
		return give_up(queues, "query the device", error);
	if (!device.max_srq)
		completions = MIN(completions + FLUSHES_MAX, device.max_cqe);
	queues->channel = ibv_create_comp_channel(pd->context);
	if (!queues->channel || fcntl(queues->channel->fd, F_SETFL, O_NONBLOCK) ||
	    loop_watch(queues->channel->fd))
		return give_up(queues, "create a completion channel", errno);
	queues->cq = ibv_create_cq(pd->context, completions, NULL, queues->channel, 0);
	if (!queues->cq || ibv_req_notify_cq(queues->cq, 0))
		return give_up(queues, "create a completion queue", errno);
	queues->srq = device.max_srq ? ibv_create_srq(pd, &srq) : NULL;
	if (device.max_srq && !queues->srq)
		return give_up(queues, "create a shared receive queue", errno);
	error = region_open(&queues->slots, pd, slot_offset(queues, shape->receives + shape->sends),
			    0);
	if (error)
		return give_up(queues, "register memory", error);
	for (uint32_t slot = 0; queues->srq && slot < shape->receives; slot++) {
		error = post_receive(queues, NULL, slot);
		if (error)
			return give_up(queues, "post a receive", error);
	}
	return true;
}

void queues_close(struct queues *queues)
{
	qplink_pool_close(queues->pool);
	queues->pool = NULL;
	if (queues->srq)
		ibv_destroy_srq(queues->srq);
	if (queues->cq)
		ibv_destroy_cq(queues->cq);
	if (queues->channel)
		ibv_destroy_comp_channel(queues->channel);
	region_close(&queues->slots);
	queues->srq = NULL;
	queues->cq = NULL;
	queues->channel = NULL;
}

static struct qplink_qp_options qp_options(const struct queues *queues, enum ibv_qp_type type)
{
	return (struct qplink_qp_options){
		.size = sizeof(struct qplink_qp_options),
		.pd = queues->pd,
		.send_cq = queues->cq,
		.recv_cq = queues->cq,
		.srq = queues->srq,
		.cap = { .max_send_wr = queues->shape.send_depth,
			 .max_recv_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_sge = 1 },
		.qp_type = type,
	};
}

int queues_warm(struct queues *queues, struct qplink_context *context, uint32_t count,
		uint32_t port_num)
{
	const struct qplink_qp_options qp = qp_options(queues, 0);
	const struct qplink_pool_options options = { .size = sizeof(options),
						     .port_num = port_num };

	return qplink_pool_open(context, count, &qp, &options, &queues->pool);
}

int queues_create_qp(const struct queues *queues, struct qplink_conn *conn, enum ibv_qp_type type)
{
	const struct qplink_qp_options options = qp_options(queues, type);

	if (queues->pool && !type)
		return qplink_take_qp_start(conn, queues->pool);
	return qplink_create_qp_start(conn, &options);
}

int queues_create_qp_now(const struct queues *queues, struct qplink_conn *conn,
			 enum ibv_qp_type type)
{
	const struct qplink_qp_options options = qp_options(queues, type);

	return queues->pool && !type ? qplink_take_qp(conn, queues->pool) :
				       qplink_create_qp(conn, &options);
}

static bool rearm(struct queues *queues)
{
	struct ibv_cq *cq;
	void *unused;

	if (ibv_get_cq_event(queues->channel, &cq, &unused))
		return errno == EAGAIN;
	ibv_ack_cq_events(cq, 1);
	return ibv_req_notify_cq(cq, 0) == 0;
}

int queues_poll(struct queues *queues, struct ibv_wc *completions, int count)
{
	if (!queues->cq)
		return 0;
	/* Arming comes before polling, or a completion between the two would wake nobody. */
	if (loop_take_ready(queues->channel->fd) && !rearm(queues)) {
		loop_unwatch(queues->channel->fd); /* a removed device's stays readable */
		return -1;
	}
	count = ibv_poll_cq(queues->cq, count, completions);
	return MAX(count, -1);
}

int queues_prepare_qp(struct queues *queues, struct own_receive *own, struct ibv_qp *qp)
{
	int error = 0;

	if (queues->srq)
		return 0;
	own->qp = qp;
	if (!own->slot.mr)
		error = region_open(&own->slot, queues->pd, queues->shape.slot_size, 0);
	if (error)
		return error;
	return post_receive(queues, own, 0);
}

bool completion_is_receive(const struct ibv_wc *completion)
{
	return completion->wr_id & RECEIVE_BIT;
}

const uint8_t *queues_message(const struct queues *queues, const struct own_receive *own,
			      const struct ibv_wc *completion)
{
	if (!queues->srq)
		return own->slot.data;
	return queues->slots.data + slot_offset(queues, (uint32_t)completion->wr_id);
}

void queues_repost(struct queues *queues, const struct own_receive *own,
		   const struct ibv_wc *completion)
{
	/* There is room for it, so this fails only on a dead device, which polling reports. */
	if (queues->srq || (own && completion->status == IBV_WC_SUCCESS))
		post_receive(queues, own, (uint32_t)completion->wr_id);
}

struct destination destination_of(struct qplink_conn *conn, const struct ibv_qp *qp)
{
	struct qplink_info info;

	if (qp->qp_type != IBV_QPT_UD)
		return (struct destination){ 0 };
	info = conn_info(conn);
	return (struct destination){ qplink_ah(conn), info.peer_qpn, info.peer_qkey };
}

int queues_send_request(struct queues *queues, struct qplink_conn *conn, uint32_t slot,
			const struct probe_request *request)
{
	struct ibv_qp *qp = qplink_qp(conn);
	struct work work = {
		.opcode = IBV_WR_SEND,
		.region = &queues->slots,
		.offset = slot_offset(queues, queues->shape.receives + slot),
		.to = destination_of(conn, qp),
	};

	work.length = probe_put_request(queues->slots.data + work.offset, request);
	return work_post(qp, &work);
}

int work_post_in_parts(struct ibv_qp *qp, const struct work *work, uint8_t parts)
{
	const uint32_t count = MAX(MIN(parts, work->length), 1);
	struct ibv_send_wr requests[UINT8_MAX], *bad;
	struct ibv_sge pieces[UINT8_MAX];

	for (uint32_t i = 0; i < count; i++) {
		const uint32_t start = work->length / count * i;
		const bool is_last = i == count - 1;

		requests[i] = (struct ibv_send_wr){
			.wr_id = work->id,
			.next = is_last ? NULL : &requests[i + 1],
			.sg_list = &pieces[i],
			.opcode = work->opcode,
			.send_flags = is_last ? IBV_SEND_SIGNALED : 0,
			.imm_data = work->immediate,
			.wr.rdma = { work->remote.address + start, work->remote.rkey },
		};
		if (work->to.ah) {
			requests[i].wr.ud.ah = work->to.ah;
			requests[i].wr.ud.remote_qpn = work->to.qpn;
			requests[i].wr.ud.remote_qkey = work->to.qkey;
		}
		/* To some devices an element of length 0 means 2 GiB. */
		if (!work->length)
			continue;
		requests[i].num_sge = 1;
		pieces[i] = (struct ibv_sge){
			.addr = (uintptr_t)(work->region->data + work->offset + start),
			.length = is_last ? work->length - start : work->length / count,
			.lkey = work->region->mr->lkey,
		};
	}
	return -abs(ibv_post_send(qp, requests, &bad));
}

int work_post(struct ibv_qp *qp, const struct work *work)
{
	return work_post_in_parts(qp, work, 1);
}
