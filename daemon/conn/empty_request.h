/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A request for the empty service, which nobody can listen for. It meets every obstacle that a
 * connection would on its way to a peer's daemon, and a refusal with no_service is the good answer.
 */
#ifndef DAEMON_CONN_EMPTY_REQUEST_H
#define DAEMON_CONN_EMPTY_REQUEST_H

#include "daemon/conn/manager.h"
#include "daemon/conn/resolve.h"

/* Long enough for a neighbour that does not answer ARP to be reported as such. */
#define EMPTY_REQUEST_TIMEOUT (4 * SECOND)

/* Sends one in the client's name. Returns its connection for a holder, or NULL with a fault. */
struct conn *empty_request_send(const struct client *client, struct transport *transport,
				const struct resolution *resolution, struct fault *fault);

/* Ends the holder's request, if it has one. No callback follows. */
void empty_request_cancel(struct conn_holder *holder);

#endif
