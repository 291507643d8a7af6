// SPDX-License-Identifier: BSD-2-Clause
/* Keeps each peer's ports and paths, sends and answers CHECKs, and picks among candidates. */
#include <stdlib.h>
#include <sys/param.h>

#include "proto/codec/native.h"
#include "proto/engine/engine_private.h"

/* A peer can make us keep a path by sending a CHECK, so there is a bound on those. */
#define PATHS_MAX 256

/*
 * How many CHECKs a candidate may leave unanswered before a worse one is taken in its place. The
 * best is tried alone, for about half a second. The others are then tried together.
 */
#define HEAD_START_OF_BEST 3
#define HEAD_START_OF_OTHERS 1

static bool checks_paths(const struct peer *peer)
{
	return peer->contact.features & peer->engine->self.features & PEER_FEATURE_CHECKS_PATHS;
}

static void announce_news(struct peer *peer)
{
	peer->has_path_news = true;
	peer_schedule(peer);
}

static void report(struct peer_path *path, enum qplink_path_state before)
{
	announce_news(path->peer);
	path->peer->engine->ops->path_changed(path, before);
}

const struct announced_port *engine_find_port(const struct peer *peer,
					      const struct port_address *address)
{
	for (size_t i = 0; i < peer->port_count; i++)
		if (ports_are_same(&peer->ports[i].address, address))
			return &peer->ports[i];
	return NULL;
}

struct peer_path *engine_find_path(const struct peer *peer, const struct path_ends *ends)
{
	struct peer_path *path;

	DL_FOREACH(peer->paths, path)
		if (path->ends.local_port == ends->local_port &&
		    ports_are_same(&path->ends.local, &ends->local) &&
		    ports_are_same(&path->ends.remote, &ends->remote))
			break;
	return path;
}

/* Brings the path in line with what the peer has announced, and with the local port. */
static void update_standing(struct peer_path *path)
{
	const struct peer *peer = path->peer;
	const struct announced_port *port = engine_find_port(peer, &path->ends.remote);

	if (port) {
		path->ends.remote = port->address;
		path->service_qpn = port->service_qpn;
	}
	if (port && port->service_qpn && checks_paths(peer))
		path->standing = peer->engine->ops->path_standing(path, port);
	else if (!port && path->service_qpn && checks_paths(peer) && peer->knows_all_ports)
		path->standing = PATH_PEER_PORT_DOWN;
	else
		path->standing = PATH_CANNOT_BE_CHECKED;
}

/* Returns NULL if there is no room. */
static struct peer_path *path_new(struct peer *peer, const struct path_ends *ends)
{
	struct peer_path *path = peer->path_count < PATHS_MAX ? calloc(1, sizeof(*path)) : NULL;

	if (!path)
		return NULL;
	path->peer = peer;
	path->ends = *ends;
	update_standing(path);
	if (path->standing == PATH_LOCAL_PORT_DOWN)
		trial_fail(&path->trial, &peer->engine->config.timing, engine_now(peer->engine));
	DL_APPEND(peer->paths, path);
	peer->path_count++;
	peer_schedule(peer);
	return path;
}

/* Finds or makes a path, and notes that it is wanted. Returns NULL if there is no room. */
static struct peer_path *path_get(struct peer *peer, const struct path_ends *ends)
{
	struct peer_path *path = engine_find_path(peer, ends) ?: path_new(peer, ends);
	const usec_t now = engine_now(peer->engine);

	if (!path)
		return NULL;
	/* The question that went with our answer may yet be answered, but not for long. */
	if (!path->wanted_at && path->trial.state == QPLINK_PATH_UNCHECKED) {
		path->trial.check_at =
			MIN(path->trial.check_at, now + peer->engine->config.timing.retry_min);
		peer_schedule(peer);
	}
	path->wanted_at = now;
	return path;
}

