// SPDX-License-Identifier: BSD-2-Clause
/* Shares out a device's responder resources. */
#include "daemon/rdma/depth_pool.h"

#include "proto/negotiate.h"

/* Many drivers round a depth up to a power of two. */
static uint32_t cost(uint8_t depth)
{
	return depth > 1 ? UINT32_C(1) << (32 - __builtin_clz(depth - 1U)) : depth;
}

uint8_t depth_pool_limit(const struct depth_pool *pool, uint8_t held)
{
	const uint32_t others = pool->taken - cost(held);
	const uint32_t left = pool->size > others ? pool->size - others : 0;

	if (!pool->size || left > DEPTH_MAX)
		return DEPTH_MAX;
	return negotiate_clamp(DEPTH_MAX, (uint8_t)left);
}

bool depth_pool_hold(struct depth_pool *pool, uint8_t *held, uint8_t depth)
{
	const bool had_room = pool->taken < pool->size;

	pool->taken = pool->taken - cost(*held) + cost(depth);
	*held = depth;
	return had_room && pool->taken >= pool->size;
}
