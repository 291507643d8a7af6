// SPDX-License-Identifier: BSD-2-Clause
/* qplink serve: accepts every request for a service, on whichever devices the host has. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <utlist.h>

#include "lib/cli/conn.h"
#include "lib/cli/loop.h"
#include "lib/cli/output.h"
#include "lib/cli/responder.h"
#include "lib/cli/text.h"

#define EVENT_BATCH 256 /* then the data gets its turn */

static struct {
	int64_t rd_in, rd_out, udapl, cm, quiet, warm, shared;
} asked = { .rd_in = OPTION_UNSET, .rd_out = OPTION_UNSET };

struct device {
	char name[QPLINK_DEVICE_MAX + 1];
	struct ibv_pd *pd;
	struct responder responder;
	bool retired; /* it goes once its last connection has ended */
	struct device *next;
};

struct server {
	struct qplink_context *context;
	struct qplink_listener *listener;
	struct qplink_conn_options options;
	struct device *devices;
	char problem[QPLINK_MESSAGE_MAX + 1]; /* why a device could not be opened */
	unsigned int lingering;		      /* closed connections whose RELEASED event is due */
	unsigned int handshakes;	      /* requests that are neither ready nor have failed */
	bool failed;
};

static struct device *find_device(const struct server *server, const char *name)
{
	struct device *device;

	LL_FOREACH(server->devices, device)
		if (!device->retired && strcmp(device->name, name) == 0)
			break;
	return device;
}

/* Gives 0, for the default, if no port is active. */
static uint8_t first_active_port(struct ibv_context *verbs)
{
	struct ibv_port_attr port;

	for (uint8_t number = 1; number && !ibv_query_port(verbs, number, &port); number++)
		if (port.state == IBV_PORT_ACTIVE)
			return number;
	return 0;
}

/* After a failure the device is served all the same, with QPs that are made on request. */
static void warm_up(struct server *server, struct device *device)
{
	if (queues_warm(&device->responder.queues, server->context, (uint32_t)asked.warm,
			first_active_port(device->pd->context)))
		output_last_failure();
}

static struct device *get_device(struct server *server, const char *name)
{
	struct device *device = find_device(server, name);

	if (device)
		return device;
	device = allocated(calloc(1, sizeof(*device)));
	snprintf(device->name, sizeof(device->name), "%s", name);
	if (qplink_hold_device(server->context, name, &device->pd)) {
		snprintf(server->problem, sizeof(server->problem), "%s", qplink_last_message());
	} else if (!responder_open(&device->responder, device->pd)) {
		snprintf(server->problem, sizeof(server->problem), "%s",
			 device->responder.queues.problem);
		qplink_release_device(server->context, device->pd);
	} else {
		if (asked.warm)
			warm_up(server, device);
		LL_APPEND(server->devices, device);
		return device;
	}
	free(device);
	return NULL;
}

/* So that the first caller does not wait for this. A failure counts only when a request comes. */
static void open_devices(struct server *server)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	if (!list)
		return;
	for (struct ibv_device **at = list; *at; at++)
		get_device(server, ibv_get_device_name(*at));
	ibv_free_device_list(list);
}

/* Whether QPs were to be made ahead, and that has failed on every device. */
static bool has_only_cold_devices(const struct server *server)
{
	const struct device *device;

	LL_FOREACH(server->devices, device)
		if (device->responder.queues.pool)
			return false;
	return asked.warm && server->devices;
}

/* The library ends the device's connections itself, with the reason that both hosts should get. */
static void retire_device(struct device *device)
{
	if (device)
		device->retired = true;
}

static void close_device(struct server *server, struct device *device)
{
	struct session *session, *next;

	DL_FOREACH_SAFE(device->responder.sessions, session, next) {
		conn_finish(session->conn);
		session_close(session);
	}
	responder_close(&device->responder);
	qplink_release_device(server->context, device->pd);
	LL_DELETE(server->devices, device);
	free(device);
}

/* Tells both hosts. The connection's FAILED event follows, as with any other end. */
static void abort_with_last_error(struct qplink_conn *conn)
{
	char cause[QPLINK_MESSAGE_MAX + 1];

	snprintf(cause, sizeof(cause), "%s", qplink_last_message());
	qplink_abort(conn, cause);
}

static void accept_request(struct server *server, struct qplink_conn *conn)
{
	struct qplink_conn *member;

	for_each_member(conn, member) {
		if (session_attach(qplink_conn_user(member))) {
			qplink_abort(conn, "cannot register a buffer; check 'ulimit -l'");
			return;
		}
	}
	if (qplink_accept_start(conn, &server->options))
		abort_with_last_error(conn);
}

