// SPDX-License-Identifier: BSD-2-Clause
/*
 * Connects QPs that the application makes itself, and checks a message on each connection.
 *
 *   own-qps ud|xrc SERVICE COUNT       accepts so many; with ud, on one QP
 *   own-qps ud|xrc SERVICE HOST TEXT   sends the text
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <qplink.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GRH_SIZE 40
#define OWN_QKEY 0x4242

static struct qplink_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static char buffer[256];

static void check(int error)
{
	if (error)
		errx(1, "%s: %s", qplink_reason_name(qplink_last_reason()), qplink_last_message());
}

static void *made(void *object, const char *what)
{
	if (!object)
		err(1, "cannot make %s", what);
	return object;
}

static void await_completion(void)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		sched_yield();
	if (wc.status)
		errx(1, "%s", ibv_wc_status_str(wc.status));
}

static struct ibv_qp *make_qp(enum ibv_qp_type type, struct ibv_xrcd *domain)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { 4, 4, 1, 1 },
		.qp_type = type,
		.sq_sig_all = 1,
		.comp_mask = domain ? IBV_QP_INIT_ATTR_XRCD : IBV_QP_INIT_ATTR_PD,
		.pd = pd,
		.xrcd = domain,
	};

	return made(ibv_create_qp_ex(pd->context, &attr), "a QP");
}

static struct qplink_info report(struct qplink_conn *conn)
{
	struct qplink_info info = { .size = sizeof(info) };

	check(qplink_get_info(conn, &info));
	printf("{\"event\": \"ready\", \"qpn\": %u, \"rd_in\": %u, \"rd_out\": %u, \"peer_qkey\": %u}\n",
	       info.qpn, info.rd_in, info.rd_out, info.peer_qkey);
	return info;
}

static void call(enum ibv_qp_type type, const char *service, const char *host, const char *text)
{
	struct ibv_sge sge = { (uintptr_t)buffer, (uint32_t)strlen(text) + 1, mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;
	struct ibv_qp *qp = make_qp(type, NULL);
	struct qplink_conn *conn;
	struct qplink_info info;

	snprintf(buffer, sizeof(buffer), "%s", text);
	check(qplink_resolve(context, host, NULL, &conn));
	check(qplink_set_qp(conn, qp));
	check(qplink_connect(conn, service, NULL));
	info = report(conn);
	wr.wr.ud.ah = qplink_ah(conn);
	wr.wr.ud.remote_qpn = info.peer_qpn;
	wr.wr.ud.remote_qkey = info.peer_qkey;
	wr.qp_type.xrc.remote_srqn = info.peer_srq_num;
	if (ibv_post_send(qp, &wr, &bad))
		errx(1, "cannot send");
	await_completion();
	check(qplink_finish(conn, NULL, 0, 0));
	qplink_conn_close(conn);
	ibv_destroy_qp(qp);
}

static void take_one(struct qplink_listener *listener, struct ibv_qp *qp, struct ibv_srq *srq)
{
	struct ibv_sge sge = { (uintptr_t)buffer, sizeof(buffer), mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &sge, .num_sge = 1 }, *bad;
	struct qplink_conn_options options = { .size = sizeof(options) };
	struct qplink_conn *conn;

	if (srq ? ibv_get_srq_num(srq, &options.srq_num) || ibv_post_srq_recv(srq, &wr, &bad) :
		  ibv_post_recv(qp, &wr, &bad))
		errx(1, "cannot post a receive");
	check(qplink_get_request(listener, &conn, QPLINK_FOREVER));
	check(qplink_set_qp(conn, qp));
	check(qplink_accept(conn, &options));
	report(conn);
	await_completion();
	printf("{\"event\": \"received\", \"text\": \"%s\"}\n", buffer + (srq ? 0 : GRH_SIZE));
	check(qplink_finish(conn, NULL, 0, 0));
	qplink_conn_close(conn);
}

static void serve_ud(struct qplink_listener *listener, long count)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .qkey = OWN_QKEY, .port_num = 1 };
	struct ibv_qp *qp = make_qp(IBV_QPT_UD, NULL);

	if (ibv_modify_qp(qp, &init, IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_PORT | IBV_QP_PKEY_INDEX))
		errx(1, "cannot move the QP to INIT");
	while (count--)
		take_one(listener, qp, NULL);
	ibv_destroy_qp(qp);
}

static void serve_xrc(struct qplink_listener *listener, long count)
{
	struct ibv_xrcd_init_attr private = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					      O_CREAT };
	struct ibv_srq_init_attr_ex attr = {
		.attr = { 4, 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = pd,
		.xrcd = made(ibv_open_xrcd(pd->context, &private), "an XRC domain"),
		.cq = cq,
	};
	struct ibv_srq *srq = made(ibv_create_srq_ex(pd->context, &attr), "an SRQ");

	while (count--) {
		struct ibv_qp *qp = make_qp(IBV_QPT_XRC_RECV, attr.xrcd);

		take_one(listener, qp, srq);
		ibv_destroy_qp(qp);
	}
	ibv_destroy_srq(srq);
	ibv_close_xrcd(attr.xrcd);
}

int main(int argc, char **argv)
{
	const int is_ud = argc > 1 && !strcmp(argv[1], "ud");
	struct qplink_listener *listener;

	if (argc != 4 && argc != 5)
		errx(2, "usage: own-qps ud|xrc SERVICE COUNT | own-qps ud|xrc SERVICE HOST TEXT");
	setvbuf(stdout, NULL, _IOLBF, 0);
	check(qplink_open(NULL, &context));
	check(qplink_hold_device(context, NULL, &pd));
	cq = made(ibv_create_cq(pd->context, 8, NULL, NULL, 0), "a CQ");
	mr = made(ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE), "a region");
	if (argc == 5) {
		call(is_ud ? IBV_QPT_UD : IBV_QPT_XRC_SEND, argv[2], argv[3], argv[4]);
	} else {
		check(qplink_listen(context, argv[2], NULL, &listener));
		puts("{\"event\": \"listening\"}");
		(is_ud ? serve_ud : serve_xrc)(listener, strtol(argv[3], NULL, 10));
	}
	ibv_dereg_mr(mr);
	ibv_destroy_cq(cq);
	qplink_close(context);
	return 0;
}
