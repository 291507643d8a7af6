// SPDX-License-Identifier: BSD-2-Clause
/* Shares out a device's responder resources. */
#include "daemon/rdma/depth_pool.h"

#include "proto/qp/negotiate.h"

/* Many drivers round a depth up to a power of two. */
static uint32_t cost(uint8_t depth)
{
	return depth > 1 ? UINT32_C(1) << (32 - __builtin_clz(depth - 1U)) : depth;
}

uint8_t depth_pool_limit(const struct depth_pool *pool, uint32_t total, uint8_t held)
{
	const uint32_t others = pool->taken - cost(held);
	const uint32_t left = total > others ? total - others : 0;

	if (!total || left > DEPTH_MAX)
		return DEPTH_MAX;
	return negotiate_clamp(DEPTH_MAX, (uint8_t)left);
}

void depth_pool_hold(struct depth_pool *pool, uint8_t *held, uint8_t depth)
{
	pool->taken = pool->taken - cost(*held) + cost(depth);
	*held = depth;
}
