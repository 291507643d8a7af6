// SPDX-License-Identifier: BSD-2-Clause
/* Passes each command of a client to the connection, listener or recovery that it concerns. */
#include "daemon/conn/command.h"

#include "daemon/conn/address_race.h"
#include "daemon/conn/recovery.h"
#include "daemon/conn/service.h"
#include "proto/base/transport.h"

static void reject(struct endpoint *endpoint, struct bytes data)
{
	struct fault fault;

	endpoint->known_to_client = false;
	if (transport_check_data(endpoint->transport->id, DATA_OF_REJECT, data.size, &fault))
		engine_close(endpoint->holder.conn, QPLINK_REASON_REJECTED, fault.text,
			     (struct bytes){ 0 });
	else
		engine_close(endpoint->holder.conn, QPLINK_REASON_REJECTED, NULL, data);
}

/* A client may give only the reasons that concern its own side. */
static bool client_may_give(enum qplink_reason reason, bool is_request)
{
	if (reason == QPLINK_REASON_CROSSED || reason == QPLINK_REASON_NO_SERVICE)
		return is_request;
	return reason == QPLINK_REASON_QP_FAILED || reason == QPLINK_REASON_NO_RESOURCES ||
	       reason == QPLINK_REASON_DEVICE_REMOVED || reason == QPLINK_REASON_TIMED_OUT;
}

static void close_for_client(struct endpoint *endpoint, const struct ipc_end *end)
{
	const bool is_request = endpoint->holder.conn->hs.state == HS_DECIDING;
	enum qplink_reason reason = end->reason;
	char cause[QPLINK_MESSAGE_MAX + 1] = "";

	if (is_request && reason == QPLINK_REASON_NO_SERVICE && service_pass_on(endpoint->attempt))
		return;
	if (!client_may_give(reason, is_request))
		reason = is_request ? QPLINK_REASON_REJECTED : QPLINK_REASON_CLOSED;
	if (end->text.size)
		memcpy(cause, end->text.data, end->text.size);
	endpoint->known_to_client = false;
	engine_close(endpoint->holder.conn, reason, cause, (struct bytes){ 0 });
}

static void take_moved(const struct endpoint *endpoint, const struct ece *agreed)
{
	struct conn *conn = endpoint->holder.conn;

	if (conn->hs.state == HS_ACCEPTING)
		conn->offer.ece = *agreed;
	engine_moved(conn);
}

/*
 * The sender's library keeps each message until it is confirmed, so one that is dropped is only
 * late.
 */
static void send_control(const struct endpoint *endpoint, struct bytes data)
{
	const struct conn_manager *manager = endpoint->manager;
	struct conn *conn = endpoint->holder.conn;
	struct transport_peer *remote = transport_peer_of(conn->link->peer);

	if (remote && data.size <= QPLINK_DATA_MAX_UD &&
	    rate_admit(&remote->controls, manager->settings->limits.control_rate,
		       endpoint->client->uid, loop_now(manager->loop)))
		engine_send_control(conn, data);
	else
		manager->transports->security->counters[INCIDENT_CONTROL_DROPPED]++;
}

/* One for an unknown handle is ignored. */
static void endpoint_command(struct client *client, const struct ipc_msg *msg)
{
	struct endpoint *endpoint = endpoint_find(client, msg->handle);

	if (!endpoint)
		return;
	if (msg->op == IPC_CLOSE)
		close_for_client(endpoint, &msg->end);
	else if (msg->op == IPC_REJECT && endpoint->holder.conn->hs.state == HS_DECIDING)
		reject(endpoint, msg->data);
	else if (msg->op == IPC_MOVED && endpoint->drive != QPLINK_DRIVE_DAEMON)
		take_moved(endpoint, &msg->agreed);
	else if (msg->op == IPC_NOTIFY)
		engine_notify(endpoint->holder.conn);
	else if (msg->op == IPC_CONTROL)
		send_control(endpoint, msg->data);
}

static bool reuses_handle(const struct client *client, const struct ipc_msg *msg)
{
	if (msg->op != IPC_LISTEN && msg->op != IPC_CONNECT && msg->op != IPC_CLAIM)
		return false;
	return table_find(client->endpoints, by_handle, &msg->handle) ||
	       table_find(client->listeners, by_handle, &msg->handle);
}

int manager_command(struct conn_manager *manager, struct client *client, const struct ipc_msg *msg,
		    struct fault *fault)
{
	if (reuses_handle(client, msg))
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR, "a handle was used twice");

	switch (msg->op) {
	case IPC_RESOLVE:
		address_race_start(manager, client, msg);
		break;
	case IPC_LISTEN:
		listener_open(manager, client, msg);
		break;
	case IPC_CONNECT:
		endpoint_connect(manager, client, msg);
		break;
	case IPC_ACCEPT:
		endpoint_accept(client, msg);
		break;
	case IPC_CLOSE:
		listener_close(table_find(client->listeners, by_handle, &msg->handle));
		endpoint_command(client, msg);
		break;
	case IPC_REJECT:
	case IPC_MOVED:
	case IPC_NOTIFY:
	case IPC_CONTROL:
		endpoint_command(client, msg);
		break;
	case IPC_CLAIM:
		recovery_claim(manager, client, msg);
		break;
	case IPC_REGISTERED:
		recovery_registered(manager, client);
		break;
	default:
		break;
	}
	return 0;
}

void manager_client_left(struct client *client, enum qplink_reason reason)
{
	if (reason != QPLINK_REASON_NONE)
		listeners_pass_on_requests(client);
	endpoints_close(client, NULL, reason);
	listeners_close(client);
	address_races_close(client);
}
