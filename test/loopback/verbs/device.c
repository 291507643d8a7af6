// SPDX-License-Identifier: BSD-2-Clause
/* Lists, opens and queries devices, and reads their events. */
#include "test/loopback/verbs/request.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#undef ibv_query_port

enum { DEVICES_MAX = 256 };

/* A context may outlive the list that it came from, so a device that was once seen is kept. */
static struct ibv_device known[DEVICES_MAX];
static size_t known_count;
static pthread_mutex_t known_lock = PTHREAD_MUTEX_INITIALIZER;

/* The model describes each device in one row, in the folder where sysfs would. */
static struct ibv_device *read_device(const char *path)
{
	struct ibv_device device = { 0 }, *found = known;
	/* The preload of ibsim would redirect an open() of this path. */
	const int fd = openat(AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	char row[256] = "";

	if (fd < 0)
		return NULL;
	(void)!read(fd, row, sizeof(row) - 1);
	close(fd);
	row_string(row, "name", device.name, sizeof(device.name));
	row_string(row, "node", device.dev_name, sizeof(device.dev_name));
	device.node_type = (enum ibv_node_type)row_number(row, "node_type");
	device.transport_type = (enum ibv_transport_type)row_number(row, "transport");

	pthread_mutex_lock(&known_lock);
	while (found < known + known_count && memcmp(found, &device, sizeof(device)) != 0)
		found++;
	if (found == known + DEVICES_MAX)
		abort();
	if (found == known + known_count)
		memcpy(&known[known_count++], &device, sizeof(device));
	pthread_mutex_unlock(&known_lock);
	return found;
}

struct ibv_device **ibv_get_device_list(int *num_devices)
{
	struct ibv_device **list;
	glob_t found = { 0 };
	int count = 0;

	if (glob("/sys/class/infiniband_verbs/*/model", 0, NULL, &found) == GLOB_NOSPACE)
		return creation_failed(NULL, ENOMEM);
	list = calloc(found.gl_pathc + 1, sizeof(*list));
	for (size_t i = 0; list && i < found.gl_pathc; i++) {
		list[count] = read_device(found.gl_pathv[i]);
		count += list[count] != NULL;
	}
	globfree(&found);
	if (num_devices)
		*num_devices = count;
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct verbs_context *extended = calloc(1, sizeof(*extended));
	struct ibv_context *context = &extended->context;
	struct sockaddr_un node = { .sun_family = AF_UNIX };
	int events[2] = { -1, -1 };
	struct text text;
	int error;