static void path_free(struct peer_path *path)
{
	DL_DELETE(path->peer->paths, path);
	path->peer->path_count--;
	free(path);
}

void paths_free(struct peer *peer)
{
	struct peer_path *path, *next;

	DL_FOREACH_SAFE(peer->paths, path, next)
		path_free(path);
	free(peer->ports);
}

static void review(struct peer_path *path)
{
	struct engine *engine = path->peer->engine;
	const enum path_standing standing = path->standing;
	const uint32_t service_qpn = path->service_qpn;

	update_standing(path);
	if (path->standing == standing && path->service_qpn == service_qpn)
		return;
	path->before_review = path->trial.state;
	path->review_changed_it = true;
	if (path->standing == PATH_CAN_BE_CHECKED)
		trial_restart(&path->trial);
	else if (path->standing == PATH_CANNOT_BE_CHECKED)
		path->trial = (struct path_trial){ 0 };
	else
		trial_fail(&path->trial, &engine->config.timing, engine_now(engine));
}

void engine_review_paths(struct peer *peer)
{
	struct peer_path *path;

	if (!peer->knows_ports)
		return;
	DL_FOREACH(peer->paths, path)
		review(path);
	/*
	 * The owner may look at any path when it hears of one, so none may be out of date by then.
	 */
	DL_FOREACH(peer->paths, path) {
		if (!path->review_changed_it)
			continue;
		path->review_changed_it = false;
		report(path, path->before_review);
	}
	announce_news(peer);
}

void engine_check_paths_now(struct peer *peer)
{
	struct peer_path *path;

	DL_FOREACH(peer->paths, path)
		if (trial_is_usable(&path->trial))
			trial_restart(&path->trial);
	peer_schedule(peer);
}

/* If memory is short its paths go unchecked, until its next greeting. */
void engine_set_ports(struct peer *peer, const struct announced_port *ports, uint8_t count,
		      bool is_whole)
{
	free(peer->ports);
	peer->ports = count ? calloc(count, sizeof(*ports)) : NULL;
	peer->port_count = peer->ports ? count : 0;
	peer->knows_all_ports = is_whole && peer->port_count == count;
	if (peer->ports)
		memcpy(peer->ports, ports, count * sizeof(*ports));
	peer->knows_ports = true;
	engine_review_paths(peer);
}

void paths_receive_ports(struct peer *peer, struct bytes list)
{
	struct announced_port ports[ANNOUNCED_PORTS_MAX] = { 0 };
	struct wire wire = wire_reader(list.data, list.size);
	uint8_t count = 0;

	while (count < ANNOUNCED_PORTS_MAX && wire_left(&wire) && !wire.failed) {
		wire_announced_port(&wire, &ports[count]);
		count += !wire.failed;
	}
	engine_set_ports(peer, ports, count, count < ANNOUNCED_PORTS_MAX);
}

void paths_meet_daemon(struct peer *peer)
{
	peer->knows_ports = false;
	if (!checks_paths(peer))
		engine_set_ports(peer, NULL, 0, false);
}

static void send_check(const struct peer_path *path, bool asks, bool answers)
{
	struct engine *engine = path->peer->engine;
	const struct msg msg = {
		.op = MSG_CHECK,
		.generation = path->peer->generation,
		.check = { path->ends.local, path->ends.remote, asks, answers },
	};

	engine->stats.checks++;
	engine->ops->send_check(path, &msg);
}

/*
 * The answer to a question asks in turn, and that gets a plain answer. So three datagrams tell both
 * ends, and the acceptor need not try again what the caller has just tried.
 */
