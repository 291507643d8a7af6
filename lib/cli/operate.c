// SPDX-License-Identifier: BSD-2-Clause
/* The commands about one connection, about the running settings, and for draining the host. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/cli/command.h"
#include "lib/cli/query.h"
#include "lib/cli/table.h"
#include "lib/cli/text.h"

#define DECIDER_SUFFIX "_by"
#define VALUE_WIDTH 12

static const char *device, *peer;
static int64_t only_changed;

static int ask(const struct command *command, const char *argument,
	       void (*take_row)(const struct field *fields, void *user), void *user)
{
	char *topic;
	int status;

	if (asprintf(&topic, "%s%s%s", command->name, argument && *argument ? " " : "",
		     argument ?: "") < 0)
		allocated(NULL);
	status = query_run(&(struct query){ .topic = topic,
					    .host = peer,
					    .device = device,
					    .take_row = take_row,
					    .user = user });
	free(topic);
	return status;
}

static uint64_t number_of(const struct field *fields, const char *key)
{
	const struct field *field = fields_find(fields, key);

	return field ? field->number : 0;
}

static bool names_decider(const struct field *fields, const char *key)
{
	const size_t length = strlen(key), stem = length - strlen(DECIDER_SUFFIX);
	char *attribute;
	bool is_there;

	if (length <= strlen(DECIDER_SUFFIX) || strcmp(key + stem, DECIDER_SUFFIX) != 0)
		return false;
	attribute = allocated(strndup(key, stem));
	is_there = fields_find(fields, attribute) != NULL;
	free(attribute);
	return is_there;
}

/*
 * Returns the value followed by what decided it, to be freed; or NULL if nothing is said to have.
 */
static char *with_decider(const struct field *fields, const struct field *field)
{
	char key[64], number[24], *text;

	snprintf(key, sizeof(key), "%s" DECIDER_SUFFIX, field->key);
	if (!fields_find(fields, key))
		return NULL;
	snprintf(number, sizeof(number), "%" PRIu64, field->number);
	if (asprintf(&text, "%-*s (%s)", VALUE_WIDTH,
		     field->type == FIELD_TEXT ? field->text : number,
		     fields_text(fields, key)) < 0)
		allocated(NULL);
	return text;
}

static void print_connection(const struct field *fields, void *user)
{
	size_t count = 0, kept = 0;
	struct field *shown;
	char **texts;

	if (output_is_json()) {
		output_json("connection", fields);
		return;
	}
	while (fields[count].key)
		count++;
	shown = allocated(calloc(count + 1, sizeof(*shown)));
	texts = (char **)allocated(calloc(count + 1, sizeof(*texts)));
	for (size_t i = 0; i < count; i++) {
		if (names_decider(fields, fields[i].key))
			continue;
		texts[kept] = with_decider(fields, &fields[i]);
		shown[kept] = texts[kept] ? field_text(fields[i].key, texts[kept]) : fields[i];
		kept++;
	}
	print_record(shown);
	while (kept)
		free(texts[--kept]);
	free((void *)texts);
	free(shown);
}

/* `qplink list` shows a QP as LOCAL>REMOTE, which may be given as it is, in quotes. */
static char *local_qp(char *operand)
{
	operand[strcspn(operand, ">")] = '\0';
	return operand;
}

static int show(const struct command *command, char **operands)
{
	return ask(command, local_qp(operands[0]), print_connection, NULL);
}

static void print_ended(const struct field *fields, void *user)
{
	output_event("ended", fields,
		     "Ended the connection of process %" PRIu64 " for \"%s\" with %s.",
		     number_of(fields, "pid"), fields_text(fields, "service"),
		     fields_text(fields, "peer"));
}

static int end(const struct command *command, char **operands)
{
	return ask(command, local_qp(operands[0]), print_ended, NULL);
}

static void print_setting(const struct field *fields, void *user)
{
	const char *section = fields_text(fields, "section");
	char **current = (char **)user;

	if (only_changed && number_of(fields, "default"))
		return;
	if (!output_is_json() && (!*current || strcmp(*current, section) != 0)) {
		if (*current)
			output_line("%s", "");
		output_line("[%s]", section);
		free(*current);
		*current = allocated(strdup(section));
	}
	output_event("setting", fields, "%s = %s", fields_text(fields, "key"),
		     fields_text(fields, "value"));
}

static int config(const struct command *command, char **operands)
{
	char *section = NULL;
	const int status = ask(command, NULL, print_setting, (void *)&section);

	free(section);
	return status;
}

static void print_drain(const struct field *fields, void *user)
{
	output_event("drain", fields, "This host makes %s. It has %" PRIu64 " now.",
		     number_of(fields, "draining") ? "no new connections" : "new connections again",
		     number_of(fields, "connections"));
}

static int drain(const struct command *command, char **operands)
{
	return ask(command, operands[0], print_drain, NULL);
}

static const struct command_option selection_options[] = {
	{ "device", OPTION_NAME, .text = &device,
	  .help = "the QP's device, if two have that number" },
	{ "peer", OPTION_NAME, .text = &peer, .help = "the other host, if the QP serves several" },
	{ NULL },
};

static const struct command_option config_options[] = {
	{ "changed", OPTION_FLAG, &only_changed, .help = "leave out what is at its default" },
	{ NULL },
};

const struct command show_command = {
	.name = "show",
	.operands = "QPN",
	.operands_min = 1,
	.operands_max = 1,
	.summary = "Show one connection, and what decided each of its values",
	.details = "QPN is the number of its local QP, as `qplink list` gives it.",
	.options = selection_options,
	.json = true,
	.run = show,
};

const struct command end_command = {
	.name = "end",
	.operands = "QPN",
	.operands_min = 1,
	.operands_max = 1,
	.summary = "End one connection",
	.details =
		"Both applications are told, with the reason admin_closed, and their QPs are flushed.",
	.options = selection_options,
	.json = true,
	.run = end,
};

const struct command config_command = {
	.name = "config",
	.summary = "Print the settings that the daemon is using",
	.options = config_options,
	.json = true,
	.run = config,
};

const struct command drain_command = {
	.name = "drain",
	.operands = "[REASON]",
	.operands_max = 1,
	.summary = "Refuse new connections, and tell the callers why",
	.details =
		"Existing connections go on. It lasts until `qplink resume`, or the daemon's restart.",
	.json = true,
	.run = drain,
};

const struct command resume_command = {
	.name = "resume",
	.summary = "Make new connections again, after a drain",
	.json = true,
	.run = drain,
};
