/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A loan is a verbs descriptor that a client has passed, so that the daemon can move its QPs. The
 * client owns its loans. A move holds its own reference to the descriptor, and so may outlast one.
 */
#ifndef DAEMON_CLIENT_LOAN_H
#define DAEMON_CLIENT_LOAN_H

#include "daemon/client/client.h"
#include "daemon/rdma/mover/mover.h"

/* Acts on VERBS_ADD. Takes over *@fd, leaving -1, unless it fails; then drop the client. */
int loan_add(struct client *client, const struct ipc_msg *msg, int *fd, struct fault *fault);

/* Acts on VERBS_DROP. */
void loan_drop(struct client *client, uint64_t handle);

/* Drops the client's loans on one device or, with NULL, on all. */
void loans_drop(struct client *client, const struct device *device);

/* Returns the descriptor that was lent under @handle for use on @device, or NULL with a fault. */
struct verbs_file *loan_find_file(struct client *client, uint64_t handle,
				  const struct device *device, struct fault *fault);

/* The same as loan_add(), for the netlink socket of a client in another network namespace. */
int loan_add_routes(struct client *client, int *fd, struct fault *fault);

/* Has the peers told of that namespace's GIDs, if @op leads to a connection. */
void loan_use_routes(struct client *client, enum ipc_op op);
void loan_drop_routes(struct client *client, bool tells_peers);

#endif
