/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The cm transport speaks to the kernel's connection manager through librdmacm, for QPs that the
 * clients own. It reaches hosts that have no qplinkd, and kernel services such as NVMe-oF.
 *
 * Each connection has an id of librdmacm without a QP. The kernel does the handshake, with its own
 * retransmissions, and settles the PSNs and the MTU. Its events become the engine's messages.
 *
 *   cm.c        the transport, its channel and its listeners
 *   cm_call.c   one connection
 *   cm_absent.c stands in for both in a build without librdmacm
 */
#ifndef DAEMON_TRANSPORT_CM_CM_H
#define DAEMON_TRANSPORT_CM_CM_H

#include "daemon/transport/foreign.h"

struct cm {
	struct foreign_transport foreign;

	/* The rest is private. The channel is opened on first use, since the module is optional. */
	struct rdma_event_channel *channel;
	struct event *readable;
	struct ibv_context **devices; /* librdmacm's, which it frees only after this list */
	unsigned int channel_users;   /* the transport while it runs, and each id that a worker is
					 destroying */
	struct cm_listener *listeners;
};

void cm_start(struct cm *cm, struct transports *shared);

#endif
