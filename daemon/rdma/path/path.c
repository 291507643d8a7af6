// SPDX-License-Identifier: BSD-2-Clause
/* Ranks every GID of every usable port against what is known of the peer. No I/O of its own. */
#include "daemon/rdma/path/path_search.h"

#include <string.h>
#include <sys/param.h>

#define PREFIX_SIZE 8

static bool same_gid(const uint8_t *a, const uint8_t *b)
{
	return a && b && !memcmp(a, b, GID_SIZE);
}

static const char *name_or_null(const char *name)
{
	return name && *name ? name : NULL;
}

static const struct device_list *devices_or_null(const struct device_list *named)
{
	return named && named->count ? named : NULL;
}

static bool may_use(const struct search *search, const struct device *device)
{
	return (!search->device || !strcmp(search->device, device->name)) &&
	       (!search->named || device_list_has(search->named, device->name));
}

static const struct subnet_list *subnets_or_null(const struct subnet_list *subnets)
{
	return subnets && subnets->count ? subnets : NULL;
}

static bool port_has_gid(const struct port *port, const uint8_t *gid)
{
	for (size_t i = 0; gid && i < port->gid_count; i++) {
		if (same_gid(port->gids[i].gid, gid))
			return true;
	}
	return false;
}

static const struct ipoib_address *find_ipoib(const struct port *port, const uint8_t *ip)
{
	for (size_t i = 0; i < port->ipoib.count; i++) {
		if (same_gid(port->ipoib.addresses[i].ip, ip))
			return &port->ipoib.addresses[i];
	}
	return NULL;
}

/* Whether an IP address leads to this GID: on RoCE it is the GID, on InfiniBand its port's. */
static bool has_address(const struct port *port, const struct gid_entry *gid, const uint8_t *ip)
{
	return find_ipoib(port, ip) || same_gid(gid->gid, ip);
}

static bool is_in_subnets(const struct port *port, const struct gid_entry *gid,
			  const struct subnet_list *subnets)
{
	for (size_t i = 0; i < port->ipoib.count; i++) {
		if (subnet_list_match(subnets, port->ipoib.addresses[i].ip))
			return true;
	}
	return subnet_list_match(subnets, gid->gid);
}

bool search_host_has_gid(const struct path_view *view, const uint8_t *gid)
{
	for (const struct device *device = view->devices; device; device = device->next) {
		for (unsigned int i = 0; i < device->port_count; i++) {
			if (port_has_gid(&device->ports[i], gid))
				return true;
		}
	}
	return false;
}

static int ask_for_route(const struct path_view *view, struct route_query query,
			 const uint8_t *destination, const uint8_t *source, struct route *route)
{
	memcpy(query.destination, destination, GID_SIZE);
	if (source && gid_is_ipv4(source) == gid_is_ipv4(destination))
		memcpy(query.source, source, GID_SIZE);
	return view->route(view->routes, &query, route);
}

static int find_route(const struct path_view *view, const uint8_t *destination,
		      const uint8_t *source, uint32_t ifindex, struct route *route)
{
	return ask_for_route(view, (struct route_query){ .ifindex = ifindex }, destination, source,
			     route);
}

int search_find_entry(const struct path_view *view, const uint8_t *destination,
		      const uint8_t *source, uint32_t ifindex, struct route *route)
{
	const struct route_query query = { .ifindex = ifindex, .wants_entry = 1 };

	return ask_for_route(view, query, destination, source, route);
}

/*
 * A RoCE port's table has the addresses of every network namespace, and so those of containers. The
 * link-local default comes from the adapter, and need not be an address at all.
 */
bool path_view_has_gid(const struct path_view *view, const struct gid_entry *gid)
{
	const struct path_view addresses = { .route = view->route, .routes = view->addresses };
	struct route route;
	int error;

	/*
	 * Addresses and interface indexes may each repeat between namespaces, so both must match.
	 */
	if (view->is_container)
		return gid->fabric != FABRIC_INFINIBAND && !gid_is_link_local(gid->gid) &&
		       !search_find_entry(&addresses, gid->gid, NULL, 0, &route) &&
		       route.is_local && route.ifindex == gid->ifindex;

	if (gid->fabric == FABRIC_INFINIBAND || gid_is_link_local(gid->gid))
		return true;
	error = search_find_entry(view, gid->gid, NULL, gid->ifindex, &route);
	return error ? error == -ENOMEM : route.is_local;
}

