/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the two halves of a service QP share: service_qp.c receives, and service_send.c sends.
 *
 * Both run on the loop's thread. Workers only create and destroy verbs objects, and each such job
 * holds the service QP, which is torn down after the last hold. A "handle" is an address handle.
 */
#ifndef DAEMON_RDMA_SERVICE_QP_SERVICE_PRIVATE_H
#define DAEMON_RDMA_SERVICE_QP_SERVICE_PRIVATE_H

#include "daemon/rdma/service_qp/service_qp.h"
#include "proto/base/table.h"

#define SEND_SLOTS 64
#define PAYLOAD_MAX 4096 /* the largest MTU */

/* A work request's id: the QP's life since its last reset, the queue, and a number. */
#define WORK_EPOCH_SHIFT 32
#define WORK_IS_SEND (UINT64_C(1) << 31)
#define WORK_NUMBER_MASK (WORK_IS_SEND - 1)

struct sender {
	uint8_t *ring;
	uint8_t *zeros; /* PAYLOAD_MAX of them, for padding */
	uint64_t posted, completed;
	struct ah_entry *slot_handles[SEND_SLOTS];
	struct destination *destinations;
	struct destination *ready; /* those with a handle, and datagrams that wait for a slot */
	unsigned int waiting;	   /* datagrams, over all destinations */
	struct ah_entry *retired;  /* to be destroyed once no send uses them */
};

struct service_qp {
	struct service_qp_options options;
	struct service_qp_counters counters;
	struct loop *loop;
	struct port *port;

	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint8_t *memory;
	size_t memory_size;
	struct event *readable, *resume;

	struct sender sender;
	uint16_t pkey_index;
	uint32_t epoch;
	bool failed; /* the QP is in error, until it is reset */
	bool closed;
	unsigned int holds; /* the user's, each job's and a running callback's */
	struct job teardown;
};

static inline uint64_t work_id(const struct service_qp *service, uint64_t number)
{
	return (uint64_t)service->epoch << WORK_EPOCH_SHIFT | number;
}

/* The last release starts the teardown. */
void service_release(struct service_qp *service);

/* The send in @slot has ended, and so have all before it. */
void sender_completed(struct service_qp *service, unsigned int slot, enum ibv_wc_status status);

/* Uses the slots that have become free. */
void sender_resume(struct service_qp *service);

/* Drops what waits, and retires every handle. */
void sender_close(struct service_qp *service);

/* On a worker, once the QP is gone. */
void sender_destroy_handles(struct sender *sender);

#endif
