// SPDX-License-Identifier: BSD-2-Clause
/* Makes values fit to be shown. Names and sentences come from other users and other hosts. */
#include "lib/cli/text.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/text/printable.h"

#define ESCAPE_SIZE 4

void *allocated(void *memory)
{
	if (memory)
		return memory;
	fputs("qplink: out of memory\n", stderr);
	exit(EXIT_FAILURE);
}

char *text_clean(const char *text, enum text_medium medium)
{
	char *clean = allocated(malloc(strlen(text) * ESCAPE_SIZE + 1));
	char *end = clean;

	while (*text) {
		uint32_t code;
		size_t length = utf8_decode(text, &code);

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
		width += !utf8_is_continuation(*text);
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
