// SPDX-License-Identifier: BSD-2-Clause
/* Datagrams: their bytes, their limits, and what an engine makes of them. */
#include "proto/engine/datagram.h"
#include "proto/codec/native.h"
#include "test/unit/proto_test.h"

#define OUR_EPOCH 0xa1
#define THEIR_EPOCH 0xb2

static const struct msg ping = { .op = MSG_PING };
static const struct hello their_hello = { 1, 1, .id.port = 2, .epoch = THEIR_EPOCH };
static struct engine engine;
static struct received_datagram arrival;
static size_t sent[MSG_SYNCED + 1];

static usec_t now(struct engine *unused)
{
	return SECOND;
}

static void count_sent(struct peer_link *link, const struct msg *msg)
{
	sent[msg->op]++;
}

static void ignore_greeting(struct peer *peer, const struct address *address)
{
}

static void ignore(struct peer *peer)
{
}

/* Starts afresh with an engine that knows one peer, from the fabric alone. */
static struct peer *meet(void)
{
	static const struct engine_ops ops = {
		.now = now, .send = count_sent, .greet = ignore_greeting, .peer_freed = ignore
	};
	const struct engine_config config = { .timing = timing, .window = 1024, .max_peers = 2 };
	struct fault fault;
	struct peer *peer;

	engine_destroy(&engine);
	memset(sent, 0, sizeof(sent));
	engine_init(&engine, &ops, &config, &(struct hello){ .epoch = OUR_EPOCH }, 1);
	peer = engine_hello(&engine, &(struct address){ .kind = ADDRESS_LID, .lid = 2, .qpn = 9 },
			    &their_hello, &fault);
	assert_non_null(peer);
	engine_link_up(&peer->links[LINK_DATAGRAM]);
	return peer;
}

static struct frame sealed(const struct msg *msgs, size_t count, uint64_t from, uint64_t to)
{
	const struct datagram_header header = {
		.version = 1, .src_epoch = from, .dst_epoch = to, .sequence = 3
	};
	struct datagram datagram = { 0 };
	struct frame frame = { 0 };

	for (size_t i = 0; i < count; i++)
		assert_true(datagram_add(&datagram, &msgs[i]));
	frame.size = datagram_seal(&datagram, &header);
	memcpy(frame.bytes, datagram.bytes, frame.size);
	return frame;
}

static enum datagram_verdict judge(const struct frame *frame)
{
	return datagram_open(&engine, frame->bytes, frame->size, &arrival);
}

static enum datagram_verdict verdict_on(const struct msg *msgs, size_t count, uint64_t from,
					uint64_t to)
{
	const struct frame frame = sealed(msgs, count, from, to);

	return judge(&frame);
}

static void deliver(const struct msg *msgs, size_t count)
{
	const struct frame frame = sealed(msgs, count, THEIR_EPOCH, OUR_EPOCH);

	assert_int_equal(judge(&frame), DATAGRAM_GOOD);
	datagram_deliver(&arrival);
	engine_run(&engine);
}

static void a_datagram_has_its_bytes(void **state)
{
	const struct frame frame = sealed(&ping, 1, THEIR_EPOCH, OUR_EPOCH);

	assert_frame(&frame, "51504c4b 01 00 0027 00000000000000b2 00000000000000a1 "
			     "0000000000000003 0007 02 00000000");
}

static void messages_share_a_datagram_and_unknown_ones_are_skipped(void **state)
{
	meet();
	deliver((struct msg[]){ ping, { .op = 0x7f }, ping }, 3);
	assert_int_equal(sent[MSG_PONG], 2);
}

static void a_full_datagram_has_room_for_its_tag(void **state)
{
	struct datagram datagram = { 0 };

	while (datagram_add(&datagram, &ping))
		continue;
	assert_in_range(datagram_seal(&datagram, &(struct datagram_header){ .tagged = true }),
			DATAGRAM_MAX - 6, DATAGRAM_MAX);
	assert_int_equal(datagram.size, 0);
}

