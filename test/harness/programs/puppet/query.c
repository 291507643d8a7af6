// SPDX-License-Identifier: BSD-2-Clause
/* Asks the daemon what the qplink command would, without the cost of a new process. */
#include "puppet.h"

#include <errno.h>

static json_object *row_new(const struct qplink_field *fields, size_t size)
{
	json_object *row = json_object_new_object();

	for (size_t i = 0; i < size; i++) {
		if (fields[i].type == QPLINK_FIELD_TEXT)
			put_text(row, fields[i].key, fields[i].text);
		else
			put_number(row, fields[i].key, (int64_t)fields[i].number);
	}
	return row;
}

COMMAND(query)
{
	json_object *rows = json_object_new_array();
	const struct qplink_field *fields;
	struct qplink_resolve_options options;
	struct qplink_query *query = NULL;
	size_t size;
	int result;

	arg_resolve_options(call, &options);
	result = qplink_query(context, arg_text(call, "topic", ""), arg_text(call, "host", NULL),
			      &options, &query);
	json_object_object_add(call->reply, "rows", rows);
	while (!result && !(result = qplink_query_next(query, &fields, &size, QPLINK_FOREVER)))
		json_object_array_add(rows, row_new(fields, size));
	qplink_query_close(query);
	return result == -ENODATA ? 0 : result;
}

/* Starts `count` watches, and closes each after its first row unless `keep` is set. */
COMMAND(watch)
{
	const struct qplink_field *fields;
	struct qplink_query *query;
	size_t count;
	int result = 0;

	for (int64_t left = arg_number(call, "count", 1); left && !result; left--) {
		result = qplink_query(context, "watch", NULL, NULL, &query);
		if (!result)
			result = qplink_query_next(query, &fields, &count, QPLINK_FOREVER);
		if (!result && !arg_number(call, "keep", 0))
			qplink_query_close(query);
	}
	return result;
}
