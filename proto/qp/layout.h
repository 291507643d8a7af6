/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The byte layouts of the structures that several formats carry. Each function both reads and
 * writes (see wire.h), and checks the values in either direction.
 *
 * These layouts lie in the middle of a message and have no length, so they can never change. A new
 * attribute goes in the message's tail (see extension.h).
 */
#ifndef PROTO_QP_LAYOUT_H
#define PROTO_QP_LAYOUT_H

#include "proto/qp/negotiate.h"
#include "proto/base/extension.h"

static inline void wire_address(struct wire *wire, struct address *address)
{
	wire_enum(wire, &address->kind);
	wire_require(wire, address->kind <= ADDRESS_LID);
	if (address->kind == ADDRESS_NONE)
		return;
	wire_raw(wire, address->bytes, GID_SIZE);
	wire_u16(wire, &address->port);
	wire_u32(wire, &address->scope);
}

static inline void wire_port_address(struct wire *wire, struct port_address *port)
{
	wire_raw(wire, port->gid, GID_SIZE);
	wire_u16(wire, &port->lid);
	wire_u8(wire, &port->fabric);
	wire_u8(wire, &port->mtu);
	wire_require(wire, port->mtu <= MTU_4096);
}

static inline void wire_offer(struct wire *wire, struct offer *offer)
{
	wire_port_address(wire, &offer->port);
	wire_u32(wire, &offer->qpn);
	wire_u32(wire, &offer->psn);
	wire_u16(wire, &offer->pkey);
	wire_u8(wire, &offer->qp_kind);
	wire_u8(wire, &offer->rd_in);
	wire_u8(wire, &offer->rd_out);
	wire_u8(wire, &offer->min_rd_out);
	wire_u8(wire, &offer->traffic_class);
	wire_u8(wire, &offer->sl);
	wire_require(wire, offer->qpn <= QPN_MAX && offer->psn <= PSN_MASK && offer->sl <= 15);
}

static inline void wire_plan(struct wire *wire, struct qp_plan *plan)
{
	wire_raw(wire, plan->dgid, GID_SIZE);
	wire_u32(wire, &plan->dest_qpn);
	wire_u32(wire, &plan->rq_psn);
	wire_u32(wire, &plan->sq_psn);
	wire_u16(wire, &plan->dlid);
	wire_u16(wire, &plan->pkey_index);
	wire_u8(wire, &plan->qp_kind);
	wire_u8(wire, &plan->port_num);
	wire_u8(wire, &plan->sgid_index);
	wire_u8(wire, &plan->mtu);
	wire_u8(wire, &plan->rd_in);
	wire_u8(wire, &plan->rd_out);
	wire_u8(wire, &plan->timeout);
	wire_u8(wire, &plan->retry_cnt);
	wire_u8(wire, &plan->rnr_retry);
	wire_u8(wire, &plan->min_rnr_timer);
	wire_u8(wire, &plan->traffic_class);
	wire_u8(wire, &plan->sl);
	wire_u8(wire, &plan->hop_limit);
	wire_bool(wire, &plan->is_global);
	wire_require(wire, plan->mtu <= MTU_4096);
}

static inline void wire_qp_options(struct wire *wire, struct qp_options *options)
{
	wire_i32(wire, &options->rd_in);
	wire_i32(wire, &options->rd_out);
	wire_i32(wire, &options->min_rd_out);
	wire_i32(wire, &options->mtu);
	wire_i32(wire, &options->timeout);
	wire_i32(wire, &options->retry_cnt);
	wire_i32(wire, &options->rnr_retry);
	wire_i32(wire, &options->min_rnr_timer);
	wire_i32(wire, &options->traffic_class);
	wire_i32(wire, &options->sl);
	wire_i32(wire, &options->pkey);
	wire_i32(wire, &options->hop_limit);
}

static inline void wire_path_record(struct wire *wire, struct path_record *record)
{
	wire_u16(wire, &record->dlid);
	wire_u16(wire, &record->pkey);
	wire_u8(wire, &record->sl);
	wire_u8(wire, &record->mtu);
	wire_u8(wire, &record->rate);
	wire_u8(wire, &record->packet_life);
	wire_u8(wire, &record->hop_limit);
	wire_u8(wire, &record->traffic_class);
	wire_require(wire, record->sl <= 15 && record->rate <= 63 && record->mtu <= MTU_4096 &&
				   (record->mtu || !record->dlid));
}

static inline void wire_qp_terms(struct wire *wire, struct qp_terms *terms)
{
	wire_port_address(wire, &terms->path.address);
	wire_u8(wire, &terms->path.port_num);
	wire_u8(wire, &terms->path.gid_index);
	wire_u8(wire, &terms->path.max_rd_in);
	wire_u8(wire, &terms->path.max_rd_out);
	wire_qp_options(wire, &terms->defaults);
	wire_u32(wire, &terms->psn);
	wire_u32(wire, &terms->path.address.flags);
	wire_path_record(wire, &terms->path.record);
}

static inline void wire_ece(struct wire *wire, struct ece *ece)
{
	wire_u32(wire, &ece->vendor_id);
	wire_u32(wire, &ece->options);
}

/* These are extensions for a tail, each left out if all its values are 0. */
static inline void extension_ece(struct wire *body, uint16_t type, struct ece *ece)
{
	struct wire value;

	if (!extension_begin(body, type, ece->vendor_id != 0, &value))
		return;
	wire_ece(&value, ece);
	extension_end(body, &value);
}

static inline bool has_extras(const struct qp_extras *extras)
{
	return extras->flow_label || extras->qkey || extras->srq_num;
}

static inline void wire_extras(struct wire *wire, struct qp_extras *extras)
{
	wire_u32(wire, &extras->flow_label);
	wire_u32(wire, &extras->qkey);
	wire_u32(wire, &extras->srq_num);
}

static inline void extension_extras(struct wire *body, uint16_t type, struct qp_extras *extras)
{
	struct wire value;

	if (!extension_begin(body, type, has_extras(extras), &value))
		return;
	wire_extras(&value, extras);
	extension_end(body, &value);
}

/* The members of an offer that wire_offer() does not cover. */
static inline void extension_offer_details(struct wire *body, uint16_t type, struct offer *offer)
{
	const bool has_any = offer->port.flags || offer->held.chosen || offer->record.dlid ||
			     offer->ece.vendor_id || has_extras(&offer->extras);
	struct wire value;

	if (!extension_begin(body, type, has_any, &value))
		return;
	wire_u32(&value, &offer->port.flags);
	wire_u16(&value, &offer->held.chosen);
	wire_u16(&value, &offer->held.first);
	wire_path_record(&value, &offer->record);
	wire_ece(&value, &offer->ece);
	wire_extras(&value, &offer->extras);
	extension_end(body, &value);
}

static inline void extension_label(struct wire *body, uint16_t type, struct label *label)
{
	struct wire value;

	if (!extension_begin(body, type, !label_is_empty(label), &value))
		return;
	wire_u64(&value, &label->key);
	wire_u64(&value, &label->caller);
	wire_u32(&value, &label->rank);
	wire_u32(&value, &label->ranks);
	wire_u64(&value, &label->group);
	wire_u32(&value, &label->qp_index);
	wire_u32(&value, &label->qps);
	wire_require(&value, !label->qps || label->qp_index < label->qps);
	extension_end(body, &value);
}

#endif
