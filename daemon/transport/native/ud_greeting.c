// SPDX-License-Identifier: BSD-2-Clause
/* Greetings by datagram, for peers that are known only by a fabric address. */
#include "daemon/transport/native/screen.h"
#include "daemon/transport/native/ud.h"

/* @asker is the header and HELLO that this one answers, or NULL. */
static void send_hello(struct ud_port *port, const struct service_peer *to,
		       const struct address *called, const struct received_datagram *asker)
{
	struct hello hello = port->ud->daemon->engine.self;
	struct datagram_header header = {
		.version = hello.version_min,
		.dst_epoch = asker ? asker->header.src_epoch : 0,
	};
	struct datagram datagram;

	datagram.size = 0;
	hello.is_answer = asker != NULL;
	hello.called = *called;
	datagram_add(&datagram, &(struct msg){ .op = MSG_HELLO, .hello = &hello });
	ud_send_datagram(port, to, &datagram, &header, NULL);
}

void ud_aim(struct service_peer *to, const struct address *peer, const struct port_address *local)
{
	*to = (struct service_peer){ .port.fabric = local->fabric, .qpn = peer->qpn };
	memcpy(to->local_gid, local->gid, GID_SIZE);
	if (peer->kind == ADDRESS_LID)
		to->port.lid = peer->lid;
	else
		memcpy(to->port.gid, peer->bytes, GID_SIZE);
}

void ud_greet(struct native *native)
{
	const struct address *address = &native->peer->address;

	if (!native->port) {
		native->port = ud_port_towards(daemon_of(native->peer), address, &native->local);
		ud_aim(&native->to, address, &native->local);
	}
	if (native->port)
		send_hello(native->port, &native->to, address, NULL);
}

static struct address fabric_address(const struct port *port, const struct port_address *address,
				     uint32_t qpn)
{
	struct address fabric = { .qpn = qpn, .kind = ADDRESS_GID };

	if (!port->is_ethernet) {
		fabric.kind = ADDRESS_LID;
		fabric.lid = address->lid;
	} else {
		memcpy(fabric.bytes, address->gid, GID_SIZE);
	}
	return fabric;
}

const struct port *ud_port_to(const struct native *native)
{
	return service_qp_port(native->port->service);
}

struct address ud_address(const struct daemon *daemon, const struct path *path)
{
	const struct ud_port *port = ud_find_port(daemon->ud, path->port);

	if (!port)
		return (struct address){ 0 };
	return fabric_address(path->port, &path->local.address, service_qp_number(port->service));
}

struct address ud_sender(const struct ud_port *port, const struct service_peer *from)
{
	return fabric_address(service_qp_port(port->service), &from->port, from->qpn);
}

/* Tells those who wait for the daemon at a fabric address that they wait in vain. */
static void fail_greeting(struct engine *engine, const struct address *address,
			  const struct fault *fault)
{
	struct peer *peer = engine_address_owner(engine, address);

	if (peer && !peer_must_tag(peer))
		engine_greeting_failed(peer, fault);
}

static void refuse_hello(struct ud_port *port, const struct service_peer *from,
			 const struct address *address, const struct received_datagram *arrival,
			 enum refusal_kind kind)
{
	const struct refusal_frame refusal = { .kind = kind,
					       .epoch = arrival->header.src_epoch,
					       .called = arrival->hello.called };
	uint8_t frame[REFUSAL_MAX];
	struct fault fault;

	security_refuse(port->ud->daemon, address, kind, NULL, &fault);
	if (arrival->hello.is_answer)
		fail_greeting(&port->ud->daemon->engine, address, &fault);
	else
		service_qp_send(port->service, from, frame, refusal_encode(frame, &refusal));
}

bool ud_take_refusal(struct daemon *daemon, const uint8_t *data, size_t size)
{
	struct refusal_frame refusal;
	struct fault fault;

	if (refusal_decode(data, size, &refusal) != MATCH_YES ||
	    refusal.epoch != daemon->engine.self.epoch || !address_is_fabric(&refusal.called) ||
	    security_objection(daemon, &refusal.called))
		return false;
	security_refused(daemon, &refusal.called, &refusal, &fault);
	fail_greeting(&daemon->engine, &refusal.called, &fault);
	return true;
}

void ud_take_hello(struct ud_port *port, const struct service_peer *from,
		   const struct received_datagram *arrival)
{
	struct engine *engine = &port->ud->daemon->engine;
	const struct hello *hello = &arrival->hello;
	const struct address source = ud_sender(port, from);
	const struct address address =
		hello->is_answer && address_is_fabric(&hello->called) ? hello->called : source;
	const enum refusal_kind objection =
		screen_greeting(port->ud->daemon, &source, &address, hello);
	struct native *native;
	struct fault fault;
	struct peer *peer;

	if (objection) {
		refuse_hello(port, from, &address, arrival, objection);
		return;
	}
	peer = engine_hello(engine, &address, hello, &fault);
	native = peer ? native_of(peer) : NULL;
	if (!hello->is_answer &&
	    (native || (!peer && fault.reason == QPLINK_REASON_VERSION_MISMATCH)))
		send_hello(port, from, &hello->called, arrival);
	if (native) {
		native_refund(native);
		ud_bind_link(native, port, from);
	} else if (!peer && fault.reason != QPLINK_REASON_NONE) {
		log_warn("refusing %s: %s", address_text(&address).text, fault.text);
		if (hello->is_answer)
			fail_greeting(engine, &address, &fault);
	}
}
