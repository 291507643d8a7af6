// SPDX-License-Identifier: BSD-2-Clause
/* Runs one TCP channel: its opening, the HELLOs that identify the peer, its frames and its end. */
#include "daemon/transport/native/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/codec/native.h"

/* If both daemons dial and the two channels are greeted within this time, they have crossed. */
#define CROSSING_TIME SECOND

static bool is_pending_dial(const struct channel *channel)
{
	return channel->remote && channel->dialled && !channel->epoch;
}

/* Takes the channel from its owner, which is tcp.ungreeted or a peer. */
static void detach(struct channel *channel)
{
	struct native *native = channel->native;
	struct native_peer *remote = channel->remote;

	if (channel->prev) {
		DL_DELETE(native->tcp.ungreeted, channel);
		channel->prev = NULL;
		native->tcp.ungreeted_count--;
		loop_timer_cancel(native->shared->loop, &channel->greeting_timer);
	}
	if (is_pending_dial(channel))
		LL_DELETE2(remote->dials, channel, next_dial);
	channel->remote = NULL;
	if (!remote)
		return;
	if (remote->channel == channel)
		remote->channel = NULL;
	if (remote->loopback == channel)
		remote->loopback = NULL;
}

void channel_free(struct channel *channel)
{
	if (!channel)
		return;
	detach(channel);
	stream_close(channel->stream);
	opening_release(&channel->opening);
	channel->native->tcp.channel_count--;
	explicit_bzero(&channel->session, sizeof(channel->session));
	free(channel);
}

/* The caller may be a daemon that is only slow, as when a job starts and all hosts dial at once. */
void channel_drop_ungreeted(struct channel *channel)
{
	channel->native->tcp.dropped++;
	opening_postpone(&channel->opening);
	channel_free(channel);
}

/*
 * Closes the channel and tells the engine. If it was a dial, the requests that wait for it fail
 * with @fault. With NULL they wait for the next dial instead.
 */
static void channel_fail(struct channel *channel, const struct fault *fault)
{
	struct native_peer *remote = channel->remote;
	const bool was_current = remote && remote->channel == channel;
	const bool was_dial = remote && is_pending_dial(channel);
	const struct address address = channel->address;

	channel_free(channel);
	if (was_current)
		engine_link_down(&remote->peer->links[LINK_STREAM]);
	if (was_dial && fault)
		engine_greeting_failed(remote->peer, &address, fault);
}

static bool is_allowed(const struct channel *channel)
{
	const struct security *security = channel->native->shared->security;

	return keyring_accepts(&security->keyring, &channel->opening.key) &&
	       !security_check_peer(security, &channel->address);
}

static bool has_lost_own_address(const struct channel *channel)
{
	return channel->own_address.kind &&
	       !devices_have_address(channel->native->shared->devices, channel->own_address.bytes);
}

/* An address that is not ours even now is in a VRF or the like, and can never be verified. */
static void note_own_address(struct channel *channel)
{
	const struct address local = stream_local_address(channel->stream);

	if (devices_have_address(channel->native->shared->devices, local.bytes))
		channel->own_address = local;
}

void channel_recheck(struct channel *channel)
{
	if (channel && (!is_allowed(channel) || has_lost_own_address(channel)))
		channel_fail(channel, NULL);
}

