// SPDX-License-Identifier: BSD-2-Clause
/* Negotiation of depths, MTU and path, and the rules that it upholds. */
#include "lib/common/qp_attr.h"
#include "proto/qp/negotiate.h"
#include "test/unit/proto_test.h"

#define READS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

struct pair {
	struct local_end caller, acceptor;
	struct offer request, reply;
	struct qp_plan caller_plan, acceptor_plan;
	struct fault fault;
};

static struct local_end end_on(enum fabric_kind fabric, uint8_t host)
{
	static const struct qp_options defaults = { .rd_in = 16, .rd_out = 16, .mtu = 4096 };
	struct local_end end = {
		.terms.path = { .address = { .gid = { 0xfe, 0x80, [15] = host }, .lid = host, .fabric = (uint8_t)fabric, .mtu = MTU_4096 }, .port_num = 1, .gid_index = host, .max_rd_in = DEPTH_MAX, .max_rd_out = DEPTH_MAX, },
		.terms.defaults = defaults,
		.qpn = 100U + host,
		.terms.psn = 0xff000000U + host,
		.qp_kind = QP_RC,
	};

	qp_options_init(&end.options);
	return end;
}

static struct pair pair_on(enum fabric_kind fabric)
{
	return (struct pair){ .caller = end_on(fabric, 1), .acceptor = end_on(fabric, 2) };
}

static enum qplink_reason agree(struct pair *pair)
{
	negotiate_request(&pair->caller, &pair->request, &pair->caller_plan);
	if (negotiate_accept(&pair->acceptor, &pair->request, &pair->reply, &pair->acceptor_plan,
			     &pair->fault))
		return pair->fault.reason;
	assert_int_equal(
		negotiate_reply(&pair->request, &pair->reply, &pair->caller_plan, &pair->fault), 0);
	return QPLINK_REASON_NONE;
}

static void assert_agreed(struct pair *pair)
{
	assert_int_equal(agree(pair), QPLINK_REASON_NONE);
}

static int rounded_up(int depth)
{
	while (!powerof2(depth))
		depth++;
	return depth;
}

static void rule_1_a_new_qp_is_in_init(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);
	struct ibv_qp_attr attr;

	negotiate_request(&pair.caller, &pair.request, &pair.caller_plan);
	assert_true(qp_attr_init(&pair.caller_plan, &attr) & IBV_QP_STATE);
	assert_int_equal(attr.qp_state, IBV_QPS_INIT);
	assert_int_equal(attr.port_num, 1);
}

static void rule_2_rd_out_never_exceeds_the_peers_rd_in(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);

	for (int out = 0; out <= 300; out++) {
		for (int in = 0; in <= 300; in++) {
			const int served = MIN(in, DEPTH_MAX);
			int best = MIN(out, served);

			while (rounded_up(best) > served)
				best--;
			pair.caller.options.rd_out = pair.acceptor.options.rd_out = out;
			pair.caller.options.rd_in = pair.acceptor.options.rd_in = in;
			assert_agreed(&pair);
			assert_int_equal(pair.caller_plan.rd_in, served);
			assert_int_equal(pair.acceptor_plan.rd_in, served);
			assert_int_equal(pair.caller_plan.rd_out, best);
			assert_int_equal(pair.acceptor_plan.rd_out, best);
		}
	}
	assert_int_equal(negotiate_clamp(16, 3), 2);
}

static void rule_2_a_stated_minimum_refuses_less(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);

	pair.acceptor.options.rd_in = pair.caller.options.rd_in = 3;
	pair.caller.options.min_rd_out = pair.acceptor.options.min_rd_out = 2;
	assert_agreed(&pair);
	pair.acceptor.options.min_rd_out = 3;
	assert_int_equal(agree(&pair), QPLINK_REASON_DEPTH_TOO_LOW);
	assert_mentions(pair.fault.text, "the acceptor needs a read depth of 3 but would get 2");
	pair.caller.options.min_rd_out = 3;
	assert_int_equal(agree(&pair), QPLINK_REASON_DEPTH_TOO_LOW);
	assert_mentions(pair.fault.text, "the caller needs");
}

