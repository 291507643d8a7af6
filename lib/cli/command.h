/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a command is: a description that drives its parsing and its help, and a function.
 * A new command is one such description, and one row in main.c.
 */
#ifndef LIB_CLI_COMMAND_H
#define LIB_CLI_COMMAND_H

#include <stdbool.h>
#include <stdint.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define EXIT_USAGE 2

/* The most that an option in seconds may be. */
#define LONGEST_MS (INT64_C(1000) * 1000 * 1000)

/* Marks an option that was not given and has no default of ours. */
#define OPTION_UNSET INT64_C(-1)

/* As operands_max: all from the first operand onwards is handed on, options included. */
#define OPERANDS_REST (-1)

enum option_type {
	OPTION_FLAG, /* takes no value, and stores 1 */
	OPTION_NUMBER,
	OPTION_BYTES,	  /* a size, as in the settings */
	OPTION_SECONDS,	  /* seconds, or a duration as in the settings; stored, and bounded, in
			     milliseconds */
	OPTION_TRANSPORT, /* stores an enum qplink_transport */
	OPTION_QP_TYPE,	  /* stores an enum ibv_qp_type */
	OPTION_NAME,
	OPTION_LIST, /* names with commas between them, stored as one text */
};

struct command_option {
	const char *name; /* without its dashes; NULL ends a table */
	enum option_type type;
	int64_t *value; /* holds the default beforehand */
	int64_t min;
	int64_t max;
	const char *help;
	const char **text; /* for OPTION_NAME and OPTION_LIST, in place of @value */
};

struct command {
	const char *name;
	const char *operands; /* as the usage line shows them; may be NULL */
	int operands_min;
	int operands_max;
	const char *summary;		      /* one line, for the list of commands */
	const char *details;		      /* for the command's own help; may be NULL */
	const struct command_option *options; /* may be NULL */
	bool json;			      /* takes --json */

	/* Returns the exit status. The operands end with NULL. */
	int (*run)(const struct command *command, char **operands);
};

/* Parses the part of argv that follows the command's name, runs it and returns the exit status. */
int command_run(const struct command *command, char **arguments);

void command_help(const struct command *command);

/* Reports a mistake on the command line and returns EXIT_USAGE. The command may be NULL. */
int usage_error(const struct command *command, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Returns 0, or EXIT_USAGE after saying why this cannot be a service's name. */
int check_service(const struct command *command, const char *service);

extern const struct command serve_command;
extern const struct command ping_command;
extern const struct command bench_command;
extern const struct command mesh_command;
extern const struct command status_command;
extern const struct command list_command;
extern const struct command show_command;
extern const struct command config_command;
extern const struct command end_command;
extern const struct command drain_command;
extern const struct command resume_command;
extern const struct command peers_command;
extern const struct command devices_command;
extern const struct command paths_command;
extern const struct command failures_command;
extern const struct command watch_command;
extern const struct command run_command;
extern const struct command metrics_command;
extern const struct command doctor_command;
extern const struct command selftest_command;
extern const struct command keygen_command;

#endif
