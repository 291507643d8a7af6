/* SPDX-License-Identifier: BSD-2-Clause */
/* Chooses the transport, the port and the GID for the peer that a caller names. */
#ifndef DAEMON_CONN_RESOLVE_H
#define DAEMON_CONN_RESOLVE_H

#include "daemon/conn/manager.h"

/* The host as one client sees it: a container has addresses and routes of its own. */
struct viewpoint {
	const struct transports *transports;
	struct netns *netns;
};

static inline struct viewpoint viewpoint_of(const struct conn_manager *manager,
					    const struct client *client)
{
	return (struct viewpoint){ manager->transports, client->netns };
}

struct resolution {
	struct transport *transport;
	struct address peer; /* with its port filled in */
	struct path path;
};

/* Does not block, and keeps no state. */
int resolve_route(struct viewpoint from, const struct ipc_route *route,
		  struct resolution *resolution, struct fault *fault);

/* Every GID that the route allows, of which resolve_route() takes the first. */
int resolve_alternatives(struct viewpoint from, const struct ipc_route *route,
			 struct path_list *list, struct fault *fault);

/* The same as resolve_route(), for one of a host's addresses. */
int resolve_address(struct viewpoint from, const struct ipc_resolve *question, uint8_t index,
		    struct resolution *resolution, struct fault *fault);

/* Tries a host's addresses in order. If none can be used, the fault is that of the first. */
int resolve_first_usable(struct viewpoint from, const struct ipc_resolve *question,
			 struct resolution *resolution, struct fault *fault);

/* The same, as the answer to a client's RESOLVE. */
int resolve_best(struct viewpoint from, const struct ipc_resolve *question,
		 struct ipc_resolved *answer, struct fault *fault);

/* Describes a resolution for a client. */
void resolve_describe(const struct transports *transports, const struct resolution *resolution,
		      struct ipc_resolved *resolved);

#endif
