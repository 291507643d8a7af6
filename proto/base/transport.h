/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library and the daemon both need to know of the transports. */
#ifndef PROTO_BASE_TRANSPORT_H
#define PROTO_BASE_TRANSPORT_H

#include <stdint.h>

#include "proto/base/fault.h"

#define TRANSPORT_COUNT (QPLINK_TRANSPORT_CM + 1)

enum data_use { DATA_OF_REQUEST, DATA_OF_ACCEPT, DATA_OF_REJECT };

/* Whether the other end is no qplinkd, and so knows none of qplink's additions. */
static inline bool transport_is_foreign(enum qplink_transport transport)
{
	return transport >= QPLINK_TRANSPORT_SCM;
}

/* Fails with INVALID, naming the limit, if the transport cannot carry so much private data. */
int transport_check_data(enum qplink_transport transport, enum data_use use, size_t size,
			 struct fault *fault);

/* The number from 1 to 65535 that a service spells, or 0. */
uint16_t service_as_port(const char *service);

#endif
