/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Everything that a command reports goes through here, as text for people or as JSON.
 * Strings need no cleaning beforehand.
 */
#ifndef LIB_CLI_OUTPUT_H
#define LIB_CLI_OUTPUT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <qplink/types.h>

#define OUTPUT_LINE_MAX 1024

enum field_type { FIELD_TEXT, FIELD_NUMBER, FIELD_REAL, FIELD_FLAG, FIELD_ABSENT };

struct field {
	const char *key; /* NULL ends a list */
	enum field_type type;
	const char *text;
	uint64_t number; /* a flag too */
	double real;
};

#define FIELDS(...) ((const struct field[]){ __VA_ARGS__, { .key = NULL } })

static inline struct field field_text(const char *key, const char *text)
{
	return (struct field){ .key = key, .type = text ? FIELD_TEXT : FIELD_ABSENT, .text = text };
}

static inline struct field field_number(const char *key, uint64_t number)
{
	return (struct field){ .key = key, .type = FIELD_NUMBER, .number = number };
}

/* Left out if negative, as an option is that was not given. */
static inline struct field field_optional(const char *key, int64_t number)
{
	return number < 0 ? field_text(key, NULL) : field_number(key, (uint64_t)number);
}

static inline struct field field_real(const char *key, double real)
{
	return (struct field){ .key = key, .type = FIELD_REAL, .real = real };
}

static inline struct field field_flag(const char *key, bool flag)
{
	return (struct field){ .key = key, .type = FIELD_FLAG, .number = flag };
}

void output_use_json(void);
bool output_is_json(void);

/* One JSON object on a line, flushed. A field called "event" takes the place of the given one. */
void output_json(const char *event, const struct field *fields);

/* A line of text, which may stay buffered until output_flush(). Not for use with --json. */
void output_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The fields with --json, else the line. */
void output_event(const char *event, const struct field *fields, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Why the command fails: the event with --json, else an error. Returns EXIT_FAILURE. */
int output_failure(const char *event, enum qplink_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* A "failed" event for the library call that has just failed. Returns EXIT_FAILURE. */
int output_last_failure(void);

/* A line on standard error, in either mode. */
void output_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A counter that rewrites itself on standard error, if that is a terminal. Any output ends it. */
void output_progress(const char *doing, uint64_t done, uint64_t total);

/* Returns false if any output has been lost. */
bool output_flush(void);

#endif
