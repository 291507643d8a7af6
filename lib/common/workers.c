// SPDX-License-Identifier: BSD-2-Clause
/*
 * The worker pool.
 *
 * Nobody can tell beforehand whether a job will sleep. So a worker that leaves queued jobs behind
 * first makes sure that one spare thread is on its way, which takes a job and calls the next.
 * Quick jobs thus run back to back on few threads, and jobs that sleep spread over many.
 */
#include "lib/common/workers.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "proto/base/table.h"

#define STACK_SIZE ((size_t)256 * 1024)
#define LANES 128 /* lane keys with work at once; any more share lanes */

/* The jobs of one lane key. */
struct lane {
	uint64_t lane_key;
	unsigned int running;
	struct job *queued;
	struct lane *prev, *next;
};

struct workers {
	sem_t wake; /* idle threads sleep on it, which takes fewer system calls than a condition */
	pthread_mutex_t lock; /* guards all the rest */
	int event_fd;
	unsigned int max_threads;
	unsigned int started, idle, running, exited; /* numbers of threads */
	bool spare_called; /* a thread has been woken or started, and has yet to look for a job */
	enum { POOL_OPEN, POOL_JOINING, POOL_DETACHED } state;

	struct job *finished;
	struct lane *busy_lanes; /* in the order of their turns */
	struct lane *free_lanes;
	struct lane lanes[LANES];
	pthread_t threads[WORKERS_MAX];
};

static struct lane *lane_for(struct workers *workers, uint64_t lane_key)
{
	struct lane *lane;

	DL_SEARCH_SCALAR(workers->busy_lanes, lane, lane_key, lane_key);
	if (lane)
		return lane;
	lane = workers->free_lanes;
	if (!lane)
		return &workers->lanes[lane_key % LANES];
	DL_DELETE(workers->free_lanes, lane);
	DL_APPEND(workers->busy_lanes, lane);
	lane->lane_key = lane_key;
	return lane;
}

static void lane_retire_if_idle(struct workers *workers, struct lane *lane)
{
	if (lane->queued || lane->running)
		return;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list */
	DL_DELETE(workers->busy_lanes, lane);
	DL_PREPEND(workers->free_lanes, lane);
}

static bool group_is_served(const struct workers *workers, uint64_t lane_key)
{
	const struct lane *lane;

	DL_FOREACH(workers->busy_lanes, lane) {
		if (lane->running && !((lane->lane_key ^ lane_key) >> LANE_GROUP_SHIFT))
			return true;
	}
	return false;
}

static bool may_run(const struct workers *workers, const struct lane *lane)
{
	const unsigned int spare = workers->max_threads - workers->running;

	return lane->queued && lane->running < spare &&
	       (spare > workers->max_threads / 4 || !group_is_served(workers, lane->lane_key));
}

/* Returns the first lane that may start a job now, or NULL. */
static struct lane *next_lane(const struct workers *workers)
{
	struct lane *lane;

	DL_FOREACH(workers->busy_lanes, lane) {
		if (may_run(workers, lane))
			break;
	}
	return lane;
}

static void *worker_main(void *arg);

static bool start_thread(struct workers *workers)
{
	pthread_t *thread = &workers->threads[workers->started];
	pthread_attr_t attr;
	sigset_t all, before;
	int error;

	if (workers->started == workers->max_threads || pthread_attr_init(&attr))
		return false;
	pthread_attr_setstacksize(&attr, STACK_SIZE);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(thread, &attr, worker_main, workers);
	if (error == EINVAL) /* the program's thread-local storage outgrows a small stack */
		error = pthread_create(thread, NULL, worker_main, workers);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attr);
	if (!error)
		workers->started++;
	return !error;
}

/*
 * Lets go of the lock. If a job could run, it first makes sure that one more thread will look for
 * it. A thread that was woken under the lock would only have to sleep again.
 */
static void call_spare_and_unlock(struct workers *workers)
{
	const bool is_needed = !workers->spare_called && next_lane(workers);
	const bool wakes = is_needed && workers->idle;

	if (wakes)
		workers->idle--;
	if (wakes || (is_needed && workers->state == POOL_OPEN && start_thread(workers)))
		workers->spare_called = true;
	pthread_mutex_unlock(&workers->lock);
	if (wakes)
		sem_post(&workers->wake);
}

static void wake_all(struct workers *workers)
{
	for (; workers->idle; workers->idle--)
		sem_post(&workers->wake);
}