static void private_data_stops_at_512_bytes(void **state)
{
	static const uint8_t filler[QPLINK_DATA_MAX_UD + 1];
	struct msg rej = {
		.op = MSG_REJ,
		.reason = QPLINK_REASON_REJECTED,
		.text = { filler, MSG_TEXT_MAX },
		.data = { filler, QPLINK_DATA_MAX_UD },
	};

	meet();
	assert_int_equal(verdict_on(&rej, 1, THEIR_EPOCH, OUR_EPOCH), DATAGRAM_GOOD);
	rej.data.size++;
	assert_int_equal(verdict_on(&rej, 1, THEIR_EPOCH, OUR_EPOCH), DATAGRAM_MALFORMED);
}

static void damage_gets_its_own_verdict(void **state)
{
	struct frame frame = sealed(&ping, 1, THEIR_EPOCH, OUR_EPOCH);
	const size_t whole = frame.size;

	meet();
	for (frame.size = 0; frame.size < whole; frame.size++)
		assert_int_equal(judge(&frame),
				 frame.size < 4 ? DATAGRAM_FOREIGN : DATAGRAM_TRUNCATED);
	frame.size = whole + 1;
	assert_int_equal(judge(&frame), DATAGRAM_OVERSIZED);
	frame.size = whole;
	frame.bytes[DATAGRAM_HEADER_SIZE + 1]++;
	assert_int_equal(judge(&frame), DATAGRAM_MALFORMED);
	frame.bytes[0]++;
	assert_int_equal(judge(&frame), DATAGRAM_FOREIGN);
	assert_int_equal(verdict_on(NULL, 0, THEIR_EPOCH, OUR_EPOCH), DATAGRAM_MALFORMED);
}

static void both_epochs_must_be_known(void **state)
{
	meet();
	assert_int_equal(verdict_on(&ping, 1, THEIR_EPOCH + 1, OUR_EPOCH), DATAGRAM_STALE);
	assert_int_equal(verdict_on(&ping, 1, THEIR_EPOCH, OUR_EPOCH + 1), DATAGRAM_STALE);
	assert_int_equal(verdict_on(&ping, 1, THEIR_EPOCH, 0), DATAGRAM_STALE);
}

static void a_greeting_travels_alone(void **state)
{
	const struct msg msgs[] = { ping, { .op = MSG_HELLO, .hello = &their_hello }, ping };

	meet();
	assert_int_equal(verdict_on(msgs + 1, 1, THEIR_EPOCH, 0), DATAGRAM_GOOD);
	assert_false(arrival.peer || arrival.hello.is_answer);
	assert_int_equal(verdict_on(msgs + 1, 1, THEIR_EPOCH, OUR_EPOCH), DATAGRAM_GOOD);
	assert_true(arrival.hello.is_answer);
	assert_int_equal(verdict_on(msgs + 1, 1, THEIR_EPOCH, OUR_EPOCH + 1), DATAGRAM_STALE);
	assert_int_equal(verdict_on(msgs, 2, THEIR_EPOCH, 0), DATAGRAM_MALFORMED);
	assert_int_equal(verdict_on(msgs + 1, 2, THEIR_EPOCH, 0), DATAGRAM_MALFORMED);
}

static struct claim claim_on(enum link_kind link)
{
	const struct claim claim = {
		.local = { 1000 }, .remote = { 2000 }, .host = their_hello.id, .link = link
	};
	struct fault fault;

	meet();
	assert_non_null(engine_claim(&engine, &claim, &fault));
	engine_run(&engine);
	return claim;
}

static void a_claim_does_without_a_stream_that_cannot_be_dialled(void **state)
{
	claim_on(LINK_STREAM);
	assert_int_equal(sent[MSG_SYNC], 1);
}

static void a_new_generation_has_connections_checked_once(void **state)
{
	const struct claim claim = claim_on(LINK_DATAGRAM);
	const struct msg synced = { .op = MSG_SYNCED, .src = claim.remote, .dst = claim.local };

	deliver(&synced, 1);
	for (int round = 0; round < 2; round++) {
		deliver(&(struct msg){ .op = MSG_PONG, .generation = 1 }, 1);
		assert_int_equal(sent[MSG_SYNC], 2);
		deliver(&synced, 1);
	}
}

