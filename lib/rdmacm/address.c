// SPDX-License-Identifier: BSD-2-Clause
/* An id's addresses: binding, listening, and resolving the way to a peer. */
#include <netdb.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/rdmacm/translate.h"

#define EPHEMERAL_FIRST 32768U
#define EPHEMERAL_COUNT 28232U

/* This shares no factor with the count, so all ports come up, and a few in a row lie far apart. */
#define EPHEMERAL_STEP 17449U

/*
 * A refusal may be security.reserve's, of that port alone, or one that no other port would escape.
 */
#define RESERVED_TRIES 32

/* An address of the program's, with its IP as libqplink takes it. */
struct address {
	struct sockaddr_storage socket;
	char ip[QPLINK_ADDRESS_MAX + 1];
	bool is_wildcard;
	bool is_loopback;
	bool is_multicast;
};

in_port_t *port_in(struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return &((struct sockaddr_in *)address)->sin_port;
	return address->sa_family == AF_INET6 ? &((struct sockaddr_in6 *)address)->sin6_port : NULL;
}

static in_port_t port_of(struct sockaddr *address)
{
	const in_port_t *port = port_in(address);

	return port ? *port : 0;
}

__be16 rdma_get_src_port(struct rdma_cm_id *cm)
{
	return port_of(rdma_get_local_addr(cm));
}

__be16 rdma_get_dst_port(struct rdma_cm_id *cm)
{
	return port_of(rdma_get_peer_addr(cm));
}

int unsupported_family(void)
{
	unsupported("addresses other than IPv4 and IPv6");
	return -EAFNOSUPPORT;
}

static int address_read(struct address *address, const struct sockaddr *given)
{
	socklen_t size;

	*address = (struct address){ 0 };
	if (!given)
		return -EINVAL;
	if (given->sa_family != AF_INET && given->sa_family != AF_INET6)
		return unsupported_family();
	size = given->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
					     sizeof(struct sockaddr_in6);
	memcpy(&address->socket, given, size);
	if (getnameinfo(given, size, address->ip, sizeof(address->ip), NULL, 0, NI_NUMERICHOST))
		return -EINVAL;
	address->is_wildcard = !strcmp(address->ip, "0.0.0.0") || !strcmp(address->ip, "::");
	address->is_loopback = !strncmp(address->ip, "127.", 4) || !strcmp(address->ip, "::1");
	address->is_multicast =
		given->sa_family == AF_INET ?
			IN_MULTICAST(
				ntohl(((struct sockaddr_in *)&address->socket)->sin_addr.s_addr)) :
			IN6_IS_ADDR_MULTICAST(
				&((struct sockaddr_in6 *)&address->socket)->sin6_addr);
	return 0;
}

static bool names_device(const struct address *address)
{
	return !address->is_wildcard && !address->is_loopback;
}

/* The path from an address to itself names the device that has it. */
static int find_device(const struct address *address, struct qplink_conn **conn,
		       struct qplink_info *info)
{
	const struct qplink_resolve_options options = { .size = sizeof(options),
							.source = address->ip,
							.transport = QPLINK_TRANSPORT_TCP };
	const int error =
		warn_if_failed(qplink_resolve(process_context(), address->ip, &options, conn));

	if (!error)
		return qplink_get_info(*conn, info);
	return qplink_last_reason() == QPLINK_REASON_NO_DAEMON ? error : -EADDRNOTAVAIL;
}

static in_port_t ephemeral_port(void)
{
	static _Atomic unsigned int count;
	const unsigned int start = (unsigned int)getpid() * 2654435761U >> 16;
	const unsigned int turn = count++ % EPHEMERAL_COUNT;

	return htons(
		(uint16_t)(EPHEMERAL_FIRST + (start + turn * EPHEMERAL_STEP) % EPHEMERAL_COUNT));
}

