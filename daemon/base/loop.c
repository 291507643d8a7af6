// SPDX-License-Identifier: BSD-2-Clause
/* Ends each pass of the event loop, and serves all of the daemon's timers from one event. */
#include "daemon/base/loop.h"

#include <assert.h>
#include <sys/param.h>
#include <sys/timerfd.h>
#include <unistd.h>

usec_t loop_now(struct loop *loop)
{
	if (!loop->now) {
		loop->now = loop->clock();
		event_active(loop->end_of_pass, 0, 0);
	}
	return loop->now;
}

void loop_timer_start(struct loop *loop, struct loop_timer *timer, usec_t delay)
{
	timer_set(&loop->timers, &timer->deadline, loop_now(loop) + delay);
}

void loop_timer_cancel(struct loop *loop, struct loop_timer *timer)
{
	timer_set(&loop->timers, &timer->deadline, NEVER);
}

/* Returns the next deadline. ops->run() may start a timer that is due at once, hence the loop. */
static usec_t run_until_idle(struct loop *loop)
{
	struct timer *due;
	usec_t next;

	do {
		while ((due = timer_take_due(&loop->timers, loop->now))) {
			struct loop_timer *timer = container_of(due, struct loop_timer, deadline);

			timer->expired(timer);
		}
		next = loop->ops->run ? loop->ops->run(loop) : NEVER;
		next = MIN(next, timer_next(&loop->timers));
	} while (next <= loop->now);
	return next;
}

static void on_end_of_pass(evutil_socket_t fd, short what, void *arg)
{
	struct loop *loop = arg;
	const usec_t next = run_until_idle(loop);
	const usec_t wait = next - loop->now;
	const struct itimerspec once = { .it_value = { (time_t)(wait / SECOND),
						       (long)(wait % SECOND * 1000) } };

	/* Re-arm only for a nearer deadline: a spare wake-up is cheaper than a call each time. */
	if (next < loop->wakes_at && !timerfd_settime(loop->timer_fd, 0, &once, NULL))
		loop->wakes_at = next;

	/* Writing can fail and so change state, which then belongs to a pass of its own. */
	loop->now = 0;
	if (loop->ops->flush)
		loop->ops->flush(loop);
}

static void on_wake_up(evutil_socket_t fd, short what, void *arg)
{
	struct loop *loop = arg;
	uint64_t expirations;

	(void)!read(fd, &expirations, sizeof(expirations));
	loop->wakes_at = NEVER;
	loop_wake(loop);
}

static void on_work_done(evutil_socket_t fd, short what, void *arg)
{
	const struct loop *loop = arg;

	workers_complete(loop->workers);
}

bool loop_init(struct loop *loop, struct event_base *base, clock_fn *clock,
	       unsigned int max_workers, const struct loop_ops *ops)
{
	*loop = (struct loop){
		.base = base,
		.workers = workers_new(max_workers),
		.ops = ops,
		.clock = clock,
		.wakes_at = NEVER,
		.end_of_pass = event_new(base, -1, 0, on_end_of_pass, loop),
		.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
	};
	if (!loop->workers || !loop->end_of_pass || loop->timer_fd < 0)
		return false;
	loop->wake_up = event_new(base, loop->timer_fd, EV_READ | EV_PERSIST, on_wake_up, loop);
	loop->work_done = event_new(base, workers_fd(loop->workers), EV_READ | EV_PERSIST,
				    on_work_done, loop);
	return loop->wake_up && !event_add(loop->wake_up, NULL) && loop->work_done &&
	       !event_add(loop->work_done, NULL);
}

void loop_stop(struct loop *loop)
{
	/* While the time is set, loop_now() schedules nothing. */
	loop->now = loop->clock();
	event_discard(loop->end_of_pass);
	event_discard(loop->wake_up);
	event_discard(loop->work_done);
	loop->end_of_pass = loop->wake_up = loop->work_done = NULL;
}

void loop_destroy(struct loop *loop)
{
	workers_free(loop->workers);
	loop->workers = NULL;
	if (loop->timer_fd >= 0)
		close(loop->timer_fd);
	loop->timer_fd = -1;
	/* A timer that is left lies in memory that its owner has freed. */
	assert(timer_next(&loop->timers) == NEVER);
}
