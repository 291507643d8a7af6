// SPDX-License-Identifier: BSD-2-Clause
/* The ucm transport against a scripted peer: old versions, and each loss, repeat and race. */
#include "test/unit/proto_test.h"
#include "test/unit/ucm_stage.h"

#define THEIR_LID 2
#define THEIR_SERVICE_QPN 0x48
#define THEIR_QPN 0x49
#define THEIR_ID 7
#define FULL_DATA "0123456789012345678901234567890123456789012345678901234567890123456_"

/* What the peer puts on each message. */
static struct udapl_msg peer;

static int begin(void **state)
{
	peer = (struct udapl_msg){
		.version = UDAPL_VERSION,
		.sport = 1,
		.dport = QUALIFIER,
		.sqpn = THEIR_SERVICE_QPN,
		.dqpn = OUR_SERVICE_QPN,
		.s_id = THEIR_ID,
		.rd_in = 4,
		.mtu = MTU_1024,
		.saddr = { .lid = THEIR_LID, .qpn = THEIR_QPN, .qp_type = QP_RC },
	};
	return stage_begin(state);
}

static void peer_sends_data(enum udapl_op op, struct bytes data)
{
	struct udapl_msg udapl = peer;

	udapl.op = op;
	udapl.data = data;
	arrive_from(peer.sqpn, udapl);
}

static void peer_sends(enum udapl_op op)
{
	peer_sends_data(op, TEXT(""));
}

static void peer_repeats_request(void)
{
	peer.rtns = 1;
	peer_sends(UDAPL_REQ);
	peer.rtns = 0;
}

/* Takes our next datagram, which must have the five values that uDAPL matches it by. */
static const struct sent *expect(enum udapl_op op)
{
	const struct sent *sent = &stage.sent[stage.taken++];

	assert_true(stage.taken <= stage.sent_count);
	assert_int_equal(sent->udapl.op, op);
	assert_int_equal(sent->udapl.version, UDAPL_VERSION);
	assert_int_equal(sent->to.lid, peer.saddr.lid);
	assert_int_equal(sent->to.qpn, peer.sqpn);
	assert_int_equal(sent->udapl.dport, peer.sport);
	assert_int_equal(sent->udapl.sport, peer.dport);
	assert_int_equal(sent->udapl.dqpn, peer.sqpn);
	assert_int_equal(sent->udapl.sqpn, OUR_SERVICE_QPN);
	assert_int_equal(sent->udapl.saddr.lid, OUR_LID);
	return sent;
}

static void expect_data(enum udapl_op op, const char *data)
{
	const struct udapl_msg *udapl = &expect(op)->udapl;

	assert_int_equal(udapl->data.size, strlen(data));
	assert_memory_equal(udapl->data.data, data, udapl->data.size);
}

static void expect_silence(void)
{
	assert_int_equal(stage.taken, stage.sent_count);
}

/* Takes the first @count copies of a message, each later than the last by more than before. */
static void expect_growing_gaps(enum udapl_op op, size_t count)
{
	const struct sent *last = expect(op);
	usec_t gap = 0;

	assert_int_equal(last->udapl.rtns, 0);
	for (size_t i = 1; i < count; i++) {
		const struct sent *sent = expect(op);

		assert_true(sent->at - last->at > gap);
		assert_int_equal(sent->udapl.rtns, i);
		gap = sent->at - last->at;
		last = sent;
	}
}

/* Makes the peer a server, and leaves our request for the test to take. */
static void call_peer(const char *data)
{
	app_connect(peer.saddr.lid, peer.sqpn, data);
	peer.sport = QUALIFIER;
	peer.dport = stage.sent[stage.taken].udapl.sport;
}

static void connect_as_client(void)
{
	call_peer("");
	expect(UDAPL_REQ);
	peer_sends(UDAPL_REP);
	expect(UDAPL_RTU);
}

