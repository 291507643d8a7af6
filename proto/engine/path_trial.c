// SPDX-License-Identifier: BSD-2-Clause
/* The per-path state machine: rounds of CHECKs, and the verdict on their silence. */
#include "proto/engine/path_trial.h"

#include <sys/param.h>

/* With the default timers, a round outlasts an ARP request that has to be repeated. */
#define ROUND 12

/* From here on a round goes on only if the silence is the path's own. */
#define HALF_ROUND (ROUND / 2)

/* One lost datagram does not put a path in doubt. */
#define OVERDUE 3

static usec_t heartbeat(const struct timing *timing)
{
	return timing->peer_timeout / 5;
}

/*
 * A stopped or frozen daemon answers no CHECK either, and that says nothing of the path. So its
 * daemon must have been heard some other way, or its whole host must have fallen silent.
 */
static bool is_path_to_blame(const struct path_trial *trial, const struct trial_evidence *evidence)
{
	if (evidence->daemon_is_away)
		return false;
	return evidence->daemon_heard_at >= trial->doubted_at ||
	       (trial->state == QPLINK_PATH_WORKING &&
		evidence->host_heard_at <= trial->round_began_at);
}

void trial_postpone(struct path_trial *trial, const struct timing *timing, usec_t now)
{
	trial->check_at = now + heartbeat(timing);
}

void trial_fail(struct path_trial *trial, const struct timing *timing, usec_t now)
{
	trial->state = QPLINK_PATH_DEAD;
	trial->unanswered = ROUND + 1;
	trial->decided_at = now;
	trial_postpone(trial, timing, now);
}

bool trial_step(struct path_trial *trial, const struct trial_evidence *evidence,
		const struct timing *timing, usec_t now)
{
	usec_t gap = timing->retry_initial;

	if (trial_has_failed(trial)) {
		gap = heartbeat(timing);
	} else if (trial->unanswered >= HALF_ROUND && !is_path_to_blame(trial, evidence)) {
		gap = evidence->daemon_is_away ? heartbeat(timing) : timing->redial;
	} else if (trial->unanswered == ROUND) {
		trial_fail(trial, timing, now);
		return true;
	} else if (++trial->unanswered == 1) {
		trial->round_began_at = now;
		gap = MIN(MAX(2 * trial->round_trip, timing->retry_min), timing->retry_max);
	} else if (trial->unanswered == HALF_ROUND) {
		trial->doubted_at = now;
	}
	trial->check_at = now + gap;
	return false;
}

void trial_answered(struct path_trial *trial, const struct timing *timing, usec_t now)
{
	if (trial->unanswered && trial->unanswered < HALF_ROUND)
		trial->round_trip = now - trial->round_began_at;
	trial->state = QPLINK_PATH_WORKING;
	trial->must_prove = false;
	trial->unanswered = 0;
	trial->decided_at = now;
	trial_postpone(trial, timing, now);
}

void trial_restart(struct path_trial *trial)
{
	trial->unanswered = 0;
	trial->must_prove = true;
	trial->check_at = 0;
}

bool trial_is_usable(const struct path_trial *trial)
{
	return trial->state == QPLINK_PATH_WORKING && !trial->must_prove &&
	       trial->unanswered < OVERDUE;
}

bool trial_has_failed(const struct path_trial *trial)
{
	return trial->unanswered > ROUND;
}

bool trial_is_in_doubt(const struct path_trial *trial)
{
	return trial->unanswered >= OVERDUE && !trial_has_failed(trial);
}

bool trial_wants_answer(const struct path_trial *trial, const struct timing *timing, usec_t now)
{
	return !trial_is_usable(trial) || now >= trial->decided_at + heartbeat(timing) / 2;
}
