/* SPDX-License-Identifier: BSD-2-Clause */
/* What the daemon tells about itself. */
#ifndef DAEMON_REPORT_QUERY_H
#define DAEMON_REPORT_QUERY_H

#include "daemon/client/client.h"

void query_answer(struct client *client, const struct ipc_msg *msg);

/* Ends the client's query with this handle, if it is still being answered; with NULL, all. */
void query_close(struct client *client, const uint64_t *handle);

#endif
