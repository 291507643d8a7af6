// SPDX-License-Identifier: BSD-2-Clause
/* The ud transport: one service QP on each port, and no socket for any peer. */
#include <stdlib.h>

#include "daemon/transport/native/screen.h"
#include "daemon/transport/stream.h"
#include "daemon/transport/native/ud.h"

struct ud_port *ud_find_port(const struct ud *ud, const struct port *wanted)
{
	struct ud_port *port;

	DL_FOREACH(ud->ports, port)
		if (service_qp_port(port->service) == wanted)
			break;
	return port;
}

void ud_send_datagram(struct ud_port *port, const struct service_peer *to,
		      struct datagram *datagram, struct datagram_header *header,
		      const struct sessions *sessions)
{
	const struct daemon *daemon = port->ud->daemon;
	size_t size;

	header->src_epoch = daemon->engine.self.epoch;
	header->tagged = sessions != NULL;
	size = datagram_seal(datagram, header);
	if (!sessions || tag_write(daemon->security->tagger, sessions, datagram->bytes, size))
		service_qp_send_padded(port->service, to, datagram->bytes, size, datagram->padded);
}

static void discard(struct native *native)
{
	if (native->prev)
		DL_DELETE(daemon_of(native->peer)->ud->unflushed, native);
	native->prev = NULL;
	native->datagram.size = 0;
}

static void flush(struct native *native)
{
	const struct sessions *sessions = native->remote.authenticated ? &native->sessions : NULL;
	struct datagram_header header = {
		.version = native->peer->contact.version,
		.dst_epoch = native->peer->contact.epoch,
		.sequence = ++native->sequence,
	};

	if (native->datagram.size && (sessions || !peer_must_tag(native->peer)))
		ud_send_datagram(native->port, &native->to, &native->datagram, &header, sessions);
	discard(native);
}

static void ud_flush(struct daemon *daemon)
{
	/* A datagram is of no use before the HELLO that introduces it. */
	streams_flush(daemon);
	while (daemon->ud->unflushed)
		flush(daemon->ud->unflushed);
}

static void ud_send(struct peer_link *link, const struct msg *msg)
{
	struct native *native = native_of(link->peer);

	if (!datagram_add(&native->datagram, msg)) {
		flush(native);
		datagram_add(&native->datagram, msg);
	}
	if (!native->prev)
		DL_APPEND(native->port->ud->unflushed, native);
}

void ud_bind_link(struct native *native, struct ud_port *port, const struct service_peer *to)
{
	struct peer_link *link = &native->peer->links[LINK_DATAGRAM];

	if (link->up && native->port == port && native->to.qpn == to->qpn &&
	    native->to.port.lid == to->port.lid &&
	    !memcmp(native->to.port.gid, to->port.gid, GID_SIZE) &&
	    !memcmp(native->to.local_gid, to->local_gid, GID_SIZE)) {
		/* The address was right after all, so see whether the fabric is back. */
		if (link->silent)
			ud_send(link, &(struct msg){ .op = MSG_PING });
		return;
	}
	discard(native);
	native->port = port;
	native->to = *to;
	engine_link_up(link);
}

void ud_forget(struct native *native)
{
	discard(native);
	native->port = NULL;
}

static void unbind_link(struct native *native)
{
	ud_forget(native);
	engine_link_down(&native->peer->links[LINK_DATAGRAM]);
}

void ud_adopt_session(struct native *native, const struct session *session)
{
	struct peer_link *link = &native->peer->links[LINK_DATAGRAM];

	sessions_adopt(&native->sessions, session);
	native->remote.authenticated = true;
	/* What went out under the last session may have been dropped. */
	if (link->up)
		engine_link_up(link);
}

void ud_review(struct native *native)
{
	const struct daemon *daemon = daemon_of(native->peer);
	const bool needs_session = native->remote.authenticated || peer_must_tag(native->peer);

	sessions_withdraw(&native->sessions, &daemon->security->keyring);
	native->remote.authenticated = sessions_exist(&native->sessions);
	if ((needs_session && !native->remote.authenticated) ||
	    security_objection(daemon, &native->peer->address))
		unbind_link(native);
}

static int check_mtu(const struct port_address *port, const char *whose, struct fault *fault)
{
	if (port->mtu >= MTU_1024)
		return 0;
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "ud needs an MTU of 1024, but %s port has %u; raise it, or use tcp", whose,
			 mtu_bytes(port->mtu));
}

