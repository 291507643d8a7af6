// SPDX-License-Identifier: BSD-2-Clause
/* The per-path state machine: when silence makes a path dead, and when it says nothing. */
#include "proto/engine/path_trial.h"
#include "test/unit/proto_test.h"

enum far_end { DAEMON_TALKS, ONLY_KERNEL_TALKS, DAEMON_AWAY, HOST_SILENT };

static struct path_trial working(void)
{
	struct path_trial trial = { 0 };

	trial_answered(&trial, &timing, SECOND);
	return trial;
}

/* How long after its next CHECK an unanswered path is found dead, if it is within the hour. */
static usec_t time_to_fail(struct path_trial *trial, enum far_end far_end)
{
	const usec_t start = MAX(trial->check_at, SECOND);

	for (usec_t now = start; now < 3600 * SECOND; now = trial->check_at) {
		const struct trial_evidence evidence = {
			.daemon_heard_at = far_end == DAEMON_TALKS ? now : SECOND,
			.host_heard_at = far_end == HOST_SILENT ? SECOND : now,
			.daemon_is_away = far_end == DAEMON_AWAY,
		};

		if (trial_step(trial, &evidence, &timing, now))
			return now - start;
		assert_true(trial->check_at > now);
	}
	return NEVER;
}

static void a_round_outlasts_a_repeated_arp_request_and_not_a_deadline(void **state)
{
	struct path_trial trial = { 0 };

	assert_in_range(time_to_fail(&trial, DAEMON_TALKS), 2 * SECOND, 4 * SECOND);
	assert_int_equal(trial.state, QPLINK_PATH_DEAD);
}

static void a_daemon_that_answers_nothing_says_nothing_of_the_path(void **state)
{
	for (enum far_end far_end = ONLY_KERNEL_TALKS; far_end <= DAEMON_AWAY; far_end++) {
		struct path_trial trial = working();

		assert_int_equal(time_to_fail(&trial, far_end), NEVER);
		assert_int_equal(trial.state, QPLINK_PATH_WORKING);
		assert_true(trial_is_in_doubt(&trial));
	}
}

static void a_silent_host_condemns_only_a_path_that_has_worked(void **state)
{
	struct path_trial used = working(), untried = { 0 };

	assert_true(time_to_fail(&used, HOST_SILENT) < timing.peer_timeout / 2);
	assert_int_equal(time_to_fail(&untried, HOST_SILENT), NEVER);
}

static void one_lost_datagram_leaves_a_path_usable(void **state)
{
	struct path_trial trial = working();

	for (int checks = 1; checks <= 3; checks++) {
		trial_step(&trial, &(struct trial_evidence){ 0 }, &timing, trial.check_at);
		assert_int_equal(trial_is_usable(&trial), checks < 3);
	}
}

static void a_dead_path_is_reported_once_and_revived_by_one_answer(void **state)
{
	struct path_trial trial = working();

	assert_true(time_to_fail(&trial, DAEMON_TALKS) != NEVER);
	assert_int_equal(time_to_fail(&trial, DAEMON_TALKS), NEVER);
	trial_answered(&trial, &timing, trial.check_at);
	assert_true(trial_is_usable(&trial));
}

static void a_restart_keeps_the_state_but_wants_proof(void **state)
{
	struct path_trial trial = working();

	trial_restart(&trial);
	assert_int_equal(trial.state, QPLINK_PATH_WORKING);
	assert_false(trial_is_usable(&trial));
	assert_true(trial_wants_answer(&trial, &timing, SECOND));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_round_outlasts_a_repeated_arp_request_and_not_a_deadline),
		cmocka_unit_test(a_daemon_that_answers_nothing_says_nothing_of_the_path),
		cmocka_unit_test(a_silent_host_condemns_only_a_path_that_has_worked),
		cmocka_unit_test(one_lost_datagram_leaves_a_path_usable),
		cmocka_unit_test(a_dead_path_is_reported_once_and_revived_by_one_answer),
		cmocka_unit_test(a_restart_keeps_the_state_but_wants_proof),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
