// SPDX-License-Identifier: BSD-2-Clause
/* The worker pool and the gate, with jobs that block until the test lets them go. */
#include "lib/common/gate.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

#include <cmocka.h>

#define THREADS 8
#define DEADLINE_SECONDS 60

struct task {
	struct job job;
	struct gate_job gated;
	bool blocks;
	int result;
	atomic_int runs;
	bool signals_blocked;
	int completions;
	int error;
};

static struct workers *workers;
static struct gate gate;
static struct task tasks[2000];
static sem_t entered, released;
static int completed;
static pthread_t owner_thread;
static usec_t now;

static usec_t read_test_clock(void)
{
	return now;
}

static void task_run(struct task *task)
{
	sigset_t mask;

	pthread_sigmask(SIG_SETMASK, NULL, &mask);
	task->signals_blocked = sigismember(&mask, SIGTERM);
	task->runs++;
	if (task->blocks) {
		sem_post(&entered);
		sem_wait(&released);
	}
}

static void task_done(struct task *task)
{
	assert_true(pthread_equal(pthread_self(), owner_thread));
	task->completions++;
	completed++;
}

static void plain_run(struct job *job)
{
	task_run(container_of(job, struct task, job));
}

static void plain_done(struct job *job)
{
	task_done(container_of(job, struct task, job));
}

static int gated_run(struct gate_job *job)
{
	struct task *task = container_of(job, struct task, gated);

	task_run(task);
	return task->result;
}

static void gated_done(struct gate_job *job, int error)
{
	struct task *task = container_of(job, struct task, gated);

	task->error = error;
	task_done(task);
}

static void submit(int number, uint64_t lane_key, bool blocks)
{
	tasks[number].job =
		(struct job){ .run = plain_run, .done = plain_done, .lane_key = lane_key };
	tasks[number].blocks = blocks;
	workers_submit(workers, &tasks[number].job);
}

static void submit_gated(int number, uint8_t destination, bool blocks, int result)
{
	const struct gate_key key = { .destination = { destination } };

	tasks[number].gated = (struct gate_job){ .run = gated_run, .done = gated_done };
	tasks[number].blocks = blocks;
	tasks[number].result = result;
	gate_submit(&gate, &tasks[number].gated, &key);
}

static void await_blocked(int count)
{
	const struct timespec deadline = { .tv_sec = time(NULL) + DEADLINE_SECONDS };

	while (count--)
		assert_int_equal(sem_timedwait(&entered, &deadline), 0);
}

static void release(int count)
{
	while (count--)
		sem_post(&released);
}

static void await_completed(int count)
{
	struct pollfd readable = { .fd = workers_fd(workers), .events = POLLIN };

	while (completed < count) {
		assert_int_equal(poll(&readable, 1, DEADLINE_SECONDS * 1000), 1);
		workers_complete(workers);
	}
	assert_int_equal(completed, count);
}

static int set_up(void **state)
{
	memset(tasks, 0, sizeof(tasks));
	completed = 0;
	owner_thread = pthread_self();
	sem_init(&entered, 0, 0);
	sem_init(&released, 0, 0);
	workers = workers_new(THREADS);
	gate = (struct gate){ .workers = workers, .clock = read_test_clock };
	return !workers;
}

static int tear_down(void **state)
{
	release(100);
	workers_free(workers);
	gate_clear(&gate);
	return gate.entries != NULL;
}

static void every_job_runs_and_completes_once(void **state)
{
	for (int i = 0; i < 2000; i++)
		submit(i, (uint64_t)i % 300, false); /* more keys than lanes */
	await_completed(2000);
	for (int i = 0; i < 2000; i++) {
		assert_int_equal(tasks[i].runs, 1);
		assert_int_equal(tasks[i].completions, 1);
		assert_true(tasks[i].signals_blocked);
	}
}

static void a_result_does_not_wait_for_the_next_job(void **state)
{
	submit(0, 1, false);
	submit(1, 1, true);
	await_completed(1);
	assert_int_equal(tasks[0].completions, 1);
}

static void results_are_announced_while_another_job_blocks(void **state)
{
	submit(0, 1, true);
	await_blocked(1);
	for (int i = 1; i <= 200; i++) {
		submit(i, 2, false);
		await_completed(i);
	}
}

static void blocked_jobs_spread_but_leave_threads_for_others(void **state)
{
	for (int i = 0; i < 20; i++)
		submit(i, 1, true);
	await_blocked(THREADS / 2);
	for (int i = 20; i < 40; i++)
		submit(i, 2, true);
	await_blocked(THREADS / 4);
	submit(40, LANE_GROUP(1), false);
	await_completed(1);
	assert_int_equal(tasks[THREADS / 2].runs, 0);
	release(40);
	await_completed(41);
}

static void many_lanes_of_one_group_leave_threads_for_another(void **state)
{
	for (int i = 0; i < 20; i++)
		submit(i, (uint64_t)i, true);
	await_blocked(THREADS * 3 / 4);
	submit(20, LANE_GROUP(1), false);
	await_completed(1);
	assert_int_equal(tasks[20].completions, 1);
	release(20);
	await_completed(21);
}

