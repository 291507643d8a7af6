// SPDX-License-Identifier: BSD-2-Clause
/* Ranks the pairs of local GIDs and a peer's ports. */
#include "daemon/conn/pairing.h"

#include <stdlib.h>

/* Trying a pair takes an address handle, so only the best of a large host's are candidates. */
#define CANDIDATES_MAX 64

/* The parts of a rank, weakest first: any one outweighs all those before it. */
enum rank_shift {
	RANK_SAME_POSITION, /* hosts of one build list their rails in the same order */
	RANK_LOCAL_MERITS,
	RANK_DIALLED = RANK_LOCAL_MERITS + 16,
	RANK_PREFERRED,
	RANK_FIT,
};

struct candidates {
	size_t count;
	struct path_candidate pairs[CANDIDATES_MAX];
	const struct path *locals[CANDIDATES_MAX];
};

/* Keeps them sorted. Among equals, the first to be added comes first. */
static void add(struct candidates *all, const struct path *local, const struct port_address *remote,
		uint64_t rank)
{
	size_t place;

	if (all->count == CANDIDATES_MAX && rank <= all->pairs[CANDIDATES_MAX - 1].rank)
		return;
	all->count += all->count < CANDIDATES_MAX;
	for (place = all->count - 1; place && rank > all->pairs[place - 1].rank; place--) {
		all->pairs[place] = all->pairs[place - 1];
		all->locals[place] = all->locals[place - 1];
	}
	all->pairs[place] =
		(struct path_candidate){ { port_id(local->port), local->local.address, *remote },
					 rank };
	all->locals[place] = local;
}

static void pick(struct peer *peer, const struct candidates *all, usec_t since,
		 struct pairing *pairing)
{
	const struct path_choice choice = engine_choose_path(peer, all->pairs, all->count, since);
	const struct path *local = all->locals[choice.index];

	*pairing = (struct pairing){
		.verdict = choice.verdict,
		.path = *local,
		.ends = all->pairs[choice.index].ends,
		.fit = (enum path_fit)(all->pairs[choice.index].rank >> RANK_FIT),
	};
	for (size_t i = 0; i < all->count; i++) {
		pairing->has_other_gid |= all->locals[i] != local;
		pairing->has_other_port |= all->locals[i]->port != local->port;
	}
}

/* With a @port, only its GIDs are candidates. */
static bool pair_port(struct viewpoint from, struct peer *peer, const struct address *dialled,
		      const struct path_list *list, const struct port *port, usec_t since,
		      struct pairing *pairing)
{
	const struct path_view view = transports_view_of(from.transports, from.netns);
	struct candidates all;

	all.count = 0;
	for (size_t i = 0; i < list->count; i++) {
		const struct path *local = &list->paths[i];

		for (size_t j = 0; (!port || local->port == port) && j < peer->port_count; j++) {
			const struct announced_port *remote = &peer->ports[j];
			const uint64_t fit = path_fit(&view, local, &remote->address, dialled);
			const uint64_t is_dialled =
				!memcmp(remote->address.gid, dialled->bytes, GID_SIZE);

			if (fit != FIT_NONE)
				add(&all, local, &remote->address,
				    fit << RANK_FIT |
					    (uint64_t)remote->is_preferred << RANK_PREFERRED |
					    is_dialled << RANK_DIALLED |
					    (uint64_t)local->merits << RANK_LOCAL_MERITS |
					    (uint64_t)(i == j) << RANK_SAME_POSITION);
		}
	}
	if (all.count)
		pick(peer, &all, since, pairing);
	return all.count;
}

bool pair_as_caller(struct viewpoint from, struct peer *peer, const struct address *dialled,
		    const struct path_list *list, usec_t since, struct pairing *pairing)
{
	return pair_port(from, peer, dialled, list, NULL, since, pairing);
}

void pair_as_acceptor(struct peer *peer, const struct port_address *caller,
		      const struct path_list *list, usec_t since, struct pairing *pairing)
{
	struct candidates all;
	size_t i = 0;

	all.count = 0;
	do
		add(&all, &list->paths[i], caller, list->paths[i].merits);
	while (++i < list->count);
	pick(peer, &all, since, pairing);
}

static bool has_rail(const struct rails *rails, uint32_t port)
{
	for (size_t i = 0; i < rails->count; i++)
		if (rails->rails[i].port == port)
			return true;
	return false;
}

bool rails_survey(struct viewpoint from, struct peer *peer, const struct ipc_route *route,
		  usec_t since, struct rails *rails)
{
	struct path_list list;
	struct fault ignored;
	bool are_decided = true;

	rails->count = 0;
	resolve_alternatives(from, route, &list, &ignored);
	for (const struct path *local = list.paths; local < list.paths + list.count; local++) {
		struct rail *rail = &rails->rails[rails->count];
		struct pairing pairing;

		if (has_rail(rails, port_id(local->port)))
			continue;
		*rail = (struct rail){ .port = port_id(local->port) };
		rails->count++;
		if (!pair_port(from, peer, &route->peer, &list, local->port, since, &pairing))
			continue;
		rail->meets_peer = true;
		rail->is_decided = pairing.verdict == CHOICE_MADE || pairing.verdict == CHOICE_NONE;
		rail->ends = pairing.ends;
		rail->fit = pairing.fit;
		rail->why = pairing.path.why;
		are_decided &= rail->is_decided;
	}
	return are_decided;
}

int explain_dead_path(const struct transports *transports, const struct peer_path *path,
		      struct fault *fault)
{
	const struct port *port = devices_port(transports->devices, path->ends.local_port);
	const char *advice = "check that both ports are on one fabric";

	if (path->standing == PATH_LOCAL_PORT_DOWN)
		advice = "that port is down, or has lost the address";
	else if (path->standing == PATH_PEER_PORT_DOWN)
		advice = "the other port is down, or has lost the address";
	else if (path->ends.local.fabric != FABRIC_INFINIBAND)
		advice = "let UDP port 4791 through both hosts' firewalls and the switches, and "
			 "check the routes";
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "RDMA packets do not cross between %s port %u (%s) and %s; %s",
			 port ? port->device->name : "a removed device", port ? port->number : 0,
			 gid_text(path->ends.local.gid).text, gid_text(path->ends.remote.gid).text,
			 advice);
}
