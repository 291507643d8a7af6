// SPDX-License-Identifier: BSD-2-Clause
/*
 * Reads and writes the connection messages of uDAPL's versions 6 to 9, and translates them to and
 * from struct msg.
 */
#include "proto/codec/udapl.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/param.h>

#include "proto/base/transport.h"

/* The first version in which each thing holds. */
#define VERSION_RD_IN 7
#define VERSION_SHORT_HEADER 8 /* also rtns, and the ports' third byte */
#define VERSION_SCM_MTU 9

#define FILLER_SIZE 2
#define ALTERNATE_ADDRESSES_SIZE 56
#define MARKER_OP 0xdead /* with version 0 */
#define TCP_PORT_OFFSET 1000

/* What uDAPL programs when it has not been told an MTU. */
#define MTU_FALLBACK MTU_2048

static void wire_udapl_address(struct wire *wire, struct udapl_address *address)
{
	wire_raw(wire, &address->family, sizeof(address->family)); /* in the sender's byte order */
	wire_u16(wire, &address->lid);
	wire_u32(wire, &address->qpn);
	wire_raw(wire, address->gid, GID_SIZE);
	wire_skip(wire, 3);
	wire_u8(wire, &address->qp_type);
}

/* The header after its version and operation. */
static void wire_header(struct wire *wire, struct udapl_msg *udapl)
{
	uint16_t sport = (uint16_t)udapl->sport, dport = (uint16_t)udapl->dport;
	uint8_t sport_high = (uint8_t)(udapl->sport >> 16);
	uint8_t dport_high = (uint8_t)(udapl->dport >> 16);

	wire_u16(wire, &sport);
	wire_u16(wire, &dport);
	wire_u32(wire, &udapl->sqpn);
	wire_u32(wire, &udapl->dqpn);
	wire_u16(wire, &udapl->p_size);
	wire_skip(wire, 2);
	wire_u32(wire, &udapl->s_id);
	wire_u32(wire, &udapl->d_id);
	wire_u8(wire, &udapl->rd_in);
	wire_u8(wire, &sport_high);
	wire_u8(wire, &dport_high);
	wire_u8(wire, &udapl->rtns);
	wire_u8(wire, &udapl->mtu);
	wire_skip(wire, 3);
	wire_udapl_address(wire, &udapl->saddr);
	wire_udapl_address(wire, &udapl->daddr);
	wire_skip(wire, ALTERNATE_ADDRESSES_SIZE);
	if (udapl->version < VERSION_SHORT_HEADER)
		sport_high = dport_high = udapl->rtns = 0;
	udapl->sport = (uint32_t)sport_high << 16 | sport;
	udapl->dport = (uint32_t)dport_high << 16 | dport;
}

static bool carries_data(enum udapl_op op)
{
	return op <= UDAPL_REJ_CM;
}

bool udapl_needs_long_header(uint16_t version)
{
	return version < VERSION_SHORT_HEADER;
}

bool udapl_is_first_copy(const struct udapl_msg *udapl)
{
	return udapl->version >= VERSION_SHORT_HEADER && !udapl->rtns;
}

/* The filler of a long header repeats the first bytes of the private data. */
static void filler_for(struct bytes data, uint8_t filler[FILLER_SIZE])
{
	for (size_t i = 0; i < FILLER_SIZE; i++)
		filler[i] = i < data.size ? data.data[i] : 0;
}

/*
 * A client's second attempt has a long header whatever version it names, and an old server that
 * rejects it echoes that. Nothing follows either message, so its length shows which form it has.
 */
static bool has_unannounced_long_header(const struct udapl_msg *udapl, struct bytes body)
{
	uint8_t filler[FILLER_SIZE];

	if (udapl->op == UDAPL_REP || body.size != FILLER_SIZE + (size_t)udapl->p_size)
		return false;
	filler_for((struct bytes){ body.data + FILLER_SIZE, udapl->p_size }, filler);
	return udapl->op != UDAPL_REQ || !memcmp(body.data, filler, FILLER_SIZE);
}

static enum udapl_verdict read_stream_body(struct udapl_msg *udapl, struct bytes body)
{
	size_t filler;

	if (udapl->p_size > QPLINK_DATA_MAX_UDAPL)
		return UDAPL_MALFORMED;
	/* Only a long header explains one byte more than a short request has. */
	if (udapl->op == UDAPL_REQ && body.size == udapl->p_size + 1U)
		return UDAPL_INCOMPLETE;
	udapl->long_header =
		udapl_needs_long_header(udapl->version) || has_unannounced_long_header(udapl, body);
	filler = udapl->long_header ? FILLER_SIZE : 0;
	if (body.size < filler + udapl->p_size)
		return UDAPL_INCOMPLETE;
	udapl->data = (struct bytes){ body.data + filler, udapl->p_size };
	return UDAPL_GOOD;
}

