// SPDX-License-Identifier: BSD-2-Clause
/* Works out offers and plans: the QP type, read depths, MTU and path that both ends can use. */
#include "proto/qp/negotiate.h"

#include <string.h>
#include <sys/param.h>

/* The application's option if it set one, else @fallback or the configured default. */
#define OPTION_OR(local, name, fallback) \
	((local)->options.name != OPTION_UNSET ? (local)->options.name : (int32_t)(fallback))
#define OPTION(local, name) OPTION_OR(local, name, (local)->terms.defaults.name)

static const struct qp_type qp_types[] = {
	{ QP_RC, QP_RC, "RC", "an RC", .serves_reads = true, .issues_reads = true,
	  .is_in_first_release = true },
	{ QP_UC, QP_UC, "UC", "a UC", .is_in_first_release = true },
	{ QP_UD, QP_UD, "UD", "a UD" },
	{ QP_XRC_SEND, QP_XRC_RECV, "XRC_SEND", "an XRC sending", .issues_reads = true },
	{ QP_XRC_RECV, QP_XRC_SEND, "XRC_RECV", "an XRC receiving", .serves_reads = true },
};

/* clang-format off */
#define OPTION_RANGE(name, max) { #name, offsetof(struct qp_options, name), max }

static const struct option_range {
	const char *name;
	size_t offset;
	int32_t max;
} option_ranges[] = {
	OPTION_RANGE(rd_in, INT32_MAX),
	OPTION_RANGE(rd_out, INT32_MAX),
	OPTION_RANGE(min_rd_out, DEPTH_MAX),
	OPTION_RANGE(mtu, INT32_MAX),
	OPTION_RANGE(timeout, 31),
	OPTION_RANGE(retry_cnt, 7),
	OPTION_RANGE(rnr_retry, 7),
	OPTION_RANGE(min_rnr_timer, 31),
	OPTION_RANGE(traffic_class, 255),
	OPTION_RANGE(sl, 15),
	OPTION_RANGE(pkey, UINT16_MAX),
	OPTION_RANGE(hop_limit, 255),
};
/* clang-format on */

_Static_assert(sizeof(option_ranges) / sizeof(*option_ranges) ==
		       sizeof(struct qp_options) / sizeof(int32_t),
	       "every option has a range");

const struct qp_type *qp_type_find(unsigned int kind)
{
	for (size_t i = 0; i < sizeof(qp_types) / sizeof(*qp_types); i++)
		if (qp_types[i].kind == kind)
			return &qp_types[i];
	return NULL;
}

enum qp_kind qp_kind_facing(unsigned int kind)
{
	const struct qp_type *type = qp_type_find(kind);

	return type ? type->peer_kind : (enum qp_kind)kind;
}

int qp_type_check_offered(unsigned int kind, struct fault *fault)
{
	if (qp_type_find(kind))
		return 0;
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "one end has QP type %u, which the other's qplinkd does not know", kind);
}

void qp_options_init(struct qp_options *options)
{
	/* Every member is an int32_t, and OPTION_UNSET has all bits set. */
	memset(options, 0xff, sizeof(*options));
}

int qp_options_check(const struct qp_options *options, struct fault *fault)
{
	const int32_t mtu = options->mtu;

	if (mtu != OPTION_UNSET && (mtu < 256 || mtu > 4096 || !powerof2(mtu)))
		return fault_set(fault, QPLINK_REASON_INVALID,
				 "mtu is %d, but must be 256, 512, 1024, 2048 or 4096", mtu);
	for (size_t i = 0; i < sizeof(option_ranges) / sizeof(*option_ranges); i++) {
		const struct option_range *range = &option_ranges[i];
		int32_t value;

		memcpy(&value, (const char *)options + range->offset, sizeof(value));
		if (value < OPTION_UNSET || value > range->max)
			return fault_set(fault, QPLINK_REASON_INVALID,
					 "%s is %d, but must be from 0 to %d", range->name, value,
					 range->max);
	}
	return 0;
}

