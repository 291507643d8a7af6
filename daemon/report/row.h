/* SPDX-License-Identifier: BSD-2-Clause */
/* The answer to a query: rows of named, typed fields. Keys, once released, never change. */
#ifndef DAEMON_REPORT_ROW_H
#define DAEMON_REPORT_ROW_H

#include "daemon/client.h"

struct row {
	struct client *client;
	uint64_t handle;
	struct wire wire;
	uint8_t bytes[IPC_ROW_MAX];
};

void row_init(struct row *row, struct client *client, uint64_t handle);

void row_text(struct row *row, const char *key, const char *text);
void row_number(struct row *row, const char *key, uint64_t number);
void row_flag(struct row *row, const char *key, bool flag);

/* Sends the row, and begins the next. */
void row_send(struct row *row);

#endif
