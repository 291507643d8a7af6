// SPDX-License-Identifier: BSD-2-Clause
/*
 * The worker pool.
 *
 * Nobody can tell beforehand whether a job will sleep. So a worker that leaves queued jobs behind
 * first makes sure that one spare thread is on its way. The spare gets the CPU only if there is
 * one to be had, because another is idle or the job sleeps; it takes a job and calls the next.
 *
 * Results are announced in batches, or by the last worker to finish. Meanwhile an idle thread
 * stands by, so that a job that blocks holds up no other's result for long.
 */
#include "lib/common/workers.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>
#include <utlist.h>

#define STACK_SIZE ((size_t)256 * 1024)
#define LANES 128 /* owners with work at once; any more share lanes */
#define BATCH 128 /* results that are worth a wake-up of their own */
#define PATIENCE_NS 10000000
#define NS_PER_S 1000000000
#define WATCH_EVERY 16 /* brief jobs */

/* One owner's jobs. */
struct lane {
	uint64_t lane_key;
	unsigned int running;
	struct job *queued;
	struct lane *prev, *next;
};

/* How long the finished jobs wait for company. It outlasts the threads that stand by in turn. */
struct patience {
	struct timespec ends; /* zero until one does */
	unsigned int results; /* when it began */
};

struct workers {
	pthread_mutex_t lock;
	pthread_cond_t wake;
	int event_fd;
	unsigned int max_threads, started, idle, running;
	unsigned int stalled; /* of those running, as far as the thread that stood by could tell */
	bool spare_called;
	bool standing_by;
	bool stopping;

	bool has_one_cpu;
	bool brief_jobs_sleep;
	unsigned int brief_jobs;

	struct job *finished;
	unsigned int finished_count;
	bool announced; /* event_fd has been, or is about to be, written for the finished jobs */
	struct patience patience;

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

static struct lane *next_lane(const struct workers *workers)
{
	struct lane *lane;

	DL_FOREACH(workers->busy_lanes, lane) {
		if (may_run(workers, lane))
			break;
	}
	return lane;
}

static struct job *take_job(struct workers *workers, struct lane *lane)
{
	struct job *job = lane->queued;

