// SPDX-License-Identifier: BSD-2-Clause
/* A service QP's life and its receiving half. */
#include "daemon/base/log.h"
#include "daemon/rdma/service_qp/datagram.h"
#include "daemon/rdma/service_qp/service_private.h"
#include "daemon/rdma/partition.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#define DEFAULT_HOP_LIMIT 64
#define POLL_BATCH 32
#define POLLS_PER_TURN 8

/*
 * The memory holds the receive buffers, the send ring, zeros and a sink. Every receive overflows
 * into the sink, so that no datagram is too long for it, which would put the QP in error.
 */
static size_t buffer_size(const struct service_qp *service)
{
	return GRH_SIZE + roundup(service->options.max_payload, 8);
}

static uint8_t *receive_buffer(const struct service_qp *service, size_t number)
{
	return service->memory + number * buffer_size(service);
}

static int post_receive(struct service_qp *service, uint32_t number)
{
	uint8_t *sink = service->memory + service->memory_size - PAYLOAD_MAX;
	uint8_t *buffer = receive_buffer(service, number);
	struct ibv_sge pieces[] = {
		{ (uintptr_t)buffer, (uint32_t)buffer_size(service), service->mr->lkey },
		{ (uintptr_t)sink, PAYLOAD_MAX, service->mr->lkey },
	};
	struct ibv_recv_wr *bad, request = {
		.wr_id = work_id(service, number),
		.sg_list = pieces,
		.num_sge = 2,
	};

	buffer[0] = 0; /* or an IPv4 header could be taken for the IPv6 one before it */
	return ibv_post_recv(service->qp, &request, &bad);
}

/* From RESET to RTS, with all receives posted. Returns a positive errno. */
static int start(struct service_qp *service)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY },
		{ IBV_QPS_RTR, 0 },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN },
	};
	struct ibv_qp_attr attr = { .port_num = service->port->number,
				    .pkey_index = service->pkey_index,
				    .qkey = service->options.qkey };
	int error = 0;

	service->epoch++;
	for (size_t i = 0; !error && i < sizeof(steps) / sizeof(*steps); i++) {
		attr.qp_state = steps[i].state;
		error = ibv_modify_qp(service->qp, &attr, IBV_QP_STATE | steps[i].mask);
	}
	for (uint32_t i = 0; !error && i < service->options.receives; i++)
		error = post_receive(service, i);
	if (!error)
		service->sender.completed = service->sender.posted;
	service->failed = error != 0;
	return error;
}

static struct ibv_qp *create_qp(const struct service_qp *service)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = IBV_QPT_UD,
		.send_cq = service->cq,
		.recv_cq = service->cq,
		.cap = {
			.max_send_wr = SEND_SLOTS,
			.max_send_sge = 2,
			.max_recv_wr = service->options.receives,
			.max_recv_sge = 2,
		},
	};

	return ibv_create_qp(service->pd, &attr);
}

static int restart(struct service_qp *service)
{
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };

	return ibv_modify_qp(service->qp, &reset, IBV_QP_STATE) ?: start(service);
}

/* On irdma a QP that has been used never leaves RESET again. */
static int replace(struct service_qp *service)
{
	struct ibv_qp *fresh = create_qp(service);
	int error;

	if (!fresh)
		return errno ?: ENOMEM;
	ibv_destroy_qp(service->qp);
	service->qp = fresh;
	error = start(service);
	if (service->options.renumbered)
		service->options.renumbered(service->options.arg);
	return error;
}

static void recover(struct service_qp *service)
{
	static const struct timeval pause = { .tv_sec = 1 };
	struct fault fault;
	uint16_t index;
	int error = -port_find_pkey(service->port, service->options.pkey, &index, &fault);

	if (!error) {
		service->pkey_index = index;
		error = restart(service) ? replace(service) : 0;
	}
	if (!error) {
		service->counters.recoveries++;
		return;
	}
	log_warn("cannot restart the service QP on %s port %u: %s", service->port->device->name,
		 service->port->number, strerror(error));
	evtimer_add(service->resume, &pause);
}

