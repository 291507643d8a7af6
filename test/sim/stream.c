// SPDX-License-Identifier: BSD-2-Clause
/* The control network: TCP as the kernels run it, and the daemons' channels on top. */
#include <stdlib.h>

#include "proto/codec/native.h"
#include "test/sim/sim.h"

#define RETRANSMISSION (200 * MILLISECOND)
#define DIAL_TIMEOUT (5 * SECOND)
#define CROSSING_TIME SECOND
#define STALL_TIMEOUT (15 * SECOND)

/* A frame, or without bytes the end of the stream. */
struct segment {
	struct segment *prev, *next;
	size_t size;
	uint8_t bytes[];
};

struct channel {
	struct socket_pair *pair;
	struct host *host;
	struct address remote;
	struct peer *peer;
	bool open, full;
	usec_t greeted; /* when; 0: not yet */
	uint32_t boots;
	usec_t progress_at;
	struct segment *unsent;
	struct channel *prev, *next;
};

struct socket_pair {
	struct channel dialler, listener;
	bool established, broken;
	uint64_t number;
	uint32_t references; /* open ends, and events under way */
};

static bool was_dialled(const struct channel *channel)
{
	return channel == &channel->pair->dialler;
}

static struct channel *other_end(struct channel *channel)
{
	struct socket_pair *pair = channel->pair;

	return channel == &pair->dialler ? &pair->listener : &pair->dialler;
}

static void release(struct socket_pair *pair)
{
	if (!--pair->references)
		free(pair);
}

/* Events for a daemon can be dropped unseen, so they name a channel by its number. */
static uint64_t number_of(const struct channel *channel)
{
	return channel->pair->number * 2 + was_dialled(channel);
}

static void tell_daemon(struct channel *channel, event_fn *run, struct bytes bytes)
{
	struct host *host = channel->host;

	if (channel->open)
		schedule_bytes(0, &host->daemon, run, host, bytes)->value = number_of(channel);
}

static struct channel *channel_of(const struct event *event)
{
	struct host *host = event->subject;
	struct channel *channel;

	daemon_wake(host);
	DL_FOREACH(host->channels, channel)
		if (number_of(channel) == event->value)
			break;
	return channel;
}

static void in_kernel(usec_t delay, event_fn *run, struct channel *channel)
{
	channel->pair->references++;
	schedule(1 + delay, NULL, run, channel);
}

static bool is_current(struct channel *channel)
{
	return channel->peer && route_of(channel->peer)->channel == channel;
}

static void fail(struct channel *channel, enum qplink_reason reason)
{
	struct peer *peer = channel && is_current(channel) ? channel->peer : NULL;
	const bool greeted = channel && channel->greeted;
	struct fault fault;

	stream_close(channel);
	if (!peer)
		return;
	TRACE(host_of(peer), "channel to h%u ends: %s", host_at(&peer->address)->index,
	      reason_name(reason));
	engine_link_down(&peer->links[LINK_STREAM]);
	fault_set(&fault, reason, "the dial failed");
	if (!greeted && reason)
		engine_greeting_failed(peer, &fault);
}

static void on_closed(struct event *event)
{
	fail(channel_of(event), QPLINK_REASON_NO_PEER_DAEMON);
}

/* Either a router says that there is no way, or nobody says anything. */
static void on_unanswered(struct event *event)
{
	fail(channel_of(event), chance(50) ? QPLINK_REASON_UNREACHABLE : QPLINK_REASON_NONE);
}

static void on_greeting_overdue(struct event *event)
{
	struct channel *channel = channel_of(event);

	if (channel && !channel->greeted)
		stream_close(channel);
}

static void on_drained(struct event *event)
{
	struct channel *channel = channel_of(event);

	if (channel && is_current(channel))
		engine_link_drained(&channel->peer->links[LINK_STREAM]);
}

static void on_acknowledged(struct event *event)
{
	struct channel *channel = channel_of(event);
	usec_t when;

	memcpy(&when, event->bytes, sizeof(when));
	if (channel && channel->peer)
		engine_peer_alive(channel->peer, world.now - when);
}

static void acknowledge(struct channel *channel)
{
	tell_daemon(channel, on_acknowledged,
		    (struct bytes){ (const uint8_t *)&world.now, sizeof(world.now) });
}

