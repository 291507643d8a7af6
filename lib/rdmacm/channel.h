/* SPDX-License-Identifier: BSD-2-Clause */
/* Event channels: a queue, and a descriptor that is readable while the queue is not empty. */
#ifndef LIB_RDMACM_CHANNEL_H
#define LIB_RDMACM_CHANNEL_H

#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "lib/rdmacm/process.h"

struct event {
	struct rdma_cm_event cm;
	struct id *owner; /* cannot be destroyed before the acknowledgement; a request's listener */
	const struct membership *membership; /* that a multicast event is about */
	struct event *prev, *next;
	uint8_t data[UINT8_MAX];
};

struct cm_channel {
	struct rdma_event_channel cm;
	int wake_fd; /* the other end of cm.fd */
	bool readable;
	unsigned int generation; /* of the process that the descriptors were made for */
	unsigned int refs;	 /* one until it is destroyed, and one for each id and reader */
	struct event *events;

	const void *address; /* the key of the table */
	UT_hash_handle hh;
	struct cm_channel *wake_prev, *wake_next;
};

/* All of these run under the process's lock. */
int channel_new(struct cm_channel **result);
void channel_destroy(struct cm_channel *channel);
void channel_get(struct cm_channel *channel);
void channel_put(struct cm_channel *channel);

/* NULL if the program has destroyed that channel. */
struct cm_channel *channel_find(const struct rdma_event_channel *address);

/* Readers learn of appended events only through channels_wake(). */
void channel_append(struct cm_channel *channel, struct event *event);
void channel_remove(struct cm_channel *channel, struct event *event);
void channels_wake(void);

/*
 * Lets go of the lock until the descriptor is readable, and treats O_NONBLOCK, signals and
 * cancellation as read() does. The channel may be gone afterwards.
 */
int channel_wait(struct cm_channel *channel);

#endif
