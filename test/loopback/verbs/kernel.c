// SPDX-License-Identifier: BSD-2-Clause
/* The system calls with which a daemon uses a lent descriptor, without libibverbs. */
#include "test/loopback/verbs/request.h"

#include <dlfcn.h>
#include <endian.h>
#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

/* The model knows its provider by this driver id, which no real driver has. */
#define PROVIDER UINT32_MAX
#define NEXT(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

/* Whether @fd is a context. If so, @node gets the path of its device's node. */
static bool is_context(int fd, struct sockaddr_un *node)
{
	socklen_t size = sizeof(*node) - 1;
	const int saved_errno = errno;
	bool found;

	*node = (struct sockaddr_un){ 0 };
	found = !getpeername(fd, (struct sockaddr *)node, &size) && node->sun_family == AF_UNIX &&
		strstr(node->sun_path, "/uverbs");
	errno = saved_errno;
	return found;
}

/* Shows a context as a character device, whose link count falls to 0 when its node is removed. */
int fstat(int fd, struct stat *status)
{
	struct sockaddr_un node;
	struct text text;

	if (NEXT(fstat)(fd, status))
		return -1;
	if (!S_ISSOCK(status->st_mode) || !is_context(fd, &node))
		return 0;
	text_start(&text, "stat");
	status->st_mode = S_IFCHR | 0666;
	status->st_nlink = request_send(fd, &text, -1) ? 0 : row_number(text.bytes, "links");
	return 0;
}

int getsockopt(int fd, int level, int name, void *value, socklen_t *size)
{
	struct sockaddr_un node;

	if (!is_context(fd, &node))
		return NEXT(getsockopt)(fd, level, name, value, size);
	errno = ENOTSOCK;
	return -1;
}

static int modify_qp(int fd, uint32_t driver_id, const struct ib_uverbs_modify_qp *command)
{
	const struct ib_uverbs_qp_dest *dest = &command->dest;
	struct ibv_ah_attr address = {
		.grh = { .flow_label = dest->flow_label,
			 .sgid_index = dest->sgid_index,
			 .hop_limit = dest->hop_limit,
			 .traffic_class = dest->traffic_class },
		.dlid = dest->dlid,
		.sl = dest->sl,
		.src_path_bits = dest->src_path_bits,
		.static_rate = dest->static_rate,
		.is_global = dest->is_global,
		.port_num = dest->port_num,
	};
	struct text text;

	memcpy(address.grh.dgid.raw, dest->dgid, sizeof(dest->dgid));
	text_start(&text, "modify_qp");
	text_add(&text,
		 " driver_id=%u handle=%u mask=%u qp_state=%u qkey=%u rq_psn=%u sq_psn=%u"
		 " dest_qp_num=%u access=%u pkey_index=%u path_mtu=%u max_rd_atomic=%u"
		 " max_dest_rd_atomic=%u min_rnr_timer=%u port_num=%u timeout=%u retry_cnt=%u"
		 " rnr_retry=%u",
		 driver_id, command->qp_handle, command->attr_mask, command->qp_state,
		 command->qkey, command->rq_psn, command->sq_psn, command->dest_qp_num,
		 command->qp_access_flags, command->pkey_index, command->path_mtu,
		 command->max_rd_atomic, command->max_dest_rd_atomic, command->min_rnr_timer,
		 command->port_num, command->timeout, command->retry_cnt, command->rnr_retry);
	text_add_address(&text, &address);
	return request_send(fd, &text, -1);
}

static int query_device(int fd, uint32_t driver_id, struct ib_uverbs_query_device_resp *response)
{
	struct text text;
	int error;

	text_start(&text, "query_device");
	text_add(&text, " driver_id=%u", driver_id);
	error = request_send(fd, &text, -1);
	if (!error)
		response->node_guid = htobe64(row_number(text.bytes, "guid"));
	return error;
}

static uint64_t attribute(const struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	for (int i = 0; i < header->num_attrs; i++) {
		if (header->attrs[i].attr_id == id)
			return header->attrs[i].data;
	}
	return 0;
}

