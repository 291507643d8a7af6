/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A pool of threads for calls that block.
 *
 * Threads start on demand, with all signals blocked. Quick jobs run back to back on one
 * thread and complete in batches; jobs that sleep spread over many. Owners take turns, and
 * none gets more threads than it leaves free. The last quarter of the threads is kept for groups
 * of owners that have none. Any thread may submit and cancel.
 */
#ifndef LIB_COMMON_WORKERS_H
#define LIB_COMMON_WORKERS_H

#include "proto/base/container.h"

#include <stdbool.h>
#include <stdint.h>

#define WORKERS_MAX 64

/* Owners that agree from this bit upwards form a group. */
#define LANE_GROUP_SHIFT 31
#define LANE_GROUP(number) ((uint64_t)(number) << LANE_GROUP_SHIFT)

struct workers;

/* Embed it, zeroed, and keep it alive from submission until done() or a successful cancel. */
struct job {
	void (*run)(struct job *job);  /* on a worker; takes no lock that a submitter may hold */
	void (*done)(struct job *job); /* in workers_complete(); may free or resubmit the job */
	uint64_t lane_key;	       /* any number that names whose work this is */

	/* Private. */
	struct lane *lane; /* set while the job is queued */
	bool watched;	   /* to see whether it sleeps */
	struct job *prev, *next;
};

/* Returns NULL, with errno set, on failure. @max_threads is capped at WORKERS_MAX. */
struct workers *workers_new(unsigned int max_threads);

/* Runs and completes every job that is left, then frees the pool. Not for a forked child. */
void workers_free(struct workers *workers);

/* Readable when workers_complete() has something to do. */
int workers_fd(const struct workers *workers);

/* Calls done() for the jobs that have run, on the calling thread. Never blocks. */
void workers_complete(struct workers *workers);

/* Never calls done(). If not even one thread can be started, the caller runs the job. */
void workers_submit(struct workers *workers, struct job *job);

/*
 * For a job that never waits long. With one CPU, and unless such jobs are seen to sleep, a
 * worker would only delay it: then this calls run() and done() itself, under whatever lock the
 * caller holds.
 */
void workers_submit_brief(struct workers *workers, struct job *job);

/* True if the job was still queued: neither run() nor done() will be called. */
bool workers_cancel(struct workers *workers, struct job *job);

#endif
