// SPDX-License-Identifier: BSD-2-Clause
/* Lays rows of fields out for people: as a table, as a record or as a line of a log. */
#include "lib/cli/table.h"

#include <ctype.h>
#include <inttypes.h>
#include <libsmartcols.h>
#include <locale.h>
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

/* libsmartcols fails only for want of memory. */
static void must_succeed(int error)
{
	if (error)
		allocated(NULL);
}

static struct libscols_column *find_column(const struct table *table, const char *heading)
{
	for (size_t i = 0; i < scols_table_get_ncols(table->cells); i++) {
		struct libscols_column *column = scols_table_get_column(table->cells, i);

		if (!strcmp(scols_cell_get_data(scols_column_get_header(column)), heading))
			return column;
	}
	return NULL;
}

/* A new column goes after that of the row's previous field, or first if there is none. */
static struct libscols_column *column_for(struct table *table, const struct field *field,
					  struct libscols_column *previous)
{
	const bool numeric = field->type == FIELD_NUMBER || field->type == FIELD_REAL;
	char *heading = show_key(field);
	struct libscols_column *column;

	for (char *at = heading; *at; at++)
		*at = (char)toupper((unsigned char)*at);
	column = find_column(table, heading);
	if (!column) {
		column = allocated(scols_table_new_column(table->cells, heading, 0,
							  numeric ? SCOLS_FL_RIGHT : 0));
		must_succeed(scols_table_move_column(table->cells, previous, column));
	}
	free(heading);
	return column;
}

static struct libscols_table *new_cells(void)
{
	struct libscols_table *cells = allocated(scols_new_table());

	/* The text is clean UTF-8 already, whatever the user's locale, and is never cut short. */
	setlocale(LC_CTYPE, "C.UTF-8");
	scols_table_enable_noencoding(cells, 1);
	scols_table_set_termforce(cells, SCOLS_TERMFORCE_NEVER);
	must_succeed(scols_table_set_column_separator(cells, "  "));
	return cells;
}

void table_add(struct table *table, const struct field *fields)
{
	struct libscols_column *column = NULL;
	struct libscols_line *line;

	if (!table->cells)
		table->cells = new_cells();
	for (const struct field *field = fields; field->key; field++)
		if (field->type != FIELD_ABSENT)
			column = column_for(table, field, column);
	line = allocated(scols_table_new_line(table->cells, NULL));
	for (const struct field *field = fields; field->key; field++)
		if (field->type != FIELD_ABSENT)
			must_succeed(scols_cell_refer_data(
				scols_line_get_column_cell(line, column_for(table, field, NULL)),
				show_value(field)));
	table->rows++;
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

/* Returns the heading and the rows, a line each. The caller frees them. */
static char *lay_out(const struct table *table)
{
	char *text = NULL;

	must_succeed(scols_print_table_to_string(table->cells, &text));
	return allocated(text);
}

static bool fits(const struct table *table)
{
	const size_t width = line_width();
	char *text = width == SIZE_MAX ? NULL : lay_out(table), *rest = text;
	bool all_fit = true;

	for (const char *line; all_fit && (line = strsep(&rest, "\n"));)
		all_fit = text_width(line) <= width;
	free(text);
	return all_fit;
}

/* Returns the column if it has been hidden; NULL if there is none, or the table fits with it. */
static struct libscols_column *hide_to_fit(struct table *table, const char *heading)
{
	struct libscols_column *column = find_column(table, heading);

	if (!column || fits(table))
		return NULL;
	scols_column_set_flags(column, scols_column_get_flags(column) | SCOLS_FL_HIDDEN);
	return column;
}

static bool has_only(const struct table *table, struct libscols_column *column, const char *usual)
{
	for (size_t i = 0; i < table->rows; i++) {
		const char *value = scols_cell_get_data(
			scols_line_get_column_cell(scols_table_get_line(table->cells, i), column));

		if (strcmp(value, usual) != 0 && strcmp(value, NOTHING) != 0)
			return false;
	}
	return true;
}

static void hide_spare(struct table *table, const char *spare)
{
	char *usual = allocated(strdup(spare)), *heading = strsep(&usual, "=");
	struct libscols_column *column = find_column(table, heading);

	if (column && (!usual || has_only(table, column, usual)))
		hide_to_fit(table, heading);
	free(heading);
}

/* Shows where a row lacks a key. */
static void fill_gaps(struct table *table, struct libscols_iter *lines)
{
	struct libscols_line *line;

	while (!scols_table_next_line(table->cells, lines, &line))
		for (size_t i = 0; i < scols_line_get_ncells(line); i++)
			if (!scols_cell_get_data(scols_line_get_cell(line, i)))
				must_succeed(scols_line_set_data(line, i, NOTHING));
	scols_reset_iter(lines, SCOLS_ITER_FORWARD);
}

void table_print(struct table *table, const char *const *spare)
{
	struct libscols_column *sentences;
	struct libscols_iter *lines;
	struct libscols_line *line;
	char *text, *rest;

	if (!table->rows)
		return;
	lines = allocated(scols_new_iter(SCOLS_ITER_FORWARD));
	fill_gaps(table, lines);
	sentences = hide_to_fit(table, "MESSAGE") ?: hide_to_fit(table, "WHY");
	for (; spare && *spare; spare++)
		hide_spare(table, *spare);
	text = rest = lay_out(table);
	puts(strsep(&rest, "\n"));
	while (rest && !scols_table_next_line(table->cells, lines, &line)) {
		const char *sentence =
			sentences ?
				scols_cell_get_data(scols_line_get_column_cell(line, sentences)) :
				NOTHING;

		puts(strsep(&rest, "\n"));
		if (strcmp(sentence, NOTHING) != 0)
			print_wrapped("    ", sentence);
	}
	free(text);
	scols_free_iter(lines);
}

void table_free(struct table *table)
{
	scols_unref_table(table->cells);
	*table = (struct table){ 0 };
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
