/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection's state machine, as one pure function. conn_apply() is the only caller: it stores
 * the next state and carries out the actions. doc/architecture.md has the diagram.
 */
#ifndef LIB_CONN_STATE_H
#define LIB_CONN_STATE_H

#include <qplink.h>
#include <stdbool.h>

enum conn_state {
	CONN_RESOLVING,
	CONN_RESOLVED,
	CONN_REQUESTED,	     /* a peer's request, which the application has yet to decide */
	CONN_UNSENT,	     /* connect has been called, but there is no daemon to tell */
	CONN_PAUSED,	     /* the service was not there, and it will be asked for again */
	CONN_AWAITING_MOVE,  /* the daemon has yet to send the attributes */
	CONN_MOVING,	     /* a worker or, if it is manual, the application is applying them */
	CONN_AWAITING_READY, /* our QP is in RTS, or the daemon is to move it */
	CONN_READY,
	CONN_UNCLAIMED,	    /* it is ready, but its daemon has gone, and the next must be told */
	CONN_FAILING,	    /* it ended before it was ready, and the event waits for the flush */
	CONN_DISCONNECTING, /* the same after it was ready */
	CONN_FAILED,
	CONN_DISCONNECTED,
	CONN_STATES,
};

enum conn_event {
	CONN_EV_RESOLVED,
	CONN_EV_REQUEST,
	CONN_EV_START,	       /* the application connects or accepts */
	CONN_EV_MEMBERS_START, /* the same for a group, which has nothing of its own to send */
	CONN_EV_DAEMON_UP,     /* there is a daemon: after START, and after each restart */
	CONN_EV_DAEMON_MOVES,  /* the QP has been given to the daemon, so no MOVE will come */
	CONN_EV_MOVE,
	CONN_EV_MOVED,
	CONN_EV_READY,
	CONN_EV_DAEMON_LOST,
	CONN_EV_NOT_YET, /* the daemon says that it has ended, for a reason that it outwaits */
	CONN_EV_ASK_AGAIN,
	CONN_EV_ENDED,	  /* the daemon says that it has ended */
	CONN_EV_END,	  /* this side ends it, and the application gets an event */
	CONN_EV_CLOSE,	  /* the application closes it, and wants no event */
	CONN_EV_REJECTED, /* the application has sent REJECT, and wants no event */
	CONN_EV_FLUSHED,  /* the flush is over, or will not be waited for */
	CONN_EVENTS,
};

/* They are carried out in this order. */
enum conn_action {
	CONN_POST_RESOLVED = 1 << 0,
	CONN_SEND_START = 1 << 1, /* CONNECT or ACCEPT */
	CONN_MOVE_QP = 1 << 2,
	CONN_SEND_MOVED = 1 << 3,
	CONN_POST_READY = 1 << 4,
	CONN_SEND_CLAIM = 1 << 5,
	CONN_RECORD_END = 1 << 6,
	CONN_SEND_CLOSE = 1 << 7,
	CONN_FLUSH_QP = 1 << 8,
	CONN_POST_END = 1 << 9,
};

struct conn_transition {
	enum conn_state next;
	unsigned int actions; /* enum conn_action */
};

/* An event that means nothing in a state leaves it as it is, with no action. */
struct conn_transition conn_step(enum conn_state state, enum conn_event event);

/* The coarser state that the application sees. */
enum qplink_state conn_public_state(enum conn_state state);

bool conn_state_has_ended(enum conn_state state);
bool conn_state_was_ready(enum conn_state state);

/* Whether the present daemon has the connection, and so may send messages about it. */
bool conn_state_is_known_to_daemon(enum conn_state state);

#endif
