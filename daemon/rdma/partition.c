// SPDX-License-Identifier: BSD-2-Clause
/* Matches the P_Keys of an offer against a port's table. */
#include "daemon/rdma/partition.h"

uint16_t partition_key_at(const struct port *port, uint16_t index)
{
	return !port->is_ethernet && index < port->pkey_count ? port->pkeys[index] : 0;
}

uint16_t partition_default(const struct port *port)
{
	for (size_t i = 0; !port->is_ethernet && i < port->pkey_count; i++) {
		/* Partition 0 marks an empty slot, whatever its membership bit. */
		if (port->pkeys[i] > PKEY_FULL_MEMBER)
			return port->pkeys[i];
	}
	return partition_key_at(port, 0);
}

int partition_check(uint16_t ours, uint16_t theirs, struct fault *fault)
{
	if (!ours || !theirs)
		return 0;
	if (!is_same_partition(ours, theirs))
		return fault_set(
			fault, QPLINK_REASON_NO_PATH,
			"one end uses the partition with P_Key 0x%04x and the other 0x%04x; "
			"set qp.pkey to one that both ports are in",
			ours, theirs);
	if (!((ours | theirs) & PKEY_FULL_MEMBER))
		return fault_set(
			fault, QPLINK_REASON_NO_PATH,
			"both ports are limited members of the partition with P_Key 0x%04x, "
			"and so cannot talk; set qp.pkey to one of which either is a full member",
			ours);
	return 0;
}

/* The port's own key for the partition of @pkey, or 0 if it is not in it. */
static uint16_t held_key(const struct port *port, uint16_t pkey)
{
	struct fault ignored;
	uint16_t index;

	if (!pkey || port_find_pkey(port, pkey, &index, &ignored))
		return 0;
	return partition_key_at(port, index);
}

int partition_propose(const struct port *port, uint16_t named, uint16_t ipoib_pkey,
		      struct held_pkeys *held, struct fault *fault)
{
	const uint16_t wanted = named ?: held_key(port, ipoib_pkey) ?: partition_default(port);
	uint16_t index;
	const int error = port_find_pkey(port, wanted, &index, fault);

	*held = (struct held_pkeys){ partition_key_at(port, index), partition_key_at(port, 0) };
	return error;
}

uint16_t partition_in_common(const struct port *port, const struct offer *request)
{
	const uint16_t candidates[] = { request->held.chosen, request->held.first };

	/* A caller that states no key uses its first, and cannot be asked to change. */
	if (!request->held.chosen)
		return partition_key_at(port, 0);
	for (size_t i = 0; i < sizeof(candidates) / sizeof(*candidates); i++) {
		const uint16_t ours = held_key(port, candidates[i]);

		if (ours && (ours | candidates[i]) & PKEY_FULL_MEMBER)
			return ours;
	}
	return 0;
}

/* The key that a request's sender will use if we choose @ours, as far as we can tell; or 0. */
static uint16_t callers_key(const struct offer *request, uint16_t ours)
{
	if (request->pkey || is_same_partition(request->held.chosen, ours))
		return request->held.chosen;
	return is_same_partition(request->held.first, ours) ? request->held.first : 0;
}

static uint16_t wanted_key(const struct port *port, const struct offer *ours,
			   const struct offer *theirs, bool is_caller)
{
	if (ours->pkey)
		return ours->pkey;
	if (is_caller)
		return theirs->held.chosen ?: theirs->pkey;
	return ours->record.pkey ?: partition_in_common(port, theirs) ?: partition_default(port);
}

int partition_settle(const struct port *port, struct offer *ours, const struct offer *theirs,
		     bool is_caller, uint16_t *index, struct fault *fault)
{
	const int error =
		port_find_pkey(port, wanted_key(port, ours, theirs, is_caller), index, fault);
	const uint16_t key = partition_key_at(port, *index);
	const uint16_t stated = is_caller ? theirs->held.chosen : callers_key(theirs, key);

	if (error)
		return error;
	ours->held.chosen = key;
	/* A peer that names a key without stating its membership may well be a full member. */
	if (!stated && theirs->pkey)
		return partition_check(key, theirs->pkey | PKEY_FULL_MEMBER, fault);
	return partition_check(key, stated, fault);
}
