/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The states of the host's QPs, whoever owns them, as `rdma resource show qp` has them. The kernel
 * asks the driver about each QP, and that may ask its firmware, so reading is for a worker.
 */
#ifndef DAEMON_RDMA_QP_STATES_H
#define DAEMON_RDMA_QP_STATES_H

#include "daemon/rdma/device.h"

/* Zero it before use. */
struct qp_states {
	struct qp_state *table;
};

/* Reads as many as the kernel shows this process, which may be none. Any thread may call it. */
void qp_states_read(struct qp_states *states);
void qp_states_clear(struct qp_states *states);

/* A name such as "RTS" or "ERR"; NULL if the kernel did not show that QP. */
const char *qp_states_find(const struct qp_states *states, const char *device, uint32_t qpn);

#endif