/* Whether packets from this GID could be understood by the remote port at all. */
bool search_fits(const struct port *port, const struct gid_entry *gid,
		 const struct port_address *remote)
{
	if (remote->fabric != FABRIC_UNSTATED && remote->fabric != gid->fabric)
		return false;
	if (is_zero(remote->gid))
		return port->lid && remote->lid && !(port->flags & PORT_NEEDS_GRH);
	if (gid->fabric == FABRIC_INFINIBAND)
		return remote->lid && !gid_is_ipv4(remote->gid);
	return gid_is_ipv4(gid->gid) == gid_is_ipv4(remote->gid) &&
	       gid_is_link_local(gid->gid) == gid_is_link_local(remote->gid);
}

static bool needs_route(const struct search *search, const struct gid_entry *gid)
{
	return gid->fabric != FABRIC_INFINIBAND && !search->remote_is_here &&
	       !is_zero(search->remote->gid) && !gid_is_link_local(search->remote->gid);
}

/* RoCE leaves by the GID's own interface, whatever routing would pick if it were free to. */
static bool reaches(const struct search *search, const struct gid_entry *gid)
{
	const uint8_t *remote = search->remote->gid;
	struct route route;

	if (gid->fabric == FABRIC_INFINIBAND)
		return is_zero(remote) || !memcmp(gid->gid, remote, PREFIX_SIZE);
	if (!needs_route(search, gid))
		return true;
	return (search->has_route && search->route.ifindex == gid->ifindex) ||
	       !find_route(search->view, remote, gid->gid, gid->ifindex, &route);
}

/*
 * Whether the GID's interface has a route to the remote port that is as specific as the best one. A
 * management adapter has only its default route to a rail, while rails in one subnet are all equal.
 */
static bool has_best_route(const struct search *search, const struct gid_entry *gid)
{
	struct route own, best;

	if (!search->remote || !search->has_route || !needs_route(search, gid) ||
	    search->route.ifindex == gid->ifindex ||
	    search_find_entry(search->view, search->remote->gid, NULL, 0, &best))
		return true;
	/*
	 * A rule for the GID's own address leads to another table, whose prefixes do not compare.
	 */
	if (!find_route(search->view, search->remote->gid, gid->gid, 0, &own) &&
	    own.ifindex == gid->ifindex)
		return true;
	return !search_find_entry(search->view, search->remote->gid, gid->gid, gid->ifindex,
				  &own) &&
	       own.prefix_length >= best.prefix_length;
}

static bool is_configured(const struct path_view *view, const struct port *port,
			  const struct gid_entry *gid)
{
	const struct device_list *named = devices_or_null(view->named);
	const struct subnet_list *subnets = subnets_or_null(view->subnets);

	return (named || subnets) && (!named || device_list_has(named, port->device->name)) &&
	       (!subnets || is_in_subnets(port, gid, subnets));
}

static unsigned int merits_of(const struct search *search, const struct port *port,
			      const struct gid_entry *gid)
{
	const bool infiniband = gid->fabric == FABRIC_INFINIBAND;
	const struct route *route = search->has_route ? &search->route : NULL;
	unsigned int merits = 0;

	if (gid_is_ipv4(gid->gid))
		merits |= MERIT_IPV4;
	if (infiniband)
		merits |= MERIT_INFINIBAND;
	if (gid->fabric != FABRIC_ROCE_V1)
		merits |= MERIT_ROUTABLE;
	if (infiniband || !gid_is_link_local(gid->gid))
		merits |= MERIT_GLOBAL;
	if (route && !infiniband && route->ifindex == gid->ifindex &&
	    (merits & MERIT_GLOBAL || same_gid(route->source, gid->gid)))
		merits |= MERIT_ROUTED_LINK;
	if (port_has_gid(port, search->dialled))
		merits |= MERIT_DIALLED_PORT;
	if (route && has_address(port, gid, route->source))
		merits |= MERIT_ROUTED;
	if (has_address(port, gid, search->dialled))
		merits |= MERIT_DIALLED;
	if (merits & (MERIT_DIALLED | MERIT_DIALLED_PORT) && !has_best_route(search, gid))
		merits &= ~(unsigned int)(MERIT_DIALLED | MERIT_DIALLED_PORT);
	if (search->remote && same_gid(search->remote->gid, gid->gid))
		merits |= MERIT_SAME_GID;
	if (is_configured(search->view, port, gid))
		merits |= MERIT_CONFIGURED;
	if (search->remote && reaches(search, gid))
		merits |= MERIT_REACHES;
	if (has_address(port, gid, search->source))
		merits |= MERIT_NAMED;
	return merits;
}

