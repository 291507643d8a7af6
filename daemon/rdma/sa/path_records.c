// SPDX-License-Identifier: BSD-2-Clause
/* Keeps a port's path records, and has a worker ask for those that are missing. */
#include "daemon/rdma/sa/path_records.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/rdma/port.h"
#include "proto/base/table.h"

#define BATCH_MAX 32
#define ENTRIES_MAX 65536
#define DEFAULT_PARTITION 0x7fff

/* No event tells of new routes, so even a good answer has to be asked for again. */
#define ANSWER_LIFE (300 * SECOND)
#define FAILURE_LIFE (5 * SECOND)

struct record_entry {
	struct path_question question;
	struct path_answer answer;
	usec_t expires_at; /* NEVER until it has been answered */
	struct record_wait *waits;
	struct record_entry *prev, *next; /* among the unasked */
	UT_hash_handle by_question;
};

/* One query. Its worker touches nothing but the last group of fields. */
struct batch {
	struct job job;
	struct record_entry *entries[BATCH_MAX];
	bool is_outdated; /* the subnet changed meanwhile, so its answers are used only once */

	struct sa_address sa;
	struct path_question questions[BATCH_MAX];
	struct path_answer answers[BATCH_MAX];
	size_t count; /* 0 unless a worker has it */
	int error;
};

struct path_records {
	struct port *port; /* NULL once it has gone; this then lasts until the batch returns */
	struct record_entry *entries; /* the oldest first */
	struct record_entry *unasked;
	struct batch batch;
	uint64_t asked;
	int error;
	usec_t silent_until; /* until then nobody is made to wait for an SA that did not answer */
};

static usec_t now_at(const struct path_records *records)
{
	return loop_now(device_loop(records->port->device));
}

void path_record_cancel(struct record_wait *wait)
{
	if (wait->entry)
		DL_DELETE(wait->entry->waits, wait);
	wait->entry = NULL;
}

static void entry_free(struct path_records *records, struct record_entry *entry)
{
	while (entry->waits)
		path_record_cancel(entry->waits);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the head replaces it */
	table_remove(records->entries, by_question, entry);
	free(entry);
}

/* A callback may ask again, and so free the entry, which is why the waits leave it first. */
static void entry_answer(struct record_entry *entry, struct path_answer answer, usec_t expires_at)
{
	struct record_entry leaving = { .waits = entry->waits };
	struct record_wait *wait;

	*entry = (struct record_entry){ .question = entry->question,
					.answer = answer,
					.expires_at = expires_at,
					.by_question = entry->by_question };
	DL_FOREACH(leaving.waits, wait)
		wait->entry = &leaving;
	while ((wait = leaving.waits)) {
		path_record_cancel(wait);
		wait->answered(wait, &answer);
	}
}

static void batch_run(struct job *job)
{
	struct batch *batch = container_of(job, struct batch, job);

	batch->error = sa_query_paths(&batch->sa, batch->questions, batch->answers, batch->count);
}

static void note_outcome(struct path_records *records)
{
	const struct batch *batch = &records->batch;
	const struct port *port = records->port;
	int error = batch->error ?: ETIMEDOUT;

	for (size_t i = 0; i < batch->count; i++)
		if (batch->answers[i].verdict != PATH_UNANSWERED)
			error = 0;
	if (error && error != records->error)
		log_warn("%s port %u gets no path records (%s), so its paths are a guess",
			 port->device->name, port->number, strerror(error));
	records->error = error;
	if (error && !batch->is_outdated)
		records->silent_until = now_at(records) + FAILURE_LIFE;
}

static void ask_next(struct path_records *records);

static void batch_done(struct job *job)
{
	struct path_records *records = container_of(job, struct path_records, batch.job);
	struct batch *batch = &records->batch;

	if (!records->port) {
		free(records);
		return;
	}
	note_outcome(records);
	for (size_t i = 0; i < batch->count; i++) {
		const usec_t life =
			batch->answers[i].verdict == PATH_FOUND ? ANSWER_LIFE : FAILURE_LIFE;

		entry_answer(batch->entries[i], batch->answers[i],
			     batch->is_outdated ? 0 : now_at(records) + life);
	}
	while (records->unasked && now_at(records) < records->silent_until) {
		struct record_entry *entry = records->unasked;

		DL_DELETE(records->unasked, entry);
		entry_answer(entry, (struct path_answer){ PATH_UNANSWERED }, 0);
	}
	batch->count = 0;
	ask_next(records);
}

