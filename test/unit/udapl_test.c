// SPDX-License-Identifier: BSD-2-Clause
/* The uDAPL codec, against captured messages and the layouts of older versions. */
#include "proto/codec/udapl.h"
#include "test/unit/proto_test.h"
#include "test/unit/udapl_captures.h"

#define GID(host)                                                       \
	{                                                               \
		0xfe, 0x80, [8] = 0x50, 0x54, 0, 0xff, 0xfe, 0, 0, host \
	}
#define QP(lid_, qpn_, host)                                                     \
	{                                                                        \
		.lid = (lid_), .qpn = (qpn_), .gid = GID(host), .qp_type = QP_RC \
	}
#define COMMON(op_) .version = 9, .op = (op_), .rd_in = 4, .mtu = MTU_1024, .p_size = 48
#define FROM_CLIENT \
	.sport = 1, .dport = 45248, .sqpn = 18, .dqpn = 18, .s_id = 1, .saddr = QP(2, 19, 2)
#define FROM_SERVER \
	.sport = 45248, .dport = 1, .sqpn = 18, .dqpn = 18, .s_id = 2, .saddr = QP(1, 19, 1)

/* Offsets in the header. */
enum {
	AT_VERSION = 1,
	AT_OP = 3,
	AT_P_SIZE = 17,
	AT_RD_IN = 28,
	AT_SPORT_HIGH = 29,
	AT_RTNS = 31,
	AT_MTU = 32
};

static uint8_t counting[QPLINK_DATA_MAX_UDAPL + 2];

static const struct capture {
	enum udapl_carrier carrier;
	const char *hex;
	struct udapl_msg fields;
} captures[] = {
	{ UDAPL_SCM,
	  scm_req,
	  { COMMON(UDAPL_REQ), .saddr = QP(0, 18, 2), .daddr = { AF_INET, 48958, 0xc0000202 },
	    .data = { counting + 1, 48 } } },
	{ UDAPL_SCM,
	  scm_rep,
	  { COMMON(UDAPL_REP), .saddr = QP(0, 18, 1), .daddr = { AF_INET, 46248, 0xc0000201 },
	    .data = { counting + 2, 48 } } },
	{ UDAPL_SCM, scm_rtu, { .version = 9, .op = UDAPL_RTU } },
	{ UDAPL_SCM, scm_marker, { .op = UDAPL_DREQ } },
	{ UDAPL_UCM,
	  ucm_req,
	  { COMMON(UDAPL_REQ), FROM_CLIENT, .daddr = { AF_INET6, 1, .qp_type = UDAPL_QP_UD },
	    .data = { counting + 1, 48 } } },
	{ UDAPL_UCM,
	  ucm_rep,
	  { COMMON(UDAPL_REP), FROM_SERVER, .d_id = 1, .daddr = QP(2, 19, 2),
	    .data = { counting + 2, 48 } } },
	{ UDAPL_UCM,
	  ucm_rtu,
	  { COMMON(UDAPL_RTU), FROM_CLIENT, .d_id = 2, .daddr = QP(1, 19, 1) } },
	{ UDAPL_UCM,
	  ucm_dreq,
	  { COMMON(UDAPL_DREQ), FROM_CLIENT, .d_id = 2, .daddr = QP(1, 19, 1) } },
	{ UDAPL_UCM,
	  ucm_drep,
	  { COMMON(UDAPL_DREP), FROM_SERVER, .d_id = 1, .daddr = QP(2, 19, 2) } },
};

static struct frame written(enum udapl_carrier carrier, const struct udapl_msg *udapl)
{
	struct frame frame;

	frame.size = udapl_write(carrier, udapl, frame.bytes);
	return frame;
}

static enum udapl_verdict verdict_on(enum udapl_carrier carrier, const struct frame *frame)
{
	struct udapl_msg udapl;
	size_t used;

	return udapl_read(carrier, (struct bytes){ frame->bytes, frame->size }, &udapl, &used);
}

static struct udapl_msg read_whole(enum udapl_carrier carrier, const struct frame *frame)
{
	const struct bytes input = { frame->bytes, frame->size };
	struct udapl_msg udapl;
	size_t used;

