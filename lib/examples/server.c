// SPDX-License-Identifier: BSD-2-Clause
/*
 * A blocking server: echoes one message from each client, one client at a time.
 *
 *   cc server.c -o server $(pkg-config --cflags --libs qplink) && ./server SERVICE
 */
#include <err.h>
#include <qplink.h>
#include <stdio.h>

static char text[256];

static int echo(struct qplink_conn *conn, const struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)text, sizeof(text), mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &sge, .num_sge = 1 }, *bad_receive;
	struct ibv_send_wr send = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;
	struct ibv_qp *qp = qplink_qp(conn);
	struct ibv_wc wc;
	int count;

	/* The client may send before the accept returns, so the receive comes first. */
	if (ibv_post_recv(qp, &receive, &bad_receive) || qplink_accept(conn, NULL))
		return -1;
	while (!(count = ibv_poll_cq(qp->recv_cq, 1, &wc)))
		;
	if (count < 0 || wc.status != IBV_WC_SUCCESS)
		return -1;
	sge.length = wc.byte_len;
	return ibv_post_send(qp, &send, &bad) ? -1 : qplink_wait_end(conn, QPLINK_FOREVER);
}

static void serve(struct qplink_conn *conn)
{
	struct qplink_info info = { .size = sizeof(info) };
	struct ibv_mr *mr;

	if (qplink_create_qp(conn, NULL)) {
		warnx("%s", qplink_last_message());
		return;
	}
	mr = ibv_reg_mr(qplink_pd(conn), text, sizeof(text), IBV_ACCESS_LOCAL_WRITE);
	if (!mr)
		err(1, "cannot register memory");
	if (echo(conn, mr))
		qplink_disconnect(conn);
	qplink_get_info(conn, &info);
	printf("%s: %s\n", qplink_reason_name(info.reason), info.message);
	ibv_dereg_mr(mr);
}

int main(int argc, char **argv)
{
	struct qplink_listener *listener;
	struct qplink_context *context;
	struct qplink_conn *conn;

	if (argc != 2)
		errx(2, "usage: server SERVICE");
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (qplink_open(NULL, &context) || qplink_listen(context, argv[1], NULL, &listener))
		errx(1, "%s", qplink_last_message());
	puts("listening");

	while (!qplink_get_request(listener, &conn, QPLINK_FOREVER)) {
		serve(conn);
		qplink_conn_close(conn);
	}
	errx(1, "%s", qplink_last_message());
}
