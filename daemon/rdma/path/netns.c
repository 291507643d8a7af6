// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the other network namespaces, and finds their addresses among the GIDs. */
#include "daemon/rdma/path/netns.h"

#include <linux/netlink.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/table.h"

/* The daemon does not follow these namespaces' changes, so answers last only through a burst. */
#define ANSWER_LIFETIME (10 * MILLISECOND)

uint64_t netns_cookie(int socket)
{
	uint64_t cookie = 0;

	(void)getsockopt(socket, SOL_SOCKET, SO_NETNS_COOKIE, &cookie,
			 &(socklen_t){ sizeof(cookie) });
	return cookie;
}

static bool has_option(int fd, int option, int expected)
{
	int value;

	return !getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){ sizeof(value) }) &&
	       value == expected;
}

bool is_route_socket(int fd)
{
	return has_option(fd, SO_DOMAIN, AF_NETLINK) && has_option(fd, SO_PROTOCOL, NETLINK_ROUTE);
}

struct netns *netns_get(struct netns **list, struct loop *loop, uint32_t uid, int socket)
{
	const uint64_t cookie = netns_cookie(socket);
	struct routes *routes = routes_new(socket);
	struct netns *netns;

	DL_FOREACH(*list, netns) {
		if (netns->cookie == cookie && netns->uid == uid) {
			routes_free(routes);
			netns->clients++;
			return netns;
		}
	}
	netns = routes ? malloc(sizeof(*netns)) : NULL;
	if (!netns) {
		routes_free(routes);
		return NULL;
	}
	*netns = (struct netns){ cookie, uid, 1, .routes = routes, .loop = loop };
	DL_APPEND(*list, netns);
	return netns;
}

bool netns_put(struct netns **list, struct netns *netns)
{
	const bool was_announced = netns->is_announced;

	if (--netns->clients)
		return false;
	DL_DELETE(*list, netns);
	routes_free(netns->routes);
	free(netns);
	return was_announced;
}

static struct routes *fresh_routes(struct netns *netns)
{
	if (loop_now(netns->loop) - netns->read_at > ANSWER_LIFETIME) {
		routes_forget(netns->routes);
		netns->read_at = loop_now(netns->loop);
	}
	return netns->routes;
}

bool netns_has_address(struct netns *netns, const uint8_t ip[GID_SIZE])
{
	struct route_query query = { .wants_entry = 1 };
	struct route route;

	memcpy(query.destination, ip, GID_SIZE);
	return netns && !routes_lookup(fresh_routes(netns), &query, &route) && route.is_local;
}

static struct path_view own_view(struct netns *netns, struct path_view view)
{
	view.route = routes_lookup;
	view.routes = fresh_routes(netns);
	view.is_container = true;
	/* The settings speak of the host's networks, on which a container need have no address. */
	view.named = NULL;
	view.subnets = NULL;
	return view;
}

const struct gid_entry *netns_first_gid(struct netns *netns, const struct device *devices)
{
	struct path_view view;

	if (!netns)
		return NULL;
	view = own_view(netns, (struct path_view){ 0 });
	for (const struct device *device = devices; device; device = device->next)
		for (const struct port *port = device->ports;
		     port < device->ports + device->port_count; port++)
			for (size_t i = 0; port->is_ethernet && i < port->gid_count; i++)
				if (path_view_has_gid(&view, &port->gids[i]))
					return &port->gids[i];
	return NULL;
}

struct path_view netns_view(struct netns *netns, struct path_view host)
{
	return netns_first_gid(netns, host.devices) ? own_view(netns, host) : host;
}
