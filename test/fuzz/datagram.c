// SPDX-License-Identifier: BSD-2-Clause
/*
 * Fuzzes the native datagram. The input is a series of them: a 16-bit size, then as many of the
 * bytes as a daemon keeps.
 */
#include "proto/engine/datagram.h"
#include "proto/codec/native.h"
#include "test/fuzz/host.h"

#define PEER_EPOCH 2

static const struct address sender = { .kind = ADDRESS_LID, .lid = 1, .qpn = 1 };

static void meet(const struct hello *hello)
{
	struct fault fault;
	struct peer *peer = engine_hello(&host.engine, &sender, hello, &fault);

	if (peer)
		engine_link_up(&peer->links[LINK_DATAGRAM]);
}

/* Each message, sealed again under the same header, is good and from the same peer. */
static void check_round_trip(const struct received_datagram *received)
{
	struct wire frames = received->frames;
	struct datagram copy = { 0 };
	struct received_datagram again;
	struct hello hello;
	struct msg msg;
	size_t size;

	while (wire_left(&frames)) {
		assert(native_decode(&frames, &msg, &hello));
		assert(msg.op != MSG_HELLO && msg.data.size <= QPLINK_DATA_MAX_UD);
		assert(datagram_add(&copy, &msg));
		size = datagram_seal(&copy, &received->header);
		size = MAX(size, msg.op == MSG_RECEIPT ? 0 : msg.probe.size);
		assert(datagram_open(&host.engine, copy.bytes, size, &again) == DATAGRAM_GOOD);
		assert(again.peer == received->peer &&
		       again.header.sequence == received->header.sequence);
	}
}

static void receive(const uint8_t *data, size_t size)
{
	struct received_datagram received;

	if (datagram_open(&host.engine, data, size, &received) != DATAGRAM_GOOD) {
		assert(!received.peer);
		return;
	}
	assert(received.header.length <= MIN(size, DATAGRAM_MAX) && size <= PROBE_SIZE_MAX);
	if (!received.peer) {
		meet(&received.hello);
		return;
	}
	assert(received.header.dst_epoch == host.engine.self.epoch &&
	       received.header.src_epoch == received.peer->contact.epoch);
	check_round_trip(&received);
	datagram_deliver(&received);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire input = wire_reader(data, size);

	host_start();
	host.reflexes = ACCEPT_AT_ONCE | MOVE_AT_ONCE;
	meet(&(struct hello){ .version_min = 1, .version_max = 1, .epoch = PEER_EPOCH });
	while (wire_left(&input) > sizeof(uint16_t)) {
		uint16_t length = 0;
		uint8_t *datagram;
		size_t kept;

		wire_u16(&input, &length);
		kept = MIN(length, DATAGRAM_MAX);
		/* In a block of its own, so that ASan sees any read past its end. */
		datagram = calloc(1, kept);
		wire_raw(&input, datagram, MIN(kept, wire_left(&input)));
		receive(datagram, length);
		free(datagram);
		host_run();
	}
	host_finish();
	return 0;
}
