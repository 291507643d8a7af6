// SPDX-License-Identifier: BSD-2-Clause
/* Reads and writes the clients' sockets, and stops reading a client that does not read. */
#include "daemon/client/client.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/base/identity.h"
#include "daemon/client/loan.h"
#include "daemon/client/unix_socket.h"

/* One system call takes this many packets, and then it is the next client's turn. */
#define PACKETS_PER_READ 32

/* The most that the kernel passes at once. With room for all, it never closes one on our loop. */
#define DESCRIPTORS_MAX 253

struct packet {
	struct packet *prev, *next;
	size_t size;
	uint8_t bytes[];
};

/* Shared by all clients. Only the pages that packets have reached are resident. */
struct inbox {
	struct mmsghdr headers[PACKETS_PER_READ];
	struct iovec vectors[PACKETS_PER_READ];
	_Alignas(struct cmsghdr) char controls[PACKETS_PER_READ]
					      [CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
	uint8_t packets[PACKETS_PER_READ][IPC_PACKET_MAX];
};

static int backlog_push(struct client *client, size_t size, struct fault *fault)
{
	struct packet *packet = malloc(sizeof(*packet) + size);
	int error;

	if (!packet)
		return fault_no_memory(fault);
	error = quota_charge_many(client->clients->quotas, client->uid, QUOTA_OUTPUT, size, fault);
	if (error) {
		free(packet);
		return error;
	}
	packet->size = size;
	memcpy(packet->bytes, client->buffer, size);
	DL_APPEND(client->backlog, packet);
	client->backlog_size += size;
	return event_add(client->writable, NULL) ? fault_no_memory(fault) : 0;
}

static void backlog_pop(struct client *client)
{
	struct packet *packet = client->backlog;

	quota_refund_many(client->clients->quotas, client->uid, QUOTA_OUTPUT, packet->size);
	client->backlog_size -= packet->size;
	DL_DELETE(client->backlog, packet);
	free(packet);
}

static void drop_backlog(struct client *client)
{
	while (client->backlog)
		backlog_pop(client);
}

/* Reading goes on to the end of the input, which may still hold a CLOSE or a BYE. */
static void client_stop_output(struct client *client)
{
	client->output_closed = true;
	client->output.at = 0;
	drop_backlog(client);
	event_del(client->writable);
	if (!client->gone) {
		shutdown(client->fd, SHUT_RD);
		event_add(client->readable, NULL);
	}
}

/* Returns false if the socket is full or broken. */
static bool try_send(struct client *client, const void *data, size_t size)
{
	if (send(client->fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0)
		return true;
	if (errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM)
		client_stop_output(client);
	return false;
}

static void keep_for_later(struct client *client, size_t size)
{
	struct fault fault;

	if (backlog_push(client, size, &fault)) {
		log_warn("dropping process %u, which is not reading: %s", client->process.pid,
			 fault.text);
		client_stop_output(client);
	} else if (client_is_over_output_limit(client)) {
		/* With no new commands, its output is bounded by what it already holds. */
		event_del(client->readable);
	}
}

static void flush(struct client *client)
{
	const size_t size = client->output.at;

	client->output.at = 0;
	if (size && (client->backlog || !try_send(client, client->buffer, size)) &&
	    !client->output_closed)
		keep_for_later(client, size);
}

static void on_writable(evutil_socket_t fd, short what, void *arg)
{
	struct client *client = arg;

	while (client->backlog) {
		if (!try_send(client, client->backlog->bytes, client->backlog->size))
			return;
		backlog_pop(client);
	}
	event_del(client->writable);
	if (!client->gone) {
		event_add(client->readable, NULL);
		client->clients->ops->drained(client);
	}
}

static void leave_flush_list(struct client *client)
{
	if (client->unflushed_prev)
		DL_DELETE2(client->clients->unflushed, client, unflushed_prev, unflushed_next);
	client->unflushed_prev = NULL;
}

void clients_flush(struct clients *clients)
{
	while (clients->unflushed) {
		struct client *client = clients->unflushed;

		leave_flush_list(client);
		flush(client);
	}
}

void client_send(struct client *client, const struct ipc_msg *msg)
{
	if (client->output_closed || client->gone)
		return;
	if (!ipc_encode(&client->output, msg)) {
		flush(client);
		ipc_encode(&client->output, msg);
	}
	if (!client->unflushed_prev)
		DL_APPEND2(client->clients->unflushed, client, unflushed_prev, unflushed_next);
	loop_wake(client->clients->loop);
}

void client_send_fault(struct client *client, uint64_t handle, const struct fault *fault)
{
	const struct ipc_msg msg = {
		.op = IPC_ENDED,
		.handle = handle,
		.end = { fault->reason, { (const uint8_t *)fault->text, strlen(fault->text) } },
	};

	client_send(client, &msg);
}

/* A last close can take any time, so it goes to the workers, with one share for a whole user. */
static void discard(struct clients *clients, uint32_t uid, int fd)
{
	mover_discard_fd(clients->mover, fd, process_lane(uid, 0));
}

/* The socket is closed on a worker, since its unread packets may hold descriptors. */
static void hang_up(struct clients *clients, uint32_t uid, int fd)
{
	shutdown(fd, SHUT_RDWR);
	discard(clients, uid, fd);
}

static void client_free(struct client *client)
{
	struct clients *clients = client->clients;

	leave_flush_list(client);
	drop_backlog(client);
	event_discard(client->readable);
	event_discard(client->writable);
	hang_up(clients, client->uid, client->fd);
	quota_refund(client->clients->quotas, client->uid, QUOTA_CLIENTS);
	DL_DELETE(clients->all, client);
	clients->count--;
	free(client);
}

static void client_leave(struct client *client, enum qplink_reason reason)
{
	if (client->gone)
		return;
	client->gone = true;
	event_del(client->readable);
	table_remove(client->clients->by_key, by_key, client);
	client->clients->ops->left(client, reason);
	loans_drop(client, NULL);
	loan_drop_routes(client, reason != QPLINK_REASON_NONE);
	if (!client->moves_in_flight)
		client_free(client);
}

void client_move_ended(struct client *client)
{
	if (!--client->moves_in_flight && client->gone)
		client_free(client);
}

/* Gives the packet's one descriptor, or -1. With more than one, closes them all and fails. */
static int take_descriptor(struct client *client, struct msghdr *header, int *fd,
			   struct fault *fault)
{
	size_t total = 0;

	*fd = -1;
	for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
		const size_t size = part->cmsg_len - CMSG_LEN(0);

		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS)
			continue;
		for (size_t at = 0; at + sizeof(int) <= size; at += sizeof(int), total++) {
			if (*fd >= 0)
				discard(client->clients, client->uid, *fd);
			memcpy(fd, CMSG_DATA(part) + at, sizeof(int));
		}
	}
	if (total > 1)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "a packet came with %zu descriptors, but may have only one",
				 total);
	return 0;
}

