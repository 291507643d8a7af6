// SPDX-License-Identifier: BSD-2-Clause
/* The layout of each native frame. One function both reads and writes it (see wire.h). */
#include "proto/codec/native.h"

#include "proto/base/extension.h"
#include "proto/qp/layout.h"

static void wire_hello(struct wire *wire, struct hello *hello)
{
	uint32_t magic = NATIVE_MAGIC;

	wire_u32(wire, &magic);
	wire_u8(wire, &hello->version_min);
	wire_u8(wire, &hello->version_max);
	wire_require(wire, magic == NATIVE_MAGIC && hello->version_min <= hello->version_max);
	/* The range is all that every version shares, and all that a refusal needs. */
	if (wire_reading(wire) &&
	    (hello->version_min > NATIVE_VERSION_MAX || hello->version_max < NATIVE_VERSION_MIN))
		return;
	wire_host_id(wire, &hello->id);
	wire_u64(wire, &hello->epoch);
	wire_u64(wire, &hello->started);
	wire_u32(wire, &hello->generation);
	wire_bool(wire, &hello->is_answer);
	wire_port_address(wire, &hello->fabric);
	wire_u32(wire, &hello->service_qpn);
	wire_address(wire, &hello->called);
	wire_text(wire, hello->name, sizeof(hello->name));
	wire_require(wire, hello->epoch && hello->service_qpn <= QPN_MAX);
	extension_u32(wire, NATIVE_EXTENSION_FEATURES, &hello->features);
	extension_u32(wire, NATIVE_EXTENSION_PORT_FLAGS, &hello->fabric.flags);
	extension_u32(wire, NATIVE_EXTENSION_SERVICE_PKEY, &hello->service_pkey);
	extension_u64(wire, NATIVE_EXTENSION_HARDWARE, &hello->hardware);
}

void wire_announced_port(struct wire *wire, struct announced_port *port)
{
	wire_port_address(wire, &port->address);
	wire_u32(wire, &port->address.flags);
	wire_u32(wire, &port->service_qpn);
	wire_u16(wire, &port->service_pkey);
	wire_bool(wire, &port->is_preferred);
	wire_require(wire, port->service_qpn <= QPN_MAX);
}

static void wire_check(struct wire *wire, struct path_check *check)
{
	wire_port_address(wire, &check->from);
	wire_port_address(wire, &check->to);
	wire_bool(wire, &check->asks);
	wire_bool(wire, &check->answers);
}

/* The QP type is not checked here: an unknown one fails its own attempt, not the whole channel. */
static void wire_proposal(struct wire *wire, struct msg *msg)
{
	wire_u32(wire, &msg->generation);
	wire_offer(wire, &msg->offer);
	wire_process_id(wire, &msg->process);
	wire_bytes(wire, &msg->data, QPLINK_DATA_MAX);
	wire_require(wire, msg->src.serial && msg->offer.port.mtu >= MTU_256);
}

static void wire_proposal_tail(struct wire *wire, struct msg *msg)
{
	extension_u32(wire, NATIVE_EXTENSION_FEATURES, &msg->features);
	extension_offer_details(wire, NATIVE_EXTENSION_OFFER_DETAILS, &msg->offer);
}

static void wire_probe(struct wire *wire, struct probe *probe)
{
	wire_u64(wire, &probe->token);
	wire_u16(wire, &probe->size);
	wire_u8(wire, &probe->mtu);
	wire_bool(wire, &probe->wants_echo);
	wire_require(wire, probe->size >= PROBE_SIZE_MIN && probe->size <= PROBE_SIZE_MAX);
	wire_require(wire, probe->mtu >= MTU_256 && probe->mtu <= MTU_4096);
}

static void wire_ids(struct wire *wire, struct msg *msg)
{
	wire_conn_id(wire, &msg->src);
	wire_conn_id(wire, &msg->dst);
}

