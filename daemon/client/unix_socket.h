/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's socket in the file system. */
#ifndef DAEMON_CLIENT_UNIX_SOCKET_H
#define DAEMON_CLIENT_UNIX_SOCKET_H

#include "daemon/base/acceptor.h"

struct unix_socket;

/* Replaces a dead daemon's socket, but never a living one's. Returns NULL after logging why. */
struct unix_socket *unix_socket_open(struct loop *loop, const char *path, accept_fn *accepted,
				     void *arg);

/* Also removes the socket from the file system. Accepts NULL. */
void unix_socket_close(struct unix_socket *socket);

#endif
