// SPDX-License-Identifier: BSD-2-Clause
/* Reads and writes the two things that daemons send in the clear: refusals and key offers. */
#include "proto/codec/refusal.h"

#include <string.h>

#include "proto/qp/layout.h"
#include "proto/codec/native.h"

#define TLS_HANDSHAKE_RECORD 22
#define TLS_FIRST_RECORD_MAX 4096

static void wire_key_ids(struct wire *wire, struct key_ids *keys)
{
	for (size_t i = 0; i < KEYS_MAX; i++)
		wire_u32(wire, &keys->ids[i]);
}

static void wire_refusal(struct wire *wire, struct refusal_frame *refusal)
{
	uint32_t magic = NATIVE_MAGIC;

	wire_u32(wire, &magic);
	wire_require(wire, magic == NATIVE_MAGIC);
	wire_enum(wire, &refusal->kind);
	wire_key_ids(wire, &refusal->keys);
	wire_u64(wire, &refusal->epoch);
	wire_address(wire, &refusal->called);
}

size_t refusal_encode(uint8_t frame[REFUSAL_MAX], const struct refusal_frame *refusal)
{
	struct wire wire = wire_writer(frame, REFUSAL_MAX);
	const size_t start = wire_frame_begin(&wire, REFUSAL_OP);

	wire_refusal(&wire, wire_for_writing(refusal));
	wire_frame_end(&wire, start);
	return wire.at;
}

enum match refusal_decode(const uint8_t *data, size_t size, struct refusal_frame *refusal)
{
	const size_t frame = wire_frame_size(data, size);
	struct wire wire = wire_reader(data, size), body;
	uint8_t op = 0;

	if (size < FRAME_HEADER_SIZE)
		return MATCH_INCOMPLETE;
	if (frame > REFUSAL_MAX || data[FRAME_HEADER_SIZE - 1] != REFUSAL_OP)
		return MATCH_NO;
	if (frame > size)
		return MATCH_INCOMPLETE;
	*refusal = (struct refusal_frame){ 0 };
	body = wire_frame_take(&wire, &op);
	wire_refusal(&body, refusal);
	return body.failed ? MATCH_NO : MATCH_YES;
}

void key_offer_encode(uint8_t identity[KEY_OFFER_SIZE], const struct key_ids *keys)
{
	struct wire wire = wire_writer(identity, KEY_OFFER_SIZE);

	wire_raw(&wire, wire_for_writing(KEY_OFFER_MARK), strlen(KEY_OFFER_MARK));
	wire_key_ids(&wire, wire_for_writing(keys));
}

enum match key_offer_find(const uint8_t *data, size_t size, struct key_ids *keys)
{
	struct wire wire = wire_reader(data, size);
	uint8_t type = TLS_HANDSHAKE_RECORD;
	const uint8_t *mark;
	uint16_t length = 0;

	if (size)
		wire_u8(&wire, &type);
	wire_skip(&wire, sizeof(uint16_t)); /* the version */
	wire_u16(&wire, &length);
	if (type != TLS_HANDSHAKE_RECORD || length > TLS_FIRST_RECORD_MAX)
		return MATCH_NO;
	if (wire.failed || length > wire_left(&wire))
		return MATCH_INCOMPLETE;
	mark = memmem(data + wire.at, length, KEY_OFFER_MARK, strlen(KEY_OFFER_MARK));
	if (!mark)
		return MATCH_NO;
	wire = wire_reader(mark, (size_t)(data + wire.at + length - mark));
	wire_skip(&wire, strlen(KEY_OFFER_MARK));
	wire_key_ids(&wire, keys);
	return wire.failed ? MATCH_NO : MATCH_YES;
}