/* Checks the versions in the client's HELLO, and answers it. */
static int take_hello(struct client *client, const struct ipc_msg *msg, struct fault *fault)
{
	const usec_t timeout = client->clients->settings->handshake.timeout;
	const struct ipc_hello *hello = &msg->hello;
	const struct ipc_msg answer = {
		.op = IPC_HELLO,
		.hello = { .version_min = IPC_VERSION_MIN,
			   .version_max = IPC_VERSION_MAX,
			   .features = IPC_FEATURES,
			   .wants_routes = client->netns_cookie != 0,
			   .timeout_ms = (uint32_t)MIN(timeout / MILLISECOND, UINT32_MAX) },
	};

	if (client->greeted || msg->op != IPC_HELLO)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "a client must say hello first, and only once");
	if (hello->version_min > IPC_VERSION_MAX || hello->version_max < IPC_VERSION_MIN)
		return fault_set(fault, QPLINK_REASON_VERSION_MISMATCH,
				 "the library speaks client protocol versions %u to %u and qplinkd "
				 "%u to %u; upgrade the older one",
				 hello->version_min, hello->version_max, IPC_VERSION_MIN,
				 IPC_VERSION_MAX);
	if (msg->data.size)
		memcpy(client->program, msg->data.data, MIN(msg->data.size, PROGRAM_NAME_SIZE - 1));
	process_set_context(&client->process, hello->context);
	client->key =
		(struct context_key){ .context = client->process.context, .uid = client->uid };
	if (!table_add(client->clients->by_key, by_key, key, client))
		return fault_no_memory(fault);
	client->greeted = true;
	client->features = msg->hello.features;
	client_send(client, &answer);
	return 0;
}