/* Gives one QP's handle its session and its QP. After a failure it has ended. */
static bool give_qp(struct server *server, struct qplink_conn *conn, bool waits)
{
	const struct qplink_info info = conn_info(conn);
	const enum ibv_qp_type type = info.qp_type == IBV_QPT_UD ? IBV_QPT_UD : 0;
	struct device *device = get_device(server, info.device);

	if (!device || !session_open(&device->responder, conn))
		qplink_abort(conn, device ? "out of memory" : server->problem);
	else if ((waits ? queues_create_qp_now : queues_create_qp)(&device->responder.queues, conn,
								   type))
		abort_with_last_error(conn);
	else
		return true;
	return false;
}

static void take_request(struct server *server, struct qplink_conn *conn)
{
	const bool is_alone = !server->handshakes++ && qplink_member(conn, 0) == conn;
	struct qplink_conn *member;

	for_each_member(conn, member) {
		if (!give_qp(server, member, is_alone))
			return;
		((struct session *)qplink_conn_user(member))->has_own_events = member == conn;
	}
	if (is_alone)
		accept_request(server, conn);
}

static void take_ready(struct qplink_conn *conn)
{
	struct qplink_conn *member;

	for_each_member(conn, member) {
		struct session *session = qplink_conn_user(member);

		/* A QP that is joining has its own events. */
		if (!session || (session->has_own_events && member != conn))
			continue;
		session->ready = true;
		if (!asked.quiet)
			conn_report(member);
	}
}

static void report_end(const char *name, const struct qplink_event *event)
{
	struct qplink_info info = conn_info(event->conn);
	const char *reason = qplink_reason_name(event->reason);

	output_event(name,
		     FIELDS(field_text("reason", reason), field_text("message", event->message),
			    field_text("peer", info.peer), field_number("qpn", info.qpn),
			    field_number("peer_qpn", info.peer_qpn)),
		     "%s, peer QP %u: %s (%s)", name, info.peer_qpn, event->message, reason);
}

static void close_sessions(struct session *sessions)
{
	struct session *session, *next;

	LL_FOREACH_SAFE2(sessions, session, next, next_in_group)
		session_close(session);
}

static void take_end(struct server *server, const struct qplink_event *event)
{
	struct session *sessions = NULL, *session;
	struct qplink_conn *member;

	if (event->type == QPLINK_EVENT_FAILED)
		report_end("failed", event);
	else if (!asked.quiet)
		report_end("disconnected", event);
	for_each_member(event->conn, member) {
		session = qplink_conn_user(member);
		if (session)
			LL_PREPEND2(sessions, session, next_in_group);
	}
	qplink_conn_set_user(event->conn, sessions);
	if (qplink_conn_close(event->conn) != -EINPROGRESS) {
		close_sessions(sessions);
		return;
	}
	LL_FOREACH2(sessions, session, next_in_group)
		session_detach(session); /* only a session's QP uses what is ours */
	server->lingering++;
}

static void take_event(struct server *server, const struct qplink_event *event)
{
	switch (event->type) {
	case QPLINK_EVENT_REQUEST:
		take_request(server, event->conn);
		break;
	case QPLINK_EVENT_QP_CREATED:
		accept_request(server, event->conn);
		break;
	case QPLINK_EVENT_READY:
		server->handshakes--;
		take_ready(event->conn);
		break;
	case QPLINK_EVENT_FAILED:
		server->handshakes--;
		take_end(server, event);
		break;
	case QPLINK_EVENT_DISCONNECTED:
	case QPLINK_EVENT_QP_LOST:
		take_end(server, event);
		break;
	case QPLINK_EVENT_PATH_DOWN:
	case QPLINK_EVENT_PATH_UP:
		if (!asked.quiet)
			conn_report_path(event);
		break;
	case QPLINK_EVENT_RELEASED:
		close_sessions(event->user);
		server->lingering--;
		break;
	case QPLINK_EVENT_LISTEN_FAILED:
		output_failure("failed", event->reason, "%s", event->message);
		server->failed = true;
		break;
	case QPLINK_EVENT_DEVICE_ADDED:
		get_device(server, event->device);
		break;
	case QPLINK_EVENT_DEVICE_REMOVED:
		retire_device(find_device(server, event->device));
		break;
	default:
		break;
	}
}

