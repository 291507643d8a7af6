/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the daemon about a topic, for any command that shows the answer. */
#ifndef LIB_CLI_QUERY_H
#define LIB_CLI_QUERY_H

#include <qplink.h>

#include "lib/cli/output.h"

struct query {
	const char *topic;
	const char *host;   /* may be NULL */
	const char *device; /* may be NULL */
	bool stream;	    /* rows come for ever, and a signal is the normal end */

	/* The fields last until this returns. */
	void (*take_row)(const struct field *fields, void *user);
	/* Optional: reports a failure of the query, in place of the usual "failed" event. */
	void (*take_failure)(enum qplink_reason reason, const char *message, void *user);
	void *user;
};

/* The caller frees the result, whose text stays the row's. */
struct field *fields_from_row(const struct qplink_field *row, size_t count);

/* NULL if the row has no such key. */
const struct field *fields_find(const struct field *fields, const char *key);

/* Empty unless the row has text under this key. */
const char *fields_text(const struct field *fields, const char *key);

/* Returns the exit status, and has reported a failure. Once in a process. */
int query_run(const struct query *query);

/* The same in two steps, for several queries. The first returns NULL after reporting a failure. */
struct qplink_context *query_open(const struct query *query);
int query_ask(struct qplink_context *context, const struct query *query);

#endif
