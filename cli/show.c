// SPDX-License-Identifier: BSD-2-Clause
/* The commands that show what the daemon knows. Each one's name is its query's topic. */
#include <stdlib.h>

#include "cli/command.h"
#include "cli/query.h"
#include "cli/table.h"

enum layout { LAYOUT_RECORD, LAYOUT_TABLE, LAYOUT_LOG };

struct view {
	enum layout layout;
	const char *event; /* for rows that name none */
	const char *empty; /* said in place of a table without rows */
	struct table table;
};

static void take_row(const struct field *fields, void *user)
{
	struct view *view = user;

	if (output_is_json())
		output_json(view->event, fields);
	else if (view->layout == LAYOUT_RECORD)
		print_record(fields);
	else if (view->layout == LAYOUT_LOG)
		print_log_line(fields);
	else
		table_add(&view->table, fields);
}

static int show(const struct command *command, const char *host, struct view view)
{
	const struct query query = {
		.topic = command->name,
		.host = host,
		.stream = view.layout == LAYOUT_LOG,
		.take_row = take_row,
		.user = &view,
	};
	int status = query_run(&query);

	if (status == EXIT_SUCCESS && view.empty && !view.table.rows && !output_is_json())
		output_line("%s", view.empty);
	table_print(&view.table);
	table_free(&view.table);
	return status;
}

static int show_status(const struct command *command, char **operands)
{
	return show(command, NULL, (struct view){ LAYOUT_RECORD, "status" });
}

static int show_list(const struct command *command, char **operands)
{
	return show(command, NULL,
		    (struct view){ LAYOUT_TABLE, "connection", "No listeners or connections." });
}

static int show_peers(const struct command *command, char **operands)
{
	return show(command, NULL, (struct view){ LAYOUT_TABLE, "peer", "No peers." });
}

static int show_devices(const struct command *command, char **operands)
{
	return show(command, operands[0],
		    (struct view){ LAYOUT_TABLE, "device", "No RDMA devices." });
}

static int show_failures(const struct command *command, char **operands)
{
	return show(command, NULL, (struct view){ LAYOUT_TABLE, "failure", "No recent failures." });
}

static int show_watch(const struct command *command, char **operands)
{
	return show(command, NULL, (struct view){ LAYOUT_LOG, "watch" });
}

const struct command status_command = {
	.name = "status",
	.summary = "Show the daemon's state and counters",
	.json = true,
	.run = show_status,
};

const struct command list_command = {
	.name = "list",
	.summary = "List this host's listeners and connections",
	.json = true,
	.run = show_list,
};

const struct command peers_command = {
	.name = "peers",
	.summary = "List the hosts that the daemon is in touch with",
	.json = true,
	.run = show_peers,
};

const struct command devices_command = {
	.name = "devices",
	.operands = "[HOST]",
	.operands_max = 1,
	.summary = "List RDMA ports and their GIDs",
	.details = "With HOST, shows which of them a connection to that host would use, and why.",
	.json = true,
	.run = show_devices,
};

const struct command failures_command = {
	.name = "failures",
	.summary = "List recent failures and their reasons",
	.json = true,
	.run = show_failures,
};

const struct command watch_command = {
	.name = "watch",
	.summary = "Print the daemon's events as they happen",
	.details = "Runs until SIGINT or SIGTERM, and fails if the daemon goes away.",
	.json = true,
	.run = show_watch,
};
