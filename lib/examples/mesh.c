// SPDX-License-Identifier: BSD-2-Clause
/*
 * One rank of a job: connects to all the others, whatever order they start in, and greets each.
 *
 *   cc mesh.c -o mesh $(pkg-config --cflags --libs qplink) && ./mesh JOB RANK HOST0 HOST1...
 */
#include <arpa/inet.h>
#include <err.h>
#include <qplink.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

static void check(int error)
{
	if (error)
		errx(1, "%s", qplink_last_message());
}

/* Each QP gets its receive before it is connected. A greeting is only immediate data. */
static int prepare(struct ibv_qp *qp, void *user)
{
	struct ibv_recv_wr wr = { 0 }, *bad;

	printf("made QP %u\n", qp->qp_num);
	return ibv_post_recv(qp, &wr, &bad);
}

static void greet(struct qplink_conn *conn, uint32_t rank)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND_WITH_IMM,
				  .send_flags = IBV_SEND_SIGNALED,
				  .imm_data = htonl(rank) };
	struct ibv_send_wr *bad;

	if (ibv_post_send(qplink_qp(conn), &wr, &bad))
		errx(1, "cannot send");
}

static void take_completions(struct ibv_cq *cq, uint32_t count)
{
	for (struct ibv_wc wc; count; count--) {
		int taken;

		while (!(taken = ibv_poll_cq(cq, 1, &wc)))
			sched_yield();
		if (taken < 0 || wc.status != IBV_WC_SUCCESS)
			errx(1, "a greeting was lost");
		if (wc.opcode & IBV_WC_RECV)
			printf("heard rank %u\n", ntohl(wc.imm_data));
	}
}

int main(int argc, char **argv)
{
	const struct qplink_open_options wait = { .size = sizeof(wait),
						  .timeout_ms = 60000,
						  .flags = QPLINK_OPEN_WAIT };
	const struct qplink_pool_options hooks = { .size = sizeof(hooks), .prepare = prepare };
	struct qplink_qp_options qp = { .size = sizeof(qp) };
	struct qplink_mesh_options options = { .size = sizeof(options) };
	struct qplink_context *context;
	struct qplink_mesh *mesh;
	struct qplink_conn *conn;
	uint32_t rank, ranks;

	if (argc < 4)
		errx(2, "usage: mesh JOB RANK HOST0 HOST1...");
	rank = (uint32_t)strtoul(argv[2], NULL, 10);
	ranks = (uint32_t)argc - 3;

	check(qplink_open(&wait, &context));
	check(qplink_hold_device(context, NULL, &qp.pd));
	qp.send_cq = qp.recv_cq = ibv_create_cq(qp.pd->context, 2 * (int)ranks, NULL, NULL, 0);
	if (!qp.recv_cq)
		err(1, "cannot create a CQ");
	check(qplink_pool_open(context, 0, &qp, &hooks, &options.pool));
	check(qplink_mesh_open(context, argv[1], rank, (const char *const *)argv + 3, ranks,
			       &options, &mesh));
	/* Faster ranks may send already. Their completions wait in the CQ until this returns. */
	check(qplink_mesh_wait(mesh, QPLINK_FOREVER));

	for (uint32_t other = 0; other < ranks; other++)
		if (other != rank && !qplink_mesh_conn(mesh, other, &conn, 0))
			greet(conn, rank);
	take_completions(qp.recv_cq, 2 * (ranks - 1));
	for (uint32_t other = 0; other < ranks; other++)
		if (other != rank && !qplink_mesh_conn(mesh, other, &conn, 0))
			check(qplink_finish(conn, NULL, 0, 0));

	qplink_mesh_close(mesh);
	qplink_pool_close(options.pool);
	ibv_destroy_cq(qp.recv_cq);
	qplink_close(context);
	return 0;
}