/* Runs the lane's first job and announces its result. The lock is dropped for both. */
static void run_first_job(struct workers *workers, struct lane *lane)
{
	struct job *job = lane->queued;
	bool announced;

	DL_DELETE(lane->queued, job);
	job->lane = NULL;
	lane->running++;
	workers->running++;
	DL_DELETE(workers->busy_lanes, lane);
	DL_APPEND(workers->busy_lanes, lane);

	call_spare_and_unlock(workers);
	job->run(job);
	pthread_mutex_lock(&workers->lock);

	lane->running--;
	workers->running--;
	lane_retire_if_idle(workers, lane);

	/* Results that wait already have been announced, and this one is collected with them. */
	announced = workers->finished != NULL;
	DL_APPEND(workers->finished, job);
	if (announced)
		return;
	pthread_mutex_unlock(&workers->lock);
	eventfd_write(workers->event_fd, 1);
	pthread_mutex_lock(&workers->lock);
}

static void run_jobs(struct workers *workers)
{
	struct lane *lane;

	while ((lane = next_lane(workers)))
		run_first_job(workers, lane);
}

/* No worker is left, so whatever a done() submits runs on this thread. */
static void complete_and_free(struct workers *workers)
{
	workers->started = 0;
	while (workers->finished)
		workers_complete(workers);
	close(workers->event_fd);
	sem_destroy(&workers->wake);
	pthread_mutex_destroy(&workers->lock);
	free(workers);
}

static void *worker_main(void *arg)
{
	struct workers *workers = arg;
	bool frees_pool;

	prctl(PR_SET_NAME, "qplink-worker");
	pthread_mutex_lock(&workers->lock);
	for (;;) {
		workers->spare_called = false;
		run_jobs(workers);
		if (workers->state != POOL_OPEN)
			break;
		workers->idle++;
		pthread_mutex_unlock(&workers->lock);
		while (sem_wait(&workers->wake))
			continue;
		pthread_mutex_lock(&workers->lock);
	}
	workers->exited++;
	frees_pool = workers->state == POOL_DETACHED && workers->exited == workers->started;
	pthread_mutex_unlock(&workers->lock);
	if (frees_pool)
		complete_and_free(workers);
	return NULL;
}

void workers_submit(struct workers *workers, struct job *job)
{
	pthread_mutex_lock(&workers->lock);
	job->lane = lane_for(workers, job->lane_key);
	DL_APPEND(job->lane->queued, job);
	if (!workers->started && workers->state == POOL_OPEN)
		workers->spare_called = start_thread(workers);
	if (!workers->started)
		run_jobs(workers);
	call_spare_and_unlock(workers);
}

bool workers_cancel(struct workers *workers, struct job *job)
{
	struct lane *lane;

	pthread_mutex_lock(&workers->lock);
	lane = job->lane;
	if (lane) {
		DL_DELETE(lane->queued, job);
		job->lane = NULL;
		lane_retire_if_idle(workers, lane);
	}
	pthread_mutex_unlock(&workers->lock);
	return lane != NULL;
}

void workers_complete(struct workers *workers)
{
	struct job *finished, *job, *next;
	eventfd_t count;

	eventfd_read(workers->event_fd, &count);
	pthread_mutex_lock(&workers->lock);
	finished = workers->finished;
	workers->finished = NULL;
	pthread_mutex_unlock(&workers->lock);
	DL_FOREACH_SAFE(finished, job, next) {
		job->done(job);
	}
}

int workers_fd(const struct workers *workers)
{
	return workers->event_fd;
}

struct workers *workers_new(unsigned int max_threads)
{
	struct workers *workers = calloc(1, sizeof(*workers));

	if (!workers)
		return NULL;
	workers->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (workers->event_fd < 0) {
		free(workers);
		return NULL;
	}
	pthread_mutex_init(&workers->lock, NULL);
	sem_init(&workers->wake, 0, 0);
	workers->max_threads = MIN(MAX(max_threads, 1), WORKERS_MAX);
	for (size_t i = 0; i < LANES; i++)
		DL_APPEND(workers->free_lanes, &workers->lanes[i]);
	return workers;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->state = POOL_JOINING;
	wake_all(workers);
	pthread_mutex_unlock(&workers->lock);
	for (unsigned int i = 0; i < workers->started; i++)
		pthread_join(workers->threads[i], NULL);
	complete_and_free(workers);
}

void workers_detach(struct workers *workers)
{
	bool busy;

	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	busy = workers->busy_lanes != NULL;
	if (busy) {
		workers->state = POOL_DETACHED;
		for (unsigned int i = 0; i < workers->started; i++)
			pthread_detach(workers->threads[i]);
		wake_all(workers);
	}
	pthread_mutex_unlock(&workers->lock);
	if (!busy)
		workers_free(workers);
}
