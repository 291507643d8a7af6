// SPDX-License-Identifier: BSD-2-Clause
/* The client protocol's codec, against the bytes that doc/wire-format.md promises. */
#include "proto/ipc/ipc.h"
#include "test/unit/proto_test.h"

#define ADDRESS                                                                               \
	{                                                                                     \
		.kind = ADDRESS_IP, .bytes = { [10] = 0xff, 0xff, 10, 0, 0, 2 }, .port = 7620 \
	}
#define ROUTE                                                                                      \
	{                                                                                          \
		.transport = QPLINK_TRANSPORT_UD, .peer = ADDRESS, .device = "rxe0", .port_num = 1 \
	}
#define RESOLVED                                    \
	{                                           \
		ROUTE, .drive = QPLINK_DRIVE_CLIENT \
	}
#define OPTIONS                                               \
	{                                                     \
		4, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1 \
	}
#define START                                                                      \
	{                                                                          \
		ROUTE, "kv", 1000, OPTIONS, QP_RC, QPLINK_DRIVE_DAEMON, 0x11, 3, 2 \
	}
#define PLAN                                                                                     \
	{                                                                                        \
		{ 0 }, 0x11, 0x22, 0x33, 0, 0, 4, 5, QP_RC, 1, 3, MTU_4096, 16, 8, 14, 7, 6, 12, \
			96, 3, 64, true                                                          \
	}

static const struct golden {
	struct ipc_msg msg;
	const char *hex;
} goldens[] = {
	{ { IPC_HELLO, 7, .hello = { 1, 1, 0xc0, 10000 } },
	  "001f 01 0000000000000007 0000 51504c43 01 01 00000000000000c0 00002710" },
	{ { IPC_RESOLVE, 7, .resolve = { ROUTE, 1, { ADDRESS } } },
	  "0045 02 0000000000000007 0000 02 01 00000000000000000000ffff0a000002 "
	  "1dc4 00000000 00 0004 72786530 01 01 01 "
	  "00000000000000000000ffff0a000002 1dc4 00000000" },
	{ { IPC_LISTEN, 7, .listen = { .service = "kv", .backlog = 9, .own_uid_only = true } },
	  "001a 03 0000000000000007 0000 0002 6b76 0000 00 00000009 00 01" },
	{ { IPC_CONNECT, 7, .start = START },
	  "0077 04 0000000000000007 0000 02 01 00000000000000000000ffff0a000002 "
	  "1dc4 00000000 00 0004 72786530 01 0002 6b76 000003e8 00000004 ffffffff "
	  "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff "
	  "ffffffff ffffffff ffffffff 02 01 00000011 00000003 0000000000000002" },
	{ { IPC_ACCEPT, 7, .start = START },
	  "004f 05 0000000000000007 0000 00000004 ffffffff ffffffff ffffffff "
	  "ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff ffffffff "
	  "ffffffff 02 01 00000011 00000003 0000000000000002" },
	{ { IPC_CLOSE, 7, .end = { .reason = QPLINK_REASON_CLOSED } },
	  "0010 09 0000000000000007 0000 01 0000" },
	{ { IPC_QUERY, 7, .query = { "peers", { ROUTE, 1, { ADDRESS } } } },
	  "004c 0f 0000000000000007 0000 0005 7065657273 02 01 "
	  "00000000000000000000ffff0a000002 1dc4 00000000 00 0004 72786530 01 01 01 "
	  "00000000000000000000ffff0a000002 1dc4 00000000" },
	{ { IPC_RESOLVED, 7, .resolved = RESOLVED },
	  "0043 20 0000000000000007 0000 02 01 00000000000000000000ffff0a000002 "
	  "1dc4 00000000 00 0004 72786530 01 00 00000000000000000000000000000000 "
	  "0000 00 00 02" },
	{ { IPC_REQUEST, 7,
	    .request = { 6,
			 RESOLVED,
			 { .qpn = 0x11, .rd_out_fixed = true },
			 PLAN,
			 1000,
			 42,
			 true,
			 9 } },
	  "00a8 22 0000000000000007 0000 0000000000000006 02 01 "
	  "00000000000000000000ffff0a000002 1dc4 00000000 00 0004 72786530 01 00 "
	  "00000000000000000000000000000000 0000 00 00 02 "
	  "00000000000000000000000000000000 0000 00 00 00000011 00000000 0000 00 "
	  "00 00 00 00 00 01 00000000000000000000000000000000 00000011 00000022 "
	  "00000033 0004 0005 02 01 03 05 10 08 0e 07 06 0c 60 03 40 01 000003e8 "
	  "0000002a 01 09" },
	{ { IPC_READY, 7,
	    .ready = { PLAN, { .qpn = 0x11 }, .record = { (const uint8_t *)"r", 1 } } },
	  "0076 24 0000000000000007 0000 00000000000000000000000000000000 "
	  "00000011 00000022 00000033 0004 0005 02 01 03 05 10 08 0e 07 06 0c 60 "
	  "03 40 01 00000000000000000000000000000000 0000 00 00 00000011 00000000 "
	  "0000 00 00 00 00 00 00 00000000000000000000000000000000 0000 00 00 "
	  "0001 72" },
	{ { IPC_DEVICE, 7, .device = { "rxe0", IPC_DEVICE_REMOVED } },
	  "0014 27 0000000000000007 0000 0004 72786530 03" },
	{ { IPC_REJECT, 7, { (const uint8_t *)"hi", 2 } }, "000f 06 0000000000000007 0002 6869" },
};

