// SPDX-License-Identifier: BSD-2-Clause
/* Encodes verbs commands as ioctls, which unlike write() the kernel takes from any process. */
#include "daemon/rdma/mover/uverbs.h"

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <sys/ioctl.h>

#define DRIVER_ID_MAX 63
#define ATTRS_MAX 3

static void add_attr(struct ib_uverbs_ioctl_hdr *header, uint16_t id, uint64_t data, size_t size)
{
	header->attrs[header->num_attrs++] = (struct ib_uverbs_attr){
		.attr_id = id,
		.len = (uint16_t)size,
		.flags = UVERBS_ATTR_F_MANDATORY,
		.data = data,
	};
	header->length += sizeof(struct ib_uverbs_attr);
}

/* @in is the request's address, or the request itself if it has no more than eight bytes. */
static int invoke(const struct uverbs *verbs, uint64_t command, uint64_t in, size_t in_size,
		  void *out, size_t out_size)
{
	union {
		struct ib_uverbs_ioctl_hdr header;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) +
			  ATTRS_MAX * sizeof(struct ib_uverbs_attr)];
	} request = { .room = { 0 } };
	struct ib_uverbs_ioctl_hdr *header = &request.header;

	header->length = sizeof(*header);
	header->object_id = UVERBS_OBJECT_DEVICE;
	header->method_id = UVERBS_METHOD_INVOKE_WRITE;
	header->driver_id = verbs->driver_id;
	add_attr(header, UVERBS_ATTR_WRITE_CMD, command, sizeof(command));
	add_attr(header, UVERBS_ATTR_CORE_IN, in, in_size);
	if (out)
		add_attr(header, UVERBS_ATTR_CORE_OUT, (uintptr_t)out, out_size);
	return ioctl(verbs->fd, RDMA_VERBS_IOCTL, header) ? errno : 0;
}

int uverbs_query_guid(const struct uverbs *verbs, uint64_t *node_guid)
{
	struct ib_uverbs_query_device_resp response = { 0 };
	int error = invoke(verbs, IB_USER_VERBS_CMD_QUERY_DEVICE, (uintptr_t)&response,
			   sizeof(struct ib_uverbs_query_device), &response, sizeof(response));

	*node_guid = response.node_guid;
	return error;
}

int uverbs_modify_qp(const struct uverbs *verbs, uint32_t handle, const struct ibv_qp_attr *attr,
		     int mask)
{
	const struct ibv_ah_attr *path = &attr->ah_attr;
	struct ib_uverbs_modify_qp request = {
		.dest = {
			.dlid = path->dlid,
			.sl = path->sl,
			.port_num = path->port_num,
			.is_global = path->is_global,
			.sgid_index = path->grh.sgid_index,
			.flow_label = path->grh.flow_label,
			.hop_limit = path->grh.hop_limit,
			.traffic_class = path->grh.traffic_class,
		},
		.qp_handle = handle,
		.attr_mask = (uint32_t)mask,
		.qp_state = (uint8_t)attr->qp_state,
		.qp_access_flags = attr->qp_access_flags,
		.pkey_index = attr->pkey_index,
		.path_mtu = (uint8_t)attr->path_mtu,
		.dest_qp_num = attr->dest_qp_num,
		.rq_psn = attr->rq_psn,
		.sq_psn = attr->sq_psn,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.min_rnr_timer = attr->min_rnr_timer,
		.timeout = attr->timeout,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
	};

	memcpy(request.dest.dgid, path->grh.dgid.raw, sizeof(request.dest.dgid));
	return invoke(verbs, IB_USER_VERBS_CMD_MODIFY_QP, (uintptr_t)&request, sizeof(request),
		      NULL, 0);
}

/* libibverbs keeps the id to itself, and netlink omits some. A wrong one just gives EINVAL. */
uint32_t uverbs_find_driver(int fd)
{
	struct uverbs verbs = { .fd = fd };
	uint64_t guid;

	for (verbs.driver_id = 1; verbs.driver_id <= DRIVER_ID_MAX; verbs.driver_id++) {
		if (!uverbs_query_guid(&verbs, &guid))
			return verbs.driver_id;
	}
	return 0;
}
