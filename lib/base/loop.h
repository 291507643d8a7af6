/* SPDX-License-Identifier: BSD-2-Clause */
/* Who waits for what: the service thread, the application's blocked threads, and the timer. */
#ifndef LIB_BASE_LOOP_H
#define LIB_BASE_LOOP_H

#include <pthread.h>
#include <qplink.h>
#include <stdatomic.h>
#include <stdbool.h>

#define US_PER_MS INT64_C(1000)

/* As the timeout of a wait that a handle's own deadline bounds. It cannot be interrupted. */
#define UNTIL_OUTCOME (-2)

/* What the service thread does at a set time. */
enum chore { CHORE_FLUSH, CHORE_EXPIRE, CHORE_DEVICES, CHORE_RECONNECT, CHORE_COUNT };

struct loop {
	pthread_t thread;
	pid_t thread_id; /* the kernel's */
	bool running;
	int service_epoll;
	int reader_epoll;
	int timer_fd;
	int nudge_fd; /* wakes the reader */
	int event_fd; /* the application's pollable descriptor, made on demand */
	bool event_fd_readable;

	bool changed; /* something happened that a waiter may be waiting for */
	bool reading; /* a waiter is asleep on reader_epoll; the others are on `wake` */
	unsigned int waiters;
	pthread_cond_t wake;
	atomic_bool interrupted;

	int64_t due[CHORE_COUNT]; /* 0: not scheduled */
	int64_t timer_due;
	pthread_t burst_thread; /* the one that scheduled CHORE_FLUSH */
};

int64_t now_us(void);

static inline int caller_timeout(int timeout_ms)
{
	return timeout_ms < 0 ? QPLINK_FOREVER : timeout_ms;
}

void loop_init(struct loop *loop);
void loop_free(struct qplink_context *context);

/* All that follows runs under the context's lock. These two return 0 or a positive errno. */
int loop_start(struct qplink_context *context);
int loop_watch_socket(struct qplink_context *context, int fd);

void loop_watch_output(struct qplink_context *context, int fd, bool congested);
void loop_forget_socket(struct qplink_context *context, int fd);

/* Waits a while for done(context), then for every other thread to leave the context. */
void loop_stop(struct qplink_context *context, bool (*done)(const void *arg), int timeout_ms);

/* Has the chore done at @when, or sooner if it is scheduled for then already. */
void loop_schedule(struct qplink_context *context, enum chore chore, int64_t when);

/* Serves the socket until done(arg). Returns 0, -EAGAIN or -EINTR. */
int loop_wait(struct qplink_context *context, bool (*done)(const void *arg), const void *arg,
	      int timeout_ms);

/* Lets go of the lock for some slow work, during which the context cannot be closed. */
void loop_step_out(struct qplink_context *context);
void loop_step_in(struct qplink_context *context);

/* Shows other threads what has changed. Called whenever the lock is about to be let go. */
void loop_publish(struct qplink_context *context);

#endif
