// SPDX-License-Identifier: BSD-2-Clause
/* The handshake state machine, one input at a time. */
#include "proto/engine/handshake.h"
#include "test/unit/proto_test.h"

#define RETRY (100 * MILLISECOND)
#define TIMEOUT (30 * SECOND)

static struct handshake hs;
static struct hs_context context;

static struct hs_actions give(enum hs_event event, enum msg_op op, enum qplink_reason reason)
{
	return hs_step(&hs, &(struct hs_input){ event, op, reason, TIMEOUT }, &context);
}

static struct hs_actions tell(enum hs_event event)
{
	return give(event, MSG_NONE, QPLINK_REASON_CLOSED);
}

static struct hs_actions receive(enum msg_op op)
{
	return give(HS_MESSAGE, op, QPLINK_REASON_PEER_CLOSED);
}

static struct hs_actions await_timer(void)
{
	context.now = hs_next_timer(&hs);
	return tell(HS_TIMER);
}

/* Goes the shortest way to a live state, on a link that may lose messages. */
static void reach(enum hs_state state)
{
	hs = HANDSHAKE_IDLE;
	context = (struct hs_context){ .timing = &timing, .now = SECOND, .retry = RETRY };
	if (state >= HS_DECIDING && state <= HS_REPLIED) {
		assert_true(receive(MSG_REQ).show_request);
		if (state >= HS_ACCEPTING)
			assert_true(tell(HS_ACCEPT).move_qp);
	} else if (state != HS_IDLE) {
		tell(HS_CONNECT);
		assert_int_equal(tell(HS_TRANSMIT).send, MSG_REQ);
		if (state >= HS_MOVING)
			assert_true(receive(state == HS_HAS_MOVED ? MSG_OFFER : MSG_REP).move_qp);
	}
	if (state >= HS_REPLIED || state == HS_HAS_MOVED) {
		tell(HS_MOVED);
		tell(HS_TRANSMIT);
	}
	assert_int_equal(hs.state, state);
}

static void rule_4_the_acceptor_is_in_rts_before_rep_leaves(void **state)
{
	reach(HS_ACCEPTING);
	assert_int_equal(tell(HS_TRANSMIT).send, MSG_NONE);
	assert_int_equal(receive(MSG_REQ).send, MSG_WAIT);
	tell(HS_MOVED);
	assert_int_equal(tell(HS_TRANSMIT).send, MSG_REP);
}

static void rule_4_an_offer_moves_the_caller_but_only_rep_makes_it_ready(void **state)
{
	reach(HS_HAS_MOVED);
	assert_int_equal(receive(MSG_OFFER).send, MSG_NONE);
	assert_false(hs.was_ready);
	assert_int_equal(receive(MSG_REP).send, MSG_RTU);
	assert_int_equal(hs.state, HS_READY);

	reach(HS_REQUESTING);
	assert_true(receive(MSG_OFFER).move_qp);
	assert_false(receive(MSG_REP).move_qp);
	assert_true(tell(HS_MOVED).ready);
}

static void an_offer_leaves_only_if_the_move_outlasts_the_pass(void **state)
{
	const struct hs_input accept = { HS_ACCEPT, .offers = true };

	reach(HS_DECIDING);
	hs_step(&hs, &accept, &context);
	assert_true(hs_next_timer(&hs) == context.now);
	assert_int_equal(tell(HS_TIMER).send, MSG_OFFER);
	assert_int_equal(receive(MSG_REQ).send, MSG_OFFER);

	reach(HS_DECIDING);
	hs_step(&hs, &accept, &context);
	tell(HS_MOVED);
	assert_true(hs_next_timer(&hs) > context.now);
}

static void rule_5_data_may_overtake_the_ready_event(void **state)
{
	reach(HS_REPLIED);
	assert_true(tell(HS_NOTIFY).ready);
	assert_false(receive(MSG_RTU).ready);
	assert_true(hs_next_timer(&hs) == NEVER);
}

static void a_false_report_of_data_does_not_withdraw_rep(void **state)
{
	reach(HS_ACCEPTING);
	tell(HS_MOVED);
	assert_false(tell(HS_NOTIFY).ready);
	assert_int_equal(tell(HS_TRANSMIT).send, MSG_REP);
}

static void a_lost_rtu_is_repaired(void **state)
{
	reach(HS_REPLIED);
	assert_int_equal(await_timer().send, MSG_REP);
	reach(HS_READY);
	assert_int_equal(receive(MSG_REP).send, MSG_RTU);
}

static void retransmission_backs_off_until_the_deadline(void **state)
{
	usec_t gap = RETRY;

	reach(HS_REQUESTING);
	while (context.now + gap < SECOND + TIMEOUT) {
		assert_int_equal(hs_next_timer(&hs), context.now + gap);
		assert_int_equal(await_timer().send, MSG_REQ);
		gap = MIN(2 * gap, timing.retry_max);
	}
	assert_true(await_timer().ended);
	assert_int_equal(context.now, SECOND + TIMEOUT);
	assert_int_equal(hs.reason, QPLINK_REASON_TIMED_OUT);
}

