// SPDX-License-Identifier: BSD-2-Clause
/* Reports the library's events, and keeps totals of them. */
#include "puppet.h"

static const char *const names[] = {
	[QPLINK_EVENT_RESOLVED] = "resolved",
	[QPLINK_EVENT_QP_CREATED] = "qp_created",
	[QPLINK_EVENT_REQUEST] = "request",
	[QPLINK_EVENT_MOVE] = "move",
	[QPLINK_EVENT_READY] = "ready",
	[QPLINK_EVENT_FAILED] = "failed",
	[QPLINK_EVENT_DISCONNECTED] = "disconnected",
	[QPLINK_EVENT_RELEASED] = "released",
	[QPLINK_EVENT_LISTENING] = "listening",
	[QPLINK_EVENT_LISTEN_FAILED] = "listen_failed",
	[QPLINK_EVENT_QUERY] = "query",
	[QPLINK_EVENT_DEVICE_ADDED] = "device_added",
	[QPLINK_EVENT_DEVICE_CHANGED] = "device_changed",
	[QPLINK_EVENT_DEVICE_REMOVED] = "device_removed",
	[QPLINK_EVENT_PATH_DOWN] = "path_down",
	[QPLINK_EVENT_PATH_UP] = "path_up",
	[QPLINK_EVENT_CONTROL] = "control",
	[QPLINK_EVENT_CONTROL_ROOM] = "control_room",
	[QPLINK_EVENT_PEER_FINISHED] = "peer_finished",
	[QPLINK_EVENT_QP_LOST] = "qp_lost",
	[QPLINK_EVENT_DEVICE_FAILOVER] = "device_failover",
};

static json_object *totals;

void count(const char *total)
{
	add_one(totals, total);
}

static void print_event(const struct qplink_event *event, const struct conn *conn)
{
	json_object *line =
		conn ? conn_line(conn, names[event->type]) : line_new(names[event->type]);
	const struct listener *listener =
		event->listener ? qplink_listener_user(event->listener) : NULL;

	/* A test must see the same line whether or not data has overtaken the event. */
	if (conn && conn->taken_from && event->type == QPLINK_EVENT_READY)
		listener = conn->taken_from;
	if (listener)
		put_number(line, "listener", listener->id);
	if (event->reason)
		put_text(line, "reason", qplink_reason_name(event->reason));
	if (event->message[0])
		put_text(line, "message", event->message);
	if (event->device[0])
		put_text(line, "device", event->device);
	line_print(line);
}

static void follow_script(struct conn *conn, const struct qplink_event *event)
{
	if (event->type == QPLINK_EVENT_REQUEST || event->type == QPLINK_EVENT_RESOLVED)
		script_start(conn);
	else if (event->type == QPLINK_EVENT_READY || event->type == QPLINK_EVENT_FAILED)
		script_settle(conn, event->reason);
}

static void handle(const struct qplink_event *event)
{
	struct conn *conn =
		event->conn || event->type == QPLINK_EVENT_RELEASED ? event->user : NULL;

	count(names[event->type]);
	if (event->reason)
		count(qplink_reason_name(event->reason));
	if (event->type == QPLINK_EVENT_REQUEST) {
		conn = conn_adopt(event->conn);
		conn->script = event->listener ? ((struct listener *)event->user)->script : NULL;
	} else if (event->type == QPLINK_EVENT_READY && event->listener) {
		conn = conn_adopt(event->conn);
		if (qplink_qp(event->conn))
			pool_adopt_qp(conn);
	} else if (conn && event->conn && conn->handle != event->conn) {
		conn = member_adopt(event->conn);
	}
	if (conn && (event->type == QPLINK_EVENT_READY || event->type == QPLINK_EVENT_DISCONNECTED))
		conn->ready = event->type == QPLINK_EVENT_READY;
	if (conn && conn->script)
		follow_script(conn, event);
	else
		print_event(event, conn);

	if (event->type == QPLINK_EVENT_RELEASED)
		conn_release(conn);
	if (conn && event->type == QPLINK_EVENT_DISCONNECTED)
		traffic_round_over(conn, false);
}

static void take_events(__attribute__((unused)) struct watch *watch)
{
	struct qplink_event event = { .size = sizeof(event) };

	while (!qplink_get_event(context, &event, 0))
		handle(&event);
}

static struct watch library = { .readable = take_events };

void events_start(void)
{
	totals = json_object_new_object();
	library.fd = qplink_fd(context);
	watch_start(&library);
}

/* While it is deaf, the puppet waits only on its CQs and makes no call to the library. */
COMMAND(deaf)
{
	(arg_number(call, "on", 1) ? watch_stop : watch_start)(&library);
	return 0;
}

COMMAND(totals)
{
	json_object_object_add(call->reply, "totals", json_object_get(totals));
	if (arg_number(call, "reset", 0)) {
		json_object_put(totals);
		totals = json_object_new_object();
	}
	return 0;
}
