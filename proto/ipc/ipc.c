// SPDX-License-Identifier: BSD-2-Clause
/* The layout of each frame of the client protocol. One function both reads and writes it. */
#include "proto/ipc/ipc.h"

#include <string.h>

#include "proto/base/extension.h"
#include "proto/qp/layout.h"

static void wire_hello(struct wire *wire, struct ipc_hello *hello)
{
	uint32_t magic = IPC_MAGIC;

	wire_u32(wire, &magic);
	wire_require(wire, magic == IPC_MAGIC);
	wire_u8(wire, &hello->version_min);
	wire_u8(wire, &hello->version_max);
	wire_u64(wire, &hello->context);
	wire_u32(wire, &hello->timeout_ms);
	extension_u32(wire, IPC_EXTENSION_FEATURES, &hello->features);
	extension_u32(wire, IPC_EXTENSION_WANTS_ROUTES, &hello->wants_routes);
}

static void wire_route(struct wire *wire, struct ipc_route *route)
{
	wire_enum(wire, &route->transport);
	wire_address(wire, &route->peer);
	wire_address(wire, &route->source);
	wire_text(wire, route->device, sizeof(route->device));
	wire_u8(wire, &route->port_num);
}

static void wire_resolve(struct wire *wire, struct ipc_resolve *resolve)
{
	wire_route(wire, &resolve->route);
	wire_u8(wire, &resolve->count);
	wire_require(wire, resolve->count <= IPC_ADDRESSES_MAX);
	for (uint8_t i = 0; i < resolve->count && !wire->failed; i++)
		wire_address(wire, &resolve->peers[i]);
}

static void wire_resolved(struct wire *wire, struct ipc_resolved *resolved)
{
	wire_route(wire, &resolved->route);
	wire_address(wire, &resolved->local);
	wire_port_address(wire, &resolved->port);
	wire_enum(wire, &resolved->drive);
}

static void wire_listen(struct wire *wire, struct ipc_listen *listen)
{
	wire_text(wire, listen->service, sizeof(listen->service));
	wire_text(wire, listen->device, sizeof(listen->device));
	wire_address(wire, &listen->address);
	wire_u32(wire, &listen->backlog);
	wire_bool(wire, &listen->udapl);
	wire_bool(wire, &listen->own_uid_only);
	extension_u32(wire, IPC_EXTENSION_IS_SHARED, &listen->is_shared);
	extension_u32(wire, IPC_EXTENSION_MAX_QPS, &listen->max_qps);
	extension_u32(wire, IPC_EXTENSION_TAKES_CM, &listen->takes_cm);
}

static void wire_connect_tail(struct wire *wire, struct ipc_start *start)
{
	extension_ece(wire, IPC_EXTENSION_ECE, &start->ece);
	extension_label(wire, IPC_EXTENSION_LABEL, &start->label);
	extension_u32(wire, IPC_EXTENSION_WAITS, &start->waits);
}

static void wire_accept_tail(struct wire *wire, struct ipc_start *start)
{
	struct wire value;

	if (!extension_begin(wire, IPC_EXTENSION_PLAN, start->has_plan, &value))
		return;
	wire_plan(&value, &start->plan);
	wire_u32(&value, &start->plan.static_rate);
	wire_u32(&value, &start->plan.flow_label);
	extension_end(wire, &value);
	if (wire_reading(wire))
		start->has_plan = true;
}

static void wire_start(struct wire *wire, enum ipc_op op, struct ipc_start *start)
{
	if (op == IPC_CONNECT) {
		wire_route(wire, &start->route);
		wire_text(wire, start->service, sizeof(start->service));
		wire_u32(wire, &start->timeout_ms);
	}
	wire_qp_options(wire, &start->options);
	wire_enum(wire, &start->qp_kind);
	wire_enum(wire, &start->drive);
	wire_u32(wire, &start->qpn);
	wire_u32(wire, &start->qp_handle);
	wire_u64(wire, &start->verbs);
	extension_extras(wire, IPC_EXTENSION_EXTRAS, &start->extras);
	if (op == IPC_CONNECT)
		wire_connect_tail(wire, start);
	else
		wire_accept_tail(wire, start);
}

/* The tail of each message that has the peer's offer and a plan. */
static void wire_plan_tail(struct wire *wire, struct offer *offer, struct qp_plan *plan)
{
	extension_offer_details(wire, IPC_EXTENSION_OFFER_DETAILS, offer);
	extension_u32(wire, IPC_EXTENSION_STATIC_RATE, &plan->static_rate);
	extension_u32(wire, IPC_EXTENSION_FLOW_LABEL, &plan->flow_label);
}

/* A 1.0.0 daemon sends no terms, but its draft plan shows each default and limit that matters. */
static struct qp_terms terms_from_draft(const struct ipc_request *request)
{
	const struct qp_plan *draft = &request->plan;

	return (struct qp_terms){
		.path = {
			.address = request->path.port,
			.port_num = draft->port_num,
			.gid_index = draft->sgid_index,
			.max_rd_in = request->max_rd_in,
			.max_rd_out = draft->rd_out,
		},
		.defaults = {
			.mtu = (int32_t)mtu_bytes(draft->mtu),
			.timeout = draft->timeout,
			.retry_cnt = draft->retry_cnt,
			.rnr_retry = draft->rnr_retry,
			.min_rnr_timer = draft->min_rnr_timer,
			.traffic_class = draft->traffic_class,
			.sl = draft->sl,
			.hop_limit = draft->hop_limit,
		},
		.psn = draft->sq_psn,
	};
}

