/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Named services and their listeners. A listener's client is shown up to `backlog` undecided
 * requests. More wait in a fair queue, and beyond that the caller is told "busy".
 */
#ifndef DAEMON_CONN_SERVICE_H
#define DAEMON_CONN_SERVICE_H

#include "daemon/conn/endpoint.h"

struct listener {
	struct conn_manager *manager;
	struct client *client;
	uint64_t handle;
	struct ipc_listen options;
	struct service *service;
	bool is_closing;	 /* it takes no more requests */
	uint32_t shown;		 /* undecided requests that the client has been sent */
	uint32_t awaiting_paths; /* requests in no queue yet, for want of a path or its record */
	struct fair_queue queue;
	usec_t started_at;
	UT_hash_handle by_handle;
	struct listener *prev, *next; /* of the same service, in the order of their turns */
};

/* These act on the client's LISTEN and CLOSE, and on its leaving. listener_close() accepts NULL. */
void listener_open(struct conn_manager *manager, struct client *client, const struct ipc_msg *msg);
void listener_close(struct listener *listener);
void listeners_close(struct client *client);

/*
 * The client is leaving, so the other listeners of its shared services get its undecided requests.
 */
void listeners_pass_on_requests(struct client *client);

/*
 * Gives an undecided request to another listener of its shared service, and returns true; or
 * returns false if there is none. The request may have ended if it returns true.
 */
bool service_pass_on(struct attempt *attempt);

/* The client reads again, so show it what has been waiting. */
void listeners_resume(struct client *client);

/* The request has been decided or has ended. Does nothing for an attempt that has no listener. */
void listener_forget(struct attempt *attempt);

/* These serve admit() and request() of struct engine_ops. */
int service_admit(struct peer_link *link, const struct msg *req, uint32_t *uid,
		  struct fault *fault);
void service_request(struct conn *conn, const struct msg *req);

/* There is news of the paths for a request that has been waiting for one. */
void service_choose_path(struct attempt *attempt);

#endif
