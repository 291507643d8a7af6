/* SPDX-License-Identifier: BSD-2-Clause */
/* The applications on the UNIX socket. client.c moves their packets; command.c obeys them. */
#ifndef DAEMON_CLIENT_CLIENT_H
#define DAEMON_CLIENT_CLIENT_H

#include "daemon/daemon.h"
#include "lib/common/workers.h"
#include "proto/ipc/ipc.h"

#define PROGRAM_NAME_SIZE 32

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

struct client {
	struct daemon *daemon;
	uint32_t uid;
	struct process_id process;
	char program[PROGRAM_NAME_SIZE]; /* by its own word; /proc may be hidden from us */
	struct membership admin;
	struct context_key key;
	bool greeted;
	bool registered; /* it has claimed all that it has */
	bool leaving;	 /* it has said goodbye */
	bool gone;
	bool deaf; /* nothing can be sent to it any more */

	/* By the client's handles, so it can reach nothing but its own. */
	struct endpoint *endpoints;
	struct listener *listeners;
	struct lent_file *files;

	/* The socket stays open while a worker is inside one of its QPs. */
	uint32_t moves;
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

struct clients {
	struct daemon *daemon;
	struct client *all, *by_key, *unflushed;
	uint32_t count;
	uint32_t lent_files;
	struct unix_socket *socket;
	struct inbox *inbox;
};

/* Returns false after logging why. */
bool clients_start(struct daemon *daemon);
void clients_flush(struct clients *clients);

/* To stop: abandon, which tells nobody anything; wait for the workers; free. Both take NULL. */
void clients_abandon(struct clients *clients);
void clients_free(struct clients *clients);

/* Queues a message for the end of the pass. */
void client_send(struct client *client, const struct ipc_msg *msg);
void client_send_fault(struct client *client, uint64_t handle, const struct fault *fault);

/* It is not reading, so send it nothing that can wait. */
static inline bool client_is_congested(const struct client *client)
{
	return client->backlog != NULL;
}

/* It has left so much unread that it is not read either. */
static inline bool client_is_swamped(const struct client *client)
{
	return client->backlog_size > client->daemon->settings->limits.output;
}

/* A worker has left one of its QPs. This may free the client. */
void client_move_ended(struct client *client);

/* The owner under which the workers do a process's jobs. */
static inline uint64_t process_lane(uint32_t uid, uint32_t pid)
{
	return LANE_GROUP(uid) | (pid & INT32_MAX);
}

static inline uint64_t client_lane(const struct client *client)
{
	return process_lane(client->uid, client->process.pid);
}

/* command.c */

/* Takes the descriptor, leaving -1, if the message has a use for it. Fails to drop the client. */
int client_obey(struct client *client, const struct ipc_msg *msg, int *fd, struct fault *fault);

/* Closes all that the client holds. With reason NONE, the peers are told nothing. */
void client_release_all(struct client *client, enum qplink_reason reason);

void client_lose_device(struct client *client, const struct device *device);

/* The descriptor that the client has lent under this handle, for use on @device. */
struct verbs_file *client_file(struct client *client, uint64_t handle, const struct device *device,
			       struct fault *fault);

#endif