static void send_hello(struct channel *channel, bool is_answer)
{
	const struct hello hello = daemon_hello(channel->host, &channel->remote, is_answer);

	stream_send(channel, &(struct msg){ .op = MSG_HELLO, .hello = &hello });
}

/* Of two channels that have crossed, both daemons keep the one that the lower epoch dialled. */
static bool loses_to(const struct channel *channel, const struct channel *current)
{
	const struct peer *peer = channel->peer;

	return current && current->greeted && peer->links[LINK_STREAM].up &&
	       was_dialled(current) != was_dialled(channel) &&
	       world.now < current->greeted + CROSSING_TIME &&
	       was_dialled(current) == (peer->engine->self.epoch < peer->contact.epoch);
}

static void adopt(struct channel *channel, struct peer *peer)
{
	struct route *route = route_of(peer);

	channel->greeted = world.now;
	channel->peer = peer;
	/* A daemon that has dialled itself writes to one end and reads from the other. */
	if (!was_dialled(channel) && peer->contact.epoch == peer->engine->self.epoch)
		return;
	if (loses_to(channel, route->channel)) {
		/* The peer may have dialled because the channel that we keep is dead. */
		stream_send(route->channel, &(struct msg){ .op = MSG_PING });
		stream_close(channel);
		return;
	}
	stream_close(route->channel);
	route->channel = channel;
	engine_link_up(&peer->links[LINK_STREAM]);
}

static void take_greeting(struct channel *channel, const struct hello *hello)
{
	const bool was_current = is_current(channel);
	struct peer *before = channel->peer, *peer;
	struct hello vouched = *hello;

	/* Only a dial of our own shows who lives at an address. */
	vouched.is_answer = was_dialled(channel);
	/* The peer that was dialled may turn out to be another, and be freed. */
	if (was_current)
		route_of(before)->channel = NULL;
	channel->peer = NULL;
	peer = daemon_meet(channel->host, &channel->remote, &vouched);
	if (!peer) {
		if (was_current)
			engine_link_down(&before->links[LINK_STREAM]);
		stream_close(channel);
		return;
	}
	if (!hello->is_answer)
		send_hello(channel, true);
	if (channel->greeted && was_current && peer == before) {
		channel->peer = peer;
		route_of(peer)->channel = channel;
	} else {
		adopt(channel, peer);
	}
}

static void on_frame(struct event *event)
{
	struct channel *channel = channel_of(event);
	struct wire wire = wire_reader(event->bytes, event->size);
	struct hello hello;
	struct msg msg;

	if (!channel)
		return;
	CHECK("every frame decodes", native_decode(&wire, &msg, &hello) && !wire_left(&wire));
	if (msg.op == MSG_HELLO) {
		take_greeting(channel, &hello);
		return;
	}
	CHECK("a stream begins with a greeting", channel->greeted);
	trace_message(channel->host, "tcp from", channel->peer, &msg);
	engine_receive(&channel->peer->links[LINK_STREAM], &msg);
}

static void drop_unsent(struct channel *channel)
{
	struct segment *segment, *next;

	DL_FOREACH_SAFE(channel->unsent, segment, next)
		free(segment);
	channel->unsent = NULL;
}

static void give_up(struct channel *channel, event_fn *news)
{
	drop_unsent(channel);
	channel->pair->broken = true;
	tell_daemon(channel, news, (struct bytes){ 0 });
}

static void open_end(struct channel *channel)
{
	channel->open = true;
	channel->boots = channel->host->boots;
	channel->pair->references++;
	DL_PREPEND(channel->host->channels, channel);
}

static void establish(struct channel *channel)
{
	struct channel *listener = other_end(channel);

	if (!channel->open || !listener->host->daemon.life) {
		give_up(channel, on_closed);
		return;
	}
	channel->pair->established = true;
	open_end(listener);
	schedule(DIAL_TIMEOUT, &listener->host->daemon, on_greeting_overdue, listener->host)
		->value = number_of(listener);
	acknowledge(channel);
}

