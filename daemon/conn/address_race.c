// SPDX-License-Identifier: BSD-2-Clause
/* Finds the address of a name at which a daemon answers. */
#include "daemon/conn/address_race.h"

#include <stdlib.h>

#include "daemon/conn/empty_request.h"

/* Each address gets this head start on the next, as RFC 8305 advises. */
#define STAGGER (250 * MILLISECOND)

/* A resolve may have a short deadline, so the last address gets only this long to answer. */
#define LAST_WAIT (500 * MILLISECOND)

struct candidate {
	struct conn_holder request;
	struct address_race *race;
};

/* It belongs to its client, and counts against limits.user_pending. */
struct address_race {
	struct conn_manager *manager;
	struct client *client;
	uint64_t handle;
	struct ipc_resolve question; /* with the usable addresses only */
	struct candidate candidates[IPC_ADDRESSES_MAX];
	uint8_t started, failed;
	const struct candidate *winner;
	usec_t ends_at; /* NEVER until the last address has been called */
	struct loop_timer next_step;
	struct address_race *prev, *next;
};

static void answer(struct conn_manager *manager, struct client *client, uint64_t handle,
		   const struct ipc_resolve *question)
{
	const struct refusal refusal = { "resolve", client, NULL, question->peers };
	struct ipc_msg msg = { .op = IPC_RESOLVED, .handle = handle };
	struct fault fault;

	if (resolve_best(manager->transports, question, &msg.resolved, &fault)) {
		client_send_fault(client, handle, &fault);
		manager->observer->refused(manager->observer, &refusal, &fault);
	} else {
		client_send(client, &msg);
	}
}

static void race_free(struct address_race *race)
{
	struct client *client = race->client;

	for (uint8_t i = 0; i < race->started; i++)
		empty_request_cancel(&race->candidates[i].request);
	loop_timer_cancel(race->manager->loop, &race->next_step);
	quota_refund(race->manager->quotas, client->uid, QUOTA_PENDING);
	DL_DELETE(client->address_races, race);
	free(race);
}

static void on_request_ended(struct conn_holder *holder, const struct ending *ending)
{
	struct candidate *candidate = container_of(holder, struct candidate, request);
	struct address_race *race = candidate->race;

	holder_detach(holder);
	if (!ending->by_peer)
		race->failed++;
	else if (!race->winner)
		race->winner = candidate;
	loop_timer_start(race->manager->loop, &race->next_step, 0);
}

static void call_next(struct address_race *race)
{
	static const struct conn_holder_ops ops = { .ended = on_request_ended };
	struct candidate *candidate = &race->candidates[race->started];
	struct resolution resolution;
	struct conn *conn = NULL;
	struct fault ignored;

	candidate->race = race;
	if (!resolve_address(race->manager->transports, &race->question, race->started++,
			     &resolution, &ignored))
		conn = empty_request_send(race->client, resolution.transport, &resolution,
					  &ignored);
	if (conn)
		holder_attach(&candidate->request, &ops, conn);
	else
		race->failed++;
	if (race->started == race->question.count)
		race->ends_at = loop_now(race->manager->loop) + LAST_WAIT;
	loop_timer_start(race->manager->loop, &race->next_step, conn ? STAGGER : 0);
}

/* Without a winner it is the first that has not failed, or the first of all. The connect tells
 * more. */
static size_t best_index(const struct address_race *race)
{
	if (race->winner)
		return (size_t)(race->winner - race->candidates);
	for (size_t i = 0; i < race->started; i++)
		if (race->candidates[i].request.conn)
			return i;
	return 0;
}

static void on_step(struct loop_timer *timer)
{
	struct address_race *race = container_of(timer, struct address_race, next_step);
	struct ipc_resolve *question = &race->question;
	struct loop *loop = race->manager->loop;

	loop_wake(loop);
	if (race->winner || race->failed == question->count || loop_now(loop) >= race->ends_at) {
		question->peers[0] = question->peers[best_index(race)];
		answer(race->manager, race->client, race->handle, question);
		race_free(race);
	} else if (race->started < question->count) {
		call_next(race);
	} else {
		loop_timer_start(loop, &race->next_step, race->ends_at - loop_now(loop));
	}
}

static bool is_in_touch(struct engine *engine, const struct address *address)
{
	const struct peer *peer = engine_address_owner(engine, address);

	return peer && peer->links[LINK_STREAM].up && address_equal(&peer->address, address);
}

/* Gives the addresses that are worth a call. A uDAPL peer cannot be asked, so it gives none. */
static struct ipc_resolve choose_candidates(struct conn_manager *manager,
					    const struct ipc_resolve *question)
{
	struct ipc_resolve usable = { .route = question->route };

	for (uint8_t i = 0; question->count > 1 && i < question->count; i++) {
		struct resolution resolution;
		struct fault ignored;

		if (resolve_address(manager->transports, question, i, &resolution, &ignored) ||
		    (resolution.transport->id != QPLINK_TRANSPORT_TCP &&
		     resolution.transport->id != QPLINK_TRANSPORT_UD))
			continue;
		if (is_in_touch(&manager->engine, &resolution.peer))
			return (struct ipc_resolve){ question->route, 1, { question->peers[i] } };
		usable.peers[usable.count++] = question->peers[i];
	}
	return usable;
}

void address_race_start(struct conn_manager *manager, struct client *client,
			const struct ipc_msg *msg)
{
	const struct ipc_resolve usable = choose_candidates(manager, &msg->resolve);
	struct address_race *race;
	struct fault fault;

	if (usable.count < 2) {
		answer(manager, client, msg->handle, usable.count ? &usable : &msg->resolve);
		return;
	}
	race = malloc(sizeof(*race));
	if (race ? quota_charge(manager->quotas, client->uid, QUOTA_PENDING, &fault) :
		   fault_no_memory(&fault)) {
		free(race);
		client_send_fault(client, msg->handle, &fault);
		return;
	}
	*race = (struct address_race){ manager, client, msg->handle, usable };
	race->ends_at = NEVER;
	loop_timer_init(&race->next_step, on_step);
	DL_APPEND(client->address_races, race);
	call_next(race);
}

void address_races_close(struct client *client)
{
	struct address_race *race, *next;

	DL_FOREACH_SAFE(client->address_races, race, next)
		race_free(race);
}
