// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads INI text with iniparser, after screening it.
 *
 * iniparser silently misreads some lines (a comment after a header, text after a quote, a final
 * backslash), merges repeated keys, lower-cases headers and keeps no line numbers. So it is given
 * a copy without comments, in which each statement stands alone in a section named after its line
 * number, and a header is the quoted value of HEADER_KEY.
 */
#include "daemon/config/ini.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#if __has_include(<iniparser/iniparser.h>)
#include <iniparser/iniparser.h>
#else
#include <iniparser.h>
#endif

#include "proto/text/printable.h"

#define HEADER_KEY "["
#define STATEMENT_MAX 1000 /* iniparser's lines hold 1022 bytes */
#define STATEMENTS_MAX 8192
#define BLANKS " \t"

static bool is_ascii(const char *text)
{
	while (*text && isascii(*text))
		text++;
	return !*text;
}

bool ini_fail(const struct ini_place *place, const char *format, ...)
{
	char *text = place->error->text;
	const size_t size = sizeof(place->error->text);
	va_list arguments;
	size_t length;

	if (place->line)
		snprintf(text, size, "%.300s:%u: ", place->source, place->line);
	else
		snprintf(text, size, "%.300s: ", place->source);
	length = strlen(text);
	va_start(arguments, format);
	vsnprintf(text + length, size - length, format, arguments);
	va_end(arguments);
	/* A letter or a dash that only looks right would otherwise be a riddle. */
	if (!is_ascii(text + length)) {
		for (; text[length]; length++)
			text[length] = isascii(text[length]) ? text[length] : '?';
		snprintf(text + length, size - length, " (? marks a byte that is not ASCII)");
	}
	text_make_printable(text);
	return false;
}

