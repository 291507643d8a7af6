// SPDX-License-Identifier: BSD-2-Clause
/* Makes a connection's QP and memory, and shows the QP as the kernel has it. */
#include "puppet.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#define SENDS 16

/* A verbs context, the library's or our own, for as long as a QP uses it. */
struct device {
	struct watch watch;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	bool own;
	int users;
	struct device *next;
};

static struct device *devices;

static void take_cq_events(struct watch *watch)
{
	const struct device *device = (struct device *)watch;
	struct ibv_cq *cq;
	void *user;

	while (!ibv_get_cq_event(device->channel, &cq, &user)) {
		struct conn *conn;

		ibv_ack_cq_events(cq, 1);
		conn = pool_cq_conn(user);
		if (conn && conn->handle) {
			ibv_req_notify_cq(cq, 0);
			take_completions(conn);
		}
	}
}

static struct ibv_pd *open_own(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *verbs = NULL;

	for (int i = 0; list && list[i]; i++)
		if (!strcmp(ibv_get_device_name(list[i]), name))
			verbs = ibv_open_device(list[i]);
	require(verbs, "cannot open %s", name);
	ibv_free_device_list(list);
	return ibv_alloc_pd(verbs);
}

struct device *device_get(const char *name, bool own)
{
	struct device *device = devices;
	struct ibv_pd *pd = NULL;

	while (device &&
	       (device->own != own || strcmp(device->pd->context->device->name, name) != 0))
		device = device->next;
	if (!device) {
		if (own)
			pd = open_own(name);
		else if (qplink_hold_device(context, name, &pd))
			return NULL;
		device = allocate(sizeof(*device));
		*device = (struct device){ .pd = pd, .own = own };
		device->channel = pd ? ibv_create_comp_channel(pd->context) : NULL;
		require(device->channel, "cannot use %s: %s", name, strerror(errno));
		device->watch = (struct watch){ take_cq_events, device->channel->fd };
		fcntl(device->watch.fd, F_SETFL, O_NONBLOCK);
		watch_start(&device->watch);
		LL_PREPEND(devices, device);
	}
	device->users++;
	return device;
}

struct ibv_comp_channel *device_channel(const struct device *device)
{
	return device->channel;
}

void device_put(struct device *device)
{
	struct ibv_context *verbs = device->pd->context;

	if (--device->users)
		return;
	watch_stop(&device->watch);
	require(!ibv_destroy_comp_channel(device->channel), "a CQ has outlived its connection");
	if (device->own) {
		ibv_dealloc_pd(device->pd);
		ibv_close_device(verbs);
	} else {
		qplink_release_device(context, device->pd);
	}
	LL_DELETE(devices, device);
	free(device);
}

COMMAND(default_device)
{
	struct ibv_pd *pd;
	const int result = qplink_hold_device(context, NULL, &pd);

	if (result)
		return result;
	put_text(call->reply, "device", ibv_get_device_name(pd->context->device));
	qplink_release_device(context, pd);
	return 0;
}

void arg_qp_plan(struct call *call, struct qp_plan *plan)
{
	static const char *const owners[] = { "library", "own", "manual", NULL };
	static const char *const types[] = { "default", "rc", "uc", "ud", NULL };
	static const enum ibv_qp_type codes[] = { 0, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };

	plan->owner = (enum qp_owner)arg_choice(call, "qp", owners);
	plan->type = codes[arg_choice(call, "type", types)];
	plan->receives = (uint32_t)arg_number(call, "receives", 4);
	plan->flags = arg_flag(call, "no_write", QPLINK_QP_NO_REMOTE_WRITE) |
		      arg_flag(call, "no_atomic", QPLINK_QP_NO_REMOTE_ATOMIC);
	plan->memory = (uint32_t)arg_number(call, "memory", 1024);
}

static int move_manually(struct conn *conn, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask;
	const int result = qplink_qp_attr(conn->handle, state, &attr, &mask);

	if (!result)
		require(!ibv_modify_qp(conn->qp, &attr, mask), "state %d is refused", state);
	return result;
}

static int create_own(struct conn *conn, const struct ibv_qp_cap *cap)
{
	const struct device *device = conn->device;
	struct ibv_cq *cq = ibv_create_cq(device->pd->context, (int)(SENDS + cap->max_recv_wr),
					  conn, device->channel, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = *cap,
		.qp_type = conn->plan.type ? conn->plan.type : IBV_QPT_RC,
	};
	int result;

	conn->qp = cq ? ibv_create_qp(device->pd, &init) : NULL;
	require(conn->qp, "cannot create a QP: %s", strerror(errno));
	if (conn->plan.owner == QP_OWN)
		return qplink_set_qp(conn->handle, conn->qp);
	result = qplink_set_manual(conn->handle, init.qp_type, conn->qp->qp_num);
	return result ? result : move_manually(conn, IBV_QPS_INIT);
}