static void connect_as_server(void)
{
	peer_sends(UDAPL_REQ);
	app_accept("");
	expect(UDAPL_REP);
	peer_sends(UDAPL_RTU);
	assert_int_equal(stage.conn->hs.state, HS_READY);
}

/* Before version 7 the byte for rd_in was 0, and so was that for the MTU before version 8. */
static void become_version(uint16_t version)
{
	peer.version = version;
	peer.rd_in = version >= 7 ? 4 : 0;
	peer.mtu = version >= 8 ? MTU_1024 : 0;
}

static void assert_plan(uint8_t rd_in)
{
	const struct qp_plan *plan = &stage.conn->plan;

	assert_int_equal(stage.conn->hs.state, HS_READY);
	assert_int_equal(plan->dest_qpn, THEIR_QPN);
	assert_int_equal(plan->dlid, THEIR_LID);
	assert_true(plan->rq_psn == 1 && plan->sq_psn == 1);
	assert_int_equal(plan->mtu, peer.mtu ?: MTU_2048);
	assert_int_equal(plan->rd_out, peer.rd_in ?: 16);
	assert_int_equal(plan->rd_in, rd_in);
}

static void clients_of_versions_6_to_9_connect(void **state)
{
	for (uint16_t version = 6; version <= 9; version++, peer.sport++) {
		become_version(version);
		peer_sends_data(UDAPL_REQ, TEXT(FULL_DATA));
		assert_string_equal(stage.data, FULL_DATA);
		app_accept("welcome");
		expect_data(UDAPL_REP, "welcome");
		peer_sends(UDAPL_RTU);
		assert_plan(peer.rd_in ?: OUR_MAX_DEPTH);
	}
}

static void servers_of_versions_6_to_9_are_reached(void **state)
{
	for (uint16_t version = 6; version <= 9; version++) {
		become_version(version);
		call_peer(FULL_DATA);
		expect_data(UDAPL_REQ, FULL_DATA);
		peer_sends_data(UDAPL_REP, TEXT("welcome"));
		assert_int_equal(expect(UDAPL_RTU)->udapl.d_id, THEIR_ID);
		assert_string_equal(stage.data, "welcome");
		assert_plan(1);
	}
}

static void a_lost_request_is_marked_as_a_repeat_and_invents_no_id(void **state)
{
	call_peer("");
	pass_time(2 * SECOND);
	expect_growing_gaps(UDAPL_REQ, 4);
	for (size_t i = 0; i < stage.sent_count; i++)
		assert_int_equal(stage.sent[i].udapl.d_id, 0);
	peer_sends(UDAPL_REP);
	assert_int_equal(stage.readies, 1);
}

static void a_lost_reply_is_repeated_and_repeated_requests_are_absorbed(void **state)
{
	peer_sends(UDAPL_REQ);
	peer_sends(UDAPL_REQ);
	peer_repeats_request();
	pass_time(SECOND);
	expect_silence();
	app_accept("welcome");
	pass_time(2 * SECOND);
	expect_growing_gaps(UDAPL_REP, 4);
	peer_repeats_request();
	expect_data(UDAPL_REP, "welcome");
	peer_sends(UDAPL_RTU);
	peer_repeats_request();
	assert_true(stage.requests == 1 && stage.readies == 1 && !stage.endings);
}

static void a_repeated_reply_gets_an_rtu_even_in_time_wait(void **state)
{
	connect_as_client();
	peer_sends(UDAPL_REP);
	expect(UDAPL_RTU);
	app_close(QPLINK_REASON_CLOSED, "");
	expect(UDAPL_DREQ);
	peer_sends(UDAPL_DREP);
	assert_int_equal(stage.conn->hs.state, HS_TIME_WAIT);
	peer_sends(UDAPL_REP);
	expect(UDAPL_RTU);
	assert_true(stage.readies == 1 && stage.endings == 1);
}

