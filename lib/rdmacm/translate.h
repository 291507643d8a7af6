/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns libqplink's events into librdmacm's. All of it runs under the process's lock. */
#ifndef LIB_RDMACM_TRANSLATE_H
#define LIB_RDMACM_TRANSLATE_H

#include "lib/rdmacm/id.h"

void translate(const struct qplink_event *event);

/* Posts the event that stands for the end of an id's connection. */
void translate_end(struct id *id, enum qplink_reason reason);

#endif
