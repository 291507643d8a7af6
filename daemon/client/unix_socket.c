// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's socket in the file system. */
#include "daemon/client/unix_socket.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "daemon/base/log.h"

#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)

struct unix_socket {
	struct sockaddr_un address;
	struct acceptor *acceptor;
};

static bool is_abandoned(const struct sockaddr_un *address)
{
	const int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct stat status;
	bool abandoned;

	if (fd < 0)
		return false;
	abandoned = !lstat(address->sun_path, &status) && S_ISSOCK(status.st_mode) &&
		    connect(fd, (const struct sockaddr *)address, sizeof(*address)) &&
		    errno == ECONNREFUSED;
	close(fd);
	return abandoned;
}

/* Every user may connect. Who may do what is decided by the credentials of each client. */
static int bind_for_everyone(int fd, const struct sockaddr_un *address)
{
	struct sockaddr_un folder = *address;
	const mode_t mask = umask(022);
	int error = 0;

	(void)mkdir(dirname(folder.sun_path), 0755);
	if (is_abandoned(address))
		unlink(address->sun_path);
	umask(0111);
	if (bind(fd, (const struct sockaddr *)address, sizeof(*address)))
		error = errno;
	umask(mask);
	return error;
}

static int listen_on(struct unix_socket *self, struct loop *loop, accept_fn *accepted, void *arg)
{
	const int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	const int error = fd < 0 ? errno : bind_for_everyone(fd, &self->address);

	if (error) {
		if (fd >= 0)
			close(fd);
		return error;
	}
	self->acceptor = acceptor_new(loop, fd, accepted, arg);
	return self->acceptor ? 0 : errno;
}

struct unix_socket *unix_socket_open(struct loop *loop, const char *path, accept_fn *accepted,
				     void *arg)
{
	struct unix_socket *self = calloc(1, sizeof(*self));
	int error = ENOMEM;

	if (self) {
		self->address.sun_family = AF_UNIX;
		snprintf(self->address.sun_path, sizeof(self->address.sun_path), "%s", path);
		error = listen_on(self, loop, accepted, arg);
	}
	if (!error)
		return self;
	errno = error;
	if (error == EADDRINUSE)
		log_error("%s is taken: another qplinkd is running, or it is not a socket", path);
	else
		log_error("cannot listen on %s: %m; set daemon.socket or QPLINK_SOCKET to a place "
			  "that this user can write to",
			  path);
	free(self);
	return NULL;
}

void unix_socket_close(struct unix_socket *self)
{
	if (!self)
		return;
	unlink(self->address.sun_path);
	acceptor_free(self->acceptor);
	free(self);
}
