/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A search for a path: path.c carries it out, path_list.c lists what it found, and path_explain.c
 * tells how it went.
 */
#ifndef DAEMON_RDMA_PATH_PATH_SEARCH_H
#define DAEMON_RDMA_PATH_PATH_SEARCH_H

#include "daemon/rdma/path/path.h"

#include <netinet/in.h>
#include <string.h>

/* A GID's merits, weakest first: any one outweighs all those before it. */
enum merit {
	MERIT_IPV4 = 1 << 0,
	MERIT_INFINIBAND = 1 << 1,
	MERIT_ROUTABLE = 1 << 2, /* RoCE v2 or InfiniBand */
	MERIT_GLOBAL = 1 << 3,	 /* not link-local, or InfiniBand */
	MERIT_ROUTED_LINK = 1 << 4,
	MERIT_DIALLED_PORT = 1 << 5,
	MERIT_ROUTED = 1 << 6,
	MERIT_DIALLED = 1 << 7,
	MERIT_SAME_GID = 1 << 8,
	MERIT_CONFIGURED = 1 << 9,
	MERIT_REACHES = 1 << 10,
	MERIT_NAMED = 1 << 11,
};

/* The checks that a GID must pass, in order. The furthest one reached explains a failure. */
enum search_stage {
	CHECK_DEVICE,
	CHECK_OPEN,
	CHECK_TRANSPORT,
	CHECK_PORT,
	CHECK_ACTIVE,
	CHECK_GID,
	CHECK_SOURCE,
	CHECK_SUBNET,
	CHECK_FABRIC,
	CHECK_ROUTE,
	CHECK_PASSED,
};

struct suitable_gid {
	struct port *port;
	const struct gid_entry *gid;
	unsigned int merits;
	uint8_t mtu; /* enum mtu_code */
};

struct search {
	const struct path_view *view;

	/* What is asked; NULL or 0 where anything will do. */
	const char *device;
	const struct device_list *named; /* network.device, where it applies */
	uint8_t port_num;
	const uint8_t *source;
	const struct subnet_list *subnets;
	const struct port_address *remote;
	struct port_address named_port; /* what @remote points to, for a fabric address */
	const uint8_t *dialled;

	/* What is known of the peer. */
	bool remote_is_here;
	bool has_route;
	struct route route;

	/* How far the search has got. */
	enum search_stage check;
	const struct device *nearest; /* the device that got as far as that */
	const struct port *inactive;  /* the first port that was passed over for being down */

	/* All that suit, best first, as far as there is room. */
	struct suitable_gid suitable[PATH_LIST_MAX];
	size_t suitable_count;
};

static inline bool is_zero(const uint8_t gid[GID_SIZE])
{
	return !memcmp(gid, &in6addr_any, GID_SIZE);
}

/* path.c has these for path_list.c. */
void search_devices(struct search *search);
void search_fill_path(const struct suitable_gid *suitable, struct path *path);
uint16_t search_ipoib_pkey(const struct path *path);
int search_as_caller(struct search *search, const struct address *peer,
		     const struct path_constraints *constraints, struct path *path,
		     struct fault *fault);
int search_as_acceptor(struct search *search, const struct port_address *caller,
		       const struct address *dialled, const char *device, struct path *path,
		       struct fault *fault);
bool search_fits(const struct port *port, const struct gid_entry *gid,
		 const struct port_address *remote);
bool search_host_has_gid(const struct path_view *view, const uint8_t *gid);

/* Finds the table's entry by which packets from @source would leave through this interface. */
int search_find_entry(const struct path_view *view, const uint8_t *destination,
		      const uint8_t *source, uint32_t ifindex, struct route *route);

/* Says why nothing was found. Returns what fault_set() does. */
int search_explain(const struct search *search, struct fault *fault);

/* Returns a static phrase that says why the best GID was preferred. */
const char *search_why(const struct search *search);

#endif
