// SPDX-License-Identifier: BSD-2-Clause
/* Makes values fit to be shown. Names and sentences come from other users and other hosts. */
#include "lib/cli/text.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ESCAPE_SIZE 4

void *allocated(void *memory)
{
	if (memory)
		return memory;
	fputs("qplink: out of memory\n", stderr);
	exit(EXIT_FAILURE);
}

static bool is_continuation(char byte)
{
	return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Returns the length of the first character, or 0 if it is not UTF-8. The locale has no say. */
static size_t decode(const char *text, uint32_t *code)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length = 0;

	*code = (unsigned char)text[0];
	while (*code & (0x80U >> length))
		length++;
	if (length == 0)
		return 1;
	if (length == 1 || length > 4)
		return 0;
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if (!is_continuation(text[i]))
			return 0;
		*code = *code << 6 | ((unsigned char)text[i] & 0x3fU);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

/* Control characters, line separators and changes of writing direction. */
static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

char *text_clean(const char *text, enum text_medium medium)
{
	char *clean = allocated(malloc(strlen(text) * ESCAPE_SIZE + 1));
	char *end = clean;

	while (*text) {
		uint32_t code;
		size_t length = decode(text, &code);

		if (length == 0 || (medium == TEXT_TERMINAL && steers_terminal(code))) {
			end += snprintf(end, ESCAPE_SIZE + 1, "\\x%02x", (unsigned char)*text++);
			continue;
		}
		while (length--)
			*end++ = *text++;
	}
	*end = '\0';
	return clean;
}

size_t text_width(const char *text)
{
	size_t width = 0;

	for (; *text; text++)
		width += !is_continuation(*text);
	return width;
}

void text_duration(char *text, size_t size, uint64_t ms)
{
	uint64_t seconds = ms / 1000;
	uint64_t minutes = seconds / 60;
	uint64_t hours = minutes / 60;

	if (seconds == 0)
		snprintf(text, size, "%" PRIu64 "ms", ms);
	else if (minutes == 0)
		snprintf(text, size, "%" PRIu64 ".%" PRIu64 "s", seconds, ms % 1000 / 100);
	else if (hours == 0)
		snprintf(text, size, "%" PRIu64 "m%02" PRIu64 "s", minutes, seconds % 60);
	else if (hours < 24)
		snprintf(text, size, "%" PRIu64 "h%02" PRIu64 "m", hours, minutes % 60);
	else
		snprintf(text, size, "%" PRIu64 "d%02" PRIu64 "h", hours / 24, hours % 24);
}
