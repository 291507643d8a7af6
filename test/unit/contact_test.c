// SPDX-License-Identifier: BSD-2-Clause
/* The per-peer state machine: versions, epochs, liveness and the window. */
#include "proto/engine/contact.h"
#include "test/unit/proto_test.h"

static const struct contact_demand in_use = { .in_use = true, .remembered = true };

static struct contact met(void)
{
	struct contact contact = { 0 };

	assert_int_equal(
		contact_take_hello(&contact, &(struct hello){ .epoch = 1, .started = 50 }, 1),
		HELLO_FIRST);
	contact_heard(&contact, &timing, SECOND);
	return contact;
}

/* When a silent peer is lost, if it is within the hour. */
static usec_t time_of_loss(struct contact *contact, usec_t now)
{
	while (now < 3600 * SECOND) {
		const struct contact_actions actions = contact_step(contact, &in_use, &timing, now);

		if (actions.lost)
			return now;
		assert_true(actions.next > now);
		now = actions.next;
	}
	return NEVER;
}

static void silence_for_the_timeout_loses_a_peer(void **state)
{
	struct contact contact = met();

	assert_int_equal(time_of_loss(&contact, SECOND), SECOND + timing.peer_timeout);
}

static void a_pause_of_our_own_condemns_nobody(void **state)
{
	struct contact contact = met();

	contact_step(&contact, &in_use, &timing, SECOND);
	assert_true(time_of_loss(&contact, 100 * SECOND) > 105 * SECOND);
}

static void a_daemon_that_said_goodbye_is_waited_for(void **state)
{
	struct contact contact = met();

	contact.stopping = true;
	assert_true(time_of_loss(&contact, SECOND) == NEVER);
	contact_take_hello(&contact, &(struct hello){ .epoch = 2, .started = 60 }, 1);
	assert_false(contact.stopping);
}

static void a_peer_that_answers_is_only_pinged(void **state)
{
	struct contact contact = met();
	usec_t now = SECOND;

	for (int round = 0; round < 20; round++) {
		struct contact_actions actions;

		now = contact_step(&contact, &in_use, &timing, now).next;
		actions = contact_step(&contact, &in_use, &timing, now);
		assert_true(actions.ping && !actions.greet && !actions.lost);
		contact_heard(&contact, &timing, now);
	}
}

static void greetings_back_off_to_the_redial_time(void **state)
{
	static const usec_t gaps_ms[] = { 200, 400, 500, 500 };
	const struct contact_demand demand = { .remembered = true, .link_wanted = true };
	struct contact contact = { 0 };
	usec_t now = SECOND;

	for (size_t i = 0; i < COUNT(gaps_ms); i++) {
		const struct contact_actions actions =
			contact_step(&contact, &demand, &timing, now);

		assert_true(actions.greet);
		now += gaps_ms[i] * MILLISECOND;
		assert_int_equal(actions.next, now);
	}
}

static void an_unused_peer_is_hung_up_on_and_then_forgotten(void **state)
{
	struct contact_demand demand = { .stream_idle = true };
	struct contact contact = met();
	struct contact_actions actions = contact_step(&contact, &demand, &timing, SECOND);

	assert_int_equal(actions.next, SECOND + timing.idle);
	actions = contact_step(&contact, &demand, &timing, actions.next);
	assert_true(actions.hang_up && !actions.ping && !actions.forget);
	assert_int_equal(actions.next, SECOND + timing.forget);
	demand.stream_idle = false;
	assert_true(contact_step(&contact, &demand, &timing, actions.next).forget);
}

static void peers_agree_on_the_highest_common_version(void **state)
{
	const struct hello ours = { .version_min = 2, .version_max = 4 };
	struct fault fault;

	assert_int_equal(contact_agree(&ours, &(struct hello){ 1, 3 }, &fault), 3);
	assert_int_equal(contact_agree(&ours, &(struct hello){ 4, 9 }, &fault), 4);
	assert_int_equal(contact_agree(&ours, &(struct hello){ 1, 1 }, &fault), 0);
	assert_int_equal(contact_agree(&ours, &(struct hello){ 5, 9 }, &fault), 0);
	assert_int_equal(fault.reason, QPLINK_REASON_VERSION_MISMATCH);
	assert_mentions(fault.text, "2 to 4 and the peer's 5 to 9");
}

static void greetings_are_ordered_by_start_and_generation(void **state)
{
	static const struct {
		struct hello hello;
		enum hello_news meeting;
	} meetings[] = {
		{ { .epoch = 1, .started = 50 }, HELLO_REPEATED },
		{ { .epoch = 1, .started = 50, .generation = 2 }, HELLO_FORGOT },
		{ { .epoch = 1, .started = 50, .generation = 1 }, HELLO_REPEATED },
		{ { .epoch = 1, .started = 50, .generation = 2 }, HELLO_REPEATED },
		{ { .epoch = 7, .started = 60 }, HELLO_RESTARTED },
		{ { .epoch = 1, .started = 50, .generation = 3 }, HELLO_STALE },
		{ { .epoch = 7, .started = 60, .generation = 1 }, HELLO_FORGOT },
	};
	struct contact contact = met();

	for (size_t i = 0; i < COUNT(meetings); i++)
		assert_int_equal(contact_take_hello(&contact, &meetings[i].hello, 1),
				 meetings[i].meeting);
}

static void the_retry_time_follows_the_round_trip(void **state)
{
	struct window window = { 0 };

	assert_int_equal(window_retry(&window, &timing), timing.retry_initial);
	window_measured(&window, 100);
	assert_int_equal(window_retry(&window, &timing), timing.retry_min);
	window_timed_out(&window, &timing, SECOND);
	assert_int_equal(window_retry(&window, &timing), 2 * timing.retry_min);
	for (int i = 0; i < 100; i++)
		window_measured(&window, 300 * MILLISECOND);
	assert_in_range(window_retry(&window, &timing), 300 * MILLISECOND, 320 * MILLISECOND);
	window_measured(&window, 60 * SECOND);
	assert_int_equal(window_retry(&window, &timing), timing.retry_max);
}

static void one_message_always_fits_the_window(void **state)
{
	assert_true(window_has_room(&(struct window){ .in_flight = 0 }, 500, 100));
	assert_true(window_has_room(&(struct window){ .in_flight = 60 }, 40, 100));
	assert_false(window_has_room(&(struct window){ .in_flight = 60 }, 41, 100));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(silence_for_the_timeout_loses_a_peer),
		cmocka_unit_test(a_pause_of_our_own_condemns_nobody),
		cmocka_unit_test(a_daemon_that_said_goodbye_is_waited_for),
		cmocka_unit_test(a_peer_that_answers_is_only_pinged),
		cmocka_unit_test(greetings_back_off_to_the_redial_time),
		cmocka_unit_test(an_unused_peer_is_hung_up_on_and_then_forgotten),
		cmocka_unit_test(peers_agree_on_the_highest_common_version),
		cmocka_unit_test(greetings_are_ordered_by_start_and_generation),
		cmocka_unit_test(the_retry_time_follows_the_round_trip),
		cmocka_unit_test(one_message_always_fits_the_window),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
