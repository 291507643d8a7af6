// SPDX-License-Identifier: BSD-2-Clause
/*
 * The ud transport: a peer's messages are gathered into datagrams, and sent from one service QP on
 * each port. A peer with an IP address is still greeted over TCP, which tells where its service QP
 * is and, with a cluster key, yields the keys for the tags. ud_greeting.c greets all other peers.
 */
#include <assert.h>
#include <stdlib.h>

#include "daemon/transport/native/filter.h"
#include "daemon/transport/native/ud.h"
#include "daemon/rdma/partition.h"

static struct native *native_of(struct transport *transport)
{
	return container_of(transport, struct native, ud.transport);
}

void ud_send_datagram(struct ud_port *port, const struct service_peer *to,
		      struct datagram *datagram, struct datagram_header *header,
		      const struct sessions *sessions)
{
	const struct transports *shared = port->native->shared;
	size_t size;

	header->src_epoch = shared->engine->self.epoch;
	header->tagged = sessions != NULL;
	size = datagram_seal(datagram, header);
	if (!sessions || tag_write(shared->security->tagger, sessions, datagram->bytes, size))
		service_qp_send_padded(port->service, to, datagram->bytes, size, datagram->padded);
}

static void discard_datagram(struct native_peer *remote)
{
	if (remote->prev)
		DL_DELETE(remote->native->ud.unflushed, remote);
	remote->prev = NULL;
	remote->datagram.size = 0;
}

void ud_send_to_peer(struct native_peer *remote, struct ud_port *port,
		     const struct service_peer *to, struct datagram *datagram)
{
	const struct sessions *sessions = remote->base.authenticated ? &remote->sessions : NULL;
	struct datagram_header header = {
		.version = remote->peer->contact.version,
		.dst_epoch = remote->peer->contact.epoch,
		.sequence = ++remote->sequence,
	};

	if (datagram->size && (sessions || !peer_must_tag(remote->native, remote->peer)))
		ud_send_datagram(port, to, datagram, &header, sessions);
}

static void flush_datagram(struct native_peer *remote)
{
	ud_send_to_peer(remote, remote->port, &remote->to, &remote->datagram);
	discard_datagram(remote);
}

static void ud_flush(struct transport *transport)
{
	const struct ud *ud = &native_of(transport)->ud;

	while (ud->unflushed)
		flush_datagram(ud->unflushed);
}

static void ud_send(struct peer_link *link, const struct msg *msg)
{
	struct native_peer *remote = native_peer_of(link->peer);

	if (!datagram_add(&remote->datagram, msg)) {
		flush_datagram(remote);
		datagram_add(&remote->datagram, msg);
	}
	if (!remote->prev)
		DL_APPEND(remote->native->ud.unflushed, remote);
}

void ud_bind_link(struct native_peer *remote, struct ud_port *port, const struct service_peer *to)
{
	struct peer_link *link = &remote->peer->links[LINK_DATAGRAM];

	if (link->up && remote->port == port && remote->to.qpn == to->qpn &&
	    remote->to.port.lid == to->port.lid && remote->to.port.flags == to->port.flags &&
	    !memcmp(remote->to.port.gid, to->port.gid, GID_SIZE) &&
	    !memcmp(remote->to.local_gid, to->local_gid, GID_SIZE)) {
		/* The address was right after all, so see whether the fabric is back. */
		if (link->silent)
			ud_send(link, &(struct msg){ .op = MSG_PING });
		return;
	}
	discard_datagram(remote);
	remote->port = port;
	remote->to = *to;
	engine_link_up(link);
}

void ud_forget(struct native_peer *remote)
{
	discard_datagram(remote);
	remote->port = NULL;
}

void ud_unbind_link(struct native_peer *remote)
{
	ud_forget(remote);
	engine_link_down(&remote->peer->links[LINK_DATAGRAM]);
}

void ud_adopt_session(struct native_peer *remote, const struct session *session)
{
	struct peer_link *link = &remote->peer->links[LINK_DATAGRAM];

	sessions_adopt(&remote->sessions, session);
	remote->base.authenticated = true;
	/* What went out under the last session may have been dropped. */
	if (link->up)
		engine_link_up(link);
}

void ud_recheck(struct native_peer *remote)
{
	const struct security *security = remote->native->shared->security;
	const bool needs_session =
		remote->base.authenticated || peer_must_tag(remote->native, remote->peer);

	sessions_withdraw(&remote->sessions, &security->keyring);
	remote->base.authenticated = sessions_exist(&remote->sessions);
	if ((needs_session && !remote->base.authenticated) ||
	    security_check_peer(security, &remote->peer->address))
		ud_unbind_link(remote);
}

static int check_mtu(const struct port_address *port, const char *whose, struct fault *fault)
{
	if (port->mtu >= MTU_1024)
		return 0;
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "ud needs an MTU of 1024, but %s port has %u; raise it, or use tcp", whose,
			 mtu_bytes(port->mtu));
}

