// SPDX-License-Identifier: BSD-2-Clause
/* Queue pairs on a make-believe driver, moved with the real attributes. */
#include <errno.h>
#include <stdlib.h>

#include "lib/common/qp_attr.h"
#include "test/sim/sim.h"

#define REMOTE_READS (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

struct end *end_by_qpn(uint32_t qpn)
{
	CHECK("only real QP numbers travel", qpn && qpn <= world.end_count);
	return world.ends[qpn - 1];
}

struct bytes end_data(const struct end *end)
{
	static uint8_t pattern[QPLINK_DATA_MAX + UINT8_MAX];
	const size_t limit =
		end->attempt->link == LINK_STREAM ? QPLINK_DATA_MAX : QPLINK_DATA_MAX_UD;
	const size_t sizes[] = { 0, 0, 1, 16, 56, 200, limit };

	for (size_t i = 0; !pattern[sizeof(pattern) - 1]; i++)
		pattern[i] = (uint8_t)(1 + i % 251);
	return (struct bytes){ pattern + end->qpn % UINT8_MAX,
			       world.weather.mischief ? sizes[end->qpn % COUNT(sizes)] : 0 };
}

static uint8_t as_the_driver_keeps(const struct host *host, uint8_t depth)
{
	while (host->rounds_up && !powerof2(depth) && depth < DEPTH_MAX)
		depth++;
	return depth;
}

static int modify(void *subject, struct ibv_qp_attr *attr, int mask)
{
	struct end *end = subject;
	const struct host *host = end->process->host;
	struct qp *qp = &end->qp;

	CHECK("rule 1: a new QP is in INIT, and moves once", attr->qp_state == qp->state + 1);
	if (attr->qp_state != IBV_QPS_INIT && chance(world.weather.mischief / 5))
		return EINVAL;
	qp->state = attr->qp_state;
	if (mask & IBV_QP_ACCESS_FLAGS)
		qp->access = attr->qp_access_flags;
	if (qp->state == IBV_QPS_RTR) {
		qp->dest_qpn = attr->dest_qp_num;
		qp->rq_psn = attr->rq_psn;
		qp->mtu = (uint8_t)attr->path_mtu;
		qp->rd_in = attr->max_dest_rd_atomic;
	} else if (qp->state == IBV_QPS_RTS) {
		qp->sq_psn = attr->sq_psn;
		qp->rd_out = as_the_driver_keeps(host, attr->max_rd_atomic);
	}
	CHECK("depths are within the device's limits",
	      qp->rd_in <= host->paths->max_rd_in &&
		      attr->max_rd_atomic <= host->paths->max_rd_out);
	CHECK("rule 6: zero is a real depth", !(qp->access & REMOTE_READS) == !qp->rd_in &&
						      (end->rd_in || !qp->rd_in) &&
						      (end->rd_out || !qp->rd_out));
	return 0;
}

void qp_create(struct end *end)
{
	const struct qp_plan plan = { .port_num = 1 };
	struct ibv_qp_attr attr;
	const int mask = qp_attr_init(&plan, &attr);

	if (powerof2(world.end_count)) {
		world.ends =
			reallocarray(world.ends, 2 * world.end_count + 1, sizeof(struct end *));
		CHECK("the simulation has memory", world.ends);
	}
	world.ends[world.end_count++] = end;
	end->qpn = world.end_count;
	modify(end, &attr, mask);
}

bool qp_apply(struct end *end, const struct qp_plan *plan)
{
	enum ibv_qp_state stage;

	return !qp_move(plan, modify, end, &stage);
}
