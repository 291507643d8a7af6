// SPDX-License-Identifier: BSD-2-Clause
/* Creates and destroys the objects around a QP: PDs, regions, CQs, SRQs and address handles. */
#include "test/loopback/verbs/request.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#undef ibv_reg_mr

struct channel {
	struct ibv_comp_channel public;
	uint32_t handle;
};

static int destroy(void *object, const struct ibv_context *context, const char *operation,
		   uint32_t handle)
{
	const int error = request(context, NULL, "%s handle=%u", operation, handle);

	if (!error)
		free(object);
	return error;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = calloc(1, sizeof(*pd));
	struct text reply;
	const int error = pd ? request(context, &reply, "alloc_pd") : ENOMEM;

	if (error)
		return creation_failed(pd, error);
	pd->context = context;
	pd->handle = (uint32_t)row_number(reply.bytes, "handle");
	return pd;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return destroy(pd, pd->context, "dealloc_pd", pd->handle);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	struct ibv_mr *mr = calloc(1, sizeof(*mr));
	struct text reply;
	int error = ENOMEM;

	if (iova != (uintptr_t)addr)
		return creation_failed(mr, EOPNOTSUPP);
	if (mr)
		error = request(pd->context, &reply,
				"reg_mr pd=%u address=%ju length=%zu access=%u", pd->handle,
				(uintmax_t)iova, length, access);
	if (error)
		return creation_failed(mr, error);
	*mr = (struct ibv_mr){ .context = pd->context, .pd = pd, .addr = addr, .length = length };
	mr->handle = (uint32_t)row_number(reply.bytes, "handle");
	mr->lkey = mr->rkey = (uint32_t)row_number(reply.bytes, "key");
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return destroy(mr, mr->context, "dereg_mr", mr->handle);
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	struct channel *channel = calloc(1, sizeof(*channel));
	struct text text;
	int ends[2];
	int error;

	if (!channel || pipe2(ends, O_CLOEXEC))
		return creation_failed(channel, errno);
	text_start(&text, "create_comp_channel");
	error = request_send(context->cmd_fd, &text, ends[1]);
	close(ends[1]);
	if (error) {
		close(ends[0]);
		return creation_failed(channel, error);
	}
	channel->public = (struct ibv_comp_channel){ .context = context, .fd = ends[0] };
	channel->handle = (uint32_t)row_number(text.bytes, "handle");
	return &channel->public;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	const int fd = channel->fd;
	const int error = destroy(channel, channel->context, "destroy_comp_channel",
				  ((struct channel *)channel)->handle);

	if (!error)
		close(fd);
	return error;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq *cq = calloc(1, sizeof(*cq));
	struct text reply;
	int error = ENOMEM;

	if (cq)
		error = request(context, &reply, "create_cq size=%d cookie=%ju channel=%d", cqe,
				(uintmax_t)(uintptr_t)cq,
				channel ? (int)((struct channel *)channel)->handle : -1);
	if (error)
		return creation_failed(cq, error);
	cq->context = context;
	cq->channel = channel;
	cq->cq_context = cq_context;
	cq->handle = (uint32_t)row_number(reply.bytes, "handle");
	cq->cqe = (int)row_number(reply.bytes, "size");
	return cq;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	struct text reply;
	const int error = request(cq->context, &reply, "destroy_cq handle=%u", cq->handle);

	if (error)
		return error;
	wait_for_acks(&cq->mutex, &cq->cond, &cq->comp_events_completed,
		      row_number(reply.bytes, "completion_events"));
	wait_for_acks(&cq->mutex, &cq->cond, &cq->async_events_completed,
		      row_number(reply.bytes, "events"));
	free(cq);
	return 0;
}

void order_with_events(void)
{
	static pthread_mutex_t order = PTHREAD_MUTEX_INITIALIZER;

	pthread_mutex_lock(&order);
	pthread_mutex_unlock(&order);
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	void *record[2];

	if (read(channel->fd, record, sizeof(record)) != sizeof(record))
		return -1;
	order_with_events();
	*cq = record[0];
	*cq_context = (*cq)->cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	add_acks(&cq->mutex, &cq->cond, &cq->comp_events_completed, nevents);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq *srq = calloc(1, sizeof(*srq));
	struct text reply;
	int error = ENOMEM;

	if (srq)
		error = request(pd->context, &reply, "create_srq pd=%u max_wr=%u max_sge=%u",
				pd->handle, attr->attr.max_wr, attr->attr.max_sge);
	if (error)
		return creation_failed(srq, error);
	srq->context = pd->context;
	srq->srq_context = attr->srq_context;
	srq->pd = pd;
	srq->handle = (uint32_t)row_number(reply.bytes, "handle");
	attr->attr.max_wr = (uint32_t)row_number(reply.bytes, "max_wr");
	return srq;
}

int ibv_query_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr)
{
	struct text reply;
	const int error = request(srq->context, &reply, "query_srq handle=%u", srq->handle);

	if (!error)
		*attr = (struct ibv_srq_attr){
			.max_wr = (uint32_t)row_number(reply.bytes, "max_wr"),
			.max_sge = (uint32_t)row_number(reply.bytes, "max_sge"),
		};
	return error;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	return destroy(srq, srq->context, "destroy_srq", srq->handle);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah *ah = calloc(1, sizeof(*ah));
	struct text text;
	int error;

	text_start(&text, "create_ah");
	text_add(&text, " pd=%u", pd->handle);
	text_add_address(&text, attr);
	error = ah ? request_send(pd->context->cmd_fd, &text, -1) : ENOMEM;
	if (error)
		return creation_failed(ah, error);
	ah->context = pd->context;
	ah->pd = pd;
	ah->handle = (uint32_t)row_number(text.bytes, "handle");
	return ah;
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
	return destroy(ah, ah->context, "destroy_ah", ah->handle);
}
