/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The waits of the library's threads, and its timers.
 *
 * An application's thread that blocks in the library serves the daemon's socket and the workers'
 * results itself, and is then called the reader. There is at most one reader; other blocked threads
 * sleep on a condition variable. The service thread serves the timers, and all the rest while there
 * is no reader.
 */
#ifndef LIB_BASE_LOOP_H
#define LIB_BASE_LOOP_H

#include <pthread.h>
#include <qplink.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "lib/common/clock.h"
#include "proto/base/timer.h"

/* As the timeout of a wait that something else bounds. Such a wait cannot be interrupted. */
#define UNTIL_OUTCOME (-2)

/* The loop's calls to the layer that owns the daemon's socket. */
struct loop_ops {
	/* Handles all that the daemon has sent. */
	void (*receive)(struct qplink_context *context);
	/* Sends all that is queued for the daemon. */
	void (*flush)(struct qplink_context *context);
	/* A public call is returning. What it has queued may wait a moment for the next call's. */
	void (*flush_soon)(struct qplink_context *context);
};

/* Embed it, set by loop_timer_init(), and cancel it before freeing its owner. */
struct loop_timer {
	void (*expired)(struct loop_timer *timer); /* on the service thread */
	struct timer deadline;
};

struct loop {
	const struct loop_ops *ops;
	pthread_t thread; /* the service thread */
	pid_t thread_id;  /* the kernel's number for it */
	bool running;
	int service_epoll;
	int reader_epoll;
	int timer_fd;
	int nudge_fd; /* wakes the reader */
	int event_fd; /* the application's pollable descriptor, made on demand */
	bool event_fd_readable;

	bool changed;	      /* something has happened that a blocked thread may be waiting for */
	bool has_reader;      /* a thread is asleep on reader_epoll */
	unsigned int waiters; /* threads that are inside a call, but have let go of the lock */
	pthread_cond_t wake;
	atomic_bool interrupted;

	struct timer_heap timers;
	usec_t timer_fd_due; /* or NEVER */
};

typedef bool condition_fn(const void *arg);

/* Keeps an application's negative timeout from being taken for UNTIL_OUTCOME. */
static inline int caller_timeout(int timeout_ms)
{
	return timeout_ms < 0 ? QPLINK_FOREVER : timeout_ms;
}

/* These two are called without the lock. */
void loop_init(struct loop *loop, const struct loop_ops *ops);
void loop_free(struct loop *loop);

/* These two return 0 or a positive errno. */
int loop_start(struct qplink_context *context);
int loop_watch_socket(struct loop *loop, int fd);

/* Has the service thread woken, or no longer woken, when the socket has room. */
void loop_watch_output(struct loop *loop, int fd, bool congested);
void loop_forget_socket(struct loop *loop, int fd);

static inline void loop_timer_init(struct loop_timer *timer,
				   void (*expired)(struct loop_timer *timer))
{
	*timer = (struct loop_timer){ .expired = expired, .deadline = TIMER_UNSET };
}

/* Sets, moves or, with NEVER, cancels a timer. */
void loop_timer_set(struct loop *loop, struct loop_timer *timer, usec_t when);

/* Blocks until done(arg). Returns 0, -EAGAIN or -EINTR. */
int loop_wait(struct qplink_context *context, condition_fn *done, const void *arg, int timeout_ms);

/* These let go of the lock for a slow call, during which the context cannot be closed. */
void loop_step_out(struct qplink_context *context);
void loop_step_in(struct qplink_context *context);

/* Shows the other threads what has changed. Call it whenever the lock is about to be let go. */
void loop_publish(struct qplink_context *context);

/*
 * For closing the context: waits until no other thread is inside a call, and then until
 * done(context) or @deadline, which may be NEVER.
 */
void loop_wait_alone(struct qplink_context *context, condition_fn *done, usec_t deadline);

/* Ends the service thread. */
void loop_stop(struct qplink_context *context);

#endif
