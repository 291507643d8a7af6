/* SPDX-License-Identifier: BSD-2-Clause */
/* What the reports keep between queries. */
#ifndef DAEMON_REPORT_STATE_H
#define DAEMON_REPORT_STATE_H

#include "daemon/report/failures.h"
#include "daemon/report/metrics.h"

struct report {
	struct metrics metrics;
	struct failure *failures; /* from the oldest to the latest */
	struct watcher *watchers;
	struct checkup *checkups;
};

#endif
