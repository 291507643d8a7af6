// SPDX-License-Identifier: BSD-2-Clause
/* Encodes the messages of ping, bench and serve, and makes the bytes that they check. */
#include "lib/cli/probe.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>

#define PROBE_MAGIC 0x51504c50U /* "QPLP" */
#define DETAIL_BITS 24
#define DETAIL_MASK ((1U << DETAIL_BITS) - 1)

static void put_words(uint8_t *message, const uint32_t words[static 4])
{
	for (size_t i = 0; i < 4; i++) {
		uint32_t word = htobe32(words[i]);

		memcpy(message + i * sizeof(word), &word, sizeof(word));
	}
}

static uint32_t get_word(const uint8_t *message, size_t index)
{
	uint32_t word;

	memcpy(&word, message + index * sizeof(word), sizeof(word));
	return be32toh(word);
}

uint32_t probe_put_request(uint8_t *message, const struct probe_request *request)
{
	uint32_t payload = request->kind == PROBE_SENT ? request->size : 0;

	put_words(message,
		  (uint32_t[]){ PROBE_MAGIC, request->kind, request->size, request->seed });
	pattern_fill(message + PROBE_HEADER_SIZE, payload, request->seed);
	return PROBE_HEADER_SIZE + payload;
}

bool probe_get_request(const uint8_t *message, size_t length, struct probe_request *request)
{
	if (length < PROBE_HEADER_SIZE || get_word(message, 0) != PROBE_MAGIC)
		return false;
	request->kind = (enum probe_kind)get_word(message, 1);
	request->size = get_word(message, 2);
	request->seed = get_word(message, 3);
	return true;
}

void probe_put_grant(uint8_t *message, const struct probe_grant *grant)
{
	put_words(message, (uint32_t[]){ (uint32_t)(grant->address >> 32), (uint32_t)grant->address,
					 grant->rkey, 0 });
}

struct probe_grant probe_get_grant(const uint8_t *message)
{
	return (struct probe_grant){
		.address = (uint64_t)get_word(message, 0) << 32 | get_word(message, 1),
		.rkey = get_word(message, 2),
	};
}

uint32_t probe_answer(enum probe_verdict verdict, uint32_t detail)
{
	return htobe32((uint32_t)verdict << DETAIL_BITS | (detail & DETAIL_MASK));
}

bool probe_answer_is_good(uint32_t answer, const struct probe_request *request, char *problem,
			  size_t size)
{
	if (answer == probe_answer(PROBE_GOOD, request->seed))
		return true;
	switch (be32toh(answer) >> DETAIL_BITS) {
	case PROBE_CORRUPT:
		snprintf(problem, size, "byte %u of a %s of %u bytes was wrong when it arrived",
			 be32toh(answer) & DETAIL_MASK,
			 request->kind == PROBE_SENT ? "SEND" : "WRITE", request->size);
		break;
	case PROBE_NO_MEMORY:
		snprintf(problem, size,
			 "the server cannot register %u more bytes; try a smaller --size, or raise "
			 "its 'ulimit -l'",
			 request->size);
		break;
	case PROBE_REFUSED:
		snprintf(problem, size, "the server refused the request");
		break;
	default:
		snprintf(problem, size,
			 "the answer does not fit the request; is this 'qplink serve'?");
	}
	return false;
}

/* A generator with a period of 2^32, so that shifted, repeated or stale bytes do not match. */
static uint8_t pattern_next(uint32_t *state)
{
	*state = *state * 1664525U + 1013904223U;
	return (uint8_t)(*state >> 24);
}

void pattern_fill(uint8_t *data, uint32_t size, uint32_t seed)
{
	for (uint32_t i = 0; i < size; i++)
		data[i] = pattern_next(&seed);
}

uint32_t pattern_mismatch(const uint8_t *data, uint32_t size, uint32_t seed)
{
	uint32_t offset = 0;

	while (offset < size && data[offset] == pattern_next(&seed))
		offset++;
	return offset;
}
