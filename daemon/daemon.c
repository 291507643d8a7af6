// SPDX-License-Identifier: BSD-2-Clause
/* Starts and stops the daemon's parts, and passes the upward calls of each to the others. */
#include "daemon/daemon.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/identity.h"
#include "daemon/client/loan.h"
#include "daemon/conn/command.h"
#include "daemon/conn/service.h"
#include "daemon/report/doctor/doctor.h"
#include "daemon/report/query.h"
#include "daemon/report/watch.h"
#include "daemon/transport/cm/cm.h"
#include "daemon/transport/udapl/scm.h"

/* A goodbye gets no answer, and a datagram may be lost. */
#define GOODBYE_COPIES 3

/* Fewer connections than this take only a few MiB. */
#define TRIM_ABOVE 4096

/* Each part uses only those above it here. */
struct daemon {
	struct settings settings; /* every part points to it, so a reload overwrites it in place */
	struct loop loop;
	struct devices *devices;
	struct mover *mover;
	struct security security;
	struct quotas quotas;
	struct transports transports;
	struct native native;
	struct scm scm;
	struct ucm ucm;
	struct cm cm;
	struct clients clients;
	struct conn_manager manager;
	struct report report;

	struct engine_ops engine_ops;
	uint32_t peak; /* the most connections since memory was last returned; 0 if too few */
};

/*
 * The allocator keeps what is freed in the middle of its heap. So it is asked to give that back
 * each time that the connections have fallen to a quarter, after a peak that is worth the trouble.
 */
static void return_memory(struct daemon *daemon)
{
	uint32_t count = 0;

	for (enum hs_state state = HS_REQUESTING; state < HS_GONE; state++)
		count += daemon->manager.engine.states[state];
	if (count >= TRIM_ABOVE)
		daemon->peak = MAX(daemon->peak, count);
	if (daemon->peak && count <= daemon->peak / 4) {
#ifdef __GLIBC__ /* musl needs no asking */
		malloc_trim(0);
#endif
		daemon->peak = count;
	}
}

static usec_t run_engine(struct loop *loop)
{
	struct daemon *daemon = container_of(loop, struct daemon, loop);
	const usec_t next = engine_run(&daemon->manager.engine);

	return_memory(daemon);
	return next;
}

static void flush_output(struct loop *loop)
{
	struct daemon *daemon = container_of(loop, struct daemon, loop);

	transports_flush(&daemon->transports);
	clients_flush(&daemon->clients);
}

static const struct loop_ops loop_ops = { .run = run_engine, .flush = flush_output };

static void on_device_change(void *arg, struct device *device, enum device_change change)
{
	static const enum ipc_device_change changes[] = {
		[DEVICE_ADDED] = IPC_DEVICE_ADDED,
		[DEVICE_CHANGED] = IPC_DEVICE_CHANGED,
		[DEVICE_REMOVED] = IPC_DEVICE_REMOVED,
		[DEVICE_FAILED_OVER] = IPC_DEVICE_FAILOVER,
	};
	struct ipc_msg notice = { .op = IPC_DEVICE, .device.change = changes[change] };
	struct daemon *daemon = arg;
	struct client *client;

	loop_wake(&daemon->loop);
	daemon->manager.engine.self.hardware = devices_hardware(daemon->devices);
	report_device(&daemon->report, device, change);
	memcpy(notice.device.name, device->name, sizeof(notice.device.name));
	if (change == DEVICE_CHANGED)
		manager_device_changed(&daemon->manager, device);
	DL_FOREACH(daemon->clients.all, client) {
		if (change == DEVICE_REMOVED) {
			endpoints_close(client, device, QPLINK_REASON_DEVICE_REMOVED);
			loans_drop(client, device);
		}
		if (client->greeted)
			client_send(client, &notice);
	}
	if (change != DEVICE_FAILED_OVER)
		transports_device_changed(&daemon->transports, device, change);
}