char *ini_trim(char *text)
{
	size_t length = strlen(text);

	while (length && isspace((unsigned char)text[length - 1]))
		text[--length] = '\0';
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/*
 * Makes spaces of an invisible character, except within a word or a quote, where it may be meant.
 */
static void blank_out(char *line, const char *invisible)
{
	const char *quote = line + strcspn(line, "\"'");
	const size_t length = strlen(invisible);

	for (char *at = strstr(line, invisible); at && at < quote;
	     at = strstr(at + length, invisible))
		if (at == line || strchr(BLANKS "=,", at[-1]) || strchr(BLANKS "=#;", at[length]))
			memset(at, ' ', length);
}

static bool at_end(const char *rest)
{
	rest += strspn(rest, BLANKS);
	return !*rest || *rest == '#' || *rest == ';';
}

static bool screen_header(const struct ini_place *place, char *line)
{
	char *close = strchr(line, ']');

	if (!close || !at_end(close + 1) || memchr(line, '"', (size_t)(close - line)))
		return ini_fail(place, "expected [SECTION] alone on the line, not '%.80s'", line);
	close[1] = '\0';
	return true;
}

/* In "a#b" or "a; b" the mark could as well be part of the value, or part a list. */
static bool starts_comment(const char *mark)
{
	return isblank((unsigned char)mark[-1]) || !mark[1] ||
	       (*mark == '#' && isblank((unsigned char)mark[1]));
}

static bool screen_setting(const struct ini_place *place, char *line)
{
	const size_t key_length = strcspn(line, "=#;");
	char *value = line + key_length;
	char *end;

	if (*value != '=' || key_length == 0)
		return ini_fail(place, "expected KEY = VALUE, not '%.80s'", line);
	value += 1 + strspn(value + 1, BLANKS);
	if (*value == '"' || *value == '\'') {
		end = strchr(value + 1, *value);
		if (!end || !at_end(++end))
			return ini_fail(place, "quotes must enclose the whole value in '%.80s'",
					line);
	} else {
		end = value + strcspn(value, "#;");
		if (*end && !starts_comment(end))
			return ini_fail(place,
					"the '%c' in '%.80s' is unclear: put a space before a "
					"comment, commas in a list, or quotes around the value",
					*end, line);
	}
	*end = '\0';
	return true;
}

static bool copy_statement(const struct ini_place *place, char *line, FILE *copy)
{
	const bool is_header = *line == '[';
	size_t length;

	if (!(is_header ? screen_header(place, line) : screen_setting(place, line)))
		return false;
	length = strlen(ini_trim(line));
	if (length > STATEMENT_MAX)
		return ini_fail(place,
				"longer than %d bytes; a list can be spread over lines by "
				"repeating its key",
				STATEMENT_MAX);
	if (strchr(line, '\\'))
		return ini_fail(place,
				"'%.80s' has a backslash, but there are no escapes or "
				"continued lines",
				line);
	if (is_header)
		fprintf(copy, "[%u]\n" HEADER_KEY " = \"%.*s\"\n", place->line, (int)length - 2,
			line + 1);
	else
		fprintf(copy, "[%u]\n%s\n", place->line, line);
	return true;
}

/* Ends the line at LF, CRLF or CR, and returns the next. */
static char *cut_line(char *line)
{
	char *end = line + strcspn(line, "\r\n");
	char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');

	*end = '\0';
	return next;
}

static bool screen(struct ini_place *place, char *text, FILE *copy)
{
	unsigned int statements = 0;

	while (*text) {
		char *line = text;

		text = cut_line(line);
		place->line++;
		blank_out(line, BYTE_ORDER_MARK);
		blank_out(line, NO_BREAK_SPACE);
		line = ini_trim(line);
		if (at_end(line))
			continue;
		if (++statements > STATEMENTS_MAX)
			return ini_fail(place, "more than %d settings", STATEMENTS_MAX);
		if (!copy_statement(place, line, copy))
			return false;
	}
	place->line = 0;
	return fflush(copy) == 0 || ini_fail(place, "cannot make a copy in memory: %m");
}

/* iniparser before 4.2 reads only from a path. */
static dictionary *load_screened(struct ini_place *place, char *text)
{
	const int fd = memfd_create("qplinkd.conf", MFD_CLOEXEC);
	FILE *copy = fd < 0 ? NULL : fdopen(fd, "w");
	dictionary *entries = NULL;
	char path[32];

	if (!copy) {
		ini_fail(place, "cannot make a copy in memory: %m");
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	if (screen(place, text, copy)) {
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		entries = iniparser_load(path);
		if (!entries)
			ini_fail(place, "iniparser cannot load its copy from %s", path);
	}
	fclose(copy);
	return entries;
}

/* The dictionary keeps the order of the file. Sections have no value, and keys are LINE:KEY. */
static bool visit(struct ini_place *place, const dictionary *entries,
		  const struct ini_handlers *handlers, void *context)
{
	bool ok = true;

	for (size_t i = 0; ok && i < (size_t)entries->size; i++) {
		char *key;

		if (!entries->key[i] || !entries->val[i])
			continue;
		place->line = (unsigned int)strtoul(entries->key[i], &key, 10);
		key++;
		if (!strcmp(key, HEADER_KEY))
			ok = handlers->section(context, entries->val[i]);
		else
			ok = handlers->setting(context, key, entries->val[i]);
	}
	return ok;
}

bool ini_read(struct ini_place *place, const char *text, size_t size,
	      const struct ini_handlers *handlers, void *context)
{
	dictionary *entries;
	char *scratch;
	bool ok;

	place->line = 0;
	if (size == 0)
		return true;
	if (size > INI_SIZE_MAX)
		return ini_fail(place, "larger than %d bytes", INI_SIZE_MAX);
	if (memchr(text, '\0', size))
		return ini_fail(place, "has NUL bytes; if it is UTF-16, save it as UTF-8");
	scratch = strndup(text, size);
	if (!scratch)
		return ini_fail(place, "out of memory");
	entries = load_screened(place, scratch);
	free(scratch);
	if (!entries)
		return false;
	ok = visit(place, entries, handlers, context);
	iniparser_freedict(entries);
	return ok;
}
