// SPDX-License-Identifier: BSD-2-Clause
/* Non-blocking TCP connections with buffered output, optional TLS, and a limit on the buffer. */
#include "daemon/transport/stream.h"

#include <errno.h>
#include <event2/buffer.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/security/tls.h"
#include "proto/base/table.h"

#define READ_SIZE 65536

struct stream {
	struct streams *streams;
	const struct stream_ops *ops;
	void *arg;
	int fd;
	int error; /* found inside a call, and to be reported from the loop */
	bool connecting;
	bool full;     /* drained() is due once the output is empty */
	bool in_input; /* input() is running, so stream_close() must not free the stream */
	bool closed;
	struct event *readable, *writable;
	struct evbuffer *output;
	struct tls *tls;
	struct evbuffer *plain; /* with TLS: this pass's writes, which will share a record */
	uint8_t *leftover;	/* what input() has not used yet */
	size_t leftover_size;
	struct stream *prev, *next; /* among the unflushed */
};

/*
 * All streams share these, so an idle one needs no buffer. TLS decrypts the second into the first.
 */
static uint8_t input_buffer[STREAM_LEFTOVER_MAX + READ_SIZE], record_buffer[sizeof(input_buffer)];

/* Callbacks must not come from inside a call, so on_readable() reports the error. */
static void fail_later(struct stream *stream, int error)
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
		fail_later(stream, ENOMEM);
	if (stream->connecting || stream->error || !evbuffer_get_length(stream->output))
		return;
	if (evbuffer_write(stream->output, stream->fd) < 0 && errno != EAGAIN && errno != EINTR)
		fail_later(stream, errno);
	else if (evbuffer_get_length(stream->output) && event_add(stream->writable, NULL))
		fail_later(stream, ENOMEM);
}

static void leave_flush_list(struct stream *stream)
{
	if (stream->prev)
		DL_DELETE(stream->streams->unflushed, stream);
	stream->prev = NULL;
}

void streams_flush(struct streams *streams)
{
	while (streams->unflushed) {
		struct stream *stream = streams->unflushed;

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
	return unsent(stream) + size <= stream->streams->settings->limits.output;
}

/* Full means half of the limit. The other half is kept for answers, which cannot wait. */
bool stream_is_full(struct stream *stream)
{
	if (!stream->full && unsent(stream) > stream->streams->settings->limits.output / 2) {
		stream->full = true;
		if (event_add(stream->writable, NULL))
			fail_later(stream, ENOMEM);
	}
	return stream->full;
}

bool stream_is_congested(const struct stream *stream)
{
	return event_pending(stream->writable, EV_WRITE, NULL);
}

void stream_write(struct stream *stream, const void *data, size_t size)
{
	if (!has_room(stream, size))
		flush(stream);
	if (stream->error)
		return;
	if (!has_room(stream, size))
		fail_later(stream, ENOBUFS);
	else if (evbuffer_add(stream->plain ? stream->plain : stream->output, data, size))
		fail_later(stream, ENOMEM);
	if (!stream->prev)
		DL_APPEND(stream->streams->unflushed, stream);
	loop_wake(stream->streams->loop);
}

void stream_set_keepalive(struct stream *stream, bool on)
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
	stream_set_keepalive(stream, false);
	stream->tls = tls;
	stream->plain = evbuffer_new();
	if (!stream->plain)
		fail_later(stream, ENOMEM);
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
		fail_later(stream, size > STREAM_LEFTOVER_MAX ? EMSGSIZE : ENOMEM);
	return stream->leftover_size == size;
}

/* Gives input() the leftover and @size new bytes. Returns false if it closed the stream. */
static bool deliver_input(struct stream *stream, size_t size, struct wire *unused)
{
	const size_t kept = stream->leftover_size;
	size_t used;

	if (kept)
		memcpy(input_buffer, stream->leftover, kept);
	stream->in_input = true;
	used = stream->ops->input(stream->arg, input_buffer, kept + size);
	stream->in_input = false;
	*unused = wire_reader(input_buffer + used, kept + size - used);
	if (!stream->closed)
		return true;
	stream_free(stream);
	return false;
}

static void take_records(struct stream *stream, size_t size)
{
	struct wire in = wire_reader(record_buffer, size), plain, unused;

	do {
		plain = wire_writer(input_buffer + stream->leftover_size, READ_SIZE);
		if (!tls_decrypt(stream->tls, &in, &plain, stream->output)) {
			stream->ops->ended(stream->arg, EBADMSG);
			return;
		}
		if (!plain.at || !deliver_input(stream, plain.at, &unused))
			return;
		if (!keep_leftover(stream, unused.in, unused.size))
			return;
	} while (!wire_left(&plain));
}

