/* SPDX-License-Identifier: BSD-2-Clause */
/* What the kernel's routing says about a destination, cached. */
#ifndef DAEMON_RDMA_PATH_ROUTE_H
#define DAEMON_RDMA_PATH_ROUTE_H

#include "proto/base/address.h"

struct routes;

/* Has no padding, and is hashed as bytes. */
struct route_query {
	uint8_t destination[GID_SIZE];
	uint8_t source[GID_SIZE]; /* zeros: any */
	uint32_t ifindex;	  /* the route must leave by this interface; 0: any */
	/* If not 0, asks for the table's own entry, which has its prefix but maybe no source. */
	uint32_t wants_entry;
};

struct route {
	uint8_t source[GID_SIZE];
	uint8_t gateway[GID_SIZE]; /* only for comparing routes; zeros if there is not exactly one
				    */
	uint32_t ifindex;	   /* may be 0 if the query named an interface */
	uint8_t prefix_length;	   /* only if the query wanted the entry */
	bool has_gateway;	   /* the destination is not on the link */
	bool is_local;		   /* the destination is an address of this network namespace */
	bool is_down;		   /* a local address's interface, if the query wanted the entry */
	uint32_t interface_mtu;	   /* likewise; 0 if unknown */
};

/* Returns 0, or a negative errno if there is no route. */
typedef int route_fn(struct routes *routes, const struct route_query *query, struct route *route);

/* Takes over a NETLINK_ROUTE socket, which may be -1. Returns NULL, with errno set, on failure. */
struct routes *routes_new(int socket);
void routes_free(struct routes *routes);

route_fn routes_lookup;

/* Call it when a route, rule, address or link has changed. */
void routes_forget(struct routes *routes);

#endif
