// SPDX-License-Identifier: BSD-2-Clause
/* A port's state and its tables of GIDs and P_Keys. */
#include "daemon/rdma/port.h"

#include "daemon/base/log.h"
#include "daemon/rdma/ipoib.h"

#include <endian.h>
#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#define PKEY_FULL_MEMBER 0x8000U

static enum fabric_kind fabric_of(const struct port *port, const struct ibv_gid_entry *entry)
{
	if (!port->is_ethernet)
		return FABRIC_INFINIBAND;
	return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? FABRIC_ROCE_V2 : FABRIC_ROCE_V1;
}

static bool is_usable_entry(const struct port *port, const struct ibv_gid_entry *entry)
{
	/* An address vector has one byte for the index; InfiniBand pads with bare prefixes. */
	return entry->port_num == port->number && entry->gid_index <= UINT8_MAX &&
	       (port->is_ethernet || entry->gid.global.interface_id);
}

/* These two fill in a copy of the port, and return 0 or a positive errno. */
static int read_gids(struct port *port, const struct ibv_port_attr *attr)
{
	/* The call covers every port of the device. */
	const size_t room = (size_t)attr->gid_tbl_len * port->device->port_count + 1;
	struct ibv_gid_entry *entries = calloc(room, sizeof(*entries));
	ssize_t count = -ENOMEM;

	if (entries)
		count = ibv_query_gid_table(port->device->context, entries, room, 0);
	if (count >= 0)
		port->gids = calloc((size_t)count + 1, sizeof(*port->gids));
	for (ssize_t i = 0; port->gids && i < count; i++) {
		struct gid_entry *gid = &port->gids[port->gid_count];

		if (!is_usable_entry(port, &entries[i]))
			continue;
		memcpy(gid->gid, entries[i].gid.raw, GID_SIZE);
		gid->ifindex = entries[i].ndev_ifindex;
		gid->index = (uint8_t)entries[i].gid_index;
		gid->fabric = (uint8_t)fabric_of(port, &entries[i]);
		port->gid_count++;
	}
	free(entries);
	if (count < 0)
		return (int)-count;
	return port->gids ? 0 : ENOMEM;
}

static int read_pkeys(struct port *port, const struct ibv_port_attr *attr)
{
	port->pkeys = calloc((size_t)attr->pkey_tbl_len + 1, sizeof(*port->pkeys));
	if (!port->pkeys)
		return ENOMEM;
	port->pkey_count = attr->pkey_tbl_len;
	for (int i = 0; i < attr->pkey_tbl_len; i++) {
		__be16 pkey;

		if (!ibv_query_pkey(port->device->context, port->number, i, &pkey))
			port->pkeys[i] = be16toh(pkey);
	}
	return 0;
}

static int read_port(struct port *port)
{
	struct ibv_port_attr attr;
	int error = ibv_query_port(port->device->context, port->number, &attr);

	/*
	 * Netlink announces a new MTU before Soft-RoCE has it. Its query copies the old one, and
	 * only then waits for the link's change to end, so it is the second answer that counts.
	 */
	error = error ?: ibv_query_port(port->device->context, port->number, &attr);
	if (error)
		return error;
	port->state = attr.state;
	port->is_ethernet = attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	port->mtu = (uint8_t)attr.active_mtu;
	port->lid = attr.lid;
	error = read_gids(port, &attr);
	return error ? error : read_pkeys(port, &attr);
}

/* Both tables come from calloc(), so their padding is equal too. */
static bool same_table(const void *a, size_t a_count, const void *b, size_t b_count, size_t size)
{
	return a_count == b_count && (!a_count || !memcmp(a, b, a_count * size));
}

static void refresh_ipoib(struct port *port)
{
	struct ipoib_table fresh;
	const int error = ipoib_read(port, &fresh);

	if (error) {
		log_warn("cannot read the IPoIB addresses of %s port %u: %s", port->device->name,
			 port->number, strerror(error));
		free(fresh.ips);
		return;
	}
	if (!same_table(port->ipoib.ips, port->ipoib.count, fresh.ips, fresh.count,
			sizeof(*fresh.ips)))
		device_report_change(port->device);
	free(port->ipoib.ips);
	port->ipoib = fresh;
}

