/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a context's connections by their QP and by their key. All calls need the context's lock. */
#ifndef LIB_CONN_INDEX_H
#define LIB_CONN_INDEX_H

#include "lib/conn/conn.h"

/* If memory is short, qplink_find_conn() merely does not find it. */
void index_add_qp(struct qplink_conn *conn);
void index_remove_qp(struct qplink_conn *conn);

/*
 * Lets the connection have the key in its label, if any. Fails with CROSSED if another has it,
 * unless that is a call which this request has crossed and wins against.
 */
int index_claim_key(struct qplink_conn *conn, struct fault *fault);

/* Call it before a connection becomes ready. One that gave way to a request takes its key back. */
int index_confirm_key(struct qplink_conn *conn, struct fault *fault);

void index_release_key(struct qplink_conn *conn);

#endif