static struct sa_address sa_address_of(const struct port *port)
{
	struct sa_address sa = {
		.port_num = port->number,
		.lid = port->sm_lid,
		.sl = port->sm_sl,
		.needs_grh = port->flags & PORT_NEEDS_GRH,
	};
	struct fault ignored; /* index 0 is then the best guess */

	memcpy(sa.device, port->device->name, sizeof(sa.device));
	port_find_pkey(port, DEFAULT_PARTITION, &sa.pkey_index, &ignored);
	return sa;
}

static void ask_next(struct path_records *records)
{
	struct batch *batch = &records->batch;

	if (batch->count || !records->unasked)
		return;
	*batch = (struct batch){ .job = { batch_run, batch_done, LANE_PATH_RECORDS },
				 .sa = sa_address_of(records->port) };
	while (records->unasked && batch->count < BATCH_MAX) {
		struct record_entry *entry = records->unasked;

		DL_DELETE(records->unasked, entry);
		batch->questions[batch->count] = entry->question;
		batch->entries[batch->count++] = entry;
	}
	records->asked += batch->count;
	workers_submit(device_loop(records->port->device)->workers, &batch->job);
}

/* Returns the entry, answered or not, or NULL if the question is not to be asked now. */
static struct record_entry *entry_for(struct path_records *records,
				      const struct path_question *question)
{
	struct record_entry *entry = table_find(records->entries, by_question, question);

	if (entry && entry->expires_at > now_at(records))
		return entry;
	if (now_at(records) < records->silent_until)
		return NULL;
	if (!entry && HASH_CNT(by_question, records->entries) >= ENTRIES_MAX)
		entry = records->entries;
	if (entry && entry->expires_at == NEVER)
		return NULL;
	if (entry)
		entry_free(records, entry);
	entry = malloc(sizeof(*entry));
	if (!entry)
		return NULL;
	*entry = (struct record_entry){ .question = *question, .expires_at = NEVER };
	if (!table_add(records->entries, by_question, question, entry)) {
		free(entry);
		return NULL;
	}
	DL_APPEND(records->unasked, entry);
	return entry;
}

void path_record_ask(struct port *port, const struct path_question *question,
		     struct record_wait *wait)
{
	struct path_answer answer = { PATH_UNANSWERED };
	struct record_entry *entry = NULL;

	if (!port->records && !port->device->removed)
		port->records = calloc(1, sizeof(*port->records));
	if (port->records) {
		port->records->port = port;
		entry = entry_for(port->records, question);
	}
	if (entry && entry->expires_at == NEVER) {
		wait->entry = entry;
		DL_APPEND(entry->waits, wait);
		ask_next(port->records);
		return;
	}
	if (entry)
		answer = entry->answer;
	wait->answered(wait, &answer);
}

int path_records_error(const struct port *port)
{
	return port->records ? port->records->error : 0;
}

uint64_t path_records_asked(const struct port *port)
{
	return port->records ? port->records->asked : 0;
}

void path_records_forget(struct port *port)
{
	struct path_records *records = port->records;
	struct record_entry *entry, *next;

	if (!records)
		return;
	records->silent_until = 0;
	records->batch.is_outdated = true;
	HASH_ITER(by_question, records->entries, entry, next)
		if (entry->expires_at != NEVER)
			entry->expires_at = 0;
}

void path_records_close(struct port *port)
{
	struct path_records *records = port->records;
	struct record_entry *entry, *next;

	if (!records)
		return;
	HASH_ITER(by_question, records->entries, entry, next)
		entry_free(records, entry);
	port->records = NULL;
	records->port = NULL;
	if (!records->batch.count)
		free(records);
}
