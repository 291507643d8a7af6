/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The tail of a frame or record, which is how the formats grow: a list of extensions, each laid
 * out as type:2 length:2 value, from the last fixed field to the end of the body.
 *
 * A reader skips the types that it does not know, takes the first of each that it does, and
 * ignores bytes that make no whole extension. It also ignores the end of a value that is longer
 * than it expects, so a value can grow too. A value that is too short fails the body.
 *
 * As with the rest of wire.h, one function describes both directions:
 *
 *	struct wire value;
 *
 *	if (extension_begin(body, TYPE_THING, msg->thing.count != 0, &value)) {
 *		wire_thing(&value, &msg->thing);
 *		extension_end(body, &value);
 *	}
 */
#ifndef PROTO_BASE_EXTENSION_H
#define PROTO_BASE_EXTENSION_H

#include "proto/base/wire.h"

/* Leaves @body as it is, so that the next search starts from the same place. */
static inline bool find_extension(const struct wire *body, uint16_t wanted, struct wire *value)
{
	struct wire tail = wire_reader(body->in + body->at, body->failed ? 0 : wire_left(body));

	while (wire_left(&tail)) {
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
	return false;
}

/*
 * Gives a cursor for the value of one extension, or returns false if there is none. A writer
 * appends the extension if @present is set. A reader searches the whole tail for it, so the order
 * of extensions does not matter. No fixed field may follow the first call.
 */
static inline bool extension_begin(struct wire *body, uint16_t type, bool present,
				   struct wire *value)
{
	if (wire_reading(body))
		return find_extension(body, type, value);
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

/* Completes the extension, and passes a failure of @value on to @body. */
static inline void extension_end(struct wire *body, const struct wire *value)
{
	uint16_t length = (uint16_t)value->at;
	size_t offset;

	wire_require(body, !value->failed && value->at <= UINT16_MAX);
	if (wire_reading(body))
		return;
	wire_u16(body, &length);
	wire_advance(body, length, &offset);
}

/* Extensions that hold one number. Zero is not written, and is what an absent one reads as. */
static inline void extension_u32(struct wire *body, uint16_t type, uint32_t *number)
{
	struct wire value;

	if (wire_reading(body))
		*number = 0;
	if (extension_begin(body, type, *number != 0, &value)) {
		wire_u32(&value, number);
		extension_end(body, &value);
	}
}

static inline void extension_u64(struct wire *body, uint16_t type, uint64_t *number)
{
	struct wire value;

	if (extension_begin(body, type, *number != 0, &value)) {
		wire_u64(&value, number);
		extension_end(body, &value);
	}
}

#endif
