/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The two native transports share their peers. A greeting, normally over TCP, tells who the
 * peer is and where its service QP is, and from then on heartbeats take both ways.
 */
#ifndef DAEMON_TRANSPORT_NATIVE_NATIVE_H
#define DAEMON_TRANSPORT_NATIVE_NATIVE_H

#include "daemon/rdma/service_qp/service_qp.h"
#include "daemon/security/security.h"
#include "daemon/transport/transport.h"
#include "proto/engine/datagram.h"

struct native {
	struct remote remote;
	struct peer *peer;
	bool charged; /* to its first caller's limits.user_new_peers, until it answers */
	uint32_t first_caller;

	struct channel *channel;  /* greeted; we send on this one */
	struct channel *dialling; /* ours, not yet answered */
	struct channel *mirror;	  /* when the peer is ourselves: the far end of the channel */

	struct ud_port *port;
	struct port_address local;
	struct service_peer to;
	uint64_t sequence;
	struct sessions sessions;
	usec_t regreet_at; /* until then, a datagram of an unknown session brings no greeting */
	struct datagram datagram;
	struct native *prev, *next; /* among those with a datagram to send */
};

extern const struct transport tcp_transport, ud_transport;

/* Makes the state at first use. NULL if memory ran out. */
struct native *native_of(struct peer *peer);

/* The peer at an address that a user names. Fails if it is new, and the user has too many such. */
struct peer *native_peer_at(struct daemon *daemon, const struct address *address, uint32_t uid,
			    struct fault *fault);

/* It has answered, or is being freed. */
void native_refund(struct native *native);

/* What both transports do for reach(). */
struct peer_link *native_reach(struct daemon *daemon, const struct connect_request *request,
			       enum link_kind kind, struct fault *fault);

/* After a reload: cuts the links that the new keys and settings would not have allowed. */
void native_review(struct daemon *daemon);

/* The engine's calls. */
void native_greet(struct peer *peer);
void tcp_hang_up(struct peer *peer);

struct tcp_counters {
	uint32_t channels;
	uint32_t greetings; /* of those, the ones that others opened and have not greeted yet */
	uint64_t dropped;   /* for rubbish, silence or want of room */
};

const struct tcp_counters *tcp_counters(const struct daemon *daemon);
void tcp_greet(struct native *native);
void tcp_review(struct native *native);
void tcp_forget(struct native *native);

uint64_t ud_count(const struct daemon *daemon, enum datagram_verdict verdict);
void ud_greet(struct native *native);
void ud_review(struct native *native);
void ud_forget(struct native *native);

/* Adds the service QP that faces @peer to a HELLO. For an answer, that is the one in use. */
void ud_introduce(struct daemon *daemon, const struct address *peer, const struct native *native,
		  struct hello *hello);

/* Takes the service QP from a HELLO that came over TCP, to our @local. False with no path to it. */
bool ud_meet(struct native *native, const struct hello *hello, const struct address *local);

/* The local port of a datagram link that is up. */
const struct port *ud_port_to(const struct native *native);

/* Tags the peer's datagrams with the session of its new channel. */
void ud_adopt_session(struct native *native, const struct session *session);

/* The fabric address at which others can call this path's port, or ADDRESS_NONE. */
struct address ud_address(const struct daemon *daemon, const struct path *path);

#endif