static void take_plain(struct stream *stream, size_t size)
{
	struct wire unused;

	if (!deliver_input(stream, size, &unused))
		return;
	if (!stream->tls) {
		keep_leftover(stream, unused.in, unused.size);
		return;
	}
	/* The handshake has just ended, and records may have come with it. */
	keep_leftover(stream, NULL, 0);
	memcpy(record_buffer, unused.in, unused.size);
	take_records(stream, unused.size);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct stream *stream = arg;
	ssize_t size;

	loop_wake(stream->streams->loop);
	/* When the other side has gone, what it sent before may still be waiting to be read. */
	if (stream->error &&
	    (stream->connecting || (stream->error != EPIPE && stream->error != ECONNRESET))) {
		stream->ops->ended(stream->arg, stream->error);
		return;
	}
	size = read(fd, stream->tls ? record_buffer : input_buffer + stream->leftover_size,
		    READ_SIZE);
	if (size > 0) {
		if (stream->tls)
			take_records(stream, (size_t)size);
		else
			take_plain(stream, (size_t)size);
	} else if (!size || stream->error) {
		stream->ops->ended(stream->arg, stream->error);
	} else if (errno != EAGAIN && errno != EINTR) {
		stream->ops->ended(stream->arg, errno);
	}
}

static void continue_output(struct stream *stream)
{
	flush(stream);
	if (!stream->full || unsent(stream))
		return;
	stream->full = false;
	loop_wake(stream->streams->loop);
	stream->ops->drained(stream->arg);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	struct stream *stream = arg;
	socklen_t size = sizeof(int);
	int error = 0;

	if (!stream->connecting) {
		continue_output(stream);
		return;
	}
	loop_wake(stream->streams->loop);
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
static void set_socket_options(int fd, const struct settings *settings)
{
	const unsigned int timeout_ms =
		(unsigned int)(settings->network.greeting_timeout / MILLISECOND);
	const int on = 1;

	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
	setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &timeout_ms, sizeof(timeout_ms));
}

static struct stream *stream_new(struct streams *streams, int fd, const struct stream_ops *ops,
				 void *arg)
{
	struct stream *stream = malloc(sizeof(*stream));

	if (!stream) {
		if (fd >= 0)
			close(fd);
		return NULL;
	}
	*stream = (struct stream){
		.streams = streams,
		.ops = ops,
		.arg = arg,
		.fd = fd,
		.readable = event_new(streams->loop->base, fd, EV_READ | EV_PERSIST, on_readable,
				      stream),
		.writable = event_new(streams->loop->base, fd, EV_WRITE, on_writable, stream),
		.output = evbuffer_new(),
	};
	if (!stream->readable || !stream->writable || !stream->output) {
		stream_free(stream);
		return NULL;
	}
	if (fd >= 0)
		set_socket_options(fd, streams->settings);
	return stream;
}

struct stream *stream_adopt(struct streams *streams, int fd, const struct stream_ops *ops,
			    void *arg)
{
	struct stream *stream = stream_new(streams, fd, ops, arg);

	if (stream && event_add(stream->readable, NULL))
		fail_later(stream, ENOMEM);
	return stream;
}

/* The peer calls back at the address that we call from, so that must be one that we listen on. */
static const struct address *choose_source(const struct address_list *listen,
					   const struct dial_origin *origin,
					   const struct address *to)
{
	const struct address *first = &origin->source;

	for (uint32_t i = listen->count; i--;) {
		const struct address *listed = &listen->items[i];

		if (!memcmp(listed->bytes, origin->usual.bytes, GID_SIZE))
			return listed;
		if (gid_is_ipv4(listed->bytes) == gid_is_ipv4(to->bytes))
			first = listed;
	}
	return first;
}

static void bind_source(int fd, const struct address *source, const struct address *to)
{
	struct sockaddr_storage local;

	if (source->kind == ADDRESS_IP && gid_is_ipv4(source->bytes) == gid_is_ipv4(to->bytes))
		(void)!bind(fd, (struct sockaddr *)&local, address_to_socket(source, &local));
}

struct stream *stream_dial(struct streams *streams, const struct address *to,
			   const struct dial_origin *origin, const struct stream_ops *ops,
			   void *arg)
{
	struct sockaddr_storage remote;
	const socklen_t size = address_to_socket(to, &remote);
	const int fd = socket(remote.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int error = errno;
	const struct address_list *listen = &streams->settings->network.listen;
	struct stream *stream = stream_new(streams, fd, ops, arg);

	if (!stream)
		return NULL;
	stream->connecting = true;
	if (fd < 0) {
		fail_later(stream, error);
		return stream;
	}
	/* If the interface or the address has gone, the connect goes by the usual route. */
	if (origin->ifindex)
		(void)setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &origin->ifindex,
				 sizeof(origin->ifindex));
	bind_source(fd, choose_source(listen, origin, to), to);
	if (connect(fd, (struct sockaddr *)&remote, size) && errno != EINPROGRESS)
		fail_later(stream, errno);
	else if (event_add(stream->writable, NULL))
		fail_later(stream, ENOMEM);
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
