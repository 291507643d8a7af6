/* SPDX-License-Identifier: BSD-2-Clause */
/* The scm transport: uDAPL's socket CM. scm.c runs the calls, and scm_listen.c the ports. */
#ifndef DAEMON_TRANSPORT_UDAPL_SCM_H
#define DAEMON_TRANSPORT_UDAPL_SCM_H

#include "daemon/transport/udapl/udapl.h"

struct scm {
	struct foreign_transport foreign;
	struct scm_listener *listeners;
	struct scm_call *
		awaiting_request; /* accepted sockets that have sent no request yet, oldest first */
	uint32_t awaiting_request_count;
};

/* Adds the transport to @shared, which stops it too. */
void scm_start(struct scm *scm, struct transports *shared);

/* The rest is private to the two files. */

static inline struct scm *scm_of(struct transport *transport)
{
	return container_of(transport, struct scm, foreign.transport);
}

/* Takes over a socket that has come to a qualifier's port. */
void scm_take_socket(struct scm *scm, int fd, const struct address *from, uint16_t qualifier);

/* Fails for the one qualifier that has no TCP port. */
int scm_check_port(uint16_t qualifier, struct fault *fault);

/* As in struct transport_ops. */
int scm_listen(struct transport *transport, const struct ipc_listen *options, struct fault *fault);
void scm_unlisten(struct transport *transport, const struct ipc_listen *options);

#endif
