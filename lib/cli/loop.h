/* SPDX-License-Identifier: BSD-2-Clause */
/* The one place where a command sleeps: until a descriptor is readable, a deadline or a signal. */
#ifndef LIB_CLI_LOOP_H
#define LIB_CLI_LOOP_H

#include <stdbool.h>
#include <stdint.h>

#include <qplink.h>

#define NS_PER_MS INT64_C(1000000)
#define NEVER INT64_MAX

enum wake {
	WAKE_READY, /* some descriptor may be readable */
	WAKE_DEADLINE,
	WAKE_SIGNAL, /* SIGINT or SIGTERM */
};

/* Nanoseconds on the monotonic clock. */
int64_t clock_now(void);

static inline int64_t clock_after_ms(int64_t ms)
{
	return clock_now() + ms * NS_PER_MS;
}

static inline double ms_of(int64_t ns)
{
	return (double)ns / NS_PER_MS;
}

/*
 * These three report their own failure. Once the loop is started, SIGINT and SIGTERM end a wait
 * instead of the process. loop_open() opens the library, where a timeout of 0 is the default, and
 * does the other two.
 */
bool loop_start(void);
bool loop_watch_library(struct qplink_context *context);
struct qplink_context *loop_open(uint32_t timeout_ms, uint32_t flags);

/* For a long step that never waits in the loop, such as filling a pool. */
void loop_let_signals_kill(bool allowed);

/* Whether a wait has ever ended with WAKE_SIGNAL. */
bool loop_was_interrupted(void);

/* Watches a further descriptor until it is closed. Returns 0 or a negative errno. */
int loop_watch(int fd);
void loop_unwatch(int fd);

/* Flushes the output first, so that a batch of lines costs one write. */
enum wake loop_wait(int64_t deadline);

/* True, once, if the last wait found the descriptor readable. */
bool loop_take_ready(int fd);

#endif
