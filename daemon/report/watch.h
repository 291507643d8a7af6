/* SPDX-License-Identifier: BSD-2-Clause */
/* The clients that follow events as they happen. */
#ifndef DAEMON_REPORT_WATCH_H
#define DAEMON_REPORT_WATCH_H

#include "daemon/report/row.h"
#include "daemon/report/state.h"

tell_fn tell_watch;

/* Ends the client's watch with this handle; with NULL, all of them. */
void watch_close(struct client *client, const uint64_t *handle);

/* The client has caught up with its output. */
void watch_resume(struct client *client);

/* Begins a row, unless nobody watches. */
static inline bool watch_begin(const struct daemon *daemon, struct row *row, const char *event)
{
	if (!daemon->report->watchers)
		return false;
	row_init(row, NULL, 0);
	row_text(row, "event", event);
	return true;
}

/* Sends it to the watchers who may see what is this user's. */
void watch_send(struct daemon *daemon, const struct row *row, uint32_t uid);
void watch_send_to_all(struct daemon *daemon, const struct row *row);

#endif
