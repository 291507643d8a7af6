// SPDX-License-Identifier: BSD-2-Clause
/* The socket to the daemon: connecting, and gathering messages into packets. */
#include "lib/ipc/daemon_socket.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/context.h"

#define HOLD_TIME MILLISECOND

/* A send that the kernel had no memory for is tried again after this long. */
#define SEND_RETRY (20 * MILLISECOND)

struct packet {
	struct packet *prev, *next;
	int fd; /* the descriptor that goes with it, or -1 */
	struct wire wire;
	uint8_t data[IPC_PACKET_MAX];
};

static void on_flush_timer(struct loop_timer *timer)
{
	daemon_socket_flush(container_of(timer, struct daemon_socket, flush_timer));
}

int daemon_socket_init(struct daemon_socket *self, struct loop *loop, const char *path)
{
	self->loop = loop;
	self->fd = -1;
	loop_timer_init(&self->flush_timer, on_flush_timer);
	if (!path)
		path = secure_getenv("QPLINK_SOCKET");
	if (!path || !path[0])
		path = QPLINK_DEFAULT_SOCKET;
	self->address.sun_family = AF_UNIX;
	return name_read(self->address.sun_path, sizeof(self->address.sun_path), path,
			 "the path of the daemon's socket");
}

/* A verbs descriptor gives its holder every object of that verbs context. */
static bool daemon_is_trusted(const struct daemon_socket *self)
{
	struct sockaddr_un scratch = self->address;
	struct ucred daemon;
	socklen_t size = sizeof(daemon);
	struct stat folder;

	if (getsockopt(self->fd, SOL_SOCKET, SO_PEERCRED, &daemon, &size))
		return false;
	return !daemon.uid || daemon.uid == geteuid() ||
	       (!stat(dirname(scratch.sun_path), &folder) && folder.st_uid == daemon.uid);
}

int daemon_socket_connect(struct daemon_socket *self)
{
	int error;

	fork_lock();
	self->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	error = errno;
	fork_unlock();
	if (self->fd < 0)
		return error;
	if (connect(self->fd, (const struct sockaddr *)&self->address, sizeof(self->address)))
		error = errno;
	else
		error = loop_watch_socket(self->loop, self->fd);
	if (error)
		daemon_socket_close(self);
	else
		self->trusted = daemon_is_trusted(self);
	return error;
}

static void retire_first_packet(struct daemon_socket *self)
{
	struct packet *packet = self->packets;

	DL_DELETE(self->packets, packet);
	if (packet->fd >= 0)
		close(packet->fd);
	free(self->spare);
	self->spare = packet;
}

static void drop_output(struct daemon_socket *self)
{
	while (self->packets)
		retire_first_packet(self);
	self->congested = false;
	loop_timer_set(self->loop, &self->flush_timer, NEVER);
}

void daemon_socket_hang_up(struct daemon_socket *self)
{
	drop_output(self);
	loop_watch_output(self->loop, self->fd, false);
	shutdown(self->fd, SHUT_WR);
	self->hung_up = true;
}

void daemon_socket_close(struct daemon_socket *self)
{
	if (self->fd < 0)
		return;
	loop_forget_socket(self->loop, self->fd);
	fork_lock();
	close(self->fd);
	self->fd = -1;
	fork_unlock();
	drop_output(self);
	self->hung_up = false;
}

void daemon_socket_destroy(struct daemon_socket *self)
{
	free(self->spare);
}

static struct packet *add_packet(struct daemon_socket *self)
{
	struct packet *packet = self->spare ? self->spare : malloc(sizeof(*packet));

	if (!packet)
		return NULL;
	self->spare = NULL;
	packet->fd = -1;
	packet->wire = wire_writer(packet->data, sizeof(packet->data));
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list's head always has a prev */
	DL_APPEND(self->packets, packet);
	return packet;
}

/* Takes over @fd if it succeeds. */
static bool queue(struct daemon_socket *self, const struct ipc_msg *msg, int fd)
{
	struct packet *packet = self->packets ? self->packets->prev : NULL;

	if (!packet || (fd >= 0 && packet->fd >= 0) || !ipc_encode(&packet->wire, msg)) {
		packet = add_packet(self);
		if (!packet || !ipc_encode(&packet->wire, msg))
			return false;
	}
	if (fd >= 0)
		packet->fd = fd;
	return true;
}

void daemon_socket_queue(struct daemon_socket *self, const struct ipc_msg *msg)
{
	if (self->fd < 0 || self->hung_up || queue(self, msg, -1))
		return;

	/*
	 * Flushing frees a packet. Failing that, a new session is better than one with a gap in it.
	 */
	daemon_socket_flush(self);
	if (!queue(self, msg, -1))
		daemon_socket_hang_up(self);
}

bool daemon_socket_queue_fd(struct daemon_socket *self, const struct ipc_msg *msg, int fd)
{
	const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return false;
	if (queue(self, msg, copy))
		return true;
	close(copy);
	return false;
}

static int send_packet(int socket, struct packet *packet)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control = { .space = { 0 } };
	struct iovec data = { packet->data, packet->wire.at };
	struct msghdr message = { .msg_iov = &data, .msg_iovlen = 1 };

	if (packet->fd >= 0) {
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(sizeof(int));
		memcpy(CMSG_DATA(&control.header), &packet->fd, sizeof(int));
	}
	return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

void daemon_socket_flush(struct daemon_socket *self)
{
	int error = 0;

	if (!self->packets)
		return;
	self->hold_until = clock_now() + HOLD_TIME;
	while (self->packets && !error) {
		error = send_packet(self->fd, self->packets);
		if (!error)
			retire_first_packet(self);
	}
	if (self->congested != (error == EAGAIN)) {
		self->congested = !self->congested;
		loop_watch_output(self->loop, self->fd, self->congested);
		self->loop->changed = true;
	}
	/* A daemon that has gone is noticed by reading, which drops the packets. */
	loop_timer_set(self->loop, &self->flush_timer,
		       error && error != EAGAIN ? clock_now() + SEND_RETRY : NEVER);
}

void daemon_socket_flush_soon(struct daemon_socket *self)
{
	if (!self->packets || self->congested)
		return;
	/* With a second packet, the first is full. */
	if (self->packets->next || clock_now() >= self->hold_until)
		daemon_socket_flush(self);
	else
		loop_timer_set(self->loop, &self->flush_timer, self->hold_until);
}

int daemon_socket_receive(struct daemon_socket *self, struct wire *packet)
{
	struct pollfd end = { .fd = self->fd, .events = POLLRDHUP };
	ssize_t size = recv(self->fd, self->input, sizeof(self->input), 0);

	/* If the daemon has closed with our packets unread, its own come after this error. */
	if (size < 0 && errno == ECONNRESET)
		size = recv(self->fd, self->input, sizeof(self->input), 0);
	if (size < 0)
		return errno == EAGAIN ? -EAGAIN : -EPIPE;
	/* An empty packet reads just as the end of the socket does. */
	if (!size)
		return poll(&end, 1, 0) ? -EPIPE : -EBADMSG;
	/*
	 * The application's reaction to this packet is the next step of a handshake, not a burst.
	 */
	self->hold_until = 0;
	*packet = wire_reader(self->input, (size_t)size);
	return 0;
}
