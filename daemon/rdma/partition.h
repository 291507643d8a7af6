/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing a connection's partition. Two ports can talk only if they hold P_Keys with the same low
 * 15 bits, and at least one of them is a full member.
 *
 * A named key is used as it is; an acceptor's settings yield to one that the caller names.
 * Otherwise the caller proposes one, the acceptor picks one that works, and the caller follows.
 * RoCE has a single key, and states none.
 */
#ifndef DAEMON_RDMA_PARTITION_H
#define DAEMON_RDMA_PARTITION_H

#include "daemon/rdma/device.h"

#define PKEY_FULL_MEMBER 0x8000U

static inline bool is_same_partition(uint16_t one, uint16_t other)
{
	return !((one ^ other) & ~PKEY_FULL_MEMBER);
}

/* The port's first key with full membership, else its first. It is 0 on RoCE. */
uint16_t partition_default(const struct port *port);

/* The key in the table at @index, or 0 on RoCE. */
uint16_t partition_key_at(const struct port *port, uint16_t index);

/* Fails, naming both keys, unless their holders can talk. A key of 0 is unstated, and passes. */
int partition_check(uint16_t ours, uint16_t theirs, struct fault *fault);

/* Gives a caller's keys: @named, else that of its IPoIB interface, else the default. */
int partition_propose(const struct port *port, uint16_t named, uint16_t ipoib_pkey,
		      struct held_pkeys *held, struct fault *fault);

/* Returns one of the caller's keys that this port can talk to, or 0. */
uint16_t partition_in_common(const struct port *port, const struct offer *request);

/* Decides on the key once both offers are known. Sets @ours->held, and gives the key's index. */
int partition_settle(const struct port *port, struct offer *ours, const struct offer *theirs,
		     bool is_caller, uint16_t *index, struct fault *fault);

#endif