static void rule_3_the_acceptors_own_values_count(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);

	pair.caller.options.rd_out = 128;
	pair.caller.options.rd_in = 4;
	assert_agreed(&pair);
	assert_int_equal(pair.acceptor_plan.rd_in, 128);
	assert_int_equal(pair.acceptor_plan.rd_out, 4);

	pair.acceptor.terms.path.max_rd_in = 16;
	pair.acceptor.terms.path.max_rd_out = 1;
	assert_agreed(&pair);
	assert_int_equal(pair.acceptor_plan.rd_in, 16);
	assert_int_equal(pair.acceptor_plan.rd_out, 1);

	pair.acceptor.options.rd_in = 8;
	assert_agreed(&pair);
	assert_int_equal(pair.acceptor_plan.rd_in, 8);
	assert_int_equal(pair.caller_plan.rd_out, 8);
}

static void rule_6_zero_is_a_real_depth(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);
	struct ibv_qp_attr attr;

	pair.acceptor.options.rd_in = 0;
	assert_agreed(&pair);
	assert_int_equal(pair.caller_plan.rd_out, 0);
	qp_attr_rtr(&pair.acceptor_plan, &attr);
	assert_int_equal(attr.qp_access_flags & READS, 0);
	qp_attr_init(&pair.caller_plan, &attr);
	assert_int_equal(attr.qp_access_flags & READS, 0);
	qp_attr_rtr(&pair.caller_plan, &attr);
	assert_int_equal(attr.qp_access_flags & READS, READS);
}

static void a_caller_that_cannot_be_clamped_is_served_in_full(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);

	pair.acceptor.options.rd_in = 2;
	assert_agreed(&pair);
	pair.request.rd_out_fixed = true;
	assert_int_equal(negotiate_accept(&pair.acceptor, &pair.request, &pair.reply,
					  &pair.acceptor_plan, &pair.fault),
			 0);
	assert_int_equal(pair.acceptor_plan.rd_in, 16);
}

static void plans_name_each_other(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);

	pair.caller.options.traffic_class = 96;
	assert_agreed(&pair);
	assert_int_equal(pair.caller_plan.dest_qpn, 102);
	assert_int_equal(pair.acceptor_plan.dest_qpn, 101);
	assert_int_equal(pair.caller_plan.sq_psn, 1);
	assert_int_equal(pair.acceptor_plan.rq_psn, 1);
	assert_int_equal(pair.caller_plan.rq_psn, 2);
	assert_int_equal(pair.acceptor_plan.sq_psn, 2);
	assert_int_equal(pair.acceptor_plan.traffic_class, 96);
	assert_memory_equal(pair.caller_plan.dgid, pair.acceptor.terms.path.address.gid, GID_SIZE);
}

static void the_mtu_is_the_smallest_of_ports_and_options(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V2);

	pair.acceptor.options.mtu = 2048;
	for (int ours = MTU_256; ours <= MTU_4096; ours++) {
		for (int theirs = MTU_256; theirs <= MTU_4096; theirs++) {
			pair.caller.terms.path.address.mtu = (uint8_t)ours;
			pair.acceptor.terms.path.address.mtu = (uint8_t)theirs;
			assert_agreed(&pair);
			assert_int_equal(pair.caller_plan.mtu, MIN(MIN(ours, theirs), MTU_2048));
			assert_int_equal(pair.acceptor_plan.mtu, pair.caller_plan.mtu);
		}
	}
}

