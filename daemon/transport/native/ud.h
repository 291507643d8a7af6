/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files of the ud transport share. */
#ifndef DAEMON_TRANSPORT_NATIVE_UD_H
#define DAEMON_TRANSPORT_NATIVE_UD_H

#include "daemon/transport/native/native_private.h"

/* The ud transport's service QP on one port. */
struct ud_port {
	struct native *native;
	struct service_qp *service;
	uint16_t configured_pkey;
	struct ud_port *prev, *next;
};

/* ud_ports.c */

/* Returns NULL if the port has no service QP. */
struct ud_port *ud_find_port(const struct ud *ud, const struct port *wanted);

/* Opens the service QPs that the device's ports lack, and keeps the others in their partition. */
void ud_update_ports(struct native *native, struct device *device);

/* Closes those of @device, or all if it is NULL. */
void ud_close_ports(struct native *native, const struct device *device);

/* ud.c */

/* These are for ud_ports.c: a datagram has come, and a service QP's address has changed. */
void ud_receive(void *arg, const struct service_peer *from, const void *data, size_t size);
void ud_announce_change(struct native *native);

/* Takes the peer's datagram link down. */
void ud_unbind_link(struct native_peer *remote);

/*
 * Returns the service QP from which @peer would be called, with our address there; or NULL. If only
 * a rule for @source leads to the peer, that is used. It may be NULL.
 */
struct ud_port *ud_port_towards(const struct native *native, const struct address *peer,
				const struct address *source, struct port_address *local);

/* Completes the header and sends the datagram. It is tagged unless @sessions is NULL. */
void ud_send_datagram(struct ud_port *port, const struct service_peer *to,
		      struct datagram *datagram, struct datagram_header *header,
		      const struct sessions *sessions);

/* Points the peer's datagram link at a service QP. If that is a change, the link comes up anew. */
void ud_bind_link(struct native_peer *remote, struct ud_port *port, const struct service_peer *to);

/* Completes a datagram with the peer's epoch, sequence number and tag, and sends it. */
void ud_send_to_peer(struct native_peer *remote, struct ud_port *port,
		     const struct service_peer *to, struct datagram *datagram);

/* ud_paths.c */

/* Points the peer's datagram link at a path that works. Returns false if it has none. */
bool ud_use_working_path(struct native_peer *remote);

/* Takes a datagram that holds a CHECK or a PROBE, for which the way that it came matters. */
void ud_receive_on_path(struct ud_port *port, const struct service_peer *from,
			struct received_datagram *received);

/* ud_greeting.c */

/* Sets remote->to from the peer's fabric address and remote->local. */
void ud_set_destination(struct native_peer *remote);

/* The fabric address of a datagram's sender. */
struct address ud_sender(const struct ud_port *port, const struct service_peer *from);

void ud_receive_hello(struct ud_port *port, const struct service_peer *from,
		      const struct received_datagram *received);

/* Returns false unless the datagram refuses a greeting of ours. */
bool ud_receive_refusal(struct native *native, const uint8_t *data, size_t size);

#endif
