/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two libraries decide from the labels of their requests: which of two calls with one key goes
 * on, and when a group is ready or has ended. These are pure functions, so the simulation runs them
 * too.
 */
#ifndef PROTO_IPC_LABEL_H
#define PROTO_IPC_LABEL_H

#include "proto/qp/negotiate.h"

/* The connection that has a key when a request with the same key comes. */
struct key_holder {
	uint64_t caller; /* as in its label */
	bool incoming;
	bool was_ready;
};

enum key_verdict {
	KEY_STAYS,    /* refuse the request */
	KEY_PASSES,   /* the holder is our own call, which the other end will refuse */
	KEY_GIVEN_UP, /* the holder's caller has ended it, so end it here too */
};

enum key_verdict key_contest(const struct label *request, struct key_holder holder);

/*
 * For a call that passed its key on, and has been accepted all the same, since the other end's own
 * call had ended by then. The news of that end may still be on its way.
 */
static inline enum key_verdict key_reclaim(bool holder_was_ready)
{
	return holder_was_ready ? KEY_STAYS : KEY_GIVEN_UP;
}

enum member_stage { MEMBER_PENDING, MEMBER_READY, MEMBER_ENDED };

/* Set the first two fields, zero the rest, and count each QP that the group has or has had. */
struct group_tally {
	uint32_t first_qps; /* how many it starts with */
	bool was_ready;

	uint32_t ready;
	bool has_fatal_end;
};

/* Returns true if this QP's end, for @reason, is the end of the whole group. */
bool group_count(struct group_tally *tally, enum member_stage stage, enum qplink_reason reason);

enum member_stage group_stage(const struct group_tally *tally);

#endif
