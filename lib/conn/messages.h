/* SPDX-License-Identifier: BSD-2-Clause */
/* The operations of a connection's handle that concern the daemon; see struct handle_ops. */
#ifndef LIB_CONN_MESSAGES_H
#define LIB_CONN_MESSAGES_H

#include "lib/conn/conn.h"

void conn_receive(struct handle *handle, const struct ipc_msg *msg);
void conn_daemon_lost(struct handle *handle);
void conn_daemon_connected(struct handle *handle);

/* The daemon is done with the QP, or has gone. */
void conn_take_qp_back(struct handle *handle);

static inline bool qp_is_with_daemon(const struct qplink_conn *conn)
{
	return conn->qp && conn->qp->job == QP_WITH_DAEMON;
}

#endif
