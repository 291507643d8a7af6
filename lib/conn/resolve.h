/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding the path to a host. Connections to one host share a lookup, and for a while its answer.
 */
#ifndef LIB_CONN_RESOLVE_H
#define LIB_CONN_RESOLVE_H

#include "lib/context.h"

/* Makes the next resolves ask the daemon again. */
void lookups_forget(struct qplink_context *context);

/* For a connection that is resolving. */
void lookup_leave(struct qplink_conn *conn);
void lookup_overdue(const struct qplink_conn *conn, struct fault *fault);

#endif
