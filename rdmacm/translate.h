/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns libqplink's events into librdmacm's. All of it runs under the process's lock. */
#ifndef RDMACM_TRANSLATE_H
#define RDMACM_TRANSLATE_H

#include "rdmacm/id.h"

void translate(const struct qplink_event *event);

/* Posts the TIMEWAIT_EXITs that are due. Returns the time until the next, as a wait's timeout. */
int time_waits_expire(void);
void time_wait_cancel(struct id *id);

#endif
