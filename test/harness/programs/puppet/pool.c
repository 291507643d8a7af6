// SPDX-License-Identifier: BSD-2-Clause
/* The puppet's one pool. Each of its QPs is prepared with a stand-in for a connection. */
#include "puppet.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct qplink_pool *pool;
static struct device *device;
static char device_name[QPLINK_DEVICE_MAX + 1];
static struct qp_plan plan;
static atomic_int prepared, released;

static int prepare(struct ibv_qp *qp, __attribute__((unused)) void *user)
{
	struct conn *stand_in = allocate(sizeof(*stand_in));
	int error;

	*stand_in = (struct conn){ .id = -1, .plan = plan, .qp = qp, .is_pooled = true };
	error = register_memory(stand_in);
	if (error) {
		free(stand_in);
		return error;
	}
	qp->qp_context = stand_in;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): see pool_cq_conn() */
	qp->recv_cq->cq_context = (void *)((uintptr_t)qp->qp_num << 1 | 1);
	ibv_req_notify_cq(qp->recv_cq, 0);
	post_receives(stand_in);
	prepared++;
	return 0;
}

static void release(void *qp_context, __attribute__((unused)) void *user)
{
	struct conn *stand_in = qp_context;
	void *memory = stand_in->mr->addr;

	ibv_dereg_mr(stand_in->mr);
	free(memory);
	free(stand_in);
	released++;
}

void pool_adopt_qp(struct conn *conn)
{
	const struct conn *stand_in;

	conn->qp = qplink_qp(conn->handle);
	stand_in = conn->qp->qp_context;
	conn->plan = stand_in->plan;
	conn->mr = stand_in->mr;
	conn->is_pooled = true;
	conn->device = device_get(conn->qp->context->device->name, false);
	conn->qp->recv_cq->cq_context = conn;
}

/*
 * The library may destroy a QP that we do not hold at any time, and its stand-in with it. So until
 * then its CQ's context is no pointer, but the QP's number with the lowest bit set.
 */
struct conn *pool_cq_conn(void *cq_context)
{
	const uintptr_t word = (uintptr_t)cq_context;
	struct qplink_conn *handle;
	struct conn *conn;

	if (!(word & 1))
		return cq_context;
	if (!qplink_listener_notify(listener_with_pool(), (uint32_t)(word >> 1), &handle)) {
		conn = conn_adopt(handle);
		conn->taken_from = qplink_listener_user(listener_with_pool());
		pool_adopt_qp(conn);
	} else {
		handle = qplink_find_conn(context, device_name, (uint32_t)(word >> 1));
		if (!handle)
			return NULL;
		conn = member_adopt(handle);
		qplink_notify(handle);
	}
	line_print(conn_line(conn, "overtaken"));
	return conn;
}

/* With "bare" its QPs have only the library's objects, on any device, and are not prepared. */
COMMAND(pool_open)
{
	struct qplink_pool_options options = { .size = sizeof(options),
					       .device = arg_text(call, "device", NULL) };
	struct qplink_qp_options qp = { .size = sizeof(qp) };
	const uint32_t count = (uint32_t)arg_number(call, "count", 0);
	int result;

	arg_qp_plan(call, &plan);
	qp.qp_type = plan.type;
	if (!arg_number(call, "bare", 0)) {
		snprintf(device_name, sizeof(device_name), "%s", options.device ?: "rxe0");
		device = device_get(device_name, false);
		qp.channel = device_channel(device);
		qp.cap = qp_cap(&plan);
		options.prepare = prepare;
		options.release = release;
	}
	result = qplink_pool_open(context, count, &qp, &options, &pool);
	if (result && device)
		device_put(device);
	if (result)
		device = NULL;
	return result;
}

/* For a bare pool. Gives the number of the QP that it has taken. */
COMMAND(take_bare_qp)
{
	struct conn *conn = arg_conn(call);
	const int result = qplink_take_qp(conn->handle, pool);

	if (!result)
		put_number(call->reply, "qpn", qplink_qp(conn->handle)->qp_num);
	return result;
}

COMMAND(pool_state)
{
	put_number(call->reply, "count", pool ? qplink_pool_count(pool) : 0);
	put_number(call->reply, "prepared", prepared);
	put_number(call->reply, "released", released);
	return 0;
}

COMMAND(pool_close)
{
	qplink_pool_close(pool);
	pool = NULL;
	if (device)
		device_put(device);
	device = NULL;
	return 0;
}