static void infiniband_uses_lids_and_a_grh_only_between_subnets(void **state)
{
	struct pair pair = pair_on(FABRIC_INFINIBAND);

	assert_agreed(&pair);
	assert_int_equal(pair.caller_plan.dlid, 2);
	assert_int_equal(pair.acceptor_plan.dlid, 1);
	assert_false(pair.caller_plan.is_global || pair.acceptor_plan.is_global);
	pair.acceptor.terms.path.address.gid[7] = 1;
	assert_int_equal(agree(&pair), QPLINK_REASON_NO_PATH);

	pair.acceptor.terms.path.record =
		(struct path_record){ .dlid = 70, .mtu = MTU_2048, .hop_limit = 3 };
	assert_agreed(&pair);
	assert_int_not_equal(
		negotiate_path(&pair.request, &pair.reply, false, &pair.caller_plan, &pair.fault),
		0);
	pair.request.record =
		(struct path_record){ .dlid = 80, .mtu = MTU_2048, .rate = 7, .hop_limit = 4 };
	assert_int_equal(
		negotiate_path(&pair.request, &pair.reply, false, &pair.caller_plan, &pair.fault),
		0);
	assert_true(pair.caller_plan.is_global && pair.acceptor_plan.is_global);
	assert_int_equal(pair.acceptor_plan.dlid, 70);
	assert_int_equal(pair.caller_plan.dlid, 80);
	assert_int_equal(pair.caller_plan.hop_limit, 4);
	assert_int_equal(pair.caller_plan.static_rate, 7);
	assert_int_equal(pair.caller_plan.mtu, MTU_2048);
}

static void roce_v1_always_has_a_grh(void **state)
{
	struct pair pair = pair_on(FABRIC_ROCE_V1);

	assert_agreed(&pair);
	assert_true(pair.caller_plan.is_global && pair.acceptor_plan.is_global);
	assert_int_equal(pair.acceptor_plan.sgid_index, 2);
}

static void ends_that_do_not_fit_are_refused_by_name(void **state)
{
	static const uint8_t ipv4[GID_SIZE] = { [10] = 0xff, 0xff, 10, 0, 0, 1 };
	struct pair pair = pair_on(FABRIC_ROCE_V2);

	pair.caller.qp_kind = QP_UC;
	assert_int_equal(agree(&pair), QPLINK_REASON_NO_PATH);
	pair.acceptor.qp_kind = QP_UC;
	assert_agreed(&pair);
	assert_int_equal(pair.caller_plan.rd_in + pair.caller_plan.rd_out, 0);

	memcpy(pair.caller.terms.path.address.gid, ipv4, GID_SIZE);
	assert_int_equal(agree(&pair), QPLINK_REASON_NO_PATH);
	assert_mentions(pair.fault.text, "IP family");
	pair.caller.terms.path.address.fabric = FABRIC_ROCE_V1;
	assert_int_equal(agree(&pair), QPLINK_REASON_NO_PATH);
	assert_mentions(pair.fault.text, "RoCE v1");
	assert_mentions(pair.fault.text, "RoCE v2");
}

static void an_option_out_of_range_is_named(void **state)
{
	struct qp_options options;
	struct fault fault;

	qp_options_init(&options);
	options.retry_cnt = 7;
	assert_int_equal(qp_options_check(&options, &fault), 0);
	options.retry_cnt = 8;
	assert_int_equal(qp_options_check(&options, &fault), -EINVAL);
	assert_string_equal(fault.text, "retry_cnt is 8, but must be from 0 to 7");
	options.mtu = 1500;
	assert_int_equal(qp_options_check(&options, &fault), -EINVAL);
	assert_mentions(fault.text, "mtu is 1500");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rule_1_a_new_qp_is_in_init),
		cmocka_unit_test(rule_2_rd_out_never_exceeds_the_peers_rd_in),
		cmocka_unit_test(rule_2_a_stated_minimum_refuses_less),
		cmocka_unit_test(rule_3_the_acceptors_own_values_count),
		cmocka_unit_test(rule_6_zero_is_a_real_depth),
		cmocka_unit_test(a_caller_that_cannot_be_clamped_is_served_in_full),
		cmocka_unit_test(plans_name_each_other),
		cmocka_unit_test(the_mtu_is_the_smallest_of_ports_and_options),
		cmocka_unit_test(infiniband_uses_lids_and_a_grh_only_between_subnets),
		cmocka_unit_test(roce_v1_always_has_a_grh),
		cmocka_unit_test(ends_that_do_not_fit_are_refused_by_name),
		cmocka_unit_test(an_option_out_of_range_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
