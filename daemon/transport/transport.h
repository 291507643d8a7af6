/* SPDX-License-Identifier: BSD-2-Clause */
/* What carries the engine's messages. Whatever is peculiar to a protocol stays behind this. */
#ifndef DAEMON_TRANSPORT_TRANSPORT_H
#define DAEMON_TRANSPORT_TRANSPORT_H

#include "daemon/daemon.h"
#include "daemon/security/rate.h"
#include "proto/ipc/ipc.h"

/* What becomes of a ready connection when the daemon restarts. */
enum after_restart {
	RESTART_RESUMES,
	RESTART_ENDS,
	RESTART_DETACHES, /* the QPs go on, but neither end will hear of the other again */
};

struct transport {
	enum qplink_transport id;
	size_t max_data;
	uint32_t fixed_psn; /* 0: random */
	enum after_restart after_restart;

	/* Returns false after logging why. stop() is called in any case. */
	bool (*start)(struct daemon *daemon);
	void (*stop)(struct daemon *daemon);

	/* Checks the kind of a peer's address, and fills in what the caller left out. */
	int (*complete_address)(struct daemon *daemon, struct address *peer, struct fault *fault);
	/* The link for a new connection. It need not be up yet. */
	struct peer_link *(*reach)(struct daemon *daemon, const struct connect_request *request,
				   const struct path *path, struct fault *fault);
	/* As in struct engine_ops. */
	void (*send)(struct peer_link *link, const struct msg *msg);

	/* The rest are optional. */

	/* Checks or adjusts the path of a caller or an acceptor. */
	int (*fit_path)(struct daemon *daemon, struct path *path, struct fault *fault);
	/* Sends what has been gathered during the pass. */
	void (*flush)(struct daemon *daemon);
	/* A listener comes or goes. Its options keep their address for as long as it lives. */
	int (*listen)(struct daemon *daemon, const struct ipc_listen *options, struct fault *fault);
	void (*unlisten)(struct daemon *daemon, const struct ipc_listen *options);
	void (*device_changed)(struct daemon *daemon, struct device *device,
			       enum device_change change);
};

/* What a peer's `user` points to: the start of its transports' own state. */
struct remote {
	const struct transport *transports[LINK_KINDS];
	bool authenticated;
	struct rate requests;
	void (*forget)(struct remote *remote, const struct conn *conn); /* optional */
	void (*free)(struct remote *remote);
};

/* NULL if there is no such transport. */
const struct transport *transport_find(enum qplink_transport id);

/* These are for a link that is up, or has been. */
const struct transport *transport_of(const struct peer_link *link);
bool link_is_authenticated(const struct peer_link *link);

/* The engine's calls. */
void transport_send(struct peer_link *link, const struct msg *msg);
void transport_conn_freed(struct conn *conn);
void transport_peer_freed(struct peer *peer);

/* Each of these calls every transport. */
bool transports_start(struct daemon *daemon);
void transports_stop(struct daemon *daemon);
void transports_flush(struct daemon *daemon);
int transports_listen(struct daemon *daemon, const struct ipc_listen *options, struct fault *fault);
void transports_unlisten(struct daemon *daemon, const struct ipc_listen *options);
void transports_device_changed(struct daemon *daemon, struct device *device,
			       enum device_change change);

#endif