/* The routes or the settings have changed, and so perhaps the way to a peer. */
static void on_routes_changed(void *arg)
{
	const struct ipc_msg notice = { .op = IPC_DEVICE, .device.change = IPC_DEVICE_ROUTES };
	struct daemon *daemon = arg;
	struct client *client;

	DL_FOREACH(daemon->clients.all, client) {
		if (client->keeps_answers)
			client_send(client, &notice);
		client->keeps_answers = false;
	}
	native_recheck_peers(&daemon->native);
}

static void on_peer_refused(struct security *security, const char *service,
			    const struct address *peer, const struct fault *fault)
{
	struct daemon *daemon = container_of(security, struct daemon, security);
	const struct refusal refusal = { "admit", NULL, service, peer };

	daemon->report.observer.refused(&daemon->report.observer, &refusal, fault);
}

static struct daemon *daemon_of_client(const struct client *client)
{
	return container_of(client->clients, struct daemon, clients);
}

static int on_client_message(struct client *client, const struct ipc_msg *msg, struct fault *fault)
{
	struct daemon *daemon = daemon_of_client(client);

	if (msg->op == IPC_QUERY)
		query_answer(&daemon->report, client, msg);
	else if (msg->op == IPC_CLOSE)
		query_close(&daemon->report, client, &msg->handle);
	return manager_command(&daemon->manager, client, msg, fault);
}

static void on_client_drained(struct client *client)
{
	endpoints_send_path_states(client);
	listeners_resume(client);
	watch_resume(&daemon_of_client(client)->report, client);
}

static void on_client_left(struct client *client, enum qplink_reason reason)
{
	query_close(&daemon_of_client(client)->report, client, NULL);
	manager_client_left(client, reason);
}

static void on_namespaces_changed(struct clients *clients)
{
	native_recheck_peers(&container_of(clients, struct daemon, clients)->native);
}

static const struct client_ops client_ops = {
	.namespaces_changed = on_namespaces_changed,
	.dispatch = on_client_message,
	.drained = on_client_drained,
	.left = on_client_left,
};

static struct daemon *daemon_of_peer(const struct peer *peer)
{
	return container_of(manager_of(peer), struct daemon, manager);
}

static void on_greet(struct peer *peer, const struct address *address)
{
	native_greet_at(&daemon_of_peer(peer)->native, peer, address);
}

static void on_path_changed(struct peer_path *path, enum qplink_path_state before)
{
	ud_follow_paths(path->peer);
	manager_path_changed(path, before);
}

static void on_probe(struct peer_link *link, const struct msg *msg)
{
	doctor_probed(&daemon_of_peer(link->peer)->report, link, msg);
}

/* Gives each part the others that it uses. Nothing is started, so this cannot fail. */
static void join_parts(struct daemon *daemon)
{
	const struct settings *settings = &daemon->settings;

	daemon->security = (struct security){ .settings = settings, .refused = on_peer_refused };
	daemon->quotas = (struct quotas){ .settings = settings };
	daemon->transports = (struct transports){
		.loop = &daemon->loop,
		.settings = settings,
		.engine = &daemon->manager.engine,
		.devices = daemon->devices,
		.security = &daemon->security,
		.quotas = &daemon->quotas,
		.streams = { .loop = &daemon->loop, .settings = settings },
	};
	daemon->clients = (struct clients){
		.loop = &daemon->loop,
		.settings = settings,
		.quotas = &daemon->quotas,
		.devices = daemon->devices,
		.mover = daemon->mover,
		.namespaces = &daemon->transports.namespaces,
		.ops = &client_ops,
	};
	daemon->manager = (struct conn_manager){
		.loop = &daemon->loop,
		.settings = settings,
		.quotas = &daemon->quotas,
		.clients = &daemon->clients,
		.transports = &daemon->transports,
		.observer = &daemon->report.observer,
	};
	report_init(&daemon->report, &daemon->manager, &daemon->native, &daemon->ucm);
	daemon->engine_ops = (struct engine_ops){
		.send = transport_send,
		.greet = on_greet,
		.hang_up = native_hang_up,
		.peer_freed = transport_peer_freed,
		.conn_freed = transport_conn_freed,
		.probe = on_probe,
		.path_standing = ud_path_standing,
		.send_check = ud_send_check,
		.path_changed = on_path_changed,
	};
	manager_fill_engine_ops(&daemon->engine_ops);
}

