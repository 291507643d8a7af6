/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tests of proto/ share. */
#ifndef TEST_UNIT_PROTO_TEST_H
#define TEST_UNIT_PROTO_TEST_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#include "proto/base/wire.h"
#include "test/sim/timing.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define TEXT(literal) ((struct bytes){ (const uint8_t *)(literal), sizeof(literal) - 1 })
#define assert_mentions(text, part) assert_non_null(strstr(text, part))

struct frame {
	size_t size;
	uint8_t bytes[8192];
};

/* Pairs of hexadecimal digits, with spaces between fields. */
static inline struct frame from_hex(const char *hex)
{
	struct frame frame = { 0 };

	for (; *hex; hex += *hex == ' ' ? 1 : 2)
		if (*hex != ' ')
			frame.bytes[frame.size++] =
				(uint8_t)strtoul((char[]){ hex[0], hex[1], '\0' }, NULL, 16);
	return frame;
}

/* Cuts or pads a frame, and makes its length field say so. */
static inline void resize_frame(struct frame *frame, size_t size)
{
	frame->size = size;
	frame->bytes[0] = (uint8_t)(size >> 8);
	frame->bytes[1] = (uint8_t)size;
}

static inline void assert_frame(const struct frame *frame, const char *hex)
{
	const struct frame expected = from_hex(hex);

	assert_int_equal(frame->size, expected.size);
	assert_memory_equal(frame->bytes, expected.bytes, expected.size);
}

/* Calls @decodes on every shorter frame, whether its length field admits the cut or not. */
static inline void assert_no_cut_decodes(const struct frame *whole,
					 bool (*decodes)(const struct frame *frame))
{
	for (size_t size = 0; size < whole->size; size++) {
		struct frame cut = *whole;

		cut.size = size;
		assert_false(decodes(&cut));
		resize_frame(&cut, size);
		assert_false(decodes(&cut));
	}
}

#endif