int register_memory(struct conn *conn)
{
	const size_t size =
		2 * (size_t)conn->plan.memory + (size_t)conn->plan.receives * MESSAGE_SIZE;
	void *memory = allocate(size);
	int error;

	conn->mr = ibv_reg_mr(conn->qp->pd, memory, size,
			      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				      IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
	error = conn->mr ? 0 : errno;
	if (error)
		free(memory);
	return error;
}

struct ibv_qp_cap qp_cap(const struct qp_plan *plan)
{
	return (struct ibv_qp_cap){ SENDS, plan->receives + 1, 1, 1, MESSAGE_SIZE };
}

int qp_create(struct conn *conn, const struct qp_plan *plan)
{
	struct qplink_info info = { .size = sizeof(info) };
	struct qplink_qp_options options = {
		.size = sizeof(options),
		.qp_context = conn,
		.cap = qp_cap(plan),
		.qp_type = plan->type,
		.flags = plan->flags,
	};
	int result;

	require(!conn->device, "the connection has a QP already");
	qplink_get_info(conn->handle, &info);
	conn->plan = *plan;
	conn->device = device_get(info.device, plan->owner != QP_LIBRARY);
	if (!conn->device)
		return -qplink_reason_errno(qplink_last_reason());
	options.channel = conn->device->channel;
	result = plan->owner == QP_LIBRARY ? qplink_create_qp(conn->handle, &options) :
					     create_own(conn, &options.cap);
	if (result) {
		qp_destroy(conn);
		return result;
	}
	if (plan->owner == QP_LIBRARY)
		conn->qp = qplink_qp(conn->handle);
	require(!register_memory(conn), "cannot register memory: %s", strerror(errno));
	ibv_req_notify_cq(conn->qp->recv_cq, 0);
	post_receives(conn);
	return 0;
}

void qp_destroy(struct conn *conn)
{
	if (conn->qp && conn->plan.owner != QP_LIBRARY) {
		struct ibv_cq *cq = conn->qp->recv_cq;

		ibv_destroy_qp(conn->qp);
		ibv_destroy_cq(cq);
	}
	if (conn->mr && !conn->is_pooled) {
		void *memory = conn->mr->addr;

		ibv_dereg_mr(conn->mr);
		free(memory);
	}
	if (conn->device)
		device_put(conn->device);
	conn->qp = NULL;
	conn->mr = NULL;
	conn->device = NULL;
}

COMMAND(create_qp)
{
	struct conn *conn = arg_conn(call);
	struct qp_plan plan;
	int result;

	arg_qp_plan(call, &plan);
	if (arg_number(call, "pool", 0)) {
		result = qplink_take_qp(conn->handle, pool);
		if (!result)
			pool_adopt_qp(conn);
	} else {
		result = qp_create(conn, &plan);
	}
	if (!result) {
		put_number(call->reply, "address", (int64_t)(uintptr_t)conn->mr->addr);
		put_number(call->reply, "rkey", conn->mr->rkey);
	}
	return result;
}

/* Creates a QP, or a group's QPs, to carry no data. With "pd" they share the first member's. */
COMMAND(create_bare_qp)
{
	struct qplink_conn *handle = arg_conn(call)->handle;
	const struct qplink_qp_options options = {
		.size = sizeof(options),
		.pd = arg_number(call, "pd", 0) ? qplink_pd(qplink_member(handle, 0)) : NULL,
	};

	return (arg_number(call, "blocking", 1) ? qplink_create_qp :
						  qplink_create_qp_start)(handle, &options);
}

/* Gives a manual connection a number that belongs to no QP. */
COMMAND(set_manual)
{
	return qplink_set_manual(arg_conn(call)->handle, IBV_QPT_RC,
				 (uint32_t)arg_number(call, "qpn", 0));
}

/* Applies RTR and RTS to a manual connection's QP. */
COMMAND(move)
{
	struct conn *conn = arg_conn(call);
	const int result = move_manually(conn, IBV_QPS_RTR);

	return result ? result : move_manually(conn, IBV_QPS_RTS);
}

COMMAND(query_qp)
{
	static const char *const states[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };
	struct ibv_qp *qp = arg_conn(call)->qp;
	json_object *reply = call->reply;
	struct ibv_device_attr limits;
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	require(qp && !ibv_query_qp(qp, &attr, (IBV_QP_DEST_QPN << 1) - 1, &init) &&
			!ibv_query_device(qp->context, &limits),
		"cannot query the QP");
	put_text(reply, "state", states[attr.qp_state]);
	put_text(reply, "type", qp->qp_type == IBV_QPT_UC ? "uc" : "rc");
	put_number(reply, "qpn", qp->qp_num);
	put_number(reply, "mtu", 128 << attr.path_mtu);
	put_gid(reply, "dgid", &attr.ah_attr.grh.dgid);
#define PUT(from, field) put_number(reply, #field, (from).field)
	PUT(attr, dest_qp_num);
	PUT(attr, rq_psn);
	PUT(attr, sq_psn);
	PUT(attr, qp_access_flags);
	PUT(attr, pkey_index);
	PUT(attr, port_num);
	PUT(attr, max_rd_atomic);
	PUT(attr, max_dest_rd_atomic);
	PUT(attr, min_rnr_timer);
	PUT(attr, timeout);
	PUT(attr, retry_cnt);
	PUT(attr, rnr_retry);
	PUT(attr.ah_attr, sl);
	PUT(attr.ah_attr, dlid);
	PUT(attr.ah_attr, is_global);
	PUT(attr.ah_attr.grh, sgid_index);
	PUT(attr.ah_attr.grh, flow_label);
	PUT(attr.ah_attr.grh, hop_limit);
	PUT(attr.ah_attr.grh, traffic_class);
	PUT(limits, max_qp_rd_atom);
	PUT(limits, max_qp_init_rd_atom);
	return 0;
}