/* Takes over *@fd, leaving -1, if the message has a use for it. An error drops the client. */
static int dispatch(struct client *client, const struct ipc_msg *msg, int *fd, struct fault *fault)
{
	if (!client->greeted || msg->op == IPC_HELLO)
		return take_hello(client, msg, fault);
	switch (msg->op) {
	case IPC_VERBS_ADD:
		return loan_add(client, msg, fd, fault);
	case IPC_VERBS_DROP:
		loan_drop(client, msg->handle);
		return 0;
	case IPC_ROUTES:
		return loan_add_routes(client, fd, fault);
	case IPC_BYE:
		client->said_bye = true;
		return 0;
	default:
		loan_use_routes(client, msg->op);
		return client->clients->ops->dispatch(client, msg, fault);
	}
}

static int dispatch_packet(struct client *client, const struct mmsghdr *header, int *fd,
			   struct fault *fault)
{
	struct wire packet = wire_reader(header->msg_hdr.msg_iov->iov_base, header->msg_len);
	struct ipc_msg msg;
	int error = 0;

	if (header->msg_hdr.msg_flags & MSG_TRUNC)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "a packet is longer than %d bytes", IPC_PACKET_MAX);
	while (!error && wire_left(&packet)) {
		if (!ipc_decode(&packet, &msg))
			return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
					 "a message to qplinkd is malformed");
		error = dispatch(client, &msg, fd, fault);
	}
	if (!error && *fd >= 0)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "a descriptor came with no message that takes one");
	return error;
}

/* Once @open is false, only disposes of the descriptors. Returns whether the client stays. */
static bool take_packet(struct client *client, struct mmsghdr *header, bool open)
{
	struct fault fault;
	int fd;
	int error = take_descriptor(client, &header->msg_hdr, &fd, &fault);

	open = open && header->msg_len;
	if (open && !error)
		error = dispatch_packet(client, header, &fd, &fault);
	if (fd >= 0)
		discard(client->clients, client->uid, fd);
	if (open && error) {
		log_warn("dropping process %u of uid %u: %s", client->process.pid, client->uid,
			 fault.text);
		client_send_fault(client, 0, &fault);
		flush(client);
	}
	return open && !error;
}

static int receive_packets(int fd, struct inbox *inbox, unsigned int most)
{
	for (size_t i = 0; i < most; i++) {
		inbox->vectors[i] = (struct iovec){ inbox->packets[i], IPC_PACKET_MAX };
		inbox->headers[i].msg_hdr = (struct msghdr){
			.msg_iov = &inbox->vectors[i],
			.msg_iovlen = 1,
			.msg_control = inbox->controls[i],
			.msg_controllen = sizeof(inbox->controls[i]),
		};
	}
	return recvmmsg(fd, inbox->headers, most, MSG_DONTWAIT | MSG_CMSG_CLOEXEC, NULL);
}

