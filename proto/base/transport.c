// SPDX-License-Identifier: BSD-2-Clause
/* The transports' limits on private data and on names. */
#include "proto/base/transport.h"

#include <stdlib.h>

static size_t data_limit(enum qplink_transport transport, enum data_use use)
{
	static const size_t over_cm[] = {
		[DATA_OF_REQUEST] = QPLINK_DATA_MAX_CM_REQUEST,
		[DATA_OF_ACCEPT] = QPLINK_DATA_MAX_CM_ACCEPT,
		[DATA_OF_REJECT] = QPLINK_DATA_MAX_CM_REJECT,
	};

	if (transport == QPLINK_TRANSPORT_CM)
		return over_cm[use];
	if (transport_is_foreign(transport))
		return QPLINK_DATA_MAX_UDAPL;
	return transport == QPLINK_TRANSPORT_UD ? QPLINK_DATA_MAX_UD : QPLINK_DATA_MAX;
}

int transport_check_data(enum qplink_transport transport, enum data_use use, size_t size,
			 struct fault *fault)
{
	const size_t limit = data_limit(transport, use);

	if (size <= limit)
		return 0;
	return fault_set(fault, QPLINK_REASON_INVALID,
			 "%zu bytes of private data are too many: %s carries at most %zu", size,
			 transport_name(transport), limit);
}

uint16_t service_as_port(const char *service)
{
	char *end;
	const unsigned long number = strtoul(service, &end, 10);

	/* One spelling only, since a request's number must lead back to the same name. */
	return service[0] >= '1' && service[0] <= '9' && !*end && number <= UINT16_MAX ?
		       (uint16_t)number :
		       0;
}