static void a_lost_reject_is_repeated_and_the_port_can_then_ask_anew(void **state)
{
	peer_sends(UDAPL_REQ);
	app_close(QPLINK_REASON_REJECTED, "not today");
	expect_data(UDAPL_REJ_USER, "not today");
	peer_repeats_request();
	expect_data(UDAPL_REJ_USER, "not today");
	connect_as_server();
	assert_true(stage.requests == 2 && stage.endings == 1);
}

static void the_second_copy_of_a_reject_is_dropped_quietly(void **state)
{
	call_peer("");
	expect(UDAPL_REQ);
	peer_sends_data(UDAPL_REJ_USER, TEXT("no"));
	peer_sends_data(UDAPL_REJ_USER, TEXT("no"));
	expect_silence();
	assert_true(stage.endings == 1 && stage.reason == QPLINK_REASON_REJECTED);
	assert_string_equal(stage.data, "no");
}

static void crossed_disconnects_give_one_event_and_a_freed_call_stays_freed(void **state)
{
	connect_as_server();
	app_close(QPLINK_REASON_CLOSED, "");
	expect(UDAPL_DREQ);
	for (int copy = 0; copy < 2; copy++) {
		peer_sends(UDAPL_DREQ);
		expect(UDAPL_DREP);
	}
	pass_time(timing.time_wait + SECOND);
	peer_sends(UDAPL_DREQ);
	assert_int_equal(expect(UDAPL_DREP)->udapl.d_id, THEIR_ID);
	peer_sends(UDAPL_DREP);
	expect_silence();
	assert_true(stage.endings == 1 && !stage.engine.peer_count);
}

static void a_lost_disconnect_is_repeated_five_times(void **state)
{
	connect_as_server();
	app_close(QPLINK_REASON_CLOSED, "");
	pass_time(60 * SECOND);
	expect_growing_gaps(UDAPL_DREQ, 6);
	expect_silence();
}

static void many_clients_that_cross_our_disconnect_or_say_nothing_are_soon_gone(void **state)
{
	struct conn *conns[200];

	for (size_t i = 0; i < COUNT(conns); i++) {
		peer.saddr.lid = (uint16_t)(THEIR_LID + i);
		connect_as_server();
		conns[i] = stage.conn;
	}
	for (size_t i = 0; i < COUNT(conns); i++) {
		peer.saddr.lid = (uint16_t)(THEIR_LID + i);
		stage.conn = conns[i];
		app_close(QPLINK_REASON_CLOSED, "");
		assert_int_equal(stage.endings, i + 1);
		if (i % 2)
			peer_sends(UDAPL_DREQ);
	}
	pass_time(timing.time_wait + 2 * SECOND);
	assert_true(stage.endings == COUNT(conns) && !stage.engine.peer_count);
}

static void a_reply_that_cannot_be_sent_fails_at_the_deadline(void **state)
{
	peer_sends(UDAPL_REQ);
	stage.sends_fail = true;
	app_accept("");
	pass_time(stage.settings->handshake.timeout);
	assert_int_equal(stage.endings, 0);
	pass_time(2 * SECOND);
	assert_true(stage.endings == 1 && stage.reason == QPLINK_REASON_TIMED_OUT);
}

static void a_full_listener_answers_rej_cm_and_keeps_nothing(void **state)
{
	stage.refusal = QPLINK_REASON_BUSY;
	peer_sends(UDAPL_REQ);
	expect(UDAPL_REJ_CM);
	assert_int_equal(stage.engine.peer_count, 0);
	stage.refusal = QPLINK_REASON_NONE;
	connect_as_server();
}

static void a_ud_endpoint_is_refused_in_its_own_form_and_reported(void **state)
{
	peer.saddr.qp_type = UDAPL_QP_UD;
	peer_sends(UDAPL_REQ);
	assert_int_equal(expect(UDAPL_REJ_CM)->udapl.saddr.qp_type, UDAPL_QP_UD);
	assert_mentions(stage.reported.text, "\"45248\" from lid/2/72: uDAPL has a UD endpoint");
}