void service_qp_follow_pkey(struct service_qp *service, uint16_t pkey)
{
	struct fault ignored;
	uint16_t index;

	service->options.pkey = pkey;
	if (!port_find_pkey(service->port, pkey, &index, &ignored) && index == service->pkey_index)
		return;
	service->failed = true;
	recover(service);
	sender_resume(service);
}

uint16_t service_qp_pkey(const struct service_qp *service)
{
	return partition_key_at(service->port, service->pkey_index);
}

static void deliver(struct service_qp *service, const struct ibv_wc *completion, uint32_t number)
{
	const uint8_t *buffer = receive_buffer(service, number);
	struct service_peer from;

	if (completion->status == IBV_WC_WR_FLUSH_ERR)
		return;
	if (completion->status != IBV_WC_SUCCESS || completion->byte_len < GRH_SIZE ||
	    (completion->byte_len - GRH_SIZE > service->options.max_payload &&
	     !service->options.keep_longer)) {
		service->counters.receive_dropped++;
	} else {
		service->counters.received++;
		datagram_source(service->port, completion, buffer, &from);
		service->options.receive(service->options.arg, &from, buffer + GRH_SIZE,
					 completion->byte_len - GRH_SIZE);
	}
	if (!service->failed && post_receive(service, number))
		service->failed = true;
}

static void complete(struct service_qp *service, const struct ibv_wc *completion)
{
	const uint32_t number = completion->wr_id & WORK_NUMBER_MASK;

	if (completion->wr_id >> WORK_EPOCH_SHIFT != service->epoch)
		return;
	if (completion->status != IBV_WC_SUCCESS)
		service->failed = true;
	if (completion->wr_id & WORK_IS_SEND)
		sender_completed(service, number, completion->status);
	else
		deliver(service, completion, number);
}

/* Returns false if it stopped early, to give others their turn. */
static bool drain(struct service_qp *service)
{
	struct ibv_wc completions[POLL_BATCH];
	int count = POLL_BATCH;

	for (int turn = 0; turn < POLLS_PER_TURN && count == POLL_BATCH; turn++) {
		count = ibv_poll_cq(service->cq, POLL_BATCH, completions);
		for (int i = 0; i < count && !service->closed; i++)
			complete(service, &completions[i]);
	}
	return count < POLL_BATCH;
}

static void serve(evutil_socket_t fd, short what, void *arg)
{
	static const struct timeval at_once;
	struct service_qp *service = arg;
	struct ibv_cq *cq;
	void *unused;
	bool drained;

	if (what & EV_READ && !ibv_get_cq_event(service->channel, &cq, &unused)) {
		ibv_ack_cq_events(cq, 1);
		ibv_req_notify_cq(cq, 0);
	}
	service->holds++;
	drained = drain(service);
	if (!service->closed) {
		if (!drained)
			evtimer_add(service->resume, &at_once);
		else if (service->failed)
			recover(service);
		sender_resume(service);
	}
	service_release(service);
}

static void teardown_run(struct job *job)
{
	struct service_qp *service = container_of(job, struct service_qp, teardown);

	if (service->qp)
		ibv_destroy_qp(service->qp);
	sender_destroy_handles(&service->sender);
	if (service->mr)
		ibv_dereg_mr(service->mr);
	if (service->memory)
		munmap(service->memory, service->memory_size);
	if (service->cq)
		ibv_destroy_cq(service->cq);
	if (service->channel)
		ibv_destroy_comp_channel(service->channel);
	if (service->pd)
		ibv_dealloc_pd(service->pd);
}

static void teardown_done(struct job *job)
{
	struct service_qp *service = container_of(job, struct service_qp, teardown);

	device_release_context(service->port->device);
	free(service);
}

void service_release(struct service_qp *service)
{
	if (--service->holds)
		return;
	service->teardown = (struct job){ teardown_run, teardown_done, LANE_DESTRUCTION };
	workers_submit(service->loop->workers, &service->teardown);
}

void service_qp_close(struct service_qp *service)
{
	if (!service)
		return;
	service->closed = true;
	if (service->readable)
		event_free(service->readable);
	if (service->resume)
		event_free(service->resume);
	sender_close(service);
	service_release(service);
}

