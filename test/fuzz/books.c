// SPDX-License-Identifier: BSD-2-Clause
/* Counts what the engine holds after a run, and compares that with its own books. */
#include "test/fuzz/host.h"

struct tally {
	uint32_t users, queued, in_flight;
};

static void check_conn(struct peer *peer, struct conn *conn)
{
	const struct handshake *hs = &conn->hs;

	assert(conn->link->peer == peer);
	assert(!conn->path || (conn->path->peer == peer && hs_is_live(hs->state)));
	assert(table_find(peer->engine->by_local, by_local, &conn->local) == conn);
	assert(hs->state != HS_IDLE && hs->state != HS_GONE);
	assert(hs_is_live(hs->state) == (conn->user != NULL));
	/* Only a ready connection may stay for ever. */
	assert((hs->deadline == NEVER) == (hs->state == HS_READY));
	assert(conn->timer.when == hs_next_timer(hs));
	assert(!hs->pending == (hs->delivery == DELIVERY_NONE));
	if (conn->link->kind == LINK_DATAGRAM && hs->delivery == DELIVERY_SENT)
		assert(conn->window_share && hs->resend_at != NEVER);
	else
		assert(!conn->window_share);
	if (conn->by_caller.tbl)
		assert(table_find(peer->by_caller, by_caller, &conn->remote) == conn);
}

static void check_link(const struct peer_link *link, const struct tally *tally)
{
	const struct conn *conn;
	uint32_t queued, paced;

	DL_COUNT2(link->queue, conn, queued, queue_next);
	DL_COUNT2(link->pacing.queue, conn, paced, queue_next);
	assert(queued + paced == tally->queued && link->users == tally->users);
	assert(link->window.in_flight == tally->in_flight);
	/* Nothing waits without a cause. */
	assert(!queued || !link->up || tally->in_flight);
}

/* Returns the number of its connections. */
static uint32_t check_peer(struct peer *peer)
{
	struct tally tallies[LINK_KINDS] = { 0 };
	uint32_t states[HS_GONE + 1] = { 0 }, count = 0, awaiting = 0, path_users = 0;
	uint32_t refusals = 0;
	const struct peer_path *path;
	struct conn *conn;

	DL_FOREACH(peer->conns, conn) {
		struct tally *tally = &tallies[conn->link->kind];

		check_conn(peer, conn);
		tally->users += conn->hs.state <= HS_CLOSING;
		tally->queued += conn->hs.delivery == DELIVERY_QUEUED && !conn->awaits_path;
		awaiting += conn->awaits_path;
		path_users += conn->path != NULL;
		tally->in_flight += conn->window_share;
		states[conn->hs.state]++;
		refusals +=
			conn->hs.state == HS_CLOSING && !conn->hs.is_caller && !conn->hs.was_ready;
		count++;
	}
	DL_FOREACH2(peer->awaiting_path, conn, queue_next)
		awaiting--;
	DL_FOREACH(peer->paths, path)
		path_users -= path->users;
	assert(!awaiting && !path_users && refusals == peer->refusals);
	assert(!memcmp(states, peer->states, sizeof(states)));
	for (enum link_kind kind = 0; kind < LINK_KINDS; kind++) {
		check_link(&peer->links[kind], &tallies[kind]);
		/* A host that has connections is watched. */
		assert(peer->foreign || !tallies[kind].users || peer->timer.when != NEVER);
	}
	assert((engine_peer_by_id(peer->engine, &peer->id) == peer) == (peer->contact.epoch != 0));
	return count;
}

void check_books(struct engine *engine)
{
	uint32_t states[HS_GONE + 1] = { 0 }, peers = 0, conns = 0;
	struct peer *peer;

	DL_FOREACH(engine->peers, peer) {
		conns += check_peer(peer);
		peers++;
		for (enum hs_state state = 0; state <= HS_GONE; state++)
			states[state] += peer->states[state];
	}
	assert(peers == engine->peer_count && peers <= engine->config.max_peers);
	assert(conns == HASH_CNT(by_local, engine->by_local));
	assert(!memcmp(states, engine->states, sizeof(states)));
}
