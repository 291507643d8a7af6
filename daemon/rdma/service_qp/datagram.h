/* SPDX-License-Identifier: BSD-2-Clause */
/* The addresses of a UD datagram, to and from the forms that verbs gives them. */
#ifndef DAEMON_RDMA_SERVICE_QP_DATAGRAM_H
#define DAEMON_RDMA_SERVICE_QP_DATAGRAM_H

#include "daemon/rdma/service_qp/service_qp.h"

/* Every receive buffer starts with this much room for a network header. */
#define GRH_SIZE 40

void datagram_source(const struct port *port, const struct ibv_wc *completion,
		     const uint8_t header[GRH_SIZE], struct service_peer *from);

/* Whether the peer is addressed by GID rather than by its LID alone. */
bool datagram_is_global(const struct port *port, const struct service_peer *to);

#endif
