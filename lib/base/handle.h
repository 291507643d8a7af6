/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What listeners, connections, pools, lookups and queries have in common: a number that the daemon
 * knows them by, a deadline, events, and a lifetime. Everything here runs under the context's lock.
 */
#ifndef LIB_BASE_HANDLE_H
#define LIB_BASE_HANDLE_H

#include "lib/base/error.h"
#include "lib/base/loop.h"
#include "proto/base/table.h"
#include "proto/ipc/ipc.h"

#define EVENT_TYPES (QPLINK_EVENT_DEVICE_FAILOVER + 1)
#define EVENT_BIT(type) (1U << QPLINK_EVENT_##type)

struct handle;

/* Only close() is required. */
struct handle_ops {
	/* These are called on closed handles too. */
	void (*receive)(struct handle *handle, const struct ipc_msg *msg);
	/* The session is over: the daemon will send nothing more. */
	void (*daemon_lost)(struct handle *handle);
	/* The daemon has closed its end of the socket, and so is inside no QP. */
	void (*socket_closed)(struct handle *handle);
	/* The application is taking one of its events. */
	void (*describe)(struct handle *handle, struct qplink_event *event);
	/* Frees what it points to, but not the handle itself. */
	void (*free)(struct handle *handle);

	/* These are called only on open handles. */
	void (*daemon_connected)(struct handle *handle);
	/* @name is NULL if any device may have changed. */
	void (*device_changed)(struct handle *handle, const char *name);
	void (*device_removed)(struct handle *handle, const char *name);
	void (*pool_closed)(struct handle *handle, const struct qplink_pool *pool);
	void (*expire)(struct handle *handle);
	void (*close)(struct handle *handle);
};

/* A handle has room for one event of each type, so that reporting needs no memory. */
struct queued_event {
	struct queued_event *prev, *next; /* prev is set while it is in the context's queue */
	struct handle *handle;		  /* set from when it happens until it is taken */
	unsigned int awaited; /* by so many blocking calls, which keep it out of the queue */
};

/* It is the first member of a listener, connection, pool, lookup or query. */
struct handle {
	const struct handle_ops *ops;
	struct qplink_context *context;
	void *user;
	uint64_t id;	   /* 0 once the daemon can have no more to say about it */
	unsigned int refs; /* one while open, and one for each job, blocked call or queued event */
	bool closed;
	enum qplink_reason reason; /* NONE until it has ended */
	char *message;
	struct loop_timer deadline;
	struct queued_event event_slots[EVENT_TYPES];

	UT_hash_handle by_id;
	struct handle *prev, *next;
	struct handle *next_to_free;
};

/* Returns a zeroed object of @size bytes, or NULL. An @id of 0 takes the next free one. */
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

/* Has ops->expire() called at @deadline. NEVER clears it. */
void handle_set_deadline(struct handle *handle, usec_t deadline);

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

/* Calls context_enter() for a handle, which may be NULL. */
int handle_enter(struct handle *handle);

/* Posting an event that is still queued moves it to the end of the queue. */
void event_post(struct handle *handle, enum qplink_event_type type);
void event_withdraw(struct handle *handle, enum qplink_event_type type);

/*
 * Between these two a blocking call stands in for the events in the mask @events. They are queued
 * afterwards only if it ends with an @error.
 */
void handle_await_events(struct handle *handle, uint32_t events);
void handle_end_await(struct handle *handle, uint32_t events, int error);

/*
 * Blocks until done(handle), which stands in for the events in the mask @events. Fails if the
 * handle is closed meanwhile, or as loop_wait() does.
 */
int handle_wait(struct handle *handle, bool (*done)(const struct handle *handle), uint32_t events,
		int timeout_ms);

#endif
