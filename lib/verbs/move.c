// SPDX-License-Identifier: BSD-2-Clause
/* A QP's changes of state: applying them, or giving their attributes to the application. */
#include "lib/common/qp_attr.h"
#include "lib/conn/conn.h"

static int init_attr(uint8_t port_num, struct ibv_qp_attr *attr)
{
	return qp_attr_init(&(struct qp_plan){ .port_num = port_num }, attr);
}

int qp_apply_init(struct ibv_qp *qp, uint8_t port_num)
{
	struct ibv_qp_attr attr;
	const int mask = init_attr(port_num, &attr);

	return ibv_modify_qp(qp, &attr, mask);
}

static int read_attr(const struct qplink_conn *conn, enum ibv_qp_state state,
		     struct ibv_qp_attr *attr, int *mask)
{
	const int error = conn_expect_path(conn, "give QP attributes");

	if (error)
		return error;
	if (state == IBV_QPS_INIT)
		*mask = init_attr(conn->path.route.port_num, attr);
	else if (state != IBV_QPS_RTR && state != IBV_QPS_RTS)
		return fail(INVALID, "there are attributes for INIT, RTR and RTS only");
	else if (conn->has_plan)
		*mask = (state == IBV_QPS_RTR ? qp_attr_rtr : qp_attr_rts)(&conn->plan, attr);
	else if (conn->handle.reason)
		return handle_failure(&conn->handle);
	else
		return fail(INVALID, "RTR and RTS are not known until the peer has accepted");
	return 0;
}

int qplink_qp_attr(struct qplink_conn *conn, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		   int *mask)
{
	const int error = attr && mask ? handle_enter(handle_of(conn)) : fail_null("attr or mask");

	return error ?: context_leave(conn->handle.context, read_attr(conn, state, attr, mask));
}

static int modify(void *qp, struct ibv_qp_attr *attr, int mask)
{
	return ibv_modify_qp(qp, attr, mask);
}

static int run_move(struct gate_job *job)
{
	struct qplink_conn *conn = container_of(job, struct qplink_conn, move);

	return qp_move(&conn->plan, modify, conn->qp, &conn->move_stage);
}

static void move_done(struct gate_job *job, int error)
{
	struct qplink_conn *conn = container_of(job, struct qplink_conn, move);
	struct fault fault;

	conn_release(conn);
	if (conn->state == QPLINK_STATE_ENDED)
		return;
	if (!error) {
		handshake_moved(conn);
		return;
	}
	qp_move_fault(&fault, &conn->plan, conn->path.route.device, conn->path.port.gid,
		      conn->move_stage, error);
	fault.reason = QPLINK_REASON_QP_FAILED;
	conn_end(conn, &fault);
}

void qp_start_move(struct qplink_conn *conn)
{
	struct gate_key key = { .lane_key = WORK_MOVE };

	memcpy(key.source, conn->path.port.gid, GID_SIZE);
	memcpy(key.destination, conn->plan.dgid, GID_SIZE);
	conn->move = (struct gate_job){ .run = run_move, .done = move_done };
	conn->move_stage = IBV_QPS_RTR;
	conn_hold(conn, HELD_BY_MOVER);
	gate_submit(&conn->handle.context->gate, &conn->move, &key);
}

void qp_flush(struct qplink_conn *conn)
{
	/* This fails only if the device has gone, and then there is nothing left to flush. */
	if (conn->qp && !conn->no_flush)
		ibv_modify_qp(conn->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE);
}
