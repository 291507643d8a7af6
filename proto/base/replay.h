/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells a datagram that is new from one that has been seen, by its sequence number. */
#ifndef PROTO_BASE_REPLAY_H
#define PROTO_BASE_REPLAY_H

#include <stdbool.h>
#include <stdint.h>

/* How far a datagram may fall behind the newest and still be taken. */
#define REPLAY_WINDOW 1024

/* Starts zeroed. */
struct replay_window {
	uint64_t highest; /* 0: none yet */
	uint64_t seen[REPLAY_WINDOW / 64];
};

/* True at most once for each number, and never for 0. Call it only once the tag is checked. */
bool replay_admit(struct replay_window *window, uint64_t sequence);

#endif
