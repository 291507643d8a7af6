/* SPDX-License-Identifier: BSD-2-Clause */
/* Answers the clients' queries about the daemon, topic by topic. */
#ifndef DAEMON_REPORT_QUERY_H
#define DAEMON_REPORT_QUERY_H

#include "daemon/report/report.h"

/* Acts on a client's QUERY. The topics "watch" and "doctor" go on after this returns. */
void query_answer(struct report *report, struct client *client, const struct ipc_msg *msg);

/* Ends the client's query with this handle, if it is still being answered; with NULL, all. */
void query_close(struct report *report, struct client *client, const uint64_t *handle);

#endif
