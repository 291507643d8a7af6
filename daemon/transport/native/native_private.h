/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the two native transports call in each other. */
#ifndef DAEMON_TRANSPORT_NATIVE_NATIVE_PRIVATE_H
#define DAEMON_TRANSPORT_NATIVE_NATIVE_PRIVATE_H

#include "daemon/transport/native/native.h"

/* native.c */

/* Returns the peer's state, which is made at first use, or NULL if memory is short. */
struct native_peer *native_peer_get(struct native *native, struct peer *peer);

/* Stops counting the peer against limits.user_new_peers. */
void native_peer_refund(struct native_peer *remote);

/* These do for both transports what struct transport_ops describes. */
int native_complete_ip_address(const struct native *native, struct address *peer,
			       struct fault *fault);
struct peer_link *native_reach(struct native *native, const struct connect_request *request,
			       const struct path *path, enum link_kind kind, struct fault *fault);
int native_prepare_claim(struct native *native, const struct claim *claim, struct fault *fault);

/* tcp.c */

/* Returns false after logging why. */
bool tcp_start(struct native *native);

/* Dials the address or, if there is a channel to it already, asks for a sign of life on that. */
void tcp_greet(struct native_peer *remote, const struct address *address);

/* ud.c */

void ud_start(struct native *native);

/* Drops the gathered datagram and forgets the port, without telling the engine. */
void ud_forget(struct native_peer *remote);

/* Takes the datagram link down if the keys or the settings no longer allow it. */
void ud_recheck(struct native_peer *remote);

/*
 * Names our service QP in a HELLO for @peer. An answer names the QP that @remote uses already. If
 * @remote is NULL or has none, the HELLO names the QP from which we would call that address.
 */
void ud_fill_hello(const struct native *native, const struct address *peer,
		   const struct address *source, const struct native_peer *remote,
		   struct hello *hello);

/*
 * Sets up the datagram link from a HELLO that came over TCP to our address @local. Returns whether
 * there is a path to the peer's service QP.
 */
bool ud_link_from_hello(struct native_peer *remote, const struct hello *hello,
			const struct address *local);

/* Tags the peer's datagrams with the session of its new channel. */
void ud_adopt_session(struct native_peer *remote, const struct session *session);

/* ud_paths.c */

/* Writes this host's ports as the list of a PORTS. */
struct bytes ud_write_ports(const struct native *native,
			    uint8_t buffer[ANNOUNCED_PORTS_MAX * ANNOUNCED_PORT_SIZE]);

/* Routes and settings shape that list too, with no event of a device. */
void ud_announce_if_changed(struct native *native);

/* ud_greeting.c */

/* Sends a HELLO by datagram to a peer that has a fabric address. */
void ud_greet(struct native_peer *remote);

#endif