static void wire_request(struct wire *wire, struct ipc_request *request)
{
	struct wire value;

	wire_u64(wire, &request->listener);
	wire_resolved(wire, &request->path);
	wire_offer(wire, &request->offer);
	wire_bool(wire, &request->offer.rd_out_fixed);
	wire_plan(wire, &request->plan);
	wire_u32(wire, &request->uid);
	wire_u32(wire, &request->pid);
	wire_bool(wire, &request->authenticated);
	wire_u8(wire, &request->max_rd_in);

	wire_plan_tail(wire, &request->offer, &request->plan);
	extension_u32(wire, IPC_EXTENSION_RD_IN_IS_SCARCE, &request->rd_in_is_scarce);
	extension_label(wire, IPC_EXTENSION_LABEL, &request->label);
	if (extension_begin(wire, IPC_EXTENSION_TERMS, request->has_terms, &value)) {
		wire_qp_terms(&value, &request->terms);
		extension_end(wire, &value);
		if (wire_reading(wire))
			request->has_terms = true;
	} else if (wire_reading(wire) && !wire->failed) {
		request->terms = terms_from_draft(request);
	}
}

static void wire_ready(struct wire *wire, struct ipc_ready *ready)
{
	wire_plan(wire, &ready->plan);
	wire_offer(wire, &ready->offer);
	wire_port_address(wire, &ready->port);
	wire_bytes(wire, &ready->record, IPC_RECORD_MAX);
	wire_plan_tail(wire, &ready->offer, &ready->plan);
	extension_u32(wire, IPC_EXTENSION_PATH_STATE, &ready->path_state);
	extension_u32(wire, IPC_EXTENSION_HAS_CONTROL, &ready->has_control);
}

static void wire_body(struct wire *wire, struct ipc_msg *msg)
{
	wire_u64(wire, &msg->handle);
	wire_bytes(wire, &msg->data, QPLINK_DATA_MAX);
	switch (msg->op) {
	case IPC_HELLO:
		wire_hello(wire, &msg->hello);
		break;
	case IPC_RESOLVE:
		wire_resolve(wire, &msg->resolve);
		extension_u32(wire, IPC_EXTENSION_WANTS_RAILS, &msg->resolve.wants_rails);
		break;
	case IPC_RESOLVED:
		wire_resolved(wire, &msg->resolved);
		extension_u32(wire, IPC_EXTENSION_LASTS, &msg->resolved.lasts);
		extension_u32(wire, IPC_EXTENSION_IN_PLACE_OF, &msg->resolved.in_place_of);
		break;
	case IPC_LISTEN:
	case IPC_LISTENING:
		wire_listen(wire, &msg->listen);
		break;
	case IPC_CONNECT:
	case IPC_ACCEPT:
		wire_start(wire, msg->op, &msg->start);
		break;
	case IPC_REQUEST:
		wire_request(wire, &msg->request);
		break;
	case IPC_MOVE:
	case IPC_READY:
		wire_ready(wire, &msg->ready);
		break;
	case IPC_MOVED:
		extension_ece(wire, IPC_EXTENSION_ECE, &msg->agreed);
		break;
	case IPC_CLOSE:
	case IPC_ENDED:
		wire_enum(wire, &msg->end.reason);
		wire_bytes(wire, &msg->end.text, QPLINK_MESSAGE_MAX);
		extension_u32(wire, IPC_EXTENSION_IS_INFERRED, &msg->end.is_inferred);
		break;
	case IPC_VERBS_ADD:
	case IPC_DEVICE:
		wire_text(wire, msg->device.name, sizeof(msg->device.name));
		wire_enum(wire, &msg->device.change);
		break;
	case IPC_QUERY:
		wire_text(wire, msg->query.topic, sizeof(msg->query.topic));
		wire_resolve(wire, &msg->query.host);
		break;
	case IPC_PATH:
		wire_enum(wire, &msg->path_state);
		break;
	default:
		break;
	}
}

INLINES_LAYOUT bool ipc_encode(struct wire *packet, const struct ipc_msg *msg)
{
	struct wire frame = wire_rest_for_writing(packet);

	wire_frame_begin(&frame, (uint8_t)msg->op);
	wire_body(&frame, wire_for_writing(msg));
	packet->at += wire_frame_end(&frame, 0) ? frame.at : 0;
	return frame.at;
}

INLINES_LAYOUT bool ipc_decode(struct wire *packet, struct ipc_msg *msg)
{
	uint8_t op = 0;
	struct wire body = wire_frame_take(packet, &op);

	memset(msg, 0, sizeof(*msg));
	msg->op = op;
	wire_body(&body, msg);
	return !body.failed;
}

void ipc_rail(struct wire *rails, struct ipc_resolved *rail)
{
	wire_resolved(rails, rail);
}

void ipc_field(struct wire *row, struct ipc_field *field)
{
	wire_text(row, field->key, sizeof(field->key));
	wire_enum(row, &field->type);
	wire_require(row, field->type >= IPC_FIELD_TEXT && field->type <= IPC_FIELD_FLAG);
	if (field->type == IPC_FIELD_TEXT)
		wire_text(row, field->text, sizeof(field->text));
	else
		wire_u64(row, &field->number);
}