/* Ties go to the first port, and there to the lowest address: RoCE's indexes move. */
static bool is_better(const struct suitable_gid *one, const struct suitable_gid *other)
{
	if (one->merits != other->merits)
		return one->merits > other->merits;
	return one->port == other->port && one->port->is_ethernet &&
	       memcmp(one->gid->gid, other->gid->gid, GID_SIZE) < 0;
}

static void keep_suitable(struct search *search, const struct suitable_gid *found)
{
	size_t place = search->suitable_count;

	while (place && is_better(found, &search->suitable[place - 1]))
		place--;
	if (place == PATH_LIST_MAX)
		return;
	search->suitable_count = MIN(search->suitable_count + 1, PATH_LIST_MAX);
	memmove(&search->suitable[place + 1], &search->suitable[place],
		(search->suitable_count - 1 - place) * sizeof(*found));
	search->suitable[place] = *found;
}

/* The daemon cannot see a container's interface, so its MTU comes with the address. */
static uint8_t gid_mtu(const struct path_view *view, const struct port *port,
		       const struct gid_entry *gid)
{
	struct route route;

	if (port->flags & PORT_FIXED_MTU)
		return port->mtu;
	if (view->is_container && !search_find_entry(view, gid->gid, NULL, 0, &route) &&
	    route.interface_mtu)
		return MIN(port->mtu, roce_mtu_within(route.interface_mtu));
	return port_gid_mtu(port, gid->gid);
}

static enum search_stage try_gid(struct search *search, struct port *port,
				 const struct gid_entry *gid)
{
	unsigned int merits;

	if (!path_view_has_gid(search->view, gid))
		return CHECK_GID;
	/* InfiniBand needs no IP address, so there any source will do. */
	if (search->source && gid->fabric != FABRIC_INFINIBAND &&
	    !same_gid(search->source, gid->gid))
		return CHECK_SOURCE;
	if (search->subnets && !is_in_subnets(port, gid, search->subnets))
		return CHECK_SUBNET;
	if (search->remote && !search_fits(port, gid, search->remote))
		return CHECK_FABRIC;
	merits = merits_of(search, port, gid);
	if (search->remote && needs_route(search, gid) && !search->has_route &&
	    !(merits & MERIT_REACHES))
		return CHECK_ROUTE;

	keep_suitable(search, &(struct suitable_gid){ port, gid, merits,
						      gid_mtu(search->view, port, gid) });
	return CHECK_PASSED;
}

static enum search_stage furthest(enum search_stage a, enum search_stage b)
{
	return a > b ? a : b;
}

static enum search_stage try_port(struct search *search, struct port *port)
{
	enum search_stage check = CHECK_GID;

	if (search->port_num && search->port_num != port->number)
		return CHECK_PORT;
	if (port->state != IBV_PORT_ACTIVE) {
		search->inactive = search->inactive ?: port;
		return CHECK_ACTIVE;
	}
	for (size_t i = 0; i < port->gid_count; i++)
		check = furthest(check, try_gid(search, port, &port->gids[i]));
	return check;
}

static enum search_stage try_device(struct search *search, const struct device *device)
{
	enum search_stage check = CHECK_PORT;

	if (!may_use(search, device))
		return CHECK_DEVICE;
	if (device->open_error)
		return CHECK_OPEN;
	if (!device_is_supported(device))
		return CHECK_TRANSPORT;
	for (unsigned int i = 0; i < device->port_count; i++)
		check = furthest(check, try_port(search, &device->ports[i]));
	return check;
}

