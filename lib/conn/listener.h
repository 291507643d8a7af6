/* SPDX-License-Identifier: BSD-2-Clause */
/* What a connection tells the listener that owns it. All calls need the context's lock. */
#ifndef LIB_CONN_LISTENER_H
#define LIB_CONN_LISTENER_H

#include "lib/conn/conn.h"

/* These two concern only a listener that accepts by itself. */
void listener_accept_with_qp(struct qplink_conn *conn);
void listener_conn_ready(struct qplink_conn *conn);

/* The application takes the connection, and owns it from now on. */
void listener_hand_over(struct qplink_conn *conn);

/* The connection is being closed before anybody has taken it. */
void listener_remove(struct qplink_conn *conn);

#endif
