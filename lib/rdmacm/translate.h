/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns libqplink's events into librdmacm's. All of it runs under the process's lock. */
#ifndef LIB_RDMACM_TRANSLATE_H
#define LIB_RDMACM_TRANSLATE_H

#include "lib/rdmacm/id.h"

void translate(const struct qplink_event *event);

/* The id has begun to listen, so the requests that came while it was only bound are its own now. */
void show_held_requests(struct id *listener);

#endif