static bool load_keys(struct daemon *daemon, const struct settings *settings)
{
	struct fault fault;

	if (!security_load_keys(&daemon->security, settings->security.key_file, &fault))
		return true;
	log_error("%s", fault.text);
	return false;
}

/* Returns false after logging why. */
static bool start_parts(struct daemon *daemon, struct event_base *base)
{
	const struct settings *settings = &daemon->settings;
	struct hello self;

	if (loop_init(&daemon->loop, base, clock_now, settings->daemon.workers, &loop_ops)) {
		daemon->mover = mover_new(daemon->loop.workers);
		daemon->devices = devices_new(&daemon->loop, on_device_change, daemon);
	}
	if (!daemon->mover || !daemon->devices) {
		log_error("cannot start: %m");
		return false;
	}
	join_parts(daemon);
	if (!load_keys(daemon, settings) || !identity_of_daemon(&self, settings->network.port))
		return false;
	self.hardware = devices_hardware(daemon->devices);
	manager_start(&daemon->manager, &daemon->engine_ops, &self);
	if (!clients_start(&daemon->clients) || !native_start(&daemon->native, &daemon->transports))
		return false;
	devices_watch_routes(daemon->devices, on_routes_changed);
	scm_start(&daemon->scm, &daemon->transports);
	ucm_start(&daemon->ucm, &daemon->transports);
	cm_start(&daemon->cm, &daemon->transports);
	return true;
}

/* Also frees a daemon whose start has failed at any step. */
static void daemon_free(struct daemon *daemon)
{
	loop_stop(&daemon->loop);
	clients_stop(&daemon->clients);
	manager_destroy(&daemon->manager);
	transports_stop(&daemon->transports);
	security_destroy(&daemon->security);
	devices_free(daemon->devices);
	/* The workers' last jobs still use the mover, the clients and the quotas. */
	loop_destroy(&daemon->loop);
	if (daemon->mover)
		mover_free(daemon->mover);
	clients_destroy(&daemon->clients);
	quotas_destroy(&daemon->quotas);
	report_destroy(&daemon->report);
	free(daemon);
}

struct daemon *daemon_start(struct event_base *base, const struct settings *settings)
{
	struct daemon *daemon = calloc(1, sizeof(*daemon));

	if (!daemon) {
		log_error("cannot start: %m");
		return NULL;
	}
	daemon->settings = *settings;
	if (start_parts(daemon, base))
		return daemon;
	daemon_free(daemon);
	return NULL;
}

bool daemon_reload(struct daemon *daemon, struct settings *settings)
{
	settings_keep_fixed(settings, &daemon->settings);
	if (!load_keys(daemon, settings))
		return false;
	settings_log_changes(&daemon->settings, settings);
	daemon->settings = *settings;
	manager_reload(&daemon->manager);
	on_routes_changed(daemon);
	return true;
}

void daemon_status(const struct daemon *daemon, char *text, size_t size)
{
	const struct engine *engine = &daemon->manager.engine;

	snprintf(text, size, "%u connections, %u handshakes, %u clients, %u peers",
		 engine->states[HS_READY], count_handshakes(engine->states), daemon->clients.count,
		 engine->peer_count);
}

void daemon_stop(struct daemon *daemon)
{
	engine_run(&daemon->manager.engine);
	for (int i = 0; i < GOODBYE_COPIES; i++) {
		engine_goodbye(&daemon->manager.engine);
		transports_flush(&daemon->transports);
	}
	clients_flush(&daemon->clients);
	daemon_free(daemon);
}
