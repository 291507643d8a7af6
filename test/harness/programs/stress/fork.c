// SPDX-License-Identifier: BSD-2-Clause
/* A child that tries its parent's handles, makes its own, and outlives its parent. */
#include <errno.h>
#include <unistd.h>

#include "test/harness/programs/stress/stress.h"

/* A WRITE of nothing needs no memory at the peer, but its QP must acknowledge it. */
static void prove(struct qplink_conn *conn)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_qp *qp = qplink_qp(conn);
	struct ibv_send_wr *bad;
	struct ibv_wc wc;
	int count;

	require(qp && !ibv_post_send(qp, &wr, &bad));
	while (!(count = ibv_poll_cq(qp->send_cq, 1, &wc)))
		usleep(1000);
	require(count == 1 && wc.status == IBV_WC_SUCCESS);
}

static struct qplink_conn *connect_one(const struct task *task)
{
	struct qplink_conn *conn = prepare(task);

	require(!qplink_connect(conn, task->service, NULL));
	prove(conn);
	return conn;
}

static void try_inheritance(const struct task *task, struct qplink_listener *listener,
			    struct qplink_conn *conn)
{
	struct qplink_event event = { .size = sizeof(event) };
	struct qplink_conn *other;

	require(qplink_get_event(task->context, &event, QPLINK_FOREVER) == -EINVAL);
	require(qplink_resolve(task->context, task->host, NULL, &other) == -EINVAL);
	require(qplink_get_request(listener, &other, QPLINK_FOREVER) == -EINVAL);
	require(qplink_wait_end(conn, QPLINK_FOREVER) == -EINVAL);
	require(qplink_disconnect(conn) == -EINVAL && !qplink_qp(conn));
	qplink_interrupt(task->context);
	qplink_conn_close(conn);
	qplink_listener_close(listener);
	qplink_close(task->context);
}

static void be_child(struct task task)
{
	struct qplink_conn *conn;

	require(!qplink_open(NULL, &task.context));
	conn = connect_one(&task);
	say("child", ",\"pid\":%d,\"qpn\":%u", getpid(), qplink_qp(conn)->qp_num);
	for (;;)
		pause();
}

void run_fork(const struct task *task)
{
	struct qplink_conn *conn = connect_one(task);
	struct qplink_listener *listener;
	struct qplink_conn *request;
	pid_t child;

	require(!qplink_listen(task->context, task->service, NULL, &listener));
	child = fork();
	require(child >= 0);
	if (!child) {
		try_inheritance(task, listener, conn);
		be_child(*task);
	}
	require(!qplink_get_request(listener, &request, QPLINK_FOREVER));
	require(!qplink_reject(request, NULL, 0));
	require(qplink_wait_end(conn, 0) == -EAGAIN);
	prove(conn);
	say("parent", ",\"qpn\":%u", qplink_qp(conn)->qp_num);
	await_cue();
}
