/* SPDX-License-Identifier: BSD-2-Clause */
/* Decides which datagrams may reach the engine. What it turns away, it counts and logs. */
#ifndef DAEMON_TRANSPORT_NATIVE_SCREEN_H
#define DAEMON_TRANSPORT_NATIVE_SCREEN_H

#include "daemon/transport/native/native.h"

/*
 * Under a key, a peer with an IP address must tag its datagrams, and nothing without a tag may
 * speak for it. That holds also while it has no session.
 */
bool peer_must_tag(const struct peer *peer);

/* For a greeting from the service QP at @from, which the engine would file under @address. */
enum refusal_kind screen_greeting(struct daemon *daemon, const struct address *from,
				  const struct address *address, const struct hello *hello);

/* For any other datagram, given whole. */
bool screen_datagram(const struct received_datagram *arrival, const struct address *from,
		     const uint8_t *data);

#endif
