/* SPDX-License-Identifier: BSD-2-Clause */
/* Which input of a negotiation had the last word on each attribute of a plan. */
#ifndef PROTO_QP_DECIDERS_H
#define PROTO_QP_DECIDERS_H

#include "proto/qp/negotiate.h"

enum attribute {
	ATTRIBUTE_RD_IN,
	ATTRIBUTE_RD_OUT,
	ATTRIBUTE_MTU,
	ATTRIBUTE_TIMEOUT,
	ATTRIBUTE_RETRY_CNT,
	ATTRIBUTE_RNR_RETRY,
	ATTRIBUTE_MIN_RNR_TIMER,
	ATTRIBUTE_TRAFFIC_CLASS,
	ATTRIBUTE_SL,
	ATTRIBUTE_HOP_LIMIT,
	ATTRIBUTE_PKEY,
	ATTRIBUTE_FLOW_LABEL,
	ATTRIBUTE_COUNT,
};

enum decider {
	DECIDER_UNKNOWN,
	DECIDER_APPLICATION,
	DECIDER_SETTING, /* the one with the attribute's name */
	DECIDER_LIMIT,	 /* the deepest that the terms allow */
	DECIDER_TOTAL,	 /* that limit, where it is what was left of the device's total */
	DECIDER_PEER,
	DECIDER_PORT,
	DECIDER_PATH_RECORD,
	DECIDER_QP_TYPE,
};

/* A finished negotiation, as one end saw it. */
struct outcome {
	const struct qp_terms *terms;
	const struct qp_options *options;
	const struct offer *theirs;
	const struct qp_plan *plan;
	bool is_caller;
	bool rd_in_is_scarce;
};

/* Gives an enum decider for each attribute. */
void negotiate_deciders(const struct outcome *outcome, uint8_t deciders[ATTRIBUTE_COUNT]);

#endif
