// SPDX-License-Identifier: BSD-2-Clause
/* The per-peer state machine: liveness, greetings, idle streams, and the retransmission time. */
#include "proto/engine/contact.h"

#include <sys/param.h>

/*
 * The peer timeout is cut into ticks. After QUIET_TICKS of silence, every tick sends a probe.
 * Counting probes rather than time means that a pause of our own never makes a peer count as lost.
 */
#define TICKS 10
#define QUIET_TICKS 2
#define PROBES (TICKS - QUIET_TICKS)

/* From this probe on, the daemon may be away, so ask its host too. */
#define FIRST_GREETING_PROBE 2

/* Two greetings are never closer than this, whatever goes wrong with them. */
#define GREET_GAP_MIN (5 * MILLISECOND)

void contact_heard(struct contact *contact, const struct timing *timing, usec_t when)
{
	if (when < contact->heard_at)
		return;
	contact->heard_at = when;
	contact->probes = 0;
	contact->probe_at = when + timing->peer_timeout / TICKS * QUIET_TICKS;
}

bool contact_is_quiet(const struct contact *contact)
{
	return contact->probes >= FIRST_GREETING_PROBE;
}

void contact_reset_backoff(struct contact *contact)
{
	contact->greet_gap = 0;
}

/* Sends PINGs to a peer that has gone quiet, and finds it lost when none is answered. */
static void step_liveness(struct contact *contact, const struct timing *timing, usec_t now,
			  struct contact_actions *actions)
{
	const usec_t tick = timing->peer_timeout / TICKS;

	if (!contact->watching) {
		contact->probes = 0;
		contact->probe_at = now + tick * QUIET_TICKS;
	}
	if (now >= contact->probe_at) {
		actions->lost = contact->probes == PROBES && !contact->stopping;
		contact->probes = (uint8_t)MIN(contact->probes + 1, PROBES);
		contact->probe_at = MAX(contact->probe_at + tick, now + tick / 2);
		actions->ping = true;
		actions->greet = contact_is_quiet(contact);
	}
	actions->next = MIN(actions->next, contact->probe_at);
}

/* Greets a peer whose link is wanted, with a gap that doubles up to the redial time. */
static void step_greeting(struct contact *contact, const struct timing *timing, usec_t now,
			  struct contact_actions *actions)
{
	if (!contact->greeted_at ||
	    now >= contact->greeted_at + MAX(contact->greet_gap, GREET_GAP_MIN)) {
		actions->greet = true;
		contact->greeted_at = now;
		contact->greet_gap =
			contact->greet_gap ? contact->greet_gap * 2 : timing->retry_initial;
		contact->greet_gap = MIN(contact->greet_gap, timing->redial);
	}
	actions->next =
		MIN(actions->next, contact->greeted_at + MAX(contact->greet_gap, GREET_GAP_MIN));
}

/* Whether @when has come. If not, schedules the next step for no later than that. */
static bool is_due(usec_t when, usec_t now, struct contact_actions *actions)
{
	if (now < when)
		actions->next = MIN(actions->next, when);
	return now >= when;
}

struct contact_actions contact_step(struct contact *contact, const struct contact_demand *demand,
				    const struct timing *timing, usec_t now)
{
	struct contact_actions actions = { .next = NEVER };

	if (demand->in_use)
		step_liveness(contact, timing, now, &actions);
	if (demand->in_use || contact->watching)
		contact->used_at = now;
	contact->watching = demand->in_use;

	if (demand->link_wanted || (demand->in_use && contact->away))
		step_greeting(contact, timing, now, &actions);
	else
		contact->greet_gap = 0;

	if (!demand->stream_idle)
		contact->stream_idle_since = 0;
	else if (!contact->stream_idle_since)
		contact->stream_idle_since = now;
	if (demand->stream_idle)
		actions.hang_up = is_due(contact->stream_idle_since + timing->idle, now, &actions);

	if (!demand->remembered) {
		const usec_t last = MAX(contact->used_at, contact->heard_at);

		actions.forget = !contact->epoch || is_due(last + timing->forget, now, &actions);
	}
	return actions;
}

uint8_t contact_agree(const struct hello *ours, const struct hello *theirs, struct fault *fault)
{
	const uint8_t version = MIN(ours->version_max, theirs->version_max);

	if (version && version >= MAX(ours->version_min, theirs->version_min))
		return version;
	fault_set(fault, QPLINK_REASON_VERSION_MISMATCH,
		  "this qplinkd speaks protocol versions %u to %u and the peer's %u to %u; "
		  "upgrade the older one",
		  ours->version_min, ours->version_max, theirs->version_min, theirs->version_max);
	return 0;
}

static enum hello_news classify_hello(const struct contact *contact, const struct hello *hello)
{
	if (!contact->epoch)
		return HELLO_FIRST;
	if (hello->epoch != contact->epoch)
		return hello->started < contact->started ? HELLO_STALE : HELLO_RESTARTED;
	return hello->generation > contact->generation ? HELLO_FORGOT : HELLO_REPEATED;
}

enum hello_news contact_take_hello(struct contact *contact, const struct hello *hello,
				   uint8_t version)
{
	const enum hello_news news = classify_hello(contact, hello);

	if (news == HELLO_STALE)
		return news;
	if (news != HELLO_REPEATED)
		contact->generation = hello->generation;
	if (hello->epoch != contact->epoch)
		contact->stopping = false;
	contact->epoch = hello->epoch;
	contact->started = hello->started;
	contact->version = version;
	contact->features = hello->features;
	contact->away = contact->stopping;
	return news;
}

usec_t window_retry(const struct window *window, const struct timing *timing)
{
	usec_t retry = timing->retry_initial;

	if (window->round_trip)
		retry = window->round_trip + 4 * window->deviation + timing->answer_delay;
	retry = MAX(retry, MAX(window->backed_off, timing->retry_min));
	return MIN(retry, timing->retry_max);
}

/* The estimator of RFC 6298. */
void window_measured(struct window *window, usec_t round_trip)
{
	const usec_t mean = window->round_trip;
	const usec_t error = MAX(mean, round_trip) - MIN(mean, round_trip);

	window->deviation = mean ? (3 * window->deviation + error) / 4 : round_trip / 2;
	window->round_trip = mean ? MAX((7 * mean + round_trip) / 8, 1) : round_trip;
	window->backed_off = 0;
}

/*
 * If the round trip has outgrown our estimate, nothing can be measured until new messages wait
 * longer too. One unlucky message may raise that wait by no more than a doubling at a time.
 */
void window_timed_out(struct window *window, const struct timing *timing, usec_t next_gap)
{
	const usec_t retry = window_retry(window, timing);

	window->backed_off = MAX(window->backed_off, MIN(next_gap, 2 * retry));
}
