// SPDX-License-Identifier: BSD-2-Clause
/* Sums up the contact with a peer as one state, and reports each change of it with its cause. */
#include "proto/engine/engine_private.h"

static enum peer_state derive_state(const struct peer *peer)
{
	const struct contact *contact = &peer->contact;

	if (peer->foreign)
		return PEER_FOREIGN;
	if (contact->away)
		return contact->stopping ? PEER_STOPPED : PEER_AWAY;
	if (!contact->epoch)
		return PEER_CALLING;
	if (!contact->watching)
		return PEER_IDLE;
	return contact_is_quiet(contact) ? PEER_SILENT : PEER_ALIVE;
}

void peer_set_state(struct peer *peer, enum peer_state state, enum peer_cause cause)
{
	const struct engine_ops *ops = peer->engine->ops;
	const enum peer_state before = peer->state;

	peer->state = state;
	if (state != before && ops->peer_state_changed)
		ops->peer_state_changed(peer, before, cause);
}

void peer_update_state(struct peer *peer, enum peer_cause cause)
{
	peer_set_state(peer, derive_state(peer), cause);
}

/* Scripts match these names in the output of `qplink peers`. */
const char *peer_state_name(enum peer_state state)
{
	static const char *const names[] = {
		[PEER_CALLING] = "calling", [PEER_IDLE] = "idle", [PEER_ALIVE] = "alive",
		[PEER_SILENT] = "silent",   [PEER_AWAY] = "away", [PEER_STOPPED] = "stopped",
		[PEER_FOREIGN] = "udapl",   [PEER_GONE] = "gone",
	};

	return names[state];
}

const char *peer_cause_name(enum peer_cause cause)
{
	static const char *const names[] = {
		[PEER_CAUSE_HELLO] = "HELLO",
		[PEER_CAUSE_RESTARTED] = "restarted",
		[PEER_CAUSE_MESSAGE] = "message",
		[PEER_CAUSE_GOODBYE] = "GOODBYE",
		[PEER_CAUSE_HOST_ANSWERED] = "host_answered",
		[PEER_CAUSE_NO_DAEMON] = "no_daemon",
		[PEER_CAUSE_USED] = "used",
		[PEER_CAUSE_UNUSED] = "unused",
		[PEER_CAUSE_NO_ANSWER] = "no_answer",
		[PEER_CAUSE_REBOOTED] = "rebooted",
		[PEER_CAUSE_MERGED] = "merged",
		[PEER_CAUSE_NO_MEMORY] = "no_memory",
		[PEER_CAUSE_SHUTDOWN] = "shutdown",
	};

	return names[cause];
}
