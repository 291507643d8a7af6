/* SPDX-License-Identifier: BSD-2-Clause */
/* From a host as the application writes it to its addresses. */
#ifndef LIB_CONN_HOST_H
#define LIB_CONN_HOST_H

#include "lib/context.h"

#define HOST_TEXT_MAX 263 /* a DNS name and a port */

struct host {
	char name[HOST_TEXT_MAX + 1]; /* without brackets and port */
	uint16_t port;
	uint8_t count; /* 0 until a name has been looked up */
	struct address addresses[IPC_ADDRESSES_MAX];

	struct job job;
	struct handle *owner; /* set during a lookup, when the addresses are the worker's */
	void (*found)(struct handle *owner, const struct fault *fault);
	int error; /* getaddrinfo()'s */
};

/* These three never block, and set the last error. */
int host_parse(struct host *host, const char *text);
int ip_parse(struct address *address, const char *text, const char *what);
int route_from_options(struct ipc_route *route, const struct qplink_resolve_options *options);

/* Looks the name up on a worker. Unless @owner is closed by then, calls @found; NULL: success. */
void host_look_up(struct host *host, struct handle *owner,
		  void (*found)(struct handle *owner, const struct fault *fault));

/* Spares a lookup that has not started; call it when @owner is closed. */
void host_cancel(struct host *host);

/* Words a deadline that passed before the name was found. */
void host_overdue(const struct host *host, struct fault *fault);

#endif
