// SPDX-License-Identifier: BSD-2-Clause
/* A listening socket that rests, rather than spins, when descriptors run out. */
#include "daemon/base/acceptor.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/daemon.h"

#define ACCEPTS_PER_PASS 32
#define REST (200 * MILLISECOND)

struct acceptor {
	int fd;
	struct event *readable, *rested;
	accept_fn *accepted;
	void *arg;
};

static void on_rested(evutil_socket_t fd, short what, void *arg)
{
	struct acceptor *acceptor = arg;
	const struct timeval rest = to_timeval(REST);

	if (event_add(acceptor->readable, NULL))
		evtimer_add(acceptor->rested, &rest);
}

static void on_readable(evutil_socket_t listener, short what, void *arg)
{
	const struct timeval rest = to_timeval(REST);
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
			if (!evtimer_add(acceptor->rested, &rest))
				event_del(acceptor->readable);
		}
		break;
	}
}

struct acceptor *acceptor_new(struct event_base *base, int fd, accept_fn *accepted, void *arg)
{
	struct acceptor *acceptor = calloc(1, sizeof(*acceptor));
	int error;

	if (!acceptor) {
		close(fd);
		errno = ENOMEM;
		return NULL;
	}
	*acceptor = (struct acceptor){
		.fd = fd,
		.readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, acceptor),
		.rested = evtimer_new(base, on_rested, acceptor),
		.accepted = accepted,
		.arg = arg,
	};
	if (acceptor->readable && acceptor->rested && !listen(fd, SOMAXCONN) &&
	    !event_add(acceptor->readable, NULL))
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

struct acceptor *acceptor_new_tcp(struct event_base *base, const struct address *address,
				  uint16_t port, accept_fn *accepted, void *arg)
{
	const struct address any_ipv4 = { .bytes = { [10] = 0xff, 0xff }, .port = port };
	struct address local = *address;
	int fd;

	local.port = port;
	fd = bind_tcp(&local);
	if (fd < 0 && errno == EAFNOSUPPORT && address->kind == ADDRESS_NONE)
		fd = bind_tcp(&any_ipv4);
	return fd < 0 ? NULL : acceptor_new(base, fd, accepted, arg);
}

void acceptor_free(struct acceptor *acceptor)
{
	if (!acceptor)
		return;
	event_discard(acceptor->readable);
	event_discard(acceptor->rested);
	close(acceptor->fd);
	free(acceptor);
}
