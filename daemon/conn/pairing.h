/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Pairs this host's GIDs with the ports that a peer has announced, ranks the pairs, and has the
 * engine pick one that works. Nothing here keeps state: ask again when there is news of the paths.
 */
#ifndef DAEMON_CONN_PAIRING_H
#define DAEMON_CONN_PAIRING_H

#include "daemon/conn/resolve.h"

/* The engine's pick. It is good only in this pass of the loop. */
struct pairing {
	enum choice_verdict verdict;
	struct path path;
	struct path_ends ends;
	enum path_fit fit;
	bool has_other_gid;  /* another local GID was a candidate too */
	bool has_other_port; /* and that on another port */
};

/* @since is as in engine_choose_path(). Returns false if no port of the peer fits any in @list. */
bool pair_as_caller(struct viewpoint from, struct peer *peer, const struct address *dialled,
		    const struct path_list *list, usec_t since, struct pairing *pairing);

/* @list must not be empty. */
void pair_as_acceptor(struct peer *peer, const struct port_address *caller,
		      const struct path_list *list, usec_t since, struct pairing *pairing);

/* One local port, and its best path to a peer. */
struct rail {
	uint32_t port;	 /* see port_id() */
	bool meets_peer; /* if not, nothing below is set */
	bool is_decided; /* its path works, is dead, or cannot be checked */
	struct path_ends ends;
	enum path_fit fit;
	const char *why; /* as in struct path */
};

struct rails {
	size_t count;
	struct rail rails[PATH_LIST_MAX];
};

/* Has every port that @route allows tried, the usual one first. True once all are decided. */
bool rails_survey(struct viewpoint from, struct peer *peer, const struct ipc_route *route,
		  usec_t since, struct rails *rails);

/* Says that packets do not cross a path, and what to check. Returns what fault_set() does. */
int explain_dead_path(const struct transports *transports, const struct peer_path *path,
		      struct fault *fault);

#endif