	assert_int_equal(udapl_read(carrier, input, &udapl, &used), UDAPL_GOOD);
	assert_int_equal(used, frame->size);
	return udapl;
}

static struct msg meaning_of(enum udapl_carrier carrier, const struct frame *frame)
{
	const struct udapl_msg udapl = read_whole(carrier, frame);
	struct fault fault;
	struct msg msg;

	assert_int_equal(udapl_to_msg(carrier, &udapl, &msg, &fault), 0);
	return msg;
}

/* The captured request as another version sends it. */
static struct frame request(enum udapl_carrier carrier, uint8_t version)
{
	struct frame frame = from_hex(carrier == UDAPL_SCM ? scm_req : ucm_req);
	uint8_t *body = frame.bytes + UDAPL_HEADER_SIZE;

	frame.bytes[AT_VERSION] = version;
	if (carrier == UDAPL_SCM && version < 8) {
		memmove(body + 2, body, 48);
		body[0] = body[1] = 0xee;
		frame.size += 2;
	}
	return frame;
}

/* Once writing is shown to put each field in its place, a round trip shows that reading does. */
static void captures_are_written_from_their_fields_and_read_back(void **state)
{
	for (const struct capture *capture = captures; capture < captures + COUNT(captures);
	     capture++) {
		const struct frame frame = written(capture->carrier, &capture->fields);
		struct udapl_msg udapl;
		struct frame again;

		assert_frame(&frame, capture->hex);
		udapl = read_whole(capture->carrier, &frame);
		assert_int_equal(udapl.op, capture->fields.op);
		again = written(capture->carrier, &udapl);
		assert_frame(&again, capture->hex);
	}
}

static void a_stream_waits_for_the_rest_and_a_datagram_cannot(void **state)
{
	for (const struct capture *capture = captures; capture < captures + COUNT(captures);
	     capture++) {
		struct frame frame = from_hex(capture->hex);

		while (frame.size--) {
			const enum udapl_verdict verdict = verdict_on(capture->carrier, &frame);

			if (capture->carrier == UDAPL_SCM)
				assert_int_equal(verdict, UDAPL_INCOMPLETE);
			else if (frame.size < UDAPL_HEADER_SIZE)
				assert_int_equal(verdict, UDAPL_MALFORMED);
			else
				assert_int_equal(read_whole(UDAPL_UCM, &frame).data.size,
						 frame.size - UDAPL_HEADER_SIZE);
		}
	}
}

static void our_request_comes_out_as_udapls_does(void **state)
{
	const struct address local = { { [10] = 0xff, 0xff, 192, 0, 2, 2 }, .port = 48958 };
	const struct msg req = {
		.op = MSG_REQ,
		.offer = { .port = { GID(2), .mtu = MTU_1024 },
			   .qpn = 18,
			   .rd_in = 4,
			   .rd_out = 16 },
		.data = { counting + 1, 48 },
	};
	struct udapl_msg udapl;
	struct frame frame;

	assert_true(udapl_from_msg(&req, &udapl));
	udapl.daddr = udapl_socket_address(&local);
	frame = written(UDAPL_SCM, &udapl);
	assert_frame(&frame, scm_req);
}

static void every_version_from_6_on_makes_an_offer(void **state)
{
	for (enum udapl_carrier carrier = UDAPL_SCM; carrier <= UDAPL_UCM; carrier++) {
		for (uint8_t version = 6; version <= 11; version++) {
			const struct frame frame = request(carrier, version);
			const struct msg msg = meaning_of(carrier, &frame);

			assert_int_equal(msg.offer.rd_in, version == 6 ? DEPTH_MAX : 4);
			assert_int_equal(msg.offer.rd_out, msg.offer.rd_in);
			assert_int_equal(msg.offer.rd_out_fixed, carrier == UDAPL_UCM);
			assert_int_equal(msg.offer.psn, 1);
			assert_memory_equal(msg.offer.port.gid, ((uint8_t[])GID(2)), GID_SIZE);
			assert_int_equal(msg.data.size, 48);
			assert_memory_equal(msg.data.data, counting + 1, 48);
		}
	}
}

