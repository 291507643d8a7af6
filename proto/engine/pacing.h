/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps one process's flood of calls from delaying the other processes' calls to the same peer.
 *
 * While a peer has a great many handshakes, the messages of the processes that make most of them
 * wait in a queue of their own, of which only a little is on the way at a time. Others' messages
 * pass that queue, and find little ahead of them in the network or at the peer.
 */
#ifndef PROTO_ENGINE_PACING_H
#define PROTO_ENGINE_PACING_H

#include "proto/base/timing.h"

#include <stdbool.h>

struct conn;
struct peer_link;

/* It is embedded in each link. */
struct pacing {
	struct conn *queue;
	uint32_t in_flight; /* bytes of the window on a datagram link; messages on a stream */
	usec_t asked_at;    /* when the batch that is unanswered left; or 0 */
	uint8_t doublings;  /* of a batch of datagrams, since another process last sent one */

	/* A stream has no window, so each batch ends with a PING, and the next follows the PONG. */
	uint32_t batch;
	usec_t best_round_trip;
	usec_t others_at; /* when another process's message last passed the queue; or 0 */
};

/* Counts the connection against its caller's process if need be, and says whether that floods. */
bool pacing_applies(struct conn *conn);

/* The connection's handshake is over, or it leaves its peer. */
void pacing_forget(struct conn *conn);

/* Whether the first of the paced messages may leave, with @share bytes if it is a datagram. */
bool pacing_has_room(const struct peer_link *link, uint32_t share);

/* Whether paced messages may leave in this pass. On a datagram link, that begins a batch. */
bool pacing_batch_is_due(struct peer_link *link);

/* A message has left one of the link's two queues. */
void pacing_sent(struct peer_link *link, bool is_paced);

/* A PONG has come. */
void pacing_answered(struct peer_link *link);

/* The stream has been lost, or replaced. */
void pacing_reset(struct peer_link *link);

#endif
