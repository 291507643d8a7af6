/* SPDX-License-Identifier: BSD-2-Clause */
/* The clients that follow events as they happen. */
#ifndef DAEMON_REPORT_WATCH_H
#define DAEMON_REPORT_WATCH_H

#include "daemon/report/row.h"
#include "daemon/report/report.h"

topic_fn answer_watch;

/* Ends the client's watch with this handle; with NULL, all of them. */
void watch_close(struct report *report, struct client *client, const uint64_t *handle);

/* The client has caught up with its output. */
void watch_resume(struct report *report, struct client *client);

/* Begins a row about an event. Returns false, at once, if nobody watches. */
static inline bool watch_begin(struct report *report, struct row *row, const char *event)
{
	if (!report->watchers)
		return false;
	row_init(row, report, NULL, 0);
	row_text(row, "event", event);
	return true;
}

/* Sends it to the watchers who may see what is this user's. */
void watch_send(struct report *report, const struct row *row, uint32_t uid);
void watch_send_to_all(struct report *report, const struct row *row);

#endif
