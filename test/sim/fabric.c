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

	if (!host_reaches(host, target, FABRIC) || to->qpn != target->service_qpn)
		return;
	if (chance(weather->loss)) {
		host->dropped_at = target->dropped_at = world.now;
		return;
	}
	TRACE(host, "datagram %u leaves for h%u", (uint32_t)header.sequence, target->index);
	do {
		const usec_t limit =
			chance(weather->lateness) ? weather->late_delay : weather->delay;

		schedule_bytes(1 + random_below(limit), &target->daemon, arrive, host, bytes);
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
