// SPDX-License-Identifier: BSD-2-Clause
/* The commands that show what the daemon knows. Each one's name is its query's topic. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/cli/command.h"
#include "lib/cli/query.h"
#include "lib/cli/table.h"
#include "lib/cli/text.h"

enum layout { LAYOUT_RECORD, LAYOUT_TABLE, LAYOUT_LOG };

#define SPARE(...) ((const char *const[]){ __VA_ARGS__, NULL })

struct view {
	enum layout layout;
	const char *event;	  /* for rows that name none */
	const char *empty;	  /* said in place of a table without rows */
	const char *const *spare; /* the columns that a narrow terminal does without */
	struct table table;
};

/* For people, two numbers that belong together share a column. */
static const struct pair {
	const char *key, *second;
	char separator;
} pairs[] = {
	{ "qpn", "peer_qpn", '>' },
	{ "rd_in", "asked_rd_in", '/' },
	{ "rd_out", "asked_rd_out", '/' },
};

#define JOINED_SIZE 48

/* Turns either of a pair's fields into the joined one, whose text goes in @texts. */
static struct field joined(const struct field *fields, const struct field *field,
			   char texts[][JOINED_SIZE])
{
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		const struct field *first = fields_find(fields, pairs[i].key);
		const struct field *second = fields_find(fields, pairs[i].second);
		int length;

		if (field != first && field != second)
			continue;
		length = first ? snprintf(texts[i], JOINED_SIZE, "%" PRIu64, first->number) :
				 snprintf(texts[i], JOINED_SIZE, "-");
		if (second)
			snprintf(texts[i] + length, JOINED_SIZE - (size_t)length, "%c%" PRIu64,
				 pairs[i].separator, second->number);
		return field_text(pairs[i].key, texts[i]);
	}
	return *field;
}

static void add_to_table(struct table *table, const struct field *fields)
{
	char texts[ARRAY_SIZE(pairs)][JOINED_SIZE];
	struct field *shown;
	size_t count = 0;

	while (fields[count].key)
		count++;
	shown = allocated(calloc(count + 1, sizeof(*shown)));
	for (size_t i = 0; i < count; i++)
		shown[i] = joined(fields, &fields[i], texts);
	table_add(table, shown);
	free(shown);
}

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
		add_to_table(&view->table, fields);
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
	table_print(&view.table, view.spare);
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
		    (struct view){ LAYOUT_TABLE, "connection", "No listeners or connections.",
				   SPARE("PKEY", "SL", "UID", "TRANSPORT", "QP_STATE=RTS",
					 "PATH_STATE=working", "DEVICE", "PID", "MTU", "RD_IN",
					 "RD_OUT") });
}

static int show_peers(const struct command *command, char **operands)
{
	return show(command, NULL,
		    (struct view){ LAYOUT_TABLE, "peer", "No peers.",
				   SPARE("VERSION", "HANDSHAKES", "PATHS_WORKING", "PATHS_DEAD=0",
					 "HEARD", "AUTHENTICATED") });
}

static int show_devices(const struct command *command, char **operands)
{
	return show(command, operands[0],
		    (struct view){ LAYOUT_TABLE, "device", "No RDMA devices.",
				   SPARE("DRIVER", "LINK", "GID_INDEX", "DRIVEN_BY", "GID") });
}

static int show_paths(const struct command *command, char **operands)
{
	return show(command, operands[0],
		    (struct view){ LAYOUT_TABLE, "path", "No paths.",
				   SPARE("CONNECTIONS", "PEER_LID", "PORT", "PEER") });
}

static int show_failures(const struct command *command, char **operands)
{
	return show(command, NULL,
		    (struct view){ LAYOUT_TABLE, "failure", "No recent failures.",
				   SPARE("FIRST", "UID", "PEER", "SERVICE", "PID") });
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
	.details = "QPN is local>remote. RD_IN and RD_OUT are the depths in effect, followed by\n"
		   "/N where the application asked for N. A narrow terminal gets fewer columns.",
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

const struct command paths_command = {
	.name = "paths",
	.operands = "[HOST]",
	.operands_max = 1,
	.summary = "List the RDMA paths to other hosts, and whether they work",
	.details = "With HOST, tries each port of this host, and shows its best path to that one.",
	.json = true,
	.run = show_paths,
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
