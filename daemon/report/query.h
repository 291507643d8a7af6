/* SPDX-License-Identifier: BSD-2-Clause */
/* What the daemon tells about itself. */
#ifndef DAEMON_REPORT_QUERY_H
#define DAEMON_REPORT_QUERY_H

#include "daemon/client.h"

void query_answer(struct client *client, const struct ipc_msg *msg);

#endif
