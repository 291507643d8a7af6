// SPDX-License-Identifier: BSD-2-Clause
/* The record of a ready connection: its bytes, which later releases must read, and its checks. */
#include "test/unit/proto_test.h"
#include "proto/ipc/record.h"

/* Where fields are in the example. */
#define LOCAL_SERIAL_END 7
#define REMOTE_SERIAL_END 19
#define LINK_AT 65
#define DRIVE_AT 83
#define SERVICE_AT 87
#define ASKED_FROM_END 16

static const char example_hex[] =
	"0000000000000001 000003e8 0000000000000002 000003e9"  /* ids */
	"b0000000000000000000000000000000 1dc4"		       /* host */
	"01 fd000000000000000000000000000000 1dc4 00000000 01" /* address, link */
	"00000000000000c0 00000063 00000007"		       /* peer_process */
	"02 01 01 0002 6462 0004 72786530"		       /* transport to device */
	"03 00000000000000000000000000000000 0009 00000011"    /* peer */
	"a1000000000000000000000000000000 0000 03 03"	       /* offer */
	"00000021 00000031 0000 02 10 08 00 00 00"
	"a2000000000000000000000000000000 0000 03 05" /* peer_offer */
	"00000022 00000032 0000 02 08 04 00 00 00"
	"a2000000000000000000000000000000 00000022 00000032 00000031" /* plan */
	"0000 0000 02 01 00 03 10 08 00 00 00 00 00 00 00 01"
	"ffffffff 00000008 00000000000f4240"; /* asked, started_at */

static const struct record example = {
	.claim = { .local = { 1, 1000 },
		   .remote = { 2, 1001 },
		   .host = { { 0xb0 }, 7620 },
		   .address = { .kind = ADDRESS_IP, .bytes = { 0xfd }, .port = 7620 },
		   .link = LINK_DATAGRAM,
		   .peer_process = { 0xc0, 99, 7 } },
	.transport = QPLINK_TRANSPORT_UD,
	.drive = QPLINK_DRIVE_DAEMON,
	.is_caller = true,
	.service = "db",
	.device = "rxe0",
	.peer = { .kind = ADDRESS_LID, .lid = 9, .qpn = 0x11 },
	.offer = { { { 0xa1 }, 0, FABRIC_ROCE_V2, MTU_1024 }, 0x21, 0x31, 0, QP_RC, 16, 8 },
	.peer_offer = { { { 0xa2 }, 0, FABRIC_ROCE_V2, MTU_4096 }, 0x22, 0x32, 0, QP_RC, 8, 4 },
	.plan = { { 0xa2 },
		  0x22,
		  0x32,
		  0x31,
		  .qp_kind = QP_RC,
		  .port_num = 1,
		  .mtu = MTU_1024,
		  .rd_in = 16,
		  .rd_out = 8,
		  .is_global = true },
	.rd_in_asked = OPTION_UNSET,
	.rd_out_asked = 8,
	.started_at = SECOND,
};

static struct record record;

static struct frame written(const struct record *source)
{
	struct frame frame;

	frame.size = record_write(source, frame.bytes).size;
	return frame;
}

static bool reads(const struct frame *frame)
{
	return record_read((struct bytes){ frame->bytes, frame->size }, &record);
}

static bool reads_with(size_t offset, const char *hex)
{
	const struct frame patch = from_hex(hex);
	struct frame frame = from_hex(example_hex);

	memcpy(frame.bytes + offset, patch.bytes, patch.size);
	return reads(&frame);
}

static void a_record_has_these_bytes_and_reads_back(void **state)
{
	struct frame frame = written(&example);

	assert_frame(&frame, example_hex);
	assert_true(reads(&frame));
	frame = written(&record);
	assert_frame(&frame, example_hex);
}

static void a_record_does_not_name_its_owner(void **state)
{
	struct record owned = example;
	struct frame frame;

	owned.claim.process = (struct process_id){ 1, 2, 3 };
	frame = written(&owned);
	assert_frame(&frame, example_hex);
}

static void the_longest_record_fits(void **state)
{
	struct record longest = example;
	struct frame frame;

	memset(longest.service, 's', QPLINK_SERVICE_MAX);
	memset(longest.device, 'd', QPLINK_DEVICE_MAX);
	frame = written(&longest);
	assert_true(reads(&frame));
	assert_string_equal(record.service, longest.service);
	assert_string_equal(record.device, longest.device);
	assert_int_equal(record.started_at, SECOND);
}

static void added_fields_are_ignored_but_missing_ones_are_not(void **state)
{
	struct frame frame = from_hex(example_hex);
	const size_t whole = frame.size;

	for (frame.size = 0; frame.size < whole + 8; frame.size++)
		assert_int_equal(reads(&frame), frame.size >= whole);
}

static void a_record_that_names_no_connection_is_refused(void **state)
{
	struct frame frame;

	assert_false(reads_with(LOCAL_SERIAL_END, "00"));
	assert_false(reads_with(REMOTE_SERIAL_END, "00"));
	assert_true(reads_with(LINK_AT, "00"));
	assert_false(reads_with(LINK_AT, "02"));

	/* An address of no kind is one byte long. */
	frame = written(&example);
	frame.bytes[LINK_AT - 23] = ADDRESS_NONE;
	memmove(frame.bytes + LINK_AT - 22, frame.bytes + LINK_AT, frame.size - LINK_AT);
	assert_false(reads(&frame));
}

static void a_name_with_a_nul_is_refused_and_left_empty(void **state)
{
	assert_false(reads_with(SERVICE_AT, "00"));
	assert_string_equal(record.service, "");
	assert_string_equal(record.device, "");
}

static void values_that_no_endpoint_holds_are_refused(void **state)
{
	const size_t asked = from_hex(example_hex).size - ASKED_FROM_END;

	for (size_t at = asked; at <= asked + sizeof(int32_t); at += sizeof(int32_t)) {
		assert_true(reads_with(at, "00007fff"));
		assert_false(reads_with(at, "00008000"));
		assert_false(reads_with(at, "fffffffe"));
	}
	assert_true(reads_with(DRIVE_AT, "03"));
	assert_false(reads_with(DRIVE_AT, "04"));
	assert_false(reads_with(DRIVE_AT, "00"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_record_has_these_bytes_and_reads_back),
		cmocka_unit_test(a_record_does_not_name_its_owner),
		cmocka_unit_test(the_longest_record_fits),
		cmocka_unit_test(added_fields_are_ignored_but_missing_ones_are_not),
		cmocka_unit_test(a_record_that_names_no_connection_is_refused),
		cmocka_unit_test(a_name_with_a_nul_is_refused_and_left_empty),
		cmocka_unit_test(values_that_no_endpoint_holds_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
