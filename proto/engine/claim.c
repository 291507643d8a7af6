// SPDX-License-Identifier: BSD-2-Clause
/* Describes a ready connection for a later daemon, and takes one back from its application. */
#include "proto/engine/engine_private.h"

bool host_id_equal(const struct host_id *a, const struct host_id *b)
{
	return a->port == b->port && !memcmp(a->boot, b->boot, sizeof(a->boot));
}

/* A peer that we know only from the fabric cannot be dialled, so its claims do without a stream. */
struct peer_link *link_for_claim(struct peer *peer, enum link_kind kind)
{
	return &peer->links[address_is_fabric(&peer->address) ? LINK_DATAGRAM : kind];
}

static struct address ip_of_port(const struct port_address *far, uint16_t port)
{
	struct address address = { .kind = ADDRESS_IP, .port = port };

	if (far->fabric != FABRIC_ROCE_V2 || gid_is_link_local(far->gid))
		return (struct address){ 0 };
	memcpy(address.bytes, far->gid, GID_SIZE);
	return address;
}

struct address conn_far_address(const struct conn *conn, uint16_t port)
{
	return ip_of_port(&conn->peer_offer.port, port);
}

/* An unidentified peer that is not greeted. The host that a claim names may still call us. */
static struct peer *peer_without_address(struct engine *engine, const struct address *last,
					 struct fault *fault)
{
	struct peer *peer;

	DL_FOREACH(engine->peers, peer)
		if (!peer->contact.epoch && peer->has_no_address &&
		    address_equal(&peer->address, last))
			return peer;
	peer = peer_new(engine, last, fault);
	if (peer)
		peer->has_no_address = true;
	return peer;
}

/* Sets the fault if it returns true. */
static bool may_be_rebooted(const struct peer *found, uint64_t hardware, struct fault *fault)
{
	if (!peer_may_be_machine(found, hardware))
		return false;
	fault_set(fault, QPLINK_REASON_HOST_REBOOTED, "%s",
		  reason_advice(QPLINK_REASON_HOST_REBOOTED));
	return true;
}

/*
 * Where a claim waits if @found has answered in place of its host. Returns NULL, with a fault, if
 * that may be the same machine after a reboot. Otherwise only the address has moved, and the host
 * is sought at that of its port.
 */
static struct peer *peer_in_place_of(const struct peer *found, const struct host_id *host,
				     uint64_t hardware, const struct port_address *far,
				     struct fault *fault)
{
	const struct address other = ip_of_port(far, host->port);
	struct engine *engine = found->engine;
	struct peer *peer = engine_peer_by_id(engine, host);

	if (peer)
		return peer;
	if (may_be_rebooted(found, hardware, fault))
		return NULL;
	peer = other.kind ? engine_peer_at(engine, &other, fault) : NULL;
	if (peer && !peer->contact.epoch)
		return peer;
	if (peer && may_be_rebooted(peer, hardware, fault))
		return NULL;
	return peer_without_address(engine, &found->address, fault);
}

void claim_look_elsewhere(struct conn *conn, const struct peer *peer)
{
	struct fault fault;
	struct peer *next =
		peer_in_place_of(peer, &conn->host, conn->hardware, &conn->peer_offer.port, &fault);

	if (next)
		conn_move(conn, link_for_claim(next, conn->link->kind));
	else
		conn_abandon(conn, fault.reason, fault.text);
}

/* The host that a claim names, or else the one at its port's address, if that shows life. */
static struct peer *livelier_peer(const struct conn *conn)
{
	const struct address far = conn_far_address(conn, conn->host.port);
	struct engine *engine = conn->link->peer->engine;
	struct peer *peer = engine_peer_by_id(engine, &conn->host);

	if (peer)
		return peer;
	peer = engine_address_owner(engine, &far);
	/* Its kernel has answered, for a daemon that is away or frozen. */
	return peer && !peer->contact.epoch && peer->contact.heard_at && !peer->contact.probes ?
		       peer :
		       NULL;
}

void claims_join_known_hosts(struct peer *unidentified)
{
	struct conn *conn, *next;

	DL_FOREACH_SAFE(unidentified->conns, conn, next) {
		struct peer *peer = conn->hs.was_ready ? livelier_peer(conn) : NULL;

		if (peer)
			conn_move(conn, link_for_claim(peer, conn->link->kind));
	}
}

void engine_make_claim(const struct conn *conn, struct claim *claim)
{
	const struct peer *peer = conn->link->peer;

	*claim = (struct claim){
		.local = conn->local,
		.remote = conn->remote,
		.host = peer->id,
		.hardware = peer->hardware,
		.address = peer->address,
		.far_port = conn->peer_offer.port,
		.link = conn->link->kind,
		.process = conn->process,
		.peer_process = conn->peer_process,
		.features = conn->features,
	};
}

static struct conn *claim_known(struct conn *conn, const struct claim *claim, struct fault *fault)
{
	if (!conn_id_equal(&conn->remote, &claim->remote) ||
	    (hs_is_live(conn->hs.state) && !conn->hs.unclaimed)) {
		fault_set(fault, QPLINK_REASON_DENIED, "the connection belongs to someone else");
		return NULL;
	}
	conn->peer_offer.port = claim->far_port;
	conn->features = claim->features;
	conn_signal(conn, HS_CLAIM);
	if (conn->hs.state == HS_READY)
		return conn;
	fault_set(fault, conn->hs.reason, "%s", reason_advice(conn->hs.reason));
	return NULL;
}

/*
 * A claim comes from an application, so it may add a peer but never changes a known peer's address.
 */
static struct peer *peer_for_claim(struct engine *engine, const struct claim *claim,
				   struct fault *fault)
{
	struct peer *peer = engine_peer_by_id(engine, &claim->host);

	if (!peer)
		peer = engine_peer_at(engine, &claim->address, fault);
	if (peer && peer->contact.epoch && !host_id_equal(&peer->id, &claim->host))
		return peer_in_place_of(peer, &claim->host, claim->hardware, &claim->far_port,
					fault);
	return peer;
}

struct conn *engine_claim(struct engine *engine, const struct claim *claim, struct fault *fault)
{
	struct conn *conn = table_find(engine->by_local, by_local, &claim->local);
	struct peer *peer;

	if (conn)
		return claim_known(conn, claim, fault);
	if (conn_id_is_ours(engine, &claim->local)) {
		fault_set(fault, QPLINK_REASON_NO_DAEMON,
			  "qplinkd ended it when it lost touch with this process");
		return NULL;
	}
	peer = peer_for_claim(engine, claim, fault);
	if (!peer)
		return NULL;
	conn = conn_new(link_for_claim(peer, claim->link), &claim->local, claim->local.uid);
	if (!conn) {
		fault_no_memory(fault);
		return NULL;
	}
	conn->remote = claim->remote;
	conn->host = claim->host;
	conn->hardware = claim->hardware;
	conn->peer_offer.port = claim->far_port;
	conn->process = claim->process;
	conn->peer_process = claim->peer_process;
	conn->features = claim->features;
	conn_signal(conn, HS_CLAIM);
	return conn;
}
