/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The network namespace of clients in a container, as one user's libraries show it. They lend a
 * netlink socket, which answers for the namespace that it was made in.
 *
 * A user can make a namespace with any addresses. So this chooses that user's paths and tells its
 * services from others of the same name, and never grants anything.
 */
#ifndef DAEMON_RDMA_PATH_NETNS_H
#define DAEMON_RDMA_PATH_NETNS_H

#include "daemon/rdma/path/path.h"

struct netns {
	uint64_t cookie;
	uint32_t uid;
	uint32_t clients;
	bool is_announced; /* a client has connected or listened, so the peers are told of its GIDs
			    */
	struct routes *routes;
	struct routes *addresses; /* only for which GIDs are its own, which is kept for longer */
	struct loop *loop;
	usec_t read_at, addresses_read_at;
	uint32_t gid_generations;
	struct netns *prev, *next;
};

/* The kernel's number for the namespace that a socket was made in; 0 before Linux 5.14. */
uint64_t netns_cookie(int socket);

/* Whether @fd is a NETLINK_ROUTE socket. It does not block, whatever @fd is. */
bool is_route_socket(int fd);

/* Takes over @socket, which is of the namespace wanted. Returns NULL if memory is short. */
struct netns *netns_get(struct netns **list, struct loop *loop, uint32_t uid, int socket);

/* Returns whether the peers have been told of GIDs that are now gone. */
bool netns_put(struct netns **list, struct netns *netns);

/* The next three take NULL, which stands for the daemon's own namespace and has nothing. */
bool netns_has_address(struct netns *netns, const uint8_t ip[GID_SIZE]);

/* The first RoCE GID that is an address of the namespace, or NULL. */
const struct gid_entry *netns_first_gid(struct netns *netns, struct device *devices);

/*
 * The view for the namespace's clients. One with no GID of its own, as with only a veth or on
 * InfiniBand, gets the host's.
 */
struct path_view netns_view(struct netns *netns, struct path_view host);

#endif
