/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Verbs commands on a bare descriptor. These two are all that the daemon ever sends through a
 * client's: others, such as memory registration, would act on the daemon's own address space.
 */
#ifndef DAEMON_RDMA_MOVER_UVERBS_H
#define DAEMON_RDMA_MOVER_UVERBS_H

#include <infiniband/verbs.h>

struct uverbs {
	int fd;
	uint32_t driver_id;
};

/* Both return 0 or a positive errno, and may be called from any thread. */
int uverbs_query_guid(const struct uverbs *verbs, uint64_t *node_guid);
int uverbs_modify_qp(const struct uverbs *verbs, uint32_t handle, const struct ibv_qp_attr *attr,
		     int mask);

/* The driver id that a context of our own answers to, or 0. */
uint32_t uverbs_find_driver(int fd);

#endif
