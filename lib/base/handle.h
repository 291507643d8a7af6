/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What listeners, connections, lookups and queries have in common: a number that the daemon knows
 * them by, a deadline, events, and a lifetime. Everything here runs under the context's lock.
 */
#ifndef LIB_BASE_HANDLE_H
#define LIB_BASE_HANDLE_H

#include "lib/base/error.h"
#include "proto/ipc/ipc.h"

#include <qplink.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

#define EVENT_TYPES (QPLINK_EVENT_DEVICE_REMOVED + 1)
#define EVENT_BIT(type) (1U << QPLINK_EVENT_##type)

struct handle;

/* Only close is required. None but free is called on a closed handle, unless it says so. */
struct handle_ops {
	void (*receive)(struct handle *handle, const struct ipc_msg *msg); /* also when closed */
	void (*daemon_lost)(struct handle *handle);			   /* also when closed */
	void (*daemon_back)(struct handle *handle);
	void (*device_removed)(struct handle *handle, const char *name);
	void (*expire)(struct handle *handle);
	void (*describe)(struct handle *handle, struct qplink_event *event); /* also when closed */
	void (*close)(struct handle *handle);
	void (*free)(struct handle *handle); /* what it points to, not the handle itself */
};

/* A handle has room for one event of each type, so that reporting needs no memory. */
struct notice {
	struct notice *prev, *next; /* prev is set while it is in the context's queue */
	struct handle *handle;	    /* set from when it happens until it is taken */
	unsigned int awaited;	    /* by so many blocking calls, which keep it out of the queue */
};

/* The first member of what it stands for. */
struct handle {
	const struct handle_ops *ops;
	struct qplink_context *context;
	void *user;
	uint64_t id;	   /* 0 once the daemon can have no more to say about it */
	unsigned int refs; /* one while open, and one for each job, blocked call or queued event */
	bool closed;
	enum qplink_reason reason; /* NONE until it has ended */
	char *message;
	int64_t deadline; /* 0: none */
	struct notice notices[EVENT_TYPES];

	UT_hash_handle hh;
	struct handle *prev, *next;
	struct handle *timed_prev, *timed_next;
	struct handle *next_dead;
};

/* A zeroed object of @size bytes, or NULL. An @id of 0 takes the next free one. */
void *handle_new(struct qplink_context *context, const struct handle_ops *ops, size_t size,
		 uint64_t id);
struct handle *handle_find(struct qplink_context *context, uint64_t id);

/* Gives it the next free id. Without memory for that, it is left with none. */
bool handle_renumber(struct handle *handle);
void handle_drop_id(struct handle *handle);

/* Memory is freed only when the lock is let go, so walks over the handles are safe. */
void handle_get(struct handle *handle);
void handle_put(struct handle *handle);
void handle_close(struct handle *handle);
void handles_reap(struct qplink_context *context);

/* A @deadline of 0 clears it. */
void handle_set_deadline(struct handle *handle, int64_t deadline);
void handles_expire(struct qplink_context *context);

/* Records why it ended. handle_failure() makes that the calling thread's last error. */
void handle_end(struct handle *handle, const struct fault *fault);
const char *handle_message(const struct handle *handle);
int handle_failure(const struct handle *handle);

/* These two take the lock themselves. */
void handle_set_user(struct handle *handle, void *user);
void *handle_user(struct handle *handle);

/* The whole of a public call that closes a handle. */
void handle_close_call(struct handle *handle);

/* The handle of a public object, which may be NULL. */
#define handle_of(object) ((struct handle *)(object))

/* context_enter() for a call on a handle. */
int handle_enter(struct handle *handle);

void event_post(struct handle *handle, enum qplink_event_type type);
void event_withdraw(struct handle *handle, enum qplink_event_type type);

/*
 * Blocks until done(handle), which stands in for the events in the mask @events. Fails if the
 * handle is closed meanwhile, or as loop_wait() does.
 */
int handle_wait(struct handle *handle, bool (*done)(const struct handle *handle), uint32_t events,
		int timeout_ms);

#endif
