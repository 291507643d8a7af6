/* SPDX-License-Identifier: BSD-2-Clause */
/* Limits the requests per second from one peer, while leaving each of its users a share. */
#ifndef DAEMON_SECURITY_RATE_H
#define DAEMON_SECURITY_RATE_H

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/timing.h"

/* When a peer has reached a limit, a user who has used less than 1/16 of it is still admitted. */
#define FAIR_SHARES 16

/* Starts zeroed. */
struct rate {
	usec_t until; /* the end of the second that is being counted */
	uint32_t total;
	/* By uid. A peer may make those up, so the number of shares is fixed. */
	uint32_t shares[FAIR_SHARES];
};

static inline bool rate_admit(struct rate *rate, uint32_t limit, uint32_t uid, usec_t now)
{
	uint32_t *share = &rate->shares[uid % FAIR_SHARES];

	if (now >= rate->until)
		*rate = (struct rate){ .until = now + SECOND };
	if (rate->total >= limit && *share >= limit / FAIR_SHARES)
		return false;
	rate->total++;
	++*share;
	return true;
}

#endif
