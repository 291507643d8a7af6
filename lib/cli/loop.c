// SPDX-License-Identifier: BSD-2-Clause
/* Sleeps until a descriptor is readable, a deadline passes or the user says stop. */
#include "lib/cli/loop.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "lib/cli/output.h"

#define EVENTS_MAX 64

static int epoll_fd = -1;
static int signal_fd = -1;
static struct epoll_event ready[EVENTS_MAX];
static int ready_count;
static sigset_t stops;
static bool was_interrupted;

int64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * NS_PER_MS + now.tv_nsec;
}

int loop_watch(int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	return epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event) ? -errno : 0;
}

void loop_unwatch(int fd)
{
	epoll_ctl(epoll_fd, EPOLL_CTL_DEL, fd, NULL);
}

static int watch_signals(void)
{
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	signal_fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
	if (signal_fd < 0)
		return -errno;
	epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_fd < 0 || sigprocmask(SIG_BLOCK, &stops, NULL))
		return -errno;
	return loop_watch(signal_fd);
}

static bool can_wait(int error)
{
	if (error)
		output_failure("failed", QPLINK_REASON_NO_RESOURCES, "cannot wait for events: %s",
			       strerror(-error));
	return !error;
}

bool loop_start(void)
{
	return can_wait(watch_signals());
}

void loop_let_signals_kill(bool allowed)
{
	sigprocmask(allowed ? SIG_UNBLOCK : SIG_BLOCK, &stops, NULL);
}

bool loop_was_interrupted(void)
{
	return was_interrupted;
}

bool loop_watch_library(struct qplink_context *context)
{
	const int fd = qplink_fd(context);

	return can_wait(fd < 0 ? fd : loop_watch(fd));
}

struct qplink_context *loop_open(uint32_t timeout_ms, uint32_t flags)
{
	const struct qplink_open_options options = { .size = sizeof(options),
						     .timeout_ms = timeout_ms,
						     .flags = flags };
	struct qplink_context *context;

	if (qplink_open(&options, &context)) {
		output_last_failure();
		return NULL;
	}
	if (loop_start() && loop_watch_library(context))
		return context;
	qplink_close(context);
	return NULL;
}

bool loop_take_ready(int fd)
{
	for (int i = 0; i < ready_count; i++) {
		if (ready[i].data.fd == fd) {
			ready[i] = ready[--ready_count];
			return true;
		}
	}
	return false;
}

enum wake loop_wait(int64_t deadline)
{
	struct signalfd_siginfo stop;
	int64_t timeout_ms = -1;
	bool late = false;

	if (deadline != NEVER) {
		int64_t left = deadline - clock_now();

		late = left <= 0;
		timeout_ms = late ? 0 : MIN(INT_MAX, (left + NS_PER_MS - 1) / NS_PER_MS);
	}
	output_flush();
	ready_count = epoll_wait(epoll_fd, ready, EVENTS_MAX, (int)timeout_ms);
	if (loop_take_ready(signal_fd) && read(signal_fd, &stop, sizeof(stop)) > 0) {
		was_interrupted = true;
		return WAKE_SIGNAL;
	}
	/* Not after a sleep, however long: the caller first looks at what came meanwhile. */
	return late ? WAKE_DEADLINE : WAKE_READY;
}
