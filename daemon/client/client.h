/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The applications on the UNIX socket. This folder moves their packets and keeps the verbs
 * descriptors that they lend (loan.h). What a message means is left to struct client_ops.
 *
 * Ownership: the daemon owns one struct clients, which owns each struct client. A client is freed
 * once it has left and no worker is inside one of its QPs. All of this runs on the loop's thread.
 */
#ifndef DAEMON_CLIENT_CLIENT_H
#define DAEMON_CLIENT_CLIENT_H

#include "daemon/base/loop.h"
#include "daemon/rdma/path/netns.h"
#include "daemon/security/quota.h"
#include "proto/base/table.h"
#include "proto/codec/msg.h"
#include "proto/ipc/ipc.h"

#define PROGRAM_NAME_SIZE 32

struct client;
struct clients;

/* Names a library context, across restarts of the daemon. */
struct context_key {
	uint64_t context;
	uint32_t uid;
	uint32_t zero;
};

/* Whether a client is in a group, which cannot change while it is connected. */
struct membership {
	gid_t group;
	bool known, holds;
};

struct client_ops {
	/* Acts on a message that client.c does not handle itself. An error drops the client. */
	int (*dispatch)(struct client *client, const struct ipc_msg *msg, struct fault *fault);
	/* The client was congested, and has now read all of its output. */
	void (*drained)(struct client *client);
	/* Must close all that the client holds. With reason NONE, the peers are told nothing. */
	void (*left)(struct client *client, enum qplink_reason reason);
	/* A namespace's GIDs have come into use, or gone out of it. */
	void (*namespaces_changed)(struct clients *clients);
};

struct client {
	struct clients *clients;
	uint32_t uid;
	struct process_id process;
	char program[PROGRAM_NAME_SIZE]; /* by its own word; /proc may be hidden from us */
	struct membership admins, operators;
	uint64_t netns_cookie; /* of its network namespace; 0 if that is the daemon's */
	struct netns *netns;   /* NULL unless it has lent that namespace's routes */
	struct context_key key;
	bool greeted;
	uint32_t features; /* enum ipc_feature, from its HELLO */
	bool registered;   /* it has claimed every connection that it had before our start */
	bool said_bye;
	bool sends_much; /* its last packet held many commands, so one packet makes a whole turn */
	bool has_waited; /* for a service, so it is told of the peers' new listeners */
	bool keeps_answers; /* it has had a resolve that lasts, and no notice of a change since */
	bool is_owed_path_states; /* some of its endpoints' have changed while it was congested */
	bool gone;		  /* ops->left() has been called */
	bool output_closed;	  /* nothing can be sent to it any more */

	/* These are looked up by the client's own handles, so it can reach nobody else's. */
	struct endpoint *endpoints;
	struct listener *listeners;
	struct address_race *address_races;
	struct loan *loans;
	uint32_t lists_asked; /* and not answered yet */

	/* The end of the socket tells the library that its QPs are free, so it waits for these. */
	uint32_t moves_in_flight;
	int fd;
	struct event *readable, *writable;
	struct packet *backlog; /* what the socket had no room for */
	size_t backlog_size;
	struct wire output; /* over the buffer below */
	UT_hash_handle by_key;
	struct client *prev, *next;
	struct client *unflushed_prev, *unflushed_next;
	uint8_t buffer[IPC_PACKET_MAX];
};

/* Set the first group of fields and zero the rest. */
struct clients {
	struct loop *loop;
	const struct settings *settings;
	struct quotas *quotas;
	struct devices *devices;
	struct mover *mover;
	struct netns **namespaces;
	const struct client_ops *ops;

	uint64_t netns_cookie;
	struct client *all, *by_key, *unflushed;
	uint32_t count;
	uint32_t loan_count;
	struct unix_socket *socket;
	struct inbox *inbox;
};

/* Listens on daemon.socket. Returns false after logging why. */
bool clients_start(struct clients *clients);

/* Writes the output that has been gathered. Call it at the end of each pass. */
void clients_flush(struct clients *clients);

/* Closes the socket and makes every client leave, with reason NONE. */
void clients_stop(struct clients *clients);

/* Call it once the workers have ended, since their last jobs free the last clients. */
void clients_destroy(struct clients *clients);

/* These queue a message for the end of the pass. */
void client_send(struct client *client, const struct ipc_msg *msg);
void client_send_fault(struct client *client, uint64_t handle, const struct fault *fault);

/* The client is not reading, so it should be sent nothing that can wait. */
static inline bool client_is_congested(const struct client *client)
{
	return client->backlog != NULL;
}

/* The client has left so much unread that its commands are not read either. */
static inline bool client_is_over_output_limit(const struct client *client)
{
	return client->backlog_size > client->clients->settings->limits.output;
}

/* Undoes one count of moves_in_flight. This may free the client. */
void client_move_ended(struct client *client);

/* The lane in which the workers do a process's jobs. A user's lanes form one group. */
static inline uint64_t process_lane(uint32_t uid, uint32_t pid)
{
	return LANE_GROUP(uid) | (pid & INT32_MAX);
}

static inline uint64_t client_lane(const struct client *client)
{
	return process_lane(client->uid, client->process.pid);
}

#endif
