/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Times for the simulation and the unit tests of proto/: the daemon's defaults, except that
 * datagrams are repeated sooner, which makes more duplicates.
 */
#ifndef TEST_SIM_TIMING_H
#define TEST_SIM_TIMING_H

#include "proto/base/timing.h"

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
