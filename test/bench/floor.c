// SPDX-License-Identifier: BSD-2-Clause
/*
 * The floor: the verbs calls of one end of each connection, one after another, with no messages.
 *
 *   bench-floor DEVICE PORT GID_INDEX PEER_GID PEER_LID COUNT shared|own
 *
 * The last word says whether the QPs share a receive queue, or each has its own as in cmtime.
 */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "lib/common/qp_attr.h"
#include "test/bench/rig.h"

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *verbs = NULL;

	must(list);
	for (struct ibv_device **at = list; *at; at++)
		if (!strcmp(ibv_get_device_name(*at), name))
			verbs = ibv_open_device(*at);
	ibv_free_device_list(list);
	must(verbs);
	return verbs;
}

static void make_qp(const struct rig *rig, const struct qp_plan *plan)
{
	struct ibv_qp_init_attr shape = rig->shape;
	struct ibv_qp *qp = ibv_create_qp(rig->pd, &shape);
	struct ibv_qp_attr attr;

	must(qp);
	must(!ibv_modify_qp(qp, &attr, qp_attr_init(plan, &attr)));
	must(!ibv_modify_qp(qp, &attr, qp_attr_rtr(plan, &attr)));
	must(!ibv_modify_qp(qp, &attr, qp_attr_rts(plan, &attr)));
}

int main(int argc, char **argv)
{
	struct qp_plan plan = { .qp_kind = QP_RC, .mtu = MTU_1024, .dest_qpn = QPN_MAX - 1 };
	double started, *each_ms;
	struct rig rig;
	int count;

	if (argc != 8 || inet_pton(AF_INET6, argv[4], plan.dgid) != 1)
		errx(2,
		     "usage: bench-floor DEVICE PORT GID_INDEX PEER_GID PEER_LID COUNT shared|own");
	plan.port_num = (uint8_t)count_argument(argv[2]);
	plan.sgid_index = (uint8_t)strtoul(argv[3], NULL, 10);
	plan.dlid = (uint16_t)strtoul(argv[5], NULL, 10);
	plan.is_global = !plan.dlid;
	plan.rd_in = plan.rd_out = READ_DEPTH;
	plan.hop_limit = 64;
	plan.timeout = 17;
	count = count_argument(argv[6]);
	each_ms = calloc((size_t)count, sizeof(*each_ms));
	must(each_ms);

	started = now_ms();
	rig_open(&rig, open_device(argv[1]));
	if (!strcmp(argv[7], "own"))
		rig.shape.srq = NULL;
	for (int i = 0; i < count; i++) {
		each_ms[i] = -now_ms();
		make_qp(&rig, &plan);
		each_ms[i] += now_ms();
	}
	report(count, now_ms() - started, each_ms);
	free(each_ms);
	return 0;
}
