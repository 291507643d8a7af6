// SPDX-License-Identifier: BSD-2-Clause
/* The rules for reading and writing a tail, and the terms that travel in a REQUEST's. */
#include "proto/base/extension.h"
#include "proto/ipc/ipc.h"
#include "test/unit/proto_test.h"

#define MALFORMED (-1)

static int64_t read_number(const char *tail, uint16_t type)
{
	const struct frame frame = from_hex(tail);
	struct wire wire = wire_reader(frame.bytes, frame.size);
	uint32_t number = 99;

	extension_u32(&wire, type, &number);
	return wire.failed ? MALFORMED : (int64_t)number;
}

static void an_extension_is_a_type_a_length_and_a_value(void **state)
{
	struct frame frame;
	struct wire wire = wire_writer(frame.bytes, sizeof(frame.bytes));

	extension_u32(&wire, 0x0102, &(uint32_t){ 7 });
	extension_u32(&wire, 3, &(uint32_t){ 0 });
	extension_u32(&wire, 4, &(uint32_t){ 8 });
	frame.size = wire.at;
	assert_frame(&frame, "0102 0004 00000007 0004 0004 00000008");
}

static void a_reader_finds_its_type_among_others_in_any_order(void **state)
{
	const char *tail = "7ffe 0003 010203 0002 0004 00000006 7fff 0000 0001 0004 00000005";

	assert_int_equal(read_number(tail, 1), 5);
	assert_int_equal(read_number(tail, 2), 6);
	assert_int_equal(read_number(tail, 3), 0);
	assert_int_equal(read_number("", 1), 0);
}

static void the_first_of_a_type_counts(void **state)
{
	assert_int_equal(read_number("0001 0004 00000005 0001 0004 00000006", 1), 5);
}

static void a_value_may_be_longer_than_expected_but_not_shorter(void **state)
{
	assert_int_equal(read_number("0001 0006 00000005 ffff", 1), 5);
	assert_int_equal(read_number("0001 0003 000005 0002 0000", 1), MALFORMED);
}

static void bytes_that_make_no_whole_extension_are_ignored(void **state)
{
	assert_int_equal(read_number("0001 0004 00000005 ff", 1), 5);
	assert_int_equal(read_number("0001 0005 00000005", 1), 0);
	assert_int_equal(read_number("0001 00", 1), 0);
}

static void an_extension_that_does_not_fit_fails_the_writer(void **state)
{
	for (size_t room = 1; room <= 8; room++) {
		uint8_t *buffer = malloc(room);
		struct wire wire = wire_writer(buffer, room);

		extension_u32(&wire, 1, &(uint32_t){ 5 });
		assert_int_equal(wire.failed, room < 8);
		free(buffer);
	}
}

static struct ipc_request sent_and_received(const struct ipc_request *request)
{
	uint8_t buffer[IPC_FRAME_MAX];
	struct wire wire = wire_writer(buffer, sizeof(buffer));
	struct ipc_msg msg = { .op = IPC_REQUEST, .request = *request };

	assert_true(ipc_encode(&wire, &msg));
	wire = wire_reader(buffer, wire.at);
	assert_true(ipc_decode(&wire, &msg));
	return msg.request;
}

static struct qp_plan plan_of(const struct ipc_request *request, const struct qp_options *options)
{
	const struct local_end end = { request->terms, *options, .qp_kind = QP_RC };
	struct qp_plan plan;
	struct fault fault;
	struct offer reply;

	assert_int_equal(negotiate_accept(&end, &request->offer, &reply, &plan, &fault), 0);
	return plan;
}

static void the_library_gets_the_daemons_plan_with_or_without_terms(void **state)
{
	const struct port_address port = { .lid = 1, .fabric = FABRIC_INFINIBAND, .mtu = MTU_4096 };
	struct ipc_request shown = {
		.path.port = port,
		.offer = { port, .qp_kind = QP_RC, .rd_in = 12, .rd_out = 3 },
		.max_rd_in = 64,
		.terms = { .path = { port, 2, 5, 64, 32 },
			   .defaults = { .mtu = 2048,
					 .timeout = 17,
					 .retry_cnt = 6,
					 .rnr_retry = 5,
					 .min_rnr_timer = 12,
					 .traffic_class = 96,
					 .sl = 3,
					 .hop_limit = 9 },
			   .psn = 77 },
	};
	struct qp_options options;

	qp_options_init(&options);
	shown.plan = plan_of(&shown, &options);
	for (int has_terms = 0; has_terms <= 1; has_terms++) {
		struct ipc_request received;

		shown.has_terms = has_terms;
		received = sent_and_received(&shown);
		assert_int_equal(received.has_terms, has_terms);
		for (int depth = OPTION_UNSET; depth <= 100; depth++) {
			struct qp_plan daemons, librarys;

			options.rd_in = options.rd_out = depth;
			daemons = plan_of(&shown, &options);
			librarys = plan_of(&received, &options);
			assert_true(plans_equal(&daemons, &librarys));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_extension_is_a_type_a_length_and_a_value),
		cmocka_unit_test(a_reader_finds_its_type_among_others_in_any_order),
		cmocka_unit_test(the_first_of_a_type_counts),
		cmocka_unit_test(a_value_may_be_longer_than_expected_but_not_shorter),
		cmocka_unit_test(bytes_that_make_no_whole_extension_are_ignored),
		cmocka_unit_test(an_extension_that_does_not_fit_fails_the_writer),
		cmocka_unit_test(the_library_gets_the_daemons_plan_with_or_without_terms),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
