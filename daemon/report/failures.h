/* SPDX-License-Identifier: BSD-2-Clause */
/* Recent failures. One that repeats is counted, so a storm takes one entry and few log lines. */
#ifndef DAEMON_REPORT_FAILURES_H
#define DAEMON_REPORT_FAILURES_H

#include "daemon/report/report.h"
#include "daemon/report/row.h"

/* So much of a reject's data is kept. */
#define REJECT_DATA_KEPT 128

/* Two failures are the same if all their bytes are. */
struct failure_facts {
	uint32_t uid; /* UID_UNKNOWN: no local user's */
	uint32_t pid;
	char program[PROGRAM_NAME_SIZE];
	char service[QPLINK_SERVICE_MAX + 1];
	char stage[16];
	struct address peer;
	struct fault fault;
	char reject_data[2 * REJECT_DATA_KEPT + sizeof("0x...")];
};

void failure_facts_init(struct failure_facts *facts, const struct refusal *refusal,
			const struct fault *fault);
void failure_describe(struct row *row, const struct failure_facts *facts);

void failures_add(struct report *report, const struct failure_facts *facts, enum log_level level);
void failures_free(struct report *report);

topic_fn answer_failures;

#endif
