/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection's control messages, and its end in order. All calls need the context's lock. */
#ifndef LIB_CONN_CONTROL_H
#define LIB_CONN_CONTROL_H

#include "lib/conn/conn.h"

/* Takes in a frame from the peer's library. */
void control_receive(struct qplink_conn *conn, struct bytes frame);

/* Posts the events for what has come while the connection had a driver. */
void control_post_missed(struct qplink_conn *conn);

uint32_t control_unconfirmed(const struct qplink_conn *conn);

/* The connection has ended, so nothing more is sent. What has come can still be taken. */
void control_stop(struct qplink_conn *conn);
void control_free(struct qplink_conn *conn);

#endif
