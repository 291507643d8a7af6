// SPDX-License-Identifier: BSD-2-Clause
/* The trailer's codec. doc/librdmacm.md gives the layout. */
#include "lib/rdmacm/trailer.h"

#include <string.h>
#include <sys/param.h>

#define RETRY_MAX 7

enum { AT_PORT = 0, AT_RETRIES = 2, AT_FLAGS = 3, AT_MAGIC = 4 };
enum { FLOW_CONTROL = 1 << 0, USES_SRQ = 1 << 1 };

static const uint8_t magic[TRAILER_SIZE - AT_MAGIC] = { 0xd1, 'C', 'M', 1 };

void trailer_write(const struct trailer *trailer, uint8_t bytes[TRAILER_SIZE])
{
	memcpy(bytes + AT_PORT, &trailer->port, sizeof(trailer->port));
	bytes[AT_RETRIES] = (uint8_t)(MIN(trailer->retry_count, RETRY_MAX) << 4 |
				      MIN(trailer->rnr_retry_count, RETRY_MAX));
	bytes[AT_FLAGS] =
		(trailer->flow_control ? FLOW_CONTROL : 0) | (trailer->srq ? USES_SRQ : 0);
	memcpy(bytes + AT_MAGIC, magic, sizeof(magic));
}

size_t trailer_read(struct trailer *trailer, const uint8_t *data, size_t size)
{
	const uint8_t *bytes = size >= TRAILER_SIZE ? data + size - TRAILER_SIZE : NULL;

	*trailer = (struct trailer){ 0 };
	if (!bytes || memcmp(bytes + AT_MAGIC, magic, sizeof(magic)) != 0)
		return size;
	trailer->present = true;
	memcpy(&trailer->port, bytes + AT_PORT, sizeof(trailer->port));
	trailer->retry_count = bytes[AT_RETRIES] >> 4 & RETRY_MAX;
	trailer->rnr_retry_count = bytes[AT_RETRIES] & RETRY_MAX;
	trailer->flow_control = bytes[AT_FLAGS] & FLOW_CONTROL;
	trailer->srq = bytes[AT_FLAGS] & USES_SRQ;
	return size - TRAILER_SIZE;
}