static enum udapl_verdict read_datagram_body(struct udapl_msg *udapl, struct bytes body)
{
	const size_t size = carries_data(udapl->op) ? MIN(udapl->p_size, body.size) : 0;

	udapl->data = (struct bytes){ body.data, size };
	return size <= QPLINK_DATA_MAX_UDAPL ? UDAPL_GOOD : UDAPL_MALFORMED;
}

enum udapl_verdict udapl_read(enum udapl_carrier carrier, struct bytes input,
			      struct udapl_msg *udapl, size_t *used)
{
	const bool stream = carrier == UDAPL_SCM;
	const enum udapl_verdict cut_short = stream ? UDAPL_INCOMPLETE : UDAPL_MALFORMED;
	struct wire wire = wire_reader(input.data, input.size);
	enum udapl_verdict verdict;
	struct bytes body;
	uint16_t op = 0;

	*udapl = (struct udapl_msg){ 0 };
	wire_u16(&wire, &udapl->version);
	wire_u16(&wire, &op);
	*used = wire.at;
	if (wire.failed)
		return cut_short;
	if (stream && (op == UDAPL_RTU || (op == MARKER_OP && !udapl->version))) {
		udapl->op = op == UDAPL_RTU ? UDAPL_RTU : UDAPL_DREQ;
		return UDAPL_GOOD;
	}
	if (udapl->version < UDAPL_VERSION_MIN || op < UDAPL_REQ ||
	    op > (stream ? UDAPL_REJ_CM : UDAPL_DREP))
		return UDAPL_MALFORMED;
	udapl->op = op;
	wire_header(&wire, udapl);
	if (wire.failed)
		return cut_short;
	body = (struct bytes){ input.data + wire.at, wire_left(&wire) };
	verdict = stream ? read_stream_body(udapl, body) : read_datagram_body(udapl, body);
	*used = wire.at + (udapl->long_header ? FILLER_SIZE : 0) + udapl->data.size;
	return verdict;
}

size_t udapl_write(enum udapl_carrier carrier, const struct udapl_msg *udapl,
		   uint8_t buffer[UDAPL_MSG_MAX])
{
	const bool stream = carrier == UDAPL_SCM, marker = stream && udapl->op == UDAPL_DREQ;
	struct wire wire = wire_writer(buffer, UDAPL_MSG_MAX);
	uint16_t version = marker ? 0 : udapl->version;
	uint16_t op = marker ? MARKER_OP : (uint16_t)udapl->op;
	struct udapl_msg header = *udapl;
	uint8_t filler[FILLER_SIZE];

	wire_u16(&wire, &version);
	wire_u16(&wire, &op);
	if (stream && !carries_data(udapl->op))
		return wire.at;
	wire_header(&wire, &header);
	filler_for(udapl->data, filler);
	if (stream && udapl->long_header)
		wire_raw(&wire, filler, FILLER_SIZE);
	if (udapl->data.size)
		wire_raw(&wire, wire_for_writing(udapl->data.data), udapl->data.size);
	return wire.at;
}

/* The largest MTU that the sender's QP takes. */
static uint8_t mtu_of(enum udapl_carrier carrier, const struct udapl_msg *udapl)
{
	/* An older scm leaves whatever was on its stack in that byte. */
	if (carrier == UDAPL_SCM && udapl->version < VERSION_SCM_MTU)
		return MTU_FALLBACK;
	if (udapl->mtu >= MTU_256 && udapl->mtu <= MTU_4096)
		return udapl->mtu;
	return carrier == UDAPL_SCM ? MTU_4096 : MTU_FALLBACK;
}

static int read_offer(enum udapl_carrier carrier, const struct udapl_msg *udapl,
		      struct offer *offer, struct fault *fault)
{
	const struct udapl_address *qp = &udapl->saddr;
	const uint8_t depth = udapl->version >= VERSION_RD_IN ? udapl->rd_in : DEPTH_MAX;