bool plans_equal(const struct qp_plan *one, const struct qp_plan *other)
{
	/* The only padding follows the last member. */
	return !memcmp(one, other, offsetof(struct qp_plan, is_global) + sizeof(one->is_global));
}

uint8_t negotiate_clamp(uint8_t wanted, uint8_t peer_rd_in)
{
	unsigned int safe = 128;

	/* Rounding up never passes the largest power of two within the peer's depth. */
	while (safe > peer_rd_in)
		safe /= 2;
	return (uint8_t)MIN(wanted, safe);
}

static const char *fabric_name(const struct port_address *port)
{
	static const char *const names[] = { "unstated", "InfiniBand", "RoCE v1", "RoCE v2" };

	return port->fabric <= FABRIC_ROCE_V2 ? names[port->fabric] : "an unknown fabric";
}

bool ports_are_same(const struct port_address *one, const struct port_address *other)
{
	return !memcmp(one->gid, other->gid, GID_SIZE) && one->lid == other->lid &&
	       one->fabric == other->fabric;
}

bool ports_are_in_different_subnets(const struct port_address *one,
				    const struct port_address *other)
{
	static const uint8_t unstated[GID_SIZE];
	const size_t prefix_size = GID_SIZE / 2;

	return one->fabric == FABRIC_INFINIBAND && memcmp(other->gid, unstated, GID_SIZE) != 0 &&
	       memcmp(one->gid, other->gid, prefix_size) != 0;
}

int negotiate_ports(const struct port_address *local, const struct port_address *remote,
		    struct fault *fault)
{
	if (remote->fabric != FABRIC_UNSTATED && remote->fabric != local->fabric)
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "one port (%s) is on %s and the other (%s) on %s",
				 gid_text(local->gid).text, fabric_name(local),
				 gid_text(remote->gid).text, fabric_name(remote));
	if (local->fabric != FABRIC_INFINIBAND &&
	    gid_is_ipv4(local->gid) != gid_is_ipv4(remote->gid))
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "GIDs %s and %s are not of the same IP family",
				 gid_text(local->gid).text, gid_text(remote->gid).text);
	return 0;
}

static uint8_t local_mtu(const struct local_end *local)
{
	const struct local_path *path = &local->terms.path;
	uint8_t mtu = MIN(path->address.mtu, path->record.mtu ?: MTU_4096);

	if (path->address.flags & PORT_FIXED_MTU)
		return path->address.mtu;
	while (mtu > MTU_256 && (int32_t)mtu_bytes(mtu) > OPTION(local, mtu))
		mtu--;
	return mtu;
}

/*
 * Fills in the offer, and the part of the plan that does not depend on the peer. @base has the
 * values for the options that the application left unset.
 */
static void describe_local_end(const struct local_end *local, const struct offer *base,
			       struct offer *offer, struct qp_plan *plan)
{
	const struct local_path *path = &local->terms.path;
	const struct qp_type *type = qp_type_find(local->qp_kind);
	const int32_t rd_in = OPTION_OR(local, rd_in, base->rd_in);
	const int32_t rd_out = OPTION_OR(local, rd_out, base->rd_out);

	*offer = (struct offer){
		.port = path->address,
		.qpn = local->qpn,
		.psn = local->terms.psn & PSN_MASK,
		.pkey = (uint16_t)OPTION_OR(local, pkey, base->pkey),
		.qp_kind = (uint8_t)local->qp_kind,
		.traffic_class = (uint8_t)OPTION_OR(local, traffic_class, base->traffic_class),
		.sl = (uint8_t)OPTION_OR(local, sl, base->sl),
		.held = local->held,
		.record = path->record,
		.ece = local->ece,
		.extras = local->extras,
	};
	offer->extras.flow_label =
		(local->extras.flow_label ?: base->extras.flow_label) & FLOW_LABEL_MASK;
	offer->port.mtu = local_mtu(local);
	if (type && type->serves_reads)
		offer->rd_in = (uint8_t)MIN(rd_in, path->max_rd_in);
	if (type && type->issues_reads) {
		offer->rd_out = (uint8_t)MIN(rd_out, path->max_rd_out);
		offer->min_rd_out = (uint8_t)OPTION(local, min_rd_out);
	}
	*plan = (struct qp_plan){
		.port_num = path->port_num,
		.sgid_index = path->gid_index,
		.timeout = (uint8_t)OPTION(local, timeout),
		.retry_cnt = (uint8_t)OPTION(local, retry_cnt),
		.rnr_retry = (uint8_t)OPTION(local, rnr_retry),
		.min_rnr_timer = (uint8_t)OPTION(local, min_rnr_timer),
		.hop_limit = (uint8_t)OPTION(local, hop_limit),
	};
}

