// SPDX-License-Identifier: BSD-2-Clause
/* Writes the extensions in the tail of a frame or record, and finds them there. */
#include "proto/base/extension.h"

/* Takes @tail by value, so that the next search starts from the same place. */
static bool find_extension(struct wire tail, uint16_t wanted, struct wire *value)
{
	for (;;) {
		uint16_t type = 0;
		struct bytes bytes = { 0 };

		wire_u16(&tail, &type);
		wire_bytes(&tail, &bytes, UINT16_MAX);
		if (tail.failed)
			return false;
		if (type == wanted) {
			*value = wire_reader(bytes.data, bytes.size);
			return true;
		}
	}
}

bool extension_begin(struct wire *body, uint16_t type, bool present, struct wire *value)
{
	if (wire_reading(body))
		return find_extension(*body, type, value);
	if (!present)
		return false;
	wire_u16(body, &type);
	wire_require(body, wire_left(body) >= sizeof(uint16_t));
	if (body->failed)
		return false;
	/* The value is written in place, after the two bytes where its length will go. */
	*value = wire_writer(body->out + body->at + sizeof(uint16_t),
			     wire_left(body) - sizeof(uint16_t));
	return true;
}

void extension_end(struct wire *body, const struct wire *value)
{
	uint16_t length = (uint16_t)value->at;
	size_t offset;

	wire_require(body, !value->failed && value->at <= UINT16_MAX);
	if (wire_reading(body))
		return;
	wire_u16(body, &length);
	wire_advance(body, length, &offset);
}

void extension_u32(struct wire *body, uint16_t type, uint32_t *number)
{
	struct wire value;

	if (wire_reading(body))
		*number = 0;
	if (extension_begin(body, type, *number != 0, &value)) {
		wire_u32(&value, number);
		extension_end(body, &value);
	}
}

void extension_u64(struct wire *body, uint16_t type, uint64_t *number)
{
	struct wire value;

	if (extension_begin(body, type, *number != 0, &value)) {
		wire_u64(&value, number);
		extension_end(body, &value);
	}
}
