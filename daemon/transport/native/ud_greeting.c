// SPDX-License-Identifier: BSD-2-Clause
/* Greetings by datagram, for peers that are known only by a fabric address. */
#include "daemon/transport/native/filter.h"
#include "daemon/transport/native/ud.h"

/* Our end of a datagram's way, as an offer from that GID would name it. */
static struct port_address own_address(const struct port *port, const struct service_peer *to)
{
	struct port_address address = { .lid = port->lid, .mtu = port->mtu, .flags = port->flags };

	for (size_t i = 0; i < port->gid_count && address.fabric != FABRIC_ROCE_V2; i++) {
		if (port->is_ethernet ? memcmp(port->gids[i].gid, to->local_gid, GID_SIZE) != 0 : i)
			continue;
		memcpy(address.gid, port->gids[i].gid, GID_SIZE);
		address.fabric = port->gids[i].fabric;
	}
	return address;
}

/* @question is the header and HELLO that this one answers, or NULL. */
static void send_hello(struct ud_port *port, const struct service_peer *to,
		       const struct address *called, const struct received_datagram *question)
{
	struct hello hello = port->native->shared->engine->self;
	struct datagram_header header = {
		.version = hello.version_min,
		.dst_epoch = question ? question->header.src_epoch : 0,
	};
	struct datagram datagram;

	datagram.size = 0;
	hello.is_answer = question != NULL;
	hello.called = *called;
	hello.fabric = own_address(service_qp_port(port->service), to);
	datagram_add(&datagram, &(struct msg){ .op = MSG_HELLO, .hello = &hello });
	ud_send_datagram(port, to, &datagram, &header, NULL);
}

void ud_set_destination(struct native_peer *remote)
{
	const struct address *peer = &remote->peer->address;
	const struct port_address *local = &remote->local;
	struct service_peer *to = &remote->to;

	*to = (struct service_peer){ .port.fabric = local->fabric, .qpn = peer->qpn };
	memcpy(to->local_gid, local->gid, GID_SIZE);
	if (peer->kind == ADDRESS_LID)
		to->port.lid = peer->lid;
	else
		memcpy(to->port.gid, peer->bytes, GID_SIZE);
}

void ud_greet(struct native_peer *remote)
{
	const struct address *address = &remote->peer->address;

	if (!remote->port) {
		remote->port = ud_port_towards(remote->native, address, NULL, &remote->local);
		ud_set_destination(remote);
	}
	if (remote->port)
		send_hello(remote->port, &remote->to, address, NULL);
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

struct address ud_address(const struct ud *ud, const struct path *path)
{
	const struct ud_port *port = ud_find_port(ud, path->port);

	/* On InfiniBand the address is a LID, which is not enough for a GRH. */
	if (!port || path->port->flags & PORT_NEEDS_GRH)
		return (struct address){ 0 };
	return fabric_address(path->port, &path->local.address, service_qp_number(port->service));
}

struct address ud_sender(const struct ud_port *port, const struct service_peer *from)
{
	return fabric_address(service_qp_port(port->service), &from->port, from->qpn);
}

/* Fails the requests that wait for the daemon at a fabric address. */
static void fail_greeting(const struct native *native, const struct address *address,
			  const struct fault *fault)
{
	struct peer *peer = engine_address_owner(native->shared->engine, address);

	if (peer && !peer_must_tag(native, peer))
		engine_greeting_failed(peer, address, fault);
}

static void refuse_hello(struct ud_port *port, const struct service_peer *from,
			 const struct address *address, const struct received_datagram *received,
			 enum refusal_kind kind)
{
	const struct refusal_frame refusal = { .kind = kind,
					       .epoch = received->header.src_epoch,
					       .called = received->hello.called };
	uint8_t frame[REFUSAL_MAX];
	struct fault fault;

	security_refuse(port->native->shared->security, address, kind, NULL, &fault);
	if (received->hello.is_answer)
		fail_greeting(port->native, address, &fault);
	else
		service_qp_send(port->service, from, frame, refusal_encode(frame, &refusal));
}

bool ud_receive_refusal(struct native *native, const uint8_t *data, size_t size)
{
	const struct transports *shared = native->shared;
	struct refusal_frame refusal;
	struct fault fault;

	if (refusal_decode(data, size, &refusal) != MATCH_YES ||
	    refusal.epoch != shared->engine->self.epoch || !address_is_fabric(&refusal.called) ||
	    security_check_peer(shared->security, &refusal.called))
		return false;
	security_refused_by(shared->security, &refusal.called, &refusal, &fault);
	fail_greeting(native, &refusal.called, &fault);
	return true;
}

void ud_receive_hello(struct ud_port *port, const struct service_peer *from,
		      const struct received_datagram *received)
{
	struct engine *engine = port->native->shared->engine;
	const struct hello *hello = &received->hello;
	const struct address source = ud_sender(port, from);
	/* An answer repeats the address that we called, which is where our requests wait. */
	const struct address address =
		hello->is_answer && address_is_fabric(&hello->called) ? hello->called : source;
	const enum refusal_kind refusal = filter_hello(port->native, &source, &address, hello);
	struct native_peer *remote;
	struct fault fault;
	struct peer *peer;

	if (refusal) {
		refuse_hello(port, from, &address, received, refusal);
		return;
	}
	peer = engine_hello(engine, &address, hello, &fault);
	remote = peer ? native_peer_get(port->native, peer) : NULL;
	/* After a version mismatch the answer carries our range, so both sides can report it. */
	if (!hello->is_answer &&
	    (remote || (!peer && fault.reason == QPLINK_REASON_VERSION_MISMATCH)))
		send_hello(port, from, &hello->called, received);
	if (remote) {
		native_peer_refund(remote);
		/* Without a stream there is no PORTS, and this is the one port that we know of. */
		if (address_is_fabric(&peer->address) || !peer->knows_ports)
			engine_set_ports(peer, &(struct announced_port){ hello->fabric, from->qpn },
					 hello->fabric.fabric != FABRIC_UNSTATED, false);
		ud_bind_link(remote, port, from);
	} else if (!peer && fault.reason != QPLINK_REASON_NONE) {
		log_warn("refusing %s: %s", address_text(&address).text, fault.text);
		if (hello->is_answer)
			fail_greeting(port->native, &address, &fault);
	}
}
