// SPDX-License-Identifier: BSD-2-Clause
/*
 * The service thread, and the waits of the application's threads.
 *
 * The socket and the workers' descriptor are in two epoll sets, with EPOLLEXCLUSIVE and the
 * reader's set first. So a thread that waits inside the library gets its answer with one wake-up,
 * and the service thread is woken only while there is no such thread. Whoever is woken has to read
 * all that is there, because nobody else will hear of it.
 */
#include "lib/base/context.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum source { FROM_SOCKET = 1, FROM_WORKERS = 2, FROM_TIMER = 4, FROM_NUDGE = 8 };
#define SOURCES 4

static struct timespec to_timespec(usec_t time)
{
	return (struct timespec){ (time_t)(time / SECOND), (long)(time % SECOND * 1000) };
}

static int watch(int epoll, int fd, uint32_t events, enum source source)
{
	struct epoll_event event = { .events = events, .data.u32 = source };

	return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
}

static int watch_in_both(const struct loop *loop, int fd, enum source source)
{
	const int error = watch(loop->reader_epoll, fd, EPOLLIN | EPOLLEXCLUSIVE, source);

	if (error)
		return error;
	return watch(loop->service_epoll, fd, EPOLLIN | EPOLLEXCLUSIVE, source);
}

int loop_watch_socket(struct loop *loop, int fd)
{
	return watch_in_both(loop, fd, FROM_SOCKET);
}

void loop_watch_output(struct loop *loop, int fd, bool congested)
{
	const int epoll = loop->service_epoll;

	/* An exclusive entry cannot be modified. */
	epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
	watch(epoll, fd, EPOLLIN | EPOLLEXCLUSIVE | (congested ? EPOLLOUT : 0), FROM_SOCKET);
}

void loop_forget_socket(struct loop *loop, int fd)
{
	epoll_ctl(loop->reader_epoll, EPOLL_CTL_DEL, fd, NULL);
	epoll_ctl(loop->service_epoll, EPOLL_CTL_DEL, fd, NULL);
}

/* Re-arm only for a nearer deadline: a spare wake-up is cheaper than a system call each time. */
static void arm_timer_fd(struct loop *loop, usec_t when)
{
	if (when >= loop->timer_fd_due)
		return;
	loop->timer_fd_due = when;
	timerfd_settime(loop->timer_fd, TFD_TIMER_ABSTIME,
			&(struct itimerspec){ .it_value = to_timespec(when) }, NULL);
}

void loop_timer_set(struct loop *loop, struct loop_timer *timer, usec_t when)
{
	timer_set(&loop->timers, &timer->deadline, when);
	arm_timer_fd(loop, when);
}

static void run_timers(struct loop *loop)
{
	const usec_t now = clock_now();
	struct timer *due;
	eventfd_t ticks;

	eventfd_read(loop->timer_fd, &ticks);
	while ((due = timer_take_due(&loop->timers, now))) {
		struct loop_timer *timer = container_of(due, struct loop_timer, deadline);

		timer->expired(timer);
	}
	loop->timer_fd_due = NEVER;
	arm_timer_fd(loop, timer_next(&loop->timers));
}

void loop_publish(struct qplink_context *context)
{
	struct loop *loop = &context->loop;
	const bool readable = context->events != NULL;
	eventfd_t count;

	work_submit_all(context);
	handles_reap(context);
	if (loop->event_fd >= 0 && readable != loop->event_fd_readable) {
		loop->event_fd_readable = readable;
		if (readable)
			eventfd_write(loop->event_fd, 1);
		else
			eventfd_read(loop->event_fd, &count);
	}
	if (!loop->changed)
		return;
	loop->changed = false;
	pthread_cond_broadcast(&loop->wake);
	if (loop->has_reader)
		eventfd_write(loop->nudge_fd, 1);
}

/* Lets go of the lock meanwhile, and returns the sources that may have something. */
static uint32_t sleep_on(struct qplink_context *context, int epoll, int timeout_ms)
{
	struct epoll_event events[SOURCES];
	uint32_t sources = 0;
	int count;

	pthread_mutex_unlock(&context->lock);
	count = epoll_wait(epoll, events, SOURCES, timeout_ms);
	pthread_mutex_lock(&context->lock);

	/* A wake-up that coincides with a signal or the timeout must not be lost. */
	if (count <= 0)
		return FROM_SOCKET | FROM_WORKERS;
	for (int i = 0; i < count; i++)
		sources |= events[i].data.u32;
	return sources;
}

static void serve(struct qplink_context *context, uint32_t sources)
{
	eventfd_t count;

	if (sources & FROM_NUDGE) {
		eventfd_read(context->loop.nudge_fd, &count);
		context->loop.changed = true; /* an interrupt may be meant for another waiter */
	}
	if (sources & FROM_SOCKET)
		context->loop.ops->receive(context);
	if (sources & FROM_WORKERS)
		workers_complete(context->workers);
	if (sources & FROM_TIMER)
		run_timers(&context->loop);
	context->loop.ops->flush(context);
	work_submit_all(context);
}

static void *service_main(void *arg)
{
	struct qplink_context *context = arg;

	prctl(PR_SET_NAME, "qplink");
	pthread_mutex_lock(&context->lock);
	context->loop.thread_id = gettid();
	pthread_cond_signal(&context->loop.wake);
	while (context->loop.running) {
		serve(context, sleep_on(context, context->loop.service_epoll, -1));
		loop_publish(context);
	}
	pthread_mutex_unlock(&context->lock);
	return NULL;
}

