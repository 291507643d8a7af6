// SPDX-License-Identifier: BSD-2-Clause
/* The tcp transport: one channel to each peer, which carries every handshake with it. */
#include <errno.h>
#include <stdlib.h>

#include "daemon/base/acceptor.h"
#include "daemon/transport/native/channel.h"

/* It may be a daemon that is slow, as when a job starts and all hosts dial at once. */
static void drop_stranger(struct channel *channel)
{
	channel->tcp->counters.dropped++;
	opening_postpone(&channel->opening);
	channel_free(channel);
}

/* The oldest that has not shown the key; if all have, the newest. */
static struct channel *least_promising(const struct tcp *tcp)
{
	struct channel *channel = tcp->strangers;

	while (channel->opening.answered && channel->next)
		channel = channel->next;
	return channel;
}

static void on_greeting_timer(evutil_socket_t fd, short what, void *arg)
{
	struct tcp *tcp = arg;
	const usec_t timeout = tcp->daemon->settings->network.greeting_timeout;
	const usec_t now = daemon_now(tcp->daemon);

	while (tcp->strangers && tcp->strangers->since + timeout <= now)
		drop_stranger(tcp->strangers);
	if (tcp->strangers) {
		const struct timeval wait = to_timeval(tcp->strangers->since + timeout - now);

		evtimer_add(tcp->greeting_timer, &wait);
	}
}

static void on_accept(void *arg, int fd, const struct address *from)
{
	struct tcp *tcp = arg;
	struct channel *channel = channel_accept(tcp, fd, from);

	if (!channel)
		return;
	DL_APPEND(tcp->strangers, channel);
	tcp->counters.greetings++;
	while (tcp->strangers && tcp->counters.greetings > tcp->daemon->settings->limits.greetings)
		drop_stranger(least_promising(tcp));
	if (!evtimer_pending(tcp->greeting_timer, NULL))
		on_greeting_timer(-1, 0, tcp);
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
		channel_dial(native, 0);
		return;
	}
	listen_for_kernel(channel);
	if (channel->asking)
		channel_send(channel, &(struct msg){ .op = MSG_PING });
	else if (channel->epoch)
		channel_greet(channel);
	else if (channel->opening.tls) /* it is not our turn to write */
		stream_probe(channel->stream, true);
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

void tcp_review(struct native *native)
{
	channel_review(native->channel);
	channel_review(native->dialling);
	channel_review(native->mirror);
}

const struct tcp_counters *tcp_counters(const struct daemon *daemon)
{
	return &daemon->tcp->counters;
}

static void tcp_send(struct peer_link *link, const struct msg *msg)
{
	struct channel *channel = native_of(link->peer)->channel;

	channel_send(channel, msg);
	link->full |= stream_is_full(channel->stream);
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

static struct peer_link *tcp_reach(struct daemon *daemon, const struct connect_request *request,
				   const struct path *path, struct fault *fault)
{
	return native_reach(daemon, request, LINK_STREAM, fault);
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