static int check_minimum(const struct offer *reader, const struct offer *server, const char *who,
			 struct fault *fault)
{
	const uint8_t depth = negotiate_clamp(reader->rd_out, server->rd_in);

	if (depth >= reader->min_rd_out)
		return 0;
	return fault_set(fault, QPLINK_REASON_DEPTH_TOO_LOW,
			 "the %s needs a read depth of %u but would get %u "
			 "(its rd_out is %u, and the other side's rd_in %u)",
			 who, reader->min_rd_out, depth, reader->rd_out, server->rd_in);
}

static int check_depths(const struct offer *request, const struct offer *reply, struct fault *fault)
{
	const int error = check_minimum(request, reply, "caller", fault);

	if (error)
		return error;
	return check_minimum(reply, request, "acceptor", fault);
}

static int check_types(const struct offer *ours, const struct offer *theirs, struct fault *fault)
{
	const struct qp_type *first = qp_type_find(MIN(ours->qp_kind, theirs->qp_kind));
	const struct qp_type *second = qp_type_find(MAX(ours->qp_kind, theirs->qp_kind));

	if (!first || !second)
		return qp_type_check_offered(
			qp_type_find(ours->qp_kind) ? theirs->qp_kind : ours->qp_kind, fault);
	if (first->peer_kind == second->kind)
		return 0;
	/* The types are named in the table's order, so that both hosts give the same sentence. */
	return fault_set(fault, QPLINK_REASON_NO_PATH, "one end has %s QP and the other %s QP",
			 first->name_with_article, second->name_with_article);
}

static int check_fixed_mtu(const struct port_address *port, const struct port_address *other,
			   struct fault *fault)
{
	if (!(port->flags & PORT_FIXED_MTU) || other->mtu >= port->mtu)
		return 0;
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "the adapter at %s can use only an MTU of %u, but the other end allows "
			 "no more than %u",
			 gid_text(port->gid).text, mtu_bytes(port->mtu), mtu_bytes(other->mtu));
}

/* Fills in whatever depends on both offers. */
static int complete_plan(const struct offer *ours, const struct offer *theirs, struct qp_plan *plan,
			 struct fault *fault)
{
	int error = check_types(ours, theirs, fault);

	if (error)
		return error;
	memcpy(plan->dgid, theirs->port.gid, GID_SIZE);
	plan->dlid = theirs->port.lid;
	plan->dest_qpn = theirs->qpn;
	plan->rq_psn = theirs->psn;
	plan->sq_psn = theirs->names_our_psn ? theirs->our_psn : ours->psn;
	plan->qp_kind = ours->qp_kind;
	plan->mtu = MIN(ours->port.mtu, theirs->port.mtu);
	plan->rd_in = ours->rd_in;
	plan->rd_out = negotiate_clamp(ours->rd_out, theirs->rd_in);
	plan->traffic_class = ours->traffic_class;
	plan->sl = ours->sl;
	plan->flow_label = ours->extras.flow_label;
	plan->is_global = ours->port.fabric != FABRIC_INFINIBAND ||
			  (ours->port.flags | theirs->port.flags) & PORT_NEEDS_GRH ||
			  ports_are_in_different_subnets(&ours->port, &theirs->port);
	error = negotiate_ports(&ours->port, &theirs->port, fault);
	if (!error)
		error = check_fixed_mtu(&ours->port, &theirs->port, fault);
	if (!error)
		error = check_fixed_mtu(&theirs->port, &ours->port, fault);
	return error;
}

