/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A device's resources for incoming READs and atomics (max_res_rd_atom), which its QPs share.
 * Most devices have enough for every QP at full depth. Those that do not refuse RTR with a bare
 * EINVAL, so rd_in is kept to what is left. A user gets at most three quarters of what the others
 * leave, so there is always something for the next.
 */
#ifndef DAEMON_RDMA_DEPTH_POOL_H
#define DAEMON_RDMA_DEPTH_POOL_H

#include <stdint.h>

struct depth_pool {
	uint32_t taken;
	struct depth_share *shares; /* of the users that hold any */
};

/* The deepest rd_in for a QP that now holds a depth of @held. A @total of 0 is no limit. */
uint8_t depth_pool_limit(const struct depth_pool *pool, uint32_t total, uint32_t uid, uint8_t held);

/* Changes what a QP holds, to 0 at its end. */
void depth_pool_hold(struct depth_pool *pool, uint32_t uid, uint8_t *held, uint8_t depth);

#endif
