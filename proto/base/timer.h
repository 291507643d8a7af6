/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Deadlines in a pairing heap. A timer is a member of the object that it is for, so setting one
 * cannot fail. Start it as TIMER_UNSET, and cancel it before freeing that object. The heap has no
 * lock and reads no clock: its owner provides both.
 */
#ifndef PROTO_BASE_TIMER_H
#define PROTO_BASE_TIMER_H

#include "proto/base/timing.h"

struct timer {
	usec_t when; /* NEVER: not in the heap */
	struct timer *child, *next;
	struct timer *previous; /* the sibling before it, or the parent of a first child */
};

struct timer_heap {
	struct timer *root;
};

#define TIMER_UNSET ((struct timer){ .when = NEVER })

/* Sets, moves or, with NEVER, cancels a timer. */
void timer_set(struct timer_heap *heap, struct timer *timer, usec_t when);

/* The earliest deadline, or NEVER. */
static inline usec_t timer_next(const struct timer_heap *heap)
{
	return heap->root ? heap->root->when : NEVER;
}

/* Removes and returns the earliest timer that is due, or NULL. */
struct timer *timer_take_due(struct timer_heap *heap, usec_t now);

#endif
