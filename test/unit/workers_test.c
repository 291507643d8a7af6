// SPDX-License-Identifier: BSD-2-Clause
/* The worker pool and the gate, with jobs that block until the test lets them go. */
#include "lib/common/gate.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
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
	gate = (struct gate){ .workers = workers, .clock = clock_now };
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
		submit(i, (uint64_t)i % 300, false); /* more owners than lanes */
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

static void report_entry(struct job *job)
{
	sem_post(&entered);
}

/* Each new job calls away the thread that stands by. There are too few of them to fill a batch. */
static void a_trickle_of_jobs_is_not_held_behind_a_blocked_one(void **state)
{
	struct pollfd readable = { .fd = workers_fd(workers), .events = POLLIN };
	int number = 0;

	submit(number, 1, true);
	await_blocked(1);
	do {
		assert_in_range(++number, 1, 120);
		tasks[number].job = (struct job){ .run = report_entry, .done = plain_done };
		workers_submit(workers, &tasks[number].job);
		await_blocked(1);
	} while (!poll(&readable, 1, 1));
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

static void many_owners_of_one_group_leave_threads_for_another(void **state)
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

static void use_one_cpu(void)
{
	cpu_set_t all, one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	assert_int_equal(sched_getaffinity(0, sizeof(all), &all), 0);
	assert_int_equal(sched_setaffinity(0, sizeof(one), &one), 0);
	workers_free(workers);
	workers = gate.workers = workers_new(THREADS);
	assert_int_equal(sched_setaffinity(0, sizeof(all), &all), 0);
}

/* Returns how many of them were complete when their submission returned. */
static int run_brief_jobs(int count, void (*run)(struct job *job))
{
	int at_once = 0;

	while (count--) {
		const int number = completed;

		tasks[number].job = (struct job){ .run = run, .done = plain_done };
		workers_submit_brief(workers, &tasks[number].job);
		at_once += tasks[number].completions;
		await_completed(number + 1);
	}
	return at_once;
}

static void compute(struct job *job)
{
}

static void wait_for_firmware(struct job *job)
{
	nanosleep(&(struct timespec){ .tv_nsec = 2000000 }, NULL);
}

static void one_cpu_runs_brief_jobs_itself_unless_they_sleep(void **state)
{
	use_one_cpu();
	assert_int_equal(run_brief_jobs(1, compute), 1);
	assert_in_range(run_brief_jobs(99, compute), 50, 99);
	assert_in_range(run_brief_jobs(64, wait_for_firmware), 0, 16);
	assert_in_range(run_brief_jobs(100, compute), 50, 100);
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
		TEST(a_trickle_of_jobs_is_not_held_behind_a_blocked_one),
		TEST(blocked_jobs_spread_but_leave_threads_for_others),
		TEST(many_owners_of_one_group_leave_threads_for_another),
		TEST(only_a_queued_job_can_be_cancelled),
		TEST(one_cpu_runs_brief_jobs_itself_unless_they_sleep),
		TEST(freeing_finishes_what_is_left),
		TEST(jobs_share_the_failure_of_a_dead_destination),
		TEST(an_answer_lets_the_rest_go_together),
		TEST(a_fault_of_one_job_is_not_shared),
		TEST(a_destination_that_dies_fails_the_jobs_already_let_go),
		TEST(a_held_job_can_be_cancelled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
