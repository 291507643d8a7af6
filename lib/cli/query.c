// SPDX-License-Identifier: BSD-2-Clause
/* Asks the daemon about a topic and hands on its rows, whose keys the daemon chooses. */
#include "lib/cli/query.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/cli/loop.h"
#include "lib/cli/text.h"

#define ROW_TIMEOUT_MS 15000

const struct field *fields_find(const struct field *fields, const char *key)
{
	for (; fields->key; fields++)
		if (strcmp(fields->key, key) == 0)
			return fields;
	return NULL;
}

const char *fields_text(const struct field *fields, const char *key)
{
	const struct field *field = fields_find(fields, key);

	return field && field->type == FIELD_TEXT ? field->text : "";
}

static struct field convert(const struct qplink_field *field)
{
	if (field->type == QPLINK_FIELD_NUMBER)
		return field_number(field->key, field->number);
	if (field->type == QPLINK_FIELD_FLAG)
		return field_flag(field->key, field->number != 0);
	return field_text(field->key, field->text);
}

struct field *fields_from_row(const struct qplink_field *row, size_t count)
{
	struct field *fields = allocated(calloc(count + 1, sizeof(*fields)));

	for (size_t i = 0; i < count; i++)
		fields[i] = convert(&row[i]);
	return fields;
}

static int fail(const struct query *query, enum qplink_reason reason, const char *message)
{
	if (!query->take_failure)
		return output_failure("failed", reason, "%s", message);
	query->take_failure(reason, message, query->user);
	return EXIT_FAILURE;
}

static int fail_as_last_call(const struct query *query)
{
	return fail(query, qplink_last_reason(), qplink_last_message());
}

/* Returns what qplink_query_next() said in place of a row. */
static int take_rows(const struct query *query, struct qplink_query *handle, int64_t *deadline)
{
	const struct qplink_field *row;
	size_t count;
	int error;

	while ((error = qplink_query_next(handle, &row, &count, 0)) == 0) {
		struct field *fields = fields_from_row(row, count);

		query->take_row(fields, query->user);
		free(fields);
		if (*deadline != NEVER)
			*deadline = clock_after_ms(ROW_TIMEOUT_MS);
	}
	return error;
}

static int follow(const struct query *query, struct qplink_context *context,
		  struct qplink_query *handle)
{
	int64_t deadline = query->stream ? NEVER : clock_after_ms(ROW_TIMEOUT_MS);
	struct qplink_event event = { .size = sizeof(event) };
	enum wake wake = WAKE_READY;

	for (; wake == WAKE_READY; wake = loop_wait(deadline)) {
		int error;

		while (qplink_get_event(context, &event, 0) == 0)
			continue; /* they only say that it is worth looking */
		error = take_rows(query, handle, &deadline);
		if (error == -ENODATA)
			return EXIT_SUCCESS;
		if (error != -EAGAIN)
			return fail_as_last_call(query);
		if (!output_flush())
			return EXIT_FAILURE;
	}
	if (wake == WAKE_DEADLINE)
		return fail(query, QPLINK_REASON_TIMED_OUT,
			    "qplinkd does not answer; is it stopped?");
	return query->stream ? EXIT_SUCCESS :
			       output_failure("failed", QPLINK_REASON_CLOSED, "interrupted");
}

struct qplink_context *query_open(const struct query *query)
{
	struct qplink_context *context;

	if (qplink_open(NULL, &context)) {
		fail_as_last_call(query);
		return NULL;
	}
	if (loop_start() && loop_watch_library(context))
		return context;
	qplink_close(context);
	return NULL;
}

int query_ask(struct qplink_context *context, const struct query *query)
{
	const struct qplink_resolve_options options = { .size = sizeof(options),
							.device = query->device };
	struct qplink_query *handle;
	int status;

	if (qplink_query(context, query->topic, query->host, &options, &handle))
		return fail_as_last_call(query);
	status = follow(query, context, handle);
	qplink_query_close(handle);
	return status;
}

int query_run(const struct query *query)
{
	struct qplink_context *context = query_open(query);
	const int status = context ? query_ask(context, query) : EXIT_FAILURE;

	qplink_close(context);
	return status;
}