static void only_a_queued_job_can_be_cancelled(void **state)
{
	for (int i = 0; i <= THREADS / 2; i++)
		submit(i, 1, true);
	await_blocked(THREADS / 2);
	assert_false(workers_cancel(workers, &tasks[0].job));
	assert_true(workers_cancel(workers, &tasks[THREADS / 2].job));
	release(THREADS);
	await_completed(THREADS / 2);
	assert_int_equal(tasks[THREADS / 2].runs, 0);
}

static void report_completion(struct job *job)
{
	sem_post(&entered);
}

static void a_detached_pool_completes_its_blocked_job_later(void **state)
{
	tasks[0] = (struct task){ .job = { plain_run, report_completion }, .blocks = true };
	workers_submit(workers, &tasks[0].job);
	await_blocked(1);
	workers_detach(workers);
	workers = NULL;
	assert_int_equal(sem_trywait(&entered), -1);
	release(1);
	await_blocked(1);
}

static void done_submits_another(struct job *job)
{
	submit(1, 1, false);
}

static void freeing_finishes_what_is_left(void **state)
{
	tasks[0].job = (struct job){ .run = plain_run, .done = done_submits_another };
	workers_submit(workers, &tasks[0].job);
	workers_free(workers);
	workers = NULL;
	assert_int_equal(tasks[1].runs, 1);
	assert_int_equal(tasks[1].completions, 1);
}

static void jobs_share_the_failure_of_a_dead_destination(void **state)
{
	for (int i = 0; i < 50; i++)
		submit_gated(i, 1, true, ETIMEDOUT);
	await_blocked(1);
	submit_gated(50, 2, false, 0);
	await_completed(1);
	release(1);
	await_completed(51);
	for (int i = 0; i < 50; i++) {
		assert_int_equal(tasks[i].runs, i == 0);
		assert_int_equal(tasks[i].error, ETIMEDOUT);
	}
}

static void an_answer_lets_the_rest_go_together(void **state)
{
	submit_gated(0, 1, false, 0);
	for (int i = 1; i <= THREADS / 2; i++)
		submit_gated(i, 1, true, 0);
	await_completed(1);
	await_blocked(THREADS / 2);
}

static void an_answer_is_trusted_for_ten_seconds(void **state)
{
	submit_gated(0, 1, false, 0);
	await_completed(1);
	now += 10 * SECOND - 1;
	submit_gated(1, 1, true, 0);
	submit_gated(2, 1, true, 0);
	assert_int_equal(tasks[2].gated.state, GATE_JOB_PASSED);
	now++;
	submit_gated(3, 1, true, 0);
	assert_int_equal(tasks[3].gated.state, GATE_JOB_HELD);
}

static void a_fault_of_one_job_is_not_shared(void **state)
{
	submit_gated(0, 1, false, EINVAL);
	submit_gated(1, 1, false, 0);
	await_completed(2);
	assert_int_equal(tasks[0].error, EINVAL);
	assert_int_equal(tasks[1].error, 0);
	assert_int_equal(tasks[1].runs, 1);
}

static void a_destination_that_dies_fails_the_jobs_already_let_go(void **state)
{
	submit_gated(0, 1, false, 0);
	await_completed(1);
	for (int i = 1; i <= 50; i++)
		submit_gated(i, 1, true, ETIMEDOUT);
	await_blocked(THREADS / 2);
	release(1);
	await_blocked(1);
	await_completed(2);
	release(THREADS / 2);
	await_completed(51);
	assert_int_equal(tasks[50].runs, 0);
	assert_int_equal(tasks[50].error, ETIMEDOUT);
}

static void a_held_job_can_be_cancelled(void **state)
{
	for (int i = 0; i < 3; i++)
		submit_gated(i, 1, i == 0, 0);
	await_blocked(1);
	assert_false(gate_cancel(&tasks[0].gated));
	assert_true(gate_cancel(&tasks[1].gated));
	release(1);
	await_completed(2);
	assert_int_equal(tasks[1].runs, 0);
	assert_int_equal(tasks[2].runs, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(every_job_runs_and_completes_once),
		TEST(a_result_does_not_wait_for_the_next_job),
		TEST(results_are_announced_while_another_job_blocks),
		TEST(blocked_jobs_spread_but_leave_threads_for_others),
		TEST(many_lanes_of_one_group_leave_threads_for_another),
		TEST(only_a_queued_job_can_be_cancelled),
		TEST(a_detached_pool_completes_its_blocked_job_later),
		TEST(freeing_finishes_what_is_left),
		TEST(jobs_share_the_failure_of_a_dead_destination),
		TEST(an_answer_lets_the_rest_go_together),
		TEST(an_answer_is_trusted_for_ten_seconds),
		TEST(a_fault_of_one_job_is_not_shared),
		TEST(a_destination_that_dies_fails_the_jobs_already_let_go),
		TEST(a_held_job_can_be_cancelled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
