/* SPDX-License-Identifier: BSD-2-Clause */
/* The inside of the ud transport, which ud.c and ud_greeting.c share. */
#ifndef DAEMON_TRANSPORT_NATIVE_UD_H
#define DAEMON_TRANSPORT_NATIVE_UD_H

#include "daemon/transport/native/native.h"

struct ud {
	struct daemon *daemon;
	struct ud_port *ports;
	struct native *unflushed;
	uint64_t counters[DATAGRAM_VERDICTS];
};

struct ud_port {
	struct ud *ud;
	struct service_qp *service;
	struct ud_port *prev, *next;
};

struct ud_port *ud_find_port(const struct ud *ud, const struct port *wanted);

/* The service QP and local address from which @peer would be called, if there is one. */
struct ud_port *ud_port_towards(struct daemon *daemon, const struct address *peer,
				struct port_address *local);

/* With @sessions, it is tagged. */
void ud_send_datagram(struct ud_port *port, const struct service_peer *to,
		      struct datagram *datagram, struct datagram_header *header,
		      const struct sessions *sessions);

/* Points the peer's link at a service QP, and brings it up if that is news. */
void ud_bind_link(struct native *native, struct ud_port *port, const struct service_peer *to);

/* ud_greeting.c */

/* From a fabric address to the other end of a datagram, and back. */
void ud_aim(struct service_peer *to, const struct address *peer, const struct port_address *local);
struct address ud_sender(const struct ud_port *port, const struct service_peer *from);

void ud_take_hello(struct ud_port *port, const struct service_peer *from,
		   const struct received_datagram *arrival);

/* False unless the datagram refuses a greeting of ours. */
bool ud_take_refusal(struct daemon *daemon, const uint8_t *data, size_t size);

#endif
