// SPDX-License-Identifier: BSD-2-Clause
/* Builds and sends the rows that answer a query. */
#include "daemon/report/row.h"

/* One packet holds hundreds of queries, and each answer may list every connection. */
int row_check_room(const struct client *client, struct fault *fault)
{
	if (!client_is_over_output_limit(client))
		return 0;
	return fault_set(fault, QPLINK_REASON_BUSY,
			 "more than limits.output of earlier answers is unread; read those first");
}

void row_init(struct row *row, struct report *report, struct client *client, uint64_t handle)
{
	row->report = report;
	row->client = client;
	row->handle = handle;
	row->wire = wire_writer(row->bytes, sizeof(row->bytes));
}

static void add(struct row *row, const char *key, struct ipc_field *field)
{
	snprintf(field->key, sizeof(field->key), "%s", key);
	ipc_field(&row->wire, field);
}

void row_text(struct row *row, const char *key, const char *text)
{
	struct ipc_field field = { .type = IPC_FIELD_TEXT };

	snprintf(field.text, sizeof(field.text), "%s", text);
	text_make_printable(field.text);
	add(row, key, &field);
}

void row_number(struct row *row, const char *key, uint64_t number)
{
	add(row, key, &(struct ipc_field){ .type = IPC_FIELD_NUMBER, .number = number });
}

void row_flag(struct row *row, const char *key, bool flag)
{
	add(row, key, &(struct ipc_field){ .type = IPC_FIELD_FLAG, .number = flag });
}

void row_send_to(const struct row *row, struct client *client, uint64_t handle)
{
	const struct ipc_msg msg = {
		.op = IPC_ROW,
		.handle = handle,
		.data = { row->bytes, row->wire.at },
	};

	client_send(client, &msg);
}

void row_send(struct row *row)
{
	row_send_to(row, row->client, row->handle);
	row_init(row, row->report, row->client, row->handle);
}

void row_send_end(const struct row *row)
{
	client_send(row->client, &(struct ipc_msg){ .op = IPC_DONE, .handle = row->handle });
}