static void rule_6_zero_is_a_real_depth_from_version_7_on(void **state)
{
	for (uint8_t version = 6; version <= 7; version++) {
		struct frame frame = request(UDAPL_UCM, version);

		frame.bytes[AT_RD_IN] = 0;
		assert_int_equal(meaning_of(UDAPL_UCM, &frame).offer.rd_in,
				 version == 6 ? DEPTH_MAX : 0);
	}
}

static void the_mtu_byte_counts_only_where_udapl_fills_it_in(void **state)
{
	static const struct {
		enum udapl_carrier carrier;
		uint8_t version, byte, mtu;
	} cases[] = {
		{ UDAPL_SCM, 9, MTU_512, MTU_512 },   { UDAPL_SCM, 9, 0, MTU_4096 },
		{ UDAPL_SCM, 9, 200, MTU_4096 },      { UDAPL_SCM, 8, MTU_256, MTU_2048 },
		{ UDAPL_SCM, 7, MTU_4096, MTU_2048 }, { UDAPL_UCM, 8, MTU_4096, MTU_4096 },
		{ UDAPL_UCM, 9, 0, MTU_2048 },	      { UDAPL_UCM, 6, 200, MTU_2048 },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct frame frame = request(cases[i].carrier, cases[i].version);

		frame.bytes[AT_MTU] = cases[i].byte;
		assert_int_equal(meaning_of(cases[i].carrier, &frame).offer.port.mtu, cases[i].mtu);
	}
}

static void wide_ports_and_rtns_came_with_version_8(void **state)
{
	for (uint8_t version = 7; version <= 8; version++) {
		struct frame frame = request(UDAPL_UCM, version);

		frame.bytes[AT_SPORT_HIGH] = frame.bytes[AT_RTNS] = 3;
		assert_int_equal(read_whole(UDAPL_UCM, &frame).sport, version == 8 ? 0x30001 : 1);
		assert_int_equal(meaning_of(UDAPL_UCM, &frame).resends, version == 8 ? 3 : 0);
	}
}

static void a_second_attempt_is_known_by_its_length(void **state)
{
	for (uint16_t size = 0; size <= QPLINK_DATA_MAX_UDAPL; size++) {
		struct udapl_msg udapl = captures[0].fields;
		struct frame frame;

		udapl.long_header = true;
		udapl.data.size = udapl.p_size = size;
		frame = written(UDAPL_SCM, &udapl);
		assert_int_equal(frame.size, 150 + size);
		assert_int_equal(frame.bytes[148], size > 0 ? 1 : 0);
		assert_int_equal(frame.bytes[149], size > 1 ? 2 : 0);
		udapl = read_whole(UDAPL_SCM, &frame);
		assert_int_equal(udapl.data.size, size);
		assert_ptr_equal(udapl.data.data, frame.bytes + 150);
		frame.size--;
		assert_int_equal(verdict_on(UDAPL_SCM, &frame), UDAPL_INCOMPLETE);
	}
}

static void what_follows_a_reply_is_not_taken_for_a_long_header(void **state)
{
	const struct frame frame = from_hex(scm_rep);
	struct udapl_msg udapl;
	size_t used;

	for (size_t extra = 1; extra <= 4; extra++) {
		const struct bytes input = { frame.bytes, frame.size + extra };

		assert_int_equal(udapl_read(UDAPL_SCM, input, &udapl, &used), UDAPL_GOOD);
		assert_int_equal(used, frame.size);
	}
}

static void early_versions_unknown_ops_and_long_data_are_malformed(void **state)
{
	static const uint8_t changes[][2] = {
		{ AT_VERSION, 5 }, { AT_OP, 0 }, { AT_OP, 8 }, { AT_P_SIZE, 69 }
	};

	for (enum udapl_carrier carrier = UDAPL_SCM; carrier <= UDAPL_UCM; carrier++) {
		for (size_t i = 0; i < COUNT(changes); i++) {
			struct frame frame = request(carrier, 9);

			frame.bytes[changes[i][0]] = changes[i][1];
			frame.size = UDAPL_HEADER_SIZE + 69;
			assert_int_equal(verdict_on(carrier, &frame), UDAPL_MALFORMED);
		}
	}
}

