/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Choosing the local port and GID for a connection. The choice depends on the view alone, and
 * not on the order in which GIDs were added, so the same question gets the same answer.
 *
 * A struct path is only this host's half: a port and a GID. Its struct local_path is the part that
 * negotiation sees. daemon/conn/pairing.h joins it with a port of the peer's into a struct
 * path_ends, and the engine keeps that pair's state in a struct peer_path.
 */
#ifndef DAEMON_RDMA_PATH_PATH_H
#define DAEMON_RDMA_PATH_PATH_H

#include "daemon/config/settings.h"
#include "daemon/rdma/device.h"
#include "daemon/rdma/path/route.h"

/* The host as it is now. Make a new one for each choice. */
struct path_view {
	struct device *devices;
	route_fn *route;
	struct routes *routes;
	const struct device_list *named;   /* network.device; NULL or empty: any */
	const struct subnet_list *subnets; /* network.subnet; NULL or empty: any */
	bool is_container; /* the routes are those of a client's network namespace; see netns.h */
	struct routes *addresses; /* a container's, for asking whether a GID is its own */
};

static inline struct path_view path_view(const struct devices *devices,
					 const struct device_list *named,
					 const struct subnet_list *subnets)
{
	return (struct path_view){ devices_first(devices), routes_lookup, devices_routes(devices),
				   named, subnets };
}

/* What the application names. A device or a source overrides the configured device and subnet. */
struct path_constraints {
	const char *device;    /* NULL or empty: any */
	uint8_t port_num;      /* 0: any */
	struct address source; /* an IP address of this host, or none */
};

/* What a socket to the peer's daemon must be bound to, where routing alone would not lead there. */
struct dial_origin {
	struct address source; /* for a rule that goes by the source; or none */
	uint32_t ifindex;      /* for a VRF; or 0 */
	struct address
		usual; /* the source that is named or routed, for choosing among network.listen */
};

struct path {
	struct port *port; /* port_get() it to keep it */
	struct local_path local;
	struct address source; /* the IP address that routing picks, or the one named; or none */
	struct dial_origin origin; /* a caller's */
	uint16_t ipoib_pkey;	   /* a caller's: the partition of the source's interface, or 0 */
	const char *why;	   /* static, such as "routing picks this address for the peer" */
	unsigned int merits;	   /* the higher, the better; for ranking only */
	uint32_t ifindex;	   /* of the GID's interface; 0 on InfiniBand */
};

#define PATH_LIST_MAX 32

/*
 * The choice, followed by what could take its place, best first. Nothing takes the place of what
 * an application or the settings name, and nothing link-local or RoCE v1 that of a routable GID.
 */
struct path_list {
	size_t count;
	struct path paths[PATH_LIST_MAX];
};

/*
 * For a caller. @peer is an IP address or a fabric address. Fails with NO_DEVICE, with
 * UNREACHABLE if there is no route to an IP address, or with NO_PATH.
 */
int path_for_caller(const struct path_view *view, const struct address *peer,
		    const struct path_constraints *constraints, struct path *path,
		    struct fault *fault);

/*
 * For an acceptor: a GID of the same fabric and family as @caller's, with a route to it.
 * @dialled is the local IP address that the caller used, or NULL, and becomes the path's source.
 * @device is the listener's, or NULL or empty. Fails with NO_DEVICE or NO_PATH.
 */
int path_for_acceptor(const struct path_view *view, const struct port_address *caller,
		      const struct address *dialled, const char *device, struct path *path,
		      struct fault *fault);

/* The same two, with the alternatives. */
int path_list_for_caller(const struct path_view *view, const struct address *peer,
			 const struct path_constraints *constraints, struct path_list *list,
			 struct fault *fault);
int path_list_for_acceptor(const struct path_view *view, const struct port_address *caller,
			   const struct address *dialled, const char *device,
			   struct path_list *list, struct fault *fault);

/* Whether a GID belongs to the view's network namespace. */
bool path_view_has_gid(const struct path_view *view, const struct gid_entry *gid);

/* Appends every GID that a peer could be given, best first, whatever the settings prefer. */
void path_list_append_all(const struct path_view *view, struct path_list *list);

/* Whether the settings name this path's device or subnet. */
bool path_is_configured(const struct path *path);

/* How well a local GID and a remote one go together. */
enum path_fit {
	FIT_NONE,   /* they are of different kinds, or there is no route */
	FIT_ROUTED, /* a router may or may not pass RDMA traffic between them */
	FIT_DIRECT, /* they share a subnet */
	/*
	 * Routing picks the local GID for the dialled address, and that is on the remote port's
	 * link.
	 */
	FIT_DIALLED,
};

/* @dialled is the address that the caller named. */
enum path_fit path_fit(const struct path_view *view, const struct path *local,
		       const struct port_address *remote, const struct address *dialled);

/* Moves a chosen path to the GID at index 0 of its port, the only one that uDAPL uses. */
int path_use_first_gid(struct path *path, struct fault *fault);

#endif
