// SPDX-License-Identifier: BSD-2-Clause
/*
 * Who is at an address: its owner, peers that share it by calling from it, and hosts that reboot.
 */
#include "proto/engine/engine.h"
#include "test/unit/proto_test.h"

enum { OWNER = 1, SHARER = 2 };

static const struct address shared = { .kind = ADDRESS_IP, .bytes = { 1 } };
static const struct address elsewhere = { .kind = ADDRESS_IP, .bytes = { 2 } };

static struct engine engine;
static struct peer *owner, *sharer;
static struct conn *ready, *requesting;
static enum qplink_reason ready_ended_with;

static usec_t now(struct engine *unused)
{
	return SECOND;
}

static void drop(struct peer_link *link, const struct msg *msg)
{
}

static void ignore_greeting(struct peer *peer, const struct address *address)
{
}

static void ignore(struct peer *peer)
{
}

static void ended(struct conn *conn, const struct ending *ending)
{
	assert_ptr_equal(conn, ready);
	ready_ended_with = ending->reason;
}

static struct peer *hear(uint8_t who, const struct address *from, bool is_answer)
{
	const struct hello hello = { 1,
				     1,
				     .id.boot = { who },
				     .epoch = who,
				     .is_answer = is_answer,
				     .features = PEER_FEATURE_VERIFIES_ADDRESSES };
	struct fault fault;

	return engine_hello(&engine, from, &hello, &fault);
}

static void start_afresh(void)
{
	static const struct engine_ops ops = { .now = now,
					       .send = drop,
					       .greet = ignore_greeting,
					       .peer_freed = ignore,
					       .ended = ended };
	const struct engine_config config = { .timing = timing, .window = 1024, .max_peers = 8 };

	engine_destroy(&engine);
	engine_init(&engine, &ops, &config, &(struct hello){ .epoch = 9 }, 100);
	ready_ended_with = QPLINK_REASON_NONE;
}

/* The sharer has a ready connection and a request, both on a link of the given kind. */
static void share_address(enum link_kind kind)
{
	const struct claim claim = {
		{ 1 }, { 2 }, { { SHARER } }, .address = shared, .link = kind
	};
	const struct connect_request request = { .service = "",
						 .called = &shared,
						 .timeout = SECOND };
	struct fault fault;

	start_afresh();
	owner = hear(OWNER, &shared, true);
	sharer = hear(SHARER, &shared, false);
	assert_ptr_equal(engine_peer_at(&engine, &shared, &fault), owner);
	ready = engine_claim(&engine, &claim, &fault);
	requesting = engine_connect(&sharer->links[kind], &request, &fault);
}

static void assert_sharer_stays(void)
{
	assert_int_equal(engine.peer_count, 2);
	assert_int_equal(ready_ended_with, QPLINK_REASON_NONE);
	assert_ptr_equal(requesting->link->peer, sharer);
}

static void a_sharer_that_is_being_greeted_is_replaced_by_whoever_answers(void **state)
{
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
		share_address(kind);
		engine_run(&engine);
		hear(OWNER, &shared, true);

		assert_null(engine_peer_by_epoch(&engine, SHARER));
		assert_int_equal(ready_ended_with, QPLINK_REASON_HOST_REBOOTED);
		assert_ptr_equal(requesting->link, &owner->links[kind]);
		assert_int_equal(requesting->hs.state, HS_REQUESTING);
	}
}

static void a_sharer_that_is_not_being_greeted_stays(void **state)
{
	share_address(LINK_DATAGRAM);
	engine_link_up(&sharer->links[LINK_DATAGRAM]);
	engine_run(&engine);
	hear(OWNER, &shared, true);
	assert_sharer_stays();
}

static void a_sharer_whose_stream_is_open_stays(void **state)
{
	share_address(LINK_DATAGRAM);
	engine_link_up(&sharer->links[LINK_STREAM]);
	engine_run(&engine);
	hear(OWNER, &shared, true);
	assert_sharer_stays();
}

static void only_another_host_s_answer_from_that_address_counts(void **state)
{
	share_address(LINK_STREAM);
	engine_run(&engine);
	hear(OWNER, &shared, false);
	assert_sharer_stays();
	hear(OWNER, &elsewhere, true);
	assert_sharer_stays();
	hear(SHARER, &shared, true);
	assert_sharer_stays();
}

static struct address at_lid(uint16_t lid, uint32_t qpn)
{
	return (struct address){ .kind = ADDRESS_LID, .lid = lid, .qpn = qpn };
}

static struct peer *hear_from(struct address from, struct hello hello)
{
	static uint64_t epoch = 100;
	struct fault fault;

	hello.version_min = hello.version_max = 1;
	hello.epoch = ++epoch;
	return engine_hello(&engine, &from, &hello, &fault);
}

/* The host "x", known only as LID 5, has a ready connection and says goodbye. */
static void stop_fabric_peer(void)
{
	const struct claim claim = {
		{ 1 }, { 2 }, .address = at_lid(5, 17), .link = LINK_DATAGRAM
	};
	struct fault fault;
	struct peer *peer;

	start_afresh();
	peer = hear_from(claim.address, (struct hello){ .name = "x" });
	ready = engine_claim(&engine, &claim, &fault);
	engine_receive(&peer->links[LINK_DATAGRAM], &(struct msg){ .op = MSG_GOODBYE });
}

static void a_stopped_host_on_the_fabric_is_known_again_after_a_reboot(void **state)
{
	struct hello rebooted = { .id.boot[15] = 1, .name = "x" };

	stop_fabric_peer();
	hear_from(at_lid(5, 18), rebooted);
	assert_int_equal(ready_ended_with, QPLINK_REASON_HOST_REBOOTED);

	stop_fabric_peer();
	rebooted.fabric.lid = 5;
	hear_from(elsewhere, rebooted);
	assert_int_equal(ready_ended_with, QPLINK_REASON_HOST_REBOOTED);
}

static void its_containers_and_its_namesakes_are_no_sign_of_a_reboot(void **state)
{
	stop_fabric_peer();
	hear_from(at_lid(5, 18), (struct hello){ .id.boot[0] = 1, .name = "x" });
	hear_from(at_lid(5, 19), (struct hello){ .id.boot[15] = 1, .name = "on-another-rail" });
	hear_from(at_lid(6, 17), (struct hello){ .id.boot[15] = 2, .name = "x" });
	assert_int_equal(ready_ended_with, QPLINK_REASON_NONE);
	hear_from(at_lid(5, 20), (struct hello){ .id.boot[15] = 3, .name = "x" });
	assert_int_equal(ready_ended_with, QPLINK_REASON_HOST_REBOOTED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sharer_that_is_being_greeted_is_replaced_by_whoever_answers),
		cmocka_unit_test(a_sharer_that_is_not_being_greeted_stays),
		cmocka_unit_test(a_sharer_whose_stream_is_open_stays),
		cmocka_unit_test(only_another_host_s_answer_from_that_address_counts),
		cmocka_unit_test(a_stopped_host_on_the_fabric_is_known_again_after_a_reboot),
		cmocka_unit_test(its_containers_and_its_namesakes_are_no_sign_of_a_reboot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
