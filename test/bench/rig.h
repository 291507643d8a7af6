/* SPDX-License-Identifier: BSD-2-Clause */
/* What the yardsticks share, so that each does the same work as `qplink bench`. */
#ifndef TEST_BENCH_RIG_H
#define TEST_BENCH_RIG_H

#include <err.h>
#include <infiniband/verbs.h>

#define READ_DEPTH 16

#define must(condition)                           \
	do {                                      \
		if (!(condition))                 \
			err(1, "%s", #condition); \
	} while (0)

/* The smallest RC QPs, on one PD, CQ and SRQ. */
struct rig {
	struct ibv_pd *pd;
	struct ibv_qp_init_attr shape;
};

void rig_open(struct rig *rig, struct ibv_context *verbs);

/* Makes @count QPs of that shape, in INIT. */
struct ibv_qp **rig_make_qps(const struct rig *rig, int count);

double now_ms(void);

/* Gives the time. If $BENCH_COUNT is set, it also starts the counters that report() prints. */
double start_clock(void);

int count_argument(const char *text);

/*
 * Runs a process for each of a job's ranks, and reports the time from when all have returned from
 * @prepare until all have returned from @connect.
 */
void time_ranks(int ranks, void (*prepare)(int rank, int ranks),
		void (*connect)(int rank, int ranks));

/* Prints the JSON line of `qplink bench`. Sorts @each_ms. */
void report(int count, double total_ms, double *each_ms);

#endif
