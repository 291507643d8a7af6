/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The handshake state machine: one end of one attempt, on any transport.
 *
 *   caller:    IDLE -> REQUESTING -> MOVING ------------> READY -> CLOSING -> TIME_WAIT -> GONE
 *   acceptor:  IDLE -> DECIDING -> ACCEPTING -> REPLIED -> READY -> ...
 *
 * An acceptor may send an OFFER while it is ACCEPTING. Its caller then begins MOVING at once, and
 * if it has finished before the REP comes, waits for that in HAS_MOVED.
 *
 * Any live state can end: through CLOSING when the peer has yet to hear of it, else straight
 * to TIME_WAIT. At most one message is pending, and it is sent again until it is answered.
 * Answers (RTU, DREP, WAIT, OFFER, SYNCED) are never pending: a duplicate of the question repeats
 * them.
 *
 * It is pure: time is passed in and actions come out. The engine keeps one in each connection.
 */
#ifndef PROTO_ENGINE_HANDSHAKE_H
#define PROTO_ENGINE_HANDSHAKE_H

#include "proto/codec/msg.h"
#include "proto/base/timing.h"

enum hs_state {
	HS_IDLE,
	HS_REQUESTING, /* waiting for REP */
	HS_MOVING,     /* the caller's QP is on its way to RTS */
	HS_HAS_MOVED,  /* it is in RTS after an OFFER, and the REP has yet to come */
	HS_DECIDING,   /* waiting for the listening application */
	HS_ACCEPTING,  /* the acceptor's QP is on its way to RTS */
	HS_REPLIED,    /* waiting for RTU */
	HS_READY,
	HS_CLOSING, /* waiting for DREP */
	HS_TIME_WAIT,
	HS_GONE,
};

/* How far the pending message has come. */
enum hs_delivery {
	DELIVERY_NONE,
	DELIVERY_QUEUED, /* waiting for the link, or for room in its window */
	DELIVERY_SENT,	 /* takes up room in the window */
	DELIVERY_HELD,	 /* the peer has it, and has asked us to wait */
};

struct handshake {
	enum hs_state state;
	enum hs_delivery delivery;
	enum msg_op pending;
	enum qplink_reason reason;	/* why it ended */
	enum qplink_reason peer_reason; /* the same, as the peer is to report it */
	bool is_caller;
	bool was_ready;
	bool offers; /* an acceptor that sends OFFER in place of WAIT while it moves its QP */
	bool peer_may_know;	      /* of this attempt */
	bool peer_may_be_ready;	      /* the REP has left, or has come */
	bool peer_may_have_forgotten; /* so send a SYNC once ready */
	bool unclaimed; /* an earlier daemon's, and its application has not come back yet */
	uint8_t sends;	/* of the pending message */
	usec_t sent_at;
	usec_t resend_gap;
	usec_t resend_at;
	usec_t wait_at; /* when to send WAIT */
	usec_t deadline;
};

enum hs_event {
	/* From the application's side. */
	HS_CONNECT, /* with timeout */
	HS_ACCEPT,  /* with offers */
	HS_MOVED,
	HS_NOTIFY, /* data has arrived on the QP */
	HS_CLOSE,  /* with reason */
	HS_CLAIM,  /* it had this connection ready under an earlier daemon */

	/* From the network. */
	HS_MESSAGE,	/* with op; REQ has timeout, REJ and DREQ have reason */
	HS_TRANSMIT,	/* the link has room for the queued message */
	HS_LINK_RESET,	/* what was sent may have been lost */
	HS_PEER_FORGOT, /* the peer may have dropped connections silently */
	HS_PEER_RESTARTED,
	HS_ABANDON, /* with reason: end it, but there is nobody to tell */

	HS_TIMER,
};

struct hs_input {
	enum hs_event event;
	enum msg_op op;
	enum qplink_reason reason;
	usec_t timeout;
	bool offers;
};

struct hs_context {
	const struct timing *timing;
	usec_t now;
	usec_t retry;	/* the link's time to wait for an answer; 0 if it loses nothing */
	uint8_t jitter; /* random, in 1/1024 of a wait */
};

/* To be carried out in this order. */
struct hs_actions {
	enum msg_op send;
	usec_t round_trip;     /* a measurement, or 0 */
	bool timed_out;	       /* what is sent is sent again because no answer came */
	bool dropped_silently; /* the peer may be ready, and has not heard of the end */
	bool show_request;
	bool move_qp;
	bool ready;
	bool ended; /* comes once, with the reason in the state */
};

#define HANDSHAKE_IDLE \
	((struct handshake){ .resend_at = NEVER, .wait_at = NEVER, .deadline = NEVER })

/* An input that makes no sense in the current state changes nothing. */
struct hs_actions hs_step(struct handshake *hs, const struct hs_input *input,
			  const struct hs_context *context);

/* When HS_TIMER is next due. */
usec_t hs_next_timer(const struct handshake *hs);

const char *hs_state_name(enum hs_state state);

/* The name of an input, for a log: its event, or the operation if it is a message. */
const char *hs_input_name(const struct hs_input *input);

static inline bool hs_is_live(enum hs_state state)
{
	return state > HS_IDLE && state <= HS_READY;
}

/* How many connections are between their request and being ready. */
static inline uint32_t count_handshakes(const uint32_t states[HS_GONE + 1])
{
	uint32_t count = 0;

	for (enum hs_state state = HS_REQUESTING; state < HS_READY; state++)
		count += states[state];
	return count;
}

#endif
