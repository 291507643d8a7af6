/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connect with QPLINK_CONN_WAIT pauses where another would fail, and then asks again with the
 * same QP. The daemons keep nothing meanwhile. All calls need the context's lock.
 */
#ifndef LIB_CONN_WAITING_H
#define LIB_CONN_WAITING_H

#include "lib/conn/conn.h"

/*
 * The daemon has ended the attempt. Returns true if the connection has paused instead of failing.
 */
bool waiting_pause(struct qplink_conn *conn, const struct fault *fault);

/* A paused connection's timer has expired. */
void waiting_expire(struct qplink_conn *conn);

/* The connection is leaving CONN_PAUSED. */
void waiting_end(struct qplink_conn *conn);

/* Some peer has a listener for this service now, so those that wait for one ask at once. */
void waiting_service_up(struct qplink_context *context, struct bytes service);

#endif
