// SPDX-License-Identifier: BSD-2-Clause
/* Finds the address of a name at which a daemon answers, and then the port that reaches it. */
#include "daemon/conn/address_race.h"

#include <stdlib.h>

#include "daemon/conn/empty_request.h"
#include "daemon/conn/pairing.h"
#include "proto/base/transport.h"

/* Each address gets this head start on the next, as RFC 8305 advises. */
#define STAGGER (250 * MILLISECOND)

/* A resolve may have a short deadline, so the last address gets only this long to answer. */
#define LAST_WAIT (500 * MILLISECOND)

/* For the same reason, the greeting and the trial of the ports together get only this long. */
#define PORT_WAIT (1500 * MILLISECOND)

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
	const struct candidate *refuser; /* the first whose host has no daemon */
	const struct candidate *winner;
	usec_t ends_at;		  /* NEVER until the last address has been called */
	struct conn_holder trial; /* a request that is never sent, and only awaits its path */
	usec_t trial_began_at;	  /* 0 until the address has been chosen */
	char device[QPLINK_DEVICE_MAX + 1]; /* with @port_num, the best so far */
	uint8_t port_num;
	uint32_t rails[PATH_LIST_MAX]; /* if they are wanted, the ports that work so far */
	size_t rail_count;
	enum qplink_reason trial_end; /* if the trial ended before it was decided */
	struct loop_timer next_step;
	struct address_race *prev, *next;
};

static struct viewpoint race_viewpoint(const struct address_race *race)
{
	return viewpoint_of(race->manager, race->client);
}

/* An answer @lasts if it depends only on this host's devices, routes and settings. */
static void answer(struct conn_manager *manager, struct client *client, uint64_t handle,
		   const struct ipc_resolve *question, bool lasts, struct bytes rails)
{
	const struct refusal refusal = { "resolve", client, NULL, question->peers };
	struct ipc_msg msg = { .op = IPC_RESOLVED, .handle = handle, .data = rails };
	struct fault fault;

	if (resolve_best(viewpoint_of(manager, client), question, &msg.resolved, &fault)) {
		client_send_fault(client, handle, &fault);
		manager->observer->refused(manager->observer, &refusal, &fault);
	} else {
		msg.resolved.lasts = lasts;
		client->keeps_answers |= lasts;
		client_send(client, &msg);
	}
}

