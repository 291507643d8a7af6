// SPDX-License-Identifier: BSD-2-Clause
/*
 * A blocking client: sends a line to an echo server and prints the answer.
 *
 *   cc client.c -o client $(pkg-config --cflags --libs qplink) && ./client HOST SERVICE TEXT
 */
#include <err.h>
#include <qplink.h>
#include <stdio.h>
#include <string.h>

static struct {
	char out[256], in[256];
} text;

static void check(int error)
{
	if (error)
		errx(1, "%s", qplink_last_message());
}

static void post_receive(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)text.in, sizeof(text.in) - 1, mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(qp, &wr, &bad))
		errx(1, "cannot post a receive");
}

static void send_and_await_answer(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)text.out, (uint32_t)strlen(text.out), mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;
	struct ibv_wc wc;
	int count;

	if (ibv_post_send(qp, &wr, &bad))
		errx(1, "cannot send");

	/* If the server dies, qplink flushes the QP, so this cannot go on for ever. */
	while (!(count = ibv_poll_cq(qp->recv_cq, 1, &wc)))
		;
	if (count < 0 || wc.status != IBV_WC_SUCCESS)
		errx(1, "no answer came");
}

int main(int argc, char **argv)
{
	struct qplink_context *context;
	struct qplink_conn *conn;
	struct ibv_mr *mr;

	if (argc != 4 || strlen(argv[3]) >= sizeof(text.out))
		errx(2, "usage: client HOST SERVICE TEXT (up to 255 bytes)");
	snprintf(text.out, sizeof(text.out), "%s", argv[3]);

	check(qplink_open(NULL, &context));
	check(qplink_resolve(context, argv[1], NULL, &conn));
	check(qplink_create_qp(conn, NULL));
	mr = ibv_reg_mr(qplink_pd(conn), &text, sizeof(text), IBV_ACCESS_LOCAL_WRITE);
	if (!mr)
		err(1, "cannot register memory");
	post_receive(qplink_qp(conn), mr);
	check(qplink_connect(conn, argv[2], NULL));

	send_and_await_answer(qplink_qp(conn), mr);
	puts(text.in);

	qplink_conn_close(conn);
	ibv_dereg_mr(mr);
	qplink_close(context);
	return 0;
}
