// SPDX-License-Identifier: BSD-2-Clause
/* Turns a plan into the attributes of INIT, RTR and RTS. */
#include "lib/common/qp_attr.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define CONNECTED_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define CONNECTED_RTR                                                                   \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | \
	 IBV_QP_PKEY_INDEX)
#define CONNECTED_RTS (IBV_QP_STATE | IBV_QP_SQ_PSN)
#define RELIABLE_RTR \
	(CONNECTED_RTR | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER | IBV_QP_ACCESS_FLAGS)
#define RELIABLE_RTS                                                            \
	(CONNECTED_RTS | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

/* The attributes that each type of QP takes at each transition. The kernel refuses any others. */
static const struct qp_masks {
	int init, rtr, rts;
} masks_by_type[] = {
	[IBV_QPT_RC] = { .init = CONNECTED_INIT, .rtr = RELIABLE_RTR, .rts = RELIABLE_RTS },
	[IBV_QPT_UC] = { .init = CONNECTED_INIT, .rtr = CONNECTED_RTR, .rts = CONNECTED_RTS },
	[IBV_QPT_UD] = { .init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
			 .rtr = IBV_QP_STATE | IBV_QP_PKEY_INDEX,
			 .rts = IBV_QP_STATE | IBV_QP_SQ_PSN },
	/* The kernel's modify_qp_mask() drops the attributes that an XRC role lacks. */
	[IBV_QPT_XRC_SEND] = { .init = CONNECTED_INIT, .rtr = RELIABLE_RTR, .rts = RELIABLE_RTS },
	[IBV_QPT_XRC_RECV] = { .init = CONNECTED_INIT, .rtr = RELIABLE_RTR, .rts = RELIABLE_RTS },
};

bool qp_type_is_supported(enum ibv_qp_type type)
{
	return (size_t)type < sizeof(masks_by_type) / sizeof(*masks_by_type) &&
	       masks_by_type[type].init;
}

static const struct qp_masks *masks_of(const struct qp_plan *plan)
{
	const enum ibv_qp_type type = (enum ibv_qp_type)plan->qp_kind;

	return &masks_by_type[qp_type_is_supported(type) ? type : IBV_QPT_RC];
}

int qp_attr_init(const struct qp_plan *plan, struct ibv_qp_attr *attr)
{
	*attr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_INIT,
		.pkey_index = plan->pkey_index,
		.port_num = plan->port_num,
		.qkey = plan->qp_kind == QP_UD ? QPLINK_QKEY : 0,
		/* Some drivers can add access later but not take it away. */
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
	};
	return masks_of(plan)->init;
}

int qp_attr_rtr(const struct qp_plan *plan, struct ibv_qp_attr *attr)
{
	*attr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTR,
		.path_mtu = (enum ibv_mtu)plan->mtu,
		.dest_qp_num = plan->dest_qpn,
		.rq_psn = plan->rq_psn,
		.pkey_index = plan->pkey_index,
		.max_dest_rd_atomic = plan->rd_in,
		.min_rnr_timer = plan->min_rnr_timer,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = { .dlid = plan->dlid,
			     .sl = plan->sl,
			     .static_rate = (uint8_t)plan->static_rate,
			     .port_num = plan->port_num },
	};
	if (plan->is_global) {
		attr->ah_attr.is_global = 1;
		attr->ah_attr.grh.sgid_index = plan->sgid_index;
		attr->ah_attr.grh.flow_label = plan->flow_label;
		attr->ah_attr.grh.hop_limit = plan->hop_limit;
		attr->ah_attr.grh.traffic_class = plan->traffic_class;
		memcpy(attr->ah_attr.grh.dgid.raw, plan->dgid, GID_SIZE);
	}
	if (plan->rd_in)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	return masks_of(plan)->rtr;
}

int qp_attr_rts(const struct qp_plan *plan, struct ibv_qp_attr *attr)
{
	*attr = (struct ibv_qp_attr){
		.qp_state = IBV_QPS_RTS,
		.sq_psn = plan->sq_psn,
		.timeout = plan->timeout,
		.retry_cnt = plan->retry_cnt,
		.rnr_retry = plan->rnr_retry,
		.max_rd_atomic = plan->rd_out,
	};
	return masks_of(plan)->rts;
}

int qp_move(const struct qp_plan *plan, qp_modify_fn *modify, void *qp, enum ibv_qp_state *stage)
{
	struct ibv_qp_attr attr;
	int mask = qp_attr_rtr(plan, &attr);
	int error = modify(qp, &attr, mask);

	/* The kernel waits one second for the neighbour, which one lost probe uses up. */
	if (error == ETIMEDOUT)
		error = modify(qp, &attr, mask);
	*stage = IBV_QPS_RTR;
	if (error)
		return error;
	*stage = IBV_QPS_RTS;
	mask = qp_attr_rts(plan, &attr);
	return modify(qp, &attr, mask);
}

static const char *likely_cause(enum ibv_qp_state stage, int error)
{
	switch (error) {
	case ETIMEDOUT:
	case EHOSTUNREACH:
		return "the peer's RDMA address does not answer ARP or neighbour discovery";
	case ENETUNREACH:
		return "there is no route from this GID to the peer's";
	case ENODATA:
	case EADDRNOTAVAIL:
		return "the local address has just been removed";
	case ENODEV:
		return "the GID's interface is gone or belongs to another network namespace";
	case EIO:
		return "the device has failed or been removed";
	case ENOENT:
		return "the QP has been destroyed";
	case ENOMEM:
		return "the device or the kernel is out of memory";
	case EINVAL:
		if (stage == IBV_QPS_INIT)
			return "the QP is not in RESET, or the port or P_Key does not exist";
		if (stage == IBV_QPS_RTR)
			return "the QP is not in INIT on this port, or the path does not suit it";
		return "the QP has left RTR, or the device refuses the depth or timers";
	default:
		return "the driver refused; see the kernel's log";
	}
}

int qp_move_fault(struct fault *fault, const struct qp_plan *plan, const char *device,
		  const uint8_t source_gid[GID_SIZE], enum ibv_qp_state stage, int error)
{
	struct address_text peer = gid_text(plan->dgid);
	const char *name = strerror(error);
	const char *at_rtr = plan->qp_kind == QP_UD ? "RTR or the address handle" : "RTR";
	const char *step = stage == IBV_QPS_RTR ? at_rtr : "RTS";

	if (stage == IBV_QPS_INIT)
		return fault_set(fault, QPLINK_REASON_QP_FAILED,
				 "INIT failed on %s port %u (%s): %s", device, plan->port_num, name,
				 likely_cause(stage, error));
	if (!plan->is_global)
		snprintf(peer.text, sizeof(peer.text), "LID %u", plan->dlid);
	return fault_set(fault, QPLINK_REASON_QP_FAILED,
			 "%s failed on %s port %u (%s): %s; "
			 "GID %s (index %u) to %s, MTU %u, rd_in %u, rd_out %u",
			 step, device, plan->port_num, name, likely_cause(stage, error),
			 gid_text(source_gid).text, plan->sgid_index, peer.text,
			 mtu_bytes((enum mtu_code)plan->mtu), plan->rd_in, plan->rd_out);
}
