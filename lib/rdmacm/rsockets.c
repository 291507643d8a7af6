// SPDX-License-Identifier: BSD-2-Clause
/* Passes rsockets to the real library. All are here, since this one may be loaded in its place. */
#include <rdma/rsocket.h>
#include <stdarg.h>
#include <sys/epoll.h>

#include "lib/rdmacm/process.h"
#include "lib/rdmacm/real.h"

int rsocket(int domain, int type, int protocol)
{
	const int error = real_open("rsockets");

	return error ? to_errno(error) : REAL(rsocket)(domain, type, protocol);
}

/* Every command has one number as its argument, or none. */
int rfcntl(int socket, int cmd, ...)
{
	va_list rest;
	long argument;

	va_start(rest, cmd);
	argument = va_arg(rest, long);
	va_end(rest);
	return REAL(rfcntl)(socket, cmd, argument);
}

/* These three came after rdma-core 44, so its headers do not declare them. */
int repoll_create(int flags);
int repoll_ctl(int set, int op, int fd, struct epoll_event *event);
int repoll_wait(int set, struct epoll_event *events, int count, int timeout_ms);

#define PASS(type, name, parameters, arguments) \
	type name parameters                    \
	{                                       \
		return REAL(name) arguments;    \
	}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
PASS(int, raccept, (int fd, struct sockaddr *address, socklen_t *size), (fd, address, size))
PASS(int, rbind, (int fd, const struct sockaddr *address, socklen_t size), (fd, address, size))
PASS(int, rclose, (int fd), (fd))
PASS(int, rconnect, (int fd, const struct sockaddr *address, socklen_t size), (fd, address, size))
PASS(int, rgetpeername, (int fd, struct sockaddr *address, socklen_t *size), (fd, address, size))
PASS(int, rgetsockname, (int fd, struct sockaddr *address, socklen_t *size), (fd, address, size))
PASS(int, rgetsockopt, (int fd, int level, int name, void *value, socklen_t *size),
     (fd, level, name, value, size))
PASS(off_t, riomap, (int fd, void *data, size_t size, int protection, int flags, off_t offset),
     (fd, data, size, protection, flags, offset))
PASS(int, riounmap, (int fd, void *data, size_t size), (fd, data, size))
PASS(size_t, riowrite, (int fd, const void *data, size_t size, off_t offset, int flags),
     (fd, data, size, offset, flags))
PASS(int, rlisten, (int fd, int backlog), (fd, backlog))
PASS(ssize_t, rread, (int fd, void *data, size_t size), (fd, data, size))
PASS(ssize_t, rreadv, (int fd, const struct iovec *pieces, int count), (fd, pieces, count))
PASS(ssize_t, rrecv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
PASS(ssize_t, rrecvfrom,
     (int fd, void *data, size_t size, int flags, struct sockaddr *from, socklen_t *from_size),
     (fd, data, size, flags, from, from_size))
PASS(ssize_t, rrecvmsg, (int fd, struct msghdr *message, int flags), (fd, message, flags))
PASS(ssize_t, rsend, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags))
PASS(ssize_t, rsendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags))
PASS(ssize_t, rsendto,
     (int fd, const void *data, size_t size, int flags, const struct sockaddr *to,
      socklen_t to_size),
     (fd, data, size, flags, to, to_size))
PASS(int, rsetsockopt, (int fd, int level, int name, const void *value, socklen_t size),
     (fd, level, name, value, size))
PASS(int, rshutdown, (int fd, int how), (fd, how))
PASS(ssize_t, rwrite, (int fd, const void *data, size_t size), (fd, data, size))
PASS(ssize_t, rwritev, (int fd, const struct iovec *pieces, int count), (fd, pieces, count))
PASS(int, rpoll, (struct pollfd * fds, nfds_t count, int timeout_ms), (fds, count, timeout_ms))
PASS(int, rselect, (int count, fd_set *in, fd_set *out, fd_set *odd, struct timeval *timeout),
     (count, in, out, odd, timeout))
PASS(int, repoll_create, (int flags), (flags))
PASS(int, repoll_ctl, (int set, int op, int fd, struct epoll_event *event), (set, op, fd, event))
PASS(int, repoll_wait, (int set, struct epoll_event *events, int count, int timeout_ms),
     (set, events, count, timeout_ms))
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
