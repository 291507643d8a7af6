// SPDX-License-Identifier: BSD-2-Clause
/* Passes each command of a client to the endpoint, listener or recovery that it concerns. */
#include "daemon/conn/command.h"

#include "daemon/conn/address_race.h"
#include "daemon/conn/recovery.h"
#include "daemon/conn/service.h"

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