static struct ipc_msg decoded;

static void assert_encodes_as(const struct ipc_msg *msg, const char *hex)
{
	struct frame frame;
	struct wire packet = wire_writer(frame.bytes, IPC_FRAME_MAX);

	assert_true(ipc_encode(&packet, msg));
	frame.size = packet.at;
	assert_frame(&frame, hex);
}

static bool decodes(const struct frame *frame)
{
	struct wire packet = wire_reader(frame->bytes, frame->size);

	return ipc_decode(&packet, &decoded) && !wire_left(&packet);
}

static void every_layout_is_written_and_read_exactly(void **state)
{
	for (const struct golden *golden = goldens; golden < goldens + COUNT(goldens); golden++) {
		struct frame frame = from_hex(golden->hex);

		assert_encodes_as(&golden->msg, golden->hex);
		assert_true(decodes(&frame));
		assert_encodes_as(&decoded, golden->hex);
		assert_no_cut_decodes(&frame, decodes);

		resize_frame(&frame, frame.size + 5);
		assert_true(decodes(&frame));
		assert_encodes_as(&decoded, golden->hex);
	}
}

static void an_unknown_operation_is_passed_over(void **state)
{
	const struct frame frame = from_hex("000f 7f 0000000000000007 0000 aabb");

	assert_true(decodes(&frame));
	assert_int_equal(decoded.op, 0x7f);
}

static void a_greeting_needs_the_magic_but_may_have_any_range(void **state)
{
	struct frame frame = from_hex(goldens[0].hex);

	frame.bytes[17] = 7;
	frame.bytes[18] = 9;
	assert_true(decodes(&frame));
	assert_int_equal(decoded.hello.version_min, 7);
	assert_int_equal(decoded.hello.version_max, 9);
	frame.bytes[16]++;
	assert_false(decodes(&frame));
}

static void too_many_addresses_are_refused(void **state)
{
	struct frame frame = from_hex("0000 02 0000000000000007 0000 00 00 00 0000 00 04");

	resize_frame(&frame, 100);
	assert_true(decodes(&frame));
	frame.bytes[19]++;
	assert_false(decodes(&frame));
}

static void the_largest_messages_fit_a_frame(void **state)
{
	static const uint8_t filler[QPLINK_DATA_MAX];
	uint8_t buffer[IPC_FRAME_MAX];
	struct wire packet = wire_writer(buffer, sizeof(buffer));
	struct ipc_msg msg = { IPC_READY, .data = { filler, sizeof(filler) } };

	msg.ready.record = (struct bytes){ filler, IPC_RECORD_MAX };
	assert_true(ipc_encode(&packet, &msg));
	packet.at = 0;
	msg.op = IPC_ENDED;
	msg.end = (struct ipc_end){ QPLINK_REASON_REJECTED, { filler, QPLINK_MESSAGE_MAX } };
	assert_true(ipc_encode(&packet, &msg));
}

static void a_row_is_a_sequence_of_typed_fields(void **state)
{
	const struct frame frame =
		from_hex("0001 61 01 0001 78  0001 62 02 0000000000000102  0001 63 04");
	struct wire row = wire_reader(frame.bytes, frame.size);
	struct ipc_field field = { 0 };

	ipc_field(&row, &field);
	assert_string_equal(field.key, "a");
	assert_string_equal(field.text, "x");
	ipc_field(&row, &field);
	assert_int_equal(field.number, 0x102);
	assert_false(row.failed);
	ipc_field(&row, &field);
	assert_true(row.failed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_layout_is_written_and_read_exactly),
		cmocka_unit_test(an_unknown_operation_is_passed_over),
		cmocka_unit_test(a_greeting_needs_the_magic_but_may_have_any_range),
		cmocka_unit_test(too_many_addresses_are_refused),
		cmocka_unit_test(the_largest_messages_fit_a_frame),
		cmocka_unit_test(a_row_is_a_sequence_of_typed_fields),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
