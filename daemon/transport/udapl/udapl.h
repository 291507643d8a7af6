/* SPDX-License-Identifier: BSD-2-Clause */
/* What the two uDAPL transports share: scm over TCP, and ucm over UD. */
#ifndef DAEMON_TRANSPORT_UDAPL_UDAPL_H
#define DAEMON_TRANSPORT_UDAPL_UDAPL_H

#include "daemon/transport/foreign.h"
#include "proto/codec/udapl.h"

/* Fails if the settings forbid talking to @peer; with NULL, to any uDAPL peer. */
int udapl_check_policy(const struct settings *settings, const struct address *peer,
		       struct fault *fault);

/* The qualifier for a connection that uDAPL can carry, or 0 with a fault. */
uint16_t udapl_check_request(const struct settings *settings, const struct connect_request *request,
			     struct fault *fault);

/*
 * Turns a new request into @req, and finds or makes its host. Without one, it has reported why,
 * and the peer is owed udapl_refusal().
 */
struct foreign_host *udapl_admit(struct foreign_transport *foreign,
				 const struct foreign_host_key *from, uint16_t qualifier,
				 const struct udapl_msg *request, struct msg *req);

#endif
