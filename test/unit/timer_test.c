// SPDX-License-Identifier: BSD-2-Clause
/* The timer heap, against a plain array. */
#include "proto/base/timer.h"
#include "test/unit/proto_test.h"

#define TIMERS 200

static void a_timer_is_due_at_its_time_and_once(void **state)
{
	struct timer_heap heap = { 0 };
	struct timer timer = TIMER_UNSET;

	timer_set(&heap, &timer, 10);
	assert_null(timer_take_due(&heap, 9));
	assert_ptr_equal(timer_take_due(&heap, 10), &timer);
	assert_null(timer_take_due(&heap, 10));
	assert_true(timer.when == NEVER && timer_next(&heap) == NEVER);
}

static void the_earliest_comes_first_whatever_is_set_moved_or_cancelled(void **state)
{
	unsigned short seed[3] = { 1, 2, 3 };
	struct timer_heap heap = { 0 };
	struct timer timers[TIMERS];
	usec_t model[TIMERS];

	for (size_t i = 0; i < TIMERS; i++) {
		timers[i] = TIMER_UNSET;
		model[i] = NEVER;
	}
	for (int round = 0; round < 50000; round++) {
		const long chosen = nrand48(seed) % TIMERS;
		usec_t earliest = NEVER;

		model[chosen] = round % 5 ? (usec_t)nrand48(seed) % 500 : NEVER;
		timer_set(&heap, &timers[chosen], model[chosen]);
		for (size_t i = 0; i < TIMERS; i++)
			earliest = MIN(earliest, model[i]);
		assert_true(timer_next(&heap) == earliest);
		if (round % 3 == 0 && earliest != NEVER) {
			const ptrdiff_t taken = timer_take_due(&heap, earliest) - timers;

			assert_int_equal(model[taken], earliest);
			model[taken] = NEVER;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_timer_is_due_at_its_time_and_once),
		cmocka_unit_test(the_earliest_comes_first_whatever_is_set_moved_or_cancelled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