/* Returns false if the operation is not one of ours. */
static bool wire_body(struct wire *wire, struct msg *msg, struct hello *hello)
{
	switch (msg->op) {
	case MSG_HELLO:
		wire_hello(wire, hello);
		return true;
	case MSG_PING:
	case MSG_PONG:
		wire_u32(wire, &msg->generation);
		return true;
	case MSG_GOODBYE:
		return true;
	case MSG_PROBE:
	case MSG_ECHO:
	case MSG_RECEIPT:
		wire_probe(wire, &msg->probe);
		return true;
	case MSG_PORTS:
		wire_bytes(wire, &msg->data, QPLINK_DATA_MAX);
		return true;
	case MSG_CHECK:
		wire_u32(wire, &msg->generation);
		wire_check(wire, &msg->check);
		return true;
	case MSG_LISTENING:
		wire_text(wire, msg->service, sizeof(msg->service));
		return true;
	case MSG_CONTROL:
		wire_ids(wire, msg);
		wire_bytes(wire, &msg->data, QPLINK_DATA_MAX_UD);
		return true;
	case MSG_REQ:
		wire_conn_id(wire, &msg->src);
		wire_proposal(wire, msg);
		wire_u32(wire, &msg->timeout_ms);
		wire_raw(wire, msg->called, sizeof(msg->called));
		wire_text(wire, msg->service, sizeof(msg->service));
		wire_proposal_tail(wire, msg);
		extension_u32(wire, NATIVE_EXTENSION_VERIFY_CALLED, &msg->verify_called);
		extension_label(wire, NATIVE_EXTENSION_LABEL, &msg->label);
		return true;
	case MSG_REP:
	case MSG_OFFER:
		wire_ids(wire, msg);
		wire_proposal(wire, msg);
		wire_proposal_tail(wire, msg);
		return true;
	case MSG_REJ:
	case MSG_DREQ:
		wire_ids(wire, msg);
		wire_enum(wire, &msg->reason);
		wire_bytes(wire, &msg->text, MSG_TEXT_MAX);
		wire_bytes(wire, &msg->data, QPLINK_DATA_MAX);
		wire_require(wire, msg->reason != QPLINK_REASON_NONE);
		return true;
	case MSG_SYNC:
		wire_ids(wire, msg);
		wire_process_id(wire, &msg->process);
		wire_process_id(wire, &msg->your_process);
		wire_require(wire, msg->src.serial && msg->dst.serial);
		return true;
	case MSG_RTU:
	case MSG_DREP:
	case MSG_WAIT:
	case MSG_SYNCED:
	case MSG_NOT_HERE:
		wire_ids(wire, msg);
		return true;
	case MSG_NONE:
		break;
	}
	return false;
}

INLINES_LAYOUT bool native_encode(struct wire *wire, const struct msg *msg)
{
	struct wire frame = wire_rest_for_writing(wire);

	wire_frame_begin(&frame, (uint8_t)msg->op);
	wire_body(&frame, wire_for_writing(msg), wire_for_writing(msg->hello));
	wire->at += wire_frame_end(&frame, 0) ? frame.at : 0;
	return frame.at;
}

INLINES_LAYOUT bool native_decode(struct wire *wire, struct msg *msg, struct hello *hello)
{
	uint8_t op = MSG_NONE;
	struct wire body = wire_frame_take(wire, &op);

	*msg = (struct msg){ .op = op };
	if (op == MSG_HELLO) {
		*hello = (struct hello){ 0 };
		msg->hello = hello;
	}
	if (!wire_body(&body, msg, hello))
		msg->op = MSG_NONE;
	return !body.failed;
}

bool native_may_greet(const uint8_t *data, size_t size)
{
	static const uint8_t start[] = { MSG_HELLO, 'Q', 'P', 'L', 'K' };
	const size_t length = sizeof(uint16_t);

	if (size >= length && wire_frame_size(data, size) > NATIVE_HELLO_MAX)
		return false;
	for (size_t i = 0; i < sizeof(start) && length + i < size; i++)
		if (data[length + i] != start[i])
			return false;
	return true;
}