/* Sleeps once, as the reader if there is none yet, and then serves what has come. */
static void wait_once(struct qplink_context *context, usec_t deadline)
{
	struct loop *loop = &context->loop;
	int timeout_ms = -1;
	uint32_t sources;

	loop_publish(context);
	if (loop->has_reader) {
		const struct timespec until = to_timespec(deadline);

		if (deadline == NEVER)
			pthread_cond_wait(&loop->wake, &context->lock);
		else
			pthread_cond_timedwait(&loop->wake, &context->lock, &until);
		return;
	}
	if (deadline != NEVER) {
		const usec_t now = clock_now();

		timeout_ms = deadline > now ? (int)howmany(deadline - now, MILLISECOND) : 0;
	}
	loop->has_reader = true;
	sources = sleep_on(context, loop->reader_epoll, timeout_ms);
	loop->has_reader = false;
	serve(context, sources);
}

int loop_wait(struct qplink_context *context, condition_fn *done, const void *arg, int timeout_ms)
{
	struct loop *loop = &context->loop;
	usec_t deadline;
	int error = 0;

	if (done(arg))
		return 0;
	loop->ops->flush(context);
	deadline = timeout_ms < 0 ? NEVER : clock_now() + (usec_t)timeout_ms * MILLISECOND;
	loop->waiters++;
	while (!error && !done(arg)) {
		if (clock_now() >= deadline)
			error = fail_as(EAGAIN, NONE, "nothing came in time");
		else if (timeout_ms != UNTIL_OUTCOME && atomic_exchange(&loop->interrupted, false))
			error = fail_as(EINTR, NONE, "the application interrupted the wait");
		else
			wait_once(context, deadline);
	}
	loop->waiters--;
	if (!loop->has_reader)
		loop->changed = true; /* another waiter has to become the reader */
	return error;
}

void loop_step_out(struct qplink_context *context)
{
	context->loop.waiters++;
	context->loop.ops->flush_soon(context);
	loop_publish(context);
	pthread_mutex_unlock(&context->lock);
}

void loop_step_in(struct qplink_context *context)
{
	pthread_mutex_lock(&context->lock);
	context->loop.waiters--;
	context->loop.changed = true;
}

void loop_init(struct loop *loop, const struct loop_ops *ops)
{
	pthread_condattr_t attr;

	loop->ops = ops;
	loop->timer_fd_due = NEVER;
	loop->service_epoll = loop->reader_epoll = -1;
	loop->timer_fd = loop->nudge_fd = loop->event_fd = -1;
	pthread_condattr_init(&attr);
	pthread_condattr_setclock(&attr, CLOCK_MONOTONIC);
	pthread_cond_init(&loop->wake, &attr);
	pthread_condattr_destroy(&attr);
}

/* The thread blocks all signals, which are the application's to handle. */
static int start_thread(struct qplink_context *context)
{
	sigset_t all, before;
	int error;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	error = pthread_create(&context->loop.thread, NULL, service_main, context);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	context->loop.running = !error;
	while (!error && !context->loop.thread_id)
		pthread_cond_wait(&context->loop.wake, &context->lock);
	return error;
}

int loop_start(struct qplink_context *context)
{
	struct loop *loop = &context->loop;
	int error;

	loop->service_epoll = epoll_create1(EPOLL_CLOEXEC);
	loop->reader_epoll = epoll_create1(EPOLL_CLOEXEC);
	loop->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	loop->nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (loop->service_epoll < 0 || loop->reader_epoll < 0 || loop->timer_fd < 0 ||
	    loop->nudge_fd < 0)
		return errno;
	error = watch(loop->service_epoll, loop->timer_fd, EPOLLIN, FROM_TIMER);
	if (!error)
		error = watch(loop->reader_epoll, loop->nudge_fd, EPOLLIN, FROM_NUDGE);
	if (!error)
		error = watch_in_both(loop, workers_fd(context->workers), FROM_WORKERS);
	if (error)
		return error;
	return start_thread(context);
}

void loop_wait_alone(struct qplink_context *context, condition_fn *done, usec_t deadline)
{
	struct loop *loop = &context->loop;

	if (!loop->running)
		return;
	loop->ops->flush(context);
	loop->changed = true;
	loop_publish(context);
	while (loop->waiters)
		pthread_cond_wait(&loop->wake, &context->lock);
	while (!done(context) && clock_now() < deadline)
		wait_once(context, deadline);
}

void loop_stop(struct qplink_context *context)
{
	struct loop *loop = &context->loop;

	if (!loop->running)
		return;
	loop->running = false;
	arm_timer_fd(loop, 1); /* long past, so the thread wakes at once */
	pthread_mutex_unlock(&context->lock);
	pthread_join(loop->thread, NULL);
	pthread_mutex_lock(&context->lock);
}

void loop_free(struct loop *loop)
{
	const int fds[] = { loop->service_epoll, loop->reader_epoll, loop->timer_fd, loop->nudge_fd,
			    loop->event_fd };

	for (size_t i = 0; i < sizeof(fds) / sizeof(*fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	pthread_cond_destroy(&loop->wake);
}

int qplink_fd(struct qplink_context *context)
{
	const int error = context_enter(context);
	int fd;

	if (error)
		return error;
	if (context->loop.event_fd < 0)
		context->loop.event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	fd = context->loop.event_fd;
	if (fd < 0)
		fd = fail(NO_RESOURCES, "cannot make the event descriptor: %s", strerror(errno));
	return context_leave(context, fd);
}

void qplink_interrupt(struct qplink_context *context)
{
	const int saved_errno = errno;

	if (!context || context->inherited)
		return;
	atomic_store(&context->loop.interrupted, true);
	eventfd_write(context->loop.nudge_fd, 1);
	errno = saved_errno;
}
