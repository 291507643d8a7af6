/* SPDX-License-Identifier: BSD-2-Clause */
/* A queue in which senders take turns, so that one sender's storm delays only itself. */
#ifndef DAEMON_CONN_FAIR_QUEUE_H
#define DAEMON_CONN_FAIR_QUEUE_H

#include <stdbool.h>
#include <stdint.h>

struct fair_key {
	uint64_t host;
	uint64_t process;
};

/* Embed it, zeroed. */
struct fair_item {
	struct flow *flow; /* NULL unless it is queued */
	struct fair_item *prev, *next;
};

struct fair_queue {
	struct flow *by_key, *turns;
	uint32_t length;
};

/* False if memory ran out. */
bool fair_queue_add(struct fair_queue *queue, const struct fair_key *key, struct fair_item *item);
void fair_queue_remove(struct fair_queue *queue, struct fair_item *item);

/* Removes and returns the oldest item of the sender whose turn it is, or NULL. */
struct fair_item *fair_queue_take(struct fair_queue *queue);

/* When the queue is full: the item that should make room for @key, or NULL if none should. */
struct fair_item *fair_queue_victim(struct fair_queue *queue, const struct fair_key *key);

#endif
