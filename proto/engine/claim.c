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

void engine_make_claim(const struct conn *conn, struct claim *claim)
{
	const struct peer *peer = conn->link->peer;

	*claim = (struct claim){
		.local = conn->local,
		.remote = conn->remote,
		.host = peer->id,
		.address = peer->address,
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
	if (peer && peer->contact.epoch && !host_id_equal(&peer->id, &claim->host)) {
		fault_set(fault, QPLINK_REASON_HOST_REBOOTED, "%s",
			  reason_advice(QPLINK_REASON_HOST_REBOOTED));
		return NULL;
	}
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
	conn->process = claim->process;
	conn->peer_process = claim->peer_process;
	conn->features = claim->features;
	conn_signal(conn, HS_CLAIM);
	return conn;
}
