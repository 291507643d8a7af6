// SPDX-License-Identifier: BSD-2-Clause
/* The rest of librdmacm's calls, refused here so that the real library never sees our ids. */
#include <rdma/rdma_cma.h>
#include <rdma/rsocket.h>

#include "lib/rdmacm/process.h"

int rdma_join_multicast(struct rdma_cm_id *id, struct sockaddr *addr, void *context)
{
	return to_errno(unsupported("multicast"));
}

int rdma_join_multicast_ex(struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *mc_join_attr,
			   void *context)
{
	return to_errno(unsupported("multicast"));
}

int rdma_leave_multicast(struct rdma_cm_id *id, struct sockaddr *addr)
{
	return to_errno(unsupported("multicast"));
}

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

/* Every other rsocket call needs a descriptor from this one. */
int rsocket(int domain, int type, int protocol)
{
	return to_errno(unsupported("rsockets"));
}