	if (!extended)
		return NULL;
	extended->sz = sizeof(*extended);
	context->abi_compat = __VERBS_ABI_IS_EXTENDED;
	set_xrc_ops(extended);
	snprintf(node.sun_path, sizeof(node.sun_path), "/dev/infiniband/%s", device->dev_name);
	text_start(&text, "get_context");
	context->cmd_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (context->cmd_fd < 0 || pipe2(events, O_CLOEXEC) ||
	    connect(context->cmd_fd, (struct sockaddr *)&node, sizeof(node)))
		error = errno;
	else
		error = request_send(context->cmd_fd, &text, events[1]);
	close(events[1]);
	context->async_fd = events[0];
	context->device = device;
	context->num_comp_vectors = 1;
	set_data_ops(&context->ops);
	if (!error)
		return context;
	ibv_close_device(context);
	return creation_failed(NULL, error);
}

int ibv_close_device(struct ibv_context *context)
{
	close(context->cmd_fd);
	close(context->async_fd);
	free(verbs_get_ctx(context));
	return 0;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	struct text reply;
	const int error = request(context, &reply, "query_device");
	const char *row = reply.bytes;

	if (error)
		return error;
	*attr = (struct ibv_device_attr){
		.node_guid = htobe64(row_number(row, "guid")),
		.vendor_id = (uint32_t)row_number(row, "vendor_id"),
		.max_qp = (int)row_number(row, "max_qp"),
		.max_qp_wr = (int)row_number(row, "max_qp_wr"),
		.max_sge = (int)row_number(row, "max_sge"),
		.max_cqe = (int)row_number(row, "max_cqe"),
		.max_srq = (int)row_number(row, "max_srq"),
		.max_qp_rd_atom = (int)row_number(row, "max_qp_rd_atom"),
		.max_qp_init_rd_atom = (int)row_number(row, "max_qp_init_rd_atom"),
		.max_res_rd_atom = (int)row_number(row, "max_res_rd_atom"),
		.local_ca_ack_delay = (uint8_t)row_number(row, "ack_delay"),
		.atomic_cap = IBV_ATOMIC_HCA,
		.phys_port_cnt = (uint8_t)row_number(row, "ports"),
	};
	row_string(row, "firmware", attr->fw_ver, sizeof(attr->fw_ver));
	return 0;
}

/* The inline function of the same name has cleared a whole struct ibv_port_attr. */
int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *compat)
{
	struct ibv_port_attr *attr = (struct ibv_port_attr *)compat;
	struct text reply;
	const int error = request(context, &reply, "query_port port=%u", port);
	const char *row = reply.bytes;

	if (error)
		return error;
	attr->state = (enum ibv_port_state)row_number(row, "state");
	attr->max_mtu = IBV_MTU_4096;
	attr->active_mtu = (enum ibv_mtu)row_number(row, "active_mtu");
	attr->gid_tbl_len = (int)row_number(row, "gid_slots");
	attr->max_msg_sz = 1U << 30;
	attr->pkey_tbl_len = (uint16_t)row_number(row, "pkey_slots");
	attr->lid = (uint16_t)row_number(row, "lid");
	attr->lmc = (uint8_t)row_number(row, "lmc");
	attr->sm_lid = (uint16_t)row_number(row, "sm_lid");
	attr->link_layer = (uint8_t)row_number(row, "link_layer");
	attr->flags = (uint8_t)row_number(row, "flags");
	return 0;
}

static void read_gid_entry(const char *row, struct ibv_gid_entry *entry)
{
	row_gid(row, "gid", &entry->gid);
	entry->gid_index = (uint32_t)row_number(row, "index");
	entry->port_num = (uint32_t)row_number(row, "port");
	entry->gid_type = (uint32_t)row_number(row, "type");
	entry->ndev_ifindex = (uint32_t)row_number(row, "ifindex");
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	struct text reply;
	const int error = request(context, &reply, "query_gid port=%u index=%u", port, index);

	if (!error)
		read_gid_entry(reply.bytes, entry);
	return error;
}

int ibv_query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry = { 0 };
	const int error = ibv_query_gid_ex(context, port, (uint32_t)index, &entry, 0);

	*gid = entry.gid;
	return error && error != ENODATA ? -1 : 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			     size_t max_entries, uint32_t flags, size_t entry_size)
{
	struct text reply;
	const int error = request(context, &reply, "query_gid_table");
	size_t count = 0;

	if (error)
		return -error;
	for (const char *row = row_next(reply.bytes); row; row = row_next(row)) {
		if (count == max_entries)
			return -EINVAL;
		read_gid_entry(row, &entries[count++]);
	}
	return (ssize_t)count;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	struct text reply;

	if (request(context, &reply, "query_pkey port=%u index=%d", port, index))
		return -1;
	*pkey = htobe16((uint16_t)row_number(reply.bytes, "pkey"));
	return 0;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	uint64_t record[2];
	const ssize_t size = read(context->async_fd, record, sizeof(record));

	/* The model closes its end when the device is taken away from its contexts. */
	if (!size)
		errno = EIO;
	if (size <= 0)
		return -1;
	memcpy(&event->element, &record[0], sizeof(event->element));
	event->event_type = (enum ibv_event_type)record[1];
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct ibv_cq *cq = event->element.cq;
	struct ibv_qp *qp = event->element.qp;

	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		add_acks(&cq->mutex, &cq->cond, &cq->async_events_completed, 1);
		break;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		add_acks(&qp->mutex, &qp->cond, &qp->events_completed, 1);
		break;
	default:
		break;
	}
}
