/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state machine of one path: when to send it a CHECK, and what the answers or their absence
 * mean. It is pure: time is passed in and actions come out. The engine keeps one in each path.
 *
 *   unchecked --- an answer ---> working <--- an answer ---.
 *       |                           |                      |
 *       '--- a round unanswered ----'------------------> dead
 *
 * A round is a quick series of CHECKs, which the first answer ends. A working path gets a new round
 * at each heartbeat, and a dead one a single CHECK.
 */
#ifndef PROTO_ENGINE_PATH_TRIAL_H
#define PROTO_ENGINE_PATH_TRIAL_H

#include <stdbool.h>

#include "proto/base/timing.h"
#include <qplink/types.h>

struct path_trial {
	enum qplink_path_state state;
	bool must_prove;    /* it has not answered since trial_restart() */
	uint8_t unanswered; /* CHECKs in this round; one more than a whole round once that has
			       failed */
	usec_t round_began_at;
	usec_t doubted_at; /* when half of the round had gone unanswered */
	usec_t decided_at; /* when the last round ended, either way */
	usec_t round_trip; /* how long the last round took to be answered */
	usec_t check_at;
};

/* What else is known of the peer, which tells a dead path from an absent daemon. */
struct trial_evidence {
	usec_t daemon_heard_at; /* by any way */
	usec_t host_heard_at;	/* its kernel counts too */
	bool daemon_is_away;
};

/* Call it at trial->check_at, and send a CHECK. Returns true if a round has just failed. */
bool trial_step(struct path_trial *trial, const struct trial_evidence *evidence,
		const struct timing *timing, usec_t now);

void trial_answered(struct path_trial *trial, const struct timing *timing, usec_t now);

/* Ends the round without waiting, for a path that is known to be dead. */
void trial_fail(struct path_trial *trial, const struct timing *timing, usec_t now);

/* Puts the next CHECK off for a heartbeat. */
void trial_postpone(struct path_trial *trial, const struct timing *timing, usec_t now);

/*
 * Has a new round begin at the next step. Until that ends, the path keeps its state but is not
 * usable.
 */
void trial_restart(struct path_trial *trial);

/* Whether the path works, and no answer is overdue. */
bool trial_is_usable(const struct path_trial *trial);

/* Whether the path is dead, and no round is trying it again. */
bool trial_has_failed(const struct path_trial *trial);

/* Whether an answer is overdue in a round that goes on. */
bool trial_is_in_doubt(const struct path_trial *trial);

/* Whether an answer to a peer's CHECK should ask too, which saves the path's own next round. */
bool trial_wants_answer(const struct path_trial *trial, const struct timing *timing, usec_t now);

#endif
