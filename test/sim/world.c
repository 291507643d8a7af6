// SPDX-License-Identifier: BSD-2-Clause
/* The virtual clock, the seeded dice, and the loop that makes things happen in order. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/sim/sim.h"
#include "test/sim/timing.h"

/* More steps than this at one instant mean that something spins. */
#define STEPS_AT_ONCE_MAX 1000000

struct world world;
struct totals totals;

/* SplitMix64. */
uint64_t random_bits(void)
{
	uint64_t bits = world.random += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

uint64_t random_below(uint64_t limit)
{
	return limit ? random_bits() % limit : 0;
}

bool chance(uint32_t percent)
{
	return random_below(100) < percent;
}

usec_t random_time(usec_t limit)
{
	return random_below(limit >> random_below(14));
}

void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	CHECK("the simulation has memory", memory);
	return memory;
}

void print_line(const struct host *host, const char *format, ...)
{
	va_list arguments;

	printf("%4" PRIu64 ".%06" PRIu64 " h%u ", world.now / SECOND, world.now % SECOND,
	       host->index);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
}

void check_failed(const char *name, const char *condition)
{
	printf("FAILED at %" PRIu64 " us: %s\n  %s\n  replay: %s --seed %" PRIu64 " --trace\n",
	       world.now, name, condition, program_invocation_name, world.seed);
	fflush(stdout);
	_exit(EXIT_FAILURE);
}

struct event *schedule_bytes(usec_t delay, struct actor *actor, event_fn *run, void *subject,
			     struct bytes bytes)
{
	struct event *event = allocate(sizeof(*event) + bytes.size);

	event->timer = TIMER_UNSET;
	event->run = run;
	event->actor = actor;
	event->life = actor ? actor->life : 0;
	event->subject = subject;
	event->size = bytes.size;
	if (bytes.size)
		memcpy(event->bytes, bytes.data, bytes.size);
	timer_set(&world.events, &event->timer, world.now + delay);
	return event;
}

struct event *schedule(usec_t delay, struct actor *actor, event_fn *run, void *subject)
{
	return schedule_bytes(delay, actor, run, subject, (struct bytes){ 0 });
}

static void dispatch(struct event *event)
{
	struct actor *actor = event->actor;
	const bool wanted = !actor || (actor->life && actor->life == event->life);

	if (wanted && actor && actor->stopped) {
		DL_APPEND(actor->waiting, event);
		return;
	}
	if (wanted)
		event->run(event);
	free(event);
}

void actor_resume(struct actor *actor)
{
	actor->stopped = false;
	while (actor->waiting) {
		struct event *event = actor->waiting;

		DL_DELETE(actor->waiting, event);
		dispatch(event);
	}
}

void actor_end(struct actor *actor)
{
	actor->life = 0;
	actor_resume(actor);
}

static void step(void)
{
	struct timer *timer = timer_take_due(&world.wake_ups, world.now);

	totals.steps++;
	if (timer)
		daemon_run(container_of(timer, struct host, wake_up));
	else
		dispatch(container_of(timer_take_due(&world.events, world.now), struct event,
				      timer));
}

bool world_run(usec_t duration)
{
	const usec_t until = world.now + duration;
	uint32_t steps_at_once = 0;

	for (;;) {
		const usec_t next = MIN(timer_next(&world.events), timer_next(&world.wake_ups));

		if (next > until) {
			world.now = until;
			return next != NEVER;
		}
		steps_at_once = next > world.now ? 0 : steps_at_once + 1;
		CHECK("time moves on", steps_at_once < STEPS_AT_ONCE_MAX);
		world.now = MAX(world.now, next);
		step();
	}
}

void world_begin(uint64_t seed, uint32_t host_count)
{
	const struct engine_config config = {
		.timing = timing,
		.window = 32768,
		.max_peers = 65536,
		.max_remembered = 65536,
	};

	world = (struct world){
		.seed = seed,
		.random = seed,
		.now = SECOND,
		.tracing = world.tracing,
		.config = config,
		.hosts = allocate(host_count * sizeof(struct host)),
		.host_count = host_count,
	};
	for (uint32_t i = 0; i < host_count; i++)
		host_build(&world.hosts[i], i);
	for (size_t i = 0; i < FLOATING_ADDRESSES; i++)
		world.holders[i] = &world.hosts[random_below(host_count)];
	world.crossed_at = allocate((size_t)host_count * host_count * RAILS * sizeof(usec_t));
}

void world_end(void)
{
	struct process *process, *next;

	for (uint32_t i = 0; i < world.host_count; i++)
		host_power_off(&world.hosts[i]);
	CHECK("nothing is left: events", !world_run(3600 * SECOND));
	for (uint32_t qpn = 1; qpn <= world.end_count; qpn++) {
		struct end *end = end_by_qpn(qpn);

		if (end->side == CALLER)
			free(end->attempt);
		mailbox_clear(&end->mailbox);
		free(end);
	}
	LL_FOREACH_SAFE(world.processes, process, next)
		free(process);
	jobs_free();
	free(world.crossed_at);
	free(world.ends);
	free(world.hosts);
}
