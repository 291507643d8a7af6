/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A TCP connection whose writes are gathered until the end of the pass. Callbacks come from the
 * loop, never from inside a call, and may close the stream.
 *
 * A bufferevent would read 4 KiB at a time, and take two more system calls for every write.
 */
#ifndef DAEMON_TRANSPORT_STREAM_H
#define DAEMON_TRANSPORT_STREAM_H

#include "daemon/base/loop.h"
#include "daemon/config/settings.h"
#include "daemon/rdma/path/path.h"

/* The most that input() may leave for later. */
#define STREAM_LEFTOVER_MAX 8192

struct stream;
struct tls;

/* What all streams share. Set the first two fields and zero the last. */
struct streams {
	struct loop *loop;
	const struct settings *settings;
	struct stream *unflushed; /* those that were written to in this pass */
};

struct stream_ops {
	/* A stream that we dialled has been established. */
	void (*connected)(void *arg);
	/* Returns how many bytes it has used. The rest comes again, with whatever follows. */
	size_t (*input)(void *arg, const uint8_t *data, size_t size);
	/* Everything has been sent. This comes only after stream_is_full() has returned true. */
	void (*drained)(void *arg);
	/* @error is an errno, or 0 if the other side closed. This must close the stream. */
	void (*ended)(void *arg, int error);
};

/* These return NULL only if memory ran out; stream_adopt() has then closed @fd. */
struct stream *stream_dial(struct streams *streams, const struct address *to,
			   const struct dial_origin *origin, const struct stream_ops *ops,
			   void *arg);
struct stream *stream_adopt(struct streams *streams, int fd, const struct stream_ops *ops,
			    void *arg);

/* Sends what the socket takes at once, and frees the stream. No callback follows. Accepts NULL. */
void stream_close(struct stream *stream);

/* If more than limits.output piles up, the stream ends with ENOBUFS. */
void stream_write(struct stream *stream, const void *data, size_t size);

/* Whether so much is unsent that whatever can wait should do so, until drained(). */
bool stream_is_full(struct stream *stream);

/* Whether the socket has refused some of what earlier passes wrote. */
bool stream_is_congested(const struct stream *stream);

/* Sends what has been written to any stream. Call it at the end of each pass. */
void streams_flush(struct streams *streams);

/*
 * Takes over an established TLS session, and encrypts all that is written from now on. Call it from
 * input(): what that leaves unused is taken for records. A bad one ends the stream with EBADMSG.
 */
void stream_secure(struct stream *stream, struct tls *tls);
struct tls *stream_tls(const struct stream *stream);

/* Our own address on a stream that is connected. */
struct address stream_local_address(const struct stream *stream);

/* How long ago the other host's kernel last acknowledged anything, or NEVER. */
usec_t stream_last_ack(const struct stream *stream);

/* Turns TCP keepalives, one a second, on or off. stream_secure() turns them off. */
void stream_set_keepalive(struct stream *stream, bool on);

#endif
