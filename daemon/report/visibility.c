// SPDX-License-Identifier: BSD-2-Clause
/* Whose listeners, connections and events a client is shown. */
#include "daemon/report/visibility.h"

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

/* This is asked for every row and every event, so the answer is kept. */
static bool is_admin(struct client *client)
{
	const struct account *admins = &client->clients->settings->security.admin_group;
	struct membership *admin = &client->admin;

	if (!admins->name[0])
		return false;
	if (!admin->known || admin->group != admins->id)
		*admin = (struct membership){ admins->id, true, is_member(client->fd, admins->id) };
	return admin->holds;
}

bool client_may_see(struct client *client, uint32_t uid)
{
	return !client->uid || client->uid == uid || is_admin(client);
}
