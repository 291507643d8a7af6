/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The two transports between qplink daemons: tcp and ud. They share their peers.
 *
 * A greeting is an exchange of HELLOs, which tells who the peer is and where its service QP is.
 * A peer with an IP address is greeted over a TCP channel, whichever transport a connection uses.
 * Only a peer that is named by a fabric address is greeted by datagram. Heartbeats take both ways.
 *
 * Ownership: the daemon owns the struct native. Each native_peer is freed with the engine's peer,
 * and owns the channels to that peer. struct tcp owns an accepted channel until its HELLO says
 * whose it is. struct ud owns one ud_port for each usable port. All runs on the loop's thread.
 */
#ifndef DAEMON_TRANSPORT_NATIVE_NATIVE_H
#define DAEMON_TRANSPORT_NATIVE_NATIVE_H

#include "daemon/rdma/service_qp/service_qp.h"
#include "daemon/transport/transport.h"
#include "proto/engine/datagram.h"

struct tcp {
	struct transport transport;
	struct acceptor *acceptor;
	struct channel *ungreeted; /* accepted channels that have sent no HELLO yet, oldest first */
	uint32_t ungreeted_count;
	uint32_t channel_count;
	uint64_t dropped; /* channels closed for bad input, a late HELLO or limits.greetings */
};

struct ud {
	struct transport transport;
	struct ud_port *ports;
	struct ud_failure *failures;   /* the ports on which no service QP could be opened */
	struct native_peer *unflushed; /* those with a datagram to send at the end of the pass */
	uint64_t counters[DATAGRAM_VERDICTS];

	/* This host's ports, as they were when the peers were last told of a change. */
	uint8_t announced[ANNOUNCED_PORTS_MAX * ANNOUNCED_PORT_SIZE];
};

struct native {
	struct transports *shared;
	struct tcp tcp;
	struct ud ud;
};

/* What both transports keep about one peer. Variables of this type are called "remote". */
struct native_peer {
	struct transport_peer base;
	struct native *native;
	struct peer *peer;
	bool charged; /* to limits.user_new_peers of @first_caller, until the peer answers */
	uint32_t first_caller;

	/* tcp */
	struct channel *channel;  /* the greeted channel, on which we send */
	struct channel *dials;	  /* those that have no answer yet: at most one for each address */
	struct channel *loopback; /* if the peer is this daemon, the accepted end of @channel */

	struct address origin_is_for; /* the address to which dials need @origin */
	struct dial_origin origin;

	/* ud */
	struct ud_port *port;	   /* our service QP towards the peer, or NULL */
	struct port_address local; /* our address on that port */
	struct service_peer to;	   /* the peer's service QP */
	uint64_t sequence;	   /* of the last datagram that we sent */
	struct sessions sessions;
	usec_t regreet_at; /* until then, a datagram of an unknown session brings no greeting */
	struct datagram datagram;	 /* the messages gathered in this pass */
	struct native_peer *prev, *next; /* in ud.unflushed */
	bool lacks_ud;			 /* as its last HELLO said of the adapter that faces us */
};

/* Adds both transports to @shared, which stops them too. Returns false after logging why. */
bool native_start(struct native *native, struct transports *shared);

/*
 * Closes the links that the keys, the settings or the host's addresses no longer allow, and tells
 * the peers if the ports have changed.
 */
void native_recheck_peers(struct native *native);

/* These two serve greet() and hang_up() of struct engine_ops. */
void native_greet_at(struct native *native, struct peer *peer, const struct address *address);
void native_hang_up(struct peer *peer);

/* Greets the peer on its channel, or else at its first address. */
void native_greet(struct native *native, struct peer *peer);

/* These serve path_standing(), send_check() and path_changed() of struct engine_ops. */
enum path_standing ud_path_standing(const struct peer_path *path,
				    const struct announced_port *announced);
void ud_send_check(const struct peer_path *path, const struct msg *msg);
void ud_follow_paths(struct peer *peer);

/* Where datagrams to a peer leave and arrive. */
struct ud_route {
	uint32_t local_port; /* see port_id() */
	struct service_peer to;
};

struct ud_route ud_route_of_path(const struct peer_path *path);

/* The route of the peer's datagram link, which must be up. */
struct ud_route ud_route_of_link(const struct native_peer *remote);

/* Sends one message in a datagram of its own. If the port has no service QP, it is dropped. */
void ud_send_by(struct native_peer *remote, const struct ud_route *route, const struct msg *msg);

/* Returns NULL for a uDAPL peer, and for one that neither transport has dealt with yet. */
static inline struct native_peer *native_peer_of(const struct peer *peer)
{
	struct transport_peer *base = transport_peer_of(peer);

	return base && !peer->foreign ? container_of(base, struct native_peer, base) : NULL;
}

/* How many datagrams have been received with this verdict. */
uint64_t ud_count(const struct ud *ud, enum datagram_verdict verdict);

/* The fabric address at which others can call this path's port, or ADDRESS_NONE. */
struct address ud_address(const struct ud *ud, const struct path *path);

/* Says why a port has no service QP, as service_qp_open() did. Returns 0 if it has one. */
int ud_check_port(const struct ud *ud, const struct port *port, struct fault *fault);

/* Whether that is because its adapter has no UD queue pairs. */
bool ud_port_lacks_ud(const struct ud *ud, const struct port *port);

#endif