static int ud_fit_path(struct daemon *daemon, struct path *path, struct fault *fault)
{
	if (!ud_find_port(daemon->ud, path->port))
		return fault_set(fault, QPLINK_REASON_NO_DEVICE,
				 "qplinkd has no service QP on %s port %u; its log says why",
				 path->port->device->name, path->port->number);
	return check_mtu(&path->local.address, "the local", fault);
}

static bool find_service_path(const struct native *native, const struct hello *hello,
			      const struct address *local, struct path *path, struct fault *fault)
{
	const struct path_view view = daemon_view(daemon_of(native->peer));

	if (!hello->service_qpn) {
		fault_set(fault, QPLINK_REASON_NO_PATH,
			  "the host has no RDMA port that faces this one, or no route back "
			  "from it; see its log, and run `qplink devices` there");
		return false;
	}
	if (!path_for_acceptor(&view, &hello->fabric, local, NULL, path, fault))
		return true;
	log_info("datagrams cannot reach %s: %s", address_text(&native->peer->address).text,
		 fault->text);
	return false;
}

bool ud_meet(struct native *native, const struct hello *hello, const struct address *local)
{
	struct daemon *daemon = daemon_of(native->peer);
	struct service_peer to = { .port = hello->fabric, .qpn = hello->service_qpn };
	struct path path = { 0 };
	struct fault fault;
	const bool has_path = find_service_path(native, hello, local, &path, &fault);

	if (!has_path || check_mtu(&hello->fabric, "the peer's", &fault) ||
	    ud_fit_path(daemon, &path, &fault)) {
		unbind_link(native);
		engine_link_failed(&native->peer->links[LINK_DATAGRAM], &fault);
		return has_path;
	}
	memcpy(to.local_gid, path.local.address.gid, GID_SIZE);
	native->local = path.local.address;
	ud_bind_link(native, ud_find_port(daemon->ud, path.port), &to);
	return true;
}

struct ud_port *ud_port_towards(struct daemon *daemon, const struct address *peer,
				struct port_address *local)
{
	const struct path_view view = daemon_view(daemon);
	struct fault ignored;
	struct path path;

	if (path_for_caller(&view, peer, &(struct path_constraints){ 0 }, &path, &ignored))
		return NULL;
	*local = path.local.address;
	return ud_find_port(daemon->ud, path.port);
}

void ud_introduce(struct daemon *daemon, const struct address *peer, const struct native *native,
		  struct hello *hello)
{
	const struct ud_port *port = native ? native->port : NULL;

	if (port)
		hello->fabric = native->local;
	else
		port = ud_port_towards(daemon, peer, &hello->fabric);
	if (port)
		hello->service_qpn = service_qp_number(port->service);
}

static void on_datagram(void *arg, const struct service_peer *from, const void *data, size_t size)
{
	struct ud_port *port = arg;
	struct ud *ud = port->ud;
	struct received_datagram arrival;
	const enum datagram_verdict verdict =
		datagram_open(&ud->daemon->engine, data, size, &arrival);
	const struct address source = ud_sender(port, from);

	if (verdict == DATAGRAM_FOREIGN && size <= DATAGRAM_MAX &&
	    ud_take_refusal(ud->daemon, data, size))
		return;
	ud->counters[verdict]++;
	if (verdict != DATAGRAM_GOOD)
		return;
	daemon_wake(ud->daemon);
	if (!arrival.peer)
		ud_take_hello(port, from, &arrival);
	else if (screen_datagram(&arrival, &source, data) && arrival.peer->links[LINK_DATAGRAM].up)
		datagram_deliver(&arrival);
}

uint64_t ud_count(const struct daemon *daemon, enum datagram_verdict verdict)
{
	uint64_t count = daemon->ud->counters[verdict];
	const struct ud_port *port;

	/* What the device could not receive never reaches us. */
	if (verdict == DATAGRAM_OVERSIZED)
		DL_FOREACH(daemon->ud->ports, port)
			count += service_qp_counters(port->service)->receive_dropped;
	return count;
}