static int ud_fit_path(struct transport *transport, struct path *path, struct fault *fault)
{
	struct fault cause;

	if (ud_check_port(&native_of(transport)->ud, path->port, &cause))
		return fault_set(fault, QPLINK_REASON_NO_DEVICE,
				 "qplinkd has no service QP on %s port %u: %s; use tcp",
				 path->port->device->name, path->port->number, cause.text);
	return check_mtu(&path->local.address, "the local", fault);
}

static bool find_service_path(const struct native_peer *remote, const struct hello *hello,
			      const struct address *local, struct path *path, struct fault *fault)
{
	const struct path_view view = transports_path_view(remote->native->shared);

	if (remote->lacks_ud) {
		fault_set(fault, QPLINK_REASON_NO_PATH,
			  "the host's adapter has no UD queue pairs; use tcp");
		return false;
	}
	if (!hello->service_qpn) {
		fault_set(fault, QPLINK_REASON_NO_PATH,
			  "the host has no RDMA port that faces this one, or no route back "
			  "from it; see its log, and run `qplink devices` there");
		return false;
	}
	if (!path_for_acceptor(&view, &hello->fabric, local, NULL, path, fault))
		return true;
	log_info("datagrams cannot reach %s: %s", address_text(&remote->peer->address).text,
		 fault->text);
	return false;
}

/* Fails unless datagrams can pass between the peer's service QP and ours on @path. */
static int check_service_path(struct ud *ud, const struct hello *hello, struct path *path,
			      struct fault *fault)
{
	const struct ud_port *port = ud_find_port(ud, path->port);
	int error = check_mtu(&hello->fabric, "the peer's", fault);

	if (!error)
		error = ud_fit_path(&ud->transport, path, fault);
	if (error)
		return error;
	if (ports_are_in_different_subnets(&path->local.address, &hello->fabric))
		return fault_set(
			fault, QPLINK_REASON_NO_PATH,
			"the host is in another InfiniBand subnet, which ud does not reach; "
			"use tcp");
	if (!hello->service_pkey && !port->configured_pkey &&
	    service_qp_pkey(port->service) != partition_key_at(path->port, 0))
		return fault_set(
			fault, QPLINK_REASON_VERSION_MISMATCH,
			"one host's qplinkd keeps to its port's first partition, and the other's "
			"is in 0x%04x; set qp.pkey on both, upgrade it, or use tcp",
			service_qp_pkey(port->service));
	return partition_check(service_qp_pkey(port->service), (uint16_t)hello->service_pkey,
			       fault);
}

bool ud_link_from_hello(struct native_peer *remote, const struct hello *hello,
			const struct address *local)
{
	struct ud *ud = &remote->native->ud;
	struct service_peer to = { .port = hello->fabric, .qpn = hello->service_qpn };
	struct path path = { 0 };
	struct fault fault;
	bool has_path;

	remote->lacks_ud = hello->fabric.flags & PORT_LACKS_UD;
	if (ud_use_working_path(remote))
		return true;
	has_path = find_service_path(remote, hello, local, &path, &fault);
	if (!has_path || check_service_path(ud, hello, &path, &fault)) {
		ud_unbind_link(remote);
		engine_link_failed(&remote->peer->links[LINK_DATAGRAM], &fault);
		return has_path;
	}
	memcpy(to.local_gid, path.local.address.gid, GID_SIZE);
	remote->local = path.local.address;
	ud_bind_link(remote, ud_find_port(ud, path.port), &to);
	return true;
}

struct ud_port *ud_port_towards(const struct native *native, const struct address *peer,
				const struct address *source, struct port_address *local)
{
	const struct path_view view = transports_path_view(native->shared);
	struct fault fault;
	struct path path;

	if (path_for_caller(&view, peer, &(struct path_constraints){ 0 }, &path, &fault) &&
	    (!source || fault.reason != QPLINK_REASON_UNREACHABLE ||
	     path_for_caller(&view, peer, &(struct path_constraints){ .source = *source }, &path,
			     &fault)))
		return NULL;
	*local = path.local.address;
	if (ud_port_lacks_ud(&native->ud, path.port))
		local->flags |= PORT_LACKS_UD;
	return ud_find_port(&native->ud, path.port);
}

void ud_fill_hello(const struct native *native, const struct address *peer,
		   const struct address *source, const struct native_peer *remote,
		   struct hello *hello)
{
	const struct ud_port *port = remote ? remote->port : NULL;

	if (port)
		hello->fabric = remote->local;
	else
		port = ud_port_towards(native, peer, source, &hello->fabric);
	if (!port)
		return;
	hello->service_qpn = service_qp_number(port->service);
	hello->service_pkey = service_qp_pkey(port->service);
}