void name_service(const struct id *id, in_port_t port, char service[QPLINK_SERVICE_MAX + 1])
{
	const char *prefix = "";

	if (id->cm.ps == RDMA_PS_IB)
		prefix = "ib/";
	else if (id->cm.ps != RDMA_PS_TCP)
		prefix = id->cm.ps == RDMA_PS_UDP ? "udp/" : "ipoib/";
	snprintf(service, QPLINK_SERVICE_MAX + 1, "%s%u", prefix, ntohs(port));
}

enum qplink_transport transport_of(const struct id *id)
{
	const enum qplink_transport asked = process_transport();

	return asked == QPLINK_TRANSPORT_CM && id->cm.ps != RDMA_PS_TCP ? QPLINK_TRANSPORT_DEFAULT :
									  asked;
}

/* To the kernel's manager a loopback address is as good as a wildcard. NULL means both families. */
static const char *listening_address(const struct id *id, const struct address *address)
{
	if (names_device(address))
		return address->ip;
	if (address->socket.ss_family == AF_INET)
		return "0.0.0.0";
	return id->options.ipv6_only ? "::" : NULL;
}

static int take_port(const struct id *id, struct address *address, const char *device,
		     struct qplink_listener **listener)
{
	in_port_t *port = port_in((struct sockaddr *)&address->socket);
	const struct qplink_listen_options options = {
		.size = sizeof(options),
		.user = id_user(id),
		.device = device[0] ? device : NULL,
		.address = listening_address(id, address),
		.flags = transport_of(id) == QPLINK_TRANSPORT_CM ? QPLINK_LISTEN_CM : 0,
	};
	const bool is_any_port = !*port;
	char service[QPLINK_SERVICE_MAX + 1];
	unsigned int tries = 0;
	int error;

	do {
		*port = is_any_port ? ephemeral_port() : *port;
		name_service(id, *port, service);
		error = qplink_listen(process_context(), service, &options, listener);
		tries += error == -EACCES ? EPHEMERAL_COUNT / RESERVED_TRIES : 1;
	} while ((error == -EADDRINUSE || error == -EACCES) && is_any_port &&
		 tries < EPHEMERAL_COUNT);
	return warn_if_failed(error);
}

/* Waits for the daemon, so it runs without the lock. */
static int bind_to(struct id *id, const struct sockaddr *given)
{
	struct qplink_info info = { .size = sizeof(info) };
	struct qplink_listener *listener = NULL;
	struct qplink_conn *conn = NULL;
	struct address address;
	int error = id_is_in(id, ID_IDLE) ? address_read(&address, given) : -EINVAL;

	if (!error && names_device(&address))
		error = find_device(&address, &conn, &info);
	if (!error)
		error = take_port(id, &address, info.device, &listener);

	process_lock();
	if (!error && conn) {
		id->conn = conn;
		error = id_take_path(id, &info);
		id->conn = error ? NULL : conn;
	}
	if (error) {
		qplink_listener_close(listener);
		qplink_conn_close(conn);
	} else {
		id->listener = listener;
		id->cm.route.addr.src_storage = address.socket;
		id->state = ID_BOUND;
	}
	process_unlock();
	return error;
}

int our_bind_addr(struct rdma_cm_id *cm, struct sockaddr *addr)
{
	return to_errno(bind_to(id_of(cm), addr));
}

/* The kernel's backlog counts unread events and the daemon's undecided requests: it is not used. */
int our_listen(struct rdma_cm_id *cm, int backlog)
{
	static const struct sockaddr_in any = { .sin_family = AF_INET };
	struct id *id = id_of(cm);
	int error = id_is_in(id, ID_IDLE) ? bind_to(id, (const struct sockaddr *)&any) : 0;

	process_lock();
	if (!error && (!id->listener || (id->state != ID_BOUND && id->state != ID_LISTENING)))
		error = -EINVAL;
	if (!error) {
		id->state = ID_LISTENING;
		show_held_requests(id);
	}
	process_unlock();
	return to_errno(error);
}

