// SPDX-License-Identifier: BSD-2-Clause
/*
 * Multicast groups. Only the kernel can join one, so each membership has a synchronous id of the
 * real library. The QP and the events stay with the program's own id.
 */
#include "lib/rdmacm/id.h"
#include "lib/rdmacm/real.h"

#define RESOLVE_TIMEOUT_MS 2000

struct membership {
	struct rdma_cm_id *real;
	struct sockaddr_storage address;
	union ibv_gid gid;
	uint16_t lid;
	bool is_attached;
	struct membership *next;
};

static size_t address_size(const struct sockaddr *address)
{
	return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
					       sizeof(struct sockaddr_in6);
}

static int open_real_id(enum rdma_port_space space, struct rdma_cm_id **real)
{
	const int error = real_open("multicast");

	if (error)
		return error;
	return REAL(rdma_create_id)(NULL, real, NULL, space) ? -errno : 0;
}

int multicast_find_source(const struct id *id, struct sockaddr *group,
			  struct sockaddr_storage *source)
{
	struct rdma_cm_id *real;
	int error = open_real_id(id->cm.ps, &real);

	if (error)
		return error;
	error = REAL(rdma_resolve_addr)(real, NULL, group, RESOLVE_TIMEOUT_MS) ? -errno : 0;
	*source = real->route.addr.src_storage;
	REAL(rdma_destroy_id)(real);
	return error;
}

static void membership_free(struct membership *membership)
{
	if (membership->real)
		REAL(rdma_destroy_id)(membership->real);
	free(membership);
}

/* The QP is left alone, since the program may have destroyed it through verbs. */
void multicast_leave_all(struct id *id)
{
	struct membership *membership, *next;

	LL_FOREACH_SAFE(id->memberships, membership, next)
		membership_free(membership);
	id->memberships = NULL;
}

/* The real id's event then says what became of it. */
static int ask_kernel(struct id *id, struct membership *membership,
		      struct rdma_cm_join_mc_attr_ex *attr)
{
	struct sockaddr_storage source = id->cm.route.addr.src_storage;
	const int error = open_real_id(id->cm.ps, &membership->real);

	if (error)
		return error;
	*port_in((struct sockaddr *)&source) = 0;
	if (REAL(rdma_bind_addr)(membership->real, (struct sockaddr *)&source))
		return -errno;
	return REAL(rdma_join_multicast_ex)(membership->real, attr, NULL) &&
			       !membership->real->event ?
		       -errno :
		       0;
}

static int attach(const struct id *id, struct membership *membership, uint32_t join_flags)
{
	const struct rdma_cm_event *outcome = membership->real->event;
	int error = outcome->status;

	membership->gid = outcome->param.ud.ah_attr.grh.dgid;
	membership->lid = outcome->param.ud.ah_attr.dlid;
	if (error || !id->cm.qp || join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER)
		return error;
	error = -ibv_attach_mcast(id->cm.qp, &membership->gid, membership->lid);
	membership->is_attached = !error;
	return error;
}

int our_join_multicast_ex(struct rdma_cm_id *cm, struct rdma_cm_join_mc_attr_ex *attr,
			  void *context)
{
	struct id *id = id_of(cm);
	struct membership *membership;
	struct event *event;
	int error, status;

	if (!id_is_datagram(id) || !cm->verbs || !attr ||
	    !(attr->comp_mask & RDMA_CM_JOIN_MC_ATTR_ADDRESS) || !port_in(attr->addr))
		return to_errno(-EINVAL);
	membership = calloc(1, sizeof(*membership));
	if (!membership)
		return to_errno(-ENOMEM);
	memcpy(&membership->address, attr->addr, address_size(attr->addr));
	error = ask_kernel(id, membership, attr);
	if (error) {
		membership_free(membership);
		return to_errno(error);
	}
	status = attach(id, membership, attr->join_flags);

	process_lock();
	LL_PREPEND(id->memberships, membership);
	event = event_post(
		id, status ? RDMA_CM_EVENT_MULTICAST_ERROR : RDMA_CM_EVENT_MULTICAST_JOIN, status);
	if (event) {
		event->cm.param.ud = membership->real->event->param.ud;
		event->cm.param.ud.private_data = context;
		event->membership = membership;
	}
	channels_wake();
	process_unlock();
	return finish_call(id, event ? 0 : -ENOMEM);
}

int our_join_multicast(struct rdma_cm_id *cm, struct sockaddr *address, void *context)
{
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = RDMA_MC_JOIN_FLAG_FULLMEMBER,
		.addr = address,
	};

	return address ? our_join_multicast_ex(cm, &attr, context) : to_errno(-EINVAL);
}

int our_leave_multicast(struct rdma_cm_id *cm, struct sockaddr *address)
{
	struct id *id = id_of(cm);
	struct membership *membership;

	if (!address || !port_in(address))
		return to_errno(-EINVAL);
	process_lock();
	LL_FOREACH(id->memberships, membership)
		if (!memcmp(&membership->address, address, address_size(address)))
			break;
	if (membership) {
		LL_DELETE(id->memberships, membership);
		id_drop_events(id, membership);
	}
	process_unlock();
	if (!membership)
		return to_errno(-EADDRNOTAVAIL);
	if (membership->is_attached && cm->qp)
		ibv_detach_mcast(cm->qp, &membership->gid, membership->lid);
	membership_free(membership);
	return 0;
}