static void drop_malformed(struct channel *channel)
{
	struct fault fault;

	channel->native->tcp.dropped++;
	log_info("dropping the channel with %s, which does not speak qplink's protocol",
		 address_text(&channel->address).text);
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

/* A daemon that knows no PORTS skips it, so it need not wait for the peer's features. */
static void send_ports(struct channel *channel)
{
	uint8_t list[ANNOUNCED_PORTS_MAX * ANNOUNCED_PORT_SIZE];

	if (channel->native->shared->engine->self.features & PEER_FEATURE_CHECKS_PATHS)
		channel_send(channel,
			     &(struct msg){ .op = MSG_PORTS,
					    .data = ud_write_ports(channel->native, list) });
}

/* An answer names the service QP that @answering uses, or no QP if that is NULL. */
static void send_hello(struct channel *channel, const struct native_peer *answering, bool is_answer)
{
	const struct address local = stream_local_address(channel->stream);
	struct hello hello = channel->native->shared->engine->self;

	hello.is_answer = is_answer;
	/* If this is what the peer dialled, its requests can ask us to verify it. */
	if (is_answer)
		hello.called = channel->own_address;
	if (!is_answer || answering)
		ud_fill_hello(channel->native, &channel->address, &local, answering, &hello);
	channel->awaiting_answer |= !is_answer;
	channel_send(channel, &(struct msg){ .op = MSG_HELLO, .hello = &hello });
	send_ports(channel);
}

void channel_greet(struct channel *channel)
{
	send_hello(channel, NULL, false);
}

/*
 * A new channel replaces the old one, which may be dead without our knowing. Of two that have
 * crossed, both sides keep the one that the daemon with the lower epoch dialled.
 */
static bool is_crossed_duplicate(const struct channel *channel, const struct channel *current)
{
	const bool we_are_lower = channel->native->shared->engine->self.epoch < channel->epoch;

	return current && current->epoch == channel->epoch &&
	       current->dialled != channel->dialled &&
	       channel->greeted_at < current->greeted_at + CROSSING_TIME &&
	       current->dialled == we_are_lower;
}

/* Gives a channel that has just been greeted to its peer. Returns false if it had to be closed. */
static bool install(struct channel *channel, struct native_peer *remote)
{
	const struct transports *shared = channel->native->shared;

	channel->greeted_at = loop_now(shared->loop);
	if (channel->epoch == shared->engine->self.epoch && !channel->dialled) {
		channel_free(remote->loopback);
		remote->loopback = channel;
	} else if (is_crossed_duplicate(channel, remote->channel)) {
		/* If the channel that we keep is dead after all, this draws the TCP reset. */
		channel_send(remote->channel, &(struct msg){ .op = MSG_PING });
		channel_free(channel);
		return false;
	} else {
		channel_free(remote->channel);
		remote->channel = channel;
		engine_link_up(&remote->peer->links[LINK_STREAM]);
	}
	channel->remote = remote;
	if (channel->opening.key.id && remote->channel == channel)
		ud_adopt_session(remote, &channel->session);
	return true;
}

static void refuse_hello(struct channel *channel, const struct fault *fault)
{
	if (fault->reason != QPLINK_REASON_NONE)
		log_warn("refusing %s: %s", address_text(&channel->address).text, fault->text);
	/* With our range of versions, the other side can say what is wrong too. */
	if (fault->reason == QPLINK_REASON_VERSION_MISMATCH && !channel->dialled)
		send_hello(channel, NULL, true);
	channel_fail(channel, fault->reason != QPLINK_REASON_NONE ? fault : NULL);
}

/*
 * Someone without the key may have greeted in this host's name, with a start time in the future.
 * That must not make the real host's authenticated HELLO look outdated.
 */
static void forget_unauthenticated_start(struct engine *engine, const struct hello *hello)
{
	struct peer *peer = engine_peer_by_id(engine, &hello->id);

	if (peer && transport_peer_of(peer) && !peer_is_authenticated(peer))
		peer->contact.started = 0;
}

static bool export_session(struct channel *channel, const struct hello *hello)
{
	enum session_role role = channel->dialled ? SESSION_DIALLER : SESSION_ACCEPTOR;

	if (hello->epoch == channel->native->shared->engine->self.epoch)
		role = SESSION_LOOPBACK;
	return session_export(&channel->session, stream_tls(channel->stream), &channel->opening.key,
			      role);
}

/* Gives the HELLO to the engine. Returns who sent it, or NULL with a fault. */
static struct native_peer *identify(struct channel *channel, const struct hello *hello,
				    struct fault *fault)
{
	struct engine *engine = channel->native->shared->engine;
	struct hello checked = *hello;
	struct native_peer *remote;
	struct peer *peer;

	if (!contact_agree(&engine->self, hello, fault))
		return NULL;
	if (channel->opening.key.id && !channel->epoch) {
		if (!export_session(channel, hello)) {
			fault_no_memory(fault);
			return NULL;
		}
		forget_unauthenticated_start(engine, hello);
	}
	/* Only a dial of our own proves who has an address, whatever the HELLO says. */
	checked.is_answer = channel->dialled;
	if (channel->epoch && !hello->is_answer)
		checked.called = channel->confirmed;
	channel->confirmed = checked.called;
	if (!channel->dialled)
		channel->address.port = hello->id.port;
	/* The peer that we dialled for may turn out to be another, and be freed. */
	if (!channel->epoch)
		detach(channel);
	peer = engine_hello(engine, &channel->address, &checked, fault);
	if (!peer)
		return NULL;
	remote = native_peer_get(channel->native, peer);
	if (!remote)
		fault_no_memory(fault);
	return remote;
}

/* Returns false if the channel is gone. */
static bool on_hello(struct channel *channel, const struct hello *hello)
{
	const struct address local = stream_local_address(channel->stream);
	const bool is_first = !channel->epoch;
	struct native_peer *remote;
	struct fault fault;
	bool has_path;

	if (!is_first && (hello->epoch != channel->epoch ||
			  memcmp(&hello->id, &channel->remote->peer->id, sizeof(hello->id)) != 0)) {
		drop_malformed(channel);
		return false;
	}
	/* The keys or the settings may have changed since it was opened. */
	if (!is_allowed(channel)) {
		if (!channel->dialled)
			opening_postpone(&channel->opening);
		channel_fail(channel, NULL);
		return false;
	}
	remote = identify(channel, hello, &fault);
	if (!remote) {
		refuse_hello(channel, &fault);
		return false;
	}
	native_peer_refund(remote);
	channel->epoch = hello->epoch;
	if (!is_first)
		sessions_prefer(&remote->sessions, &channel->session);
	has_path = ud_link_from_hello(remote, hello, &local);
	if (hello->is_answer) {
		channel->awaiting_answer = false;
	} else {
		/* Naming a service QP that cannot answer the peer's would leave it waiting. */
		send_hello(channel, has_path || !hello->service_qpn ? remote : NULL, true);
	}
	return !is_first || install(channel, remote);
}

/* Returns false if the channel is gone. */
static bool on_frame(struct channel *channel, struct wire *input)
{
	struct hello hello;
	struct msg msg;

	if (!native_decode(input, &msg, &hello)) {
		drop_malformed(channel);
		return false;
	}
	if (msg.op == MSG_HELLO)
		return on_hello(channel, &hello);
	/* The peer has restarted since, and this channel belongs to its previous run. */
	if (channel->epoch != channel->remote->peer->contact.epoch) {
		channel_fail(channel, NULL);
		return false;
	}
	engine_receive(&channel->remote->peer->links[LINK_STREAM], &msg);
	return true;
}

static void try_other_key(struct channel *channel)
{
	struct native_peer *remote = channel->remote;
	const struct address address = channel->address;

	channel_free(channel);
	if (remote)
		channel_dial(remote, &address, 1);
}

/* The peer has asked us to dial later. Its requests go on waiting, and the engine dials again. */
static void try_later(struct channel *channel)
{
	if (channel->remote)
		engine_peer_alive(channel->remote->peer, 0);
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
	case OPENING_MALFORMED:
		drop_malformed(channel);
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
			drop_malformed(channel);
		return size;
	}
	for (;;) {
		const size_t frame = wire_frame_size(data + input.at, wire_left(&input));

		if (frame != SIZE_MAX && frame > NATIVE_FRAME_MAX) {
			drop_malformed(channel);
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
	const enum refusal_kind refusal =
		security_check_peer(channel->native->shared->security, &channel->address);
	struct opening *opening = &channel->opening;
	enum opening_result result;
	struct fault fault;

	note_own_address(channel);
	if (refusal)
		result = opening_refuse(opening, refusal, NULL, &fault);
	else
		result = opening_begin(opening, channel->key_index, &fault);
	if (follow_opening(channel, result, &fault))
		channel_greet(channel);
}

static void on_drained(void *arg)
{
	const struct channel *channel = arg;

	if (channel->remote && channel->remote->channel == channel)
		engine_link_drained(&channel->remote->peer->links[LINK_STREAM]);
}

static void on_ended(void *arg, int error)
{
	struct channel *channel = arg;
	struct fault fault;

	log_debug("the channel with %s ended: %s", address_text(&channel->address).text,
		  error ? strerror(error) : "closed");
	channel->native->tcp.dropped += channel->prev != NULL;
	if (error == EBADMSG) {
		channel->native->shared->security->counters[INCIDENT_RECORD_ALTERED]++;
		log_warn("dropping the channel with %s: something on the way has altered its bytes",
			 address_text(&channel->address).text);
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
	/* A dial that times out fails no request, since each has its own deadline. */
	channel_fail(channel, error == ETIMEDOUT ? NULL : &fault);
}

static const struct stream_ops stream_ops = {
	.connected = on_connected,
	.input = on_input,
	.drained = on_drained,
	.ended = on_ended,
};

static void on_greeting_timeout(struct loop_timer *timer)
{
	channel_drop_ungreeted(container_of(timer, struct channel, greeting_timer));
}

static struct channel *channel_new(struct native *native, const struct address *address)
{
	struct channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return NULL;
	channel->native = native;
	channel->address = *address;
	channel->opening.security = native->shared->security;
	channel->opening.address = &channel->address;
	loop_timer_init(&channel->greeting_timer, on_greeting_timeout);
	native->tcp.channel_count++;
	return channel;
}

void channel_accept(struct native *native, int fd, const struct address *from)
{
	struct transports *shared = native->shared;
	const enum refusal_kind refusal = security_check_peer(shared->security, from);
	struct channel *channel = channel_new(native, from);
	struct fault fault;

	if (!channel) {
		close(fd);
		return;
	}
	channel->stream = stream_adopt(&shared->streams, fd, &stream_ops, channel);
	channel->opening.stream = channel->stream;
	if (channel->stream && refusal)
		opening_refuse(&channel->opening, refusal, NULL, &fault);
	if (!channel->stream || refusal) {
		channel_free(channel);
		return;
	}
	note_own_address(channel);
	DL_APPEND(native->tcp.ungreeted, channel);
	native->tcp.ungreeted_count++;
	loop_timer_start(shared->loop, &channel->greeting_timer,
			 shared->settings->network.greeting_timeout);
}

/* A peer that called us, or that was claimed after a restart, may be in a VRF too. */
static struct dial_origin origin_towards(const struct native_peer *remote,
					 const struct address *address)
{
	const struct path_view view = transports_path_view(remote->native->shared);
	struct fault ignored;
	struct path path;

	if (address_equal(&remote->origin_is_for, address))
		return remote->origin;
	if (path_for_caller(&view, address, &(struct path_constraints){ 0 }, &path, &ignored))
		return (struct dial_origin){ 0 };
	return path.origin;
}

void channel_dial(struct native_peer *remote, const struct address *address, uint8_t key_index)
{
	struct streams *streams = &remote->native->shared->streams;
	struct channel *channel = channel_new(remote->native, address);
	const struct dial_origin origin = origin_towards(remote, address);

	if (!channel)
		return;
	channel->dialled = channel->opening.dialled = true;
	channel->key_index = key_index;
	channel->remote = remote;
	LL_PREPEND2(remote->dials, channel, next_dial);
	channel->stream = stream_dial(streams, &channel->address, &origin, &stream_ops, channel);
	channel->opening.stream = channel->stream;
	if (!channel->stream)
		channel_free(channel);
}
