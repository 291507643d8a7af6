/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An endpoint joins one of the engine's connections to the client that holds it. It lasts from the
 * CONNECT, the peer's request or the CLAIM until the connection ends.
 */
#ifndef DAEMON_CONN_ENDPOINT_H
#define DAEMON_CONN_ENDPOINT_H

#include "daemon/conn/manager.h"
#include "daemon/conn/fair_queue.h"
#include "daemon/rdma/mover/mover.h"
#include "daemon/conn/resolve.h"
#include "daemon/rdma/sa/path_records.h"
#include "proto/qp/deciders.h"

/* What only the handshake needs. It outlives its endpoint while a worker is inside the QP. */
struct attempt {
	struct endpoint *endpoint;
	struct client *client;
	uint64_t handle;
	struct qp_terms terms; /* for an acceptor, fixed when the request is shown */
	struct address local;  /* the IP address that routing picked, or that the caller dialled */
	bool rd_in_is_scarce;  /* what is left of the device's total has lowered the terms */
	bool authenticated;    /* when the request came, whatever has changed since */
	usec_t stage_at;       /* when the present stage began */
	uint8_t *data;	       /* the peer's private data, until the client gets it */
	size_t data_size;

	struct qp_options options; /* the application's */
	struct label label;	   /* a request's */
	bool is_shared;	     /* its listener's service is, so it keeps @data until it is decided */
	bool local_is_named; /* @local was named as the source or dialled; routing did not pick it
			      */
	struct record_wait record_wait;
	void (*after_record)(struct attempt *attempt);

	uint64_t listener_handle;  /* for finding the listener again, after the waits for a path and
				      its record */
	struct listener *listener; /* while undecided */
	struct fair_item place;	   /* in its queue, until shown */

	/* Only during engine_accept(): what the client is applying already, or NULL. */
	const struct qp_plan *clients_plan;
	struct verbs_file *file; /* set if the daemon drives, and so owes READY or RELEASED */
	uint32_t qp_handle;
	struct attempt_move *moving;
};

/* How a connection came to be as it is. All is zero for one from before a restart. */
struct history {
	const char *gid_why; /* as in struct path */
	uint32_t stage_us[HS_READY];
	uint8_t stages;			   /* a bit for each that has been passed */
	uint8_t deciders[ATTRIBUTE_COUNT]; /* enum decider, once it is ready */
};

struct endpoint {
	struct conn_holder holder;
	struct conn_manager *manager;
	struct client *client;
	uint64_t handle;
	struct attempt *attempt;     /* NULL once ready */
	struct group_member *member; /* NULL unless it is in a group */
	struct transport *transport;
	struct port *port;
	struct address peer;
	char service[QPLINK_SERVICE_MAX + 1];
	enum qplink_drive drive;
	bool is_caller;
	bool waits;	      /* its client asks again, for a reason that may pass */
	bool known_to_client; /* and so gets ENDED; its own CLOSE or REJECT clears this */
	bool owes_path_state; /* its client was congested when that changed */
	uint8_t rd_in_held;   /* of its device's pool */
	int16_t rd_in_asked, rd_out_asked; /* OPTION_UNSET if left to us */
	usec_t started_at;
	struct history history;
	UT_hash_handle by_handle;
};

/* Returns an endpoint with no connection and no attempt yet, or NULL with a fault. */
struct endpoint *endpoint_new(struct conn_manager *manager, struct client *client, uint64_t handle,
			      struct transport *transport, struct port *port, struct fault *fault);
void endpoint_free(struct endpoint *endpoint);

/*
 * Gives an undecided request to another client of the same user. Returns false if memory is short.
 */
bool endpoint_change_client(struct endpoint *endpoint, struct client *client);

/* Which sections of the settings apply to it. */
static inline struct qp_scope endpoint_scope(const struct endpoint *endpoint)
{
	return (struct qp_scope){ endpoint->port ? endpoint->port->device->name : NULL,
				  &endpoint->peer, endpoint->service };
}