static void open_port(struct ud *ud, struct port *rdma_port)
{
	struct daemon *daemon = ud->daemon;
	struct ud_port *port = calloc(1, sizeof(*port));
	struct service_qp_options options = {
		.qkey = DATAGRAM_QKEY,
		.receives = daemon->settings->ud.queue_depth,
		.max_payload = DATAGRAM_MAX,
		.keep_longer = true, /* the doctor's probes */
		.receive = on_datagram,
		.arg = port,
	};
	struct qp_settings qp;
	struct fault fault;

	/* Handshakes travel in the same partition and class as the connections that they make. */
	settings_qp(daemon->settings, rdma_port->device->name, NULL, &qp);
	options.pkey = (uint16_t)qp.defaults.pkey;
	options.sl = (uint8_t)qp.defaults.sl;
	options.traffic_class = (uint8_t)qp.defaults.traffic_class;
	options.hop_limit = (uint8_t)qp.defaults.hop_limit;
	fault_no_memory(&fault);
	if (port)
		port->service = service_qp_open(&daemon->loop, rdma_port, &options, &fault);
	if (!port || !port->service) {
		log_warn("no ud transport and no heartbeats on %s port %u: %s",
			 rdma_port->device->name, rdma_port->number, fault.text);
		free(port);
		return;
	}
	port->ud = ud;
	DL_APPEND(ud->ports, port);
}

static void close_port(struct ud_port *port)
{
	struct ud *ud = port->ud;
	struct peer *peer;

	DL_FOREACH(ud->daemon->engine.peers, peer)
		if (!peer->foreign && peer->user && native_of(peer)->port == port)
			unbind_link(native_of(peer));
	ud->counters[DATAGRAM_OVERSIZED] += service_qp_counters(port->service)->receive_dropped;
	service_qp_close(port->service);
	DL_DELETE(ud->ports, port);
	free(port);
}

static void open_ports(struct ud *ud, struct device *device)
{
	for (uint8_t i = 0; i < device->port_count; i++)
		if (port_is_usable(&device->ports[i]) && !ud_find_port(ud, &device->ports[i]))
			open_port(ud, &device->ports[i]);
}

static void ud_device_changed(struct daemon *daemon, struct device *device,
			      enum device_change change)
{
	struct ud_port *port, *next;
	struct peer *peer;

	if (change == DEVICE_REMOVED) {
		/* The news of what the removal has ended may have no other way out. */
		engine_run(&daemon->engine);
		ud_flush(daemon);
		DL_FOREACH_SAFE(daemon->ud->ports, port, next)
			if (service_qp_port(port->service)->device == device)
				close_port(port);
	} else {
		open_ports(daemon->ud, device);
	}
	/* Heartbeats need our new address before the day that TCP fails. */
	DL_FOREACH(daemon->engine.peers, peer)
		if (peer->contact.watching)
			native_greet(peer);
}

static int ud_complete_address(struct daemon *daemon, struct address *peer, struct fault *fault)
{
	return address_is_fabric(peer) ? 0 : tcp_transport.complete_address(daemon, peer, fault);
}

static struct peer_link *ud_reach(struct daemon *daemon, const struct connect_request *request,
				  const struct path *path, struct fault *fault)
{
	struct peer_link *link = native_reach(daemon, request, LINK_DATAGRAM, fault);
	struct native *native = link ? native_of(link->peer) : NULL;

	/* A fabric address means something only on the port that the caller has chosen. */
	if (native && !link->up && address_is_fabric(&link->peer->address)) {
		native->port = ud_find_port(daemon->ud, path->port);
		native->local = path->local.address;
		ud_aim(&native->to, &link->peer->address, &native->local);
	}
	return link;
}

static bool ud_start(struct daemon *daemon)
{
	daemon->ud = calloc(1, sizeof(*daemon->ud));
	if (!daemon->ud) {
		log_error("cannot start: %m");
		return false;
	}
	daemon->ud->daemon = daemon;
	for (struct device *device = devices_first(daemon->devices); device; device = device->next)
		open_ports(daemon->ud, device);
	return true;
}

static void ud_stop(struct daemon *daemon)
{
	struct ud_port *port, *next;

	if (!daemon->ud)
		return;
	DL_FOREACH_SAFE(daemon->ud->ports, port, next)
		close_port(port);
	free(daemon->ud);
}

const struct transport ud_transport = {
	.id = QPLINK_TRANSPORT_UD,
	.max_data = QPLINK_DATA_MAX_UD,
	.start = ud_start,
	.stop = ud_stop,
	.complete_address = ud_complete_address,
	.reach = ud_reach,
	.send = ud_send,
	.fit_path = ud_fit_path,
	.flush = ud_flush,
	.device_changed = ud_device_changed,
};