static void a_cluster_key_shuts_ucm_out_unless_it_is_allowed(void **state)
{
	strcpy(stage.settings->security.key_file, "/key");
	peer_sends(UDAPL_REQ);
	expect(UDAPL_REJ_CM);
	assert_true(!stage.requests && stage.reported.reason == QPLINK_REASON_DENIED);
	stage.settings->security.allow_udapl = true;
	connect_as_server();
}

static void a_port_that_asks_for_another_qp_ends_its_old_connection(void **state)
{
	become_version(7);
	connect_as_server();
	peer.saddr.qpn++;
	connect_as_server();
	pass_time(60 * SECOND);
	expect_silence();
	assert_true(stage.endings == 1 && stage.reason == QPLINK_REASON_PEER_CLOSED);
	peer_sends(UDAPL_DREQ);
	expect(UDAPL_DREP);
	assert_int_equal(stage.endings, 2);
}

static void a_rebooted_client_with_all_the_same_numbers_is_a_new_one(void **state)
{
	connect_as_server();
	connect_as_server();
	assert_true(stage.requests == 2 && stage.readies == 2 && stage.endings == 1);
}

static void an_old_clients_unmarked_repeat_spares_its_connection(void **state)
{
	become_version(7);
	connect_as_server();
	peer_sends(UDAPL_REQ);
	assert_true(stage.requests == 1 && !stage.endings);
}

static void a_request_with_a_false_address_is_dropped(void **state)
{
	struct udapl_msg strays[4];

	peer.op = UDAPL_REQ;
	for (size_t i = 0; i < COUNT(strays); i++)
		strays[i] = peer;
	strays[0].dqpn++;
	strays[1].sqpn++;
	strays[2].saddr.lid = 0;
	strays[3].saddr.lid = LID_UNICAST_MAX + 1;
	for (size_t i = 0; i < COUNT(strays); i++)
		arrive_from(THEIR_SERVICE_QPN, strays[i]);
	expect_silence();
	assert_int_equal(stage.requests, 0);
}

static void a_connection_can_end_after_its_device_has_gone(void **state)
{
	connect_as_client();
	remove_device();
	app_close(QPLINK_REASON_DEVICE_REMOVED, "");
	pass_time(60 * SECOND);
	expect_silence();
	assert_int_equal(stage.engine.peer_count, 0);
}

#define STAGED(test) cmocka_unit_test_setup_teardown(test, begin, stage_end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(clients_of_versions_6_to_9_connect),
		STAGED(servers_of_versions_6_to_9_are_reached),
		STAGED(a_lost_request_is_marked_as_a_repeat_and_invents_no_id),
		STAGED(a_lost_reply_is_repeated_and_repeated_requests_are_absorbed),
		STAGED(a_repeated_reply_gets_an_rtu_even_in_time_wait),
		STAGED(a_lost_reject_is_repeated_and_the_port_can_then_ask_anew),
		STAGED(the_second_copy_of_a_reject_is_dropped_quietly),
		STAGED(crossed_disconnects_give_one_event_and_a_freed_call_stays_freed),
		STAGED(a_lost_disconnect_is_repeated_five_times),
		STAGED(many_clients_that_cross_our_disconnect_or_say_nothing_are_soon_gone),
		STAGED(a_reply_that_cannot_be_sent_fails_at_the_deadline),
		STAGED(a_full_listener_answers_rej_cm_and_keeps_nothing),
		STAGED(a_ud_endpoint_is_refused_in_its_own_form_and_reported),
		STAGED(a_cluster_key_shuts_ucm_out_unless_it_is_allowed),
		STAGED(a_port_that_asks_for_another_qp_ends_its_old_connection),
		STAGED(a_rebooted_client_with_all_the_same_numbers_is_a_new_one),
		STAGED(an_old_clients_unmarked_repeat_spares_its_connection),
		STAGED(a_request_with_a_false_address_is_dropped),
		STAGED(a_connection_can_end_after_its_device_has_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
