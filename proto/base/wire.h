/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A bounds-checked, big-endian cursor that works in both directions, so that one function
 * describes a layout and its reader and writer cannot drift apart. After an overrun every
 * call does nothing, and the caller checks `failed` once, at the end.
 */
#ifndef PROTO_BASE_WIRE_H
#define PROTO_BASE_WIRE_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct wire {
	const uint8_t *in; /* when reading */
	uint8_t *out;	   /* when writing */
	size_t size;
	size_t at;
	bool writing;
	bool failed;
};

/*
 * For a function that runs a layout on a cursor of its own. With everything inlined the compiler
 * knows the direction and keeps the cursor in registers, so a field costs a comparison and a move.
 */
#define INLINES_LAYOUT __attribute__((flatten))

/* Bytes that belong to someone else; after reading, they lie in the input buffer. */
struct bytes {
	const uint8_t *data;
	size_t size;
};

static inline struct wire wire_reader(const void *data, size_t size)
{
	return (struct wire){ .in = data, .size = size };
}

static inline struct wire wire_writer(void *buffer, size_t size)
{
	return (struct wire){ .out = buffer, .size = size, .writing = true };
}

static inline bool wire_reading(const struct wire *wire)
{
	return !wire->writing;
}

static inline size_t wire_left(const struct wire *wire)
{
	return wire->size - wire->at;
}

/* A new writer for the room that @wire has left. */
static inline struct wire wire_rest_for_writing(const struct wire *wire)
{
	return wire_writer(wire->out + wire->at, wire_left(wire));
}

/* Casts const away for a layout function, which is safe since a writer never changes its input. */
static inline void *wire_for_writing(const void *source)
{
	const union {
		const void *constant;
		void *mutable;
	} pointer = { source };

	return pointer.mutable;
}

/* Fails the cursor unless a value makes sense. */
static inline void wire_require(struct wire *wire, bool condition)
{
	if (!condition)
		wire->failed = true;
}

/* Reserves @size bytes and gives their offset. */
static inline bool wire_advance(struct wire *wire, size_t size, size_t *offset)
{
	wire_require(wire, size <= wire_left(wire));
	if (wire->failed)
		return false;
	*offset = wire->at;
	wire->at += size;
	return true;
}

static inline void wire_raw(struct wire *wire, void *data, size_t size)
{
	size_t offset;

	if (!wire_advance(wire, size, &offset))
		return;
	if (wire_reading(wire))
		memcpy(data, wire->in + offset, size);
	else
		memcpy(wire->out + offset, data, size);
}

static inline void wire_u8(struct wire *wire, uint8_t *value)
{
	wire_raw(wire, value, sizeof(*value));
}

static inline void wire_bool(struct wire *wire, bool *value)
{
	uint8_t byte = !wire_reading(wire) && *value;

	wire_u8(wire, &byte);
	if (wire_reading(wire))
		*value = byte != 0;
}

static inline void wire_u16(struct wire *wire, uint16_t *value)
{
	uint16_t big = wire_reading(wire) ? 0 : htobe16(*value);

	wire_raw(wire, &big, sizeof(big));
	if (wire_reading(wire))
		*value = be16toh(big);
}

static inline void wire_u32(struct wire *wire, uint32_t *value)
{
	uint32_t big = wire_reading(wire) ? 0 : htobe32(*value);

	wire_raw(wire, &big, sizeof(big));
	if (wire_reading(wire))
		*value = be32toh(big);
}

static inline void wire_i32(struct wire *wire, int32_t *value)
{
	wire_u32(wire, (uint32_t *)value);
}

static inline void wire_u64(struct wire *wire, uint64_t *value)
{
	uint64_t big = wire_reading(wire) ? 0 : htobe64(*value);

	wire_raw(wire, &big, sizeof(big));
	if (wire_reading(wire))
		*value = be64toh(big);
}

/* Writes zeros, or passes over the input. */
static inline void wire_skip(struct wire *wire, size_t size)
{
	size_t offset;

	if (wire_advance(wire, size, &offset) && !wire_reading(wire))
		memset(wire->out + offset, 0, size);
}

/* A 16-bit length and at most @limit bytes. */
static inline void wire_bytes(struct wire *wire, struct bytes *bytes, size_t limit)
{
	const bool is_reading = wire_reading(wire);
	uint16_t size = 0;
	size_t offset;

	if (!is_reading) {
		wire_require(wire, bytes->size <= limit);
		size = (uint16_t)bytes->size;
	}
	wire_u16(wire, &size);
	wire_require(wire, size <= limit);
	if (!wire_advance(wire, size, &offset))
		return;
	if (is_reading)
		*bytes = (struct bytes){ wire->in + offset, size };
	else if (bytes->size)
		memcpy(wire->out + offset, bytes->data, bytes->size);
}

/* The same for a string in a buffer of @capacity bytes; a NUL inside it is an error. */
static inline void wire_text(struct wire *wire, char *text, size_t capacity)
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

/* An enumeration, as one byte. */
#define wire_enum(wire, field)                       \
	do {                                         \
		uint8_t byte_ = (uint8_t) * (field); \
		wire_u8(wire, &byte_);               \
		if (wire_reading(wire))              \
			*(field) = byte_;            \
	} while (0)

/*
 * Both protocols are a sequence of frames: a 16-bit length that counts the whole frame, a
 * one-byte operation, and a body. What follows its fixed fields is its tail (see extension.h).
 */
#define FRAME_HEADER_SIZE 3

/* Starts a frame at the writer's position. Pass the result to wire_frame_end(). */
static inline size_t wire_frame_begin(struct wire *wire, uint8_t op)
{
	const size_t start = wire->at;

	wire_skip(wire, sizeof(uint16_t));
	wire_u8(wire, &op);
	return start;
}

/* If the frame did not fit, returns false and puts the writer back where the frame began. */
static inline bool wire_frame_end(struct wire *wire, size_t start)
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

/* The size that the frame at the start of @data claims; SIZE_MAX until that has arrived. */
static inline size_t wire_frame_size(const uint8_t *data, size_t size)
{
	if (size < sizeof(uint16_t))
		return SIZE_MAX;
	return (size_t)data[0] << 8 | data[1];
}

/* Takes the next frame off a reader, and returns a reader for its body. */
static inline struct wire wire_frame_take(struct wire *wire, uint8_t *op)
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

#endif
