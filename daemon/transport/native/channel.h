/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A channel is one TCP connection between two daemons. It goes through three stages: the opening
 * (opening.h), the exchange of HELLOs, and then frames for the engine.
 */
#ifndef DAEMON_TRANSPORT_NATIVE_CHANNEL_H
#define DAEMON_TRANSPORT_NATIVE_CHANNEL_H

#include "daemon/transport/native/native_private.h"
#include "daemon/transport/native/opening.h"

struct channel {
	struct native *native;
	struct native_peer *remote; /* for an accepted channel, NULL until its HELLO has come */
	struct stream *stream;
	struct address address;	    /* where the other daemon listens, once that is known */
	struct address confirmed;   /* as its own, by the answer to our dial; or none */
	struct address own_address; /* our end's, if routing showed it as ours at the HELLO */
	struct opening opening;
	struct session session; /* for datagrams, if the channel is authenticated */
	uint64_t epoch;		/* the peer's; 0 until its HELLO has come */
	uint8_t key_index;	/* which of our keys a dial offers */
	bool dialled;		/* by us */
	bool opened;		/* the opening is over */
	bool awaiting_answer;	/* to our HELLO */
	usec_t greeted_at;
	struct channel *next_dial; /* in remote->dials */

	/* These are in use while the channel is in tcp.ungreeted. */
	struct loop_timer greeting_timer;
	struct channel *prev, *next;
};

/* Takes over @fd. Unless the caller is refused or memory is short, it joins tcp.ungreeted. */
void channel_accept(struct native *native, int fd, const struct address *from);

/* Adds a channel to remote->dials, unless memory is short. */
void channel_dial(struct native_peer *remote, const struct address *address, uint8_t key_index);

/* Closes the channel without telling the engine. Accepts NULL. */
void channel_free(struct channel *channel);

/* Closes a channel in tcp.ungreeted, and asks its caller to dial again. */
void channel_drop_ungreeted(struct channel *channel);

/*
 * Closes the channel if its key or its address is no longer allowed, or if the address of our end
 * has gone, after which it would hang without a sign. Accepts NULL.
 */
void channel_recheck(struct channel *channel);

void channel_send(struct channel *channel, const struct msg *msg);

/* Sends a HELLO that asks for one in return. */
void channel_greet(struct channel *channel);

#endif
