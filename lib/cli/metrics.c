// SPDX-License-Identifier: BSD-2-Clause
/* qplink metrics: the daemon's numbers in Prometheus's text format. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/cli/command.h"
#include "lib/cli/query.h"
#include "lib/cli/text.h"

#define US_PER_SECOND 1000000

/* A backslash is escaped everywhere, and a quote in a label's value. */
static void print_escaped(const char *text, const char *special)
{
	char *clean = text_clean(text, TEXT_TERMINAL);

	for (const char *at = clean; *at; at++) {
		if (strchr(special, *at))
			putchar('\\');
		putchar(*at);
	}
	free(clean);
}

static void print_labels(const struct field *fields)
{
	bool any = false;

	for (; fields->key; fields++) {
		if (fields->type != FIELD_TEXT || strcmp(fields->key, "metric") == 0)
			continue;
		printf("%c%s=\"", any ? ',' : '{', fields->key);
		print_escaped(fields->text, "\\\"");
		putchar('"');
		any = true;
	}
	if (any)
		putchar('}');
}

static void take_row(const struct field *fields, void *user)
{
	const char *metric = fields_text(fields, "metric");
	const struct field *value = fields_find(fields, "value");
	const struct field *time = fields_find(fields, "value_us");

	if (output_is_json()) {
		output_json("metric", fields);
	} else if (fields_find(fields, "help")) {
		printf("# HELP %s ", metric);
		print_escaped(fields_text(fields, "help"), "\\");
		printf("\n# TYPE %s %s\n", metric, fields_text(fields, "type"));
	} else if (value || time) {
		fputs(metric, stdout);
		print_labels(fields);
		if (value)
			printf(" %" PRIu64 "\n", value->number);
		else
			printf(" %" PRIu64 ".%06" PRIu64 "\n", time->number / US_PER_SECOND,
			       time->number % US_PER_SECOND);
	}
}

static int run(const struct command *command, char **operands)
{
	return query_run(&(struct query){ .topic = command->name, .take_row = take_row });
}

const struct command metrics_command = {
	.name = "metrics",
	.summary = "Print counters and handshake times for Prometheus",
	.details = "The output suits the node exporter's textfile collector.",
	.json = true,
	.run = run,
};
