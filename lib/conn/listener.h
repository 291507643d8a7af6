/* SPDX-License-Identifier: BSD-2-Clause */
/* What the library's other parts need of a listener. All calls need the context's lock. */
#ifndef LIB_CONN_LISTENER_H
#define LIB_CONN_LISTENER_H

#include "lib/conn/conn.h"

/* What takes a listener's connections in place of the application. */
struct listener_owner {
	/* Fails to have a request refused. */
	int (*admit)(struct listener_owner *owner, struct qplink_conn *conn, struct fault *fault);
	/* The connection is ready, and the owner's from now on. */
	void (*take)(struct listener_owner *owner, struct qplink_conn *conn);
};

/* The whole of qplink_listen(), under the lock. @owner may be NULL. */
int listener_open(struct qplink_context *context, const char *service,
		  const struct qplink_listen_options *options, struct listener_owner *owner,
		  enum call_style style, struct qplink_listener **result);

/*
 * Returns the connection that a REQUEST stands for, which nobody holds yet; or refuses it and
 * returns NULL.
 */
struct qplink_conn *request_new(struct qplink_context *context, const struct ipc_msg *msg);

/* The application takes the connection, and owns it from now on. */
void listener_hand_over(struct qplink_conn *conn);

/* The connection is being closed before anybody has taken it. */
void listener_remove(struct qplink_conn *conn);

#endif