void engine_receive_check(struct peer *peer, uint32_t local_port, uint32_t qpn,
			  const struct msg *msg)
{
	const struct timing *timing = &peer->engine->config.timing;
	const struct path_ends ends = { local_port, msg->check.to, msg->check.from };
	const usec_t now = engine_now(peer->engine);
	struct peer_path *path = engine_find_path(peer, &ends);

	peer_take_message(peer, msg);
	if (!path && msg->check.asks && engine_find_port(peer, &ends.remote) &&
	    (path = path_new(peer, &ends)))
		trial_postpone(&path->trial, timing, now);
	if (!path || path->standing != PATH_CAN_BE_CHECKED || path->service_qpn != qpn)
		return;
	if (msg->check.asks && !msg->check.answers) {
		send_check(path, trial_wants_answer(&path->trial, timing, now), true);
	} else if (msg->check.answers) {
		const enum qplink_path_state before = path->trial.state;
		const bool was_usable = trial_is_usable(&path->trial);

		if (msg->check.asks)
			send_check(path, false, true);
		trial_answered(&path->trial, timing, now);
		if (!was_usable)
			report(path, before);
	}
}

bool paths_are_in_doubt(const struct peer *peer)
{
	const struct peer_path *path;

	DL_FOREACH(peer->paths, path)
		if (trial_is_in_doubt(&path->trial))
			return true;
	return false;
}

static void step_path(struct peer_path *path, usec_t now)
{
	struct peer *peer = path->peer;
	const enum qplink_path_state before = path->trial.state;
	const bool was_usable = trial_is_usable(&path->trial);
	const struct trial_evidence evidence = { peer->daemon_heard_at, peer->contact.heard_at,
						 peer->contact.away };
	const bool has_failed =
		trial_step(&path->trial, &evidence, &peer->engine->config.timing, now);

	send_check(path, true, false);
	if (has_failed || was_usable != trial_is_usable(&path->trial))
		report(path, before);
	peer->has_path_news = true;
}

/* Returns when the path needs another look, or 0 if it is to be forgotten. */
static usec_t run_path(struct peer_path *path, usec_t now)
{
	const struct timing *timing = &path->peer->engine->config.timing;
	const bool is_checked = path->standing == PATH_CAN_BE_CHECKED;
	usec_t forget_at = NEVER;

	/* One that only the peer wants gets no CHECKs, or each daemon would keep the other's. */
	if (!path->wanted_at)
		return now < path->trial.check_at ? path->trial.check_at : 0;
	/* The lower bound lets a round end, however short the idle time is. */
	if (!path->users && !path->peer->awaiting_path)
		forget_at = path->wanted_at + MAX(timing->idle, timing->peer_timeout / 2);
	if (now >= forget_at)
		return 0;
	if (is_checked && now >= path->trial.check_at)
		step_path(path, now);
	return MIN(forget_at, is_checked ? path->trial.check_at : NEVER);
}

usec_t paths_run(struct peer *peer, usec_t now)
{
	struct peer_path *path, *next;
	usec_t soonest = NEVER;

	DL_FOREACH_SAFE(peer->paths, path, next) {
		const usec_t when = run_path(path, now);

		if (when)
			soonest = MIN(soonest, when);
		else
			path_free(path);
	}
	return soonest;
}

/* A callback may end any request, so each is taken off the front before it is made. */
void paths_offer(struct peer *peer)
{
	struct conn *conn;
	uint32_t count;

	if (!peer->has_path_news || !peer->knows_ports)
		return;
	peer->has_path_news = false;
	DL_COUNT2(peer->awaiting_path, conn, count, queue_next);
	for (; count && peer->awaiting_path; count--) {
		conn = peer->awaiting_path;
		DL_DELETE2(peer->awaiting_path, conn, queue_prev, queue_next);
		DL_APPEND2(peer->awaiting_path, conn, queue_prev, queue_next);
		peer->engine->ops->choose_path(conn);
	}
}

void engine_await_path(struct conn *conn)
{
	struct peer *peer = conn->link->peer;

	if (conn->awaits_path)
		return;
	conn_update_queue(conn, DELIVERY_NONE);
	conn->awaits_path = true;
	DL_APPEND2(peer->awaiting_path, conn, queue_prev, queue_next);
	announce_news(peer);
}

