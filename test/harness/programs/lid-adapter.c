// SPDX-License-Identifier: BSD-2-Clause
/*
 * A preload that lets a program which addresses peers by LID alone (uDAPL's ucm) run on Soft-RoCE.
 * Host 192.0.2.N appears to have LID N, and an address that names only a LID gets that host's GID.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>

#undef ibv_query_port
#define REAL(name) ((__typeof__(&name))dlvsym(RTLD_NEXT, #name, "IBVERBS_1.1"))

enum { IPV4_GID_INDEX = 1 };

/* The inline ibv_query_port() calls the exported function only where the context has no hook. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = REAL(ibv_open_device)(device);

	if (context)
		verbs_get_ctx(context)->query_port = NULL;
	return context;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	union ibv_gid gid;
	int error = REAL(ibv_query_port)(context, port, attr);

	if (!error && !ibv_query_gid(context, port, IPV4_GID_INDEX, &gid))
		((struct ibv_port_attr *)attr)->lid = gid.raw[15];
	return error;
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct ibv_ah_attr routed = *attr;

	if (!routed.is_global) {
		routed.is_global = 1;
		routed.grh = (struct ibv_global_route){
			.dgid.raw = { [10] = 0xff, 0xff, 192, 0, 2, (uint8_t)attr->dlid },
			.sgid_index = IPV4_GID_INDEX,
			.hop_limit = 64,
		};
	}
	return REAL(ibv_create_ah)(pd, &routed);
}
