// SPDX-License-Identifier: BSD-2-Clause
/* What holds for every state and event of the library's connection machine. */
#include "lib/conn/state.h"
#include "test/unit/proto_test.h"

#define FOR_EACH_STEP(from, event)                                 \
	for (enum conn_state from = 0; from < CONN_STATES; from++) \
		for (enum conn_event event = 0; event < CONN_EVENTS; event++)

static void an_end_is_final_and_is_recorded_and_flushed_once(void **state)
{
	FOR_EACH_STEP(from, event)
	{
		const struct conn_transition to = conn_step(from, event);
		const bool ends = !conn_state_has_ended(from) && conn_state_has_ended(to.next);

		assert_true(conn_state_has_ended(to.next) || !conn_state_has_ended(from));
		assert_int_equal(!!(to.actions & CONN_RECORD_END), ends);
		assert_int_equal(!!(to.actions & CONN_FLUSH_QP), ends);
		assert_int_equal(!!(to.actions & CONN_POST_END),
				 event == CONN_EV_FLUSHED && to.next != from);
	}
}

static void only_ready_makes_it_ready_and_that_is_never_forgotten(void **state)
{
	FOR_EACH_STEP(from, event)
	{
		const struct conn_transition to = conn_step(from, event);

		assert_int_equal(conn_state_was_ready(to.next),
				 conn_state_was_ready(from) || (to.actions & CONN_POST_READY));
	}
}

static void the_daemon_is_told_of_an_end_unless_it_knows(void **state)
{
	FOR_EACH_STEP(from, event)
	{
		const struct conn_transition to = conn_step(from, event);
		const bool leaves = conn_state_is_known_to_daemon(from) &&
				    !conn_state_is_known_to_daemon(to.next);
		const bool knows = event == CONN_EV_ENDED || event == CONN_EV_REJECTED ||
				   event == CONN_EV_DAEMON_LOST || event == CONN_EV_NOT_YET;

		assert_int_equal(!!(to.actions & CONN_SEND_CLOSE), leaves && !knows);
	}
}

static void a_close_leaves_no_event_to_come(void **state)
{
	for (enum conn_state from = 0; from < CONN_STATES; from++) {
		const enum conn_state closed = conn_step(from, CONN_EV_CLOSE).next;

		for (enum conn_event event = 0; event < CONN_EVENTS; event++)
			assert_int_equal(conn_step(closed, event).actions, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_end_is_final_and_is_recorded_and_flushed_once),
		cmocka_unit_test(only_ready_makes_it_ready_and_that_is_never_forgotten),
		cmocka_unit_test(the_daemon_is_told_of_an_end_unless_it_knows),
		cmocka_unit_test(a_close_leaves_no_event_to_come),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
