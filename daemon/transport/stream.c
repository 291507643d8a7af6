// SPDX-License-Identifier: BSD-2-Clause
/* A TCP connection whose writes are gathered until the end of the pass. */
#include "daemon/transport/stream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/security/tls.h"

#define READ_SIZE 65536

struct stream {
	struct daemon *daemon;
	const struct stream_ops *ops;
	void *arg;
	int fd;
	int error; /* found inside a call, and to be reported from the loop */
	bool connecting;
	bool full; /* and so owes drained() */
	bool in_input, closed;
	struct event *readable, *writable;
	struct evbuffer *output;
	struct tls *tls;
	struct evbuffer *plain; /* with TLS: this pass's writes, which will share a record */
	uint8_t *leftover;
	size_t leftover_size;
	struct stream *prev, *next; /* among the unflushed */
};

/* Shared by all streams: what is handed up, and with TLS what was read. */
static uint8_t inbox[STREAM_LEFTOVER_MAX + READ_SIZE], records[sizeof(inbox)];

static void fail(struct stream *stream, int error)
{
	if (stream->error)
		return;
	stream->error = error;
	event_active(stream->readable, EV_READ, 0);
}

static void flush(struct stream *stream)
{
	if (stream->plain && !stream->error &&
	    !tls_encrypt(stream->tls, stream->plain, stream->output))
		fail(stream, ENOMEM);
	if (stream->connecting || stream->error || !evbuffer_get_length(stream->output))
		return;
	if (evbuffer_write(stream->output, stream->fd) < 0 && errno != EAGAIN && errno != EINTR)
		fail(stream, errno);
	else if (evbuffer_get_length(stream->output) && event_add(stream->writable, NULL))
		fail(stream, ENOMEM);
}

static void leave_flush_list(struct stream *stream)
{
	if (stream->prev)
		DL_DELETE(stream->daemon->unflushed_streams, stream);
	stream->prev = NULL;
}

void streams_flush(struct daemon *daemon)
{
	while (daemon->unflushed_streams) {
		struct stream *stream = daemon->unflushed_streams;

		leave_flush_list(stream);
		flush(stream);
	}
}

static size_t unsent(const struct stream *stream)
{
	return evbuffer_get_length(stream->output) +
	       (stream->plain ? evbuffer_get_length(stream->plain) : 0);
}

static bool has_room(const struct stream *stream, size_t size)
{
	return unsent(stream) + size <= stream->daemon->settings->limits.output;
}

/* The other half is for answers, which cannot wait. */
bool stream_is_full(struct stream *stream)
{
	if (!stream->full && unsent(stream) > stream->daemon->settings->limits.output / 2) {
		stream->full = true;
		if (event_add(stream->writable, NULL))
			fail(stream, ENOMEM);
	}
	return stream->full;
}

void stream_write(struct stream *stream, const void *data, size_t size)
{
	struct daemon *daemon = stream->daemon;

	if (!has_room(stream, size))
		flush(stream);
	if (stream->error)
		return;
	if (!has_room(stream, size))
		fail(stream, ENOBUFS);
	else if (evbuffer_add(stream->plain ?: stream->output, data, size))
		fail(stream, ENOMEM);
	if (!stream->prev)
		DL_APPEND(daemon->unflushed_streams, stream);
	daemon_wake(daemon);
}

void stream_probe(struct stream *stream, bool on)
{
	const int wanted = on, second = 1;

	setsockopt(stream->fd, SOL_SOCKET, SO_KEEPALIVE, &wanted, sizeof(wanted));
	if (!on)
		return;
	setsockopt(stream->fd, IPPROTO_TCP, TCP_KEEPIDLE, &second, sizeof(second));
	setsockopt(stream->fd, IPPROTO_TCP, TCP_KEEPINTVL, &second, sizeof(second));
}

void stream_secure(struct stream *stream, struct tls *tls)
{
	stream_probe(stream, false);
	stream->tls = tls;
	stream->plain = evbuffer_new();
	if (!stream->plain)
		fail(stream, ENOMEM);
}

struct tls *stream_tls(const struct stream *stream)
{
	return stream->tls;
}

static void stream_free(struct stream *stream)
{
	leave_flush_list(stream);
	event_discard(stream->readable);
	event_discard(stream->writable);
	if (stream->output)
		evbuffer_free(stream->output);
	if (stream->plain)
		evbuffer_free(stream->plain);
	tls_free(stream->tls);
	if (stream->fd >= 0)
		close(stream->fd);
	free(stream->leftover);
	free(stream);
}

void stream_close(struct stream *stream)
{
	if (!stream)
		return;
	flush(stream);
	stream->closed = true;
	if (!stream->in_input)
		stream_free(stream);
}

static bool keep_leftover(struct stream *stream, const uint8_t *data, size_t size)
{
	free(stream->leftover);
	stream->leftover = size && size <= STREAM_LEFTOVER_MAX ? malloc(size) : NULL;
	stream->leftover_size = stream->leftover ? size : 0;
	if (stream->leftover)
		memcpy(stream->leftover, data, size);
	else if (size)
		fail(stream, size > STREAM_LEFTOVER_MAX ? EMSGSIZE : ENOMEM);
	return stream->leftover_size == size;
}

/* Offers the leftover and the @size bytes that follow it in the inbox. False if that closed it. */
static bool hand_up(struct stream *stream, size_t size, struct wire *unused)
{
	const size_t kept = stream->leftover_size;
	size_t used;

	if (kept)
		memcpy(inbox, stream->leftover, kept);
	stream->in_input = true;
	used = stream->ops->input(stream->arg, inbox, kept + size);
	stream->in_input = false;
	*unused = wire_reader(inbox + used, kept + size - used);
	if (!stream->closed)
		return true;
	stream_free(stream);
	return false;
}