/* What the id is bound to counts; then what the call gives; else any of the peer's family. */
static int choose_source(struct id *id, const struct sockaddr *given, const struct address *peer,
			 struct address *source)
{
	const struct sockaddr_storage any = { .ss_family = peer->socket.ss_family };
	in_port_t *port;
	int error;

	/* A group needs an interface, which a wildcard does not name. */
	if (id->state == ID_BOUND && (id->cm.verbs || !peer->is_multicast))
		given = rdma_get_local_addr(&id->cm);
	if (!given || given->sa_family == AF_UNSPEC)
		given = (const struct sockaddr *)&any;
	error = address_read(source, given);
	if (error || source->socket.ss_family != any.ss_family)
		return error ?: -EINVAL;
	port = port_in((struct sockaddr *)&source->socket);
	/* A caller's port only names it to its peer, so nothing has to reserve it. */
	*port = id->state == ID_BOUND ? rdma_get_src_port(&id->cm) : *port ?: ephemeral_port();
	return 0;
}

static int start_resolving(struct id *id, const struct sockaddr *from, const struct sockaddr *to,
			   int timeout_ms)
{
	struct qplink_resolve_options options = {
		.size = sizeof(options),
		.user = id_user(id),
		.device = id->device[0] ? id->device : NULL,
		.transport = transport_of(id),
		.timeout_ms = (uint32_t)MAX(timeout_ms, 0),
	};
	struct address source, peer;
	struct qplink_conn *conn;
	const char *host = peer.ip;
	int error =
		id->state == ID_IDLE || id->state == ID_BOUND ? address_read(&peer, to) : -EINVAL;

	if (!error)
		error = choose_source(id, from, &peer, &source);
	if (error)
		return error;
	if (names_device(&source))
		options.source = source.ip;
	/* A group has no host, so the path to this one stands in, and names the device. */
	if (peer.is_multicast)
		host = source.ip;
	if (peer.is_wildcard)
		host = peer.socket.ss_family == AF_INET ? "127.0.0.1" : "::1";
	error = warn_if_failed(qplink_resolve_start(process_context(), host, &options, &conn));
	if (error)
		return error;
	qplink_listener_close(id->listener);
	qplink_conn_close(id->conn);
	id->listener = NULL;
	id->conn = conn;
	id->cm.route.addr.src_storage = source.socket;
	id->cm.route.addr.dst_storage = peer.socket;
	id->state = ID_RESOLVING;
	return 0;
}

int our_resolve_addr(struct rdma_cm_id *cm, struct sockaddr *src_addr, struct sockaddr *dst_addr,
		     int timeout_ms)
{
	struct sockaddr_storage found;
	struct address peer, source;
	int error;

	if (!address_read(&peer, dst_addr) && peer.is_multicast && !cm->verbs &&
	    (!src_addr || src_addr->sa_family == AF_UNSPEC || address_read(&source, src_addr) ||
	     !names_device(&source))) {
		error = multicast_find_source(id_of(cm), dst_addr, &found);
		if (error)
			return to_errno(error);
		src_addr = (struct sockaddr *)&found;
	}
	process_lock();
	error = start_resolving(id_of(cm), src_addr, dst_addr, timeout_ms);
	process_unlock();
	return finish_call(id_of(cm), error);
}

/* The handshake itself settles the path, so there is nothing to ask anyone. */
int our_resolve_route(struct rdma_cm_id *cm, int timeout_ms)
{
	struct id *id = id_of(cm);
	int error = -EINVAL;

	process_lock();
	if (id->state == ID_ADDR_RESOLVED)
		error = event_post(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0) ? 0 : -ENOMEM;
	if (!error) {
		cm->route.path_rec = &id->path;
		cm->route.num_paths = 1;
		id->state = ID_ROUTE_RESOLVED;
		channels_wake();
	}
	process_unlock();
	return finish_call(id, error);
}
