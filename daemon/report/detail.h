/* SPDX-License-Identifier: BSD-2-Clause */
/* All that `qplink show` says of a connection. */
#ifndef DAEMON_REPORT_DETAIL_H
#define DAEMON_REPORT_DETAIL_H

#include "daemon/report/describe.h"

/* Adds the role, the GIDs, each attribute with what decided it, and the time of each stage. */
void describe_in_detail(struct row *row, const struct endpoint *endpoint);

#endif
