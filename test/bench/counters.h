/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Counts the whole machine's wake-ups, system calls and packets. It needs root, one CPU and rxe0.
 */
#ifndef TEST_BENCH_COUNTERS_H
#define TEST_BENCH_COUNTERS_H

/* Counting slows everything down, so the times of such a run mean nothing. */
void counters_start(void);

/* Prints a JSON line with the counts for each of so many connections. */
void counters_report(int connections);

#endif
