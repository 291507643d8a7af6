/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon as a whole: it owns one of each part, and joins them. base/loop.h has the threads. */
#ifndef DAEMON_DAEMON_H
#define DAEMON_DAEMON_H

#include "daemon/config/settings.h"

struct daemon;
struct event_base;

/* Copies the settings. Returns NULL after logging why. */
struct daemon *daemon_start(struct event_base *base, const struct settings *settings);

/*
 * Copies the settings, except those that only a restart can change. Returns false, after logging
 * why, if the old ones stay.
 */
bool daemon_reload(struct daemon *daemon, struct settings *settings);

/* Writes one line about what the daemon holds. */
void daemon_status(const struct daemon *daemon, char *text, size_t size);

/* Says goodbye to the peers and frees everything. Connections are left as they are. */
void daemon_stop(struct daemon *daemon);

#endif
