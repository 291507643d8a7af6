/* SPDX-License-Identifier: BSD-2-Clause */
/* Others' text, which is shown as UTF-8 whatever the locale, and must not steer a terminal. */
#ifndef PROTO_TEXT_PRINTABLE_H
#define PROTO_TEXT_PRINTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Editors and web pages put these into files, where nobody can see them. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* Returns the length of the first character, or 0 if it is not UTF-8. */
size_t utf8_decode(const char *text, uint32_t *code);

static inline bool utf8_is_continuation(char byte)
{
	return ((unsigned char)byte & 0xc0) == 0x80;
}

/* Whether it is a control character, a line separator or a change of writing direction. */
bool steers_terminal(uint32_t code);

/* Replaces each byte of such characters with '?', and so each byte that is not UTF-8. */
void text_make_printable(char *text);

#endif
