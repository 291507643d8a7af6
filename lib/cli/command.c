// SPDX-License-Identifier: BSD-2-Clause
/* Parses a command's arguments by its description, and prints its help from the same. */
#include "lib/cli/command.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <qplink.h>

#include "lib/cli/conn.h"
#include "lib/cli/output.h"
#include "lib/cli/text.h"
#include "proto/text/quantity.h"

/* Stands in place of an exit status. */
#define KEEP_PARSING (-1)

static const char *const placeholders[] = {
	[OPTION_FLAG] = "",	      [OPTION_NUMBER] = "N",	   [OPTION_BYTES] = "BYTES",
	[OPTION_SECONDS] = "SECONDS", [OPTION_TRANSPORT] = "NAME", [OPTION_NAME] = "NAME",
	[OPTION_LIST] = "LIST",	      [OPTION_QP_TYPE] = "NAME",
};

int usage_error(const struct command *command, const char *format, ...)
{
	char cause[OUTPUT_LINE_MAX];
	va_list values;

	va_start(values, format);
	vsnprintf(cause, sizeof(cause), format, values);
	va_end(values);
	output_error("%s", cause);
	fprintf(stderr, "Try 'qplink %s%s--help'.\n", command ? command->name : "",
		command ? " " : "");
	return EXIT_USAGE;
}

int check_service(const struct command *command, const char *service)
{
	size_t length = strlen(service);

	if (length >= 1 && length <= QPLINK_SERVICE_MAX)
		return 0;
	return usage_error(command, "a service name has 1 to %d bytes, not %zu", QPLINK_SERVICE_MAX,
			   length);
}

static void option_help(const char *name, enum option_type type, const char *help)
{
	char form[32];

	snprintf(form, sizeof(form), "%s %s", name, placeholders[type]);
	printf("  --%-19s%s\n", form, help);
}

void command_help(const struct command *command)
{
	printf("Usage: qplink %s%s%s%s\n%s.\n", command->name,
	       command->options || command->json ? " [OPTION]..." : "",
	       command->operands ? " " : "", command->operands ? command->operands : "",
	       command->summary);
	if (command->details)
		printf("\n%s\n", command->details);
	puts("\nOptions:");
	for (const struct command_option *at = command->options; at && at->name; at++)
		option_help(at->name, at->type, at->help);
	if (command->json)
		option_help("json", OPTION_FLAG, "print one JSON object a line");
	option_help("help", OPTION_FLAG, "show this text");
}

static bool parse_number(const char *text, int64_t *value)
{
	uint64_t number;

	/* Here, unlike in the settings, a leading zero has always been decimal. */
	while (text[0] == '0' && isdigit((unsigned char)text[1]))
		text++;
	if (!number_parse(text, &number))
		return false;
	*value = (int64_t)number;
	return true;
}

static bool parse_bytes(const char *text, int64_t *value)
{
	uint64_t bytes;

	if (!quantity_parse(text, size_units, &bytes) || bytes > INT64_MAX)
		return false;
	*value = (int64_t)bytes;
	return true;
}

/*
 * A number without a unit is in seconds. It is rounded up, so that a short time does not become
 * none.
 */
static bool parse_seconds(const char *text, int64_t *ms)
{
	char *end;
	const double seconds = strtod(text, &end);
	uint64_t us;

	if (end != text && !*end && !text[strspn(text, "0123456789.")] && seconds <= INT32_MAX)
		us = (uint64_t)(seconds * 1e6 + 0.5);
	else if (!quantity_parse(text, time_units, &us))
		return false;
	*ms = (int64_t)(us / 1000 + (us % 1000 != 0));
	return true;
}

static bool parse_transport(const char *text, int64_t *value)
{
	for (*value = QPLINK_TRANSPORT_TCP; *value <= QPLINK_TRANSPORT_CM; ++*value)
		if (strcasecmp(text, qplink_transport_name((enum qplink_transport)(*value))) == 0)
			return true;
	return false;
}

static bool parse_qp_type(const char *text, int64_t *value)
{
	for (*value = IBV_QPT_RC; *value <= IBV_QPT_UD; ++*value)
		if (strcasecmp(text, qp_type_name((enum ibv_qp_type)(*value))) == 0)
			return true;
	return false;
}

static bool in_range(const struct command_option *option)
{
	return *option->value >= option->min && *option->value <= option->max;
}

