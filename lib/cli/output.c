// SPDX-License-Identifier: BSD-2-Clause
/* Prints events, errors and progress, as text for people or as JSON. */
#include "lib/cli/output.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <json-c/json.h>
#include <qplink.h>

#include "lib/cli/text.h"

#define ERASE_LINE "\r\033[K"

static bool use_json;
static bool progress_shown;

void output_use_json(void)
{
	use_json = true;
}

bool output_is_json(void)
{
	return use_json;
}

bool output_flush(void)
{
	return fflush(stdout) == 0 && !ferror(stdout);
}

void output_progress(const char *doing, uint64_t done, uint64_t total)
{
	if (!progress_shown && !isatty(STDERR_FILENO))
		return;
	fprintf(stderr, ERASE_LINE "%s: %" PRIu64 " of %" PRIu64, doing, done, total);
	progress_shown = true;
}

static void end_progress(void)
{
	if (progress_shown)
		fputs(ERASE_LINE, stderr);
	progress_shown = false;
}

static struct json_object *json_text(const char *text)
{
	char *clean = text_clean(text, TEXT_JSON);
	struct json_object *value = json_object_new_string(clean);

	free(clean);
	return value;
}

static struct json_object *json_value(const struct field *field)
{
	char digits[32];

	switch (field->type) {
	case FIELD_NUMBER:
		return json_object_new_uint64(field->number);
	case FIELD_REAL:
		snprintf(digits, sizeof(digits), "%.3f", field->real);
		return json_object_new_double_s(field->real, digits);
	case FIELD_FLAG:
		return json_object_new_boolean(field->number != 0);
	default:
		return json_text(field->text);
	}
}

void output_json(const char *event, const struct field *fields)
{
	const int style = JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE;
	struct json_object *object = allocated(json_object_new_object());

	json_object_object_add(object, "event", allocated(json_text(event)));
	for (; fields->key; fields++)
		if (fields->type != FIELD_ABSENT)
			json_object_object_add(object, fields->key, allocated(json_value(fields)));
	end_progress();
	puts(json_object_to_json_string_ext(object, style));
	output_flush();
	json_object_put(object);
}

__attribute__((format(printf, 3, 0))) static void print_line(FILE *stream, const char *prefix,
							     const char *format, va_list values)
{
	char line[OUTPUT_LINE_MAX];
	char *clean;

	vsnprintf(line, sizeof(line), format, values);
	clean = text_clean(line, TEXT_TERMINAL);
	end_progress();
	fprintf(stream, "%s%s\n", prefix, clean);
	free(clean);
}

void output_line(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	print_line(stdout, "", format, values);
	va_end(values);
}

void output_event(const char *event, const struct field *fields, const char *format, ...)
{
	va_list values;

	if (use_json) {
		output_json(event, fields);
		return;
	}
	va_start(values, format);
	print_line(stdout, "", format, values);
	va_end(values);
}

void output_error(const char *format, ...)
{
	va_list values;

	output_flush(); /* keeps the order where both streams go to one place */
	va_start(values, format);
	print_line(stderr, "qplink: ", format, values);
	va_end(values);
}

int output_failure(const char *event, enum qplink_reason reason, const char *format, ...)
{
	const char *name = qplink_reason_name(reason);
	char message[OUTPUT_LINE_MAX];
	va_list values;

	va_start(values, format);
	vsnprintf(message, sizeof(message), format, values);
	va_end(values);
	if (use_json)
		output_json(event,
			    FIELDS(field_text("reason", name), field_text("message", message)));
	else
		output_error("%s (%s)", message, name);
	return EXIT_FAILURE;
}

int output_last_failure(void)
{
	return output_failure("failed", qplink_last_reason(), "%s", qplink_last_message());
}
