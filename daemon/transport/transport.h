/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A transport carries the engine's messages between daemons. Whatever is peculiar to one protocol
 * stays behind struct transport_ops: native/ has tcp and ud, udapl/ has scm and ucm, and cm/ speaks
 * to the kernel's manager.
 *
 * Ownership: the daemon owns one struct transports, and each transport that it adds to it. The
 * engine owns the peers. A transport keeps its state for a peer in a struct transport_peer, which
 * peer->user points to, and which is freed with the peer.
 *
 * Everything runs on the loop's thread. The only upward calls go to the engine.
 */
#ifndef DAEMON_TRANSPORT_TRANSPORT_H
#define DAEMON_TRANSPORT_TRANSPORT_H

#include "daemon/rdma/path/netns.h"
#include "daemon/security/quota.h"
#include "daemon/security/rate.h"
#include "daemon/security/security.h"
#include "daemon/transport/stream.h"
#include "proto/engine/engine.h"
#include "proto/ipc/ipc.h"

struct transport;

/* The list of transports, and the parts that they use. Zero the list, and set the rest. */
struct transports {
	struct loop *loop;
	const struct settings *settings;
	struct engine *engine;
	struct devices *devices;
	struct security *security;
	struct quotas *quotas;
	struct streams streams;

	struct transport *list;
	struct netns *namespaces; /* the clients', other than the daemon's own */
};

struct transport_ops {
	/* Releases everything. The engine has been destroyed, so no peer is left. */
	void (*stop)(struct transport *transport);
	/* Checks the kind of a peer's address, and fills in what the caller left out. */
	int (*complete_address)(struct transport *transport, struct address *peer,
				struct fault *fault);
	/* Returns the link for a new connection, which need not be up yet, or NULL with a fault. */
	struct peer_link *(*reach)(struct transport *transport,
				   const struct connect_request *request, const struct path *path,
				   struct fault *fault);
	/* As in struct engine_ops. */
	void (*send)(struct peer_link *link, const struct msg *msg);
	/* Only with RESTART_RESUMES: makes sure that the engine has a peer for a client's claim. */
	int (*prepare_claim)(struct transport *transport, const struct claim *claim,
			     struct fault *fault);

	/* The rest are optional. */

	/* Checks or adjusts the path of a caller or an acceptor. */
	int (*fit_path)(struct transport *transport, struct path *path, struct fault *fault);
	/* Sends what has been gathered during the pass. */
	void (*flush)(struct transport *transport);
	/* A listener opens or closes. @options points to the same place for both calls. */
	int (*listen)(struct transport *transport, const struct ipc_listen *options,
		      struct fault *fault);
	void (*unlisten)(struct transport *transport, const struct ipc_listen *options);
	void (*device_changed)(struct transport *transport, struct device *device,
			       enum device_change change);
};

/* What becomes of a ready connection when the daemon restarts. */
enum after_restart {
	RESTART_RESUMES,
	RESTART_ENDS,
	RESTART_DETACHES, /* the QPs go on, but neither end will hear of the other again */
};

/* It is embedded in the transport's own state. */
struct transport {
	enum qplink_transport id;
	uint32_t fixed_psn; /* the PSN that the protocol prescribes, or 0 for a random one */
	enum after_restart after_restart;
	const struct transport_ops *ops;

	/* transports_add() sets these. */
	struct transports *shared;
	struct transport *next;
};

/* It is embedded in a transport's state for one peer. */
struct transport_peer {
	struct transport *transports[LINK_KINDS]; /* which one carries each of the peer's links */
	bool authenticated;			  /* it has proved that it holds a cluster key */
	struct rate requests, controls;

	/* Optional: the engine is done with one of the peer's connections. */
	void (*conn_freed)(struct transport_peer *base, const struct conn *conn);
	void (*free)(struct transport_peer *base);
};

void transports_add(struct transports *transports, struct transport *transport);

/* Returns NULL if there is no such transport. */
struct transport *transports_find(const struct transports *transports, enum qplink_transport id);

/* Each of these calls every transport, in the order in which they were added. */
void transports_stop(struct transports *transports);
void transports_flush(struct transports *transports);
int transports_listen(struct transports *transports, const struct ipc_listen *options,
		      struct fault *fault);
void transports_unlisten(struct transports *transports, const struct ipc_listen *options);
void transports_device_changed(struct transports *transports, struct device *device,
			       enum device_change change);

/* The devices as they are now, with the preferences in the settings, for choosing a path. */
static inline struct path_view transports_path_view(const struct transports *transports)
{
	const struct settings *settings = transports->settings;

	return path_view(transports->devices, &settings->network.device, &settings->network.subnet);
}

/* The same for the clients of a network namespace; NULL stands for the daemon's own. */
static inline struct path_view transports_view_of(const struct transports *transports,
						  struct netns *netns)
{
	return netns_view(netns, transports_path_view(transports));
}

/* Returns NULL if no transport has dealt with the peer yet. */
static inline struct transport_peer *transport_peer_of(const struct peer *peer)
{
	return peer->user;
}

/* @link must be up, or have been up. */
static inline struct transport *transport_of(const struct peer_link *link)
{
	return transport_peer_of(link->peer)->transports[link->kind];
}

static inline bool peer_is_authenticated(const struct peer *peer)
{
	return transport_peer_of(peer) && transport_peer_of(peer)->authenticated;
}

/* These are for struct engine_ops. */
void transport_send(struct peer_link *link, const struct msg *msg);
void transport_conn_freed(struct conn *conn);
void transport_peer_freed(struct peer *peer);

#endif
