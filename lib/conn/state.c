// SPDX-License-Identifier: BSD-2-Clause
/* Decides a connection's next state, and what must be done on the way there. */
#include "lib/conn/state.h"

enum qplink_state conn_public_state(enum conn_state state)
{
	switch (state) {
	case CONN_RESOLVING:
		return QPLINK_STATE_RESOLVING;
	case CONN_RESOLVED:
		return QPLINK_STATE_RESOLVED;
	case CONN_REQUESTED:
		return QPLINK_STATE_REQUESTED;
	case CONN_UNSENT:
	case CONN_PAUSED:
	case CONN_AWAITING_MOVE:
	case CONN_MOVING:
	case CONN_AWAITING_READY:
		return QPLINK_STATE_CONNECTING;
	case CONN_READY:
	case CONN_UNCLAIMED:
		return QPLINK_STATE_READY;
	default:
		return QPLINK_STATE_ENDED;
	}
}

bool conn_state_has_ended(enum conn_state state)
{
	return conn_public_state(state) == QPLINK_STATE_ENDED;
}

bool conn_state_was_ready(enum conn_state state)
{
	return state == CONN_READY || state == CONN_UNCLAIMED || state == CONN_DISCONNECTING ||
	       state == CONN_DISCONNECTED;
}

bool conn_state_is_known_to_daemon(enum conn_state state)
{
	return state == CONN_REQUESTED || state == CONN_AWAITING_MOVE || state == CONN_MOVING ||
	       state == CONN_AWAITING_READY || state == CONN_READY;
}

/* Every step that is not an end. None leads to CONN_RESOLVING, so that marks an empty entry. */
static const struct conn_transition steps[CONN_STATES][CONN_EVENTS] = {
	[CONN_RESOLVING][CONN_EV_RESOLVED] = { CONN_RESOLVED, CONN_POST_RESOLVED },
	[CONN_RESOLVING][CONN_EV_REQUEST] = { CONN_REQUESTED },
	[CONN_RESOLVED][CONN_EV_START] = { CONN_UNSENT },
	[CONN_REQUESTED][CONN_EV_START] = { CONN_AWAITING_MOVE, CONN_SEND_START },
	[CONN_RESOLVED][CONN_EV_MEMBERS_START] = { CONN_AWAITING_READY },
	[CONN_REQUESTED][CONN_EV_MEMBERS_START] = { CONN_AWAITING_READY },
	[CONN_UNSENT][CONN_EV_DAEMON_UP] = { CONN_AWAITING_MOVE, CONN_SEND_START },
	[CONN_AWAITING_MOVE][CONN_EV_DAEMON_MOVES] = { CONN_AWAITING_READY },
	[CONN_AWAITING_MOVE][CONN_EV_MOVED] = { CONN_AWAITING_READY, CONN_SEND_MOVED },
	[CONN_AWAITING_MOVE][CONN_EV_MOVE] = { CONN_MOVING, CONN_MOVE_QP },
	[CONN_AWAITING_MOVE][CONN_EV_NOT_YET] = { CONN_PAUSED },
	[CONN_AWAITING_READY][CONN_EV_NOT_YET] = { CONN_PAUSED },
	[CONN_PAUSED][CONN_EV_ASK_AGAIN] = { CONN_UNSENT },
	[CONN_MOVING][CONN_EV_MOVED] = { CONN_AWAITING_READY, CONN_SEND_MOVED },
	[CONN_AWAITING_READY][CONN_EV_READY] = { CONN_READY, CONN_POST_READY },
	[CONN_READY][CONN_EV_DAEMON_LOST] = { CONN_UNCLAIMED },
	[CONN_UNCLAIMED][CONN_EV_DAEMON_UP] = { CONN_READY, CONN_SEND_CLAIM },
	[CONN_FAILING][CONN_EV_FLUSHED] = { CONN_FAILED, CONN_POST_END },
	[CONN_FAILING][CONN_EV_CLOSE] = { CONN_FAILED },
	[CONN_DISCONNECTING][CONN_EV_FLUSHED] = { CONN_DISCONNECTED, CONN_POST_END },
	[CONN_DISCONNECTING][CONN_EV_CLOSE] = { CONN_DISCONNECTED },
};

static bool ends_it(enum conn_state state, enum conn_event event)
{
	switch (event) {
	case CONN_EV_END:
	case CONN_EV_CLOSE:
		return !conn_state_has_ended(state);
	case CONN_EV_ENDED:
		return conn_state_is_known_to_daemon(state);
	case CONN_EV_DAEMON_LOST:
		return conn_state_is_known_to_daemon(state) && state != CONN_READY;
	case CONN_EV_REJECTED:
		return state == CONN_REQUESTED;
	default:
		return false;
	}
}

static struct conn_transition end(enum conn_state state, enum conn_event event)
{
	const bool was_ready = conn_state_was_ready(state);
	struct conn_transition to = { .actions = CONN_RECORD_END | CONN_FLUSH_QP };

	if (event == CONN_EV_CLOSE || event == CONN_EV_REJECTED)
		to.next = was_ready ? CONN_DISCONNECTED : CONN_FAILED;
	else
		to.next = was_ready ? CONN_DISCONNECTING : CONN_FAILING;
	if ((event == CONN_EV_END || event == CONN_EV_CLOSE) &&
	    conn_state_is_known_to_daemon(state))
		to.actions |= CONN_SEND_CLOSE;
	return to;
}

struct conn_transition conn_step(enum conn_state state, enum conn_event event)
{
	if (ends_it(state, event))
		return end(state, event);
	if (steps[state][event].next != CONN_RESOLVING)
		return steps[state][event];
	return (struct conn_transition){ state };
}
