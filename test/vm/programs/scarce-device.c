// SPDX-License-Identifier: BSD-2-Clause
/* A preload for qplinkd: all QPs of a device share $MAX_RES_RD_ATOM responder resources. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdlib.h>

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	__typeof__(&ibv_query_device) real = dlvsym(RTLD_NEXT, "ibv_query_device", "IBVERBS_1.1");
	const int error = real(context, attr);

	attr->max_res_rd_atom = (int)strtol(getenv("MAX_RES_RD_ATOM") ?: "0", NULL, 10);
	return error;
}