void ud_receive(void *arg, const struct service_peer *from, const void *data, size_t size)
{
	struct ud_port *port = arg;
	struct native *native = port->native;
	struct received_datagram received;
	const enum datagram_verdict verdict =
		datagram_open(native->shared->engine, data, size, &received);
	const struct address source = ud_sender(port, from);

	/* A refusal has no datagram header, so it looks like another protocol's. */
	if (verdict == DATAGRAM_FOREIGN && size <= DATAGRAM_MAX &&
	    ud_receive_refusal(native, data, size))
		return;
	native->ud.counters[verdict]++;
	if (verdict != DATAGRAM_GOOD)
		return;
	loop_wake(native->shared->loop);
	if (!received.peer)
		ud_receive_hello(port, from, &received);
	else if (!filter_datagram(native, &received, &source, data))
		return;
	else if (received.op == MSG_CHECK || received.op == MSG_PROBE)
		ud_receive_on_path(port, from, &received);
	else if (received.peer->links[LINK_DATAGRAM].up)
		datagram_deliver(&received);
}

uint64_t ud_count(const struct ud *ud, enum datagram_verdict verdict)
{
	uint64_t count = ud->counters[verdict];
	const struct ud_port *port;

	/* What the device could not receive never reaches ud_receive(). */
	if (verdict == DATAGRAM_OVERSIZED)
		DL_FOREACH(ud->ports, port)
			count += service_qp_counters(port->service)->receive_dropped;
	return count;
}

/*
 * Peers learn our new ports now, so that heartbeats still arrive if TCP fails later. An idle one is
 * told too, since its next request may come by datagram, with no greeting.
 */
static void announce(struct native *native, bool ports_have_changed)
{
	struct peer *peer;

	DL_FOREACH(native->shared->engine->peers, peer) {
		if (!native_peer_of(peer))
			continue;
		engine_review_paths(peer);
		if (peer->contact.watching || peer->links[LINK_STREAM].up || peer->paths ||
		    (ports_have_changed && peer->port_count))
			native_greet(native, peer);
	}
}

/* Returns whether the list of our ports differs from the last that was announced. */
static bool note_ports(struct native *native)
{
	uint8_t list[sizeof(native->ud.announced)] = { 0 };

	ud_write_ports(native, list);
	if (!memcmp(list, native->ud.announced, sizeof(list)))
		return false;
	memcpy(native->ud.announced, list, sizeof(list));
	return true;
}

void ud_announce_change(struct native *native)
{
	announce(native, note_ports(native));
}

void ud_announce_if_changed(struct native *native)
{
	if (note_ports(native))
		announce(native, true);
}

static void ud_device_changed(struct transport *transport, struct device *device,
			      enum device_change change)
{
	struct native *native = native_of(transport);

	if (change == DEVICE_REMOVED) {
		/* The removal has ended connections, and their DREQs may need this very device. */
		engine_run(native->shared->engine);
		transports_flush(native->shared);
		ud_close_ports(native, device);
	} else {
		ud_update_ports(native, device);
	}
	ud_announce_change(native);
}

static int ud_complete_address(struct transport *transport, struct address *peer,
			       struct fault *fault)
{
	if (address_is_fabric(peer))
		return 0;
	return native_complete_ip_address(native_of(transport), peer, fault);
}

static struct peer_link *ud_reach(struct transport *transport,
				  const struct connect_request *request, const struct path *path,
				  struct fault *fault)
{
	struct native *native = native_of(transport);
	struct peer_link *link = native_reach(native, request, path, LINK_DATAGRAM, fault);

	/* A fabric address means something only on the port that the caller has chosen. */
	if (link && !link->up && address_is_fabric(&link->peer->address)) {
		struct native_peer *remote = native_peer_of(link->peer);

		remote->port = ud_find_port(&native->ud, path->port);
		remote->local = path->local.address;
		ud_set_destination(remote);
	}
	return link;
}

static int ud_prepare_claim(struct transport *transport, const struct claim *claim,
			    struct fault *fault)
{
	return native_prepare_claim(native_of(transport), claim, fault);
}

static void ud_stop(struct transport *transport)
{
	ud_close_ports(native_of(transport), NULL);
	assert(!native_of(transport)->ud.unflushed);
}

static const struct transport_ops ud_ops = {
	.stop = ud_stop,
	.complete_address = ud_complete_address,
	.reach = ud_reach,
	.send = ud_send,
	.prepare_claim = ud_prepare_claim,
	.fit_path = ud_fit_path,
	.flush = ud_flush,
	.device_changed = ud_device_changed,
};

void ud_start(struct native *native)
{
	native->ud.transport = (struct transport){
		.id = QPLINK_TRANSPORT_UD,
		.after_restart = RESTART_RESUMES,
		.ops = &ud_ops,
	};
	transports_add(native->shared, &native->ud.transport);
	for (struct device *device = devices_first(native->shared->devices); device;
	     device = device->next)
		ud_update_ports(native, device);
	ud_announce_change(native);
}
