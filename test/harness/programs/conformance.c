// SPDX-License-Identifier: BSD-2-Clause
/*
 * Does legal and illegal things with verbs on one port, and prints what comes of each as key=value.
 * The same output from the model and from the real driver shows how far the model can be believed.
 */
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SIZE 8192
#define IPV4_GID 1
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)
#define INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define RTR                                                                             \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RTS                                                                                    \
	(IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

static struct ibv_pd *pd;
static struct ibv_mr *mr;
static char memory[2 * SIZE];
static struct ibv_qp_attr usual = {
	.port_num = 1,
	.qp_access_flags = ALL_ACCESS,
	.path_mtu = IBV_MTU_1024,
	.max_dest_rd_atomic = 4,
	.max_rd_atomic = 4,
	.min_rnr_timer = 1,
	.timeout = 15,
	.retry_cnt = 2,
	.ah_attr = { .port_num = 1,
		     .is_global = 1,
		     .grh = { .sgid_index = IPV4_GID, .hop_limit = 1 } },
};

static void say(const char *key, int error)
{
	printf("%s=%s\n", key, error ? strerrorname_np(error) : "ok");
}

static struct ibv_qp *new_qp(void)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 64, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { 16, 16, 1, 1 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &attr) : NULL;

	if (!qp)
		err(1, "cannot create a QP");
	return qp;
}

static int move(struct ibv_qp *qp, struct ibv_qp_attr attr, enum ibv_qp_state state, int mask)
{
	attr.qp_state = state;
	return ibv_modify_qp(qp, &attr, mask);
}

static int post_send(struct ibv_qp *qp, enum ibv_wr_opcode opcode, uint32_t size, uint32_t rkey)
{
	struct ibv_sge sge = { (uintptr_t)memory, size, mr->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = opcode,
					.wr.rdma = { (uintptr_t)memory + SIZE, rkey } };

	return ibv_post_send(qp, &wr, &bad);
}

static int post_receive(struct ibv_qp *qp, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)memory + SIZE, size, mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = 1 };

	return ibv_post_recv(qp, &wr, &bad);
}

static void say_completion(const char *key, struct ibv_qp *qp)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(qp->send_cq, 1, &wc)))
		sched_yield();
	printf("%s=%s\n", key, count < 0 ? "no completion" : ibv_wc_status_str(wc.status));
}

static void try_transitions(void)
{
	struct ibv_qp *qp = new_qp();
	struct ibv_qp_attr attr = usual;
	struct ibv_qp_init_attr ignored;

	say("receive_in_reset", post_receive(qp, 8));
	say("reset_to_rtr", move(qp, usual, IBV_QPS_RTR, RTR));
	say("reset_to_err", move(qp, usual, IBV_QPS_ERR, IBV_QP_STATE));
	say("init_without_port", move(qp, usual, IBV_QPS_INIT, INIT & ~IBV_QP_PORT));
	say("init_with_a_psn", move(qp, usual, IBV_QPS_INIT, INIT | IBV_QP_SQ_PSN));
	say("init", move(qp, usual, IBV_QPS_INIT, INIT));
	say("init_again", move(qp, usual, IBV_QPS_INIT, INIT));
	say("receive_in_init", post_receive(qp, 8));
	say("init_to_rts", move(qp, usual, IBV_QPS_RTS, RTS));
	attr.ah_attr.is_global = 0;
	say("rtr_without_grh", move(qp, attr, IBV_QPS_RTR, RTR));
	attr = usual;
	attr.ah_attr.grh.sgid_index = 77;
	say("rtr_from_an_empty_gid_slot", move(qp, attr, IBV_QPS_RTR, RTR));
	attr = usual;
	attr.ah_attr.grh.dgid.raw[15] = 222;
	say("rtr_to_nobody", move(qp, attr, IBV_QPS_RTR, RTR));
	attr = usual;
	attr.max_dest_rd_atomic = 3;
	say("rtr", move(qp, attr, IBV_QPS_RTR, RTR));
	say("rtr_again", move(qp, attr, IBV_QPS_RTR, RTR));
	attr.max_rd_atomic = 129;
	say("rts_too_deep", move(qp, attr, IBV_QPS_RTS, RTS));
	attr.max_rd_atomic = 5;
	say("rts", move(qp, attr, IBV_QPS_RTS, RTS));
	ibv_query_qp(qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC, &ignored);
	printf("depths_for_3_and_5=%u %u\n", attr.max_dest_rd_atomic, attr.max_rd_atomic);
	say("err", move(qp, usual, IBV_QPS_ERR, IBV_QP_STATE));
	say_completion("flushed_receive", qp);
	say("destroy_a_used_cq", ibv_destroy_cq(qp->send_cq));
	say("reset", move(qp, usual, IBV_QPS_RESET, IBV_QP_STATE));
	say("init_after_reset", move(qp, usual, IBV_QPS_INIT, INIT));
	say("ece", ibv_query_ece(qp, &(struct ibv_ece){ 0 }));
	say("send_in_init", post_send(qp, IBV_WR_SEND, 8, 0));
}

