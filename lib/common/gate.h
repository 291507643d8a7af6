/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps a dead neighbour from filling the workers.
 *
 * On RoCE, RTR waits for the neighbour's address. So only one job at a time goes to a
 * destination that has not answered lately; the rest share its failure or are let go together.
 *
 * A gate has no lock: call it, and workers_complete(), from one thread or under one lock.
 */
#ifndef LIB_COMMON_GATE_H
#define LIB_COMMON_GATE_H

#include "lib/common/clock.h"
#include "lib/common/workers.h"
#include "proto/base/address.h"

struct gate_key {
	uint64_t lane_key; /* as in struct job */
	uint8_t source[GID_SIZE];
	uint8_t destination[GID_SIZE];
};

/* Embed it, zeroed, and keep it alive from submission until done() or a successful cancel. */
struct gate_job {
	/* On a worker. Returns 0 or a positive errno. */
	int (*run)(struct gate_job *job);
	/* In workers_complete(). Gets run()'s result, or another job's if run() was not called. */
	void (*done)(struct gate_job *job, int error);

	/* Private. */
	struct job job;
	struct gate *gate;
	struct gate_entry *entry;
	struct gate_job *prev, *next;
	int error;
	enum { GATE_JOB_IDLE, GATE_JOB_HELD, GATE_JOB_PASSED, GATE_JOB_FAILED } state;
};

/* Set @workers and @clock, and zero the rest. The gate reads no clock but this one. */
struct gate {
	struct workers *workers;
	clock_fn *clock;
	struct gate_entry *entries;
	usec_t swept_at;
};

/* Frees what the gate remembers. No job may be left: call it after workers_free(). */
void gate_clear(struct gate *gate);

/* Cannot fail, and never calls done(). */
void gate_submit(struct gate *gate, struct gate_job *job, const struct gate_key *key);

/* Whether the destination has answered lately, so that RTR is not expected to wait for it. */
bool gate_is_open(const struct gate *gate, const struct gate_key *key);

/* Returns true if the job had not started: neither run() nor done() will be called. */
bool gate_cancel(struct gate_job *job);

#endif
