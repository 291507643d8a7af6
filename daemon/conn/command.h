/* SPDX-License-Identifier: BSD-2-Clause */
/* Passes each command of a client to the endpoint, listener or recovery that it concerns. */
#ifndef DAEMON_CONN_COMMAND_H
#define DAEMON_CONN_COMMAND_H

#include "daemon/conn/manager.h"

/* Ignores the operations that it does not know. An error means that the client must be dropped. */
int manager_command(struct conn_manager *manager, struct client *client, const struct ipc_msg *msg,
		    struct fault *fault);

/* Closes the client's connections and listeners. With reason NONE, the peers are told nothing. */
void manager_client_left(struct client *client, enum qplink_reason reason);

#endif
