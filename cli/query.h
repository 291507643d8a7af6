/* SPDX-License-Identifier: BSD-2-Clause */
/* Asks the daemon about a topic, for any command that shows the answer. */
#ifndef CLI_QUERY_H
#define CLI_QUERY_H

#include "cli/output.h"

struct query {
	const char *topic;
	const char *host; /* may be NULL */
	bool stream;	  /* rows come for ever, and a signal is the normal end */

	/* The fields last until this returns. */
	void (*take_row)(const struct field *fields, void *user);
	void *user;
};

/* Returns the exit status, and has reported a failure. Once in a process. */
int query_run(const struct query *query);

#endif
