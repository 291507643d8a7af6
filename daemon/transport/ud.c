// SPDX-License-Identifier: BSD-2-Clause
/* The ud transport: one service QP on each port, and no socket for any peer. */
#include <stdlib.h>

#include "daemon/transport/screen.h"
#include "daemon/transport/stream.h"

struct ud {
	struct daemon *daemon;
	struct ud_port *ports;
	struct native *unflushed;
	uint64_t counters[DATAGRAM_VERDICTS];
};

struct ud_port {
	struct ud *ud;
	struct service_qp *service;
	struct ud_port *prev, *next;
};

static struct ud_port *find_port(const struct ud *ud, const struct port *wanted)
{
	struct ud_port *port;

	DL_FOREACH(ud->ports, port)
		if (service_qp_port(port->service) == wanted)
			break;
	return port;
}

/* With @sessions, it is tagged. */
static void send_datagram(struct ud_port *port, const struct service_peer *to,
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
		send_datagram(native->port, &native->to, &native->datagram, &header, sessions);
	discard(native);
}

static void ud_flush(struct daemon *daemon)
{
	/* A datagram is of no use before the HELLO that introduces it. */
	streams_flush(daemon);
	while (daemon->ud->unflushed)
		flush(daemon->ud->unflushed);
}

static void ud_send(struct link *link, const struct msg *msg)
{
	struct native *native = native_of(link->peer);

	if (!datagram_add(&native->datagram, msg)) {
		flush(native);
		datagram_add(&native->datagram, msg);
	}
	if (!native->prev)
		DL_APPEND(native->port->ud->unflushed, native);
}

/* Points the peer's link at a service QP, and brings it up if that is news. */
static void bind_link(struct native *native, struct ud_port *port, const struct service_peer *to)
{
	struct link *link = &native->peer->links[LINK_DATAGRAM];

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
	struct link *link = &native->peer->links[LINK_DATAGRAM];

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
	if (!find_port(daemon->ud, path->port))
		return fault_set(fault, QPLINK_REASON_NO_DEVICE,
				 "qplinkd has no service QP on %s port %u; its log says why",
				 path->port->device->name, path->port->number);
	return check_mtu(&path->local.address, "the local", fault);
}

static int path_to_service(struct daemon *daemon, const struct hello *hello,
			   const struct address *local, struct path *path, struct fault *fault)
{
	const struct path_view view = daemon_view(daemon);

	if (!hello->service_qpn)
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "the host has no RDMA port that faces this one; "
				 "run `qplink devices` there");
	return check_mtu(&hello->fabric, "the peer's", fault)				  ?:
		       path_for_acceptor(&view, &hello->fabric, local, NULL, path, fault) ?:
		       ud_fit_path(daemon, path, fault);
}

void ud_meet(struct native *native, const struct hello *hello, const struct address *local)
{
	struct daemon *daemon = daemon_of(native->peer);
	struct service_peer to = { .port = hello->fabric, .qpn = hello->service_qpn };
	struct path path = { 0 };
	struct fault fault;

	if (path_to_service(daemon, hello, local, &path, &fault)) {
		unbind_link(native);
		engine_link_failed(&native->peer->links[LINK_DATAGRAM], &fault);
		return;
	}
	memcpy(to.local_gid, path.local.address.gid, GID_SIZE);
	native->local = path.local.address;
	bind_link(native, find_port(daemon->ud, path.port), &to);
}

/* The service QP and local address from which @peer would be called, if there is one. */
static struct ud_port *port_towards(struct daemon *daemon, const struct address *peer,
				    struct port_address *local)
{
	const struct path_view view = daemon_view(daemon);
	struct fault ignored;
	struct path path;

	if (path_for_caller(&view, peer, &(struct path_wish){ 0 }, &path, &ignored))
		return NULL;
	*local = path.local.address;
	return find_port(daemon->ud, path.port);
}

void ud_introduce(struct daemon *daemon, const struct address *peer, const struct native *native,
		  struct hello *hello)
{
	const struct ud_port *port = native ? native->port : NULL;

	if (port)
		hello->fabric = native->local;
	else
		port = port_towards(daemon, peer, &hello->fabric);
	if (port)
		hello->service_qpn = service_qp_number(port->service);
}

