// SPDX-License-Identifier: BSD-2-Clause
/* A queue in which senders take turns. */
#include "daemon/conn/fair_queue.h"

#include <stdlib.h>

#include "proto/base/table.h"

struct flow {
	struct fair_key key;
	struct fair_item *items;
	uint32_t length;
	UT_hash_handle by_key;
	struct flow *prev, *next;
};

static struct flow *flow_new(struct fair_queue *queue, const struct fair_key *key)
{
	struct flow *flow = calloc(1, sizeof(*flow));

	if (!flow)
		return NULL;
	flow->key = *key;
	if (!table_add(queue->by_key, by_key, key, flow)) {
		free(flow);
		return NULL;
	}
	DL_APPEND(queue->turns, flow);
	return flow;
}

bool fair_queue_add(struct fair_queue *queue, const struct fair_key *key, struct fair_item *item)
{
	struct flow *flow = table_find(queue->by_key, by_key, key) ?: flow_new(queue, key);

	if (!flow)
		return false;
	item->flow = flow;
	DL_APPEND(flow->items, item);
	flow->length++;
	queue->length++;
	return true;
}

void fair_queue_remove(struct fair_queue *queue, struct fair_item *item)
{
	struct flow *flow = item->flow;

	DL_DELETE(flow->items, item);
	item->flow = NULL;
	queue->length--;
	if (--flow->length)
		return;
	table_remove(queue->by_key, by_key, flow);
	DL_DELETE(queue->turns, flow);
	free(flow);
}

struct fair_item *fair_queue_take(struct fair_queue *queue)
{
	struct flow *flow = queue->turns;
	struct fair_item *item;

	if (!flow)
		return NULL;
	DL_DELETE(queue->turns, flow);
	DL_APPEND(queue->turns, flow);
	item = flow->items;
	fair_queue_remove(queue, item);
	return item;
}

struct fair_item *fair_queue_victim(struct fair_queue *queue, const struct fair_key *key)
{
	const struct flow *own = table_find(queue->by_key, by_key, key);
	const struct flow *longest = queue->turns, *flow;

	DL_FOREACH(queue->turns, flow)
		if (flow->length > longest->length)
			longest = flow;
	if (!longest || longest->length <= (own ? own->length : 0) + 1)
		return NULL;
	return longest->items->prev;
}
