// SPDX-License-Identifier: BSD-2-Clause
/* The short way to a synchronous id: our_getaddrinfo(), and rdma_create_ep() on its result. */
#include <netdb.h>
#include <rdma/rdma_verbs.h>

#include "lib/rdmacm/id.h"

void our_freeaddrinfo(struct rdma_addrinfo *res)
{
	struct rdma_addrinfo *next;

	for (; res; res = next) {
		next = res->ai_next;
		free(res->ai_src_addr);
		free(res->ai_dst_addr);
		free(res);
	}
}

/* Fills in one end, unless it is filled in already or there is no @address. */
static bool copy_end(struct sockaddr **end, socklen_t *end_size, const struct sockaddr *address,
		     socklen_t size)
{
	if (*end || !address || !size)
		return true;
	*end = malloc(size);
	if (!*end)
		return false;
	memcpy(*end, address, size);
	*end_size = size;
	return true;
}

/* Returns 0 or a code of getaddrinfo(). */
static int look_up(struct rdma_addrinfo *info, const char *node, const char *service)
{
	const bool passive = info->ai_flags & RAI_PASSIVE;
	const struct addrinfo hints = {
		.ai_flags = (passive ? AI_PASSIVE : 0) |
			    (info->ai_flags & RAI_NUMERICHOST ? AI_NUMERICHOST : 0),
		.ai_family = info->ai_family == AF_INET || info->ai_family == AF_INET6 ?
				     info->ai_family :
				     AF_UNSPEC,
		.ai_socktype = info->ai_qp_type == IBV_QPT_UD ? SOCK_DGRAM : SOCK_STREAM,
	};
	struct addrinfo *found;
	int error = getaddrinfo(node, service, &hints, &found);

	if (error)
		return error;
	if (!copy_end(passive ? &info->ai_src_addr : &info->ai_dst_addr,
		      passive ? &info->ai_src_len : &info->ai_dst_len, found->ai_addr,
		      found->ai_addrlen))
		error = EAI_MEMORY;
	info->ai_family = found->ai_family;
	freeaddrinfo(found);
	return error;
}

static void take_hints(struct rdma_addrinfo *info, const struct rdma_addrinfo *hints)
{
	const bool datagram = hints->ai_qp_type == IBV_QPT_UD ||
			      hints->ai_port_space == RDMA_PS_UDP ||
			      hints->ai_port_space == RDMA_PS_IPOIB;

	info->ai_flags = hints->ai_flags;
	info->ai_family = hints->ai_family;
	info->ai_qp_type = hints->ai_qp_type ?: datagram ? IBV_QPT_UD : IBV_QPT_RC;
	info->ai_port_space = hints->ai_port_space ?: datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
}

int our_getaddrinfo(const char *node, const char *service, const struct rdma_addrinfo *hints,
		    struct rdma_addrinfo **res)
{
	static const struct rdma_addrinfo no_hints;
	struct rdma_addrinfo *info;
	int result = 0;

	if (!node && !service && !hints)
		return to_errno(-EINVAL);
	hints = hints ?: &no_hints;
	if (hints->ai_family == AF_IB)
		return to_errno(unsupported_family());
	info = calloc(1, sizeof(*info));
	if (!info)
		return to_errno(-ENOMEM);
	take_hints(info, hints);
	if (node || service)
		result = look_up(info, node, service);
	if (!result && (!copy_end(&info->ai_src_addr, &info->ai_src_len, hints->ai_src_addr,
				  hints->ai_src_len) ||
			!copy_end(&info->ai_dst_addr, &info->ai_dst_len, hints->ai_dst_addr,
				  hints->ai_dst_len)))
		result = to_errno(-ENOMEM);
	if (result)
		our_freeaddrinfo(info);
	else
		*res = info;
	return result;
}

static int set_up_listener(struct rdma_cm_id *cm, const struct rdma_addrinfo *res,
			   struct ibv_pd *pd, const struct ibv_qp_init_attr *attr)
{
	struct id *id = id_of(cm);

	if (our_bind_addr(cm, res->ai_src_addr))
		return -1;
	cm->pd = pd ?: cm->pd;
	if (!attr)
		return 0;
	id->request_qp = malloc(sizeof(*attr));
	if (!id->request_qp)
		return -1;
	*id->request_qp = *attr;
	return 0;
}

static int set_up_caller(struct rdma_cm_id *cm, const struct rdma_addrinfo *res, struct ibv_pd *pd,
			 struct ibv_qp_init_attr *attr)
{
	if (our_resolve_addr(cm, res->ai_src_addr, res->ai_dst_addr, 0) ||
	    rdma_resolve_route(cm, 0))
		return -1;
	return attr ? our_create_qp(cm, pd, attr) : 0;
}

int rdma_create_ep(struct rdma_cm_id **id, struct rdma_addrinfo *res, struct ibv_pd *pd,
		   struct ibv_qp_init_attr *qp_init_attr)
{
	struct rdma_cm_id *cm;

	if (our_create_id(NULL, &cm, NULL, (enum rdma_port_space)res->ai_port_space))
		return -1;
	cm->qp_type = (enum ibv_qp_type)res->ai_qp_type ?: cm->qp_type;
	if (qp_init_attr)
		qp_init_attr->qp_type = cm->qp_type;
	if (res->ai_flags & RAI_PASSIVE ? set_up_listener(cm, res, pd, qp_init_attr) :
					  set_up_caller(cm, res, pd, qp_init_attr)) {
		const int error = -errno;

		our_destroy_ep(cm);
		return to_errno(error);
	}
	*id = cm;
	return 0;
}

void our_destroy_ep(struct rdma_cm_id *cm)
{
	our_destroy_qp(cm);
	our_destroy_srq(cm);
	our_destroy_id(cm);
}
