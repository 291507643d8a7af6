// SPDX-License-Identifier: BSD-2-Clause
/* The native codec, against the bytes that doc/wire-format.md promises. */
#include "proto/codec/native.h"
#include "test/unit/proto_test.h"

#define PORT                                                                            \
	{                                                                               \
		.gid = { 0xfe, 0x80, [15] = 1 }, .lid = 7, .fabric = FABRIC_INFINIBAND, \
		.mtu = MTU_4096                                                         \
	}
#define IP                                     \
	{                                      \
		[10] = 0xff, 0xff, 10, 0, 0, 2 \
	}

static const struct golden {
	enum msg_op op;
	const char *hex;
} goldens[] = {
	{ MSG_HELLO, "0062 01 51504c4b 01 01 b0000000000000000000000000000000 1dc4 "
		     "00000000000000e1 00000000000f4240 00000005 01 "
		     "fe800000000000000000000000000001 0007 01 05 00000011 01 "
		     "00000000000000000000ffff0a000002 1dc4 00000000 0001 61" },
	{ MSG_PING, "0007 02 00000005" },
	{ MSG_PONG, "0007 03 00000005" },
	{ MSG_GOODBYE, "0003 04" },
	{ MSG_PROBE, "000f 05 3132333435363738 0400 03 01" },
	{ MSG_ECHO, "000f 06 3132333435363738 0400 03 01" },
	{ MSG_RECEIPT, "000f 07 3132333435363738 0400 03 01" },
	{ MSG_LISTENING, "0007 0a 0002 6b76" },
	{ MSG_CONTROL, "001f 1b 0102030405060708 000003e8 1112131415161718 000003e9 0002 6869" },
	{ MSG_PORTS, "0007 08 0002 6869" },
	{ MSG_CHECK, "0031 09 00000005 fe800000000000000000000000000001 0007 01 05 "
		     "fe800000000000000000000000000001 0007 01 05 01 00" },
	{ MSG_REQ, "0063 10 0102030405060708 000003e8 00000005 "
		   "fe800000000000000000000000000001 0007 01 05 00abcdef 00123456 ffff 02 "
		   "10 08 01 60 03 2122232425262728 00001234 00005678 0002 6869 "
		   "00002710 00000000000000000000ffff0a000002 0002 6b76" },
	{ MSG_REP, "0057 11 0102030405060708 000003e8 1112131415161718 000003e9 00000005 "
		   "fe800000000000000000000000000001 0007 01 05 00abcdef 00123456 ffff 02 "
		   "10 08 01 60 03 2122232425262728 00001234 00005678 0002 6869" },
	{ MSG_OFFER, "0057 1a 0102030405060708 000003e8 1112131415161718 000003e9 00000005 "
		     "fe800000000000000000000000000001 0007 01 05 00abcdef 00123456 ffff 02 "
		     "10 08 01 60 03 2122232425262728 00001234 00005678 0002 6869" },
	{ MSG_RTU, "001b 12 0102030405060708 000003e8 1112131415161718 000003e9" },
	{ MSG_REJ, "0024 13 0102030405060708 000003e8 1112131415161718 000003e9 0f 0002 "
		   "6e6f 0002 6869" },
	{ MSG_DREQ, "0024 14 0102030405060708 000003e8 1112131415161718 000003e9 0f 0002 "
		    "6e6f 0002 6869" },
	{ MSG_DREP, "001b 15 0102030405060708 000003e8 1112131415161718 000003e9" },
	{ MSG_WAIT, "001b 16 0102030405060708 000003e8 1112131415161718 000003e9" },
	{ MSG_SYNC, "003b 17 0102030405060708 000003e8 1112131415161718 000003e9 "
		    "2122232425262728 00001234 00005678 0000000000000009 00000000 00000000" },
	{ MSG_SYNCED, "001b 18 0102030405060708 000003e8 1112131415161718 000003e9" },
	{ MSG_NOT_HERE, "001b 19 0102030405060708 000003e8 1112131415161718 000003e9" },
};

static struct msg decoded;
static struct hello decoded_hello;

static struct msg sample(enum msg_op op)
{
	static const struct hello hello = {
		.version_min = 1,
		.version_max = 1,
		.id = { { 0xb0 }, 7620 },
		.epoch = 0xe1,
		.started = SECOND,
		.generation = 5,
		.is_answer = true,
		.called = { .kind = ADDRESS_IP, .bytes = IP, .port = 7620 },
		.fabric = PORT,
		.service_qpn = 0x11,
		.name = "a",
	};

	return (struct msg){
		.op = op,
		.src = { 0x0102030405060708, 1000 },
		.dst = { 0x1112131415161718, 1001 },
		.generation = 5,
		.data = TEXT("hi"),
		.offer = { .port = PORT,
			   .qpn = 0xabcdef,
			   .psn = 0x123456,
			   .pkey = 0xffff,
			   .qp_kind = QP_RC,
			   .rd_in = 16,
			   .rd_out = 8,
			   .min_rd_out = 1,
			   .traffic_class = 96,
			   .sl = 3,
			   .rd_out_fixed = true }, /* which must not travel */
		.process = { 0x2122232425262728, 0x1234, 0x5678 },
		.your_process = { 9 },
		.reason = QPLINK_REASON_REJECTED,
		.text = TEXT("no"),
		.timeout_ms = 10000,
		.called = IP,
		.service = "kv",
		.hello = &hello,
		.probe = { 0x3132333435363738, 1024, MTU_1024, true },
		.check = { PORT, PORT, .asks = true },
	};
}

