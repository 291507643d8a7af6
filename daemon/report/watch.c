// SPDX-License-Identifier: BSD-2-Clause
/* The clients that follow events as they happen. */
#include "daemon/report/watch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/report/visibility.h"

/* Every event is copied to every watcher, so one user's must not slow the others' handshakes. */
#define WATCHERS_PER_USER 16

/* A watcher with more output unread than this misses events. It allows for a burst. */
#define BACKLOG_MAX ((size_t)256 << 10)

struct watcher {
	struct client *client;
	uint64_t handle;
	uint64_t missed; /* once it misses a row, it misses all until it has caught up */
	struct watcher *next;
};

int answer_watch(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct report *report = row->report;
	struct watcher *watcher;
	unsigned int owned = 0;

	LL_FOREACH(report->watchers, watcher)
		owned += watcher->client->uid == row->client->uid;
	if (owned >= WATCHERS_PER_USER)
		return fault_set(fault, QPLINK_REASON_QUOTA,
				 "uid %u is watching %d times already, which is the most",
				 row->client->uid, WATCHERS_PER_USER);
	watcher = malloc(sizeof(*watcher));
	if (!watcher)
		return fault_no_memory(fault);
	*watcher = (struct watcher){ .client = row->client, .handle = row->handle };
	LL_PREPEND(report->watchers, watcher);
	row_text(row, "event", "watching");
	row_send(row);
	return TOPIC_CONTINUES;
}

void watch_close(struct report *report, struct client *client, const uint64_t *handle)
{
	struct watcher **link = &report->watchers;

	while (*link) {
		struct watcher *watcher = *link;

		if (watcher->client == client && (!handle || watcher->handle == *handle)) {
			*link = watcher->next;
			free(watcher);
		} else {
			link = &watcher->next;
		}
	}
}

void watch_resume(struct report *report, struct client *client)
{
	struct watcher *watcher;
	struct row row;

	LL_FOREACH(report->watchers, watcher) {
		if (watcher->client != client || !watcher->missed)
			continue;
		row_init(&row, report, client, watcher->handle);
		row_text(&row, "event", "missed");
		row_number(&row, "count", watcher->missed);
		row_send(&row);
		watcher->missed = 0;
	}
}

static void offer(struct watcher *watcher, const struct row *row)
{
	struct client *client = watcher->client;
	const size_t most = MIN(BACKLOG_MAX, client->clients->settings->limits.output / 2);

	if (watcher->missed || client->backlog_size > most)
		watcher->missed++;
	else
		row_send_to(row, client, watcher->handle);
}

void watch_send(struct report *report, const struct row *row, uint32_t uid)
{
	struct watcher *watcher;

	LL_FOREACH(report->watchers, watcher)
		if (client_may_see(watcher->client, uid))
			offer(watcher, row);
}

void watch_send_to_all(struct report *report, const struct row *row)
{
	struct watcher *watcher;

	LL_FOREACH(report->watchers, watcher)
		offer(watcher, row);
}
