/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon's event loop, on which every other part is built.
 *
 * Threads: the whole daemon runs on the loop's thread, and so needs no locks. The only exception
 * is the run() function of a job, which a worker calls, and which touches nothing but its job.
 *
 * Passes: a pass is all that libevent has to do after one wake-up. Its callbacks only change state
 * and gather output. The pass ends with the timers that are due, then ops->run(), then
 * ops->flush(), so that whatever happens together shares a write or a datagram.
 *
 * Ownership: the caller owns the event base and the struct loop. The loop owns the workers.
 */
#ifndef DAEMON_BASE_LOOP_H
#define DAEMON_BASE_LOOP_H

#include <event2/event.h>

#include "lib/common/clock.h"
#include "lib/common/workers.h"
#include "proto/base/container.h"
#include "proto/base/timer.h"

/* The daemon's own lanes among the workers. Each is a group, numbered above those of the users. */
#define DAEMON_LANE(number) LANE_GROUP((UINT64_C(1) << 32) + (number))
#define LANE_PORT_READS DAEMON_LANE(0)
#define LANE_AH_CREATION DAEMON_LANE(1)
#define LANE_AH_RETRIES DAEMON_LANE(2) /* for destinations that did not answer the last time */
#define LANE_DESTRUCTION DAEMON_LANE(3)
#define LANE_PATH_RECORDS DAEMON_LANE(4)
#define LANE_QP_STATES DAEMON_LANE(5)
#define LANE_CM_IDS DAEMON_LANE(6)

struct loop;

/* The work that ends each pass. Either function may be NULL. */
struct loop_ops {
	/* Acts on what the pass has changed. Returns when it must be called again, or NEVER. */
	usec_t (*run)(struct loop *loop);
	/* Writes the output that the pass has gathered. */
	void (*flush)(struct loop *loop);
};

struct loop {
	struct event_base *base;
	struct workers *workers;

	/* The rest is private. */
	const struct loop_ops *ops;
	clock_fn *clock;
	usec_t now; /* the time of this pass; 0 until somebody has asked for it */
	struct timer_heap timers;
	/* libevent's own timers are too coarse, or else cost a system call in every pass. */
	int timer_fd;
	usec_t wakes_at; /* when that fires, or NEVER */
	struct event *end_of_pass, *wake_up, *work_done;
};

/* A timer is embedded in its owner, so setting it cannot fail. Cancel it before freeing that. */
struct loop_timer {
	/* Called at the end of a pass. It may set the timer again, or free it. */
	void (*expired)(struct loop_timer *timer);
	struct timer deadline;
};

/* Returns false, with errno set, on failure. Call loop_stop() and loop_destroy() in any case. */
bool loop_init(struct loop *loop, struct event_base *base, clock_fn *clock,
	       unsigned int max_workers, const struct loop_ops *ops);

/* From now on no pass ends, so the parts can be freed without being called back. */
void loop_stop(struct loop *loop);

/* Waits for the workers, calls done() for their last jobs, and frees the rest. */
void loop_destroy(struct loop *loop);

/* The time of this pass. Asking for it also makes sure that the pass ends as described above. */
usec_t loop_now(struct loop *loop);

/* Makes sure that this pass ends as described above. Call it after gathering any output. */
static inline void loop_wake(struct loop *loop)
{
	(void)loop_now(loop);
}

static inline void loop_timer_init(struct loop_timer *timer,
				   void (*expired)(struct loop_timer *timer))
{
	*timer = (struct loop_timer){ .expired = expired, .deadline = TIMER_UNSET };
}

/* Sets or moves a timer. With a @delay of 0 it expires at the end of this pass. */
void loop_timer_start(struct loop *loop, struct loop_timer *timer, usec_t delay);

/* Does nothing if the timer is not running. */
void loop_timer_cancel(struct loop *loop, struct loop_timer *timer);

static inline bool loop_timer_is_running(const struct loop_timer *timer)
{
	return timer->deadline.when != NEVER;
}

static inline struct timeval to_timeval(usec_t duration)
{
	return (struct timeval){ (time_t)(duration / SECOND), (suseconds_t)(duration % SECOND) };
}

/* Frees an event that may be NULL, which event_free() does not accept. */
static inline void event_discard(struct event *event)
{
	if (event)
		event_free(event);
}

#endif
