/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The paths to a peer. A path is a pair of ports and GIDs, one on each host, with a state of its
 * own (path_trial.h). The engine's caller ranks the pairs that it could use; the engine tries them
 * with CHECKs, picks the best that works, and watches it.
 *
 * A peer owns its paths. One lasts while a connection uses it, and for the idle time after it was
 * last used or asked for. Paths are freed only in engine_run() and with their peer.
 */
#ifndef PROTO_ENGINE_PATHS_H
#define PROTO_ENGINE_PATHS_H

#include "proto/codec/msg.h"
#include "proto/engine/path_trial.h"

struct conn;
struct peer;

struct path_ends {
	uint32_t local_port; /* the caller's number for it, which the engine only carries */
	struct port_address local, remote;
};

/* What ops->path_standing() says of a path, before any packet is sent. */
enum path_standing {
	PATH_CAN_BE_CHECKED,
	PATH_CANNOT_BE_CHECKED, /* datagrams cannot pass, though a connection's packets may */
	PATH_LOCAL_PORT_DOWN,
	PATH_PEER_PORT_DOWN, /* the engine finds this out itself */
};

struct peer_path {
	struct peer *peer;
	struct path_ends ends;
	struct path_trial trial;
	enum path_standing standing;
	uint32_t service_qpn; /* of the peer's port; 0 if it has never named one */
	uint32_t users;	      /* live connections */

	/* The rest is private to the engine. */
	usec_t wanted_at; /* 0 while only the peer has asked about it */
	enum qplink_path_state before_review;
	bool review_changed_it; /* and the owner has yet to be told */
	struct peer_path *prev, *next;
};

struct path_candidate {
	struct path_ends ends;
	uint64_t rank; /* the higher, the better */
};

enum choice_verdict {
	CHOICE_MADE,	  /* the candidate works, or cannot be checked */
	CHOICE_WAITING,	  /* a better one than any that works has yet to use up its head start */
	CHOICE_UNDECIDED, /* none has answered, and the candidate is the best that still may */
	CHOICE_NONE,	  /* all are dead; the candidate is the first */
};

struct path_choice {
	enum choice_verdict verdict;
	size_t index;
};

/*
 * Picks among at least one candidate, sorted best first, and has them tried as far as need be. A
 * path that was found dead before @since is tried again if no other works. No callback comes.
 */
struct path_choice engine_choose_path(struct peer *peer, const struct path_candidate *candidates,
				      size_t count, usec_t since);

/* Returns NULL if there is no such path. */
struct peer_path *engine_find_path(const struct peer *peer, const struct path_ends *ends);

/* The peer's announcement of a port, or NULL. */
const struct announced_port *engine_find_port(const struct peer *peer,
					      const struct port_address *address);

/*
 * Replaces what the peer has announced. Only if the list @is_whole does a missing port count as
 * down.
 */
void engine_set_ports(struct peer *peer, const struct announced_port *ports, uint8_t count,
		      bool is_whole);

/* Asks ops->path_standing() again about each path. Call it when the local ports have changed. */
void engine_review_paths(struct peer *peer);

/* Has each working path tried again, which counts as unusable until it has answered. */
void engine_check_paths_now(struct peer *peer);

/* Takes in a CHECK that came by datagram to @local_port, from the peer's service QP @qpn. */
void engine_receive_check(struct peer *peer, uint32_t local_port, uint32_t qpn,
			  const struct msg *msg);

/*
 * Holds a request back, at either end, and has ops->choose_path() called whenever there is news of
 * the peer's paths: from when its ports are known, until engine_use_path() or the request's end.
 */
void engine_await_path(struct conn *conn);

/* Makes a connection use a path, or none that is known if @ends is NULL, and ends its wait. */
void engine_use_path(struct conn *conn, const struct path_ends *ends);

#endif