static struct frame encoded(const struct msg *msg)
{
	struct frame frame = { 0 };
	struct wire wire = wire_writer(frame.bytes, sizeof(frame.bytes));

	assert_true(native_encode(&wire, msg));
	frame.size = wire.at;
	return frame;
}

static bool decodes(const struct frame *frame)
{
	struct wire wire = wire_reader(frame->bytes, frame->size);

	return native_decode(&wire, &decoded, &decoded_hello) && !wire_left(&wire);
}

static void every_message_has_its_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(goldens); i++) {
		const struct msg msg = sample(goldens[i].op);
		const struct frame frame = encoded(&msg);

		assert_frame(&frame, goldens[i].hex);
	}
}

static void every_message_is_read_back_with_or_without_an_extension(void **state)
{
	for (size_t i = 0; i < COUNT(goldens); i++) {
		for (size_t extension = 0; extension < 3; extension++) {
			struct frame frame = from_hex(goldens[i].hex), again;

			resize_frame(&frame, frame.size + extension);
			assert_true(decodes(&frame));
			again = encoded(&decoded);
			assert_frame(&again, goldens[i].hex);
		}
	}
}

static void truncation_is_refused_at_every_length(void **state)
{
	for (size_t i = 0; i < COUNT(goldens); i++) {
		const struct frame frame = from_hex(goldens[i].hex);

		assert_no_cut_decodes(&frame, decodes);
	}
}

static void an_announced_port_has_its_bytes(void **state)
{
	struct announced_port port = { PORT, 0xabcdef, 0x8001, true };
	struct frame frame = { 0 };
	struct wire wire = wire_writer(frame.bytes, sizeof(frame.bytes));

	wire_announced_port(&wire, &port);
	frame.size = wire.at;
	assert_int_equal(frame.size, ANNOUNCED_PORT_SIZE);
	assert_frame(&frame,
		     "fe800000000000000000000000000001 0007 01 05 00000000 00abcdef 8001 01");
}

static void an_unknown_operation_is_skipped(void **state)
{
	const struct frame frame = from_hex("0005 7f aabb");

	assert_true(decodes(&frame));
	assert_int_equal(decoded.op, MSG_NONE);
}

static void a_greeting_of_any_version_gives_its_range(void **state)
{
	const struct frame later = from_hex("0009 01 51504c4b 07 09");
	const struct frame backwards = from_hex("0009 01 51504c4b 09 07");
	const struct frame foreign = from_hex("0009 01 51504c4c 07 09");

	assert_true(decodes(&later));
	assert_int_equal(decoded_hello.version_min, 7);
	assert_int_equal(decoded_hello.version_max, 9);
	assert_false(decodes(&backwards));
	assert_false(decodes(&foreign));
}

static void impossible_values_are_refused(void **state)
{
	static const struct {
		size_t offset;
		uint8_t value;
	} damage[] = {
		{ 38, 0 },  /* no MTU */
		{ 38, 6 },  /* an MTU past 4096 */
		{ 39, 1 },  /* a QP number past 24 bits */
		{ 43, 1 },  /* the same for the PSN */
		{ 54, 16 }, /* the SL */
		{ 97, 0 },  /* a NUL in the service */
	};
	const struct msg req = sample(MSG_REQ);

	for (size_t i = 0; i < COUNT(damage); i++) {
		struct frame frame = encoded(&req);

		frame.bytes[damage[i].offset] = damage[i].value;
		assert_false(decodes(&frame));
	}
}

static void what_does_not_fit_leaves_the_writer_as_it_was(void **state)
{
	static const uint8_t data[QPLINK_DATA_MAX + 1];
	uint8_t buffer[NATIVE_FRAME_MAX];
	struct wire wire = wire_writer(buffer, sizeof(buffer));
	struct msg msg = sample(MSG_REQ);
	size_t end;

	msg.data = (struct bytes){ data, sizeof(data) };
	assert_false(native_encode(&wire, &msg));
	msg.data.size--;
	assert_true(native_encode(&wire, &msg));
	end = wire.at;
	assert_false(native_encode(&wire, &msg));
	assert_int_equal(wire.at, end);
	msg.op = MSG_RTU;
	assert_true(native_encode(&wire, &msg));
}

static void a_stream_is_known_by_its_first_bytes(void **state)
{
	const struct frame hello = from_hex(goldens[0].hex), ping = from_hex(goldens[1].hex);

	for (size_t size = 0; size <= hello.size; size++)
		assert_true(native_may_greet(hello.bytes, size));
	assert_false(native_may_greet(ping.bytes, 3));
	assert_false(native_may_greet((const uint8_t *)"GET /", 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_message_has_its_bytes),
		cmocka_unit_test(every_message_is_read_back_with_or_without_an_extension),
		cmocka_unit_test(truncation_is_refused_at_every_length),
		cmocka_unit_test(an_announced_port_has_its_bytes),
		cmocka_unit_test(an_unknown_operation_is_skipped),
		cmocka_unit_test(a_greeting_of_any_version_gives_its_range),
		cmocka_unit_test(impossible_values_are_refused),
		cmocka_unit_test(what_does_not_fit_leaves_the_writer_as_it_was),
		cmocka_unit_test(a_stream_is_known_by_its_first_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
