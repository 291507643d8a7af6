// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the other network namespaces, and finds their addresses among the GIDs. */
#include "daemon/rdma/path/netns.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/table.h"

/* Headers from before Linux 5.14 lack it, but the program may run on a later kernel. */
#ifndef SO_NETNS_COOKIE
#define SO_NETNS_COOKIE 71
#endif

/* The daemon does not follow these namespaces' changes, so answers last only through a burst. */
#define ANSWER_LIFETIME (10 * MILLISECOND)

/* An address comes and goes with its GID, but an IPv6 one is local only once it has proved unique.
 */
#define ADDRESS_LIFETIME SECOND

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
	struct netns *netns;

	DL_FOREACH(*list, netns) {
		if (netns->cookie == cookie && netns->uid == uid) {
			close(socket);
			netns->clients++;
			return netns;
		}
	}
	netns = malloc(sizeof(*netns));
	if (!netns) {
		close(socket);
		return NULL;
	}
	*netns = (struct netns){ cookie, uid, 1, .loop = loop };
	netns->addresses = routes_new(fcntl(socket, F_DUPFD_CLOEXEC, 0));
	netns->routes = routes_new(socket);
	DL_APPEND(*list, netns);
	if (netns->addresses && netns->routes)
		return netns;
	netns_put(list, netns);
	return NULL;
}

bool netns_put(struct netns **list, struct netns *netns)
{
	const bool was_announced = netns->is_announced;

	if (--netns->clients)
		return false;
	DL_DELETE(*list, netns);
	routes_free(netns->routes);
	routes_free(netns->addresses);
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

static struct routes *fresh_addresses(struct netns *netns, const struct device *devices)
{
	uint32_t generations = 0;

	for (const struct device *device = devices; device; device = device->next)
		for (uint8_t i = 0; i < device->port_count; i++)
			generations += port_id(&device->ports[i]) + device->ports[i].gid_generation;
	if (generations != netns->gid_generations ||
	    loop_now(netns->loop) - netns->addresses_read_at > ADDRESS_LIFETIME) {
		routes_forget(netns->addresses);
		netns->addresses_read_at = loop_now(netns->loop);
		netns->gid_generations = generations;
	}
	return netns->addresses;
}

static struct path_view own_view(struct netns *netns, struct path_view view)
{
	view.route = routes_lookup;
	view.routes = fresh_routes(netns);
	view.addresses = fresh_addresses(netns, view.devices);
	view.is_container = true;
	/* The settings speak of the host's networks, on which a container need have no address. */
	view.named = NULL;
	view.subnets = NULL;
	return view;
}

const struct gid_entry *netns_first_gid(struct netns *netns, struct device *devices)
{
	struct path_view view;

	if (!netns)
		return NULL;
	view = own_view(netns, (struct path_view){ .devices = devices });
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
