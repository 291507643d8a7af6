// SPDX-License-Identifier: BSD-2-Clause
/* The tcp transport: one channel to each peer, which carries every handshake with it. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/acceptor.h"
#include "daemon/transport/native.h"
#include "daemon/transport/stream.h"
#include "proto/native.h"

/* Two channels that are greeted within this time, one from each side, have crossed. */
#define CROSSING_TIME SECOND

struct tcp {
	struct daemon *daemon;
	struct acceptor *acceptor;
	struct channel *strangers; /* opened by others and not greeted yet, oldest first */
	struct event *greeting_timer;
	struct tcp_counters counters;
};

struct channel {
	struct tcp *tcp;
	struct stream *stream;
	struct native *native;
	struct address remote; /* where its daemon listens, once that is known */
	uint64_t epoch;	       /* the peer's; 0 until it has greeted */
	bool dialled;
	bool asking;  /* our HELLO has not been answered */
	usec_t since; /* when it was opened, or greeted */
	struct channel *prev, *next;
};

static void leave_strangers(struct channel *channel)
{
	if (!channel->prev)
		return;
	DL_DELETE(channel->tcp->strangers, channel);
	channel->prev = NULL;
	channel->tcp->counters.greetings--;
}

static void detach(struct channel *channel)
{
	struct native *native = channel->native;

	leave_strangers(channel);
	channel->native = NULL;
	if (!native)
		return;
	if (native->channel == channel)
		native->channel = NULL;
	if (native->dialling == channel)
		native->dialling = NULL;
	if (native->mirror == channel)
		native->mirror = NULL;
}

/* Leaves the engine out of it. Takes NULL. */
static void channel_free(struct channel *channel)
{
	if (!channel)
		return;
	detach(channel);
	stream_close(channel->stream);
	channel->tcp->counters.channels--;
	free(channel);
}

/* @fault says why, for those who wait for a dial; with NULL they wait for the next one. */
static void channel_fail(struct channel *channel, const struct fault *fault)
{
	struct native *native = channel->native;
	const bool was_current = native && native->channel == channel;
	const bool was_dial = native && native->dialling == channel;

	channel_free(channel);
	if (was_current)
		engine_link_down(&native->peer->links[LINK_STREAM]);
	if (was_dial && fault)
		engine_greeting_failed(native->peer, fault);
}

static void drop_rubbish(struct channel *channel)
{
	struct fault fault;

	channel->tcp->counters.dropped++;
	log_info("dropping the channel with %s, which does not speak qplink's protocol",
		 address_text(&channel->remote).text);
	fault_set(&fault, QPLINK_REASON_PROTOCOL_ERROR,
		  "whatever listens on that port is not a qplinkd; check the port");
	channel_fail(channel, &fault);
}

static void channel_send(struct channel *channel, const struct msg *msg)
{
	uint8_t frame[NATIVE_FRAME_MAX];
	struct wire wire = wire_writer(frame, sizeof(frame));

	if (native_encode(&wire, msg))
		stream_write(channel->stream, frame, wire.at);
}

static void send_hello(struct channel *channel, const struct native *answering, bool is_answer)
{
	struct daemon *daemon = channel->tcp->daemon;
	struct hello hello = daemon->engine.self;

	hello.is_answer = is_answer;
	if (!is_answer || answering)
		ud_introduce(daemon, &channel->remote, answering, &hello);
	channel->asking |= !is_answer;
	channel_send(channel, &(struct msg){ .op = MSG_HELLO, .hello = &hello });
}

/*
 * A new channel replaces the old one, which may be dead without our knowing. Of two that have
 * crossed, both sides keep the one that the daemon with the lower epoch dialled.
 */
static bool loses_to(const struct channel *channel, const struct channel *current)
{
	const bool we_are_lower = channel->tcp->daemon->engine.self.epoch < channel->epoch;

	return current && current->epoch == channel->epoch &&
	       current->dialled != channel->dialled &&
	       channel->since < current->since + CROSSING_TIME && current->dialled == we_are_lower;
}

/* Finds a place for a channel that has just been greeted. False if it had to be closed. */
static bool install(struct channel *channel, struct native *native)
{
	struct daemon *daemon = channel->tcp->daemon;

	channel->since = daemon_now(daemon);
	if (channel->epoch == daemon->engine.self.epoch && !channel->dialled) {
		channel_free(native->mirror);
		native->mirror = channel;
	} else if (loses_to(channel, native->channel)) {
		/* If the winner is dead after all, this brings the reset that says so. */
		channel_send(native->channel, &(struct msg){ .op = MSG_PING });
		channel_free(channel);
		return false;
	} else {
		channel_free(native->channel);
		native->channel = channel;
		engine_link_up(&native->peer->links[LINK_STREAM]);
	}
	channel->native = native;
	return true;
}

