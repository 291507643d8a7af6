/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The reports: what the daemon counts and remembers, and its answers to queries (query.h).
 *
 * The daemon owns one struct report, which observes the connection manager. It owns the recent
 * failures, the watchers and the doctor's checkups; the last two end with their client. The
 * observer's calls are on the connect path: while nothing fails and nobody watches, each costs a
 * few loads and stores. Everything runs on the loop's thread.
 */
#ifndef DAEMON_REPORT_REPORT_H
#define DAEMON_REPORT_REPORT_H

#include "daemon/conn/endpoint.h"
#include "daemon/report/metrics.h"
#include "daemon/transport/native/native.h"
#include "daemon/transport/udapl/ucm.h"

struct report {
	struct conn_observer observer;
	struct conn_manager *manager;
	struct native *native;
	const struct ucm *ucm;

	struct metrics metrics;
	struct failure *failures; /* from the oldest to the latest */
	struct watcher *watchers;
	struct checkup *checkups;
	struct list_asker *list_askers;
};

void report_init(struct report *report, struct conn_manager *manager, struct native *native,
		 const struct ucm *ucm);

/* Call it once the clients have left. */
void report_destroy(struct report *report);

/* Tells the watchers that a device has come, changed or gone. */
void report_device(struct report *report, const struct device *device, enum device_change change);

static inline usec_t report_now(const struct report *report)
{
	return loop_now(report->manager->loop);
}

#endif
