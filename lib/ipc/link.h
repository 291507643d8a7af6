/* SPDX-License-Identifier: BSD-2-Clause */
/* The socket to the daemon, and the packets that wait to go out on it. */
#ifndef LIB_IPC_LINK_H
#define LIB_IPC_LINK_H

#include "proto/ipc/ipc.h"

#include <qplink.h>
#include <sys/un.h>

struct link {
	struct sockaddr_un address;
	int fd;		/* -1 while there is no daemon */
	bool trusted;	/* the daemon may be given verbs descriptors */
	bool congested; /* the socket is full, and the service thread waits for room */
	struct packet *packets;
	struct packet *spare;
	unsigned int frames;	 /* queued since the last flush */
	unsigned int unanswered; /* packets since the daemon last spoke or the calls last paused */
	int64_t called_at;
	uint8_t input[IPC_PACKET_MAX];
};

/* NULL stands for the usual place. */
int link_set_path(struct link *link, const char *path);
void link_free(struct link *link);

/* Never blocks. Returns 0 or a positive errno. */
int link_connect(struct qplink_context *context);
void link_disconnect(struct qplink_context *context);

/* Queues a message, or drops it if there is no daemon. The second also passes a copy of @fd. */
void link_queue(struct qplink_context *context, const struct ipc_msg *msg);
bool link_queue_fd(struct qplink_context *context, const struct ipc_msg *msg, int fd);

/* Queues the CLOSE of a handle, with @cause as its text. */
void link_queue_close(struct qplink_context *context, uint64_t id, enum qplink_reason reason,
		      const char *cause);

void link_flush(struct qplink_context *context);

/* Flushes now, or after a moment if more messages are likely to follow. */
void link_flush_soon(struct qplink_context *context);

/* Reads a packet, and returns 0, -EAGAIN, or -EPIPE if the daemon has gone. */
int link_receive(struct link *link, struct wire *packet);

#endif