int negotiate_without_record(const struct port_address *local, const struct port_address *remote,
			     struct fault *fault)
{
	if (!ports_are_in_different_subnets(local, remote))
		return 0;
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "%s is in another InfiniBand subnet than %s, and only a path record can "
			 "name the router; set network.path_records on both hosts",
			 gid_text(remote->gid).text, gid_text(local->gid).text);
}

int negotiate_path(const struct offer *ours, const struct offer *theirs, bool timeout_is_named,
		   struct qp_plan *plan, struct fault *fault)
{
	const struct path_record *record = &ours->record;

	if (!record->dlid)
		return negotiate_without_record(&ours->port, &theirs->port, fault);
	if (record->mtu < plan->mtu)
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "the fabric carries an MTU of only %u, but the acceptor chose %u; "
				 "set network.path_records there too",
				 mtu_bytes(record->mtu), mtu_bytes(plan->mtu));
	if (ports_are_in_different_subnets(&ours->port, &theirs->port))
		plan->dlid = record->dlid;
	plan->sl = plan->sl ?: record->sl;
	plan->static_rate = record->rate;
	/* An acknowledgement can take two lifetimes. A timeout of 0 means for ever. */
	if (!timeout_is_named && plan->timeout)
		plan->timeout = (uint8_t)MAX(plan->timeout, MIN(record->packet_life + 1, 31));
	if (record->hop_limit) {
		plan->is_global = true;
		plan->hop_limit = record->hop_limit;
		plan->traffic_class = plan->traffic_class ?: record->traffic_class;
	}
	return 0;
}

void negotiate_request(const struct local_end *local, struct offer *request, struct qp_plan *plan)
{
	const struct qp_options *defaults = &local->terms.defaults;
	const struct offer base = {
		.rd_in = (uint8_t)MIN(defaults->rd_in, DEPTH_MAX),
		.rd_out = (uint8_t)MIN(defaults->rd_out, DEPTH_MAX),
		.pkey = (uint16_t)defaults->pkey,
		.traffic_class = (uint8_t)defaults->traffic_class,
		.sl = (uint8_t)defaults->sl,
	};

	describe_local_end(local, &base, request, plan);
}

int negotiate_accept(const struct local_end *local, const struct offer *request,
		     struct offer *reply, struct qp_plan *plan, struct fault *fault)
{
	const struct qp_options *defaults = &local->terms.defaults;
	/* Both directions belong in one partition and class, so follow a caller that names them. */
	const struct offer base = {
		.rd_in = request->rd_out,
		.rd_out = request->rd_in,
		.pkey = request->pkey ?: (uint16_t)defaults->pkey,
		.traffic_class = request->traffic_class ?: (uint8_t)defaults->traffic_class,
		.sl = request->sl ?: (uint8_t)defaults->sl,
		.extras.flow_label = request->extras.flow_label,
	};
	int error;

	describe_local_end(local, &base, reply, plan);
	if (request->rd_out_fixed)
		reply->rd_in = MAX(reply->rd_in, MIN(request->rd_out, local->terms.path.max_rd_in));
	error = complete_plan(reply, request, plan, fault);
	if (!error)
		error = negotiate_path(reply, request, local->options.timeout != OPTION_UNSET, plan,
				       fault);
	if (!error)
		error = check_depths(request, reply, fault);
	reply->port.mtu = plan->mtu;
	reply->rd_out = plan->rd_out;
	return error;
}

int negotiate_reply(const struct offer *request, const struct offer *reply, struct qp_plan *plan,
		    struct fault *fault)
{
	const int error = complete_plan(request, reply, plan, fault);

	if (error)
		return error;
	return check_depths(request, reply, fault);
}
