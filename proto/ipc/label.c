// SPDX-License-Identifier: BSD-2-Clause
/* Decides between calls that cross, and sums up the QPs of a group. */
#include "proto/ipc/label.h"

enum key_verdict key_contest(const struct label *request, struct key_holder holder)
{
	if (holder.was_ready)
		return KEY_STAYS;
	/*
	 * A context makes one call with a key at a time, so its second says that its first has
	 * ended.
	 */
	if (holder.incoming)
		return holder.caller == request->caller ? KEY_GIVEN_UP : KEY_STAYS;
	/* Both ends compare the same two numbers, so exactly one refuses. */
	return request->caller <= holder.caller ? KEY_PASSES : KEY_STAYS;
}

/*
 * A library that gives up a single QP reports it as failed, so PEER_CLOSED means the whole group.
 */
static bool concerns_every_qp(enum qplink_reason reason)
{
	return reason == QPLINK_REASON_PEER_CLOSED || reason == QPLINK_REASON_PEER_DIED ||
	       reason == QPLINK_REASON_HOST_LOST || reason == QPLINK_REASON_HOST_REBOOTED;
}

bool group_count(struct group_tally *tally, enum member_stage stage, enum qplink_reason reason)
{
	const bool is_fatal =
		stage == MEMBER_ENDED && (!tally->was_ready || concerns_every_qp(reason));

	tally->ready += stage == MEMBER_READY;
	tally->has_fatal_end |= is_fatal;
	return is_fatal;
}

enum member_stage group_stage(const struct group_tally *tally)
{
	if (tally->has_fatal_end || (tally->was_ready && !tally->ready))
		return MEMBER_ENDED;
	return tally->was_ready || tally->ready == tally->first_qps ? MEMBER_READY : MEMBER_PENDING;
}