static void take_turn(struct server *server)
{
	struct qplink_event event = { .size = sizeof(event) };
	struct device *device, *next;

	for (int i = 0; i < EVENT_BATCH && qplink_get_event(server->context, &event, 0) == 0; i++)
		take_event(server, &event);
	LL_FOREACH_SAFE(server->devices, device, next) {
		if (!responder_run(&device->responder))
			retire_device(device);
		if (device->retired && !device->responder.sessions)
			close_device(server, device);
	}
}

static int start_listening(struct server *server, const char *service)
{
	const struct qplink_listen_options options = {
		.size = sizeof(options),
		.flags = (asked.udapl ? QPLINK_LISTEN_UDAPL : 0) |
			 (asked.cm ? QPLINK_LISTEN_CM : 0) |
			 (asked.shared ? QPLINK_LISTEN_SHARED : 0),
		.max_qps = QPLINK_GROUP_MAX,
	};

	if (qplink_listen(server->context, service, &options, &server->listener))
		return output_last_failure();
	service = qplink_listener_service(server->listener);
	output_event("listening",
		     FIELDS(field_text("service", service), field_flag("udapl", asked.udapl)),
		     "listening for '%s'; stop with Ctrl-C", service);
	return 0;
}

static bool has_sessions(const struct server *server)
{
	const struct device *device;

	LL_FOREACH(server->devices, device)
		if (device->responder.sessions)
			return true;
	return false;
}

/* Leaves new callers to the service's other servers, and gives its own a while to finish. */
static void drain(struct server *server)
{
	const int64_t deadline = clock_after_ms(FINISH_TIMEOUT_MS);

	qplink_listener_stop(server->listener);
	while (has_sessions(server) && loop_wait(deadline) == WAKE_READY)
		take_turn(server);
}

/* A group is ended whole, or its caller would hear of its QPs one by one. */
static void end_groups(const struct server *server)
{
	const struct session *session;
	const struct device *device;

	LL_FOREACH(server->devices, device)
		DL_FOREACH(device->responder.sessions, session)
			if (session->conn && conn_info(session->conn).group)
				qplink_disconnect(conn_info(session->conn).group);
}

static void shut_down(struct server *server)
{
	struct qplink_event event = { .size = sizeof(event) };

	qplink_listener_close(server->listener);
	while (server->lingering &&
	       qplink_get_event(server->context, &event, FINISH_TIMEOUT_MS) == 0)
		take_event(server, &event);
	end_groups(server);
	while (server->devices)
		close_device(server, server->devices);
	qplink_close(server->context);
}

static int serve(const struct command *command, char **operands)
{
	struct server server = { .options = conn_options(asked.rd_in, asked.rd_out) };

	if (check_service(command, operands[0]))
		return EXIT_USAGE;
	server.context = loop_open(0, 0);
	if (!server.context)
		return EXIT_FAILURE;
	loop_let_signals_kill(asked.warm);
	open_devices(&server);
	loop_let_signals_kill(false);
	server.failed = has_only_cold_devices(&server) || start_listening(&server, operands[0]);
	while (!server.failed && loop_wait(NEVER) != WAKE_SIGNAL)
		take_turn(&server);
	if (asked.shared && !server.failed)
		drain(&server);

	shut_down(&server);
	return server.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct command_option serve_options[] = {
	RD_IN_OPTION(&asked.rd_in, "the caller's rd_out"),
	RD_OUT_OPTION(&asked.rd_out, "the caller's rd_in"),
	WARM_OPTION(&asked.warm, "on each device"),
	{ "shared", OPTION_FLAG, &asked.shared,
	  .help = "split the callers with your other shared servers" },
	{ "udapl", OPTION_FLAG, &asked.udapl,
	  .help = "take uDAPL callers too; SERVICE is then a number" },
	{ "cm", OPTION_FLAG, &asked.cm,
	  .help = "take librdmacm callers too; SERVICE is then a port" },
	{ "quiet", OPTION_FLAG, &asked.quiet, .help = "report failures only, not each connection" },
	{ NULL },
};

const struct command serve_command = {
	.name = "serve",
	.operands = "SERVICE",
	.operands_min = 1,
	.operands_max = 1,
	.summary = "Accept connections, and answer ping and bench",
	.details =
		"Accepts every request for SERVICE, from any number of clients, until SIGINT or\n"
		"SIGTERM. Use --quiet when you measure with bench.",
	.options = serve_options,
	.json = true,
	.run = serve,
};