static void deliver(struct channel *channel)
{
	struct channel *receiver = other_end(channel);
	struct segment *segment = channel->unsent;

	if (channel->pair->broken || !receiver->open) {
		/* The reset must not overtake what the other end wrote before it closed. */
		if (receiver->unsent)
			drop_unsent(channel);
		else
			give_up(channel, on_closed);
		return;
	}
	DL_DELETE(channel->unsent, segment);
	tell_daemon(receiver, segment->size ? on_frame : on_closed,
		    (struct bytes){ segment->bytes, segment->size });
	free(segment);
	if (receiver->host->daemon.stopped)
		acknowledge(channel);
}

/* Runs for as long as the channel has something to send. */
static void pump(struct event *event)
{
	struct channel *channel = event->subject;
	struct socket_pair *pair = channel->pair;
	const usec_t patience = pair->established ? STALL_TIMEOUT : DIAL_TIMEOUT;
	usec_t delay = 0;

	if (!channel->host->up || channel->boots != channel->host->boots) {
		drop_unsent(channel);
	} else if (host_reaches(channel->host, other_end(channel)->host, CONTROL)) {
		channel->progress_at = world.now;
		(pair->established ? deliver : establish)(channel);
		if (chance(20))
			delay = random_below(world.weather.delay);
	} else if (world.now > channel->progress_at + patience) {
		give_up(channel, on_unanswered);
	} else {
		delay = RETRANSMISSION;
	}
	if (channel->unsent) {
		in_kernel(delay, pump, channel);
	} else if (channel->full) {
		channel->full = false;
		tell_daemon(channel, on_drained, (struct bytes){ 0 });
	}
	release(pair);
}

static void write_segment(struct channel *channel, const uint8_t *bytes, size_t size)
{
	struct segment *segment = allocate(sizeof(*segment) + size);

	segment->size = size;
	if (size)
		memcpy(segment->bytes, bytes, size);
	if (!channel->unsent) {
		channel->progress_at = world.now;
		in_kernel(random_below(world.weather.delay), pump, channel);
	}
	DL_APPEND(channel->unsent, segment);
}

void stream_send(struct channel *channel, const struct msg *msg)
{
	static uint8_t frame[NATIVE_FRAME_MAX];
	struct wire wire = wire_writer(frame, sizeof(frame));

	CHECK("a stream that is up has a channel", channel);
	CHECK("every message encodes", native_encode(&wire, msg));
	write_segment(channel, frame, wire.at);
}

bool stream_is_full(struct channel *channel)
{
	const struct segment *segment;
	uint32_t count;

	DL_COUNT(channel->unsent, segment, count);
	channel->full |= count >= world.weather.backlog;
	return channel->full;
}

void stream_greet(struct peer *peer)
{
	struct route *route = route_of(peer);
	struct host *host = host_of(peer);
	struct socket_pair *pair;

	if (route->channel) {
		send_hello(route->channel, false);
		return;
	}
	pair = allocate(sizeof(*pair));
	pair->number = ++totals.dials;
	pair->dialler = (struct channel){
		.pair = pair, .host = host, .remote = peer->address, .peer = peer
	};
	pair->listener = (struct channel){
		.pair = pair,
		.host = host_at(&peer->address),
		.remote = host_ip(host, peer->address.bytes[13]),
	};
	route->channel = &pair->dialler;
	open_end(route->channel);
	send_hello(route->channel, false);
}

void stream_close(struct channel *channel)
{
	if (!channel)
		return;
	if (is_current(channel))
		route_of(channel->peer)->channel = NULL;
	channel->peer = NULL;
	channel->open = false;
	DL_DELETE(channel->host->channels, channel);
	write_segment(channel, NULL, 0);
	release(channel->pair);
}

void stream_close_all(struct host *host)
{
	while (host->channels)
		stream_close(host->channels);
}

void stream_forget(struct peer *peer)
{
	struct channel *channel, *next;

	DL_FOREACH_SAFE(host_of(peer)->channels, channel, next)
		if (channel->peer == peer)
			stream_close(channel);
}

/* As a middlebox would: each end finds out when it next sends, and one is made to. */
void stream_break_one(struct host *host)
{
	struct channel *channel = host->channels;

	if (!channel || !channel->pair->established)
		return;
	TRACE(host, "channel to h%u breaks", other_end(channel)->host->index);
	channel->pair->broken = true;
	write_segment(channel, NULL, 0);
}