static struct peer *hear(uint8_t boot, uint16_t lid, bool is_answer)
{
	const struct hello hello = {
		1, 1, { { boot }, 2 }, THEIR_EPOCH + boot, .is_answer = is_answer
	};
	struct fault fault;

	return engine_hello(&engine, &(struct address){ .kind = ADDRESS_LID, .lid = lid, .qpn = 9 },
			    &hello, &fault);
}

static void a_reboot_is_noticed_though_a_second_address_answers_first(void **state)
{
	const struct peer *peer = meet();

	assert_ptr_equal(hear(0, 3, true), peer);
	assert_ptr_not_equal(hear(1, 2, true), peer);
	assert_ptr_equal(engine_peer_by_epoch(&engine, THEIR_EPOCH), peer);
	hear(1, 3, true);
	assert_null(engine_peer_by_epoch(&engine, THEIR_EPOCH));
}

static enum datagram_verdict verdict_at(const struct frame *frame, size_t size)
{
	return datagram_open(&engine, frame->bytes, size, &arrival);
}

static void a_probe_must_have_the_size_that_it_claims(void **state)
{
	const struct msg probe = { .op = MSG_PROBE, .probe = { 7, 4096, MTU_4096, true } };
	const struct frame frame = sealed(&probe, 1, THEIR_EPOCH, OUR_EPOCH);
	const struct frame plain = sealed(&ping, 1, THEIR_EPOCH, OUR_EPOCH);
	const struct frame strange = sealed(&probe, 1, THEIR_EPOCH + 1, OUR_EPOCH);

	meet();
	assert_int_equal(verdict_at(&frame, 4096), DATAGRAM_GOOD);
	/* Or a small question would get a large echo. */
	assert_int_equal(verdict_at(&frame, frame.size), DATAGRAM_TRUNCATED);
	assert_int_equal(verdict_at(&frame, 4095), DATAGRAM_TRUNCATED);
	assert_int_equal(verdict_at(&frame, 4097), DATAGRAM_OVERSIZED);
	assert_int_equal(verdict_at(&plain, 4096), DATAGRAM_OVERSIZED);
	assert_int_equal(verdict_at(&strange, 4096), DATAGRAM_STALE);
}

static void a_probe_travels_alone(void **state)
{
	const struct msg probe = { .op = MSG_PROBE, .probe = { 7, 128, MTU_1024, true } };
	const struct datagram_header header = { 1, .src_epoch = THEIR_EPOCH,
						.dst_epoch = OUR_EPOCH };
	struct datagram first = { 0 }, second = { 0 };

	meet();
	assert_true(datagram_add(&first, &probe));
	assert_int_equal(first.padded, 128);
	assert_false(datagram_add(&first, &ping));
	assert_true(datagram_add(&second, &ping));
	assert_false(datagram_add(&second, &probe));

	/* Two in one datagram would get two echoes. */
	memcpy(first.bytes + DATAGRAM_HEADER_SIZE + first.size, first.bytes + DATAGRAM_HEADER_SIZE,
	       first.size);
	first.size *= 2;
	datagram_seal(&first, &header);
	assert_int_equal(datagram_open(&engine, first.bytes, 128, &arrival), DATAGRAM_MALFORMED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_datagram_has_its_bytes),
		cmocka_unit_test(messages_share_a_datagram_and_unknown_ones_are_skipped),
		cmocka_unit_test(a_full_datagram_has_room_for_its_tag),
		cmocka_unit_test(private_data_stops_at_512_bytes),
		cmocka_unit_test(damage_gets_its_own_verdict),
		cmocka_unit_test(both_epochs_must_be_known),
		cmocka_unit_test(a_greeting_travels_alone),
		cmocka_unit_test(a_probe_must_have_the_size_that_it_claims),
		cmocka_unit_test(a_probe_travels_alone),
		cmocka_unit_test(a_claim_does_without_a_stream_that_cannot_be_dialled),
		cmocka_unit_test(a_new_generation_has_connections_checked_once),
		cmocka_unit_test(a_reboot_is_noticed_though_a_second_address_answers_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
