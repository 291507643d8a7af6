// SPDX-License-Identifier: BSD-2-Clause
/* The table of commands, and the choice among them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <qplink.h>

#include "lib/cli/command.h"
#include "lib/cli/output.h"

static const struct command *const commands[] = {
	/* clang-format off */
	&serve_command,
	&ping_command,
	&bench_command,
	&mesh_command,
	&status_command,
	&list_command,
	&show_command,
	&peers_command,
	&devices_command,
	&paths_command,
	&failures_command,
	&watch_command,
	&metrics_command,
	&config_command,
	&end_command,
	&drain_command,
	&resume_command,
	&run_command,
	&doctor_command,
	&selftest_command,
	&keygen_command,
	/* clang-format on */
};

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
	usage_error(NULL, "unknown %s '%s'", name[0] == '-' ? "option" : "command", name);
	return NULL;
}

static void overview(FILE *stream)
{
	fputs("Usage: qplink COMMAND [ARGUMENT]...\n"
	      "Try out, inspect and operate qplinkd, the RDMA connection manager.\n\nCommands:\n",
	      stream);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
	fputs("\nA first try:\n"
	      "  server$ qplink serve demo\n"
	      "  client$ qplink ping server demo\n\n"
	      "'qplink COMMAND --help' describes a command; 'qplink --version' names the release.\n"
	      "The daemon's socket is $QPLINK_SOCKET, else " QPLINK_DEFAULT_SOCKET ".\n"
	      "Exit status: 0 success, 1 failure, 2 usage.\n",
	      stream);
}

static int help(const char *topic)
{
	const struct command *command;

	if (!topic) {
		overview(stdout);
		return EXIT_SUCCESS;
	}
	command = find_command(topic);
	if (!command)
		return EXIT_USAGE;
	command_help(command);
	return EXIT_SUCCESS;
}

static int dispatch(char **arguments)
{
	char *name = arguments[0];
	const struct command *command;

	if (!name) {
		overview(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)
		return help(arguments[1]);
	if (strcmp(name, "--version") == 0) {
		puts("qplink " PACKAGE_VERSION);
		return EXIT_SUCCESS;
	}
	/* People write this on either side of the command. */
	if (strcmp(name, "--json") == 0) {
		if (!arguments[1])
			return usage_error(NULL, "--json needs a command");
		arguments[0] = arguments[1];
		arguments[1] = name;
	}
	command = find_command(arguments[0]);
	return command ? command_run(command, arguments + 1) : EXIT_USAGE;
}

int main(int argc, char **argv)
{
	int status = dispatch(argc > 0 ? argv + 1 : argv);

	if (!output_flush()) {
		output_error("cannot write to standard output");
		return EXIT_FAILURE;
	}
	return status;
}
