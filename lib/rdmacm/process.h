/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the whole process shares: one lock, one qplink context, and the thread that reads its
 * events. Inner functions return 0 or a negative errno; only the exported ones set errno.
 */
#ifndef LIB_RDMACM_PROCESS_H
#define LIB_RDMACM_PROCESS_H

#include <errno.h>
#include <qplink.h>

/* The preload sees only the public headers, so it sets uthash up for itself. */
#define HASH_NONFATAL_OOM 1
/* The default hash function marks its fall-throughs with comments, which clang does not read. */
#define HASH_FUNCTION HASH_FNV
#include <uthash.h>
#include <utlist.h>

/*
 * The lock guards all ids, channels and events. It is not held during RTR, or a wait for an event.
 */
void process_lock(void);
void process_unlock(void);

/* Under the lock: sleeps until some event has been acknowledged, and says that one has. */
void process_await_ack(void);
void process_signal_ack(void);

/* Under the lock: connects to the daemon, unless this process has done so already. */
int process_open(void);
struct qplink_context *process_context(void);

/* The one that $QPLINK_TRANSPORT names, or the default. */
enum qplink_transport process_transport(void);

/* Grows with each fork(), in the child. */
unsigned int process_generation(void);

/* librdmacm has no place for a sentence, so those that it could not express go to stderr, once. */
void warn_once(enum qplink_reason reason, const char *message);

/* Passes on the result of a libqplink call, after explaining a failure. */
int warn_if_failed(int result);

/* Refuses what the preload does not offer. */
int unsupported(const char *what);

/* Turns an inner result into librdmacm's: 0, or -1 and errno. */
static inline int to_errno(int result)
{
	if (!result)
		return 0;
	errno = -result;
	return -1;
}

#endif
