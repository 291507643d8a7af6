/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The calls of librdmacm that both the program and the real library may make. exports.c defines
 * each rdma_NAME(), and passes the program's to our_NAME(), which has the same contract.
 */
#ifndef LIB_RDMACM_EXPORTS_H
#define LIB_RDMACM_EXPORTS_H

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

/* clang-format off */
#define CALLS_WITH_AN_ID(X) \
	X(int, accept, (struct rdma_cm_id *id, struct rdma_conn_param *param), (id, param)) \
	X(int, bind_addr, (struct rdma_cm_id *id, struct sockaddr *address), (id, address)) \
	X(int, connect, (struct rdma_cm_id *id, struct rdma_conn_param *param), (id, param)) \
	X(int, create_qp, (struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *attr), \
	  (id, pd, attr)) \
	X(int, create_qp_ex, (struct rdma_cm_id *id, struct ibv_qp_init_attr_ex *attr), (id, attr)) \
	X(int, create_srq, (struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_srq_init_attr *attr), \
	  (id, pd, attr)) \
	X(int, create_srq_ex, (struct rdma_cm_id *id, struct ibv_srq_init_attr_ex *attr), \
	  (id, attr)) \
	X(void, destroy_ep, (struct rdma_cm_id *id), (id)) \
	X(int, destroy_id, (struct rdma_cm_id *id), (id)) \
	X(void, destroy_qp, (struct rdma_cm_id *id), (id)) \
	X(void, destroy_srq, (struct rdma_cm_id *id), (id)) \
	X(int, disconnect, (struct rdma_cm_id *id), (id)) \
	X(int, establish, (struct rdma_cm_id *id), (id)) \
	X(int, get_remote_ece, (struct rdma_cm_id *id, struct ibv_ece *ece), (id, ece)) \
	X(int, get_request, (struct rdma_cm_id *id, struct rdma_cm_id **request), (id, request)) \
	X(int, init_qp_attr, (struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask), \
	  (id, attr, mask)) \
	X(int, join_multicast, (struct rdma_cm_id *id, struct sockaddr *address, void *context), \
	  (id, address, context)) \
	X(int, join_multicast_ex, (struct rdma_cm_id *id, struct rdma_cm_join_mc_attr_ex *attr, void *context), \
	  (id, attr, context)) \
	X(int, leave_multicast, (struct rdma_cm_id *id, struct sockaddr *address), (id, address)) \
	X(int, listen, (struct rdma_cm_id *id, int backlog), (id, backlog)) \
	X(int, migrate_id, (struct rdma_cm_id *id, struct rdma_event_channel *channel), \
	  (id, channel)) \
	X(int, notify, (struct rdma_cm_id *id, enum ibv_event_type event), (id, event)) \
	X(int, reject, (struct rdma_cm_id *id, const void *data, uint8_t size), (id, data, size)) \
	X(int, reject_ece, (struct rdma_cm_id *id, const void *data, uint8_t size), \
	  (id, data, size)) \
	X(int, resolve_addr, (struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int timeout_ms), \
	  (id, from, to, timeout_ms)) \
	X(int, resolve_route, (struct rdma_cm_id *id, int timeout_ms), (id, timeout_ms)) \
	X(int, set_local_ece, (struct rdma_cm_id *id, struct ibv_ece *ece), (id, ece)) \
	X(int, set_option, (struct rdma_cm_id *id, int level, int name, void *value, size_t size), \
	  (id, level, name, value, size))

#define CALLS_WITHOUT_AN_ID(X) \
	X(int, ack_cm_event, \
	  (struct rdma_cm_event *event), (event)) \
	X(struct rdma_event_channel *, create_event_channel, \
	  (void), ()) \
	X(int, create_id, \
	  (struct rdma_event_channel *channel, struct rdma_cm_id **id, void *context, \
	   enum rdma_port_space space), (channel, id, context, space)) \
	X(void, destroy_event_channel, \
	  (struct rdma_event_channel *channel), (channel)) \
	X(void, freeaddrinfo, \
	  (struct rdma_addrinfo *info), (info)) \
	X(int, get_cm_event, \
	  (struct rdma_event_channel *channel, struct rdma_cm_event **event), (channel, event)) \
	X(int, getaddrinfo, \
	  (const char *node, const char *service, const struct rdma_addrinfo *hints, \
	   struct rdma_addrinfo **info), (node, service, hints, info))
/* clang-format on */

#define DECLARE_OURS(type, name, parameters, arguments) type our_##name parameters;
CALLS_WITH_AN_ID(DECLARE_OURS)
CALLS_WITHOUT_AN_ID(DECLARE_OURS)

#endif
