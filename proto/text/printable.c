// SPDX-License-Identifier: BSD-2-Clause
/* Reads UTF-8, and tells which characters are safe to show. */
#include "proto/text/printable.h"

size_t utf8_decode(const char *text, uint32_t *code)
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
		if (!utf8_is_continuation(text[i]))
			return 0;
		*code = *code << 6 | ((unsigned char)text[i] & 0x3fU);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) || code == 0x61c || code == 0x200e ||
	       code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

void text_make_printable(char *text)
{
	while (*text) {
		uint32_t code;
		const size_t length = utf8_decode(text, &code);

		if (length && !steers_terminal(code))
			text += length;
		else
			*text++ = '?';
	}
}
