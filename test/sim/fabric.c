// SPDX-License-Identifier: BSD-2-Clause
/* The fabric, which drops, repeats, delays and reorders datagrams, and the service QPs on it. */
#include <stdlib.h>

#include "proto/codec/native.h"
#include "test/sim/sim.h"

static void take_greeting(struct host *host, const struct host *sender, const struct hello *hello)
{
	struct address from = host_fabric_address(sender);

	from.qpn = hello->service_qpn;
	if (daemon_meet(host, &from, hello) && !hello->is_answer)
		fabric_greet(host, &from, hello->epoch);
}

usec_t *crossed_at(const struct host *from, const struct host *to, enum network rail)
{
	return &world.crossed_at[((size_t)from->index * world.host_count + to->index) * RAILS +
				 rail];
}

static void take_check(struct host *host, const struct host *sender, uint32_t qpn,
		       struct received_datagram *arrival)
{
	struct msg msg;

	native_decode(&arrival->frames, &msg, &arrival->hello);
	*crossed_at(sender, host, rail_of(msg.check.to.gid)) = world.now;
	engine_receive_check(arrival->peer, rail_of(msg.check.to.gid), qpn, &msg);
}

static void arrive(struct event *event)
{
	struct host *host = container_of(event->actor, struct host, daemon);
	const struct host *sender = event->subject;
	struct received_datagram arrival;
	const enum datagram_verdict verdict =
		datagram_open(&host->engine, event->bytes, event->size, &arrival);

	TRACE(host, "datagram %u from h%u%s", (uint32_t)arrival.header.sequence, sender->index,
	      verdict ? " is stale" : "");
	if (verdict != DATAGRAM_GOOD)
		CHECK("every datagram decodes", verdict == DATAGRAM_STALE);
	else if (!arrival.peer)
		take_greeting(host, sender, &arrival.hello);
	else if (arrival.op == MSG_CHECK)
		take_check(host, sender, (uint32_t)event->value, &arrival);
	else if (arrival.peer->links[LINK_DATAGRAM].up)
		datagram_deliver(&arrival);
	daemon_wake(host);
}

static void transmit(struct host *host, const struct address *to, uint64_t epoch,
		     struct datagram *datagram)
{
	const struct weather *weather = &world.weather;
	const struct datagram_header header = {
		.version = NATIVE_VERSION_MAX,
		.src_epoch = host->engine.self.epoch,
		.dst_epoch = epoch,
		.sequence = ++totals.datagrams,
	};
	const struct bytes bytes = { datagram->bytes, datagram_seal(datagram, &header) };
	struct host *target = host_at(to);

	if (!host_reaches(host, target, rail_of(to->bytes)) || to->qpn != target->service_qpn)
		return;
	if (chance(weather->loss)) {
		host->dropped_at = target->dropped_at = world.now;
		return;
	}
	TRACE(host, "datagram %u leaves for h%u", (uint32_t)header.sequence, target->index);
	do {
		const usec_t limit =
			chance(weather->lateness) ? weather->late_delay : weather->delay;

		schedule_bytes(1 + random_below(limit), &target->daemon, arrive, host, bytes)
			->value = host->service_qpn;
	} while (chance(weather->duplication));
}

void fabric_greet(struct host *host, const struct address *to, uint64_t asker_epoch)
{
	const struct hello hello = daemon_hello(host, to, asker_epoch != 0);
	struct datagram datagram = { 0 };

	CHECK("a greeting fits a datagram",
	      datagram_add(&datagram, &(struct msg){ .op = MSG_HELLO, .hello = &hello }));
	transmit(host, to, asker_epoch, &datagram);
}

static struct address far_end(const struct peer_path *path)
{
	struct address address = { .kind = ADDRESS_GID, .qpn = path->service_qpn };

	memcpy(address.bytes, path->ends.remote.gid, GID_SIZE);
	return address;
}

void fabric_check(const struct peer_path *path, const struct msg *msg)
{
	const struct address to = far_end(path);
	struct datagram datagram = { 0 };

	totals.messages++;
	CHECK("a message fits a datagram", datagram_add(&datagram, msg));
	transmit(host_of(path->peer), &to, path->peer->contact.epoch, &datagram);
}

bool fabric_follow_paths(struct peer *peer)
{
	struct route *route = route_of(peer);
	const struct peer_path *path;
	struct address chosen = { 0 };

	DL_FOREACH(peer->paths, path) {
		const struct address far = far_end(path);

		if (peer->knows_ports && trial_is_usable(&path->trial) &&
		    (!chosen.kind || address_equal(&far, &route->fabric)))
			chosen = far;
	}
	if (chosen.kind &&
	    (!peer->links[LINK_DATAGRAM].up || !address_equal(&chosen, &route->fabric))) {
		route->fabric = chosen;
		engine_link_up(&peer->links[LINK_DATAGRAM]);
	}
	return chosen.kind;
}

void fabric_flush(struct route *route)
{
	struct host *host = host_of(route->peer);

	if (!route->datagram)
		return;
	transmit(host, &route->fabric, route->peer->contact.epoch, route->datagram);
	DL_DELETE(host->unflushed, route);
	free(route->datagram);
	route->datagram = NULL;
}

void fabric_send(struct peer *peer, const struct msg *msg)
{
	struct route *route = route_of(peer);

	if (route->datagram && datagram_add(route->datagram, msg))
		return;
	fabric_flush(route);
	route->datagram = allocate(sizeof(*route->datagram));
	DL_APPEND(host_of(peer)->unflushed, route);
	CHECK("a message fits a datagram", datagram_add(route->datagram, msg));
}
