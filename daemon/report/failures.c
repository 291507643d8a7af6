// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the recent failures, and logs each without flooding the log. */
#include "daemon/report/failures.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/report/describe.h"
#include "daemon/report/visibility.h"

/* With a share each, neither one user nor callers from outside can push out all the others'. */
#define FAILURES_MAX 512
#define FAILURES_PER_USER 64

#define LOG_AGAIN_AFTER (LOG_WINDOW_SECONDS * SECOND)

struct failure {
	struct failure_facts facts;
	uint64_t count;
	uint64_t log_at_count;
	usec_t first_at, last_at, logged_at;
	UT_hash_handle by_facts;
};

/* Text stays text, less any padding; anything else is shown in hex. */
static void show_reject_data(char *shown, size_t room, struct bytes data)
{
	char text[REJECT_DATA_KEPT + 1] = "";
	size_t size = data.size, kept, length;

	while (size && !data.data[size - 1])
		size--;
	kept = MIN(size, REJECT_DATA_KEPT);
	while (kept && kept < size && utf8_is_continuation((char)data.data[kept]))
		kept--;
	if (kept)
		memcpy(text, data.data, kept);
	text_make_printable(text);
	if (kept && strlen(text) == kept && !memcmp(text, data.data, kept)) {
		snprintf(shown, room, "%s%s", text, kept < size ? "..." : "");
	} else if (size) {
		/* Zeros at the end may be part of a number, so some of them stay. */
		kept = MIN(MIN(data.size, roundup(size, sizeof(uint32_t))), REJECT_DATA_KEPT);
		length = (size_t)snprintf(shown, room, "0x");
		for (size_t i = 0; i < kept; i++)
			length += (size_t)snprintf(shown + length, room - length, "%02x",
						   data.data[i]);
		snprintf(shown + length, room - length, "%s", kept < size ? "..." : "");
	}
}

void failure_facts_init(struct failure_facts *facts, const struct refusal *refusal,
			const struct fault *fault)
{
	const struct client *client = refusal->client;

	memset(facts, 0, sizeof(*facts));
	facts->uid = client ? client->uid : UID_UNKNOWN;
	if (client) {
		facts->pid = client->process.pid;
		memcpy(facts->program, client->program, sizeof(facts->program));
	}
	if (refusal->peer)
		facts->peer = *refusal->peer;
	snprintf(facts->service, sizeof(facts->service), "%s", refusal->service ?: "");
	snprintf(facts->stage, sizeof(facts->stage), "%s", refusal->stage);
	fault_set(&facts->fault, fault->reason, "%s", fault->text);
	show_reject_data(facts->reject_data, sizeof(facts->reject_data), refusal->reject_data);
}

void failure_describe(struct row *row, const struct failure_facts *facts)
{
	if (facts->uid != UID_UNKNOWN) {
		row_number(row, "pid", facts->pid);
		if (facts->program[0])
			row_text(row, "process", facts->program);
		row_number(row, "uid", facts->uid);
	}
	if (facts->service[0])
		row_text(row, "service", facts->service);
	if (facts->peer.kind != ADDRESS_NONE)
		row_text(row, "peer", address_text(&facts->peer).text);
	row_text(row, "stage", facts->stage);
	row_text(row, "reason", reason_name(facts->fault.reason));
	if (facts->reject_data[0])
		row_text(row, "reject_data", facts->reject_data);
	row_text(row, "message", facts->fault.text);
}

static void forget(struct report *report, struct failure *failure)
{
	table_remove(report->failures, by_facts, failure);
	free(failure);
}

static void make_room(struct report *report, uint32_t uid)
{
	struct failure *failure, *next, *oldest = NULL;
	unsigned int owned = 0;

	HASH_ITER(by_facts, report->failures, failure, next)
		if (failure->facts.uid == uid && !owned++)
			oldest = failure;
	if (owned >= FAILURES_PER_USER)
		forget(report, oldest);
	else if (HASH_CNT(by_facts, report->failures) >= FAILURES_MAX)
		forget(report, report->failures);
}

/* The log gets the 1st, 10th, 100th and so on, and any that comes well after the last line. */
static void log_failure(struct failure *failure, enum log_level level)
{
	const struct failure_facts *facts = &failure->facts;
	char who[32] = "", times[48] = "";

	if (failure->count == failure->log_at_count)
		failure->log_at_count *= 10;
	else if (failure->last_at < failure->logged_at + LOG_AGAIN_AFTER)
		return;
	failure->logged_at = failure->last_at;
	if (facts->uid != UID_UNKNOWN)
		snprintf(who, sizeof(who), "process %u: ", facts->pid);
	if (failure->count > 1)
		snprintf(times, sizeof(times), " (%" PRIu64 " times so far)", failure->count);
	log_at(level, "%s%s%s", who, facts->fault.text, times);
}

void failures_add(struct report *report, const struct failure_facts *facts, enum log_level level)
{
	struct failure *failure = table_find(report->failures, by_facts, facts);

	if (failure) {
		table_remove(report->failures, by_facts, failure);
	} else {
		make_room(report, facts->uid);
		failure = calloc(1, sizeof(*failure));
		if (!failure)
			return;
		memcpy(&failure->facts, facts, sizeof(*facts));
		failure->first_at = report_now(report);
		failure->log_at_count = 1;
	}
	failure->count++;
	failure->last_at = report_now(report);
	log_failure(failure, level);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the head replaces it */
	if (!table_add(report->failures, by_facts, facts, failure))
		free(failure);
}

void failures_free(struct report *report)
{
	struct failure *all = report->failures, *failure, *next;

	HASH_CLEAR(by_facts, report->failures);
	HASH_ITER(by_facts, all, failure, next)
		free(failure);
}

int answer_failures(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct report *report = row->report;
	const struct failure *failure, *next;

	HASH_ITER(by_facts, report->failures, failure, next) {
		if (!client_may_see(row->client, failure->facts.uid))
			continue;
		row_number(row, "age_ms", age_ms(report, failure->last_at));
		row_number(row, "first_ms", age_ms(report, failure->first_at));
		row_number(row, "count", failure->count);
		failure_describe(row, &failure->facts);
		row_send(row);
	}
	return 0;
}
