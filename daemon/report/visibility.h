/* SPDX-License-Identifier: BSD-2-Clause */
/* Whose listeners, connections and events a client is shown. */
#ifndef DAEMON_REPORT_VISIBILITY_H
#define DAEMON_REPORT_VISIBILITY_H

#include "daemon/client/client.h"

/*
 * True for the client's own user, and for any if it is root, in security.admin_group, or may
 * operate.
 */
bool client_may_see(struct client *client, uint32_t uid);

/* Whether it may drain the host, and end anyone's connections. */
bool client_may_operate(struct client *client);

#endif
