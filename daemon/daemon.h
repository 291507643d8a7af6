/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon as a whole. All of it runs on the event loop's thread, except the workers' jobs.
 *
 * Callbacks only change state and gather output. Once every callback of a pass has run, the
 * engine runs and the output is written, so whatever happens together travels together.
 */
#ifndef DAEMON_DAEMON_H
#define DAEMON_DAEMON_H

#include <errno.h>
#include <event2/event.h>

#include "daemon/base/loop.h"
#include "daemon/config/settings.h"
#include "daemon/rdma/path/path.h"
#include "proto/engine/engine.h"

struct daemon {
	struct event_base *base;
	const struct settings *settings;
	struct engine engine;
	struct loop loop;
	struct devices *devices;
	struct mover *mover;

	struct security *security;
	struct clients *clients;
	struct user *users;
	struct service *services;
	struct recovery *recovery;
	struct report *report;
	struct stream *unflushed_streams;
	struct tcp *tcp;
	struct ud *ud;
	struct scm *scm;
	struct ucm *ucm;

	usec_t started_at;
};

/* Returns NULL after logging why. The settings must last until a reload or the end. */
struct daemon *daemon_start(struct event_base *base, const struct settings *settings);

/* On 0 the old settings are no longer used; else the new ones are not. */
int daemon_reload(struct daemon *daemon, const struct settings *settings);

/* One line about what the daemon holds. */
void daemon_status(const struct daemon *daemon, char *text, size_t size);

/* Says goodbye to the peers and frees everything. Connections are left as they are. */
void daemon_stop(struct daemon *daemon);

/* The time of this pass. Asking for it also schedules the end-of-pass work. */
static inline usec_t daemon_now(struct daemon *daemon)
{
	return loop_now(&daemon->loop);
}

static inline void daemon_wake(struct daemon *daemon)
{
	(void)daemon_now(daemon);
}

static inline struct daemon *daemon_of(const struct peer *peer)
{
	return container_of(peer->engine, struct daemon, engine);
}

static inline struct path_view daemon_view(const struct daemon *daemon)
{
	return path_view(daemon->devices, daemon->settings->network.device,
			 &daemon->settings->network.subnet);
}

/* How many connections are between their request and being ready. */
uint32_t count_handshakes(const uint32_t states[HS_GONE + 1]);

#endif