static int set_option(const struct command *command, const struct command_option *option,
		      const char *text)
{
	char wanted[96] = "no value";

	switch (option->type) {
	case OPTION_FLAG:
		break;
	case OPTION_NUMBER:
		if (parse_number(text, option->value) && in_range(option))
			return 0;
		snprintf(wanted, sizeof(wanted), "a whole number from %" PRId64 " to %" PRId64,
			 option->min, option->max);
		break;
	case OPTION_BYTES:
		if (parse_bytes(text, option->value) && in_range(option))
			return 0;
		snprintf(wanted, sizeof(wanted),
			 "%" PRId64 " to %" PRId64 " bytes, such as 512 or 64k", option->min,
			 option->max);
		break;
	case OPTION_SECONDS:
		if (parse_seconds(text, option->value) && in_range(option))
			return 0;
		snprintf(wanted, sizeof(wanted),
			 "%.10g to %.10g seconds, such as 2.5, 250ms or 1min",
			 (double)option->min / 1000, (double)option->max / 1000);
		break;
	case OPTION_NAME:
	case OPTION_LIST:
		*option->text = text;
		return 0;
	case OPTION_QP_TYPE:
		if (parse_qp_type(text, option->value))
			return 0;
		snprintf(wanted, sizeof(wanted), "rc, uc or ud");
		break;
	case OPTION_TRANSPORT:
		if (parse_transport(text, option->value))
			return 0;
		snprintf(wanted, sizeof(wanted), "tcp, ud, scm, ucm or cm");
		break;
	}
	return usage_error(command, "--%s takes %s, not '%s'", option->name, wanted, text);
}

static int check_operands(const struct command *command, char **operands, int count)
{
	if (count < command->operands_min)
		return usage_error(command, "%s needs %s", command->name, command->operands);
	if (command->operands_max != OPERANDS_REST && count > command->operands_max)
		return usage_error(command, "unexpected argument '%s'",
				   operands[command->operands_max]);
	return 0;
}

/* What getopt_long() returns. The option at index N of a command's table gives FIRST_OPTION + N. */
enum { FOUND_OPERAND = 1, FOUND_HELP = 'h', FOUND_JSON = 256, FIRST_OPTION };

/*
 * The caller frees the result. A flag's value is let through, so that set_option() can refuse it.
 */
static struct option *long_options_of(const struct command *command)
{
	struct option *table;
	int count = 0;

	while (command->options && command->options[count].name)
		count++;
	table = allocated(calloc((size_t)count + 3, sizeof(*table)));
	for (int i = 0; i < count; i++) {
		const struct command_option *option = &command->options[i];

		table[i] = (struct option){
			option->name,
			option->type == OPTION_FLAG ? optional_argument : required_argument,
			NULL,
			FIRST_OPTION + i,
		};
	}
	table[count] = (struct option){ "help", no_argument, NULL, FOUND_HELP };
	if (command->json)
		table[count + 1] = (struct option){ "json", no_argument, NULL, FOUND_JSON };
	return table;
}

/* Abbreviations are refused, since a later option would break the scripts that used them. */
static bool is_spelt_out(const char *word, const struct option *table)
{
	const size_t length = strcspn(word + 2, "=");

	for (; word[1] == '-' && table->name; table++)
		if (strlen(table->name) == length && !strncmp(table->name, word + 2, length))
			return true;
	return !strcmp(word, "-h");
}

/* Acts on what getopt_long() has @found in @word. Returns an exit status, or KEEP_PARSING. */
static int take_option(const struct command *command, const struct option *table, const char *word,
		       int found)
{
	const struct command_option *option;

	if (found == '?' || !is_spelt_out(word, table))
		return usage_error(command, "%s has no option '%s'", command->name, word);
	if (found == ':')
		return usage_error(command, "%s needs a value", word);
	if (found == FOUND_HELP) {
		command_help(command);
		return EXIT_SUCCESS;
	}
	if (found == FOUND_JSON) {
		output_use_json();
		return KEEP_PARSING;
	}
	option = &command->options[found - FIRST_OPTION];
	if (!optarg)
		*option->value = 1;
	else if (set_option(command, option, optarg))
		return EXIT_USAGE;
	return KEEP_PARSING;
}

int command_run(const struct command *command, char **arguments)
{
	/* With '+' the options end at the first operand, and with '-' they may follow it. */
	const char *letters = command->operands_max == OPERANDS_REST ? "+:h" : "-:h";
	struct option *table = long_options_of(command);
	char **operands = arguments; /* gathered in place, behind the parser */
	char **argv = arguments - 1;
	int status = KEEP_PARSING, argc = 1, count = 0;

	while (argv[argc])
		argc++;
	optind = 0; /* this makes getopt_long() start afresh, at argv[1] */
	while (status == KEEP_PARSING) {
		const char *word = argv[optind ?: 1] ?: "";
		const int found = getopt_long(argc, argv, letters, table, NULL);

		if (found == -1)
			break;
		if (found == FOUND_OPERAND)
			operands[count++] = optarg;
		else
			status = take_option(command, table, word, found);
	}
	free(table);
	if (status != KEEP_PARSING)
		return status;
	while (optind < argc)
		operands[count++] = argv[optind++];
	operands[count] = NULL;
	if (check_operands(command, operands, count))
		return EXIT_USAGE;
	return command->run(command, operands);
}
