// SPDX-License-Identifier: BSD-2-Clause
/* The two stories: a few hosts in every kind of trouble, and many hosts that all connect. */
#include <inttypes.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/sim/sim.h"

#define STORM (40 * SECOND)
#define CALM (90 * SECOND)
#define BURSTS 30

static struct host *any_host(void)
{
	return &world.hosts[random_below(world.host_count)];
}

static void start_daemon(struct event *event)
{
	daemon_start(event->subject);
}

static void boot(struct event *event)
{
	host_boot(event->subject);
	schedule(1 + random_time(20 * SECOND), NULL, start_daemon, event->subject);
}

static void thaw(struct event *event)
{
	struct host *host = event->subject;

	if (!host->daemon.stopped)
		return;
	TRACE(host, "daemon thaws");
	host->daemon_changed_at = world.now;
	actor_resume(&host->daemon);
	daemon_wake(host);
}

static void resume(struct event *event)
{
	actor_resume(event->subject);
}

static void rewire(struct host *host, uint64_t networks, bool cut_off)
{
	static const char *const names[] = { "first rail", "second rail", "control network" };

	for (enum network network = 0; network < NETWORKS; network++) {
		if (!(networks & 1U << network))
			continue;
		TRACE(host, "%s is %s", names[network], cut_off ? "cut" : "mended");
		host->cut_off[network] = cut_off;
		host->rewired_at[network] = world.now;
	}
}

static void mend(struct event *event)
{
	rewire(event->subject, event->value, false);
}

static void partition(struct host *host, usec_t duration)
{
	const uint64_t networks = 1 + random_below((1 << NETWORKS) - 1);

	rewire(host, networks, true);
	schedule(duration, NULL, mend, host)->value = networks;
}

static void break_stream(struct host *host, usec_t duration)
{
	stream_break_one(host);
}

static void restart_daemon(struct host *host, usec_t duration)
{
	(chance(50) ? daemon_kill : daemon_stop)(host);
	schedule(duration, NULL, start_daemon, host);
}

static void freeze_daemon(struct host *host, usec_t duration)
{
	TRACE(host, "daemon freezes");
	host->daemon.stopped = host->daemon.life != 0;
	schedule(duration, NULL, thaw, host);
}

/* No host boots faster than the fabric delivers. */
static void reboot_host(struct host *host, usec_t duration)
{
	host_power_off(host);
	schedule(duration + world.weather.late_delay, NULL, boot, host);
}

static void replace_process(struct host *host, usec_t duration)
{
	const size_t slot = random_below(PROCESSES_PER_HOST);

	process_kill(host->processes[slot]);
	process_start(host, slot);
}

static void stop_process(struct host *host, usec_t duration)
{
	struct actor *actor = &PICK(host->processes)->actor;

	TRACE(host, "a process is stopped");
	actor->stopped = true;
	schedule(duration, NULL, resume, actor);
}

static void move_address(struct event *event)
{
	struct host *host = any_host(), *before = world.holders[event->value];

	schedule(0, &before->daemon, stream_recheck, before);
	TRACE(host, "takes over floating address %" PRIu64, event->value);
	world.holders[event->value] = host;
	world.moved_at = world.now;
	totals.moves++;
}

static void strike(struct event *event)
{
	static void (*const faults[])(struct host * host, usec_t duration) = {
		partition,     partition,   break_stream,    restart_daemon, restart_daemon,
		freeze_daemon, reboot_host, replace_process, stop_process,
	};
	const usec_t duration = 1 + (chance(50) ? random_below(STORM) : random_time(STORM));
	struct host *host = chance(70) ? event->subject : any_host();

	if (host->up)
		PICK(faults)(host, duration);
}

static void call_back(struct event *event)
{
	struct attempt attempt;

	memcpy(&attempt, event->bytes, sizeof(attempt));
	jobs_call_with_key(labelled_process(event->subject, &attempt.label), attempt);
}

/* Both ends call at about the same time. */
static void cross_calls(const struct host *host, struct host *target, struct attempt attempt)
{
	attempt.label.key = random_bits() | 1;
	attempt.address = host_ip(target, 0);
	jobs_call_with_key(labelled_process(host, &attempt.label), attempt);
	attempt.address = host_ip(host, 0);
	schedule_bytes(random_time(4 * world.weather.delay + 4 * MILLISECOND), NULL, call_back,
		       target, (struct bytes){ (const uint8_t *)&attempt, sizeof(attempt) });
}

static void connect_once(struct event *event)
{
	const struct host *host = event->subject;
	struct host *target = &world.hosts[event->value];
	struct attempt attempt = { .timeout = 30 * SECOND };

	attempt.link = chance(60) ? LINK_DATAGRAM : LINK_STREAM;
	attempt.address = host_ip(target, chance(20));
	if (attempt.link == LINK_DATAGRAM && chance(world.weather.literal))
		attempt.address = host_fabric_address(target);
	if (chance(world.weather.floating))
		attempt.address = floating_address((uint32_t)random_below(FLOATING_ADDRESSES));
	if (chance(world.weather.mischief))
		attempt.timeout = 1 + random_time(attempt.timeout);
	if (world.seed % 4 != 1)
		app_connect(PICK(host->processes), attempt);
	else if (target == host || chance(50))
		jobs_connect_group(PICK(host->processes), attempt);
	else
		cross_calls(host, target, attempt);
}

