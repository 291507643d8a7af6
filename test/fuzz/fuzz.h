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

#include "proto/text/printable.h"
#include "proto/qp/negotiate.h"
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

/* Clears what an offer keeps in the tail. */
static inline void drop_details(struct offer *offer)
{
	offer->port.flags = 0;
	offer->held = (struct held_pkeys){ 0 };
	offer->record = (struct path_record){ 0 };
	offer->ece = (struct ece){ 0 };
	offer->extras = (struct qp_extras){ 0 };
}

/*
 * The first extension of @type in a tail, or no data if it has none. This reads the bytes without
 * the product's cursor, so that it can judge it.
 */
static inline struct bytes tail_find(struct bytes tail, uint16_t type)
{
	for (size_t at = 0, size; tail.size - at >= 4; at += 4 + size) {
		const uint8_t *header = tail.data + at;

		size = (size_t)header[2] << 8 | header[3];
		if (size > tail.size - at - 4)
			break;
		if ((header[0] << 8 | header[1]) == type)
			return (struct bytes){ header + 4, size };
	}
	return (struct bytes){ 0 };
}

/* The number in such an extension, of a message that was accepted. */
static inline uint32_t tail_u32(struct bytes tail, uint16_t type)
{
	const struct bytes value = tail_find(tail, type);
	uint32_t big;

	if (!value.data)
		return 0;
	assert(value.size >= sizeof(big));
	memcpy(&big, value.data, sizeof(big));
	return be32toh(big);
}

/* What a frame has after the fixed fields, which are all that @written holds. */
static inline struct bytes tail_of_frame(const struct wire *written, const uint8_t *frame)
{
	return (struct bytes){ frame + written->at,
			       wire_frame_size(frame, sizeof(uint16_t)) - written->at };
}

/* Whether the text says something, and is safe in a log. */
static inline bool is_sentence(const char *text)
{
	uint32_t code;
	size_t length;

	for (const char *at = text; *at; at += length)
		if (!(length = utf8_decode(at, &code)) || steers_terminal(code))
			return false;
	return *text;
}

#endif
