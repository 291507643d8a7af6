// SPDX-License-Identifier: BSD-2-Clause
/* A daemon's life, and the glue between its engine and the two networks. */
#include <stdlib.h>

#include "test/sim/sim.h"

void trace_message(const struct host *host, const char *verb, const struct peer *peer,
		   const struct msg *msg)
{
	static const char *const names[] = {
		[MSG_HELLO] = "HELLO",	   [MSG_PING] = "PING",	  [MSG_PONG] = "PONG",
		[MSG_GOODBYE] = "GOODBYE", [MSG_REQ] = "REQ",	  [MSG_REP] = "REP",
		[MSG_RTU] = "RTU",	   [MSG_REJ] = "REJ",	  [MSG_DREQ] = "DREQ",
		[MSG_DREP] = "DREP",	   [MSG_WAIT] = "WAIT",	  [MSG_SYNC] = "SYNC",
		[MSG_SYNCED] = "SYNCED",   [MSG_PORTS] = "PORTS", [MSG_NOT_HERE] = "NOT_HERE",
		[MSG_OFFER] = "OFFER",
	};

	TRACE(host, "%s h%u: %s %04x>%04x %s", verb, host_behind(peer)->index, names[msg->op],
	      (uint16_t)msg->src.serial, (uint16_t)msg->dst.serial,
	      msg->reason ? reason_name(msg->reason) : "");
}

struct route *route_of(struct peer *peer)
{
	struct route *route = peer->user;

	if (!route) {
		peer->user = route = allocate(sizeof(*route));
		route->peer = peer;
	}
	return route;
}

static usec_t now(struct engine *engine)
{
	return world.now;
}

static void send_message(struct peer_link *link, const struct msg *msg)
{
	struct peer *peer = link->peer;

	trace_message(host_of(peer), link->kind == LINK_STREAM ? "tcp to" : "ud to", peer, msg);
	check_sent(host_of(peer), msg);
	totals.messages++;
	totals.offers += msg->op == MSG_OFFER;
	if (link->kind == LINK_STREAM) {
		stream_send(route_of(peer)->channel, msg);
		link->full |= stream_is_full(route_of(peer)->channel);
	} else {
		fabric_send(peer, msg);
	}
}

static void greet(struct peer *peer, const struct address *address)
{
	TRACE(host_of(peer), "greets h%u at %s", host_behind(peer)->index,
	      address_text(address).text);
	if (address->kind == ADDRESS_IP)
		stream_greet(peer, address);
	else
		fabric_greet(host_of(peer), address, 0);
}

static bool has_address(struct engine *engine, const uint8_t ip[GID_SIZE])
{
	struct address address = { .kind = ADDRESS_IP };

	memcpy(address.bytes, ip, GID_SIZE);
	return &host_at(&address)->engine == engine;
}

static enum path_standing path_standing(const struct peer_path *path,
					const struct announced_port *port)
{
	return PATH_CAN_BE_CHECKED;
}

static void path_changed(struct peer_path *path, enum qplink_path_state before)
{
	TRACE(host_of(path->peer), "rail %u to h%u is %s%s", path->ends.local_port,
	      host_behind(path->peer)->index, path_state_name(path->trial.state),
	      trial_is_in_doubt(&path->trial) ? ", in doubt" : "");
	if (path->trial.state != before)
		check_path_state(path);
	fabric_follow_paths(path->peer);
}

static void hang_up(struct peer *peer)
{
	stream_close(route_of(peer)->channel);
}

static void peer_freed(struct peer *peer)
{
	struct route *route = peer->user;

	TRACE(host_of(peer), "frees h%u at %s", host_behind(peer)->index,
	      address_text(&peer->address).text);
	if (peer->contact.epoch)
		host_of(peer)->peers_freed++;
	if (!route)
		return;
	fabric_flush(route);
	stream_forget(peer);
	free(route);
}

struct hello daemon_hello(const struct host *host, const struct address *called, bool is_answer)
{
	struct hello hello = host->engine.self;

