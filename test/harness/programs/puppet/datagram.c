// SPDX-License-Identifier: BSD-2-Clause
/* A UD QP that sends and receives any bytes, as a stray program or another release would. */
#include "puppet.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PORT 1
#define GID_IPV4 1
#define QKEY 0x51504c4b
#define SLOT_SIZE (sizeof(struct ibv_grh) + 4096)
#define RECEIVES 8

/* Made at first use, and kept for good. The last slot is for sending. */
static struct ibv_qp *qp;
static struct ibv_mr *mr;
static uint8_t slots[RECEIVES + 1][SLOT_SIZE];

static void create_ud_qp(struct ibv_pd *pd)
{
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY },
		{ IBV_QPS_RTR, 0 },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN },
	};
	struct ibv_qp_init_attr init = {
		.send_cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0),
		.recv_cq = ibv_create_cq(pd->context, RECEIVES, NULL, NULL, 0),
		.cap = { .max_send_wr = 1,
			 .max_send_sge = 1,
			 .max_recv_wr = RECEIVES,
			 .max_recv_sge = 1 },
		.qp_type = IBV_QPT_UD,
		.sq_sig_all = 1,
	};

	require(init.send_cq && init.recv_cq, "no CQs for datagrams");
	qp = ibv_create_qp(pd, &init);
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		struct ibv_qp_attr attr = { .qp_state = steps[i].state,
					    .port_num = PORT,
					    .qkey = QKEY };

		require(qp && !ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask), "no UD QP");
	}
}

static void post_receive(uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)slots[slot], SLOT_SIZE, mr->lkey };
	struct ibv_recv_wr *bad, wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	require(!ibv_post_recv(qp, &wr, &bad), "cannot post a receive for datagrams");
}

static void open_once(void)
{
	struct ibv_pd *pd;

	if (qp)
		return;
	require(!qplink_hold_device(context, "rxe0", &pd), "%s", qplink_last_message());
	create_ud_qp(pd);
	mr = ibv_reg_mr(pd, slots, sizeof(slots), IBV_ACCESS_LOCAL_WRITE);
	require(mr, "no memory for datagrams");
	for (uint64_t slot = 0; slot < RECEIVES; slot++)
		post_receive(slot);
}

static struct ibv_wc await(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cq, 1, &wc))
		usleep(1000);
	require(!wc.status, "the datagram failed: %s", ibv_wc_status_str(wc.status));
	return wc;
}

/* Sends `data` to `gid` and `qpn`, and replies with the `qpn` that it came from. */
COMMAND(datagram)
{
	struct ibv_ah_attr path = {
		.grh = { .sgid_index = GID_IPV4, .hop_limit = 1 },
		.is_global = 1,
		.port_num = PORT,
	};
	struct ibv_sge sge;
	struct ibv_send_wr *bad, wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };
	size_t size;
	void *data = arg_data(call, &size);

	open_once();
	require(size <= SLOT_SIZE, "the datagram is too long");
	memcpy(slots[RECEIVES], data, size);
	free(data);
	sge = (struct ibv_sge){ (uintptr_t)slots[RECEIVES], (uint32_t)size, mr->lkey };
	require(inet_pton(AF_INET6, arg_text(call, "gid", ""), path.grh.dgid.raw), "not a GID");
	wr.wr.ud.ah = ibv_create_ah(qp->pd, &path);
	wr.wr.ud.remote_qpn = (uint32_t)arg_number(call, "qpn", 0);
	wr.wr.ud.remote_qkey = QKEY;
	require(wr.wr.ud.ah && !ibv_post_send(qp, &wr, &bad), "cannot send the datagram");
	await(qp->send_cq);
	ibv_destroy_ah(wr.wr.ud.ah);
	put_number(call->reply, "qpn", qp->qp_num);
	return 0;
}

COMMAND(await_datagram)
{
	struct ibv_wc wc;

	open_once();
	wc = await(qp->recv_cq);
	put_data(call->reply, slots[wc.wr_id] + sizeof(struct ibv_grh),
		 wc.byte_len - sizeof(struct ibv_grh));
	post_receive(wc.wr_id);
	return 0;
}
