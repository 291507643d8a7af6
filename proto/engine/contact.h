/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The state machine of our contact with one peer: which version and epoch it runs, whether it is
 * alive, when to greet it (send it a HELLO), and how much may be under way to it.
 *
 * It is pure: time is passed in and actions come out. The engine keeps one struct contact in each
 * peer, and one struct window in each link.
 */
#ifndef PROTO_ENGINE_CONTACT_H
#define PROTO_ENGINE_CONTACT_H

#include "proto/codec/msg.h"
#include "proto/base/timing.h"

struct contact {
	uint64_t epoch;	  /* of its daemon; 0: no HELLO has come yet */
	uint64_t started; /* see struct hello */
	uint32_t generation;
	uint32_t features; /* enum peer_feature: those of this epoch alone */
	uint8_t version;
	uint8_t probes; /* PINGs since we last heard from it */
	bool watching;	/* it is in use, so its liveness is checked */
	bool away;	/* its host is there, but its daemon is not */
	bool stopping;	/* it said so, and is never taken for lost */
	usec_t heard_at;
	usec_t probe_at;
	usec_t greeted_at;
	usec_t greet_gap;	  /* 0: no greeting is outstanding */
	usec_t stream_idle_since; /* 0: in use, or closed */
	usec_t used_at;
};

/* What the peer's connections and links need at the moment. */
struct contact_demand {
	bool in_use;	  /* something is connected, connecting or closing */
	bool remembered;  /* something is kept, if only in time-wait */
	bool link_wanted; /* a link that is in use is down, or has stopped answering */
	bool stream_idle; /* the stream is open, but no connection uses it */
};

struct contact_actions {
	bool ping;
	bool greet;
	bool hang_up; /* close the idle stream */
	bool lost;    /* end its connections, and free it */
	bool forget;  /* free it; it has no connections */
	usec_t next;  /* when to step again, if the demand stays the same */
};

/* Call it when the demand changes, and at the time that the last call gave. */
struct contact_actions contact_step(struct contact *contact, const struct contact_demand *demand,
				    const struct timing *timing, usec_t now);

/* The host gave a sign of life at @when. */
void contact_heard(struct contact *contact, const struct timing *timing, usec_t when);

/* Whether a probe has gone unanswered. */
bool contact_is_quiet(const struct contact *contact);

/* Somebody has just begun to wait for a link, so do not back off. */
void contact_reset_backoff(struct contact *contact);

/* The highest version that both know; else 0, with a fault that names both ranges. */
uint8_t contact_agree(const struct hello *ours, const struct hello *theirs, struct fault *fault);

/* What a HELLO tells us about its sender. */
enum hello_news {
	HELLO_STALE, /* the HELLO is from an earlier epoch: ignore it */
	HELLO_FIRST,
	HELLO_REPEATED,
	HELLO_FORGOT, /* it may have dropped connections that we still have */
	HELLO_RESTARTED,
};

/* Records the HELLO, unless it is stale. Its features replace those of any earlier one. */
enum hello_news contact_take_hello(struct contact *contact, const struct hello *hello,
				   uint8_t version);

/* The send window and retransmission time of a link that may lose messages. */
struct window {
	uint32_t in_flight; /* bytes sent and not answered */
	usec_t round_trip;  /* smoothed; 0: not measured yet */
	usec_t deviation;
	usec_t backed_off; /* a floor for the retransmission time, until the next measurement */
};

/* One message always fits, however small the window. */
static inline bool window_has_room(const struct window *window, uint32_t size, uint32_t limit)
{
	return !window->in_flight || window->in_flight + size <= limit;
}

/* How long to wait for an answer before sending a message again. */
usec_t window_retry(const struct window *window, const struct timing *timing);
void window_measured(struct window *window, usec_t round_trip);

/* A message went unanswered, and will be given @next_gap this time. */
void window_timed_out(struct window *window, const struct timing *timing, usec_t next_gap);

#endif
