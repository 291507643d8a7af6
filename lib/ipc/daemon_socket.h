/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The socket to the daemon, and the packets that wait to go out on it. The session owns it.
 *
 * A packet wakes the daemon, which costs far more than a message does. So a message that follows
 * another closely is held for up to HOLD_TIME, to share a packet with those that come next.
 */
#ifndef LIB_IPC_DAEMON_SOCKET_H
#define LIB_IPC_DAEMON_SOCKET_H

#include <sys/un.h>

#include "lib/base/loop.h"
#include "proto/ipc/ipc.h"

struct daemon_socket {
	struct loop *loop;
	struct sockaddr_un address;
	int fd;			/* -1 while there is no daemon */
	bool trusted;		/* the daemon may be given verbs descriptors */
	bool congested;		/* the socket is full, and the service thread waits for room */
	bool hung_up;		/* we have ended our output, and wait for the daemon to close */
	struct packet *packets; /* unsent; only the last may have room left */
	struct packet *spare;
	usec_t hold_until; /* a message that is queued before then may be held */
	struct loop_timer flush_timer;
	uint8_t input[IPC_PACKET_MAX];
};

/* A @path of NULL stands for the usual place. Call daemon_socket_destroy() even if this fails. */
int daemon_socket_init(struct daemon_socket *self, struct loop *loop, const char *path);
void daemon_socket_destroy(struct daemon_socket *self);

/* Never blocks. Returns 0 or a positive errno. */
int daemon_socket_connect(struct daemon_socket *self);

/* Drops what is unsent, and lets the daemon see the end of its input. Reading goes on. */
void daemon_socket_hang_up(struct daemon_socket *self);
void daemon_socket_close(struct daemon_socket *self);

/* Queues a message, or drops it if there is no daemon. The second also passes a copy of @fd. */
void daemon_socket_queue(struct daemon_socket *self, const struct ipc_msg *msg);
bool daemon_socket_queue_fd(struct daemon_socket *self, const struct ipc_msg *msg, int fd);

/* These serve struct loop_ops. */
void daemon_socket_flush(struct daemon_socket *self);
void daemon_socket_flush_soon(struct daemon_socket *self);

/* Reads a packet. Returns 0, -EAGAIN, -EBADMSG for an empty one, or -EPIPE at the end. */
int daemon_socket_receive(struct daemon_socket *self, struct wire *packet);

#endif
