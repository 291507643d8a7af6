// SPDX-License-Identifier: BSD-2-Clause
/* The one clock behind every deadline, in the daemon and in the library. */
#include "lib/common/clock.h"

#include <time.h>

usec_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (usec_t)now.tv_sec * SECOND + (usec_t)now.tv_nsec / 1000;
}
