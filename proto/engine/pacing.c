// SPDX-License-Identifier: BSD-2-Clause
/* Finds the processes that flood a peer, and sets the pace of their messages. */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/engine/engine_private.h"

/* A burst of up to this many handshakes is over soon, and is fastest if it is left alone. */
#define CROWD 1024

/* A process is paced once it has added this many to such a crowd. The largest group passes. */
#define FLOOD 128

#define BATCH_MIN 8
#define BATCH_MAX 16384

/* A batch of datagrams has from a sixteenth to a half of the window. */
#define WINDOW_PARTS 16
#define DOUBLINGS_MAX 3

/* One that takes this long has waited for a lost datagram, a slow listener or a long link. */
#define SLOW_BATCH (20 * MILLISECOND)

#define GIVE_WAY_FOR (100 * MILLISECOND)

struct caller {
	uint64_t context;
	uint32_t count;
	UT_hash_handle by_context;
};

static bool is_crowded(const struct peer *peer)
{
	return count_handshakes(peer->states) + peer->states[HS_CLOSING] > CROWD && !peer->foreign;
}

/* Returns NULL if memory is short. */
static struct caller *caller_get(struct peer *peer, uint64_t context)
{
	struct caller *caller = table_find(peer->callers, by_context, &context);

	if (!caller) {
		caller = calloc(1, sizeof(*caller));
		if (!caller)
			return NULL;
		caller->context = context;
		if (!table_add(peer->callers, by_context, context, caller)) {
			free(caller);
			return NULL;
		}
	}
	caller->count++;
	return caller;
}

/* An acceptor goes by the caller's process too, since one server answers many. */
bool pacing_applies(struct conn *conn)
{
	struct peer *peer = conn->link->peer;

	if (!conn->caller && conn->hs.state != HS_READY && is_crowded(peer))
		conn->caller = caller_get(peer, conn->by_caller.tbl ? conn->peer_process.context :
								      conn->process.context);
	return conn->caller && conn->caller->count > FLOOD;
}

void pacing_forget(struct conn *conn)
{
	struct caller *caller = conn->caller;

	conn->caller = NULL;
	if (!caller || --caller->count)
		return;
	table_remove(conn->link->peer->callers, by_context, caller);
	free(caller);
}

bool pacing_has_room(const struct peer_link *link, uint32_t share)
{
	const struct pacing *pacing = &link->pacing;

	if (link->kind == LINK_STREAM)
		return !pacing->asked_at;
	return !pacing->in_flight ||
	       pacing->in_flight + share <= link->peer->engine->config.window / WINDOW_PARTS
						    << pacing->doublings;
}

bool pacing_batch_is_due(struct peer_link *link)
{
	struct pacing *pacing = &link->pacing;

	if (link->kind == LINK_STREAM)
		return true;
	if (!pacing->in_flight && pacing->asked_at) {
		const usec_t took = engine_now(link->peer->engine) - pacing->asked_at;

		if (took >= SLOW_BATCH && pacing->doublings < DOUBLINGS_MAX)
			pacing->doublings++;
		else if (took < SLOW_BATCH / 4 && pacing->doublings)
			pacing->doublings--;
		pacing->asked_at = 0;
	}
	return !pacing->in_flight;
}

/* On a short link even the smallest batches are fast enough, so they stay so while others call. */
static bool gives_way(const struct peer_link *link)
{
	const struct pacing *pacing = &link->pacing;

	return pacing->best_round_trip < SLOW_BATCH / 2 && pacing->others_at &&
	       engine_now(link->peer->engine) < pacing->others_at + GIVE_WAY_FOR;
}

void pacing_sent(struct peer_link *link, bool is_paced)
{
	struct pacing *pacing = &link->pacing;

	if (!is_paced) {
		pacing->doublings = 0;
		pacing->others_at = pacing->queue ? engine_now(link->peer->engine) : 0;
		if (pacing->queue && gives_way(link))
			pacing->batch = 0;
		return;
	}
	if (link->kind == LINK_DATAGRAM) {
		pacing->asked_at = pacing->asked_at ?: engine_now(link->peer->engine);
		return;
	}
	if (++pacing->in_flight < MAX(pacing->batch, BATCH_MIN))
		return;
	pacing->asked_at = engine_now(link->peer->engine);
	link_send_signal(link, MSG_PING);
}

/*
 * The batch grows while that adds little to the round trip, as on a long link, where the others'
 * calls take long anyway. It shrinks when the peer's work on it is what takes the time.
 */
void pacing_answered(struct peer_link *link)
{
	struct pacing *pacing = &link->pacing;
	const uint32_t batch = MAX(pacing->batch, BATCH_MIN);
	usec_t round_trip;

	if (!pacing->asked_at || link->kind != LINK_STREAM)
		return;
	round_trip = engine_now(link->peer->engine) - pacing->asked_at;
	pacing->best_round_trip = MIN(pacing->best_round_trip ?: NEVER, round_trip);
	pacing->batch = round_trip <= pacing->best_round_trip + pacing->best_round_trip / 4 ?
				MIN(2 * batch, BATCH_MAX) :
				batch / 2;
	if (gives_way(link))
		pacing->batch = 0;
	pacing->asked_at = 0;
	pacing->in_flight = 0;
	peer_schedule(link->peer);
}

void pacing_reset(struct peer_link *link)
{
	if (link->kind == LINK_STREAM)
		link->pacing = (struct pacing){ .queue = link->pacing.queue };
}