	DL_DELETE(lane->queued, job);
	job->lane = NULL;
	lane->running++;
	workers->running++;
	DL_DELETE(workers->busy_lanes, lane);
	DL_APPEND(workers->busy_lanes, lane);
	return job;
}

static void finish_job(struct workers *workers, struct lane *lane, struct job *job)
{
	lane->running--;
	workers->running--;
	workers->stalled = MIN(workers->stalled, workers->running);
	lane_retire_if_idle(workers, lane);
	DL_APPEND(workers->finished, job);
	workers->finished_count++;
}

static bool has_news(const struct workers *workers)
{
	return workers->finished && !workers->announced;
}

/* Drops the lock meanwhile, because the thread that it wakes wants it at once. */
static void announce(struct workers *workers)
{
	if (!has_news(workers))
		return;
	workers->announced = true;
	pthread_mutex_unlock(&workers->lock);
	eventfd_write(workers->event_fd, 1);
	pthread_mutex_lock(&workers->lock);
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

/* Returns false if no thread is to be had. */
static bool call_spare(struct workers *workers)
{
	if (workers->spare_called)
		return true;
	if (workers->idle)
		pthread_cond_signal(&workers->wake);
	else if (workers->stopping || !start_thread(workers))
		return false;
	workers->spare_called = true;
	return true;
}

static long count_sleeps(void)
{
	struct rusage usage;

	return getrusage(RUSAGE_THREAD, &usage) ? 0 : usage.ru_nvcsw;
}

/* Drops the lock meanwhile. */
static void run_job(struct workers *workers, struct job *job)
{
	long sleeps = 0;

	pthread_mutex_unlock(&workers->lock);
	if (job->watched)
		sleeps -= count_sleeps();
	job->run(job);
	if (job->watched)
		sleeps += count_sleeps();
	pthread_mutex_lock(&workers->lock);
	if (job->watched)
		workers->brief_jobs_sleep = sleeps;
}

static bool needs_standby(const struct workers *workers)
{
	return has_news(workers) && !workers->standing_by;
}

/* Returns false if there is no job that may run now. */
static bool run_one(struct workers *workers)
{
	struct lane *lane = next_lane(workers);
	struct job *job;

	if (!lane)
		return false;
	job = take_job(workers, lane);
	if (workers->finished_count >= BATCH)
		announce(workers);
	if ((next_lane(workers) || needs_standby(workers)) && !call_spare(workers))
		announce(workers);
	run_job(workers, job);
	finish_job(workers, lane, job);
	return true;
}

/*
 * A batch thread does not push its waker off the CPU. That only saves time, so it is not worth
 * the risk under a system call filter, which may punish the call with death.
 */
static void wake_politely(void)
{
	static const struct sched_param no_priority;

	if (prctl(PR_GET_SECCOMP) <= 0 && sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

static struct patience current_patience(struct workers *workers)
{
	struct timespec *ends = &workers->patience.ends;

	if (!ends->tv_sec && !ends->tv_nsec) {
		clock_gettime(CLOCK_MONOTONIC, ends);
		ends->tv_sec += (ends->tv_nsec + PATIENCE_NS) / NS_PER_S;
		ends->tv_nsec = (ends->tv_nsec + PATIENCE_NS) % NS_PER_S;
		workers->patience.results = workers->finished_count;
	}
	return workers->patience;
}

static void stand_by(struct workers *workers)
{
	const struct patience patience = current_patience(workers);
	int error;

	workers->idle++;
	workers->standing_by = true;
	error = pthread_cond_clockwait(&workers->wake, &workers->lock, CLOCK_MONOTONIC,
				       &patience.ends);
	workers->standing_by = false;
	workers->idle--;
	if (error != ETIMEDOUT)
		return;
	if (has_news(workers) && workers->finished_count == patience.results)
		workers->stalled = workers->running;
	announce(workers);
}

static void rest(struct workers *workers)
{
	workers->idle++;
	pthread_cond_wait(&workers->wake, &workers->lock);
	workers->idle--;
}

static void *worker_main(void *arg)
{
	struct workers *workers = arg;

	prctl(PR_SET_NAME, "qplink-worker");
	wake_politely();
	pthread_mutex_lock(&workers->lock);
	for (;;) {
		workers->spare_called = false;
		while (run_one(workers))
			;
		if (workers->stopping)
			break;
		if (has_news(workers) && workers->running == workers->stalled)
			announce(workers);
		else if (needs_standby(workers))
			stand_by(workers);
		else
			rest(workers);
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

void workers_submit(struct workers *workers, struct job *job)
{
	pthread_mutex_lock(&workers->lock);
	job->lane = lane_for(workers, job->lane_key);
	DL_APPEND(job->lane->queued, job);
	if (next_lane(workers) && !call_spare(workers) && !workers->started) {
		while (run_one(workers))
			;
		announce(workers);
	}
	pthread_mutex_unlock(&workers->lock);
}

void workers_submit_brief(struct workers *workers, struct job *job)
{
	bool here;

	pthread_mutex_lock(&workers->lock);
	job->watched = workers->has_one_cpu && workers->brief_jobs++ % WATCH_EVERY == 0;
	here = workers->has_one_cpu && !workers->brief_jobs_sleep;
	if (here)
		run_job(workers, job);
	pthread_mutex_unlock(&workers->lock);
	if (here)
		job->done(job);
	else
		workers_submit(workers, job);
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
	workers->finished_count = 0;
	workers->announced = false;
	workers->patience = (struct patience){ 0 };
	pthread_mutex_unlock(&workers->lock);
	DL_FOREACH_SAFE(finished, job, next) {
		job->done(job);
	}
}

int workers_fd(const struct workers *workers)
{
	return workers->event_fd;
}

static bool has_one_cpu(void)
{
	cpu_set_t cpus;

	return !sched_getaffinity(0, sizeof(cpus), &cpus) && CPU_COUNT(&cpus) == 1;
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
	pthread_cond_init(&workers->wake, NULL);
	workers->has_one_cpu = has_one_cpu();
	workers->max_threads = max_threads ? max_threads : 1;
	if (workers->max_threads > WORKERS_MAX)
		workers->max_threads = WORKERS_MAX;
	for (size_t i = 0; i < LANES; i++)
		DL_APPEND(workers->free_lanes, &workers->lanes[i]);
	return workers;
}

void workers_free(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->wake);
	pthread_mutex_unlock(&workers->lock);
	for (unsigned int i = 0; i < workers->started; i++)
		pthread_join(workers->threads[i], NULL);

	/* With no threads left, whatever a done() submits runs here. */
	workers->started = 0;
	workers->spare_called = false;
	while (workers->finished)
		workers_complete(workers);
	close(workers->event_fd);
	pthread_cond_destroy(&workers->wake);
	pthread_mutex_destroy(&workers->lock);
	free(workers);
}
