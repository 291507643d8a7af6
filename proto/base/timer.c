// SPDX-License-Identifier: BSD-2-Clause
/* The pairing heap: a tree in which no timer is due before its parent. */
#include "proto/base/timer.h"

#include <stddef.h>

/* Joins two trees, either of which may be empty, and returns the root. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	struct timer *parent, *child;

	if (!a || !b)
		return a ?: b;
	parent = b->when < a->when ? b : a;
	child = parent == a ? b : a;
	child->previous = parent;
	child->next = parent->child;
	if (child->next)
		child->next->previous = child;
	parent->child = child;
	return parent;
}

static struct timer *pop_sibling(struct timer **list)
{
	struct timer *first = *list;

	if (first) {
		*list = first->next;
		first->next = first->previous = NULL;
	}
	return first;
}

/* Melding in pairs first is what keeps the heap shallow. */
static struct timer *meld_siblings(struct timer *list)
{
	struct timer *pairs = NULL, *root = NULL;

	while (list) {
		struct timer *first = pop_sibling(&list);
		struct timer *pair = meld(first, pop_sibling(&list));

		pair->next = pairs;
		pairs = pair;
	}
	while (pairs)
		root = meld(root, pop_sibling(&pairs));
	return root;
}

static void detach(struct timer_heap *heap, struct timer *timer)
{
	if (timer == heap->root) {
		heap->root = NULL;
	} else {
		if (timer->previous->child == timer)
			timer->previous->child = timer->next;
		else
			timer->previous->next = timer->next;
		if (timer->next)
			timer->next->previous = timer->previous;
	}
	heap->root = meld(heap->root, meld_siblings(timer->child));
	*timer = TIMER_UNSET;
}

void timer_set(struct timer_heap *heap, struct timer *timer, usec_t when)
{
	if (timer->when == when)
		return;
	if (timer->when != NEVER)
		detach(heap, timer);
	timer->when = when;
	if (when != NEVER)
		heap->root = meld(heap->root, timer);
}

struct timer *timer_take_due(struct timer_heap *heap, usec_t now)
{
	struct timer *first = heap->root;

	if (!first || first->when > now)
		return NULL;
	detach(heap, first);
	return first;
}