	totals.messages++;
	hello.called = *called;
	hello.is_answer = is_answer;
	return hello;
}

struct peer *daemon_meet(struct host *host, const struct address *from, const struct hello *hello)
{
	struct address fabric = { .kind = ADDRESS_GID, .qpn = hello->service_qpn };
	struct fault fault;
	struct peer *peer;
	struct route *route;

	TRACE(host, "HELLO from h%u at %s: epoch %04x, generation %u%s",
	      (uint32_t)hello->hardware - 1, address_text(from).text, (uint16_t)hello->epoch,
	      hello->generation, hello->is_answer ? ", an answer" : "");
	peer = engine_hello(&host->engine, from, hello, &fault);
	daemon_wake(host);
	if (!peer) {
		CHECK("only outdated greetings are refused", fault.reason == QPLINK_REASON_NONE);
		return NULL;
	}
	route = route_of(peer);
	memcpy(fabric.bytes, hello->fabric.gid, GID_SIZE);
	if (address_is_fabric(from) && (address_is_fabric(&peer->address) || !peer->knows_ports))
		engine_set_ports(peer,
				 &(struct announced_port){ hello->fabric, hello->service_qpn }, 1,
				 false);
	if (fabric_follow_paths(peer))
		return peer;
	if (!peer->links[LINK_DATAGRAM].up || !address_equal(&fabric, &route->fabric)) {
		route->fabric = fabric;
		engine_link_up(&peer->links[LINK_DATAGRAM]);
	}
	return peer;
}

void daemon_wake(struct host *host)
{
	if (host->daemon.life)
		timer_set(&world.wake_ups, &host->wake_up, world.now);
}

void daemon_run(struct host *host)
{
	if (host->daemon.stopped)
		return;
	timer_set(&world.wake_ups, &host->wake_up, engine_run(&host->engine));
	while (host->unflushed)
		fabric_flush(host->unflushed);
	if (world.after_step)
		world.after_step(host);
}

void daemon_start(struct host *host)
{
	static struct engine_ops ops;
	struct hello self = { .id.port = QPLINK_DEFAULT_PORT, .name = "host" };

	if (!host->up || host->daemon.life)
		return;
	ops = client_ops;
	ops.now = now;
	ops.send = send_message;
	ops.greet = greet;
	ops.has_address = has_address;
	ops.path_standing = path_standing;
	ops.send_check = fabric_check;
	ops.path_changed = path_changed;
	ops.hang_up = hang_up;
	ops.peer_freed = peer_freed;

	memcpy(self.id.boot, &host->index, sizeof(host->index));
	memcpy(self.id.boot + BOOT_NAMESPACE_SIZE, &host->boots, sizeof(host->boots));
	self.epoch = host->daemon.life = random_bits() | 1;
	self.started = world.now - host->power_changed_at;
	self.fabric = host->paths[FIRST_RAIL].address;
	self.hardware = host->index + 1;
	self.service_qpn = ++host->service_qpn;
	engine_init(&host->engine, &ops, &world.config, &self, random_bits());
	host->daemon_changed_at = world.now;
	TRACE(host, "daemon starts: epoch %04x", (uint16_t)self.epoch);
	for (size_t slot = 0; slot < PROCESSES_PER_HOST; slot++) {
		struct process *process = host->processes[slot];

		schedule(random_time(SECOND), &process->actor, app_reconnect, process);
	}
}

void daemon_kill(struct host *host)
{
	if (!host->daemon.life)
		return;
	TRACE(host, "daemon ends");
	totals.resent += host->engine.stats.resent;
	actor_end(&host->daemon);
	stream_close_all(host);
	engine_destroy(&host->engine);
	timer_set(&world.wake_ups, &host->wake_up, NEVER);
	host->daemon_changed_at = world.now;
}

void daemon_stop(struct host *host)
{
	if (host->daemon.life && !host->daemon.stopped)
		engine_goodbye(&host->engine);
	daemon_kill(host);
}
