// SPDX-License-Identifier: BSD-2-Clause
/* Turns a search into a choice or a list of alternatives, and pairs those with a peer's ports. */
#include "daemon/rdma/path/path_search.h"

int path_for_caller(const struct path_view *view, const struct address *peer,
		    const struct path_constraints *constraints, struct path *path,
		    struct fault *fault)
{
	struct search search = { .view = view };

	return search_as_caller(&search, peer, constraints, path, fault);
}

int path_for_acceptor(const struct path_view *view, const struct port_address *caller,
		      const struct address *dialled, const char *device, struct path *path,
		      struct fault *fault)
{
	struct search search = { .view = view };

	return search_as_acceptor(&search, caller, dialled, device, path, fault);
}

/* An InfiniBand port's further GIDs are aliases, which lead where its first one does. */
static bool is_alias(const struct path_list *list, const struct suitable_gid *found)
{
	for (size_t i = 0; !found->port->is_ethernet && i < list->count; i++)
		if (list->paths[i].port == found->port)
			return true;
	return false;
}

/* Fills the list behind its first path. */
static void add_alternatives(const struct search *search, struct path_list *list)
{
	const unsigned int kept =
		list->paths[0].merits &
		(MERIT_NAMED | MERIT_REACHES | MERIT_CONFIGURED | MERIT_GLOBAL | MERIT_ROUTABLE);

	list->count = 1;
	for (size_t i = 1; i < search->suitable_count; i++) {
		const struct suitable_gid *found = &search->suitable[i];
		struct path *path = &list->paths[list->count];

		if ((found->merits & kept) != kept || is_alias(list, found))
			continue;
		*path = list->paths[0];
		search_fill_path(found, path);
		path->ipoib_pkey = search_ipoib_pkey(path);
		path->why = "it can take the place of a better choice that does not work";
		list->count++;
	}
}

int path_list_for_caller(const struct path_view *view, const struct address *peer,
			 const struct path_constraints *constraints, struct path_list *list,
			 struct fault *fault)
{
	struct search search = { .view = view };
	const int error = search_as_caller(&search, peer, constraints, list->paths, fault);

	list->count = 0;
	if (!error)
		add_alternatives(&search, list);
	return error;
}

int path_list_for_acceptor(const struct path_view *view, const struct port_address *caller,
			   const struct address *dialled, const char *device,
			   struct path_list *list, struct fault *fault)
{
	struct search search = { .view = view };
	const int error = search_as_acceptor(&search, caller, dialled, device, list->paths, fault);

	list->count = 0;
	if (!error)
		add_alternatives(&search, list);
	return error;
}

void path_list_append_all(const struct path_view *view, struct path_list *list)
{
	struct search search = { .view = view };

	search_devices(&search);
	for (size_t i = 0; i < search.suitable_count && list->count < PATH_LIST_MAX; i++) {
		if (is_alias(list, &search.suitable[i]))
			continue;
		list->paths[list->count] = (struct path){ 0 };
		search_fill_path(&search.suitable[i], &list->paths[list->count++]);
	}
}

bool path_is_configured(const struct path *path)
{
	return path->merits & MERIT_CONFIGURED;
}

static enum path_fit distance(const struct path_view *view, const struct path *local,
			      const struct port_address *remote)
{
	const struct port_address *ours = &local->local.address;
	struct route route;

	if (ours->fabric == FABRIC_INFINIBAND)
		return ports_are_in_different_subnets(ours, remote) ? FIT_ROUTED : FIT_DIRECT;
	if (gid_is_link_local(remote->gid) || ports_are_same(ours, remote))
		return FIT_DIRECT;
	if (search_host_has_gid(view, remote->gid))
		return FIT_ROUTED;
	if (search_find_entry(view, remote->gid, ours->gid, local->ifindex, &route))
		return FIT_NONE;
	return route.has_gateway ? FIT_ROUTED : FIT_DIRECT;
}

enum path_fit path_fit(const struct path_view *view, const struct path *local,
		       const struct port_address *remote, const struct address *dialled)
{
	struct gid_entry gid = { .fabric = local->local.address.fabric };
	enum path_fit fit;

	memcpy(gid.gid, local->local.address.gid, GID_SIZE);
	fit = search_fits(local->port, &gid, remote) ? distance(view, local, remote) : FIT_NONE;
	if (fit != FIT_NONE && local->merits & (MERIT_ROUTED | MERIT_NAMED) &&
	    (fit == FIT_DIRECT || !memcmp(dialled->bytes, remote->gid, GID_SIZE)))
		return FIT_DIALLED;
	return fit;
}
