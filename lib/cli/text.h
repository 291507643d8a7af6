/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes values fit to be shown. */
#ifndef LIB_CLI_TEXT_H
#define LIB_CLI_TEXT_H

#include <stddef.h>
#include <stdint.h>

enum text_medium {
	TEXT_TERMINAL, /* whatever could steer a terminal or forge a line is escaped too */
	TEXT_JSON,     /* only bytes that are not UTF-8 are escaped; the encoder sees to the rest */
};

/* Returns a copy to free, in valid UTF-8, with each unfit byte written as \xNN. */
char *text_clean(const char *text, enum text_medium medium);

/* The number of characters in clean text. */
size_t text_width(const char *text);

/* Such as "850ms", "4.2s", "3m07s", "5h02m" and "12d03h". */
void text_duration(char *text, size_t size, uint64_t ms);

/* Returns its argument, or ends the program if that is NULL because memory has run out. */
void *allocated(void *memory) __attribute__((returns_nonnull));

#endif
