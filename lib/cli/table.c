// SPDX-License-Identifier: BSD-2-Clause
/* Lays rows of fields out for people: as a table, as a record or as a line of a log. */
#include "lib/cli/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "lib/cli/text.h"

#define DURATION_SUFFIX "_ms"
#define GAP 2
#define NOTHING "-"

struct column {
	char *heading;
	size_t width;
	bool numeric; /* aligned to the right */
	char **cells; /* by row; NULL where a row lacks this key */
	size_t capacity;
	struct column *next;
};

static bool is_duration(const struct field *field)
{
	const char *suffix = strrchr(field->key, '_');

	return field->type == FIELD_NUMBER && suffix && strcmp(suffix, DURATION_SUFFIX) == 0;
}

/* The caller frees the result. A duration's value carries the unit, so its key does not. */
static char *show_key(const struct field *field)
{
	char *key = text_clean(field->key, TEXT_TERMINAL);

	if (is_duration(field))
		key[strlen(key) - strlen(DURATION_SUFFIX)] = '\0';
	return key;
}

/* The caller frees the result. */
static char *show_value(const struct field *field)
{
	char text[32] = NOTHING;

	if (field->type == FIELD_TEXT && *field->text)
		return text_clean(field->text, TEXT_TERMINAL);
	if (is_duration(field))
		text_duration(text, sizeof(text), field->number);
	else if (field->type == FIELD_NUMBER)
		snprintf(text, sizeof(text), "%" PRIu64, field->number);
	else if (field->type == FIELD_REAL)
		snprintf(text, sizeof(text), "%.3f", field->real);
	else if (field->type == FIELD_FLAG)
		snprintf(text, sizeof(text), "%s", field->number ? "yes" : "no");
	return allocated(strdup(text));
}

/* A new column goes after that of the row's previous field, or first if there is none. */
static struct column *column_for(struct table *table, const struct field *field,
				 struct column *previous)
{
	char *heading = show_key(field);
	struct column *column, **place;

	for (char *at = heading; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	for (column = table->columns; column; column = column->next) {
		if (strcmp(column->heading, heading) == 0) {
			free(heading);
			return column;
		}
	}
	column = allocated(calloc(1, sizeof(*column)));
	column->heading = heading;
	column->width = text_width(heading);
	column->numeric = field->type == FIELD_NUMBER || field->type == FIELD_REAL;
	place = previous ? &previous->next : &table->columns;
	column->next = *place;
	*place = column;
	return column;
}

static void set_cell(struct column *column, size_t row, char *text)
{
	if (row >= column->capacity) {
		size_t capacity = 2 * (row + 1);

		column->cells = allocated(reallocarray(column->cells, capacity, sizeof(char *)));
		while (column->capacity < capacity)
			column->cells[column->capacity++] = NULL;
	}
	free(column->cells[row]);
	column->cells[row] = text;
	column->width = MAX(column->width, text_width(text));
}

void table_add(struct table *table, const struct field *fields)
{
	for (struct column *column = NULL; fields->key; fields++) {
		column = column_for(table, fields, column);
		set_cell(column, table->rows, show_value(fields));
	}
	table->rows++;
}

static void print_cell(const struct column *column, const char *text)
{
	int padding = (int)(column->width - text_width(text));
	int before = column->numeric ? padding : 0;

	if (column->next)
		printf("%*s%s%*s", before, "", text, padding - before + GAP, "");
	else
		printf("%*s%s\n", before, "", text);
}

/* That of the terminal, or else of $COLUMNS. Other output has no limit. */
static size_t line_width(void)
{
	const char *columns = getenv("COLUMNS");
	struct winsize size;

	if (!ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) && size.ws_col)
		return size.ws_col;
	return (columns ? strtoul(columns, NULL, 10) : 0) ?: SIZE_MAX;
}

static void print_wrapped(const char *lead, const char *text)
{
	const size_t indent = text_width(lead), width = line_width();
	char *words = allocated(strdup(text)), *rest = words;
	size_t at = indent;

	fputs(lead, stdout);
	for (const char *word; (word = strsep(&rest, " "));) {
		if (at > indent && at + 1 + text_width(word) > width) {
			printf("\n%*s", (int)indent, "");
			at = indent;
		}
		printf("%s%s", at > indent ? " " : "", word);
		at += (at > indent) + text_width(word);
	}
	putchar('\n');
	free(words);
}

void print_paragraph(const char *lead, const char *text)
{
	char *clean = text_clean(text, TEXT_TERMINAL);

	print_wrapped(lead, clean);
	free(clean);
}

static bool fits(const struct table *table)
{
	size_t width = 0;

	for (const struct column *column = table->columns; column; column = column->next)
		width += column->width + (column->next ? GAP : 0);
	return width <= line_width();
}

/* NULL if there is no such column, or no need to take it out. */
static struct column *take_out_to_fit(struct table *table, const char *heading)
{
	struct column **place = &table->columns, *column;

	while (*place && strcmp((*place)->heading, heading) != 0)
		place = &(*place)->next;
	column = fits(table) ? NULL : *place;
	if (column)
		*place = column->next;
	return column;
}

static void column_free(struct column *column)
{
	if (!column)
		return;
	for (size_t row = 0; row < column->capacity; row++)
		free(column->cells[row]);
	free(column->cells);
	free(column->heading);
	free(column);
}

static const char *cell(const struct column *column, size_t row)
{
	return column && row < column->capacity ? column->cells[row] : NULL;
}

void table_print(struct table *table, const char *const *spare)
{
	struct column *sentences =
		take_out_to_fit(table, "MESSAGE") ?: take_out_to_fit(table, "WHY");
	const struct column *column;

	for (; spare && *spare; spare++)
		column_free(take_out_to_fit(table, *spare));
	for (column = table->columns; column; column = column->next)
		print_cell(column, column->heading);
	for (size_t row = 0; row < table->rows; row++) {
		for (column = table->columns; column; column = column->next)
			print_cell(column, cell(column, row) ?: NOTHING);
		if (cell(sentences, row))
			print_wrapped("    ", cell(sentences, row));
	}
	column_free(sentences);
}

void table_free(struct table *table)
{
	while (table->columns) {
		struct column *column = table->columns;

		table->columns = column->next;
		column_free(column);
	}
	table->rows = 0;
}

void print_record(const struct field *fields)
{
	size_t width = 0;

	for (const struct field *field = fields; field->key; field++)
		width = MAX(width, strlen(field->key));
	for (; fields->key; fields++) {
		char *key = show_key(fields);
		char *value = show_value(fields);

		printf("%-*s%s\n", (int)width + GAP, key, value);
		free(key);
		free(value);
	}
}

/* Quoted where need be, so that a value cannot pass for further keys. */
static void print_word(const char *value)
{
	if (!strpbrk(value, " \"=")) {
		fputs(value, stdout);
		return;
	}
	putchar('"');
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			putchar('\\');
		putchar(*value);
	}
	putchar('"');
}

void print_log_line(const struct field *fields)
{
	struct timespec now;
	struct tm local;

	clock_gettime(CLOCK_REALTIME, &now);
	localtime_r(&now.tv_sec, &local);
	printf("%02d:%02d:%02d.%03ld", local.tm_hour, local.tm_min, local.tm_sec,
	       now.tv_nsec / 1000000);
	for (; fields->key; fields++) {
		char *key = show_key(fields);
		char *value = show_value(fields);

		if (strcmp(key, "event") == 0)
			putchar(' ');
		else
			printf(" %s=", key);
		print_word(value);
		free(key);
		free(value);
	}
	putchar('\n');
	output_flush();
}