/* Faults fall among the connects of a burst, where they can do the most harm. */
static void plan_burst(bool with_fault)
{
	const usec_t start = random_below(STORM);
	const usec_t spread = random_time(SECOND);
	struct host *host = any_host();
	const uint32_t target = any_host()->index;

	for (uint64_t count = 1 + random_below(12); count; count--)
		schedule(start + random_below(spread), NULL, connect_once, host)->value = target;
	if (!with_fault)
		return;
	if (world.weather.floating)
		schedule(start + random_time(5 * SECOND), NULL, move_address, NULL)->value =
			random_below(FLOATING_ADDRESSES);
	do
		schedule(start + random_time(SECOND), NULL, strike,
			 chance(50) ? host : &world.hosts[target]);
	while (chance(30));
}

static void choose_weather(void)
{
	static const uint32_t chances[] = { 0, 0, 2, 10, 30 }, literals[] = { 0, 0, 30, 100 };
	static const uint32_t faults[] = { 0, 2, 5, 10, BURSTS }, windows[] = { 256, 1024, 32768 };
	static const uint32_t backlogs[] = { 1, 4, UINT32_MAX, UINT32_MAX };
	static const usec_t delays[] = { 50, MILLISECOND, 40 * MILLISECOND };
	struct weather *weather = &world.weather;

	weather->loss = weather->storms_loss = PICK(chances);
	weather->duplication = PICK(chances);
	weather->lateness = PICK(chances);
	weather->delay = PICK(delays);
	weather->late_delay = weather->delay + random_time(SECOND);
	weather->mischief = chance(80) ? 10 : PICK(chances);
	weather->faults = PICK(faults);
	weather->literal = PICK(literals);
	weather->floating = PICK(literals);
	weather->backlog = PICK(backlogs);
	world.config.window = PICK(windows);
}

static void start_hosts(void)
{
	for (uint32_t i = 0; i < world.host_count; i++) {
		host_boot(&world.hosts[i]);
		daemon_start(&world.hosts[i]);
	}
	world_run(2 * SECOND);
}

static void close_everything(void)
{
	const struct timing *timing = &world.config.timing;

	for (uint32_t qpn = 1; qpn <= world.end_count; qpn++)
		app_close(end_by_qpn(qpn), QPLINK_REASON_CLOSED);
	world_run(2 * (timing->linger + timing->forget));
	check_nothing_left();
}

void run_chaos(uint64_t seed)
{
	world_begin(seed, 2 + (uint32_t)(seed % 4));
	world.after_step = check_host;
	choose_weather();
	start_hosts();
	for (uint32_t burst = 0; burst < BURSTS; burst++)
		plan_burst(burst < world.weather.faults);
	/* Every fault has been undone by then. */
	world_run(2 * STORM + 25 * SECOND);
	world.weather.loss = 0;
	world_run(CALM);
	check_agreement();
	close_everything();
	world_end();
}

/* What the engines hold: all that is freed with them, once the simulation's part is gone. */
static size_t engines_memory(void)
{
	size_t before;

	for (uint32_t i = 0; i < world.host_count; i++) {
		struct peer *peer;

		DL_FOREACH(world.hosts[i].engine.peers, peer) {
			free(peer->user);
			peer->user = NULL;
		}
	}
	before = mallinfo2().uordblks;
	for (uint32_t i = 0; i < world.host_count; i++)
		daemon_kill(&world.hosts[i]);
	return before - mallinfo2().uordblks;
}

static void connect_to_later_hosts(const struct host *host)
{
	for (uint32_t i = host->index + 1; i < world.host_count; i++)
		app_connect(host->processes[0],
			    (struct attempt){
				    .address = host_fabric_address(&world.hosts[i]),
				    .link = LINK_DATAGRAM,
				    .timeout = 30 * SECOND,
			    });
}

void run_all_to_all(uint64_t seed, uint32_t host_count)
{
	const uint64_t pairs = (uint64_t)host_count * (host_count - 1) / 2;

	world_begin(seed, host_count);
	world.weather.delay = 100;
	start_hosts();
	for (uint32_t i = 0; i < host_count; i++) {
		connect_to_later_hosts(&world.hosts[i]);
		world_run(MILLISECOND / 10);
	}
	world_run(SECOND);
	check_agreement();
	CHECK("every pair connects", totals.connected == pairs);
	printf("%u hosts, %" PRIu64 " connections\n", host_count, pairs);
	printf("%" PRIu64 " messages in %" PRIu64 " datagrams: %.2f a connection\n",
	       totals.messages, totals.datagrams, (double)totals.messages / (double)pairs);
	printf("%" PRIu64 " bytes of heap for a peer with its connection\n",
	       engines_memory() / (2 * pairs));
	world_end();
}
