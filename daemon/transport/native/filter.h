/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides which datagrams may reach the engine, by their tags and by security.allow. */
#ifndef DAEMON_TRANSPORT_NATIVE_FILTER_H
#define DAEMON_TRANSPORT_NATIVE_FILTER_H

#include "daemon/transport/native/native_private.h"

/*
 * With a cluster key, a peer that has an IP address must tag its datagrams, even while it has no
 * session. Nothing without a tag may act in its name. Returns false if @peer is NULL.
 */
bool peer_must_tag(const struct native *native, const struct peer *peer);

/*
 * Returns why a HELLO from the service QP at @from must be refused, or 0. @address is where the
 * engine would record its sender.
 */
enum refusal_kind filter_hello(const struct native *native, const struct address *from,
			       const struct address *address, const struct hello *hello);

/* Whether a datagram's sender is a port that the peer has named in a greeting. */
bool filter_is_named_port(const struct native_peer *remote, const struct address *from);

/* Whether any other datagram, whose bytes are @data, may pass. If not, it is counted and logged. */
bool filter_datagram(struct native *native, const struct received_datagram *received,
		     const struct address *from, const uint8_t *data);

#endif
