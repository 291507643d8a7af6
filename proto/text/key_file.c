// SPDX-License-Identifier: BSD-2-Clause
/* Reads a key file as an editor may have saved it. */
#include "proto/text/key_file.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "proto/text/printable.h"

#define BLANKS " \t\r\f"
#define WORDS_MAX 3

struct line {
	unsigned int number;
	size_t start, end;
	size_t count; /* WORDS_MAX + 1 if there are too many */
	char *words[WORDS_MAX + 1];
};

__attribute__((format(printf, 2, 3))) static bool refuse(struct key_file *file, const char *format,
							 ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(file->problem, sizeof(file->problem), format, arguments);
	va_end(arguments);
	return false;
}

static void blank_out(char *text, const char *invisible)
{
	while ((text = strstr(text, invisible)))
		memset(text, ' ', strlen(invisible));
}

/* Splits the next line that has more than a comment into words. Returns false at the end. */
static bool next_line(char *text, const char *line_end, struct line *line)
{
	const char *last_of_line = line_end + strlen(line_end) - 1;

	for (line->count = 0; !line->count && text[line->end];) {
		char *start = text + line->end, *rest;
		const size_t length = strcspn(start, last_of_line);

		line->number++;
		line->start = line->end;
		line->end += length + (start[length] != '\0');
		start[length] = '\0';
		start[strcspn(start, "#")] = '\0';
		while (line->count <= WORDS_MAX &&
		       (line->words[line->count] =
				strtok_r(line->count ? NULL : start, BLANKS, &rest)))
			line->count++;
	}
	return line->count;
}

static bool read_hex(void *bytes, size_t size, const char *text)
{
	if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")])
		return false;
	for (size_t i = 0; i < size; i++)
		((uint8_t *)bytes)[i] =
			(uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	return true;
}

static bool read_key(struct key *key, const struct line *line)
{
	if (line->count != WORDS_MAX || strcasecmp(line->words[0], "key") != 0 ||
	    !read_hex(&key->id, sizeof(key->id), line->words[1]) ||
	    !read_hex(key->secret, sizeof(key->secret), line->words[2]))
		return false;
	key->id = be32toh(key->id);
	return key->id != 0;
}

/* No refusal advises making a key, since a new one would cut this host off from its cluster. */
static bool read_lines(struct key_file *file, char *text)
{
	struct key *keys = file->keyring.keys;
	struct line line = { 0 };
	size_t count = 0;

	if (!next_line(text, file->line_end, &line) || line.count != 2 ||
	    strcasecmp(line.words[0], KEY_FILE_FORMAT) != 0)
		return refuse(file,
			      "it is not a key file, which starts with the line \"" KEY_FILE_FORMAT
			      " " KEY_FILE_VERSION
			      "\"; copy the whole of the cluster's file again");
	if (strcmp(line.words[1], KEY_FILE_VERSION) != 0)
		return refuse(file, "its format is not version " KEY_FILE_VERSION
				    ", the one that this release reads");
	for (; next_line(text, file->line_end, &line); count++) {
		if (count == KEYS_MAX)
			return refuse(file, "line %u follows %d keys, the most that it may hold",
				      line.number, KEYS_MAX);
		if (!read_key(&keys[count], &line))
			return refuse(
				file,
				"line %u is not \"key\", an id of 8 hex digits other than 0, and a secret of 64",
				line.number);
		if (count && keys[count].id == keys[0].id)
			return refuse(file, "line %u repeats a key's id", line.number);
		if (!count) {
			file->older_start = line.start;
			file->older_end = line.end;
		}
	}
	return count || refuse(file, "it holds no key");
}

static const char *line_end_of(const char *text)
{
	if (strstr(text, "\r\n"))
		return "\r\n";
	return strchr(text, '\n') ? "\n" : "\r";
}

bool key_file_parse(struct key_file *file, const char *text, size_t size)
{
	char copy[KEY_FILE_MAX + 1];
	bool is_good;

	*file = (struct key_file){ 0 };
	if (size > KEY_FILE_MAX)
		return refuse(file, "it is not a key file, which is text of at most %d bytes",
			      KEY_FILE_MAX);
	if (memchr(text, '\0', size))
		return refuse(
			file,
			"it is not a key file, since it has NUL bytes; if it is UTF-16, save it as UTF-8");
	memcpy(copy, text, size);
	copy[size] = '\0';
	blank_out(copy, BYTE_ORDER_MARK);
	blank_out(copy, NO_BREAK_SPACE);
	file->line_end = line_end_of(copy);
	is_good = read_lines(file, copy);
	explicit_bzero(copy, sizeof(copy));
	if (!is_good)
		explicit_bzero(&file->keyring, sizeof(file->keyring));
	return is_good;
}
