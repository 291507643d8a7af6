/* SPDX-License-Identifier: BSD-2-Clause */
/* The answer to a query: rows of named, typed fields. Keys, once released, never change. */
#ifndef DAEMON_REPORT_ROW_H
#define DAEMON_REPORT_ROW_H

#include "daemon/client/client.h"

/* One row is built at a time, and sent to the client that asked. */
struct row {
	struct report *report;
	struct client *client;
	uint64_t handle;
	const char *argument; /* the topic's, or empty; only until its topic_fn returns */
	struct wire wire;
	uint8_t bytes[IPC_ROW_MAX];
};

/* What a topic returns when its answer goes on after the call. */
#define TOPIC_CONTINUES 1

/* Sends a topic's rows. Returns 0 after the last, TOPIC_CONTINUES, or a fault's errno. */
typedef int topic_fn(struct row *row, const struct ipc_query *query, struct fault *fault);

/* Fails if too much of the client's earlier answers is unread. */
int row_check_room(const struct client *client, struct fault *fault);

void row_init(struct row *row, struct report *report, struct client *client, uint64_t handle);

/* These append a field. Text is made printable. */
void row_text(struct row *row, const char *key, const char *text);
void row_number(struct row *row, const char *key, uint64_t number);
void row_flag(struct row *row, const char *key, bool flag);

/* Sends the row, and begins the next. */
void row_send(struct row *row);

/* Sends a copy as the answer to another query. */
void row_send_to(const struct row *row, struct client *client, uint64_t handle);

/* Says that there are no more rows. */
void row_send_end(const struct row *row);

#endif
