// SPDX-License-Identifier: BSD-2-Clause
/* Retraces negotiate.c from its inputs and its result. */
#include "proto/qp/deciders.h"

#include <sys/param.h>

/* The value that an end set out with, and whose it was. */
struct wish {
	int32_t value;
	enum decider decider;
};

/* An acceptor follows the caller's value, unless that is OPTION_UNSET. */
static struct wish wish_of(const struct outcome *outcome, int32_t option, int32_t callers,
			   int32_t setting)
{
	if (option != OPTION_UNSET)
		return (struct wish){ option, DECIDER_APPLICATION };
	if (!outcome->is_caller && callers != OPTION_UNSET)
		return (struct wish){ callers, DECIDER_PEER };
	return (struct wish){ setting, DECIDER_SETTING };
}

#define WISH(outcome, name, callers) \
	wish_of(outcome, (outcome)->options->name, callers, (outcome)->terms->defaults.name)

static enum decider unless_overruled(struct wish wish, int32_t result, enum decider overruler)
{
	return wish.value == result ? wish.decider : overruler;
}

static enum decider decider_of_rd_in(const struct outcome *outcome)
{
	const struct wish wish = WISH(outcome, rd_in, outcome->theirs->rd_out);
	const struct qp_type *type = qp_type_find(outcome->plan->qp_kind);

	if (!type || !type->serves_reads)
		return DECIDER_QP_TYPE;
	if (outcome->plan->rd_in > wish.value)
		return DECIDER_PEER;
	return unless_overruled(wish, outcome->plan->rd_in,
				outcome->rd_in_is_scarce ? DECIDER_TOTAL : DECIDER_LIMIT);
}

static enum decider decider_of_rd_out(const struct outcome *outcome)
{
	const struct wish wish = WISH(outcome, rd_out, outcome->theirs->rd_in);
	const struct qp_type *type = qp_type_find(outcome->plan->qp_kind);

	if (!type || !type->issues_reads)
		return DECIDER_QP_TYPE;
	if (outcome->plan->rd_out < MIN(wish.value, outcome->terms->path.max_rd_out))
		return DECIDER_PEER;
	return unless_overruled(wish, outcome->plan->rd_out, DECIDER_LIMIT);
}

/* The setting is an upper bound, which has decided nothing if the port has no more anyway. */
static enum decider decider_of_mtu(const struct outcome *outcome)
{
	const struct wish wish = WISH(outcome, mtu, OPTION_UNSET);
	const struct local_path *path = &outcome->terms->path;
	const uint8_t mtu = outcome->plan->mtu;

	if (mtu == path->address.mtu)
		return DECIDER_PORT;
	return unless_overruled(wish, (int32_t)mtu_bytes(mtu),
				mtu == path->record.mtu ? DECIDER_PATH_RECORD : DECIDER_PEER);
}

static enum decider decider_of_pkey(const struct outcome *outcome)
{
	const struct wish wish = WISH(outcome, pkey, outcome->theirs->pkey ?: OPTION_UNSET);

	return wish.value ? wish.decider : DECIDER_PORT;
}

void negotiate_deciders(const struct outcome *outcome, uint8_t deciders[ATTRIBUTE_COUNT])
{
	const struct offer *theirs = outcome->theirs;
	const struct qp_plan *plan = outcome->plan;
	const enum decider record = DECIDER_PATH_RECORD;

	deciders[ATTRIBUTE_RD_IN] = decider_of_rd_in(outcome);
	deciders[ATTRIBUTE_RD_OUT] = decider_of_rd_out(outcome);
	deciders[ATTRIBUTE_MTU] = decider_of_mtu(outcome);
	deciders[ATTRIBUTE_TIMEOUT] =
		unless_overruled(WISH(outcome, timeout, OPTION_UNSET), plan->timeout, record);
	deciders[ATTRIBUTE_RETRY_CNT] = unless_overruled(WISH(outcome, retry_cnt, OPTION_UNSET),
							 plan->retry_cnt, DECIDER_PEER);
	deciders[ATTRIBUTE_RNR_RETRY] = unless_overruled(WISH(outcome, rnr_retry, OPTION_UNSET),
							 plan->rnr_retry, DECIDER_PEER);
	deciders[ATTRIBUTE_MIN_RNR_TIMER] = WISH(outcome, min_rnr_timer, OPTION_UNSET).decider;
	deciders[ATTRIBUTE_TRAFFIC_CLASS] = unless_overruled(
		WISH(outcome, traffic_class, theirs->traffic_class ?: OPTION_UNSET),
		plan->traffic_class, record);
	deciders[ATTRIBUTE_SL] =
		unless_overruled(WISH(outcome, sl, theirs->sl ?: OPTION_UNSET), plan->sl, record);
	deciders[ATTRIBUTE_HOP_LIMIT] =
		unless_overruled(WISH(outcome, hop_limit, OPTION_UNSET), plan->hop_limit, record);
	deciders[ATTRIBUTE_PKEY] = decider_of_pkey(outcome);
	deciders[ATTRIBUTE_FLOW_LABEL] =
		!outcome->is_caller && plan->flow_label == theirs->extras.flow_label ?
			DECIDER_PEER :
			DECIDER_APPLICATION;
}