void conn_stop_awaiting_path(struct conn *conn)
{
	struct peer *peer = conn->link->peer;

	if (!conn->awaits_path)
		return;
	DL_DELETE2(peer->awaiting_path, conn, queue_prev, queue_next);
	conn->queue_prev = NULL;
	conn->awaits_path = false;
	peer_schedule(peer);
}

void conn_leave_path(struct conn *conn)
{
	struct peer_path *path = conn->path;

	conn->path = NULL;
	if (path && !--path->users) {
		path->wanted_at = engine_now(path->peer->engine);
		peer_schedule(path->peer);
	}
}

void engine_use_path(struct conn *conn, const struct path_ends *ends)
{
	struct peer *peer = conn->link->peer;
	struct peer_path *path = ends && !peer->foreign ? path_get(peer, ends) : NULL;

	if (path)
		path->users++;
	conn_leave_path(conn);
	conn->path = path;
	conn_stop_awaiting_path(conn);
	conn_update_queue(conn, conn->hs.delivery);
}

/* Has the dead candidates tried again whose verdict is older than @since. */
static struct path_choice retry_dead(struct peer *peer, const struct path_candidate *candidates,
				     size_t count, usec_t since)
{
	struct path_choice choice = { CHOICE_NONE, 0 };

	for (size_t i = count; i--;) {
		struct peer_path *path = engine_find_path(peer, &candidates[i].ends);

		if (!path || path->standing != PATH_CAN_BE_CHECKED ||
		    !trial_has_failed(&path->trial) || path->trial.decided_at >= since)
			continue;
		trial_restart(&path->trial);
		peer_schedule(peer);
		choice = (struct path_choice){ CHOICE_WAITING, i };
	}
	return choice;
}

/* A candidate that is as good as the one at @index, and is known to work already; or @count. */
static size_t find_usable_equal(const struct peer *peer, const struct path_candidate *candidates,
				size_t count, size_t index)
{
	for (size_t i = index; i < count && candidates[i].rank == candidates[index].rank; i++) {
		const struct peer_path *path = engine_find_path(peer, &candidates[i].ends);

		if (path && trial_is_usable(&path->trial))
			return i;
	}
	return count;
}

struct path_choice engine_choose_path(struct peer *peer, const struct path_candidate *candidates,
				      size_t count, usec_t since)
{
	const size_t best = find_usable_equal(peer, candidates, count, 0);
	size_t first_undecided =
		count; /* the best that is still being tried; @count while there is none */
	struct path_choice among_dead;
	bool is_waiting = false;

	for (size_t i = best < count ? best : 0; i < count; i++) {
		const struct peer_path *path = path_get(peer, &candidates[i].ends);
		const bool is_unchecked = !path || path->standing == PATH_CANNOT_BE_CHECKED;

		if (is_unchecked ? first_undecided == count : trial_is_usable(&path->trial))
			return (struct path_choice){ is_waiting ? CHOICE_WAITING : CHOICE_MADE, i };
		if (is_unchecked || trial_has_failed(&path->trial))
			continue;
		/* One that was found dead before is being tried again, and holds up no other. */
		if (path->trial.state != QPLINK_PATH_DEAD) {
			if (first_undecided == count &&
			    path->trial.unanswered <= HEAD_START_OF_BEST)
				return (struct path_choice){ CHOICE_WAITING, i };
			is_waiting |= path->trial.unanswered <= HEAD_START_OF_OTHERS;
		}
		first_undecided = MIN(first_undecided, i);
	}
	/* None works yet, so the dead ones get another chance beside those that are being tried. */
	among_dead = retry_dead(peer, candidates, count, since);
	if (first_undecided == count)
		return among_dead;
	return (struct path_choice){ is_waiting ? CHOICE_WAITING : CHOICE_UNDECIDED,
				     first_undecided };
}
