/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The states of the host's QPs, whoever owns them, as `rdma resource show qp` has them. The kernel
 * asks the driver about each QP, and that may ask its firmware, so a worker reads them. One reading
 * serves all who had asked before it began.
 */
#ifndef DAEMON_RDMA_QP_STATES_H
#define DAEMON_RDMA_QP_STATES_H

#include "daemon/rdma/device.h"

/* Zero it before use, and keep it until the workers have been freed. */
struct qp_states {
	struct workers *workers;
	struct qp_states_wait *waits;
	uint64_t readings; /* how many have begun */
	bool is_reading;   /* a worker owns @table */
	struct job job;
	struct qp_state *table;
};

/* Embed it, zeroed. */
struct qp_states_wait {
	/* Called from the loop, once. It may free the wait, but cancel no other. */
	void (*read)(struct qp_states_wait *wait, const struct qp_states *states);
	uint64_t reading; /* the one that it waits for; 0 if none */
	struct qp_states_wait *prev, *next;
};

/* Has wait->read() called after a reading that has yet to begin. It may be waiting already. */
void qp_states_ask(struct qp_states *states, struct workers *workers, struct qp_states_wait *wait);

/* Does nothing unless it is waiting. */
void qp_states_cancel(struct qp_states *states, struct qp_states_wait *wait);

/* Call it in read(). Gives IBV_QPS_UNKNOWN if the kernel did not show this process that QP. */
enum ibv_qp_state qp_states_find(const struct qp_states *states, const char *device, uint32_t qpn);

/* A name such as "RTS" or "ERR"; NULL for IBV_QPS_UNKNOWN. */
const char *qp_state_name(enum ibv_qp_state state);

#endif
