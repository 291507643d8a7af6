/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The "list" topic: listeners and connections. Only the kernel knows a QP's real state, so the rows
 * wait for a worker to read those.
 */
#ifndef DAEMON_REPORT_LISTING_H
#define DAEMON_REPORT_LISTING_H

#include "daemon/report/row.h"

topic_fn answer_list, answer_show;

/* Ends the client's query with this handle; with NULL, all of them. */
void listing_close(struct report *report, const struct client *client, const uint64_t *handle);

#endif
