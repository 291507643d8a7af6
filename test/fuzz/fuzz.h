/* SPDX-License-Identifier: BSD-2-Clause */
/* What the fuzzers share. */
#ifndef TEST_FUZZ_FUZZ_H
#define TEST_FUZZ_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "proto/base/wire.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* ASan does not see text run over into the next member of a structure. */
#define IS_TERMINATED(text) (memchr(text, '\0', sizeof(text)) != NULL)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whether a writer has given back the start of what was read, but for flags, which become 1. */
static inline bool is_copy_of(struct bytes written, struct bytes read)
{
	if (written.size > read.size)
		return false;
	for (size_t i = 0; i < written.size; i++)
		if (written.data[i] != read.data[i] && !(written.data[i] == 1 && read.data[i]))
			return false;
	return true;
}

/* The same for a frame, which loses its extensions and so may have another length. */
static inline bool is_copy_of_frame(const struct wire *written, const uint8_t *frame)
{
	const size_t length = sizeof(uint16_t);

	return wire_frame_size(written->out, written->at) == written->at &&
	       is_copy_of(
		       (struct bytes){ written->out + length, written->at - length },
		       (struct bytes){ frame + length, wire_frame_size(frame, length) - length });
}

/* Whether the text says something, and is safe in a log. */
static inline bool is_sentence(const char *text)
{
	for (const char *at = text; *at; at++)
		if (!isprint((unsigned char)*at))
			return false;
	return *text;
}

#endif