static void refuse_hello(struct channel *channel, const struct fault *fault)
{
	if (fault->reason != QPLINK_REASON_NONE)
		log_warn("refusing %s: %s", address_text(&channel->remote).text, fault->text);
	/* With our range of versions, the other side can say what is wrong too. */
	if (fault->reason == QPLINK_REASON_VERSION_MISMATCH && !channel->dialled)
		send_hello(channel, NULL, true);
	channel_fail(channel, fault->reason != QPLINK_REASON_NONE ? fault : NULL);
}

static struct native *identify(struct channel *channel, const struct hello *hello,
			       struct fault *fault)
{
	struct engine *engine = &channel->tcp->daemon->engine;
	struct hello vouched = *hello;
	struct peer *peer;

	if (!contact_agree(&engine->self, hello, fault))
		return NULL;
	/* Only a dial of our own shows who lives at an address. */
	vouched.is_answer = channel->dialled;
	if (!channel->dialled)
		channel->remote.port = hello->id.port;
	/* The peer that we dialled for may turn out to be another, and be freed. */
	if (!channel->epoch)
		detach(channel);
	peer = engine_hello(engine, &channel->remote, &vouched, fault);
	if (peer && !native_of(peer))
		fault_no_memory(fault);
	return peer ? native_of(peer) : NULL;
}

/* Returns false if the channel is gone. */
static bool on_hello(struct channel *channel, const struct hello *hello)
{
	const struct address local = stream_local_address(channel->stream);
	const bool is_first = !channel->epoch;
	struct native *native;
	struct fault fault;

	if (!is_first && (hello->epoch != channel->epoch ||
			  memcmp(&hello->id, &channel->native->peer->id, sizeof(hello->id)) != 0)) {
		drop_rubbish(channel);
		return false;
	}
	native = identify(channel, hello, &fault);
	if (!native) {
		refuse_hello(channel, &fault);
		return false;
	}
	channel->epoch = hello->epoch;
	ud_meet(native, hello, &local);
	if (hello->is_answer)
		channel->asking = false;
	else
		send_hello(channel, native, true);
	return !is_first || install(channel, native);
}

/* Returns false if the channel is gone. */
static bool on_frame(struct channel *channel, struct wire *input)
{
	struct hello hello;
	struct msg msg;

	if (!native_decode(input, &msg, &hello)) {
		drop_rubbish(channel);
		return false;
	}
	if (msg.op == MSG_HELLO)
		return on_hello(channel, &hello);
	if (channel->epoch != channel->native->peer->contact.epoch) {
		channel_fail(channel, NULL);
		return false;
	}
	engine_receive(&channel->native->peer->links[LINK_STREAM], &msg);
	return true;
}

static size_t on_input(void *arg, const uint8_t *data, size_t size)
{
	struct wire input = wire_reader(data, size);
	struct channel *channel = arg;

	if (!channel->epoch && !native_may_greet(data, size)) {
		drop_rubbish(channel);
		return size;
	}
	for (;;) {
		const size_t frame = wire_frame_size(data + input.at, wire_left(&input));

		if (frame != SIZE_MAX && frame > NATIVE_FRAME_MAX) {
			drop_rubbish(channel);
			return size;
		}
		if (frame > wire_left(&input))
			return input.at;
		if (!on_frame(channel, &input))
			return size;
	}
}

static void on_connected(void *arg)
{
	send_hello(arg, NULL, false);
}

static void on_ended(void *arg, int error)
{
	struct channel *channel = arg;
	struct fault fault;

	log_debug("the channel with %s ended: %s", address_text(&channel->remote).text,
		  error ? strerror(error) : "closed");
	channel->tcp->counters.dropped += channel->prev != NULL;
	if (error == ECONNREFUSED)
		fault_set(
			&fault, QPLINK_REASON_NO_PEER_DAEMON,
			"the host refuses the connection; start qplinkd there, or check the port");
	else if (!error || error == ECONNRESET || error == EPIPE)
		fault_set(&fault, QPLINK_REASON_NO_PEER_DAEMON,
			  "the host hung up without a greeting; see the log of its qplinkd");
	else if (error == EMFILE || error == ENFILE || error == ENOMEM || error == ENOBUFS)
		fault_set(&fault, QPLINK_REASON_NO_RESOURCES, "qplinkd cannot dial: %s",
			  strerror(error));
	else
		fault_set(&fault, QPLINK_REASON_UNREACHABLE,
			  "%s; check the address, the routes and any firewall", strerror(error));
	/* Silence is for each caller's own deadline to judge. */
	channel_fail(channel, error == ETIMEDOUT ? NULL : &fault);
}

static const struct stream_ops stream_ops = {
	.connected = on_connected,
	.input = on_input,
	.ended = on_ended,
};

static struct channel *channel_new(struct tcp *tcp, const struct address *remote)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->tcp = tcp;
	channel->remote = *remote;
	channel->since = daemon_now(tcp->daemon);
	tcp->counters.channels++;
	return channel;
}

static void drop_stranger(struct tcp *tcp)
{
	tcp->counters.dropped++;
	channel_free(tcp->strangers);
}

