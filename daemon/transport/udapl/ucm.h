/* SPDX-License-Identifier: BSD-2-Clause */
/* The ucm transport: uDAPL's CM over UD. It opens a service QP on a port only when it needs one. */
#ifndef DAEMON_TRANSPORT_UDAPL_UCM_H
#define DAEMON_TRANSPORT_UDAPL_UCM_H

#include "daemon/transport/udapl/udapl.h"

struct ucm {
	struct foreign_transport foreign;
	struct ucm_port *ports;
	struct ucm_call *calls; /* by host and pair of uDAPL ports */
	uint32_t listeners;	/* that take uDAPL callers */
	uint16_t last_port;	/* the uDAPL port of the last call that we placed */
};

/* Adds the transport to @shared, which stops it too. Start scm first: it checks new listeners. */
void ucm_start(struct ucm *ucm, struct transports *shared);

/* Where uDAPL reaches this daemon on a port, or ADDRESS_NONE while ucm is not in use there. */
struct address ucm_address(const struct ucm *ucm, const struct port *port);

#endif
