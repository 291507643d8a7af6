// SPDX-License-Identifier: BSD-2-Clause
/* The socket to the daemon: connecting, and gathering messages into packets. */
#include "lib/context.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * A packet wakes the daemon, which costs far more than a frame does. The more work is outstanding,
 * the less a short delay matters, and the likelier it is that another call follows.
 */
#define BATCH_FRAMES 128
#define HOLD_US_PER_HANDSHAKE 200
#define HOLD_US_PER_PACKET 500
#define HOLD_US_MIN 1000
#define HOLD_US_MAX 20000
#define BURST_PACKETS 4
#define BURST_GAP_US 10000

struct packet {
	struct packet *prev, *next;
	int fd;
	struct wire wire;
	uint8_t data[IPC_PACKET_MAX];
};

int link_set_path(struct link *link, const char *path)
{
	if (!path)
		path = secure_getenv("QPLINK_SOCKET");
	if (!path || !path[0])
		path = QPLINK_DEFAULT_SOCKET;
	link->address.sun_family = AF_UNIX;
	return name_read(link->address.sun_path, sizeof(link->address.sun_path), path,
			 "the path of the daemon's socket");
}

/* A verbs descriptor gives its holder every object of that verbs context. */
static bool daemon_is_trusted(const struct link *link)
{
	struct sockaddr_un scratch = link->address;
	struct ucred daemon;
	socklen_t size = sizeof(daemon);
	struct stat folder;

	if (getsockopt(link->fd, SOL_SOCKET, SO_PEERCRED, &daemon, &size))
		return false;
	return !daemon.uid || daemon.uid == geteuid() ||
	       (!stat(dirname(scratch.sun_path), &folder) && folder.st_uid == daemon.uid);
}

int link_connect(struct qplink_context *context)
{
	struct link *link = &context->link;
	int error;

	fork_hold();
	link->fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	error = errno;
	fork_release();
	if (link->fd < 0)
		return error;
	if (connect(link->fd, (const struct sockaddr *)&link->address, sizeof(link->address)))
		error = errno;
	else
		error = loop_watch_socket(context, link->fd);
	if (error)
		link_disconnect(context);
	else
		link->trusted = daemon_is_trusted(link);
	return error;
}

static void retire_first_packet(struct link *link)
{
	struct packet *packet = link->packets;

	DL_DELETE(link->packets, packet);
	if (packet->fd >= 0)
		close(packet->fd);
	free(link->spare);
	link->spare = packet;
}

void link_disconnect(struct qplink_context *context)
{
	struct link *link = &context->link;

	if (link->fd < 0)
		return;
	loop_forget_socket(context, link->fd);
	fork_hold();
	close(link->fd);
	link->fd = -1;
	fork_release();
	while (link->packets)
		retire_first_packet(link);
	link->congested = false;
	link->frames = 0;
}

void link_free(struct link *link)
{
	free(link->spare);
}

static struct packet *add_packet(struct link *link)
{
	struct packet *packet = link->spare ? link->spare : malloc(sizeof(*packet));

	if (!packet)
		return NULL;
	link->spare = NULL;
	packet->fd = -1;
	packet->wire = wire_writer(packet->data, sizeof(packet->data));
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a list's head always has a prev */
	DL_APPEND(link->packets, packet);
	return packet;
}

/* Takes over @fd if it succeeds. */
static bool queue(struct link *link, const struct ipc_msg *msg, int fd)
{
	struct packet *packet = link->packets ? link->packets->prev : NULL;

	if (!packet || (fd >= 0 && packet->fd >= 0) || !ipc_encode(&packet->wire, msg)) {
		packet = add_packet(link);
		if (!packet || !ipc_encode(&packet->wire, msg))
			return false;
	}
	if (fd >= 0)
		packet->fd = fd;
	link->frames++;
	return true;
}

void link_queue(struct qplink_context *context, const struct ipc_msg *msg)
{
	struct link *link = &context->link;

	if (link->fd < 0 || queue(link, msg, -1))
		return;

	/* Flushing frees a packet. Failing that, a new session beats one with a gap in it. */
	link_flush(context);
	if (!queue(link, msg, -1))
		shutdown(link->fd, SHUT_WR);
}

bool link_queue_fd(struct qplink_context *context, const struct ipc_msg *msg, int fd)
{
	const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return false;
	if (queue(&context->link, msg, copy))
		return true;
	close(copy);
	return false;
}

void link_queue_close(struct qplink_context *context, uint64_t id, enum qplink_reason reason,
		      const char *cause)
{
	const struct ipc_msg msg = {
		.op = IPC_CLOSE,
		.handle = id,
		.end = { reason, { (const uint8_t *)cause, strnlen(cause, QPLINK_MESSAGE_MAX) } },
	};

	link_queue(context, &msg);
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

void link_flush(struct qplink_context *context)
{
	struct link *link = &context->link;
	int error = 0;

	link->frames = 0;
	context->loop.due[CHORE_FLUSH] = 0;
	while (link->packets && !error) {
		error = send_packet(link->fd, link->packets);
		if (!error) {
			retire_first_packet(link);
			link->unanswered++;
		}
	}
	if (link->congested != (error == EAGAIN)) {
		link->congested = !link->congested;
		loop_watch_output(context, link->fd, link->congested);
		context->loop.changed = true;
	}

	/* The kernel may be short of memory. A daemon that has gone is noticed by reading. */
	if (error && error != EAGAIN)
		loop_schedule(context, CHORE_FLUSH, now_us() + HOLD_US_MAX);
}

void link_flush_soon(struct qplink_context *context)
{
	struct link *link = &context->link;
	int64_t now, hold;

	if (!link->frames || link->congested)
		return;
	now = now_us();
	if (now - link->called_at > BURST_GAP_US)
		link->unanswered = 0;
	link->called_at = now;
	hold = MAX((int64_t)context->handshakes * HOLD_US_PER_HANDSHAKE,
		   (int64_t)link->unanswered * HOLD_US_PER_PACKET);
	if (link->frames >= BATCH_FRAMES ||
	    (context->handshakes <= 1 && !context->events && link->unanswered < BURST_PACKETS))
		link_flush(context);
	else if (!context->loop.due[CHORE_FLUSH])
		loop_schedule(context, CHORE_FLUSH, now + MIN(MAX(hold, HOLD_US_MIN), HOLD_US_MAX));
}

int link_receive(struct link *link, struct wire *packet)
{
	ssize_t size = recv(link->fd, link->input, sizeof(link->input), 0);

	/* A daemon that closes with our packets unread: its last words come after this error. */
	if (size < 0 && errno == ECONNRESET)
		size = recv(link->fd, link->input, sizeof(link->input), 0);
	if (size <= 0)
		return size < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
	link->unanswered = 0;
	*packet = wire_reader(link->input, (size_t)size);
	return 0;
}
