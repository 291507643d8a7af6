/* SPDX-License-Identifier: BSD-2-Clause */
/* One daemon after another: the greeting, what it sends, its loss and its return. */
#ifndef LIB_IPC_SESSION_H
#define LIB_IPC_SESSION_H

#include "lib/context.h"

/* Connects for the first time, and waits for the daemon's greeting. */
int session_open(struct qplink_context *context, uint32_t timeout_ms);

/* Handles all that the daemon has sent. */
void session_receive(struct qplink_context *context);

void session_reconnect(struct qplink_context *context);

/* Closes the socket, and tells every handle that the daemon has gone. */
void session_end(struct qplink_context *context);

/* The daemon's ENDED as a fault. */
void fault_from_end(struct fault *fault, const struct ipc_end *end);

#endif
