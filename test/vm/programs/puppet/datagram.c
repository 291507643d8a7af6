// SPDX-License-Identifier: BSD-2-Clause
/* Sends any bytes to a UD QP, as a stray program on the fabric would. */
#include "puppet.h"

#include <arpa/inet.h>
#include <stdlib.h>

#define PORT 1
#define GID_IPV4 1

static struct ibv_qp *create_ud_qp(struct ibv_pd *pd)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_send_sge = 1 },
		.qp_type = IBV_QPT_UD,
		.sq_sig_all = 1,
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;
	static const struct {
		enum ibv_qp_state state;
		int mask;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY },
		{ IBV_QPS_RTR, 0 },
		{ IBV_QPS_RTS, IBV_QP_SQ_PSN },
	};

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		struct ibv_qp_attr attr = { .qp_state = steps[i].state, .port_num = PORT };

		require(qp && !ibv_modify_qp(qp, &attr, IBV_QP_STATE | steps[i].mask), "no UD QP");
	}
	return qp;
}

static void send_and_wait(struct ibv_pd *pd, struct ibv_send_wr *wr)
{
	struct ibv_qp *qp = create_ud_qp(pd);
	struct ibv_cq *cq = qp->send_cq;
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	require(!ibv_post_send(qp, wr, &bad), "cannot post the datagram");
	while (!ibv_poll_cq(cq, 1, &wc))
		;
	require(!wc.status, "the datagram failed: %s", ibv_wc_status_str(wc.status));
	ibv_destroy_qp(qp);
	ibv_destroy_cq(cq);
}

COMMAND(datagram)
{
	struct ibv_ah_attr path = {
		.grh = { .sgid_index = GID_IPV4, .hop_limit = 1 },
		.is_global = 1,
		.port_num = PORT,
	};
	struct ibv_sge sge;
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	size_t size;
	void *data;
	const int result = qplink_hold_device(context, "rxe0", &pd);

	if (result)
		return result;
	require(inet_pton(AF_INET6, arg_text(call, "gid", ""), path.grh.dgid.raw), "not a GID");
	data = arg_data(call, &size);
	mr = ibv_reg_mr(pd, data, size + 1, 0);
	wr.wr.ud.ah = ibv_create_ah(pd, &path);
	wr.wr.ud.remote_qpn = (uint32_t)arg_number(call, "qpn", 0);
	wr.wr.ud.remote_qkey = (uint32_t)arg_number(call, "qkey", 0);
	require(mr && wr.wr.ud.ah, "cannot address the datagram");
	sge = (struct ibv_sge){ (uintptr_t)data, (uint32_t)size, mr->lkey };
	send_and_wait(pd, &wr);

	ibv_destroy_ah(wr.wr.ud.ah);
	ibv_dereg_mr(mr);
	free(data);
	qplink_release_device(context, pd);
	return 0;
}