static void only_a_message_sent_once_measures_the_round_trip(void **state)
{
	reach(HS_REQUESTING);
	context.now += 70;
	assert_int_equal(receive(MSG_REP).round_trip, 70);
	reach(HS_REQUESTING);
	await_timer();
	assert_int_equal(receive(MSG_REP).round_trip, 0);
}

static void a_slow_acceptor_quiets_the_caller(void **state)
{
	reach(HS_DECIDING);
	assert_int_equal(await_timer().send, MSG_WAIT);
	assert_false(receive(MSG_REQ).show_request);
	reach(HS_REQUESTING);
	receive(MSG_WAIT);
	assert_int_equal(hs_next_timer(&hs), SECOND + TIMEOUT);
}

static void every_live_state_ends_once_and_is_then_forgotten(void **state)
{
	for (enum hs_state live = HS_REQUESTING; live <= HS_READY; live++) {
		reach(live);
		assert_true(tell(HS_CLOSE).ended);
		assert_int_equal(tell(HS_TRANSMIT).send, live == HS_READY ? MSG_DREQ : MSG_REJ);
		assert_false(tell(HS_CLOSE).ended || tell(HS_MOVED).ready);
		assert_false(receive(MSG_REJ).ended);
		assert_int_equal(hs.state, HS_TIME_WAIT);
		await_timer();
		assert_int_equal(hs.state, HS_GONE);
	}
}

static void a_request_that_never_left_needs_no_farewell(void **state)
{
	reach(HS_IDLE);
	tell(HS_CONNECT);
	assert_true(tell(HS_CLOSE).ended);
	assert_int_equal(hs.state, HS_GONE);
}

static void a_cancel_that_overtakes_its_request_hides_it(void **state)
{
	reach(HS_IDLE);
	assert_int_equal(receive(MSG_REJ).send, MSG_DREP);
	assert_false(receive(MSG_REQ).show_request);
}

static void a_dreq_stands_for_the_rtu_that_it_overtook(void **state)
{
	struct hs_actions actions;

	reach(HS_REPLIED);
	actions = receive(MSG_DREQ);
	assert_true(actions.ready && actions.ended);
	assert_int_equal(hs.reason, QPLINK_REASON_PEER_CLOSED);
}

static void an_unheard_reject_is_kept_while_the_caller_may_ask(void **state)
{
	reach(HS_DECIDING);
	give(HS_CLOSE, MSG_NONE, QPLINK_REASON_REJECTED);
	give(HS_ABANDON, MSG_NONE, QPLINK_REASON_UNREACHABLE);
	assert_int_equal(receive(MSG_REQ).send, MSG_REJ);
	assert_int_equal(hs.peer_reason, QPLINK_REASON_REJECTED);
	assert_true(hs_next_timer(&hs) > SECOND + TIMEOUT);
}

static void a_peers_restart_spares_requests_and_ready_connections(void **state)
{
	for (enum hs_state live = HS_REQUESTING; live <= HS_READY; live++) {
		const bool spared = live == HS_REQUESTING || live == HS_READY;

		reach(live);
		assert_int_equal(tell(HS_PEER_RESTARTED).ended, !spared);
		if (spared)
			assert_int_equal(tell(HS_TRANSMIT).send,
					 live == HS_READY ? MSG_SYNC : MSG_REQ);
		else
			assert_int_equal(hs.reason, QPLINK_REASON_DAEMON_RESTARTED);
	}
}

static void an_end_waits_for_the_claim_that_it_overtook(void **state)
{
	reach(HS_IDLE);
	receive(MSG_DREQ);
	assert_true(hs_next_timer(&hs) >= context.now + timing.linger);
	tell(HS_CLAIM);
	assert_int_equal(hs.state, HS_TIME_WAIT);
	assert_int_equal(hs.reason, QPLINK_REASON_PEER_CLOSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rule_4_the_acceptor_is_in_rts_before_rep_leaves),
		cmocka_unit_test(rule_4_an_offer_moves_the_caller_but_only_rep_makes_it_ready),
		cmocka_unit_test(an_offer_leaves_only_if_the_move_outlasts_the_pass),
		cmocka_unit_test(rule_5_data_may_overtake_the_ready_event),
		cmocka_unit_test(a_false_report_of_data_does_not_withdraw_rep),
		cmocka_unit_test(a_lost_rtu_is_repaired),
		cmocka_unit_test(retransmission_backs_off_until_the_deadline),
		cmocka_unit_test(only_a_message_sent_once_measures_the_round_trip),
		cmocka_unit_test(a_slow_acceptor_quiets_the_caller),
		cmocka_unit_test(every_live_state_ends_once_and_is_then_forgotten),
		cmocka_unit_test(a_request_that_never_left_needs_no_farewell),
		cmocka_unit_test(a_cancel_that_overtakes_its_request_hides_it),
		cmocka_unit_test(a_dreq_stands_for_the_rtu_that_it_overtook),
		cmocka_unit_test(an_unheard_reject_is_kept_while_the_caller_may_ask),
		cmocka_unit_test(a_peers_restart_spares_requests_and_ready_connections),
		cmocka_unit_test(an_end_waits_for_the_claim_that_it_overtook),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
