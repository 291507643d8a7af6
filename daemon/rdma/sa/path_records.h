/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A port's path records. They are asked for on a worker, in batches. Equal questions share one
 * query, and answers are kept, so that a storm of connections does not become one of queries.
 */
#ifndef DAEMON_RDMA_SA_PATH_RECORDS_H
#define DAEMON_RDMA_SA_PATH_RECORDS_H

#include "daemon/rdma/device.h"
#include "daemon/rdma/sa/sa_query.h"

/* Embed it, zeroed but for @answered. */
struct record_wait {
	void (*answered)(struct record_wait *wait, const struct path_answer *answer);

	/* The rest is private. */
	struct record_entry *entry; /* NULL unless it is waiting */
	struct record_wait *prev, *next;
};

/*
 * Calls @wait->answered once: before it returns if the answer is at hand, and otherwise from the
 * loop. If the device is removed first, no call follows.
 */
void path_record_ask(struct port *port, const struct path_question *question,
		     struct record_wait *wait);

/* No call follows. It does nothing to one that is not waiting. */
void path_record_cancel(struct record_wait *wait);

/* Gives 0 if the last query was answered or there was none, else ETIMEDOUT or why it failed. */
int path_records_error(const struct port *port);

/* How many questions have gone to the port's subnet administrator. */
uint64_t path_records_asked(const struct port *port);

/* For the rest of daemon/rdma: the subnet has changed, or the port has gone. */
void path_records_forget(struct port *port);
void path_records_close(struct port *port);

#endif