static void take_records(struct stream *stream, size_t size)
{
	struct wire in = wire_reader(records, size), plain, unused;

	do {
		plain = wire_writer(inbox + stream->leftover_size, READ_SIZE);
		if (!tls_decrypt(stream->tls, &in, &plain, stream->output)) {
			stream->ops->ended(stream->arg, EBADMSG);
			return;
		}
		if (!plain.at || !hand_up(stream, plain.at, &unused))
			return;
		if (!keep_leftover(stream, unused.in, unused.size))
			return;
	} while (!wire_left(&plain));
}

static void take_plain(struct stream *stream, size_t size)
{
	struct wire unused;

	if (!hand_up(stream, size, &unused))
		return;
	if (!stream->tls) {
		keep_leftover(stream, unused.in, unused.size);
		return;
	}
	/* The handshake has just ended, and records may have come with it. */
	keep_leftover(stream, NULL, 0);
	memcpy(records, unused.in, unused.size);
	take_records(stream, unused.size);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct stream *stream = arg;
	ssize_t size;

	daemon_wake(stream->daemon);
	/* When the other side has gone, its last words may still be waiting to be read. */
	if (stream->error &&
	    (stream->connecting || (stream->error != EPIPE && stream->error != ECONNRESET))) {
		stream->ops->ended(stream->arg, stream->error);
		return;
	}
	size = read(fd, stream->tls ? records : inbox + stream->leftover_size, READ_SIZE);
	if (size > 0) {
		(stream->tls ? take_records : take_plain)(stream, (size_t)size);
	} else if (!size || stream->error) {
		stream->ops->ended(stream->arg, stream->error);
	} else if (errno != EAGAIN && errno != EINTR) {
		stream->ops->ended(stream->arg, errno);
	}
}

static void resume(struct stream *stream)
{
	flush(stream);
	if (!stream->full || unsent(stream))
		return;
	stream->full = false;
	daemon_wake(stream->daemon);
	stream->ops->drained(stream->arg);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	struct stream *stream = arg;
	socklen_t size = sizeof(int);
	int error = 0;

	if (!stream->connecting) {
		resume(stream);
		return;
	}
	daemon_wake(stream->daemon);
	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size))
		error = errno;
	if (!error && event_add(stream->readable, NULL))
		error = ENOMEM;
	if (error) {
		stream->ops->ended(stream->arg, error);
		return;
	}
	stream->connecting = false;
	flush(stream);
	stream->ops->connected(stream->arg);
}

/* The user timeout bounds a dial, and keeps TCP from backing off for minutes after an outage. */
static void tune(int fd, const struct settings *settings)
{
	const unsigned int timeout_ms =
		(unsigned int)(settings->network.greeting_timeout / MILLISECOND);
	const int on = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
}

static struct stream *stream_new(struct daemon *daemon, int fd, const struct stream_ops *ops,
				 void *arg)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream) {
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	*stream = (struct stream){
		.daemon = daemon,
		.ops = ops,
		.arg = arg,
		.fd = fd,
		.readable = event_new(daemon->base, fd, EV_READ | EV_PERSIST, on_readable, stream),
		.writable = event_new(daemon->base, fd, EV_WRITE, on_writable, stream),
		.output = evbuffer_new(),
	};
	if (!stream->readable || !stream->writable || !stream->output) {
		stream_free(stream);
		return NULL;
	}
	if (fd >= 0)
		tune(fd, daemon->settings);
	return stream;
}

struct stream *stream_adopt(struct daemon *daemon, int fd, const struct stream_ops *ops, void *arg)
{
	struct stream *stream = stream_new(daemon, fd, ops, arg);

	if (stream && event_add(stream->readable, NULL))
		fail(stream, ENOMEM);
	return stream;
}

/* The peer calls back at the address that we call from, so that must be one that we listen on. */
static void bind_source(int fd, const struct address *listen, const struct address *to)
{
	struct sockaddr_storage local;

	if (listen->kind == ADDRESS_IP && gid_is_ipv4(listen->bytes) == gid_is_ipv4(to->bytes))
		(void)!bind(fd, (struct sockaddr *)&local, address_to_socket(listen, &local));
}

struct stream *stream_dial(struct daemon *daemon, const struct address *to,
			   const struct stream_ops *ops, void *arg)
{
	struct sockaddr_storage remote;
	const socklen_t size = address_to_socket(to, &remote);
	const int fd = socket(remote.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int error = errno;
	struct stream *stream = stream_new(daemon, fd, ops, arg);

	if (!stream)
		return NULL;
	stream->connecting = true;
	if (fd < 0) {
		fail(stream, error);
		return stream;
	}
	bind_source(fd, &daemon->settings->network.listen, to);
	if (connect(fd, (struct sockaddr *)&remote, size) && errno != EINPROGRESS)
		fail(stream, errno);
	else if (event_add(stream->writable, NULL))
		fail(stream, ENOMEM);
	return stream;
}

struct address stream_local_address(const struct stream *stream)
{
	struct sockaddr_storage local = { 0 };
	socklen_t size = sizeof(local);
	struct address address;

	(void)getsockname(stream->fd, (struct sockaddr *)&local, &size);
	address_from_socket(&address, (struct sockaddr *)&local);
	return address;
}

usec_t stream_last_ack(const struct stream *stream)
{
	struct tcp_info info;
	socklen_t size = sizeof(info);

	if (stream->connecting || getsockopt(stream->fd, IPPROTO_TCP, TCP_INFO, &info, &size))
		return NEVER;
	return info.tcpi_last_ack_recv * MILLISECOND;
}