	if (qp->qp_type == UDAPL_QP_UD)
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "uDAPL has a UD endpoint, and only RC ones can be connected");
	if (!qp->qpn || qp->qpn > QPN_MAX)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "uDAPL names QP %u, which cannot exist", qp->qpn);
	*offer = (struct offer){
		.port = { .lid = qp->lid, .mtu = mtu_of(carrier, udapl) },
		.qpn = qp->qpn,
		.psn = UDAPL_PSN,
		.qp_kind = QP_RC,
		.rd_in = depth,
		.rd_out = depth,
		.rd_out_fixed = carrier == UDAPL_UCM && udapl->op == UDAPL_REQ,
	};
	memcpy(offer->port.gid, qp->gid, GID_SIZE);
	return 0;
}

/*
 * uDAPL sends no reason, so give the likeliest. On TCP that cannot be a missing listener, which
 * would have refused the socket.
 */
static void guess_refusal(enum udapl_carrier carrier, struct msg *msg)
{
	const char *text = carrier == UDAPL_SCM ?
				   "the request was refused, and scm does not say why; "
				   "the listener may be full or closing" :
				   "the request was refused, and ucm does not say why; "
				   "nothing listens on that qualifier, or the listener is full";

	msg->reason = carrier == UDAPL_SCM ? QPLINK_REASON_BUSY : QPLINK_REASON_NO_SERVICE;
	msg->text = (struct bytes){ (const uint8_t *)text, strlen(text) };
}

static const enum msg_op msg_ops[] = {
	[UDAPL_REQ] = MSG_REQ,	  [UDAPL_REP] = MSG_REP, [UDAPL_REJ_USER] = MSG_REJ,
	[UDAPL_REJ_CM] = MSG_REJ, [UDAPL_RTU] = MSG_RTU, [UDAPL_DREQ] = MSG_DREQ,
	[UDAPL_DREP] = MSG_DREP,
};

int udapl_to_msg(enum udapl_carrier carrier, const struct udapl_msg *udapl, struct msg *msg,
		 struct fault *fault)
{
	*msg = (struct msg){ .op = msg_ops[udapl->op], .resends = udapl->rtns };
	if (udapl->op != UDAPL_REJ_CM)
		msg->data = udapl->data;
	if (udapl->op == UDAPL_REQ || udapl->op == UDAPL_REP)
		return read_offer(carrier, udapl, &msg->offer, fault);
	if (udapl->op == UDAPL_REJ_USER)
		msg->reason = QPLINK_REASON_REJECTED;
	else if (udapl->op == UDAPL_REJ_CM)
		guess_refusal(carrier, msg);
	else if (udapl->op == UDAPL_DREQ)
		msg->reason = QPLINK_REASON_PEER_CLOSED;
	return 0;
}

bool udapl_from_msg(const struct msg *msg, struct udapl_msg *udapl)
{
	const struct offer *offer = &msg->offer;
	enum udapl_op op = UDAPL_REQ;

	while (op <= UDAPL_DREP && msg_ops[op] != msg->op)
		op++;
	if (op > UDAPL_DREP)
		return false;
	if (op == UDAPL_REJ_USER && msg->reason != QPLINK_REASON_REJECTED)
		op = UDAPL_REJ_CM;
	*udapl = (struct udapl_msg){
		.version = UDAPL_VERSION,
		.op = op,
		.rd_in = offer->rd_in,
		.mtu = offer->port.mtu,
		.saddr = { .lid = offer->port.lid, .qpn = offer->qpn, .qp_type = QP_RC },
		.rtns = msg->resends,
	};
	memcpy(udapl->saddr.gid, offer->port.gid, GID_SIZE);
	if (carries_data(op))
		udapl->data = msg->data;
	udapl->p_size = (uint16_t)udapl->data.size;
	return true;
}

/* A client goes by the reply's QP type to choose the form of its event. */
struct udapl_msg udapl_refusal(const struct udapl_msg *request)
{
	return (struct udapl_msg){
		.version = UDAPL_VERSION,
		.op = UDAPL_REJ_CM,
		.saddr.qp_type = request->saddr.qp_type,
	};
}

struct udapl_address udapl_socket_address(const struct address *local)
{
	uint32_t ip;

	memcpy(&ip, local->bytes + GID_SIZE - sizeof(ip), sizeof(ip));
	return (struct udapl_address){ .family = AF_INET, .lid = local->port, .qpn = ntohl(ip) };
}

uint16_t udapl_qualifier(const char *service, struct fault *fault)
{
	const uint16_t qualifier = service_as_port(service);

	if (!qualifier)
		fault_set(fault, QPLINK_REASON_INVALID,
			  "with uDAPL the service is a connection qualifier: "
			  "a decimal number from 1 to 65535, without leading zeros");
	return qualifier;
}

uint16_t udapl_tcp_port(uint16_t qualifier)
{
	return (uint16_t)(qualifier + TCP_PORT_OFFSET);
}
