// SPDX-License-Identifier: BSD-2-Clause
/* Starts and stops the daemon's parts, and joins them to the engine and the event loop. */
#include "daemon/daemon.h"

#include <stdlib.h>
#include <time.h>

#include "daemon/client/client.h"
#include "daemon/conn/endpoint.h"
#include "daemon/base/identity.h"
#include "daemon/rdma/mover/mover.h"
#include "daemon/conn/recovery.h"
#include "daemon/report/doctor/doctor.h"
#include "daemon/report/report.h"
#include "daemon/security/security.h"
#include "daemon/conn/service.h"
#include "daemon/transport/native/native.h"

/* A goodbye gets no answer, and a datagram may be lost. */
#define GOODBYE_COPIES 3

static usec_t run_engine(struct loop *loop)
{
	return engine_run(&container_of(loop, struct daemon, loop)->engine);
}

static void flush_output(struct loop *loop)
{
	struct daemon *daemon = container_of(loop, struct daemon, loop);

	transports_flush(daemon);
	clients_flush(daemon->clients);
}

static const struct loop_ops loop_ops = { .run = run_engine, .flush = flush_output };

static void on_device_change(void *arg, struct device *device, enum device_change change)
{
	static const enum ipc_device_change changes[] = {
		[DEVICE_ADDED] = IPC_DEVICE_ADDED,
		[DEVICE_CHANGED] = IPC_DEVICE_CHANGED,
		[DEVICE_REMOVED] = IPC_DEVICE_REMOVED,
	};
	struct ipc_msg notice = { .op = IPC_DEVICE, .device.change = changes[change] };
	struct daemon *daemon = arg;
	struct client *client;

	daemon_wake(daemon);
	report_device(daemon, device, change);
	memcpy(notice.device.name, device->name, sizeof(notice.device.name));
	DL_FOREACH(daemon->clients->all, client) {
		if (change == DEVICE_REMOVED)
			client_lose_device(client, device);
		if (client->greeted)
			client_send(client, &notice);
	}
	transports_device_changed(daemon, device, change);
}

static usec_t engine_clock(struct engine *engine)
{
	return daemon_now(container_of(engine, struct daemon, engine));
}

static void on_move_qp(struct conn *conn, struct bytes data)
{
	/* A doctor's visit has no QP, and no qplinkd accepts it. */
	if (conn->user)
		endpoint_move_qp(conn, data);
	else
		engine_close(conn, QPLINK_REASON_PROTOCOL_ERROR, NULL, (struct bytes){ 0 });
}

static void on_ended(struct conn *conn, const struct ending *ending)
{
	if (!conn->user)
		doctor_visit_ended(conn, ending);
	else if (conn->hs.unclaimed)
		orphan_ended(conn);
	else
		endpoint_ended(conn, ending);
}

static void on_state_changed(struct conn *conn, enum hs_state before, const struct hs_input *cause)
{
	if (hs_is_live(before) && hs_is_live(conn->hs.state))
		report_advanced(conn, before);
}

static const struct engine_ops engine_ops = {
	.now = engine_clock,
	.send = transport_send,
	.greet = native_greet,
	.hang_up = tcp_hang_up,
	.peer_freed = transport_peer_freed,
	.conn_freed = transport_conn_freed,
	.probe = doctor_probed,
	.admit = service_admit,
	.request = service_request,
	.orphan = orphan_found,
	.move_qp = on_move_qp,
	.state_changed = on_state_changed,
	.ready = endpoint_ready,
	.ended = on_ended,
};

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

static bool start_engine(struct daemon *daemon)
{
	const struct engine_config config = engine_config_from(daemon->settings);
	struct hello self;

	if (!identity_of_daemon(&self, daemon->settings->network.port))
		return false;
	engine_init(&daemon->engine, &engine_ops, &config, &self, random_u64());
	return true;
}

static bool start_machinery(struct daemon *daemon)
{
	if (!loop_init(&daemon->loop, daemon->base, clock_now, daemon->settings->daemon.workers,
		       &loop_ops))
		return false;
	daemon->mover = mover_new(daemon->loop.workers);
	daemon->devices = devices_new(&daemon->loop, on_device_change, daemon);
	daemon->recovery = recovery_new(daemon);
	daemon->report = report_new();
	return daemon->mover && daemon->devices && daemon->recovery && daemon->report;
}

struct daemon *daemon_start(struct event_base *base, const struct settings *settings)
{
	struct daemon *daemon = calloc(1, sizeof(*daemon));

	if (!daemon) {
		log_error("cannot start: %m");
		return NULL;
	}
	daemon->base = base;
	daemon->settings = settings;
	if (!start_machinery(daemon)) {
		log_error("cannot start: %m");
	} else if (security_configure(daemon, settings) && start_engine(daemon) &&
		   clients_start(daemon) && transports_start(daemon)) {
		daemon->started_at = daemon_now(daemon);
		return daemon;
	}
	daemon_stop(daemon);
	return NULL;
}

int daemon_reload(struct daemon *daemon, const struct settings *settings)
{
	if (!security_configure(daemon, settings))
		return -1;
	daemon->settings = settings;
	daemon->engine.config = engine_config_from(settings);
	native_review(daemon);
	return 0;
}

uint32_t count_handshakes(const uint32_t states[HS_GONE + 1])
{
	uint32_t count = 0;

	for (enum hs_state state = HS_REQUESTING; state < HS_READY; state++)
		count += states[state];
	return count;
}

void daemon_status(const struct daemon *daemon, char *text, size_t size)
{
	snprintf(text, size, "%u connections, %u handshakes, %u clients, %u peers",
		 daemon->engine.states[HS_READY], count_handshakes(daemon->engine.states),
		 daemon->clients->count, daemon->engine.peer_count);
}

static void say_goodbye(struct daemon *daemon)
{
	engine_run(&daemon->engine);
	for (int i = 0; i < GOODBYE_COPIES; i++) {
		engine_goodbye(&daemon->engine);
		transports_flush(daemon);
	}
	clients_flush(daemon->clients);
}

void daemon_stop(struct daemon *daemon)
{
	if (daemon->started_at)
		say_goodbye(daemon);
	loop_stop(&daemon->loop);
	clients_abandon(daemon->clients);
	recovery_free(daemon->recovery);
	engine_destroy(&daemon->engine);
	transports_stop(daemon);
	security_stop(daemon);
	if (daemon->devices)
		devices_free(daemon->devices);
	loop_destroy(&daemon->loop);
	if (daemon->mover)
		mover_free(daemon->mover);
	clients_free(daemon->clients);
	report_free(daemon->report);
	free(daemon);
}