/* Connects two new QPs, and returns the requester. The responder gets these attributes. */
static struct ibv_qp *connect_to(struct ibv_qp_attr theirs, struct ibv_qp **responder)
{
	struct ibv_qp *qps[2] = { new_qp(), new_qp() };
	struct ibv_qp_attr attrs[2] = { usual, theirs };

	for (int i = 0; i < 2; i++) {
		attrs[i].dest_qp_num = qps[!i]->qp_num;
		if (move(qps[i], attrs[i], IBV_QPS_INIT, INIT) ||
		    move(qps[i], attrs[i], IBV_QPS_RTR, RTR) ||
		    move(qps[i], attrs[i], IBV_QPS_RTS, RTS))
			errx(1, "cannot connect two QPs");
	}
	*responder = qps[1];
	return qps[0];
}

/* With a @receive_size of 0, no receive is posted. */
static void try_work(const char *key, struct ibv_qp_attr theirs, enum ibv_wr_opcode opcode,
		     uint32_t receive_size, uint32_t rkey)
{
	struct ibv_qp *responder, *qp = connect_to(theirs, &responder);

	if ((receive_size && post_receive(responder, receive_size)) ||
	    post_send(qp, opcode, SIZE, rkey))
		errx(1, "%s: cannot post", key);
	say_completion(key, qp);
}

static void try_data(void)
{
	struct ibv_qp_attr theirs = usual;
	struct ibv_qp *responder, *qp;

	try_work("send", usual, IBV_WR_SEND, SIZE, 0);
	try_work("write", usual, IBV_WR_RDMA_WRITE, 0, mr->rkey);
	try_work("read", usual, IBV_WR_RDMA_READ, 0, mr->rkey);
	try_work("send_without_a_receive", usual, IBV_WR_SEND, 0, 0);
	try_work("send_into_a_short_receive", usual, IBV_WR_SEND, 8, 0);
	try_work("write_with_a_wrong_key", usual, IBV_WR_RDMA_WRITE, 0, mr->rkey + 0x10000);
	theirs.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	try_work("read_without_access", theirs, IBV_WR_RDMA_READ, 0, mr->rkey);
	theirs = usual;
	theirs.max_dest_rd_atomic = 0;
	try_work("read_at_depth_0", theirs, IBV_WR_RDMA_READ, 0, mr->rkey);
	theirs = usual;
	theirs.path_mtu = IBV_MTU_512;
	try_work("write_with_another_mtu", theirs, IBV_WR_RDMA_WRITE, 0, mr->rkey);

	qp = connect_to(usual, &responder);
	move(responder, usual, IBV_QPS_ERR, IBV_QP_STATE);
	post_send(qp, IBV_WR_RDMA_WRITE, 8, mr->rkey);
	say_completion("write_to_a_flushed_qp", qp);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_device_attr device;
	struct ibv_port_attr port;

	pd = context ? ibv_alloc_pd(context) : NULL;
	mr = pd ? ibv_reg_mr(pd, memory, sizeof(memory), ALL_ACCESS) : NULL;
	if (!mr || ibv_query_device(context, &device) || ibv_query_port(context, 1, &port) ||
	    ibv_query_gid(context, 1, IPV4_GID, &usual.ah_attr.grh.dgid))
		err(1, "cannot use the device");
	printf("depths=%d %d %d\n", device.max_qp_rd_atom, device.max_qp_init_rd_atom,
	       device.max_res_rd_atom);
	printf("port=mtu %d, lid %u, %d GIDs, %u P_Key\n", 128 << port.active_mtu, port.lid,
	       port.gid_tbl_len, port.pkey_tbl_len);
	printf("needs_grh=%d\n", port.flags & IBV_QPF_GRH_REQUIRED);
	try_transitions();
	try_data();
	/* Its objects are left to the kernel, which is no leak that a sanitizer should report. */
	fflush(stdout);
	_exit(0);
}
