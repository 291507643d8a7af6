/* SPDX-License-Identifier: BSD-2-Clause */
/* Counts of handshakes and failures, and how long the stages take. */
#ifndef DAEMON_REPORT_METRICS_H
#define DAEMON_REPORT_METRICS_H

#include "daemon/report/row.h"
#include "proto/engine/handshake.h"

#define HISTOGRAM_BOUNDS 17

struct histogram {
	uint64_t counts[HISTOGRAM_BOUNDS + 1]; /* not cumulative; the last has no bound */
	usec_t sum;
};

struct metrics {
	uint64_t failures[REASON_COUNT + 1]; /* the last: reasons from a later release */
	struct histogram stages[HS_READY];
	/* The acceptor's, then the caller's. */
	uint64_t begun[2];
	struct histogram whole[2];

	/* See series.h. */
	struct series *series;
	struct service_label *labels;
};

void histogram_add(struct histogram *histogram, usec_t duration);

/* @counts has one for each reason, and a last for those of later releases. */
void count_failure(uint64_t counts[REASON_COUNT + 1], enum qplink_reason reason);

/*
 * Every row has a "metric". One with a "type" and a "help" opens a family. The others are its
 * samples, with a "value", or a "value_us" that stands for seconds; their other keys are labels.
 */
topic_fn answer_metrics;

#endif
