/* SPDX-License-Identifier: BSD-2-Clause */
/* The inside of the tcp transport: tcp.c finds and accepts channels, and channel.c runs each. */
#ifndef DAEMON_TRANSPORT_NATIVE_CHANNEL_H
#define DAEMON_TRANSPORT_NATIVE_CHANNEL_H

#include "daemon/transport/native/native.h"
#include "daemon/transport/native/opening.h"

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
	struct opening opening;
	struct session session; /* for datagrams, if the channel is authenticated */
	uint64_t epoch;		/* the peer's; 0 until it has greeted */
	uint8_t key_index;	/* which of our keys a dial offers */
	bool dialled;
	bool opened;
	bool asking;  /* our HELLO has not been answered */
	usec_t since; /* when it was opened, or greeted */
	struct channel *prev, *next;
};

/* Takes over @fd. NULL if the caller is refused, or memory ran out. */
struct channel *channel_accept(struct tcp *tcp, int fd, const struct address *from);
void channel_dial(struct native *native, uint8_t key_index);

/* Leaves the engine out of it. Takes NULL. */
void channel_free(struct channel *channel);

/* Closes it if its key or its address is no longer accepted. Takes NULL. */
void channel_review(struct channel *channel);

void channel_send(struct channel *channel, const struct msg *msg);

/* Sends a HELLO that asks for one. */
void channel_greet(struct channel *channel);

#endif
