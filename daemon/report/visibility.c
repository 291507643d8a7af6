// SPDX-License-Identifier: BSD-2-Clause
/* Whose listeners, connections and events a client is shown, and whose it may end. */
#include "daemon/report/visibility.h"

#include <limits.h>
#include <unistd.h>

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
static bool is_in(const struct client *client, const struct account *group, struct membership *kept)
{
	if (!group->name[0])
		return false;
	if (!kept->known || kept->group != group->id)
		*kept = (struct membership){ group->id, true, is_member(client->fd, group->id) };
	return kept->holds;
}

/* Root in a container is not the host's administrator. */
bool client_may_operate(struct client *client)
{
	return !client->netns_cookie &&
	       (!client->uid || client->uid == geteuid() ||
		is_in(client, &client->clients->settings->security.operator_group,
		      &client->operators));
}

bool client_may_see(struct client *client, uint32_t uid)
{
	return !client->uid || client->uid == uid ||
	       is_in(client, &client->clients->settings->security.admin_group, &client->admins) ||
	       client_may_operate(client);
}
