// SPDX-License-Identifier: BSD-2-Clause
/* Applications of every temper, and the library's part in a restart of the daemon. */
#include "test/sim/sim.h"

static bool mischief(void)
{
	return chance(world.weather.mischief);
}

static usec_t dawdle(void)
{
	return random_time(mischief() ? 20 * SECOND : MILLISECOND);
}

static bool is_connected(const struct process *process)
{
	return process->epoch && process->epoch == process->host->daemon.life;
}

usec_t socket_delay(usec_t *last)
{
	const usec_t arrival = world.now + random_time(2 * MILLISECOND);

	*last = MAX(*last, arrival) + 1;
	return *last - world.now;
}

struct event *ask_with_bytes(struct process *process, event_fn *run, void *subject,
			     struct bytes bytes)
{
	if (!is_connected(process))
		return NULL;
	return schedule_bytes(socket_delay(&process->asked_at), &process->host->daemon, run,
			      subject, bytes);
}

static void ask(struct process *process, event_fn *run, void *subject, uint64_t value)
{
	struct event *event =
		ask_with_bytes(process, run, subject, (struct bytes){ (const uint8_t *)"", 0 });

	if (event)
		event->value = value;
}

static void later(usec_t delay, event_fn *run, struct end *end)
{
	schedule(delay, &end->process->actor, run, end);
}

static void finish(struct end *end, enum qplink_reason reason)
{
	if (end->state == END_OVER)
		return;
	TRACE(end->process->host, "qp %u is over: %s", end->qpn, reason_name(reason));
	end->state = END_OVER;
	end->reason = reason;
	totals.reasons[reason]++;
	jobs_end_changed(end);
}

void app_close(struct end *end, enum qplink_reason reason)
{
	if (end->state != END_OVER)
		ask(end->process, client_close, end, reason);
	finish(end, reason);
}

static void close_now(struct event *event)
{
	struct end *end = event->subject;

	/* This is how the library gives up one QP of a group. */
	app_close(end, end->group && chance(50) ? QPLINK_REASON_QP_FAILED : QPLINK_REASON_CLOSED);
}

struct end *end_new(struct attempt *attempt, enum side side, struct process *process)
{
	static const int16_t depths[] = { OPTION_UNSET, OPTION_UNSET, 0, 1, 3, 5, 16, 200, 1000 };
	struct end *end = allocate(sizeof(*end));

	end->attempt = attempt;
	end->side = side;
	end->process = process;
	end->epoch = process->epoch;
	end->rd_in = PICK(depths);
	end->rd_out = PICK(depths);
	LL_PREPEND(process->ends, end);
	qp_create(end);
	if (mischief())
		later(random_time(SECOND), close_now, end);
	return end;
}

bool app_can_connect(const struct process *process)
{
	return process->actor.life && !process->actor.stopped && is_connected(process);
}

struct end *app_connect(struct process *process, struct attempt attempt)
{
	struct attempt *kept;

	if (!app_can_connect(process))
		return NULL;
	kept = allocate(sizeof(*kept));
	*kept = attempt;
	kept->caller = end_new(kept, CALLER, process);
	kept->caller->label = attempt.label;
	totals.attempts++;
	ask(process, client_connect, kept->caller, 0);
	return kept->caller;
}

static void decide(struct event *event)
{
	struct end *end = event->subject;

	if (mischief())
		app_close(end, QPLINK_REASON_REJECTED);
	else if (end->state == END_PENDING)
		ask(end->process, client_accept, end, 0);
}

void app_decide(struct end *request)
{
	later(dawdle(), decide, request);
}

void app_request(struct event *event)
{
	struct end *end = event->subject;

	(label_is_empty(&end->label) ? app_decide : jobs_request)(end);
}

static void move(struct event *event)
{
	struct end *end = event->subject;
	struct qp_plan plan;

	if (end->state != END_PENDING)
		return;
	memcpy(&plan, event->bytes, sizeof(plan));
	if (qp_apply(end, &plan))
		ask(end->process, client_moved, end, 0);
	else
		app_close(end, QPLINK_REASON_QP_FAILED);
}

void app_move(struct event *event)
{
	schedule_bytes(dawdle() / 8, event->actor, move, event->subject,
		       (struct bytes){ event->bytes, event->size });
}

static void receive_data(struct event *event)
{
	struct end *end = event->subject;

	if (end->state == END_PENDING)
		ask(end->process, client_notify, end, 0);
}

void app_ready(struct event *event)
{
	struct end *end = event->subject;

	if (end->state != END_PENDING || event->value != end->process->host->daemon.life)
		return;
	end->state = END_READY;
	memcpy(&end->claim, event->bytes, sizeof(end->claim));
	if (end->side == CALLER) {
		totals.connected++;
		if (mischief())
			later(random_below(world.weather.delay), receive_data,
			      end_by_qpn(end->qp.dest_qpn));
	}
	control_start(end);
	jobs_end_changed(end);
	if (world.weather.mischief && chance(50))
		later(random_time(60 * SECOND), close_now, end);
}

/* Like READY, it may still have been in the buffers of a daemon that has gone. */
void app_ended(struct event *event)
{
	struct end *end = event->subject;

	if (event->value == end->process->host->daemon.life)
		finish(end, (enum qplink_reason)event->bytes[0]);
}

void app_reconnect(struct event *event)
{
	struct process *process = event->subject;
	struct end *end;

	if (is_connected(process))
		return;
	process->epoch = process->host->daemon.life;
	LL_FOREACH(process->ends, end)
		if (end->state == END_READY)
			ask(process, client_claim, end, 0);
	LL_FOREACH(process->ends, end)
		if (end->state != END_READY)
			finish(end, QPLINK_REASON_DAEMON_RESTARTED);
	ask(process, client_registered, process, 0);
}

void process_start(struct host *host, size_t slot)
{
	struct process *process = allocate(sizeof(*process));

	process->host = host;
	process->process.context = process->actor.life = random_bits() | 1;
	process->uid = 1000 + (uint32_t)slot;
	LL_PREPEND(world.processes, process);
	host->processes[slot] = process;
	schedule(0, &process->actor, app_reconnect, process);
}

void process_kill(struct process *process)
{
	struct host *host = process->host;
	struct end *end;

	TRACE(host, "a process dies");
	actor_end(&process->actor);
	LL_FOREACH(process->ends, end)
		end->state = END_OVER;
	/* The daemon watches the owners of its orphans too, connected or not. */
	process->epoch = host->daemon.life;
	ask(process, client_gone, process, 0);
}
