// SPDX-License-Identifier: BSD-2-Clause
/* Packs frames into a native datagram, and checks and unpacks one that has arrived. */
#include "proto/engine/datagram.h"

#include "proto/codec/native.h"

#define FRAMES_MAX (DATAGRAM_MAX - DATAGRAM_HEADER_SIZE - DATAGRAM_TAG_SIZE)

static void wire_header(struct wire *wire, struct datagram_header *header)
{
	wire_u8(wire, &header->version);
	wire_bool(wire, &header->tagged);
	wire_u16(wire, &header->length);
	wire_u64(wire, &header->src_epoch);
	wire_u64(wire, &header->dst_epoch);
	wire_u64(wire, &header->sequence);
}

static size_t overhead(const struct datagram_header *header)
{
	return DATAGRAM_HEADER_SIZE + (header->tagged ? DATAGRAM_TAG_SIZE : 0);
}

static size_t padded_size(const struct msg *msg)
{
	return msg->op == MSG_PROBE || msg->op == MSG_ECHO ? msg->probe.size : 0;
}

bool datagram_add(struct datagram *datagram, const struct msg *msg)
{
	struct wire frames = wire_writer(datagram->bytes + DATAGRAM_HEADER_SIZE, FRAMES_MAX);

	if (datagram->size && (datagram->padded || padded_size(msg)))
		return false;
	datagram->padded = padded_size(msg);
	frames.at = datagram->size;
	if (!native_encode(&frames, msg))
		return false;
	datagram->size = frames.at;
	return true;
}

size_t datagram_seal(struct datagram *datagram, const struct datagram_header *header)
{
	struct wire wire = wire_writer(datagram->bytes, DATAGRAM_HEADER_SIZE);
	struct datagram_header sealed = *header;
	uint32_t magic = NATIVE_MAGIC;

	sealed.length = (uint16_t)(overhead(header) + datagram->size);
	wire_u32(&wire, &magic);
	wire_header(&wire, &sealed);
	datagram->size = 0;
	return sealed.length;
}

static enum datagram_verdict read_header(const uint8_t *data, size_t size,
					 struct received_datagram *received)
{
	struct datagram_header *header = &received->header;
	struct wire wire = wire_reader(data, size);
	uint32_t magic = 0;

	wire_u32(&wire, &magic);
	if (magic != NATIVE_MAGIC)
		return DATAGRAM_FOREIGN;
	wire_header(&wire, header);
	if (wire.failed || size < header->length)
		return DATAGRAM_TRUNCATED;
	if (header->length > DATAGRAM_MAX)
		return DATAGRAM_OVERSIZED;
	if (header->length <= overhead(header))
		return DATAGRAM_MALFORMED;
	received->frames =
		wire_reader(data + DATAGRAM_HEADER_SIZE, header->length - overhead(header));
	return DATAGRAM_GOOD;
}

/*
 * Whether every frame is well formed, and alone if it has to be. Gives the last frame's operation,
 * and the size that it pads the datagram to, or 0.
 */
static bool check_frames(struct received_datagram *received, enum msg_op *op, size_t *padded)
{
	struct wire frames = received->frames;
	struct msg msg;

	while (wire_left(&frames)) {
		const bool first = !frames.at;

		if (!native_decode(&frames, &msg, &received->hello) ||
		    msg.data.size > QPLINK_DATA_MAX_UD)
			return false;
		*op = msg.op;
		*padded = padded_size(&msg);
		if ((msg.op == MSG_HELLO || msg.op == MSG_CHECK || *padded) &&
		    (!first || wire_left(&frames)))
			return false;
	}
	return true;
}

enum datagram_verdict datagram_open(struct engine *engine, const void *data, size_t size,
				    struct received_datagram *received)
{
	const struct datagram_header *header = &received->header;
	const enum datagram_verdict verdict = read_header(data, size, received);
	size_t padded = 0;
	enum msg_op op = MSG_NONE;
	bool well_formed;

	received->peer = NULL;
	if (verdict != DATAGRAM_GOOD)
		return verdict;
	well_formed = check_frames(received, &op, &padded);
	received->op = op;
	if (size > (padded ?: header->length))
		return DATAGRAM_OVERSIZED;
	if (!well_formed)
		return DATAGRAM_MALFORMED;
	if (size < padded)
		return DATAGRAM_TRUNCATED;
	if (op == MSG_HELLO) {
		received->hello.is_answer = header->dst_epoch != 0;
		return !header->dst_epoch || header->dst_epoch == engine->self.epoch ?
			       DATAGRAM_GOOD :
			       DATAGRAM_STALE;
	}
	if (header->dst_epoch == engine->self.epoch)
		received->peer = engine_peer_by_epoch(engine, header->src_epoch);
	return received->peer ? DATAGRAM_GOOD : DATAGRAM_STALE;
}

void datagram_deliver(struct received_datagram *received)
{
	struct msg msg;

	while (wire_left(&received->frames) &&
	       native_decode(&received->frames, &msg, &received->hello))
		engine_receive(&received->peer->links[LINK_DATAGRAM], &msg);
}