/* Makes the endpoint the holder of @conn. */
void endpoint_attach(struct endpoint *endpoint, struct conn *conn);

/* Counts the endpoint's rd_in against its device, in place of any that it had before. */
void endpoint_hold_rd_in(struct endpoint *endpoint, uint8_t depth);

/* Returns NULL for a request that still waits in its listener's queue, as for no endpoint. */
struct endpoint *endpoint_find(struct client *client, uint64_t handle);

/* Ends a client's connections, on one device or on all. With reason NONE nobody is told. */
void endpoints_close(struct client *client, const struct device *device, enum qplink_reason reason);

/* endpoint_start.c */

/* Returns an endpoint for a request that its client has not seen yet, or NULL with a fault. */
struct endpoint *endpoint_for_request(struct client *client, struct conn *conn,
				      const struct msg *req, const struct resolution *resolution,
				      struct fault *fault);

/* The partition that an accept without options would be in, or 0 if that is still open. */
uint16_t endpoint_request_pkey(const struct endpoint *endpoint);

/* Sends the client the REQUEST, and fixes the terms on which it may accept. */
void endpoint_send_request(struct endpoint *endpoint, uint64_t listener);

/* These act on the client's CONNECT and ACCEPT. */
void endpoint_connect(struct conn_manager *manager, struct client *client,
		      const struct ipc_msg *msg);
void endpoint_accept(struct client *client, const struct ipc_msg *msg);

/* endpoint_path.c */

/* Gives a caller's request the best GID of its port that works, or leaves it waiting. */
void endpoint_choose_gid(struct endpoint *endpoint);

/* The local GIDs that could answer a caller, best first. @dialled may be ADDRESS_NONE. */
int endpoint_list_ports(const struct client *client, const struct peer_link *link,
			const struct port_address *caller, const struct address *dialled,
			const char *device, struct path_list *list, struct fault *fault);

/*
 * Moves a request's endpoint to the best of @list that works. Returns false if it has to go on
 * waiting, or has ended.
 */
bool endpoint_choose_port(struct endpoint *endpoint, const struct path_list *list);

/* Has the connection use the path between the ports in its two offers. */
void endpoint_use_agreed_path(const struct endpoint *endpoint);

static inline enum qplink_path_state endpoint_path_state(const struct endpoint *endpoint)
{
	const struct peer_path *path = endpoint->holder.conn->path;

	return path ? path->trial.state : QPLINK_PATH_UNCHECKED;
}

/* A client that is not reading gets only the last state, from the second call. */
void endpoint_send_path_state(struct endpoint *endpoint);
void endpoints_send_path_states(struct client *client);

void endpoint_path_changed(struct endpoint *endpoint, enum qplink_path_state before);

/* port_change.c */

/* Ends a connection whose QP has lost its GID or LID. The endpoint is then freed. */
void endpoint_check_gid(const struct endpoint *endpoint);

/* attempt.c */

/* Gives the endpoint an attempt on @path, within limits.user_pending. */
int attempt_begin(struct endpoint *endpoint, const struct path *path, struct fault *fault);

/* Copies the peer's private data. Returns false if memory is short. */
bool attempt_keep_data(struct attempt *attempt, struct bytes data);
void attempt_drop_data(struct attempt *attempt);

/*
 * Calls @then, at once or from the loop, with the terms' path record filled in if one is to be had.
 * If there is no path, or none without a record, it ends the connection instead. @pkey may
 * be 0 for any partition.
 */
void attempt_find_record(struct attempt *attempt, uint16_t pkey,
			 void (*then)(struct attempt *attempt));

/* Has a worker or the client move the QP to RTS. For a caller, @data is the accept's. */
void attempt_move_qp(struct attempt *attempt, struct bytes data);

/* Parts the attempt from its endpoint. Unless @ready, RELEASED follows when it is due. */
void attempt_end(struct attempt *attempt, bool ready);

#endif
