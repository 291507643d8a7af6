// SPDX-License-Identifier: BSD-2-Clause
/* The replay window: a ring of bits that follows the highest number seen. */
#include "proto/base/replay.h"

#include <sys/param.h>

static uint64_t *word_of(struct replay_window *window, uint64_t sequence)
{
	return &window->seen[sequence % REPLAY_WINDOW / 64];
}

static uint64_t bit_of(uint64_t sequence)
{
	return UINT64_C(1) << sequence % 64;
}

/* Clears the bits that the new numbers take over from those that leave the window. */
static void advance(struct replay_window *window, uint64_t highest)
{
	const uint64_t fresh = MIN(highest - window->highest, REPLAY_WINDOW);

	for (uint64_t i = 0; i < fresh; i++)
		*word_of(window, highest - i) &= ~bit_of(highest - i);
	window->highest = highest;
}

bool replay_admit(struct replay_window *window, uint64_t sequence)
{
	if (sequence > window->highest)
		advance(window, sequence);
	if (!sequence || window->highest - sequence >= REPLAY_WINDOW ||
	    (*word_of(window, sequence) & bit_of(sequence)))
		return false;
	*word_of(window, sequence) |= bit_of(sequence);
	return true;
}
