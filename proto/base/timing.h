/* SPDX-License-Identifier: BSD-2-Clause */
/* Time as the protocol sees it: microseconds on a monotonic clock that the caller reads. */
#ifndef PROTO_BASE_TIMING_H
#define PROTO_BASE_TIMING_H

#include <stdint.h>

typedef uint64_t usec_t;

#define MILLISECOND UINT64_C(1000)
#define SECOND UINT64_C(1000000)
#define NEVER UINT64_MAX

/* The protocol's durations, which come from the daemon's settings. */
struct timing {
	usec_t time_wait;    /* an ended attempt absorbs duplicates for this long */
	usec_t linger;	     /* news of an end is kept this long for whoever is absent */
	usec_t answer_delay; /* before telling a sender to wait */
	usec_t retry_min;
	usec_t retry_initial; /* until a round trip has been measured */
	usec_t retry_max;
	usec_t peer_timeout; /* of silence, after which a host is lost */
	usec_t redial;	     /* between attempts to reach an absent daemon */
	usec_t idle;	     /* before an unused stream is closed */
	usec_t forget;	     /* before an unused peer is forgotten */
};

#endif
