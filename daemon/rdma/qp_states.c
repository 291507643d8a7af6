// SPDX-License-Identifier: BSD-2-Clause
/* Reads the kernel's list of QPs over RDMA netlink. */
#include "daemon/rdma/qp_states.h"

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>

#include "proto/base/table.h"

#define DEVICES_MAX 256

/* It is hashed as bytes. */
struct qp_key {
	char device[QPLINK_DEVICE_MAX + 1];
	uint32_t qpn;
};

struct qp_state {
	struct qp_key key;
	uint8_t state; /* enum ibv_qp_state */
	UT_hash_handle by_key;
};

struct device_indexes {
	uint32_t indexes[DEVICES_MAX];
	size_t count;
};

static int take_device(struct nl_msg *reply, void *arg)
{
	const struct nlattr *index =
		nlmsg_find_attr(nlmsg_hdr(reply), 0, RDMA_NLDEV_ATTR_DEV_INDEX);
	struct device_indexes *devices = arg;

	if (index && devices->count < DEVICES_MAX)
		devices->indexes[devices->count++] = nla_get_u32(index);
	return NL_OK;
}

static void take_qp(struct qp_states *states, const struct nlattr *name, const struct nlattr *entry)
{
	const struct nlattr *qpn =
		nla_find(nla_data(entry), nla_len(entry), RDMA_NLDEV_ATTR_RES_LQPN);
	const struct nlattr *state =
		nla_find(nla_data(entry), nla_len(entry), RDMA_NLDEV_ATTR_RES_STATE);
	struct qp_state *qp = qpn && state ? calloc(1, sizeof(*qp)) : NULL;

	if (!qp)
		return;
	nla_strlcpy(qp->key.device, name, sizeof(qp->key.device));
	qp->key.qpn = nla_get_u32(qpn);
	qp->state = nla_get_u8(state);
	if (!table_add(states->table, by_key, key, qp))
		free(qp);
}

static int take_qps(struct nl_msg *reply, void *arg)
{
	const struct nlattr *name = nlmsg_find_attr(nlmsg_hdr(reply), 0, RDMA_NLDEV_ATTR_DEV_NAME);
	const struct nlattr *list = nlmsg_find_attr(nlmsg_hdr(reply), 0, RDMA_NLDEV_ATTR_RES_QP);
	const struct nlattr *entry;
	int left;

	if (name && list)
		nla_for_each_nested(entry, list, left) take_qp(arg, name, entry);
	return NL_OK;
}

/* @device may be NULL. */
static void dump(struct nl_sock *socket, enum rdma_nldev_command command, const uint32_t *device,
		 nl_recvmsg_msg_cb_t take, void *arg)
{
	struct nl_msg *request =
		nlmsg_alloc_simple(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, (int)command), NLM_F_DUMP);

	if (request && (!device || !nla_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX, *device)) &&
	    !nl_socket_modify_cb(socket, NL_CB_VALID, NL_CB_CUSTOM, take, arg) &&
	    nl_send_auto(socket, request) > 0)
		nl_recvmsgs_default(socket);
	nlmsg_free(request);
}

static void read_all(struct job *job)
{
	struct qp_states *states = container_of(job, struct qp_states, job);
	struct nl_sock *socket = nl_socket_alloc();
	struct device_indexes devices = { 0 };

	if (socket && !nl_connect(socket, NETLINK_RDMA)) {
		nl_socket_disable_auto_ack(socket);
		dump(socket, RDMA_NLDEV_CMD_GET, NULL, take_device, &devices);
	}
	for (size_t i = 0; i < devices.count; i++)
		dump(socket, RDMA_NLDEV_CMD_RES_QP_GET, &devices.indexes[i], take_qps, states);
	nl_socket_free(socket);
}

static void clear(struct qp_states *states)
{
	struct qp_state *qp = states->table;

	HASH_CLEAR(by_key, states->table);
	while (qp) {
		struct qp_state *next = qp->by_key.next;

		free(qp);
		qp = next;
	}
}

static void begin_reading(struct qp_states *states);

static void on_read(struct job *job)
{
	struct qp_states *states = container_of(job, struct qp_states, job);
	struct qp_states_wait *wait, *next;

	DL_FOREACH_SAFE(states->waits, wait, next) {
		if (wait->reading != states->readings)
			continue;
		qp_states_cancel(states, wait);
		wait->read(wait, states);
	}
	clear(states);
	states->is_reading = false;
	if (states->waits)
		begin_reading(states);
}

static void begin_reading(struct qp_states *states)
{
	states->readings++;
	states->is_reading = true;
	states->job = (struct job){ read_all, on_read, LANE_QP_STATES };
	workers_submit(states->workers, &states->job);
}

void qp_states_ask(struct qp_states *states, struct workers *workers, struct qp_states_wait *wait)
{
	qp_states_cancel(states, wait);
	states->workers = workers;
	wait->reading = states->readings + 1;
	DL_APPEND(states->waits, wait);
	if (!states->is_reading)
		begin_reading(states);
}

void qp_states_cancel(struct qp_states *states, struct qp_states_wait *wait)
{
	if (wait->reading)
		DL_DELETE(states->waits, wait);
	wait->reading = 0;
}

const char *qp_state_name(enum ibv_qp_state state)
{
	static const char *const names[] = {
		[IBV_QPS_RESET] = "RESET", [IBV_QPS_INIT] = "INIT", [IBV_QPS_RTR] = "RTR",
		[IBV_QPS_RTS] = "RTS",	   [IBV_QPS_SQD] = "SQD",   [IBV_QPS_SQE] = "SQE",
		[IBV_QPS_ERR] = "ERR",
	};

	return state <= IBV_QPS_ERR ? names[state] : NULL;
}

enum ibv_qp_state qp_states_find(const struct qp_states *states, const char *device, uint32_t qpn)
{
	struct qp_key key = { .qpn = qpn };
	const struct qp_state *qp;

	memcpy(key.device, device, strnlen(device, QPLINK_DEVICE_MAX));
	qp = table_find(states->table, by_key, &key);
	return qp ? (enum ibv_qp_state)qp->state : IBV_QPS_UNKNOWN;
}
