/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The daemon treats each QP of a group as a connection of its own. It knows of groups only to take
 * all their requests to one listener, and a QP that is added later to the client that has the rest.
 */
#ifndef DAEMON_CONN_GROUP_H
#define DAEMON_CONN_GROUP_H

#include "daemon/conn/manager.h"
#include "proto/ipc/record.h"

/* It is hashed as bytes. Both ends of a group may be on this host. */
struct group_key {
	uint64_t id;
	uint32_t callers_uid;
	uint32_t is_caller;
};

/* It lasts as long as it has members. */
struct group {
	struct group_key key;
	struct group_member *members;
	const struct listener *listener;    /* it may have closed, so only compare this */
	char device[QPLINK_DEVICE_MAX + 1]; /* the one that the listener named, if any */
	UT_hash_handle by_key;
};

struct group_member {
	struct group *group;
	struct endpoint *endpoint;
	uint32_t qp_index;
	struct group_member *prev, *next;
};

/*
 * The endpoint must have its connection. Does nothing for a place in no group. False if memory is
 * short.
 */
bool group_enter(struct endpoint *endpoint, struct group_place place);
void group_leave(struct endpoint *endpoint);

struct group_place group_place_of(const struct endpoint *endpoint);

/* The group that a request belongs to, if others of its QPs have come here; else NULL. */
const struct group *group_of_request(struct conn_manager *manager, const struct msg *req);

/* The client that has a ready QP of the group, or NULL. @group may be NULL. */
struct client *group_holder(const struct group *group);

#endif