static void race_free(struct address_race *race)
{
	struct client *client = race->client;

	for (uint8_t i = 0; i < race->started; i++)
		empty_request_cancel(&race->candidates[i].request);
	empty_request_cancel(&race->trial);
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
	if (ending->reason == QPLINK_REASON_NO_PEER_DAEMON && !race->refuser)
		race->refuser = candidate;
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
	if (!resolve_address(race_viewpoint(race), &race->question, race->started++, &resolution,
			     &ignored))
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

static bool is_in_touch(struct conn_manager *manager, const struct client *client,
			const struct ipc_resolve *question, uint8_t index)
{
	struct resolution resolution;
	const struct peer *peer;
	struct fault ignored;

	if (resolve_address(viewpoint_of(manager, client), question, index, &resolution, &ignored))
		return false;
	peer = engine_address_owner(&manager->engine, &resolution.peer);
	return peer && peer->links[LINK_STREAM].up &&
	       address_equal(&peer->address, &resolution.peer);
}

/*
 * The answer to one address may come on a channel to another, which is then the one that works.
 * Without an answer it is the first that has not failed, or the first of all.
 */
static size_t best_index(const struct address_race *race)
{
	for (uint8_t i = 0; i < race->started; i++)
		if (race->winner ? is_in_touch(race->manager, race->client, &race->question, i) :
				   race->candidates[i].request.conn != NULL)
			return i;
	return race->winner ? (size_t)(race->winner - race->candidates) : 0;
}

static bool is_native(const struct resolution *resolution)
{
	return !transport_is_foreign(resolution->transport->id);
}

/* Lists the GIDs for the first address. Returns false unless they are on more than one port. */
static bool list_ports(struct viewpoint from, const struct ipc_resolve *question,
		       struct resolution *resolution, struct path_list *list)
{
	struct ipc_route route = question->route;
	struct fault ignored;

	if (!question->count || resolve_address(from, question, 0, resolution, &ignored) ||
	    !is_native(resolution) ||
	    !(from.transports->engine->self.features & PEER_FEATURE_CHECKS_PATHS))
		return false;
	route.peer = resolution->peer;
	resolve_alternatives(from, &route, list, &ignored);
	for (size_t i = 1; i < list->count; i++)
		if (list->paths[i].port != list->paths[0].port)
			return true;
	return false;
}

/* Names the best port so far in the question. Returns false if waiting may find a better one. */
static bool choose_port(struct address_race *race, struct peer *peer)
{
	struct resolution resolution;
	struct pairing pairing;
	struct path_list list;

	if (!list_ports(race_viewpoint(race), &race->question, &resolution, &list) ||
	    !pair_as_caller(race_viewpoint(race), peer, &resolution.peer, &list,
			    race->trial_began_at, &pairing))
		return true;
	memcpy(race->device, pairing.path.port->device->name, sizeof(race->device));
	race->port_num = pairing.path.port->number;
	return !pairing.has_other_port || pairing.verdict == CHOICE_MADE ||
	       pairing.verdict == CHOICE_NONE;
}

/* Returns false while a rail is still being tried. */
static bool survey_rails(struct address_race *race, struct peer *peer)
{
	struct ipc_route route = race->question.route;
	struct resolution resolution;
	struct fault ignored;
	struct rails rails;
	bool are_decided;

	if (resolve_address(race_viewpoint(race), &race->question, 0, &resolution, &ignored))
		return true;
	route.peer = resolution.peer;
	are_decided =
		rails_survey(race_viewpoint(race), peer, &route, race->trial_began_at, &rails);
	race->rail_count = 0;
	for (const struct rail *rail = rails.rails; rail < rails.rails + rails.count; rail++) {
		const struct peer_path *path =
			rail->is_decided ? engine_find_path(peer, &rail->ends) : NULL;

		if (path && !trial_has_failed(&path->trial))
			race->rails[race->rail_count++] = rail->port;
	}
	return are_decided;
}

static void on_path_news(struct conn_holder *holder)
{
	struct address_race *race = container_of(holder, struct address_race, trial);
	struct peer *peer = holder->conn->link->peer;
	const bool has_port = choose_port(race, peer);

	if ((!race->question.wants_rails || survey_rails(race, peer)) && has_port)
		loop_timer_start(race->manager->loop, &race->next_step, 0);
}

static void on_trial_ended(struct conn_holder *holder, const struct ending *ending)
{
	struct address_race *race = container_of(holder, struct address_race, trial);

	race->trial_end = ending->reason;
	holder_detach(holder);
	loop_timer_start(race->manager->loop, &race->next_step, 0);
}

static struct bytes write_rails(const struct address_race *race, uint8_t buffer[QPLINK_DATA_MAX])
{
	const struct transports *transports = race->manager->transports;
	struct wire wire = wire_writer(buffer, QPLINK_DATA_MAX);
	struct ipc_resolve question = race->question;
	size_t size = 0;

	for (size_t i = 0; i < race->rail_count; i++) {
		const struct port *port = devices_port(transports->devices, race->rails[i]);
		struct ipc_resolved rail;
		struct fault ignored;

		if (!port)
			continue;
		memcpy(question.route.device, port->device->name, sizeof(question.route.device));
		question.route.port_num = port->number;
		if (!resolve_best(race_viewpoint(race), &question, &rail, &ignored))
			ipc_rail(&wire, &rail);
		if (!wire.failed)
			size = wire.at;
	}
	return (struct bytes){ buffer, size };
}

static void finish(struct address_race *race)
{
	struct ipc_route *route = &race->question.route;
	uint8_t rails[QPLINK_DATA_MAX];
	struct fault fault;

	/* An answer would put the whole group on one rail, unnoticed. The library asks again. */
	if (race->question.wants_rails && reason_is_worth_waiting_out(race->trial_end)) {
		fault_set(&fault, race->trial_end, "the rails to %s cannot be tried: %s",
			  address_text(race->question.peers).text, reason_advice(race->trial_end));
		client_send_fault(race->client, race->handle, &fault);
		race_free(race);
		return;
	}
	if (race->port_num) {
		memcpy(route->device, race->device, sizeof(route->device));
		route->port_num = race->port_num;
	}
	answer(race->manager, race->client, race->handle, &race->question, false,
	       write_rails(race, rails));
	race_free(race);
}

/* The address has been chosen, and is the question's first. */
static void try_ports(struct address_race *race)
{
	static const struct conn_holder_ops ops = { .choose_path = on_path_news,
						    .ended = on_trial_ended };
	struct resolution resolution;
	struct conn *conn = NULL;
	struct path_list list;
	struct fault ignored;

	race->trial_began_at = loop_now(race->manager->loop);
	if (list_ports(race_viewpoint(race), &race->question, &resolution, &list))
		conn = empty_request_send(race->client, resolution.transport, &resolution,
					  &ignored);
	if (!conn) {
		finish(race);
		return;
	}
	holder_attach(&race->trial, &ops, conn);
	engine_await_path(conn);
	loop_timer_start(race->manager->loop, &race->next_step, PORT_WAIT);
}

static bool may_fall_back(const struct conn_manager *manager, const struct client *client,
			  const struct ipc_resolve *question)
{
	return manager->settings->network.fallback && client->features & IPC_FEATURE_CM &&
	       question->route.transport == QPLINK_TRANSPORT_DEFAULT && !question->wants_rails &&
	       question->count && question->peers[0].kind == ADDRESS_IP && !question->peers[0].port;
}

/*
 * Whether cm may be used is settled at the connect, since a caller that needs a qplinkd still asks
 * for one.
 */
static void fall_back(struct address_race *race)
{
	struct ipc_msg msg = { .op = IPC_RESOLVED, .handle = race->handle };
	struct ipc_resolve question = {
		race->question.route, 1, { race->question.peers[race->refuser - race->candidates] }
	};
	struct fault ignored;

	question.route.transport = race->manager->settings->network.fallback;
	if (resolve_best(race_viewpoint(race), &question, &msg.resolved, &ignored)) {
		finish(race);
		return;
	}
	msg.resolved.in_place_of = race->manager->settings->network.transport;
	client_send(race->client, &msg);
	race_free(race);
}

/* The wait for the ports is over, and the host's daemon has said nothing in it. */
static bool trial_met_silence(const struct address_race *race)
{
	return race->trial.conn && !race->rail_count &&
	       loop_now(race->manager->loop) >= race->trial_began_at + PORT_WAIT &&
	       race->trial.conn->link->peer->daemon_heard_at < race->trial_began_at;
}

static void on_step(struct loop_timer *timer)
{
	struct address_race *race = container_of(timer, struct address_race, next_step);
	struct ipc_resolve *question = &race->question;
	struct loop *loop = race->manager->loop;
	const usec_t now = loop_now(loop);
	const bool is_over =
		race->winner || race->failed == question->count || now >= race->ends_at;

	if (race->trial_began_at) {
		if (trial_met_silence(race))
			race->trial_end = QPLINK_REASON_UNREACHABLE;
		finish(race);
	} else if (is_over && !race->winner && race->refuser &&
		   may_fall_back(race->manager, race->client, question)) {
		fall_back(race);
	} else if (is_over) {
		question->peers[0] = question->peers[best_index(race)];
		for (uint8_t i = 0; i < race->started; i++)
			empty_request_cancel(&race->candidates[i].request);
		if (race->winner || question->wants_rails)
			try_ports(race);
		else
			finish(race);
	} else if (race->started < question->count) {
		call_next(race);
	} else {
		loop_timer_start(loop, &race->next_step, race->ends_at - now);
	}
}

/*
 * Gives the addresses that are worth a call; none for a uDAPL peer, which cannot be asked. One that
 * has a channel comes first, but races too, since a channel outlasts its address's death.
 */
static struct ipc_resolve choose_candidates(struct conn_manager *manager,
					    const struct client *client,
					    const struct ipc_resolve *question)
{
	struct ipc_resolve usable = { .route = question->route,
				      .wants_rails = question->wants_rails };

	for (uint8_t i = 0; question->count > 1 && i < question->count; i++) {
		struct resolution resolution;
		struct fault ignored;

		if (resolve_address(viewpoint_of(manager, client), question, i, &resolution,
				    &ignored) ||
		    !is_native(&resolution))
			continue;
		usable.peers[usable.count++] = question->peers[i];
		if (is_in_touch(manager, client, question, i)) {
			usable.peers[usable.count - 1] = usable.peers[0];
			usable.peers[0] = question->peers[i];
		}
	}
	return usable;
}

void address_race_start(struct conn_manager *manager, struct client *client,
			const struct ipc_msg *msg)
{
	const struct ipc_resolve usable = choose_candidates(manager, client, &msg->resolve);
	const struct ipc_resolve *question = usable.count ? &usable : &msg->resolve;
	/* Only a call shows whether a host has a daemon. */
	const bool must_call = usable.count > 1 || (may_fall_back(manager, client, question) &&
						    !is_in_touch(manager, client, question, 0));
	struct resolution resolution;
	struct address_race *race;
	struct path_list list;
	struct fault fault;

	if (!must_call &&
	    !list_ports(viewpoint_of(manager, client), question, &resolution, &list)) {
		answer(manager, client, msg->handle, question,
		       !manager->settings->network.fallback && !client->netns, (struct bytes){ 0 });
		return;
	}
	race = malloc(sizeof(*race));
	if (race ? quota_charge(manager->quotas, client->uid, QUOTA_PENDING, &fault) :
		   fault_no_memory(&fault)) {
		free(race);
		client_send_fault(client, msg->handle, &fault);
		return;
	}
	*race = (struct address_race){ manager, client, msg->handle, *question };
	race->ends_at = NEVER;
	loop_timer_init(&race->next_step, on_step);
	DL_APPEND(client->address_races, race);
	if (must_call)
		call_next(race);
	else
		try_ports(race);
}

void address_races_close(struct client *client)
{
	struct address_race *race, *next;

	DL_FOREACH_SAFE(client->address_races, race, next)
		race_free(race);
}
