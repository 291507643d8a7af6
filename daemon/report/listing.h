/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The "list" topic: listeners and connections. Only the kernel knows a QP's real state, so the rows
 * wait for a worker to read those. One reading serves all who had asked before it began.
 */
#ifndef DAEMON_REPORT_LISTING_H
#define DAEMON_REPORT_LISTING_H

#include "daemon/rdma/qp_states.h"
#include "daemon/report/row.h"

/* Zero it before use. */
struct listing {
	struct asker *askers;
	uint64_t readings; /* how many have begun */
	bool is_reading;   /* a worker owns @states */
	struct job job;
	struct qp_states states;
};

topic_fn answer_list;

/* Ends the client's query with this handle; with NULL, all of them. */
void listing_close(struct report *report, const struct client *client, const uint64_t *handle);

#endif
