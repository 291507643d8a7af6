/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the path to a host. Connections to one host share a lookup, and for a while its answer. */
#ifndef LIB_CONN_RESOLVE_H
#define LIB_CONN_RESOLVE_H

#include "lib/base/context.h"

/* Makes the next resolves ask the daemon again. */
void lookups_forget(struct qplink_context *context);

/* These two are for a connection that is waiting for a lookup. */
void lookup_leave(struct qplink_conn *conn);
void lookup_explain_timeout(const struct qplink_conn *conn, struct fault *fault);

/*
 * Does the work of qplink_resolve_start() for a new connection, which the caller closes on failure.
 */
int resolve_begin(struct qplink_conn *conn, const char *host,
		  const struct qplink_resolve_options *options);

#endif
