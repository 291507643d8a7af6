/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool of threads for calls that block, such as QP transitions and name lookups.
 *
 * The submitter owns each job. A worker calls its run(), and the thread that watches workers_fd()
 * then calls its done(). The pool has its own lock, so any thread may submit and cancel. Threads
 * start on demand, with all signals blocked.
 *
 * Jobs with the same lane key wait in one queue, their lane. Lanes take turns, and no lane gets
 * more threads than it leaves free, so one submitter's blocked jobs cannot stop another's. Lanes
 * form groups, and the last quarter of the threads is kept for groups that have no job running.
 */
#ifndef LIB_COMMON_WORKERS_H
#define LIB_COMMON_WORKERS_H

#include "proto/base/container.h"

#include <stdbool.h>
#include <stdint.h>

#define WORKERS_MAX 64

/* Lane keys that agree from this bit upwards form a group. */
#define LANE_GROUP_SHIFT 31
#define LANE_GROUP(number) ((uint64_t)(number) << LANE_GROUP_SHIFT)

struct workers;

/* Embed it, zeroed, and keep it alive from submission until done() or a successful cancel. */
struct job {
	void (*run)(struct job *job);  /* on a worker; takes no lock that a submitter may hold */
	void (*done)(struct job *job); /* in workers_complete(); may free or resubmit the job */
	uint64_t lane_key;	       /* any number that names whose work this is */

	/* These belong to the pool from submission until done(). */
	struct lane *lane; /* set while the job is queued */
	struct job *prev, *next;
};

/* Returns NULL, with errno set, on failure. @max_threads is capped at WORKERS_MAX. */
struct workers *workers_new(unsigned int max_threads);

/* Runs and completes every job that is left, then frees the pool. Not for a forked child. */
void workers_free(struct workers *workers);

/*
 * Like workers_free(), but does not wait for jobs that have yet to finish. If there are any, the
 * last worker to exit calls their done(), which must therefore touch nothing but its own job.
 */
void workers_detach(struct workers *workers);

/* Returns a descriptor that is readable when workers_complete() has something to do. */
int workers_fd(const struct workers *workers);

/* Calls done() for the jobs that have run, on the calling thread. Never blocks. */
void workers_complete(struct workers *workers);

/* Never calls done(). If the process cannot start even one worker, the caller runs the job. */
void workers_submit(struct workers *workers, struct job *job);

/* Returns true if the job was still queued: neither run() nor done() will be called. */
bool workers_cancel(struct workers *workers, struct job *job);

#endif
