/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The context, on which the rest of the library is built.
 *
 * Lock: each context has one, which guards it and every object that it owns. Unless a comment says
 * otherwise, every inner function of the library is called with it held. No verbs call is made
 * under it: such a call is a struct work (work.h), which runs once the lock has been let go.
 *
 * Threads: the application's threads make the public calls. One of them, or else the service
 * thread, reads the daemon's socket (loop.h). Workers run what can block.
 *
 * Ownership: the context owns its handles (handle.h), and the higher layers' objects listed below.
 */
#ifndef LIB_BASE_CONTEXT_H
#define LIB_BASE_CONTEXT_H

#include "lib/base/handle.h"
#include "lib/base/work.h"
#include "lib/common/gate.h"

/* Whether a call waits for its outcome, or leaves that to an event. */
enum call_style { NON_BLOCKING, BLOCKING };

struct qplink_context {
	pthread_mutex_t lock;
	bool inherited; /* this is a forked child's copy */
	bool closing;
	bool drive_client;		    /* QPLINK_OPEN_DRIVE_CLIENT */
	struct qplink_context *prev, *next; /* among the process's contexts, under fork_lock() */

	struct loop loop;
	struct workers *workers;
	struct gate gate;
	struct work *unstarted_work;
	unsigned int work_count; /* from work_queue() until its done() */

	struct handle *handles; /* all of them, oldest first */
	struct handle *by_id;
	struct handle *to_free; /* those that handles_reap() is to free */
	uint64_t last_id;
	struct queued_event *events; /* for the application to take, oldest first */

	/* These belong to the higher layers. */
	struct session *session;
	struct verbs_device *devices;
	struct qp *qps;
	struct loan *loans;
	struct lookup *lookups;
	struct qplink_conn *by_qp, *by_key;
	struct group *incoming_groups; /* by id */
	struct qplink_conn *paused;
	struct device_events *device_events;
	/* The flushes under way after a device's removal. Its events wait until there are none. */
	unsigned int removal_flushes;
	unsigned int host_changes; /* how many notices of devices, routes or settings have come */
};

/*
 * Every public call lies between these two. context_leave() first runs, on the calling thread, the
 * work that the call has queued, and returns @result.
 */
int context_enter(struct qplink_context *context);
int context_leave(struct qplink_context *context, int result);

/* These keep fork() out while a descriptor that a child must close is made or closed. */
void fork_lock(void);
void fork_unlock(void);

#endif
