// SPDX-License-Identifier: BSD-2-Clause
/* Shares out a device's responder resources. */
#include "daemon/rdma/depth_pool.h"

#include <stdlib.h>
#include <sys/param.h>

#include "proto/base/table.h"
#include "proto/qp/negotiate.h"

struct depth_share {
	uint32_t uid;
	uint32_t taken;
	struct depth_share *next;
};

/* Many drivers round a depth up to a power of two. */
static uint32_t cost(uint8_t depth)
{
	return depth > 1 ? UINT32_C(1) << (32 - __builtin_clz(depth - 1U)) : depth;
}

static struct depth_share *find_share(const struct depth_pool *pool, uint32_t uid)
{
	struct depth_share *share;

	LL_SEARCH_SCALAR(pool->shares, share, uid, uid);
	return share;
}

static uint32_t less(uint32_t amount, uint32_t taken)
{
	return amount > taken ? amount - taken : 0;
}

uint8_t depth_pool_limit(const struct depth_pool *pool, uint32_t total, uint32_t uid, uint8_t held)
{
	const struct depth_share *share = find_share(pool, uid);
	const uint32_t own = MAX(share ? share->taken : 0, cost(held));
	const uint32_t left_by_others = less(total, pool->taken - own);
	const uint32_t left = less(left_by_others - left_by_others / 4, own - cost(held));

	if (!total || left > DEPTH_MAX)
		return DEPTH_MAX;
	return negotiate_clamp(DEPTH_MAX, (uint8_t)left);
}

/* If memory is short, the depth counts only towards the total. */
void depth_pool_hold(struct depth_pool *pool, uint32_t uid, uint8_t *held, uint8_t depth)
{
	struct depth_share *share = find_share(pool, uid);

	if (!share && depth && (share = calloc(1, sizeof(*share)))) {
		share->uid = uid;
		LL_PREPEND(pool->shares, share);
	}
	if (share)
		share->taken = less(share->taken, cost(*held)) + cost(depth);
	if (share && !share->taken) {
		LL_DELETE(pool->shares, share);
		free(share);
	}
	pool->taken = pool->taken - cost(*held) + cost(depth);
	*held = depth;
}
