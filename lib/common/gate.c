// SPDX-License-Identifier: BSD-2-Clause
/* Holds jobs back until their destination is known to answer. */
#include "lib/common/gate.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/base/table.h"

/* The kernel trusts a neighbour's answer for at least 15 s by default. */
#define TRUST_TIME (10 * SECOND)

/* One destination. */
struct gate_entry {
	struct gate_key key;
	usec_t trusted_until;
	struct gate_job *held;	 /* waiting for another job's result */
	struct gate_job *passed; /* with the workers */
	UT_hash_handle hh;
};

static bool is_unreachable(int error)
{
	return error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH;
}

/* Frees the entries that have no job and are no longer trusted. */
static void sweep(struct gate *gate, usec_t now)
{
	struct gate_entry *entry, *next;

	gate->swept_at = now;
	HASH_ITER(hh, gate->entries, entry, next) {
		if (entry->held || entry->passed || entry->trusted_until > now)
			continue;
		HASH_DEL(gate->entries, entry); /* NOLINT(clang-analyzer-unix.Malloc) */
		free(entry);
	}
}

static struct gate_entry *entry_for(struct gate *gate, const struct gate_key *key)
{
	struct gate_entry *entry = table_find(gate->entries, hh, key);
	usec_t now;

	if (entry)
		return entry;
	now = gate->clock();
	if (now - gate->swept_at > TRUST_TIME)
		sweep(gate, now);
	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return NULL;
	entry->key = *key;
	if (table_add(gate->entries, hh, key, entry))
		return entry;
	free(entry);
	return NULL;
}

/* Lets every held job go if the destination is trusted, or else one to find out. */
static void admit(struct gate *gate, struct gate_entry *entry)
{
	bool trusted = entry->held && entry->trusted_until > gate->clock();

	while (entry->held && (trusted || !entry->passed)) {
		struct gate_job *job = entry->held;

		DL_DELETE(entry->held, job);
		DL_APPEND(entry->passed, job);
		job->state = GATE_JOB_PASSED;
		workers_submit(gate->workers, &job->job);
	}
}

static void leave_entry(struct gate_job *job)
{
	if (job->state == GATE_JOB_HELD)
		DL_DELETE(job->entry->held, job);
	else if (job->entry)
		DL_DELETE(job->entry->passed, job);
	job->entry = NULL;
	job->state = GATE_JOB_IDLE;
}

/* The workers deliver the error, so that no done() runs while the lists are being walked. */
static void fail_held_job(struct gate_job *job, int error)
{
	leave_entry(job);
	job->state = GATE_JOB_FAILED;
	job->error = error;
	workers_submit(job->gate->workers, &job->job);
}

/* Fails every job to this destination that has not started. */
static void share_failure(struct gate *gate, struct gate_entry *entry, int error)
{
	struct gate_job *job, *next;

	entry->trusted_until = 0;
	DL_FOREACH_SAFE(entry->passed, job, next) {
		if (workers_cancel(gate->workers, &job->job))
			fail_held_job(job, error);
	}
	DL_FOREACH_SAFE(entry->held, job, next) {
		fail_held_job(job, error);
	}
}

static void job_run(struct job *work)
{
	struct gate_job *job = container_of(work, struct gate_job, job);

	if (!job->error)
		job->error = job->run(job);
}

static void job_done(struct job *work)
{
	struct gate_job *job = container_of(work, struct gate_job, job);
	struct gate_entry *entry = job->entry;

	leave_entry(job);
	if (entry) {
		if (!job->error)
			entry->trusted_until = job->gate->clock() + TRUST_TIME;
		else if (is_unreachable(job->error))
			share_failure(job->gate, entry, job->error);
		admit(job->gate, entry);
	}
	job->done(job, job->error);
}

void gate_submit(struct gate *gate, struct gate_job *job, const struct gate_key *key)
{
	job->job = (struct job){ .run = job_run, .done = job_done, .lane_key = key->lane_key };
	job->gate = gate;
	job->error = 0;
	job->entry = entry_for(gate, key);
	if (job->entry) {
		job->state = GATE_JOB_HELD;
		DL_APPEND(job->entry->held, job);
		admit(gate, job->entry);
	} else {
		/* Without memory for an entry, the job runs at once rather than fail. */
		job->state = GATE_JOB_PASSED;
		workers_submit(gate->workers, &job->job);
	}
}

bool gate_is_open(const struct gate *gate, const struct gate_key *key)
{
	const struct gate_entry *entry = table_find(gate->entries, hh, key);

	return entry && entry->trusted_until > gate->clock();
}

bool gate_cancel(struct gate_job *job)
{
	struct gate_entry *entry = job->entry;

	if (job->state == GATE_JOB_IDLE)
		return false;
	if (job->state != GATE_JOB_HELD && !workers_cancel(job->gate->workers, &job->job))
		return false;
	leave_entry(job);
	if (entry)
		admit(job->gate, entry);
	return true;
}

void gate_clear(struct gate *gate)
{
	sweep(gate, NEVER);
	gate->swept_at = 0;
}
