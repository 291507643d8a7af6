// SPDX-License-Identifier: BSD-2-Clause
/* Counts what each uid holds, and checks it against the limits.user_* settings. */
#include "daemon/security/quota.h"

#include <assert.h>
#include <stdlib.h>

#include "proto/base/table.h"

/* It exists only while the user holds something. */
struct user {
	uint32_t uid;
	uint32_t used[QUOTA_KINDS];
	UT_hash_handle by_uid;
};

struct limit {
	const char *name;
	uint32_t value;
};

static struct limit limit_of(const struct settings *settings, enum quota quota)
{
	const struct limit limits[QUOTA_KINDS] = {
		[QUOTA_CLIENTS] = { "user_clients", settings->limits.user_clients },
		[QUOTA_LISTENERS] = { "user_listeners", settings->limits.user_listeners },
		[QUOTA_PENDING] = { "user_pending", settings->limits.user_pending },
		[QUOTA_CONNECTIONS] = { "user_connections", settings->limits.user_connections },
		[QUOTA_DESCRIPTORS] = { "user_descriptors", settings->limits.user_descriptors },
		[QUOTA_NEW_PEERS] = { "user_new_peers", settings->limits.user_new_peers },
		[QUOTA_OUTPUT] = { "user_output", settings->limits.user_output },
	};

	return limits[quota];
}

static struct user *user_new(struct quotas *quotas, uint32_t uid)
{
	struct user *user = calloc(1, sizeof(*user));

	if (!user)
		return NULL;
	user->uid = uid;
	if (table_add(quotas->users, by_uid, uid, user))
		return user;
	free(user);
	return NULL;
}

int quota_charge_many(struct quotas *quotas, uint32_t uid, enum quota quota, size_t amount,
		      struct fault *fault)
{
	const struct limit limit = limit_of(quotas->settings, quota);
	struct user *user = table_find(quotas->users, by_uid, &uid);

	if ((user ? user->used[quota] : 0) + amount > limit.value)
		return fault_set(fault, QPLINK_REASON_QUOTA,
				 "uid %u has reached its quota, limits.%s = %u", uid, limit.name,
				 limit.value);
	user = user ?: user_new(quotas, uid);
	if (!user)
		return fault_no_memory(fault);
	user->used[quota] += (uint32_t)amount;
	return 0;
}

void quota_refund_many(struct quotas *quotas, uint32_t uid, enum quota quota, size_t amount)
{
	struct user *user = table_find(quotas->users, by_uid, &uid);

	assert(user && user->used[quota] >= amount);
	user->used[quota] -= (uint32_t)amount;
	for (enum quota kind = 0; kind < QUOTA_KINDS; kind++)
		if (user->used[kind])
			return;
	table_remove(quotas->users, by_uid, user);
	free(user);
}

void quotas_destroy(struct quotas *quotas)
{
	assert(!quotas->users);
}
