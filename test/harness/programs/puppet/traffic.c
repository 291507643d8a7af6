// SPDX-License-Identifier: BSD-2-Clause
/* Background traffic: sweeps over the ready connections, with one checked round trip on each. */
#include "puppet.h"

#include <sys/timerfd.h>
#include <unistd.h>

#define WINDOW 32

static void sweep(struct watch *timer);

static struct {
	struct watch timer;
	long pause_ns;
	bool running;
	bool stopping;
	bool last_sweep;
	int reached; /* the id of the last connection that this sweep has visited */
	int waiting;
	int64_t sweeps;
	int64_t answered;
	int64_t unanswered;
} traffic = { .timer = { sweep, -1 } };

static void sweep_later(long ns)
{
	const struct itimerspec when = { .it_value = { ns / 1000000000, ns % 1000000000 + 1 } };

	timerfd_settime(traffic.timer.fd, 0, &when, NULL);
}

static void end_sweep(void)
{
	json_object *line;

	traffic.sweeps++;
	if (!traffic.last_sweep) {
		sweep_later(traffic.pause_ns);
		return;
	}
	line = line_new("traffic");
	put_number(line, "sweeps", traffic.sweeps);
	put_number(line, "answered", traffic.answered);
	put_number(line, "unanswered", traffic.unanswered);
	line_print(line);
	traffic.running = false;
}

static void advance(void)
{
	struct conn *conn;

	while (traffic.waiting < WINDOW && (conn = conn_after(traffic.reached))) {
		traffic.reached = conn->id;
		if (conn->ready) {
			conn->in_round = true;
			traffic.waiting++;
			send_message(conn, MESSAGE_PING);
		}
	}
	if (!traffic.waiting)
		end_sweep();
}

static void sweep(struct watch *timer)
{
	uint64_t expirations;

	if (read(timer->fd, &expirations, sizeof(expirations)) < 0)
		return;
	traffic.reached = -1;
	traffic.last_sweep = traffic.stopping;
	advance();
}

void traffic_round_over(struct conn *conn, bool answered)
{
	if (!conn->in_round)
		return;
	conn->in_round = false;
	traffic.waiting--;
	traffic.answered += answered;
	traffic.unanswered += !answered;
	advance();
}

/* With "stop", one more whole sweep is made, and a "traffic" line gives the counts. */
COMMAND(traffic)
{
	traffic.stopping = arg_number(call, "stop", 0);
	traffic.pause_ns = (long)arg_number(call, "pause_ms", 0) * 1000000;
	if (traffic.running)
		return 0;
	if (traffic.timer.fd < 0) {
		traffic.timer.fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
		watch_start(&traffic.timer);
	}
	traffic.running = true;
	traffic.sweeps = traffic.answered = traffic.unanswered = 0;
	sweep_later(0);
	return 0;
}
