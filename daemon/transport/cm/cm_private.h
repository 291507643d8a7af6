/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the cm transport share. */
#ifndef DAEMON_TRANSPORT_CM_CM_PRIVATE_H
#define DAEMON_TRANSPORT_CM_CM_PRIVATE_H

#include <rdma/rdma_cma.h>

#include "daemon/transport/cm/cm.h"

/* An event that has been acknowledged already, so that its id may be destroyed. */
struct cm_event {
	struct rdma_cm_id *id;
	enum rdma_cm_event_type type;
	int status;
	struct rdma_conn_param param; /* its private data lies in @data */
	uint8_t data[UINT8_MAX];
};

static inline struct cm *cm_of(struct transport *transport)
{
	return container_of(transport, struct cm, foreign.transport);
}

/* Fails if the settings forbid talking to @peer; with NULL, to any peer of the kernel's manager. */
int cm_check_policy(const struct settings *settings, const struct address *peer,
		    struct fault *fault);

/*
 * Has a worker destroy the id, since the kernel waits for its messages in flight. No event follows.
 */
void cm_discard_id(struct cm *cm, struct rdma_cm_id *id);

/* cm_call.c. The context of a connection's id is its call; a listener's id has none. */
void cm_call_take_request(struct cm *cm, const struct cm_event *event);
void cm_call_take_event(const struct cm_event *event);
void cm_call_send(struct peer_link *link, const struct msg *msg);
void cm_call_timer_expired(struct foreign_call *base);
void cm_call_release(struct foreign_call *base);

#endif