static void *pointer_attribute(const struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel's interface holds it so
	return (void *)(uintptr_t)attribute(header, id);
}

static int invoke(int fd, const struct ib_uverbs_ioctl_hdr *header)
{
	if (header->object_id != UVERBS_OBJECT_DEVICE ||
	    header->method_id != UVERBS_METHOD_INVOKE_WRITE)
		return EPROTONOSUPPORT;
	switch (attribute(header, UVERBS_ATTR_WRITE_CMD)) {
	case IB_USER_VERBS_CMD_MODIFY_QP:
		return modify_qp(fd, header->driver_id,
				 pointer_attribute(header, UVERBS_ATTR_CORE_IN));
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		return query_device(fd, header->driver_id,
				    pointer_attribute(header, UVERBS_ATTR_CORE_OUT));
	default:
		return EOPNOTSUPP;
	}
}

int ioctl(int fd, unsigned long request, ...)
{
	struct sockaddr_un node;
	va_list arguments;
	void *argument;
	int error;

	va_start(arguments, request);
	argument = va_arg(arguments, void *);
	va_end(arguments);
	if (request != RDMA_VERBS_IOCTL || !is_context(fd, &node))
		return NEXT(ioctl)(fd, request, argument);
	error = invoke(fd, argument);
	if (!error)
		return 0;
	errno = error;
	return -1;
}

/* It goes through ioctl() so that a preload which watches transitions sees it, as on a guest. */
int modify_qp_as_provider(struct ibv_qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct ibv_ah_attr *address = &attr->ah_attr;
	struct ib_uverbs_modify_qp command = {
		.dest = { .flow_label = address->grh.flow_label,
			  .dlid = address->dlid,
			  .sgid_index = address->grh.sgid_index,
			  .hop_limit = address->grh.hop_limit,
			  .traffic_class = address->grh.traffic_class,
			  .sl = address->sl,
			  .src_path_bits = address->src_path_bits,
			  .static_rate = address->static_rate,
			  .is_global = address->is_global,
			  .port_num = address->port_num },
		.qp_handle = qp->handle,
		.attr_mask = (uint32_t)mask,
		.qkey = attr->qkey,
		.rq_psn = attr->rq_psn,
		.sq_psn = attr->sq_psn,
		.dest_qp_num = attr->dest_qp_num,
		.qp_access_flags = attr->qp_access_flags,
		.pkey_index = attr->pkey_index,
		.qp_state = (uint8_t)attr->qp_state,
		.path_mtu = (uint8_t)attr->path_mtu,
		.max_rd_atomic = attr->max_rd_atomic,
		.max_dest_rd_atomic = attr->max_dest_rd_atomic,
		.min_rnr_timer = attr->min_rnr_timer,
		.port_num = attr->port_num,
		.timeout = attr->timeout,
		.retry_cnt = attr->retry_cnt,
		.rnr_retry = attr->rnr_retry,
	};
	union {
		struct ib_uverbs_ioctl_hdr header;
		char room[sizeof(struct ib_uverbs_ioctl_hdr) + 2 * sizeof(struct ib_uverbs_attr)];
	} call = { .room = { 0 } };

	memcpy(command.dest.dgid, address->grh.dgid.raw, sizeof(command.dest.dgid));
	call.header.object_id = UVERBS_OBJECT_DEVICE;
	call.header.method_id = UVERBS_METHOD_INVOKE_WRITE;
	call.header.driver_id = PROVIDER;
	call.header.num_attrs = 2;
	call.header.attrs[0].attr_id = UVERBS_ATTR_WRITE_CMD;
	call.header.attrs[0].data = IB_USER_VERBS_CMD_MODIFY_QP;
	call.header.attrs[1].attr_id = UVERBS_ATTR_CORE_IN;
	call.header.attrs[1].data = (uintptr_t)&command;
	return ioctl(qp->context->cmd_fd, RDMA_VERBS_IOCTL, &call) ? errno : 0;
}