/* These return what could not be done, with errno set, or NULL. */
static const char *create_memory(struct service_qp *service)
{
	const size_t ring_offset = service->options.receives * buffer_size(service);
	const size_t zeros_offset = ring_offset + (size_t)SEND_SLOTS * service->options.max_payload;
	void *memory;

	service->memory_size = zeros_offset + (size_t)2 * PAYLOAD_MAX;
	memory = mmap(NULL, service->memory_size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return "allocate the buffers";
	service->memory = memory;
	service->sender.ring = service->memory + ring_offset;
	service->sender.zeros = service->memory + zeros_offset;
	service->mr = ibv_reg_mr(service->pd, memory, service->memory_size, IBV_ACCESS_LOCAL_WRITE);
	return service->mr ? NULL : "pin the buffers (is the limit on locked memory too low?)";
}

static const char *create_queues(struct service_qp *service, struct ibv_context *context)
{
	/* Completions from before a reset may still be there after it. */
	const int depth = 2 * (int)(SEND_SLOTS + service->options.receives);

	service->pd = ibv_alloc_pd(context);
	if (!service->pd)
		return "allocate the protection domain";
	service->channel = ibv_create_comp_channel(context);
	if (!service->channel || evutil_make_socket_nonblocking(service->channel->fd))
		return "create the completion channel";
	service->cq = ibv_create_cq(context, depth, NULL, service->channel, 0);
	if (!service->cq)
		return "create the completion queue";
	service->qp = create_qp(service);
	return service->qp ? NULL : "create the queues";
}

static const char *create(struct service_qp *service, struct event_base *base)
{
	const char *failure = create_queues(service, device_hold_context(service->port->device));

	if (!failure)
		failure = create_memory(service);
	if (failure)
		return failure;
	service->readable =
		event_new(base, service->channel->fd, EV_READ | EV_PERSIST, serve, service);
	service->resume = evtimer_new(base, serve, service);
	if (!service->readable || !service->resume || event_add(service->readable, NULL))
		return "watch the completions";
	errno = ibv_req_notify_cq(service->cq, 0);
	if (!errno)
		errno = start(service);
	return errno ? "start the queues" : NULL;
}

struct service_qp *service_qp_open(struct loop *loop, struct port *port,
				   const struct service_qp_options *options, struct fault *fault)
{
	const struct device *device = port->device;
	struct service_qp *service;
	const char *failure;
	uint16_t pkey_index;

	if (device->removed) {
		fault_set(fault, QPLINK_REASON_DEVICE_REMOVED, "%s has been removed", device->name);
		return NULL;
	}
	if (port_find_pkey(port, options->pkey, &pkey_index, fault))
		return NULL;
	service = malloc(sizeof(*service));
	if (!service) {
		fault_set(fault, QPLINK_REASON_NO_RESOURCES, "no memory for a service QP on %s",
			  device->name);
		return NULL;
	}
	*service =
		(struct service_qp){ .options = *options, .loop = loop, .port = port, .holds = 1 };
	service->pkey_index = pkey_index;
	service->options.max_payload = MIN(options->max_payload, PAYLOAD_MAX);
	if (!options->hop_limit)
		service->options.hop_limit = DEFAULT_HOP_LIMIT;
	failure = create(service, loop->base);
	if (!failure)
		return service;
	if (!service->qp && errno == EOPNOTSUPP)
		fault_set(fault, QPLINK_REASON_NO_DEVICE, "%s has no UD queue pairs", device->name);
	else
		fault_set(fault, QPLINK_REASON_NO_RESOURCES,
			  "the service QP on %s port %u cannot %s: %s", device->name, port->number,
			  failure, strerror(errno));
	service_qp_close(service);
	return NULL;
}

uint32_t service_qp_number(const struct service_qp *service)
{
	return service->qp->qp_num;
}

struct port *service_qp_port(const struct service_qp *service)
{
	return service->port;
}

const struct service_qp_counters *service_qp_counters(const struct service_qp *service)
{
	return &service->counters;
}

size_t service_qp_max_payload(const struct service_qp *service)
{
	return MIN(service->options.max_payload, mtu_bytes((enum mtu_code)service->port->mtu));
}
