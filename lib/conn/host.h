/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns a host, as the application writes it, into addresses. */
#ifndef LIB_CONN_HOST_H
#define LIB_CONN_HOST_H

#include "lib/base/context.h"

#define HOST_TEXT_MAX 263 /* a DNS name and a port */

struct host {
	char name[HOST_TEXT_MAX + 1]; /* without brackets and port */
	uint16_t port;
	uint8_t count; /* 0 until a name has been looked up */
	struct address addresses[IPC_ADDRESSES_MAX];
	struct name_lookup *lookup; /* while a worker is looking the name up */
};

/* These three never block, and set the last error. */
int host_parse(struct host *host, const char *text);
int ip_parse(struct address *address, const char *text, const char *what);
int route_from_options(struct ipc_route *route, const struct qplink_resolve_options *options);

/* Looks the name up on a worker. Then calls @found, with a NULL fault on success. */
int host_look_up(struct host *host, struct handle *owner,
		 void (*found)(struct handle *owner, const struct fault *fault));

/* Abandons the lookup, if there is one, without waiting. Call it when the owner is closed. */
void host_cancel(struct host *host);

/* Explains a deadline that passed before the name was found. */
void host_explain_timeout(const struct host *host, struct fault *fault);

#endif
