/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The connection manager joins the clients to the engine.
 *
 *   Object        What it is                                       Owner
 *   conn_manager  The engine, the services and the recovery state  The daemon
 *   endpoint      A client's side of one of the engine's conns     Its client
 *   attempt       What an endpoint needs only until it is ready    Its endpoint, then its move
 *   address_race  A RESOLVE that is trying addresses or ports       Its client
 *   listener      A client's claim on a service                    Its client
 *   service       A name, with its listeners                       The manager, while it has any
 *   group         The endpoints that are QPs of one group          The manager, while it has any
 *   orphan        A conn from before a restart, not yet claimed    The manager
 *
 * Everything runs on the loop's thread. The only upward calls go to struct conn_observer, and to a
 * struct conn_holder that a higher layer has embedded.
 */
#ifndef DAEMON_CONN_MANAGER_H
#define DAEMON_CONN_MANAGER_H

#include "daemon/client/client.h"
#include "daemon/rdma/qp_states.h"
#include "daemon/transport/transport.h"

struct endpoint;
struct listener;

struct conn_holder;

/* These are as in struct engine_ops. A holder gives NULL for what cannot happen to it. */
struct conn_holder_ops {
	void (*choose_path)(struct conn_holder *holder);
	void (*path_changed)(struct conn_holder *holder, enum qplink_path_state before);
	void (*move_qp)(struct conn_holder *holder, struct bytes data);
	/* The handshake has moved on from the stage @before. */
	void (*advanced)(struct conn_holder *holder, enum hs_state before);
	void (*ready)(struct conn_holder *holder);
	void (*control)(struct conn_holder *holder, struct bytes data);
	void (*ended)(struct conn_holder *holder, const struct ending *ending);
};

/* Whatever holds one of the engine's connections embeds this, and conn->user points to it. */
struct conn_holder {
	const struct conn_holder_ops *ops;
	struct conn *conn; /* NULL while it holds none */
};

/* Something that went wrong before there was a connection. Only the stage is required. */
struct refusal {
	const char *stage;
	const struct client *client; /* whom it concerns; if NULL, only administrators see it */
	const char *service;
	const struct address *peer;
	enum qplink_transport transport;
	const char *device;
	struct bytes reject_data;
};

/* What the manager tells whoever keeps the statistics. None of these may change a connection. */
struct conn_observer {
	void (*refused)(struct conn_observer *observer, const struct refusal *refusal,
			const struct fault *fault);
	void (*listener_opened)(struct conn_observer *observer, const struct listener *listener);
	void (*listener_closed)(struct conn_observer *observer, const struct listener *listener);
	void (*began)(struct conn_observer *observer, const struct endpoint *endpoint);
	/* A handshake has got past @stage, in which it spent @duration. */
	void (*stage_done)(struct conn_observer *observer, enum hs_state stage, usec_t duration);
	void (*ready)(struct conn_observer *observer, const struct endpoint *endpoint);
	/* A ready connection's path has died, or works again. */
	void (*path_changed)(struct conn_observer *observer, const struct endpoint *endpoint);
	void (*ended)(struct conn_observer *observer, const struct endpoint *endpoint,
		      const struct ending *ending, const struct fault *fault);
};

/* What recovery.c keeps. */
struct recovery {
	struct absent_owner *absent_owners; /* by context key */
	uint32_t orphan_count;
	struct loop_timer owner_check;
	struct loop_timer grace_over; /* it runs once a request has been deferred */
};

#define KEPT_NAMES_MAX 64

/* The name of a service that a process in the daemon's own network namespace has had lately. */
struct kept_name {
	char name[QPLINK_SERVICE_MAX + 1];
	usec_t until;
};

/* Set the first group of fields and zero the rest. */
struct conn_manager {
	struct loop *loop;
	const struct settings *settings;
	struct quotas *quotas;
	struct clients *clients;
	struct transports *transports;
	struct conn_observer *observer;

	struct engine engine;
	struct service *services; /* by name */
	struct kept_name kept_names[KEPT_NAMES_MAX];
	bool is_draining;
	char drain_reason[IPC_ARGUMENT_MAX + 1];
	struct group *groups;
	struct recovery recovery;
	struct qp_states qp_states;
	struct qp_states_wait after_port_change;
	usec_t started_at;
};

static inline struct conn_manager *manager_of(const struct peer *peer)
{
	return container_of(peer->engine, struct conn_manager, engine);
}

static inline void holder_attach(struct conn_holder *holder, const struct conn_holder_ops *ops,
				 struct conn *conn)
{
	*holder = (struct conn_holder){ ops, conn };
	conn->user = holder;
}

/* The holder hears no more of its connection, which stays as it is. */
static inline void holder_detach(struct conn_holder *holder)
{
	if (holder->conn)
		holder->conn->user = NULL;
	holder->conn = NULL;
}

/* Fills in the callbacks of @ops that concern connections, and leaves those about peers. */
void manager_fill_engine_ops(struct engine_ops *ops);

/* Fails, with the administrator's reason, while the host is being drained. */
int manager_check_open(const struct conn_manager *manager, struct fault *fault);

/* @ops must last until manager_destroy(). */
void manager_start(struct conn_manager *manager, const struct engine_ops *ops,
		   const struct hello *self);

/* Tells the holders of a path's connections that it has changed, as in struct engine_ops. */
void manager_path_changed(struct peer_path *path, enum qplink_path_state before);

/* Ends the connections whose QP a change of this device's ports or GIDs has killed. */
void manager_device_changed(struct conn_manager *manager, struct device *device);

/* Gives the engine the settings as they are now. */
void manager_reload(struct conn_manager *manager);

/* Call it once the clients have left. The peers are told nothing. */
void manager_destroy(struct conn_manager *manager);

#endif
