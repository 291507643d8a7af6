/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The protocol that ping and bench speak with serve. It travels on the QP itself, so it is the
 * same over every transport.
 *
 * The client SENDs one request and waits for its answer. A request is a header and, for
 * PROBE_SENT, a payload. The answer is a SEND whose immediate data says it all, so the server
 * needs no memory for it; only a granted PROBE_RESERVE has a body. Numbers are big-endian.
 *
 *   request:  magic (4)  kind (4)  size (4)  seed (4)  payload
 *   answer:   verdict (1)  detail (3)
 *   grant:    address (8)  rkey (4)  zero (4)
 */
#ifndef LIB_CLI_PROBE_H
#define LIB_CLI_PROBE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROBE_HEADER_SIZE 16
#define PROBE_GRANT_SIZE 16
#define PROBE_PAYLOAD_MAX 4096
#define PROBE_REQUEST_MAX (PROBE_HEADER_SIZE + PROBE_PAYLOAD_MAX)
#define PROBE_BUFFER_MAX (1 << 24) /* an answer's detail can name any offset in it */

enum probe_kind {
	PROBE_SENT = 1,	   /* check that the payload is the seed's pattern */
	PROBE_RESERVE = 2, /* grant a buffer of this size for WRITE and READ, once */
	PROBE_WRITTEN = 3, /* check the buffer against the seed, then fill it from ~seed */
};

enum probe_verdict {
	PROBE_GOOD = 0,	   /* detail: the low bits of the request's seed */
	PROBE_CORRUPT = 1, /* detail: the offset of the first wrong byte */
	PROBE_NO_MEMORY = 2,
	PROBE_REFUSED = 3, /* unknown, out of turn or out of bounds */
};

struct probe_request {
	enum probe_kind kind;
	uint32_t size;
	uint32_t seed;
};

struct probe_grant {
	uint64_t address;
	uint32_t rkey;
};

/* Writes a request, with its payload if it has one, and returns its length. */
uint32_t probe_put_request(uint8_t *message, const struct probe_request *request);

/* Returns false if the message is not of this protocol. */
bool probe_get_request(const uint8_t *message, size_t length, struct probe_request *request);

void probe_put_grant(uint8_t *message, const struct probe_grant *grant);
struct probe_grant probe_get_grant(const uint8_t *message);

/* An answer, in the byte order of immediate data. */
uint32_t probe_answer(enum probe_verdict verdict, uint32_t detail);

/* Returns true if the answer says that the request went well, else words what is wrong. */
bool probe_answer_is_good(uint32_t answer, const struct probe_request *request, char *problem,
			  size_t size);

void pattern_fill(uint8_t *data, uint32_t size, uint32_t seed);

/* Returns the offset of the first byte that is not the seed's pattern, or size if all are. */
uint32_t pattern_mismatch(const uint8_t *data, uint32_t size, uint32_t seed);

#endif
