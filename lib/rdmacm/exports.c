// SPDX-License-Identifier: BSD-2-Clause
/*
 * Sends each call to this library or to the real one. That makes its own calls through the same
 * symbols, for its rsockets and its multicast groups, and must get its own functions for them.
 */
#include "lib/rdmacm/id.h"
#include "lib/rdmacm/real.h"

/* The real library's ids go on behind their public part too, so the mark can be read in either. */
static bool is_ours(struct rdma_cm_id *cm)
{
	return !cm || id_of(cm)->mark == &id_mark;
}

#define EXPORT_BY_ID(type, name, parameters, arguments)                         \
	type rdma_##name parameters                                             \
	{                                                                       \
		return (is_ours(id) ? our_##name : REAL(rdma_##name))arguments; \
	}

#define EXPORT_BY_CALLER(type, name, parameters, arguments)                                \
	type rdma_##name parameters                                                        \
	{                                                                                  \
		return (real_has_code(__builtin_return_address(0)) ? REAL(rdma_##name) :   \
								     our_##name)arguments; \
	}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
CALLS_WITH_AN_ID(EXPORT_BY_ID)
CALLS_WITHOUT_AN_ID(EXPORT_BY_CALLER)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* These three came after rdma-core 44, so its headers do not declare them. */
int rdma_resolve_addrinfo(struct rdma_cm_id *id, const char *node, const char *service,
			  const struct rdma_addrinfo *hints);
int rdma_query_addrinfo(struct rdma_cm_id *id, struct rdma_addrinfo **info);
int rdma_write_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type event, int status,
			uint64_t arg);

int rdma_resolve_addrinfo(struct rdma_cm_id *id, const char *node, const char *service,
			  const struct rdma_addrinfo *hints)
{
	return to_errno(unsupported("rdma_resolve_addrinfo()"));
}

int rdma_query_addrinfo(struct rdma_cm_id *id, struct rdma_addrinfo **info)
{
	return to_errno(unsupported("rdma_query_addrinfo()"));
}

int rdma_write_cm_event(struct rdma_cm_id *id, enum rdma_cm_event_type event, int status,
			uint64_t arg)
{
	return to_errno(unsupported("rdma_write_cm_event()"));
}
