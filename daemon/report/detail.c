// SPDX-License-Identifier: BSD-2-Clause
/* Puts into words what decided each of a connection's attributes. */
#include "daemon/report/detail.h"

#include "daemon/config/value.h"

/* The keys are those of [qp]. */
static const struct attribute_words {
	const char *key;
	const char *limit_key; /* of the setting that bounds it */
} words[ATTRIBUTE_COUNT] = {
	[ATTRIBUTE_RD_IN] = { "rd_in", "max_rd_in" },
	[ATTRIBUTE_RD_OUT] = { "rd_out", "max_rd_out" },
	[ATTRIBUTE_MTU] = { "mtu" },
	[ATTRIBUTE_TIMEOUT] = { "timeout" },
	[ATTRIBUTE_RETRY_CNT] = { "retry_cnt" },
	[ATTRIBUTE_RNR_RETRY] = { "rnr_retry" },
	[ATTRIBUTE_MIN_RNR_TIMER] = { "min_rnr_timer" },
	[ATTRIBUTE_TRAFFIC_CLASS] = { "traffic_class" },
	[ATTRIBUTE_SL] = { "sl" },
	[ATTRIBUTE_HOP_LIMIT] = { "hop_limit" },
	[ATTRIBUTE_PKEY] = { "pkey" },
	[ATTRIBUTE_FLOW_LABEL] = { "flow_label" },
};

static struct value_text name_section(const struct endpoint *endpoint, const char *key)
{
	const struct qp_override *section =
		settings_qp_source(endpoint->manager->settings, endpoint_scope(endpoint), key);

	return value_printf("%s in [%s]", key, section ? override_name(section).text : QP_SECTION);
}

/*
 * Old settings are not kept, so a section is named only if it still gives the connection's value.
 */
static struct value_text name_setting(const struct endpoint *endpoint, const char *key,
				      uint32_t value)
{
	const struct setting *row = setting_find(QP_SECTION, key);
	struct qp_settings qp;

	settings_qp(endpoint->manager->settings, endpoint_scope(endpoint), &qp);
	if (number_load(row, (const char *)&qp + setting_qp_offset(row)) != value)
		return value_printf("%s, as it was before a reload", key);
	return name_section(endpoint, key);
}

static struct value_text name_limit(const struct endpoint *endpoint, enum attribute attribute,
				    uint32_t value)
{
	const struct device *device = endpoint->port->device;

	if (value == (attribute == ATTRIBUTE_RD_IN ? device->max_rd_in : device->max_rd_out))
		return value_printf("the limit of %s", device->name);
	return name_setting(endpoint, words[attribute].limit_key, value);
}

static struct value_text name_peer(const struct endpoint *endpoint, enum attribute attribute)
{
	const struct offer *theirs = &endpoint->holder.conn->peer_offer;

	if (attribute == ATTRIBUTE_RD_IN)
		return value_printf("the peer, whose rd_out is %u", theirs->rd_out);
	if (attribute == ATTRIBUTE_RD_OUT)
		return value_printf("the peer, whose rd_in is %u", theirs->rd_in);
	return value_printf("the peer");
}

static struct value_text name_decider(const struct endpoint *endpoint, enum attribute attribute,
				      uint32_t value)
{
	switch ((enum decider)endpoint->history.deciders[attribute]) {
	case DECIDER_APPLICATION:
		return value_printf("the application");
	case DECIDER_SETTING:
		return name_setting(endpoint, words[attribute].key, value);
	case DECIDER_LIMIT:
		return name_limit(endpoint, attribute, value);
	case DECIDER_TOTAL:
		return value_printf("what this user had left of %s",
				    name_section(endpoint, "total_rd_in").text);
	case DECIDER_PEER:
		return name_peer(endpoint, attribute);
	case DECIDER_PORT:
		return value_printf("%s port %u", endpoint->port->device->name,
				    endpoint->port->number);
	case DECIDER_PATH_RECORD:
		return value_printf("the path record");
	case DECIDER_QP_TYPE:
		return value_printf("the QP's type");
	case DECIDER_UNKNOWN:
		break;
	}
	return value_printf("not known, since qplinkd has restarted");
}

static void add_decider(struct row *row, const struct endpoint *endpoint, enum attribute attribute,
			uint32_t value)
{
	row_text(row, value_printf("%s_by", words[attribute].key).text,
		 name_decider(endpoint, attribute, value).text);
}

static void add_attribute(struct row *row, const struct endpoint *endpoint,
			  enum attribute attribute, uint32_t value)
{
	row_number(row, words[attribute].key, value);
	add_decider(row, endpoint, attribute, value);
}

/* describe_connection() has given some of the values. */
static void add_attributes(struct row *row, const struct endpoint *endpoint)
{
	const struct conn *conn = endpoint->holder.conn;
	const struct qp_plan *plan = &conn->plan;

	add_decider(row, endpoint, ATTRIBUTE_RD_IN, plan->rd_in);
	add_decider(row, endpoint, ATTRIBUTE_RD_OUT, plan->rd_out);
	add_decider(row, endpoint, ATTRIBUTE_MTU, mtu_bytes(plan->mtu));
	if (conn->offer.held.chosen)
		add_decider(row, endpoint, ATTRIBUTE_PKEY, conn->offer.pkey);
	if (conn->offer.port.fabric != FABRIC_INFINIBAND)
		row_number(row, "sl", plan->sl);
	add_decider(row, endpoint, ATTRIBUTE_SL, plan->sl);
	add_attribute(row, endpoint, ATTRIBUTE_TRAFFIC_CLASS, plan->traffic_class);
	add_attribute(row, endpoint, ATTRIBUTE_HOP_LIMIT, plan->hop_limit);
	if (plan->flow_label)
		add_attribute(row, endpoint, ATTRIBUTE_FLOW_LABEL, plan->flow_label);
	add_attribute(row, endpoint, ATTRIBUTE_TIMEOUT, plan->timeout);
	add_attribute(row, endpoint, ATTRIBUTE_RETRY_CNT, plan->retry_cnt);
	add_attribute(row, endpoint, ATTRIBUTE_RNR_RETRY, plan->rnr_retry);
	add_attribute(row, endpoint, ATTRIBUTE_MIN_RNR_TIMER, plan->min_rnr_timer);
}

void describe_in_detail(struct row *row, const struct endpoint *endpoint)
{
	const struct conn *conn = endpoint->holder.conn;
	const struct history *history = &endpoint->history;
	const struct qp_type *type = qp_type_find(conn->offer.qp_kind);

	row_text(row, "role", endpoint->is_caller ? "caller" : "acceptor");
	if (type)
		row_text(row, "type", type->name);
	row_text(row, "driven_by", drive_name(endpoint->drive));
	row_text(row, "gid", gid_text(conn->offer.port.gid).text);
	if (history->gid_why)
		row_text(row, "gid_by", history->gid_why);
	if (conn->peer_offer.qpn)
		row_text(row, "peer_gid", gid_text(conn->peer_offer.port.gid).text);
	if (conn->hs.state == HS_READY && endpoint->port) {
		row_number(row, "port", endpoint->port->number);
		row_number(row, "gid_index", conn->plan.sgid_index);
		add_attributes(row, endpoint);
	}
	for (enum hs_state stage = HS_REQUESTING; stage < HS_READY; stage++)
		if (history->stages & 1U << stage)
			row_number(row, value_printf("%s_us", hs_state_name(stage)).text,
				   history->stage_us[stage]);
}
