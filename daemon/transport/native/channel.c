// SPDX-License-Identifier: BSD-2-Clause
/* One TCP channel, from its opening and its greeting to its end. */
#include "daemon/transport/native/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/codec/native.h"

/* Two channels that are greeted within this time, one from each side, have crossed. */
#define CROSSING_TIME SECOND

static void leave_strangers(struct channel *channel)
{
	struct tcp *tcp = channel->tcp;

	if (!channel->prev)
		return;
	DL_DELETE(tcp->strangers, channel);
	channel->prev = NULL;
	tcp->counters.greetings--;
	if (!tcp->strangers)
		evtimer_del(tcp->greeting_timer);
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

void channel_free(struct channel *channel)
{
	if (!channel)
		return;
	detach(channel);
	stream_close(channel->stream);
	opening_release(&channel->opening);
	channel->tcp->counters.channels--;
	explicit_bzero(&channel->session, sizeof(channel->session));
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

static bool is_acceptable(const struct channel *channel)
{
	const struct daemon *daemon = channel->tcp->daemon;

	return keyring_accepts(&daemon->security->keyring, &channel->opening.key) &&
	       !security_objection(daemon, &channel->remote);
}

void channel_review(struct channel *channel)
{
	if (channel && !is_acceptable(channel))
		channel_fail(channel, NULL);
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

void channel_send(struct channel *channel, const struct msg *msg)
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

void channel_greet(struct channel *channel)
{
	send_hello(channel, NULL, false);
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
	if (channel->opening.key.id && native->channel == channel)
		ud_adopt_session(native, &channel->session);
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

/* Whoever has used a host's name without the key must not make the real host look outdated. */
static void outrank_impostor(struct engine *engine, const struct hello *hello)
{
	struct peer *peer = engine_peer_by_id(engine, &hello->id);
	const struct remote *remote = peer ? peer->user : NULL;

	if (remote && !remote->authenticated)
		peer->contact.started = 0;
}

static bool export_session(struct channel *channel, const struct hello *hello)
{
	enum session_role role = channel->dialled ? SESSION_DIALLER : SESSION_ACCEPTOR;

	if (hello->epoch == channel->tcp->daemon->engine.self.epoch)
		role = SESSION_LOOPBACK;
	return session_export(&channel->session, stream_tls(channel->stream), &channel->opening.key,
			      role);
}

static struct native *identify(struct channel *channel, const struct hello *hello,
			       struct fault *fault)
{
	struct engine *engine = &channel->tcp->daemon->engine;
	struct hello vouched = *hello;
	struct peer *peer;

	if (!contact_agree(&engine->self, hello, fault))
		return NULL;
	if (channel->opening.key.id && !channel->epoch) {
		if (!export_session(channel, hello)) {
			fault_no_memory(fault);
			return NULL;
		}
		outrank_impostor(engine, hello);
	}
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
	bool has_path;

	if (!is_first && (hello->epoch != channel->epoch ||
			  memcmp(&hello->id, &channel->native->peer->id, sizeof(hello->id)) != 0)) {
		drop_rubbish(channel);
		return false;
	}
	/* The keys or the settings may have changed since it was opened. */
	if (!is_acceptable(channel)) {
		if (!channel->dialled)
			opening_postpone(&channel->opening);
		channel_fail(channel, NULL);
		return false;
	}
	native = identify(channel, hello, &fault);
	if (!native) {
		refuse_hello(channel, &fault);
		return false;
	}
	native_refund(native);
	channel->epoch = hello->epoch;
	if (!is_first)
		sessions_prefer(&native->sessions, &channel->session);
	has_path = ud_meet(native, hello, &local);
	if (hello->is_answer)
		channel->asking = false;
	else /* Naming a service QP that cannot answer the peer's would leave it waiting. */
		send_hello(channel, has_path || !hello->service_qpn ? native : NULL, true);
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

static void try_other_key(struct channel *channel)
{
	struct native *native = channel->native;

	channel_free(channel);
	if (native && !native->channel)
		channel_dial(native, 1);
}

/* Those who wait go on waiting, and the engine dials again. */
static void try_later(struct channel *channel)
{
	if (channel->native)
		engine_peer_alive(channel->native->peer, 0);
	channel_fail(channel, NULL);
}

/* Returns whether frames may follow. If not, the channel may be gone. */
static bool follow_opening(struct channel *channel, enum opening_result result,
			   const struct fault *fault)
{
	switch (result) {
	case OPENING_DONE:
		return true;
	case OPENING_UNFINISHED:
		break;
	case OPENING_REFUSED:
		channel_fail(channel, fault);
		break;
	case OPENING_FALLBACK:
		try_other_key(channel);
		break;
	case OPENING_POSTPONED:
		try_later(channel);
		break;
	case OPENING_RUBBISH:
		drop_rubbish(channel);
		break;
	}
	return false;
}

static size_t on_frames(struct channel *channel, const uint8_t *data, size_t size)
{
	struct wire input = wire_reader(data, size);

	if (!channel->epoch && !native_may_greet(data, size)) {
		if (opening_is_postponement(data, size))
			try_later(channel);
		else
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

static size_t on_input(void *arg, const uint8_t *data, size_t size)
{
	struct wire input = wire_reader(data, size);
	struct channel *channel = arg;
	struct fault fault;

	if (channel->opened)
		return on_frames(channel, data, size);
	if (!follow_opening(channel, opening_input(&channel->opening, &input, &fault), &fault))
		return input.at;
	channel->opened = true;
	if (!channel->opening.key.id)
		return on_frames(channel, data, size);
	if (channel->dialled)
		channel_greet(channel);
	return input.at;
}

/* A host that is no longer allowed is still dialled, since its answer shows that it is alive. */
static void on_connected(void *arg)
{
	struct channel *channel = arg;
	struct daemon *daemon = channel->tcp->daemon;
	const enum refusal_kind objection = security_objection(daemon, &channel->remote);
	struct opening *opening = &channel->opening;
	enum opening_result result;
	struct fault fault;

	if (objection)
		result = opening_refuse(opening, objection, NULL, &fault);
	else
		result = opening_begin(opening, channel->key_index, &fault);
	if (follow_opening(channel, result, &fault))
		channel_greet(channel);
}

static void on_drained(void *arg)
{
	const struct channel *channel = arg;

	if (channel->native && channel->native->channel == channel)
		engine_link_drained(&channel->native->peer->links[LINK_STREAM]);
}

static void on_ended(void *arg, int error)
{
	struct channel *channel = arg;
	struct fault fault;

	log_debug("the channel with %s ended: %s", address_text(&channel->remote).text,
		  error ? strerror(error) : "closed");
	channel->tcp->counters.dropped += channel->prev != NULL;
	if (error == EBADMSG) {
		channel->tcp->daemon->security->counters[INCIDENT_RECORD_ALTERED]++;
		log_warn("dropping the channel with %s: something on the way has altered its bytes",
			 address_text(&channel->remote).text);
	}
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
	.drained = on_drained,
	.ended = on_ended,
};

static struct channel *channel_new(struct tcp *tcp, const struct address *remote)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->tcp = tcp;
	channel->remote = *remote;
	channel->opening = (struct opening){ .daemon = tcp->daemon, .remote = &channel->remote };
	channel->since = daemon_now(tcp->daemon);
	tcp->counters.channels++;
	return channel;
}

struct channel *channel_accept(struct tcp *tcp, int fd, const struct address *from)
{
	const enum refusal_kind objection = security_objection(tcp->daemon, from);
	struct channel *channel = channel_new(tcp, from);
	struct fault fault;

	if (!channel) {
		close(fd);
		return NULL;
	}
	channel->stream = stream_adopt(tcp->daemon, fd, &stream_ops, channel);
	channel->opening.stream = channel->stream;
	if (channel->stream && !objection)
		return channel;
	if (channel->stream)
		opening_refuse(&channel->opening, objection, NULL, &fault);
	channel_free(channel);
	return NULL;
}

void channel_dial(struct native *native, uint8_t key_index)
{
	struct daemon *daemon = daemon_of(native->peer);
	struct channel *channel = channel_new(daemon->tcp, &native->peer->address);

	if (!channel)
		return;
	channel->dialled = channel->opening.dialled = true;
	channel->key_index = key_index;
	channel->native = native;
	native->dialling = channel;
	channel->stream = stream_dial(daemon, &channel->remote, &stream_ops, channel);
	channel->opening.stream = channel->stream;
	if (!channel->stream)
		channel_free(channel);
}
