// SPDX-License-Identifier: BSD-2-Clause
/* Starts the engine, passes its callbacks to each connection's holder, and logs its changes. */
#include "daemon/conn/manager.h"

#include <assert.h>
#include <inttypes.h>

#include "daemon/base/identity.h"
#include "daemon/conn/pairing.h"
#include "daemon/conn/recovery.h"
#include "daemon/conn/service.h"

static usec_t on_now(struct engine *engine)
{
	return loop_now(container_of(engine, struct conn_manager, engine)->loop);
}

static void on_move_qp(struct conn *conn, struct bytes data)
{
	struct conn_holder *holder = conn->user;

	/* A holder without a QP asks for nothing that a sound peer would accept. */
	if (holder && holder->ops->move_qp)
		holder->ops->move_qp(holder, data);
	else
		engine_close(conn, QPLINK_REASON_PROTOCOL_ERROR, NULL, (struct bytes){ 0 });
}

static void on_state_changed(struct conn *conn, enum hs_state before, const struct hs_input *cause)
{
	struct conn_holder *holder = conn->user;

	log_debug("connection %" PRIx64 " with %s: %s -> %s, on %s", conn->local.serial,
		  address_text(&conn->link->peer->address).text, hs_state_name(before),
		  hs_state_name(conn->hs.state), hs_input_name(cause));
	if (holder && holder->ops->advanced && hs_is_live(before) && hs_is_live(conn->hs.state))
		holder->ops->advanced(holder, before);
}

static void on_peer_state_changed(struct peer *peer, enum peer_state before, enum peer_cause cause)
{
	log_debug("peer %s: %s -> %s, on %s", address_text(&peer->address).text,
		  peer_state_name(before), peer_state_name(peer->state), peer_cause_name(cause));
}

static void on_ready(struct conn *conn)
{
	struct conn_holder *holder = conn->user;

	holder->ops->ready(holder);
}

static void on_ended(struct conn *conn, const struct ending *ending)
{
	struct conn_holder *holder = conn->user;

	if (holder)
		holder->ops->ended(holder, ending);
}

static void on_control(struct conn *conn, struct bytes data)
{
	struct conn_holder *holder = conn->user;

	if (holder && holder->ops->control)
		holder->ops->control(holder, data);
}

static void on_listening(struct peer *peer, const char *service)
{
	const struct ipc_msg msg = { .op = IPC_SERVICE_UP,
				     .data = { (const uint8_t *)service, strlen(service) } };
	struct client *client;

	DL_FOREACH(manager_of(peer)->clients->all, client)
		if (client->has_waited && !client_is_congested(client))
			client_send(client, &msg);
}

static bool on_has_address(struct engine *engine, const uint8_t ip[GID_SIZE])
{
	const struct conn_manager *manager = container_of(engine, struct conn_manager, engine);

	return devices_have_address(manager->transports->devices, ip);
}

static void on_choose_path(struct conn *conn)
{
	struct conn_holder *holder = conn->user;

	holder->ops->choose_path(holder);
}

static void log_path(const struct peer_path *path, enum qplink_path_state before)
{
	const struct peer *peer = path->peer;
	struct fault fault;

	if (path->trial.state == QPLINK_PATH_DEAD && path->users) {
		explain_dead_path(manager_of(peer)->transports, path, &fault);
		log_warn("the path to %s is dead: %s", address_text(&peer->address).text,
			 fault.text);
	} else if (before == QPLINK_PATH_DEAD && path->users) {
		log_info("the path from %s to %s is %s now", gid_text(path->ends.local.gid).text,
			 gid_text(path->ends.remote.gid).text, path_state_name(path->trial.state));
	} else {
		log_debug("path from %s to %s: %s -> %s", gid_text(path->ends.local.gid).text,
			  gid_text(path->ends.remote.gid).text, path_state_name(before),
			  path_state_name(path->trial.state));
	}
}

void manager_path_changed(struct peer_path *path, enum qplink_path_state before)
{
	struct conn *conn;

	if (path->trial.state != before)
		log_path(path, before);
	else if (!trial_has_failed(&path->trial))
		return;
	DL_FOREACH(path->peer->conns, conn) {
		struct conn_holder *holder = conn->user;

		if (conn->path == path && holder && holder->ops->path_changed)
			holder->ops->path_changed(holder, before);
	}
}

void manager_fill_engine_ops(struct engine_ops *ops)
{
	ops->now = on_now;
	ops->has_address = on_has_address;
	ops->choose_path = on_choose_path;
	ops->admit = service_admit;
	ops->request = service_request;
	ops->orphan = recovery_orphan_found;
	ops->move_qp = on_move_qp;
	ops->state_changed = on_state_changed;
	ops->peer_state_changed = on_peer_state_changed;
	ops->listening = on_listening;
	ops->control = on_control;
	ops->ready = on_ready;
	ops->ended = on_ended;
}

static struct engine_config engine_config_from(const struct settings *settings)
{
	return (struct engine_config){
		.timing = {
			.time_wait = settings->handshake.time_wait,
			.linger = settings->handshake.linger,
			.answer_delay = settings->ud.answer_delay,
			.retry_min = settings->ud.retry_min,
			.retry_initial = settings->ud.retry_initial,
			.retry_max = settings->ud.retry_max,
			.peer_timeout = settings->peers.timeout,
			.redial = settings->peers.redial,
			.idle = settings->network.idle_timeout,
			.forget = settings->peers.forget,
		},
		.window = settings->ud.window,
		.max_peers = settings->limits.peers,
		.max_remembered = settings->limits.peer_requests,
	};
}

void manager_start(struct conn_manager *manager, const struct engine_ops *ops,
		   const struct hello *self)
{
	const struct engine_config config = engine_config_from(manager->settings);

	engine_init(&manager->engine, ops, &config, self, random_u64());
	if (!manager->settings->network.check_paths)
		manager->engine.self.features &= ~(uint32_t)PEER_FEATURE_CHECKS_PATHS;
	recovery_init(manager);
	manager->started_at = loop_now(manager->loop);
}

void manager_reload(struct conn_manager *manager)
{
	manager->engine.config = engine_config_from(manager->settings);
}

void manager_destroy(struct conn_manager *manager)
{
	if (!manager->started_at)
		return;
	assert(!manager->services);
	qp_states_cancel(&manager->qp_states, &manager->after_port_change);
	recovery_destroy(manager);
	engine_destroy(&manager->engine);
}

int manager_check_open(const struct conn_manager *manager, struct fault *fault)
{
	if (!manager->is_draining)
		return 0;
	return fault_set(fault, QPLINK_REASON_DRAINING,
			 "%s is being drained, and makes no new connections%s%s",
			 manager->engine.self.name, manager->drain_reason[0] ? ": " : "",
			 manager->drain_reason);
}