static void an_offer_needs_a_connectable_qp(void **state)
{
	static const struct udapl_address qps[] = {
		{ .qpn = 18, .qp_type = UDAPL_QP_UD },
		{ .qpn = 0, .qp_type = QP_RC },
		{ .qpn = QPN_MAX + 1, .qp_type = QP_RC },
	};
	struct udapl_msg udapl = captures[0].fields;
	struct fault fault;
	struct msg msg;

	for (size_t i = 0; i < COUNT(qps); i++) {
		udapl.saddr = qps[i];
		assert_true(udapl_to_msg(UDAPL_SCM, &udapl, &msg, &fault) < 0);
	}
}

static void only_the_applications_reject_is_rej_user(void **state)
{
	for (enum qplink_reason reason = 1; reason < REASON_COUNT; reason++) {
		const struct msg rej = { .op = MSG_REJ, .reason = reason };
		const bool by_user = reason == QPLINK_REASON_REJECTED;
		struct udapl_msg udapl;
		struct frame frame;

		assert_true(udapl_from_msg(&rej, &udapl));
		frame = written(UDAPL_UCM, &udapl);
		assert_int_equal(frame.bytes[AT_OP], by_user ? 3 : 4);
		assert_int_equal(meaning_of(UDAPL_UCM, &frame).reason,
				 by_user ? reason : QPLINK_REASON_NO_SERVICE);
	}
}

static void udapl_has_no_wait_and_no_heartbeat(void **state)
{
	static const enum msg_op ops[] = { MSG_NONE, MSG_WAIT, MSG_SYNC, MSG_PING, MSG_GOODBYE };
	struct udapl_msg udapl;

	for (size_t i = 0; i < COUNT(ops); i++)
		assert_false(udapl_from_msg(&(struct msg){ .op = ops[i] }, &udapl));
}

static void a_qualifier_has_one_spelling(void **state)
{
	static const char *const bad[] = {
		"", "0", "01", "+1", " 1", "1 ", "0x10", "65536", "18446744073709551617", "demo"
	};
	struct fault fault;

	assert_int_equal(udapl_qualifier("1", &fault), 1);
	assert_int_equal(udapl_qualifier("65535", &fault), 65535);
	for (size_t i = 0; i < COUNT(bad); i++) {
		fault.reason = QPLINK_REASON_NONE;
		assert_int_equal(udapl_qualifier(bad[i], &fault), 0);
		assert_int_equal(fault.reason, QPLINK_REASON_INVALID);
	}
	assert_int_equal(udapl_tcp_port(45248), 46248);
	assert_int_equal(udapl_tcp_port(65535), 999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(captures_are_written_from_their_fields_and_read_back),
		cmocka_unit_test(a_stream_waits_for_the_rest_and_a_datagram_cannot),
		cmocka_unit_test(our_request_comes_out_as_udapls_does),
		cmocka_unit_test(every_version_from_6_on_makes_an_offer),
		cmocka_unit_test(rule_6_zero_is_a_real_depth_from_version_7_on),
		cmocka_unit_test(the_mtu_byte_counts_only_where_udapl_fills_it_in),
		cmocka_unit_test(wide_ports_and_rtns_came_with_version_8),
		cmocka_unit_test(a_second_attempt_is_known_by_its_length),
		cmocka_unit_test(what_follows_a_reply_is_not_taken_for_a_long_header),
		cmocka_unit_test(early_versions_unknown_ops_and_long_data_are_malformed),
		cmocka_unit_test(an_offer_needs_a_connectable_qp),
		cmocka_unit_test(only_the_applications_reject_is_rej_user),
		cmocka_unit_test(udapl_has_no_wait_and_no_heartbeat),
		cmocka_unit_test(a_qualifier_has_one_spelling),
	};

	for (size_t i = 0; i < sizeof(counting); i++)
		counting[i] = (uint8_t)i;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
