/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Recovers the connections after a restart. The daemon stores nothing: libraries claim their
 * connections, and peers name theirs. One that a peer names and nobody has claimed is an orphan. It
 * ends only when its owner has come back without it, or is known to be gone: it may be in a
 * debugger. Nor can the daemon know which listeners will return, so at first it refuses no caller
 * for want of one.
 */
#ifndef DAEMON_CONN_RECOVERY_H
#define DAEMON_CONN_RECOVERY_H

#include "daemon/conn/manager.h"

void recovery_init(struct conn_manager *manager);

/* Forgets the orphans, without ending them. */
void recovery_destroy(struct conn_manager *manager);

/* Returns whether to defer a request that has no listener. If so, it will be asked for again. */
bool recovery_defer_request(struct conn_manager *manager);
void recovery_listener_opened(struct conn_manager *manager);

/* These act on the client's CLAIM and REGISTERED. */
void recovery_claim(struct conn_manager *manager, struct client *client, const struct ipc_msg *msg);
void recovery_registered(struct conn_manager *manager, struct client *client);

/* Serves orphan() of struct engine_ops. */
void recovery_orphan_found(struct conn *conn);

#endif
