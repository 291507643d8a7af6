/* SPDX-License-Identifier: BSD-2-Clause */
/* The one clock behind every deadline, in the daemon and in the library. */
#ifndef LIB_COMMON_CLOCK_H
#define LIB_COMMON_CLOCK_H

#include "proto/base/timing.h"

/* Whatever keeps time is given one of these, so that a test can supply its own. */
typedef usec_t clock_fn(void);

/* Reads CLOCK_MONOTONIC. Any thread may call it. */
clock_fn clock_now;

#endif
