// SPDX-License-Identifier: BSD-2-Clause
/* Datagrams that belong to one path, and not to the peer's link: CHECKs and the doctor's PROBEs. */
#include "daemon/rdma/partition.h"
#include "daemon/transport/native/filter.h"
#include "daemon/transport/native/ud.h"
#include "proto/codec/native.h"

static struct ud_port *find_port(const struct native *native, uint32_t id)
{
	return ud_find_port(&native->ud, devices_port(native->shared->devices, id));
}

struct bytes ud_write_ports(const struct native *native,
			    uint8_t buffer[ANNOUNCED_PORTS_MAX * ANNOUNCED_PORT_SIZE])
{
	const struct path_view view = transports_path_view(native->shared);
	struct wire wire = wire_writer(buffer, (size_t)ANNOUNCED_PORTS_MAX * ANNOUNCED_PORT_SIZE);
	struct path_list list;
	struct netns *netns;

	_Static_assert(PATH_LIST_MAX == ANNOUNCED_PORTS_MAX, "a full list may have left some out");
	list.count = 0;
	path_list_append_all(&view, &list);
	DL_FOREACH(native->shared->namespaces, netns) {
		const struct path_view theirs = netns->is_announced && list.count < PATH_LIST_MAX ?
							netns_view(netns, view) :
							view;

		if (theirs.is_container)
			path_list_append_all(&theirs, &list);
	}
	for (const struct path *path = list.paths; path < list.paths + list.count; path++) {
		const struct ud_port *port = ud_find_port(&native->ud, path->port);
		struct announced_port announced = {
			.address = path->local.address,
			.service_qpn = port ? service_qp_number(port->service) : 0,
			.service_pkey = port ? service_qp_pkey(port->service) : 0,
			.is_preferred = path_is_configured(path),
		};

		wire_announced_port(&wire, &announced);
	}
	return (struct bytes){ buffer, wire.at };
}

enum path_standing ud_path_standing(const struct peer_path *path,
				    const struct announced_port *announced)
{
	const struct native_peer *remote = native_peer_of(path->peer);
	const struct port *local =
		remote ? devices_port(remote->native->shared->devices, path->ends.local_port) :
			 NULL;
	const struct ud_port *port;
	struct fault ignored;

	if (!remote)
		return PATH_CANNOT_BE_CHECKED;
	if (!local || !port_is_usable(local) || !port_entry(local, &path->ends.local, -1))
		return PATH_LOCAL_PORT_DOWN;
	port = ud_find_port(&remote->native->ud, local);
	/* A service QP keeps to its own subnet and partition, as a connection need not. */
	if (!port || ports_are_in_different_subnets(&path->ends.local, &announced->address) ||
	    partition_check(service_qp_pkey(port->service), announced->service_pkey, &ignored))
		return PATH_CANNOT_BE_CHECKED;
	return PATH_CAN_BE_CHECKED;
}

struct ud_route ud_route_of_path(const struct peer_path *path)
{
	struct ud_route route = { path->ends.local_port,
				  { .port = path->ends.remote, .qpn = path->service_qpn } };

	memcpy(route.to.local_gid, path->ends.local.gid, GID_SIZE);
	return route;
}

struct ud_route ud_route_of_link(const struct native_peer *remote)
{
	return (struct ud_route){ port_id(service_qp_port(remote->port->service)), remote->to };
}

void ud_send_by(struct native_peer *remote, const struct ud_route *route, const struct msg *msg)
{
	struct ud_port *port = find_port(remote->native, route->local_port);
	struct datagram datagram;

	datagram.size = 0;
	if (port && datagram_add(&datagram, msg))
		ud_send_to_peer(remote, port, &route->to, &datagram);
}

void ud_send_check(const struct peer_path *path, const struct msg *msg)
{
	const struct ud_route route = ud_route_of_path(path);

	ud_send_by(native_peer_of(path->peer), &route, msg);
}

static bool can_carry_link(const struct peer_path *path)
{
	return trial_is_usable(&path->trial) && path->ends.local.mtu >= MTU_1024 &&
	       path->ends.remote.mtu >= MTU_1024;
}

static bool carries_link(const struct native_peer *remote, const struct peer_path *path)
{
	return remote->port == find_port(remote->native, path->ends.local_port) &&
	       ports_are_same(&remote->local, &path->ends.local) &&
	       ports_are_same(&remote->to.port, &path->ends.remote);
}

bool ud_use_working_path(struct native_peer *remote)
{
	const struct peer_path *path, *chosen = NULL;
	struct ud_route route;
	struct ud_port *port;

	/* After a restart the paths still name the last daemon's service QPs. */
	if (!remote->peer->knows_ports)
		return false;
	DL_FOREACH(remote->peer->paths, path)
		if (can_carry_link(path) && (!chosen || carries_link(remote, path)))
			chosen = path;
	port = chosen ? find_port(remote->native, chosen->ends.local_port) : NULL;
	if (!port)
		return false;
	route = ud_route_of_path(chosen);
	remote->local = chosen->ends.local;
	ud_bind_link(remote, port, &route.to);
	return true;
}

void ud_follow_paths(struct peer *peer)
{
	struct native_peer *remote = native_peer_of(peer);

	/* A link that the keys or the settings have taken down stays down. */
	if (remote && (remote->base.authenticated || !peer_must_tag(remote->native, peer)) &&
	    !security_check_peer(remote->native->shared->security, &peer->address))
		ud_use_working_path(remote);
}

/* Whether a CHECK came the way that it says, and so speaks of that path. */
static bool came_as_named(const struct port *port, const struct service_peer *from,
			  const struct path_check *check)
{
	if (!port_entry(port, &check->to, -1))
		return false;
	if (!port->is_ethernet)
		return from->port.lid == check->from.lid;
	return !memcmp(from->port.gid, check->from.gid, GID_SIZE) &&
	       !memcmp(from->local_gid, check->to.gid, GID_SIZE);
}

/* One answer, never larger than the question, and only to a port that the peer has named. */
static void answer_probe(struct native_peer *remote, struct ud_port *port,
			 const struct service_peer *from, const struct probe *probe)
{
	const struct address sender = ud_sender(port, from);
	struct peer_link *stream = &remote->peer->links[LINK_STREAM];
	const struct ud_route back = { port_id(service_qp_port(port->service)), *from };
	struct msg answer = { .op = probe->wants_echo ? MSG_ECHO : MSG_RECEIPT, .probe = *probe };

	if (!filter_is_named_port(remote, &sender))
		return;
	answer.probe.mtu = port_gid_mtu(service_qp_port(port->service), from->local_gid);
	if (!probe->wants_echo && stream->up)
		transport_send(stream, &answer);
	else
		ud_send_by(remote, &back, &answer);
}

void ud_receive_on_path(struct ud_port *port, const struct service_peer *from,
			struct received_datagram *received)
{
	const struct port *local = service_qp_port(port->service);
	struct msg msg;

	native_decode(&received->frames, &msg, &received->hello);
	if (msg.op == MSG_PROBE)
		answer_probe(native_peer_of(received->peer), port, from, &msg.probe);
	else if (came_as_named(local, from, &msg.check))
		engine_receive_check(received->peer, port_id(local), from->qpn, &msg);
}
