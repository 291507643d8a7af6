// SPDX-License-Identifier: BSD-2-Clause
/* Applications that connect groups or call each other with a key, by the library's real rules. */
#include <stdlib.h>

#include "proto/ipc/label.h"
#include "test/sim/sim.h"

#define GROUP_MAX 4

_Static_assert((int)END_READY == MEMBER_READY && (int)END_OVER == MEMBER_ENDED,
	       "an end's state is its stage as a member");

/* One application's side of a group. */
struct group {
	struct process *process;
	enum side side;
	uint64_t id;
	uint32_t qps;
	struct end *members[GROUP_MAX];
	enum member_stage stage;
	bool is_complete, was_ready;
	struct group *next;
};

static struct group *groups;

static struct group *group_new(struct process *process, enum side side, const struct label *label)
{
	struct group *group = allocate(sizeof(*group));

	*group = (struct group){ process, side, label->group, label->qps,
				 .is_complete = side == CALLER };
	LL_PREPEND(groups, group);
	return group;
}

static void add_member(struct group *group, struct end *end)
{
	group->members[end->label.qp_index] = end;
	end->group = group;
}

void jobs_connect_group(struct process *process, struct attempt attempt)
{
	struct group *group;

	attempt.label = (struct label){ .group = random_bits() | 1,
					.qps = 1 + (uint32_t)random_below(GROUP_MAX) };
	if (!app_can_connect(process))
		return;
	group = group_new(process, CALLER, &attempt.label);
	for (; attempt.label.qp_index < group->qps; attempt.label.qp_index++)
		add_member(group, app_connect(process, attempt));
}

static struct end *key_holder(const struct process *process, uint64_t key)
{
	struct end *end;

	LL_FOREACH(process->ends, end)
		if (end->has_key && end->label.key == key && end->state != END_OVER)
			break;
	return end;
}

void jobs_call_with_key(struct process *process, struct attempt attempt)
{
	attempt.label.caller = process->process.context;
	if (app_can_connect(process) && !key_holder(process, attempt.label.key))
		app_connect(process, attempt)->has_key = true;
}

static bool claim_key(struct end *request)
{
	struct end *holder = key_holder(request->process, request->label.key);
	const enum key_verdict verdict =
		holder ? key_contest(&request->label,
				     (struct key_holder){ holder->label.caller,
							  holder->side == ACCEPTOR,
							  holder->state == END_READY }) :
			 KEY_PASSES;

	if (verdict == KEY_STAYS) {
		totals.crossings++;
		app_close(request, QPLINK_REASON_CROSSED);
		return false;
	}
	if (holder)
		holder->has_key = false;
	if (holder && verdict == KEY_GIVEN_UP)
		app_close(holder, QPLINK_REASON_CROSSED);
	request->has_key = true;
	return true;
}

static void gather(struct end *request)
{
	struct group *group;

	LL_FOREACH(groups, group)
		if (group->side == ACCEPTOR && group->process == request->process &&
		    group->id == request->label.group && group->stage != MEMBER_ENDED)
			break;
	group = group ?: group_new(request->process, ACCEPTOR, &request->label);
	if (group->members[request->label.qp_index]) {
		app_close(request, QPLINK_REASON_REJECTED);
		return;
	}
	add_member(group, request);
	for (uint32_t i = 0; i < group->qps; i++)
		if (!group->members[i])
			return;
	group->is_complete = true;
	for (uint32_t i = 0; i < group->qps; i++)
		app_decide(group->members[i]);
}

void jobs_request(struct end *request)
{
	if (request->state == END_OVER)
		return;
	if (request->label.group)
		gather(request);
	else if (claim_key(request))
		app_decide(request);
}

static void check_all_connected(const struct group *group)
{
	for (uint32_t i = 0; i < group->qps; i++) {
		const struct end *partner = end_by_qpn(group->members[i]->qp.dest_qpn);

		CHECK("a ready group has all its QPs connected, in order",
		      partner->qp.state == IBV_QPS_RTS && partner->group &&
			      partner->group->is_complete &&
			      partner->group->members[i] == partner &&
			      partner->group->id == group->id);
	}
}

static void review(struct group *group)
{
	struct group_tally tally = { group->qps, group->was_ready };

	if (group->stage == MEMBER_ENDED)
		return;
	for (uint32_t i = 0; i < group->qps; i++)
		if (group->members[i])
			group_count(&tally, (enum member_stage)group->members[i]->state,
				    group->members[i]->reason);
	group->stage = group_stage(&tally);
	if (group->stage == MEMBER_READY && !group->was_ready) {
		check_all_connected(group);
		group->was_ready = true;
		totals.groups++;
	}
	for (uint32_t i = 0; group->stage == MEMBER_ENDED && i < group->qps; i++)
		if (group->members[i])
			app_close(group->members[i], QPLINK_REASON_CLOSED);
}

static void reclaim_key(struct end *call)
{
	struct end *holder = key_holder(call->process, call->label.key);

	if (key_reclaim(holder && holder->state == END_READY) == KEY_STAYS) {
		app_close(call, QPLINK_REASON_CROSSED);
		return;
	}
	call->has_key = true;
	if (holder)
		app_close(holder, QPLINK_REASON_CROSSED);
}

void jobs_end_changed(struct end *end)
{
	const struct end *other;

	if (end->group)
		review(end->group);
	if (end->label.key && end->state == END_READY && !end->has_key)
		reclaim_key(end);
	if (!end->label.key || end->state != END_READY)
		return;
	LL_FOREACH(end->process->ends, other)
		CHECK("a process has one connection with a key",
		      other == end || other->label.key != end->label.key ||
			      other->state != END_READY);
}

static bool was_ever_ready(uint64_t key)
{
	for (uint32_t qpn = 1; qpn <= world.end_count; qpn++)
		if (end_by_qpn(qpn)->label.key == key && end_by_qpn(qpn)->was_ready)
			return true;
	return false;
}

void jobs_check_when_quiet(void)
{
	const struct weather *weather = &world.weather;
	const struct group *group;

	LL_FOREACH(groups, group)
		for (uint32_t i = 0; group->stage != MEMBER_READY && i < group->qps; i++)
			CHECK("all or none: only a ready group keeps a QP",
			      !group->members[i] || group->members[i]->state == END_OVER);
	for (uint32_t qpn = 1; !weather->faults && !weather->mischief &&
			       weather->storms_loss <= 10 && qpn <= world.end_count;
	     qpn++)
		if (end_by_qpn(qpn)->label.key)
			CHECK("calls that cross give a connection",
			      was_ever_ready(end_by_qpn(qpn)->label.key));
}

void jobs_free(void)
{
	struct group *group, *next;

	LL_FOREACH_SAFE(groups, group, next)
		free(group);
	groups = NULL;
}
