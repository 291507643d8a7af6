// SPDX-License-Identifier: BSD-2-Clause
/* Accepts connections on a listening socket, and pauses while descriptors are short. */
#include "daemon/base/acceptor.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"

/* A flood of callers must leave time for the rest of the loop. */
#define ACCEPTS_PER_PASS 32
#define PAUSE (200 * MILLISECOND)

struct acceptor {
	struct loop *loop;
	int fd;
	struct event *readable;
	struct loop_timer pause_timer;
	accept_fn *accepted;
	void *arg;
	struct acceptor *next; /* for the port's next address */
};

static void on_pause_over(struct loop_timer *timer)
{
	struct acceptor *acceptor = container_of(timer, struct acceptor, pause_timer);

	if (event_add(acceptor->readable, NULL))
		loop_timer_start(acceptor->loop, timer, PAUSE);
}

static void on_readable(evutil_socket_t listener, short what, void *arg)
{
	struct acceptor *acceptor = arg;

	for (int i = 0; i < ACCEPTS_PER_PASS; i++) {
		struct sockaddr_storage socket = { 0 };
		socklen_t size = sizeof(socket);
		struct address from;
		const int fd = accept4(listener, (struct sockaddr *)&socket, &size,
				       SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd >= 0) {
			address_from_socket(&from, (struct sockaddr *)&socket);
			acceptor->accepted(acceptor->arg, fd, &from);
			continue;
		}
		if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
			log_warn(
				"cannot accept a connection: %m; callers wait until there is room");
			/* The socket stays readable, so watching it would make the loop spin. */
			event_del(acceptor->readable);
			loop_timer_start(acceptor->loop, &acceptor->pause_timer, PAUSE);
		}
		break;
	}
}

struct acceptor *acceptor_new(struct loop *loop, int fd, accept_fn *accepted, void *arg)
{
	struct acceptor *acceptor = calloc(1, sizeof(*acceptor));
	int error;

	if (!acceptor) {
		close(fd);
		errno = ENOMEM;
		return NULL;
	}
	*acceptor = (struct acceptor){
		.loop = loop,
		.fd = fd,
		.readable = event_new(loop->base, fd, EV_READ | EV_PERSIST, on_readable, acceptor),
		.accepted = accepted,
		.arg = arg,
	};
	loop_timer_init(&acceptor->pause_timer, on_pause_over);
	if (acceptor->readable && !listen(fd, SOMAXCONN) && !event_add(acceptor->readable, NULL))
		return acceptor;
	error = errno;
	acceptor_free(acceptor);
	errno = error;
	return NULL;
}

static int bind_tcp(const struct address *address)
{
	struct sockaddr_storage local;
	const socklen_t size = address_to_socket(address, &local);
	const int fd = socket(local.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	const int on = 1, off = 0;
	int error;

	if (fd < 0)
		return -1;
	setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	/* The address may be configured after we start. */
	setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &on, sizeof(on));
	if (local.ss_family == AF_INET6)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
	if (!bind(fd, (struct sockaddr *)&local, size))
		return fd;
	error = errno;
	close(fd);
	errno = error;
	return -1;
}

static struct acceptor *listen_at(struct loop *loop, const struct address *address, uint16_t port,
				  accept_fn *accepted, void *arg)
{
	const struct address any_ipv4 = { .bytes = { [10] = 0xff, 0xff }, .port = port };
	struct address local = *address;
	int fd;

	local.port = port;
	fd = bind_tcp(&local);
	/* The IPv6 wildcard covers both families, unless the kernel has no IPv6. */
	if (fd < 0 && errno == EAFNOSUPPORT && address->kind == ADDRESS_NONE)
		fd = bind_tcp(&any_ipv4);
	return fd < 0 ? NULL : acceptor_new(loop, fd, accepted, arg);
}

/* The kernel refuses a second socket for an address that one takes already, as :: does all. */
static bool is_redundant(const struct address_list *addresses, uint32_t index)
{
	const uint8_t *ip = addresses->items[index].bytes;

	for (uint32_t i = 0; i < addresses->count; i++) {
		const uint8_t *other = addresses->items[i].bytes;

		if (!memcmp(other, ip, GID_SIZE) ?
			    i < index :
			    ip_covers(other, ip) || !memcmp(other, &in6addr_any, GID_SIZE))
			return true;
	}
	return false;
}

struct acceptor *acceptor_new_tcp(struct loop *loop, const struct address_list *addresses,
				  uint16_t port, accept_fn *accepted, void *arg)
{
	struct acceptor *all = NULL;

	if (!addresses->count)
		return listen_at(loop, &(struct address){ 0 }, port, accepted, arg);
	for (uint32_t i = 0; i < addresses->count; i++) {
		struct acceptor *acceptor;

		if (is_redundant(addresses, i))
			continue;
		acceptor = listen_at(loop, &addresses->items[i], port, accepted, arg);
		if (!acceptor) {
			const int error = errno;

			acceptor_free(all);
			errno = error;
			return NULL;
		}
		acceptor->next = all;
		all = acceptor;
	}
	return all;
}

void acceptor_free(struct acceptor *acceptor)
{
	while (acceptor) {
		struct acceptor *next = acceptor->next;

		event_discard(acceptor->readable);
		loop_timer_cancel(acceptor->loop, &acceptor->pause_timer);
		close(acceptor->fd);
		free(acceptor);
		acceptor = next;
	}
}