void port_refresh(struct port *port)
{
	struct port fresh = { .device = port->device, .number = port->number };
	int error = read_port(&fresh);
	bool same_gids;

	if (error) {
		log_warn("cannot read %s port %u: %s", port->device->name, port->number,
			 strerror(error));
		port_clear(&fresh);
		return;
	}
	same_gids = same_table(port->gids, port->gid_count, fresh.gids, fresh.gid_count,
			       sizeof(*port->gids));
	fresh.gid_generation = port->gid_generation + !same_gids;
	if (!same_gids || fresh.state != port->state || fresh.mtu != port->mtu ||
	    fresh.lid != port->lid ||
	    !same_table(port->pkeys, port->pkey_count, fresh.pkeys, fresh.pkey_count,
			sizeof(*port->pkeys)))
		device_report_change(port->device);
	fresh.ipoib = port->ipoib;
	port->ipoib.ips = NULL;
	port_clear(port);
	*port = fresh;
	if (!port->is_ethernet)
		refresh_ipoib(port);
}

/* No verbs event tells of a new MTU on Ethernet, or of a new address on InfiniBand. */
void port_follow_links(struct port *port)
{
	if (port->is_ethernet)
		port_refresh(port);
	else
		refresh_ipoib(port);
}

void port_clear(struct port *port)
{
	free(port->gids);
	free(port->pkeys);
	free(port->ipoib.ips);
	port->ipoib = (struct ipoib_table){ 0 };
	port->gids = NULL;
	port->pkeys = NULL;
	port->gid_count = 0;
	port->pkey_count = 0;
	port->state = IBV_PORT_DOWN;
	port->gid_generation++;
}

bool port_is_usable(const struct port *port)
{
	return port->state == IBV_PORT_ACTIVE && !port->device->is_iwarp;
}

static int fail_removed(const struct port *port, struct fault *fault)
{
	return fault_set(fault, QPLINK_REASON_DEVICE_REMOVED, "%s has been removed",
			 port->device->name);
}

int port_find_pkey(const struct port *port, uint16_t pkey, uint16_t *index, struct fault *fault)
{
	const uint16_t wanted[] = { pkey | PKEY_FULL_MEMBER, pkey & ~PKEY_FULL_MEMBER };

	*index = 0;
	if (!pkey)
		return 0;
	if (port->device->removed)
		return fail_removed(port, fault);
	/* Partition 0 marks an empty slot. */
	for (size_t choice = 0; wanted[1] && choice < 2; choice++) {
		for (size_t i = 0; i < port->pkey_count; i++) {
			if (port->pkeys[i] == wanted[choice]) {
				*index = (uint16_t)i;
				return 0;
			}
		}
	}
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "%s port %u is not in the partition with P_Key 0x%04x", port->device->name,
			 port->number, pkey);
}

static const struct gid_entry *cached_gid(const struct port *port,
					  const struct port_address *address, uint8_t hint)
{
	const struct gid_entry *found = NULL;

	for (size_t i = 0; i < port->gid_count; i++) {
		const struct gid_entry *entry = &port->gids[i];

		if (memcmp(entry->gid, address->gid, GID_SIZE) != 0)
			continue;
		if (address->fabric != FABRIC_UNSTATED && address->fabric != entry->fabric)
			continue;
		if (!found || entry->index == hint ||
		    (found->index != hint && entry->fabric > found->fabric))
			found = entry;
	}
	return found;
}

/* The event that tells of a change may still be waiting its turn in this pass of the loop. */
static bool kernel_confirms(struct port *port, const struct gid_entry *entry)
{
	struct ibv_gid_entry actual;
	struct timeval pass;

	event_base_gettimeofday_cached(event_get_base(port->device->async_event), &pass);
	if (port->confirmed_index == entry->index &&
	    evutil_timercmp(&pass, &port->confirmed_at, ==))
		return true;
	if (ibv_query_gid_ex(port->device->context, port->number, entry->index, &actual, 0) ||
	    memcmp(actual.gid.raw, entry->gid, GID_SIZE) != 0 ||
	    fabric_of(port, &actual) != entry->fabric)
		return false;
	port->confirmed_index = entry->index;
	port->confirmed_at = pass;
	return true;
}

int port_find_gid(struct port *port, const struct port_address *address, uint8_t *index,
		  struct fault *fault)
{
	if (port->device->removed)
		return fail_removed(port, fault);
	for (int attempt = 0; attempt < 2; attempt++) {
		const struct gid_entry *entry;

		if (attempt)
			port_refresh(port);
		entry = cached_gid(port, address, *index);
		if (entry && kernel_confirms(port, entry)) {
			*index = entry->index;
			return 0;
		}
	}
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "%s port %u no longer has GID %s: its address has been removed",
			 port->device->name, port->number, gid_text(address->gid).text);
}
