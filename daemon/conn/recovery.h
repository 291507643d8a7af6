/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Picking up after a restart. The daemon stores nothing: libraries claim their connections, and
 * peers name theirs. One that a peer names and nobody has claimed is an orphan. It ends only
 * when its owner has come back without it, or is known to be gone: it may be in a debugger.
 * Nor can it know which listeners will return, so at first it refuses no caller for want of one.
 */
#ifndef DAEMON_CONN_RECOVERY_H
#define DAEMON_CONN_RECOVERY_H

#include "daemon/client/client.h"

/* NULL if memory ran out. recovery_free() takes NULL, and tells nobody anything. */
struct recovery *recovery_new(struct daemon *daemon);
void recovery_free(struct recovery *recovery);

uint32_t recovery_orphans(const struct recovery *recovery);

/* Whether to put off a request for a service that has no listener. If so, it will be recalled. */
bool recovery_put_off(struct recovery *recovery);
void recovery_listener_opened(struct recovery *recovery);

/* The client's commands. */
void recovery_claim(struct client *client, const struct ipc_msg *msg);
void recovery_registered(struct client *client);

/* The engine's calls. */
void orphan_found(struct conn *conn);
void orphan_ended(struct conn *conn);

#endif
