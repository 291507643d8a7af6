// SPDX-License-Identifier: BSD-2-Clause
/* Whose listeners, connections and events a client is shown. */
#include "daemon/security/visibility.h"

#include <limits.h>

/* The kernel keeps the groups that the process had when it connected. */
static bool is_member(int fd, gid_t group)
{
	static gid_t groups[NGROUPS_MAX];
	struct ucred credentials;
	socklen_t size = sizeof(credentials);

	if (!getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) &&
	    credentials.gid == group)
		return true;
	size = sizeof(groups);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size))
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == group)
			return true;
	return false;
}

bool client_may_see(const struct client *client, uint32_t uid)
{
	const struct account *admins = &client->daemon->settings->security.admin_group;

	return !client->uid || client->uid == uid ||
	       (admins->name[0] && is_member(client->fd, admins->id));
}
