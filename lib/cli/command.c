// SPDX-License-Identifier: BSD-2-Clause
/* Parses a command's arguments by its description, and prints its help from the same. */
#include "lib/cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <qplink.h>

#include "lib/cli/output.h"

static const char *const placeholders[] = {
	[OPTION_FLAG] = "",	      [OPTION_NUMBER] = "N",	   [OPTION_BYTES] = "BYTES",
	[OPTION_SECONDS] = "SECONDS", [OPTION_TRANSPORT] = "NAME",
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

/* Digits alone: no sign, space or base prefix. Returns what follows them, or NULL. */
static const char *parse_digits(const char *text, int64_t *value)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return NULL;
	errno = 0;
	*value = strtoll(text, &end, 10);
	return errno ? NULL : end;
}

static bool parse_number(const char *text, int64_t *value)
{
	text = parse_digits(text, value);
	return text && !*text;
}

static bool parse_bytes(const char *text, int64_t *value)
{
	static const struct {
		const char *suffix;
		int64_t bytes;
	} units[] = { { "", 1 },
		      { "k", 1 << 10 },
		      { "KiB", 1 << 10 },
		      { "M", 1 << 20 },
		      { "MiB", 1 << 20 } };

	text = parse_digits(text, value);
	for (size_t i = 0; text && i < ARRAY_SIZE(units); i++)
		if (strcasecmp(text, units[i].suffix) == 0)
			return !__builtin_mul_overflow(*value, units[i].bytes, value);
	return false;
}

static bool parse_seconds(const char *text, int64_t *ms)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || text[strspn(text, "0123456789.")] || seconds > INT32_MAX)
		return false;
	*ms = (int64_t)(seconds * 1e6 + 999.5) / 1000; /* up: a short time must not become none */
	return true;
}

static bool parse_transport(const char *text, int64_t *value)
{
	for (*value = QPLINK_TRANSPORT_TCP; *value <= QPLINK_TRANSPORT_UCM; ++*value)
		if (strcmp(text, qplink_transport_name((enum qplink_transport)(*value))) == 0)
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
		snprintf(wanted, sizeof(wanted), "%.10g to %.10g seconds",
			 (double)option->min / 1000, (double)option->max / 1000);
		break;
	case OPTION_TRANSPORT:
		if (parse_transport(text, option->value))
			return 0;
		snprintf(wanted, sizeof(wanted), "tcp, ud, scm or ucm");
		break;
	}
	return usage_error(command, "--%s takes %s, not '%s'", option->name, wanted, text);
}

/* Abbreviations are not accepted: a later option would break the scripts that used them. */
static const struct command_option *find_option(const struct command *command, const char *word)
{
	size_t length;

	if (strncmp(word, "--", 2) != 0)
		return NULL;
	word += 2;
	length = strcspn(word, "=");
	for (const struct command_option *at = command->options; at && at->name; at++)
		if (strlen(at->name) == length && strncmp(at->name, word, length) == 0)
			return at;
	return NULL;
}

/* Takes "--name", "--name=value" or "--name value" off the arguments. */
static int take_option(const struct command *command, char ***arguments)
{
	const char *word = *(*arguments)++;
	const struct command_option *option = find_option(command, word);
	const char *equals = strchr(word, '=');

	if (command->json && strcmp(word, "--json") == 0) {
		output_use_json();
		return 0;
	}
	if (!option)
		return usage_error(command, "%s has no option '%s'", command->name, word);
	if (equals)
		return set_option(command, option, equals + 1);
	if (option->type == OPTION_FLAG) {
		*option->value = 1;
		return 0;
	}
	if (!**arguments)
		return usage_error(command, "--%s needs a value", option->name);
	return set_option(command, option, *(*arguments)++);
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

int command_run(const struct command *command, char **arguments)
{
	char **operands = arguments; /* gathered in place, behind the parser */
	bool options_ended = false;
	int count = 0;

	while (*arguments) {
		const char *word = *arguments;

		if (options_ended || word[0] != '-' || !word[1]) {
			operands[count++] = *arguments++;
			options_ended |= command->operands_max == OPERANDS_REST;
		} else if (strcmp(word, "--") == 0) {
			options_ended = true;
			arguments++;
		} else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
			command_help(command);
			return EXIT_SUCCESS;
		} else if (take_option(command, &arguments)) {
			return EXIT_USAGE;
		}
	}
	operands[count] = NULL;
	if (check_operands(command, operands, count))
		return EXIT_USAGE;
	return command->run(command, operands);
}
