// SPDX-License-Identifier: BSD-2-Clause
/* The tcp transport: one channel to each peer, which carries every handshake with it. */
#include <assert.h>
#include <errno.h>

#include "daemon/base/acceptor.h"
#include "daemon/transport/native/channel.h"

static struct native *native_of(struct transport *transport)
{
	return container_of(transport, struct native, tcp.transport);
}

/*
 * Past limits.greetings, the oldest channel that has not shown the cluster key is dropped. So
 * callers without the key cannot push out one that has it. If all have, the newest is dropped.
 */
static void on_accept(void *arg, int fd, const struct address *from)
{
	struct native *native = arg;
	const struct tcp *tcp = &native->tcp;

	channel_accept(native, fd, from);
	while (tcp->ungreeted &&
	       tcp->ungreeted_count > native->shared->settings->limits.greetings) {
		struct channel *channel = tcp->ungreeted;

		while (channel->opening.key_shown && channel->next)
			channel = channel->next;
		channel_drop_ungreeted(channel);
	}
}

/* A frozen daemon sends nothing, but its kernel's acknowledgements show that the host is up. */
static void check_kernel_acks(const struct channel *channel)
{
	const struct transports *shared = channel->native->shared;
	struct peer *peer = channel->remote->peer;
	const usec_t ago = stream_last_ack(channel->stream);
	const usec_t silence = loop_now(shared->loop) - peer->contact.heard_at;

	/* The kernel's clock is coarse, so the margin keeps an old answer from counting twice. */
	if (ago < silence && silence - ago > shared->settings->peers.timeout / 20)
		engine_peer_alive(peer, ago);
}

static struct channel *channel_to(const struct native_peer *remote, const struct address *address)
{
	struct channel *dial;

	if (remote->channel && address_equal(&remote->channel->address, address))
		return remote->channel;
	LL_FOREACH2(remote->dials, dial, next_dial)
		if (address_equal(&dial->address, address))
			break;
	return dial;
}

void tcp_greet(struct native_peer *remote, const struct address *address)
{
	struct channel *channel = channel_to(remote, address);

	if (!channel) {
		channel_dial(remote, address, 0);
		return;
	}
	check_kernel_acks(channel);
	if (channel->awaiting_answer) {
		channel_send(channel, &(struct msg){ .op = MSG_PING });
	} else if (channel->epoch) {
		channel_greet(channel);
	} else if (channel->opening.tls) {
		/* We cannot write in the middle of a TLS handshake, so the kernel asks instead. */
		stream_set_keepalive(channel->stream, true);
	}
}

/*
 * A CONTROL never waits in the output, where it would count against no user and stand in front of
 * others' handshakes. Its sender's library keeps it, and sends it again.
 */
static void tcp_send(struct peer_link *link, const struct msg *msg)
{
	struct channel *channel = native_peer_of(link->peer)->channel;

	if (msg->op == MSG_CONTROL && stream_is_congested(channel->stream)) {
		transport_of(link)->shared->security->counters[INCIDENT_CONTROL_DROPPED]++;
		return;
	}
	channel_send(channel, msg);
	link->full |= stream_is_full(channel->stream);
}

static int tcp_complete_address(struct transport *transport, struct address *peer,
				struct fault *fault)
{
	return native_complete_ip_address(native_of(transport), peer, fault);
}

static struct peer_link *tcp_reach(struct transport *transport,
				   const struct connect_request *request, const struct path *path,
				   struct fault *fault)
{
	return native_reach(native_of(transport), request, path, LINK_STREAM, fault);
}

static int tcp_prepare_claim(struct transport *transport, const struct claim *claim,
			     struct fault *fault)
{
	return native_prepare_claim(native_of(transport), claim, fault);
}

static void tcp_stop(struct transport *transport)
{
	struct tcp *tcp = &native_of(transport)->tcp;

	while (tcp->ungreeted)
		channel_free(tcp->ungreeted);
	acceptor_free(tcp->acceptor);
	assert(!tcp->channel_count && !tcp->ungreeted_count);
}

static const struct transport_ops tcp_ops = {
	.stop = tcp_stop,
	.complete_address = tcp_complete_address,
	.reach = tcp_reach,
	.send = tcp_send,
	.prepare_claim = tcp_prepare_claim,
};

bool tcp_start(struct native *native)
{
	const struct settings *settings = native->shared->settings;
	struct tcp *tcp = &native->tcp;

	tcp->acceptor = acceptor_new_tcp(native->shared->loop, &settings->network.listen,
					 settings->network.port, on_accept, native);
	if (!tcp->acceptor) {
		log_error("cannot listen on TCP port %u: %s; see network.port",
			  settings->network.port,
			  errno == EADDRINUSE ? "another program has it" : strerror(errno));
		return false;
	}
	tcp->transport = (struct transport){
		.id = QPLINK_TRANSPORT_TCP,
		.after_restart = RESTART_RESUMES,
		.ops = &tcp_ops,
	};
	transports_add(native->shared, &tcp->transport);
	return true;
}