static void on_greeting_timer(evutil_socket_t fd, short what, void *arg)
{
	struct tcp *tcp = arg;
	const usec_t timeout = tcp->daemon->settings->network.greeting_timeout;
	const usec_t now = daemon_now(tcp->daemon);

	while (tcp->strangers && tcp->strangers->since + timeout <= now)
		drop_stranger(tcp);
	if (tcp->strangers) {
		const struct timeval wait = to_timeval(tcp->strangers->since + timeout - now);

		evtimer_add(tcp->greeting_timer, &wait);
	}
}

/* A real daemon greets at once, so when there are too many strangers the oldest gives way. */
static void on_accept(void *arg, int fd, const struct address *from)
{
	struct tcp *tcp = arg;
	struct channel *channel = channel_new(tcp, from);

	if (!channel) {
		close(fd);
		return;
	}
	channel->stream = stream_adopt(tcp->daemon, fd, &stream_ops, channel);
	if (!channel->stream) {
		channel_free(channel);
		return;
	}
	while (tcp->strangers && tcp->counters.greetings >= tcp->daemon->settings->limits.greetings)
		drop_stranger(tcp);
	DL_APPEND(tcp->strangers, channel);
	tcp->counters.greetings++;
	if (!evtimer_pending(tcp->greeting_timer, NULL))
		on_greeting_timer(-1, 0, tcp);
}

static void dial(struct native *native)
{
	struct daemon *daemon = daemon_of(native->peer);
	struct channel *channel = channel_new(daemon->tcp, &native->peer->address);

	if (!channel)
		return;
	channel->dialled = true;
	channel->native = native;
	native->dialling = channel;
	channel->stream = stream_dial(daemon, &channel->remote, &stream_ops, channel);
	if (!channel->stream)
		channel_free(channel);
}

/* A daemon that is frozen says nothing, but its host still acknowledges what we write. */
static void listen_for_kernel(struct channel *channel)
{
	struct peer *peer = channel->native->peer;
	struct daemon *daemon = channel->tcp->daemon;
	const usec_t ago = stream_last_ack(channel->stream);
	const usec_t silence = daemon_now(daemon) - peer->contact.heard_at;

	/* The kernel's clock is coarse, so the margin keeps an old answer from counting twice. */
	if (ago < silence && silence - ago > daemon->settings->peers.timeout / 20)
		engine_peer_alive(peer, ago);
}

void tcp_greet(struct native *native)
{
	struct channel *channel = native->channel ?: native->dialling;

	if (!channel) {
		dial(native);
		return;
	}
	listen_for_kernel(channel);
	if (channel->asking)
		channel_send(channel, &(struct msg){ .op = MSG_PING });
	else if (channel->epoch)
		send_hello(channel, NULL, false);
}

void tcp_hang_up(struct peer *peer)
{
	channel_free(native_of(peer)->channel);
}

void tcp_forget(struct native *native)
{
	channel_free(native->channel);
	channel_free(native->dialling);
	channel_free(native->mirror);
}

const struct tcp_counters *tcp_counters(const struct daemon *daemon)
{
	return &daemon->tcp->counters;
}

static void tcp_send(struct link *link, const struct msg *msg)
{
	channel_send(native_of(link->peer)->channel, msg);
}

static int tcp_complete_address(struct daemon *daemon, struct address *peer, struct fault *fault)
{
	if (peer->kind != ADDRESS_IP)
		return fault_set(
			fault, QPLINK_REASON_INVALID,
			"tcp needs a host name or IP address; use ud for a fabric address");
	peer->port = peer->port ?: daemon->settings->network.port;
	return 0;
}

static struct link *tcp_reach(struct daemon *daemon, const struct connect_request *request,
			      const struct path *path, struct fault *fault)
{
	return native_reach(daemon, request->called, LINK_STREAM, fault);
}

static bool tcp_start(struct daemon *daemon)
{
	const struct settings *settings = daemon->settings;
	struct tcp *tcp = calloc(1, sizeof(*tcp));

	daemon->tcp = tcp;
	if (tcp) {
		tcp->daemon = daemon;
		tcp->greeting_timer = evtimer_new(daemon->base, on_greeting_timer, tcp);
		tcp->acceptor = acceptor_new_tcp(daemon->base, &settings->network.listen,
						 settings->network.port, on_accept, tcp);
	}
	if (tcp && tcp->greeting_timer && tcp->acceptor)
		return true;
	log_error("cannot listen on TCP port %u: %s; see network.port", settings->network.port,
		  errno == EADDRINUSE ? "another program has it" : strerror(errno));
	return false;
}

static void tcp_stop(struct daemon *daemon)
{
	struct tcp *tcp = daemon->tcp;

	if (!tcp)
		return;
	while (tcp->strangers)
		channel_free(tcp->strangers);
	acceptor_free(tcp->acceptor);
	event_discard(tcp->greeting_timer);
	free(tcp);
}

const struct transport tcp_transport = {
	.id = QPLINK_TRANSPORT_TCP,
	.max_data = QPLINK_DATA_MAX,
	.start = tcp_start,
	.stop = tcp_stop,
	.complete_address = tcp_complete_address,
	.reach = tcp_reach,
	.send = tcp_send,
};