static void use_gid(struct path *path, const struct gid_entry *gid, uint8_t mtu)
{
	memcpy(path->local.address.gid, gid->gid, GID_SIZE);
	path->local.address.fabric = gid->fabric;
	path->local.address.mtu = mtu;
	path->local.gid_index = gid->index;
	path->ifindex = gid->ifindex;
}

void search_fill_path(const struct suitable_gid *suitable, struct path *path)
{
	struct port *port = suitable->port;

	path->port = port;
	path->merits = suitable->merits;
	path->local = (struct local_path){
		.address = { .lid = port->lid, .flags = port->flags },
		.port_num = port->number,
		.max_rd_in = port->device->max_rd_in,
		.max_rd_out = port->device->max_rd_out,
	};
	use_gid(path, suitable->gid, suitable->mtu);
}

uint16_t search_ipoib_pkey(const struct path *path)
{
	const struct ipoib_address *ipoib = find_ipoib(path->port, path->source.bytes);

	return ipoib ? ipoib->pkey : 0;
}

void search_devices(struct search *search)
{
	for (const struct device *device = search->view->devices; device; device = device->next) {
		const enum search_stage check = try_device(search, device);

		if (check > search->check) {
			search->check = check;
			search->nearest = device;
		}
	}
}

static int choose(struct search *search, struct path *path, struct fault *fault)
{
	search_devices(search);
	if (!search->suitable_count)
		return search_explain(search, fault);
	*path = (struct path){ .why = search_why(search) };
	search_fill_path(&search->suitable[0], path);
	if (search->has_route && !is_zero(search->route.source)) {
		path->source.kind = ADDRESS_IP;
		memcpy(path->source.bytes, search->route.source, GID_SIZE);
		if (!gid_is_ipv4(path->source.bytes) && gid_is_link_local(path->source.bytes))
			path->source.scope = search->route.ifindex;
	}
	return 0;
}

static void aim_at_port(struct search *search, const struct port_address *remote)
{
	search->remote = remote;
	search->remote_is_here = search_host_has_gid(search->view, remote->gid);
	if (remote->fabric != FABRIC_INFINIBAND && !is_zero(remote->gid) &&
	    !gid_is_link_local(remote->gid))
		search->has_route = !find_route(search->view, remote->gid, NULL, 0, &search->route);
}

static bool suits_as_source(const struct search *search, const struct gid_entry *gid,
			    const uint8_t *peer)
{
	return gid_is_ipv4(gid->gid) == gid_is_ipv4(peer) && !gid_is_link_local(gid->gid) &&
	       (!search->source || same_gid(search->source, gid->gid)) &&
	       path_view_has_gid(search->view, gid);
}

/* A peer in a VRF has a route only through an interface of that VRF, as the kernel's RTR asks. */
static bool route_through_interface(struct search *search, const uint8_t *peer, bool on_any_device)
{
	for (const struct device *device = search->view->devices; device; device = device->next) {
		if (!on_any_device && !may_use(search, device))
			continue;
		for (unsigned int i = 0; i < device->port_count; i++) {
			const struct port *port = &device->ports[i];

			for (size_t j = 0; port->is_ethernet && j < port->gid_count; j++) {
				const struct gid_entry *gid = &port->gids[j];

				if (!suits_as_source(search, gid, peer) ||
				    search_find_entry(search->view, peer, gid->gid, gid->ifindex,
						      &search->route))
					continue;
				search->route.ifindex = gid->ifindex;
				return true;
			}
		}
	}
	return false;
}

/*
 * Whether a dial must be bound to the source that the caller named, whose route is search->route.
 * A rail's address is left out of a dial over the control network, since the peer may not admit it
 * there, or have no route back to it.
 */
