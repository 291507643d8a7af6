/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's default times, for the simulation and the unit tests of proto/. */
#ifndef TEST_SIM_TIMING_H
#define TEST_SIM_TIMING_H

#include "proto/timing.h"

static const struct timing timing = {
	.time_wait = 4 * SECOND,
	.linger = 600 * SECOND,
	.answer_delay = 10 * MILLISECOND,
	.retry_min = 30 * MILLISECOND,
	.retry_initial = 200 * MILLISECOND,
	.retry_max = 2 * SECOND,
	.peer_timeout = 10 * SECOND,
	.redial = 500 * MILLISECOND,
	.idle = 10 * SECOND,
	.forget = 3600 * SECOND,
};

#endif