/* @asker is the header and HELLO that this one answers, or NULL. */
static void send_hello(struct ud_port *port, const struct service_peer *to,
		       const struct address *called, const struct arrival *asker)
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
	send_datagram(port, to, &datagram, &header, NULL);
}

static void aim(struct service_peer *to, const struct address *peer,
		const struct port_address *local)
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
		native->port = port_towards(daemon_of(native->peer), address, &native->local);
		aim(&native->to, address, &native->local);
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
	const struct ud_port *port = find_port(daemon->ud, path->port);

	if (!port)
		return (struct address){ 0 };
	return fabric_address(path->port, &path->local.address, service_qp_number(port->service));
}

static struct address sender(const struct ud_port *port, const struct service_peer *from)
{
	return fabric_address(service_qp_port(port->service), &from->port, from->qpn);
}

/* Tells those who wait for the daemon at a fabric address that they wait in vain. */
static void fail_greeting(struct engine *engine, const struct address *address,
			  const struct fault *fault)
{
	struct fault ignored;
	struct peer *peer = engine_peer_at(engine, address, &ignored);

	if (peer && !peer_must_tag(peer))
		engine_greeting_failed(peer, fault);
}

static void refuse_hello(struct ud_port *port, const struct service_peer *from,
			 const struct address *address, const struct arrival *arrival,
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

/* False unless the datagram refuses a greeting of ours. */
static bool on_refusal(struct daemon *daemon, const uint8_t *data, size_t size)
{
	struct refusal_frame refusal;
	struct fault fault;

	if (refusal_decode(data, size, &refusal) != SIGHTING_YES ||
	    refusal.epoch != daemon->engine.self.epoch || !address_is_fabric(&refusal.called) ||
	    security_objection(daemon, &refusal.called))
		return false;
	security_refused(daemon, &refusal.called, &refusal, &fault);
	fail_greeting(&daemon->engine, &refusal.called, &fault);
	return true;
}

static void on_hello(struct ud_port *port, const struct service_peer *from,
		     const struct arrival *arrival)
{
	struct engine *engine = &port->ud->daemon->engine;
	const struct hello *hello = &arrival->hello;
	const struct address source = sender(port, from);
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
		bind_link(native, port, from);
	} else if (!peer && fault.reason != QPLINK_REASON_NONE) {
		log_warn("refusing %s: %s", address_text(&address).text, fault.text);
		if (hello->is_answer)
			fail_greeting(engine, &address, &fault);
	}
}

static void on_datagram(void *arg, const struct service_peer *from, const void *data, size_t size)
{
	struct ud_port *port = arg;
	struct ud *ud = port->ud;
	struct arrival arrival;
	const enum datagram_verdict verdict =
		datagram_open(&ud->daemon->engine, data, size, &arrival);
	const struct address source = sender(port, from);

	if (verdict == DATAGRAM_FOREIGN && on_refusal(ud->daemon, data, size))
		return;
	ud->counters[verdict]++;
	if (verdict != DATAGRAM_GOOD)
		return;
	daemon_wake(ud->daemon);
	if (!arrival.peer)
		on_hello(port, from, &arrival);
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
	options.pkey = (uint16_t)qp.wishes.pkey;
	options.sl = (uint8_t)qp.wishes.sl;
	options.traffic_class = (uint8_t)qp.wishes.traffic_class;
	options.hop_limit = (uint8_t)qp.wishes.hop_limit;
	fault_no_memory(&fault);
	if (port)
		port->service =
			service_qp_open(daemon->base, daemon->workers, rdma_port, &options, &fault);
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
		if (port_is_usable(&device->ports[i]) && !find_port(ud, &device->ports[i]))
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

static struct link *ud_reach(struct daemon *daemon, const struct connect_request *request,
			     const struct path *path, struct fault *fault)
{
	struct link *link = native_reach(daemon, request->called, LINK_DATAGRAM, fault);
	struct native *native = link ? native_of(link->peer) : NULL;

	/* A fabric address means something only on the port that the caller has chosen. */
	if (native && !link->up && address_is_fabric(&link->peer->address)) {
		native->port = find_port(daemon->ud, path->port);
		native->local = path->local.address;
		aim(&native->to, &link->peer->address, &native->local);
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
	while (daemon->ud && daemon->ud->ports)
		close_port(daemon->ud->ports);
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
