// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the endpoints that are QPs of one group together. */
#include "daemon/conn/group.h"

#include <stdlib.h>

#include "daemon/conn/endpoint.h"

static struct group *find_or_make(struct conn_manager *manager, const struct group_key *key)
{
	struct group *group = table_find(manager->groups, by_key, key);

	if (group)
		return group;
	group = calloc(1, sizeof(*group));
	if (!group)
		return NULL;
	group->key = *key;
	if (table_add(manager->groups, by_key, key, group))
		return group;
	free(group);
	return NULL;
}

bool group_enter(struct endpoint *endpoint, struct group_place place)
{
	const struct conn *conn = endpoint->holder.conn;
	const struct group_key key = { place.id,
				       endpoint->is_caller ? conn->local.uid : conn->remote.uid,
				       endpoint->is_caller };
	struct group_member *member;
	struct group *group;

	if (!place.id)
		return true;
	member = malloc(sizeof(*member));
	group = member ? find_or_make(endpoint->manager, &key) : NULL;
	if (!group) {
		free(member);
		return false;
	}
	*member = (struct group_member){ group, endpoint, place.qp_index };
	DL_APPEND(group->members, member);
	endpoint->member = member;
	if (place.keeps_to_device && endpoint->port)
		memcpy(group->device, endpoint->port->device->name, sizeof(group->device));
	return true;
}

void group_leave(struct endpoint *endpoint)
{
	struct group_member *member = endpoint->member;
	struct group *group;

	if (!member)
		return;
	group = member->group;
	DL_DELETE(group->members, member);
	endpoint->member = NULL;
	free(member);
	if (group->members)
		return;
	table_remove(endpoint->manager->groups, by_key, group);
	free(group);
}

struct group_place group_place_of(const struct endpoint *endpoint)
{
	const struct group_member *member = endpoint->member;

	if (!member)
		return (struct group_place){ 0 };
	return (struct group_place){ member->group->key.id, member->qp_index,
				     member->group->device[0] != '\0' };
}

const struct group *group_of_request(struct conn_manager *manager, const struct msg *req)
{
	const struct group_key key = { req->label.group, req->src.uid };

	return key.id ? table_find(manager->groups, by_key, &key) : NULL;
}

struct client *group_holder(const struct group *group)
{
	const struct group_member *member;

	/* The caller may add a QP as soon as it is ready, while its RTUs are still on their way. */
	DL_FOREACH(group ? group->members : NULL, member) {
		const enum hs_state state = member->endpoint->holder.conn->hs.state;

		if (state == HS_READY || state == HS_REPLIED)
			return member->endpoint->client;
	}
	return NULL;
}