static bool dial_needs_source(const struct search *search, const struct address *peer,
			      const struct address *source)
{
	const struct route *named = &search->route;
	struct route usual, to_peer;
	struct subnet link;

	if (find_route(search->view, peer->bytes, NULL, peer->scope, &usual) ||
	    usual.ifindex != named->ifindex || memcmp(usual.gateway, named->gateway, GID_SIZE) != 0)
		return true;
	if (usual.has_gateway || usual.is_local ||
	    search_find_entry(search->view, peer->bytes, NULL, peer->scope, &to_peer))
		return false;
	link = subnet_around(peer->bytes, to_peer.prefix_length);
	return subnet_match(&link, source->bytes);
}

/* Finds the route to an IP address, and what a socket must be bound to if it is to take it too. */
static int route_to_peer(struct search *search, const struct address *peer,
			 const struct address *source, struct dial_origin *origin)
{
	const int error = find_route(search->view, peer->bytes, source ? source->bytes : NULL,
				     peer->scope, &search->route);

	*origin = (struct dial_origin){ 0 };
	if (error && error != -ENOMEM && !peer->scope &&
	    (route_through_interface(search, peer->bytes, false) ||
	     route_through_interface(search, peer->bytes, true))) {
		origin->ifindex = search->route.ifindex;
		return 0;
	}
	if (!error && source && dial_needs_source(search, peer, source))
		origin->source = *source;
	return error;
}

int search_as_caller(struct search *search, const struct address *peer,
		     const struct path_constraints *constraints, struct path *path,
		     struct fault *fault)
{
	const uint8_t *source =
		constraints->source.kind == ADDRESS_IP ? constraints->source.bytes : NULL;
	const struct path_view *view = search->view;
	struct dial_origin origin = { 0 };
	int route_error = 0, error;

	search->device = name_or_null(constraints->device);
	search->port_num = constraints->port_num;
	search->source = source && !ip_is_loopback(source) ? source : NULL;
	if (!search->device && !search->source) {
		search->named = devices_or_null(view->named);
		search->subnets = subnets_or_null(view->subnets);
	}
	if (address_is_fabric(peer)) {
		search->named_port.lid = peer->kind == ADDRESS_LID ? peer->lid : 0;
		memcpy(search->named_port.gid, peer->bytes, GID_SIZE);
		aim_at_port(search, &search->named_port);
	} else if (peer->kind == ADDRESS_IP) {
		route_error =
			route_to_peer(search, peer, source ? &constraints->source : NULL, &origin);
		search->has_route = !route_error;
	}
	error = choose(search, path, fault);
	if (error)
		return error;
	if (route_error == -ENOMEM)
		return fault_no_memory(fault);
	/* The daemon dials from the host's namespace, whatever a container can reach. */
	if (route_error && !view->is_container)
		return fault_set(fault, QPLINK_REASON_UNREACHABLE,
				 "there is no route to %s%s%s (%s)", ip_text(peer->bytes).text,
				 source ? " from " : "", source ? ip_text(source).text : "",
				 strerror(-route_error));
	if (source)
		path->source = constraints->source;
	origin.usual = path->source;
	if (!view->is_container)
		path->origin = origin;
	path->ipoib_pkey = search_ipoib_pkey(path);
	return 0;
}

int search_as_acceptor(struct search *search, const struct port_address *caller,
		       const struct address *dialled, const char *device, struct path *path,
		       struct fault *fault)
{
	int error;

	search->device = name_or_null(device);
	search->dialled = dialled && dialled->kind != ADDRESS_NONE ? dialled->bytes : NULL;
	aim_at_port(search, caller);
	error = choose(search, path, fault);
	if (!error && dialled && dialled->kind == ADDRESS_IP)
		path->source = *dialled;
	return error;
}

int path_use_first_gid(struct path *path, struct fault *fault)
{
	const struct port *port = path->port;

	if (!port->gid_count || port->gids[0].index)
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "%s port %u has no GID at index 0, the only one that uDAPL uses",
				 port->device->name, port->number);
	if (port->flags & PORT_NEEDS_GRH)
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "%s port %u needs a GRH, which a uDAPL peer cannot be asked for",
				 port->device->name, port->number);
	use_gid(path, &port->gids[0], gid_mtu(&(struct path_view){ 0 }, port, &port->gids[0]));
	path->why = "uDAPL always uses the GID at index 0";
	return 0;
}
