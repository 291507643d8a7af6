// SPDX-License-Identifier: BSD-2-Clause
/* The parts of the cursor that are not inline: bytes and text with a length, and frames. */
#include "proto/base/wire.h"

void wire_skip(struct wire *wire, size_t size)
{
	size_t offset;

	if (wire_advance(wire, size, &offset) && !wire_reading(wire))
		memset(wire->out + offset, 0, size);
}

void wire_bytes(struct wire *wire, struct bytes *bytes, size_t limit)
{
	uint16_t size = 0;
	size_t offset;

	if (!wire_reading(wire)) {
		wire_require(wire, bytes->size <= limit);
		size = (uint16_t)bytes->size;
	}
	wire_u16(wire, &size);
	wire_require(wire, size <= limit);
	if (!wire_advance(wire, size, &offset))
		return;
	if (wire_reading(wire))
		*bytes = (struct bytes){ wire->in + offset, size };
	else if (size)
		memcpy(wire->out + offset, bytes->data, size);
}

void wire_text(struct wire *wire, char *text, size_t capacity)
{
	struct bytes bytes = { (const uint8_t *)text, 0 };

	if (!wire_reading(wire))
		bytes.size = strnlen(text, capacity);
	wire_bytes(wire, &bytes, capacity - 1);
	if (!wire_reading(wire))
		return;
	wire_require(wire, !memchr(bytes.data, 0, bytes.size));
	if (wire->failed)
		bytes.size = 0;
	memmove(text, bytes.data, bytes.size);
	text[bytes.size] = '\0';
}

size_t wire_frame_begin(struct wire *wire, uint8_t op)
{
	const size_t start = wire->at;

	wire_skip(wire, sizeof(uint16_t));
	wire_u8(wire, &op);
	return start;
}

bool wire_frame_end(struct wire *wire, size_t start)
{
	const size_t size = wire->at - start;

	if (wire->failed || size > UINT16_MAX) {
		wire->at = start;
		wire->failed = false;
		return false;
	}
	wire->out[start] = (uint8_t)(size >> 8);
	wire->out[start + 1] = (uint8_t)size;
	return true;
}

size_t wire_frame_size(const uint8_t *data, size_t size)
{
	if (size < sizeof(uint16_t))
		return SIZE_MAX;
	return (size_t)data[0] << 8 | data[1];
}

struct wire wire_frame_take(struct wire *wire, uint8_t *op)
{
	uint16_t size = 0;
	size_t offset;

	wire_u16(wire, &size);
	wire_u8(wire, op);
	wire_require(wire, size >= FRAME_HEADER_SIZE);
	if (!wire_advance(wire, (size_t)size - FRAME_HEADER_SIZE, &offset))
		return (struct wire){ .in = wire->in, .failed = true };
	return wire_reader(wire->in + offset, (size_t)size - FRAME_HEADER_SIZE);
}