static void on_readable(evutil_socket_t fd, short what, void *arg)
{
	struct client *client = arg;
	struct inbox *inbox = client->clients->inbox;
	const int count = receive_packets(fd, inbox, client->sends_much ? 1 : PACKETS_PER_READ);
	/* A reset only says that it left our output unread. Its own packets still follow. */
	bool open = count > 0 || errno == EAGAIN || errno == EINTR || errno == ENOMEM ||
		    errno == ECONNRESET;

	loop_wake(client->clients->loop);
	for (int i = 0; i < count; i++) {
		client->sends_much = inbox->headers[i].msg_len > IPC_PACKET_MAX / 2;
		open = take_packet(client, &inbox->headers[i], open);
	}
	if (!open)
		client_leave(client,
			     client->said_bye ? QPLINK_REASON_CLOSED : QPLINK_REASON_PEER_DIED);
}

static void refuse(struct clients *clients, uint32_t uid, int fd, const struct fault *fault)
{
	const struct ipc_msg msg = {
		.op = IPC_ENDED,
		.end = { fault->reason, { (const uint8_t *)fault->text, strlen(fault->text) } },
	};
	uint8_t buffer[IPC_FRAME_MAX];
	struct wire packet = wire_writer(buffer, sizeof(buffer));

	log_warn("refusing a client: %s", fault->text);
	ipc_encode(&packet, &msg);
	(void)send(fd, buffer, packet.at, MSG_NOSIGNAL | MSG_DONTWAIT);
	hang_up(clients, uid, fd);
}

static struct client *client_new(struct clients *clients, int fd, const struct ucred *credentials)
{
	/* calloc() might touch the whole buffer, and so make it resident. */
	struct client *client = malloc(sizeof(*client));
	const uint64_t cookie = netns_cookie(fd);

	if (!client)
		return NULL;
	memset(client, 0, offsetof(struct client, buffer));
	client->clients = clients;
	client->fd = fd;
	client->uid = credentials->uid;
	client->netns_cookie = cookie == clients->netns_cookie ? 0 : cookie;
	client->process.pid = (uint32_t)credentials->pid;
	client->process.birth = process_birth(client->process.pid);
	client->output = wire_writer(client->buffer, sizeof(client->buffer));
	client->readable =
		event_new(clients->loop->base, fd, EV_READ | EV_PERSIST, on_readable, client);
	client->writable =
		event_new(clients->loop->base, fd, EV_WRITE | EV_PERSIST, on_writable, client);
	if (client->readable && client->writable && !event_add(client->readable, NULL))
		return client;
	event_discard(client->readable);
	event_discard(client->writable);
	free(client);
	return NULL;
}

static void on_accept(void *arg, int fd, const struct address *from)
{
	struct clients *clients = arg;
	struct ucred credentials;
	socklen_t size = sizeof(credentials);
	struct client *client;
	struct fault fault;

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size)) {
		close(fd);
		return;
	}
	if (quota_charge(clients->quotas, credentials.uid, QUOTA_CLIENTS, &fault)) {
		refuse(clients, credentials.uid, fd, &fault);
		return;
	}
	client = client_new(clients, fd, &credentials);
	if (!client) {
		quota_refund(clients->quotas, credentials.uid, QUOTA_CLIENTS);
		fault_no_memory(&fault);
		refuse(clients, credentials.uid, fd, &fault);
		return;
	}
	DL_APPEND(clients->all, client);
	clients->count++;
}

bool clients_start(struct clients *clients)
{
	const int ours = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (ours >= 0) {
		clients->netns_cookie = netns_cookie(ours);
		close(ours);
		clients->inbox = malloc(sizeof(*clients->inbox));
	}
	if (!clients->inbox) {
		log_error("cannot start: %m");
		return false;
	}
	clients->socket = unix_socket_open(clients->loop, clients->settings->daemon.socket,
					   on_accept, clients);
	return clients->socket != NULL;
}

void clients_stop(struct clients *clients)
{
	struct client *client, *next;

	unix_socket_close(clients->socket);
	clients->socket = NULL;
	DL_FOREACH_SAFE(clients->all, client, next)
		client_leave(client, QPLINK_REASON_NONE);
}

void clients_destroy(struct clients *clients)
{
	assert(!clients->count && !clients->loan_count);
	free(clients->inbox);
}
