/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Work is a call that must not be made under the context's lock, such as any verbs call.
 *
 * It is queued under the lock, and started when the lock is let go. An application's call runs its
 * first piece of work itself, and whatever follows from that, which saves two thread switches. All
 * other work, such as what the daemon's messages or a timer have caused, goes to the workers.
 */
#ifndef LIB_BASE_WORK_H
#define LIB_BASE_WORK_H

#include <qplink.h>

#include "lib/common/workers.h"

/* Each kind of job has a lane of its own among the workers, so that none can starve another. */
#define LANE_MOVE LANE_GROUP(1)
#define LANE_CREATE LANE_GROUP(2)
#define LANE_NAME LANE_GROUP(3)
#define LANE_END LANE_GROUP(4)
#define LANE_POOL LANE_GROUP(5)

/* Embed it, and keep it alive from work_queue() until done() or a successful cancel. */
struct work {
	void (*run)(struct work *work);	 /* without the lock */
	void (*done)(struct work *work); /* with the lock; it may free or queue the work again */
	uint64_t lane;

	/* The rest is private. */
	struct qplink_context *context;
	struct job job;
	struct work *prev, *next; /* @prev is set until it is started */
};

/* Cannot fail, and calls neither run() nor done() itself. */
void work_queue(struct qplink_context *context, struct work *work);

/* Returns true if it had not begun to run: neither run() nor done() will be called. */
bool work_cancel(struct work *work);

/* Gives all unstarted work to the workers. */
void work_submit_all(struct qplink_context *context);

/* Runs unstarted work, and whatever follows from it. The lock is let go meanwhile. */
void work_run_here(struct qplink_context *context);

#endif
