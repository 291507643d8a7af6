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
	struct address local, remote;
	struct address confirmed; /* by the answer to our dial */
	struct peer *peer;
	bool open, full;
	usec_t greeted; /* when; 0: not yet */
	uint32_t boots;
	usec_t progress_at;
	struct segment *unsent;
	struct channel *prev, *next, *next_dial;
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

static bool is_pending_dial(const struct channel *channel)
{
	return channel->peer && !channel->greeted;
}

static void leave_peer(struct channel *channel)
{
	if (is_pending_dial(channel))
		LL_DELETE2(route_of(channel->peer)->dials, channel, next_dial);
	if (is_current(channel))
		route_of(channel->peer)->channel = NULL;
	channel->peer = NULL;
}

static void fail(struct channel *channel, enum qplink_reason reason)
{
	struct peer *peer = channel ? channel->peer : NULL;
	const bool was_current = peer && is_current(channel);
	const bool was_dial = peer && is_pending_dial(channel);
	const struct address address = peer ? channel->remote : (struct address){ 0 };
	struct fault fault;

	stream_close(channel);
	if (!peer)
		return;
	TRACE(host_of(peer), "channel to %s ends: %s", address_text(&address).text,
	      reason_name(reason));
	if (was_current)
		engine_link_down(&peer->links[LINK_STREAM]);
	fault_set(&fault, reason, "the dial failed");
	if (was_dial && reason)
		engine_greeting_failed(peer, &address, &fault);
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
	const struct hello hello = daemon_hello(
		channel->host, is_answer ? &channel->local : &(struct address){ 0 }, is_answer);
	uint8_t list[RAILS * ANNOUNCED_PORT_SIZE];
	struct wire wire = wire_writer(list, sizeof(list));

	for (enum network rail = 0; rail < RAILS; rail++) {
		struct announced_port port = host_port(channel->host, rail);

		wire_announced_port(&wire, &port);
	}
	stream_send(channel, &(struct msg){ .op = MSG_HELLO, .hello = &hello });
	stream_send(channel, &(struct msg){ .op = MSG_PORTS, .data = { list, wire.at } });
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
	if (channel->greeted && !hello->is_answer)
		vouched.called = channel->confirmed;
	channel->confirmed = vouched.called;
	/* The peer that was dialled may turn out to be another, and be freed. */
	leave_peer(channel);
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

/* A packet goes to whoever has its address now. A host without the socket answers with a reset. */
static bool is_misdelivered(struct channel *channel)
{
	struct channel *other = other_end(channel);

	if (!channel->pair->established)
		other->host = host_at(&channel->remote);
	return host_at(&channel->remote) != other->host;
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
	} else if (is_misdelivered(channel) &&
		   host_reaches(channel->host, host_at(&channel->remote), CONTROL)) {
		give_up(channel, on_closed);
	} else if (host_at(&channel->local) == channel->host &&
		   host_reaches(channel->host, host_at(&channel->remote), CONTROL)) {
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

void stream_greet(struct peer *peer, const struct address *address)
{
	struct route *route = route_of(peer);
	struct host *host = host_of(peer);
	const struct address source = host_ip(host, address->bytes[13] == 1);
	struct channel *channel = route->channel;
	struct socket_pair *pair;

	if (channel && address_equal(&channel->remote, address)) {
		send_hello(channel, false);
		return;
	}
	LL_FOREACH2(route->dials, channel, next_dial) {
		if (address_equal(&channel->remote, address)) {
			stream_send(channel, &(struct msg){ .op = MSG_PING });
			return;
		}
	}
	pair = allocate(sizeof(*pair));
	pair->number = ++totals.dials;
	pair->dialler = (struct channel){
		.pair = pair, .host = host, .local = source, .remote = *address, .peer = peer
	};
	pair->listener = (struct channel){
		.pair = pair, .host = host_at(address), .local = *address, .remote = source
	};
	LL_PREPEND2(route->dials, &pair->dialler, next_dial);
	open_end(&pair->dialler);
	send_hello(&pair->dialler, false);
}

void stream_close(struct channel *channel)
{
	if (!channel)
		return;
	leave_peer(channel);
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

void stream_recheck(struct event *event)
{
	struct host *host = event->subject;
	struct channel *channel, *next;

	DL_FOREACH_SAFE(host->channels, channel, next)
		if (host_at(&channel->local) != host)
			fail(channel, QPLINK_REASON_NONE);
	daemon_wake(host);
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
