/* SPDX-License-Identifier: BSD-2-Clause */
/* The context: one lock, one socket, one service thread, and the record of all handles. */
#ifndef LIB_CONTEXT_H
#define LIB_CONTEXT_H

#include "lib/common/gate.h"
#include "lib/base/handle.h"
#include "lib/ipc/link.h"
#include "lib/base/loop.h"

#define DEFAULT_TIMEOUT_MS 10000

/* The kinds of work that share the workers, so that none can starve another. */
#define WORK_MOVE LANE_GROUP(1)
#define WORK_CREATE LANE_GROUP(2)
#define WORK_NAME LANE_GROUP(3)

enum call_style { NON_BLOCKING, BLOCKING };

struct qplink_context {
	pthread_mutex_t lock; /* guards everything that hangs off the context */
	bool inherited;	      /* this is a forked child's copy */
	bool closing;
	bool drive_client;
	struct qplink_context *prev, *next;

	struct link link;
	struct loop loop;
	struct workers *workers;
	struct gate gate;

	uint64_t identity;    /* the same for every daemon that this context meets */
	bool registered;      /* the daemon has answered the greeting */
	uint32_t timeout_ms;  /* the daemon's default */
	struct fault absence; /* why there is no daemon */

	struct handle *handles; /* all of them, oldest first */
	struct handle *by_id;
	struct handle *timed;
	struct handle *dead;
	uint64_t last_id;
	unsigned int handshakes; /* under way, from the request or the connect onwards */

	struct notice *events;
	struct lookup *lookups;
	struct device *devices;
	struct device_news *device_news;
};

/* Every public call lies between these two. context_leave() returns @result. */
int context_enter(struct qplink_context *context);
int context_leave(struct qplink_context *context, int result);

/* The moment that lies @timeout_ms from now, or the daemon's default if that is 0. */
int64_t context_deadline(const struct qplink_context *context, uint32_t timeout_ms);

/* Words a deadline that passed while waiting for the daemon to do @what. */
void context_overdue(const struct qplink_context *context, struct fault *fault, const char *what);

/* Keeps fork() out while a descriptor that a child must close is made or closed. */
void fork_hold(void);
void fork_release(void);

#endif
