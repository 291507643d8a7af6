// SPDX-License-Identifier: BSD-2-Clause
/* Matches IPoIB interfaces to ports, by the GUID in their link addresses. */
#include "daemon/rdma/ipoib.h"

#include <errno.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* A link address is a QP number and the port's GID, whose prefix may be out of date. */
#define LINK_ADDRESS_SIZE 20
#define GUID_SIZE 8

/* The interface's P_Key is at this place in its broadcast address. */
#define BROADCAST_PKEY_OFFSET 8

/* The C library lets a long address run on past the end of the structure. */
static const uint8_t *link_bytes(const struct sockaddr *address)
{
	return (const uint8_t *)address + offsetof(struct sockaddr_ll, sll_addr);
}

static uint16_t pkey_of(const struct ifaddrs *link)
{
	const uint8_t *key;

	if (!link->ifa_broadaddr)
		return 0;
	key = link_bytes(link->ifa_broadaddr) + BROADCAST_PKEY_OFFSET;
	return (uint16_t)(key[0] << 8 | key[1]);
}

static bool is_link_of(const struct port *port, const struct sockaddr *address)
{
	struct sockaddr_ll link;
	const uint8_t *guid;

	if (!address || address->sa_family != AF_PACKET)
		return false;
	memcpy(&link, address, sizeof(link));
	if (link.sll_hatype != ARPHRD_INFINIBAND || link.sll_halen != LINK_ADDRESS_SIZE)
		return false;
	guid = link_bytes(address) + LINK_ADDRESS_SIZE - GUID_SIZE;
	for (size_t i = 0; i < port->gid_count; i++) {
		if (!memcmp(port->gids[i].gid + GID_SIZE - GUID_SIZE, guid, GUID_SIZE))
			return true;
	}
	return false;
}

/* An IPv4 address may be listed under a label, such as "ib0:1". */
static bool is_on_interface(const struct ifaddrs *entry, const char *name)
{
	const size_t length = strcspn(entry->ifa_name, ":");

	return !strncmp(entry->ifa_name, name, length) && !name[length];
}

static int add_addresses(const struct ifaddrs *link, const struct ifaddrs *all,
			 struct ipoib_table *found)
{
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		struct address ip;
		void *longer;

		if (!entry->ifa_addr || !is_on_interface(entry, link->ifa_name) ||
		    !address_from_socket(&ip, entry->ifa_addr))
			continue;
		longer =
			reallocarray(found->addresses, found->count + 1, sizeof(*found->addresses));
		if (!longer)
			return ENOMEM;
		found->addresses = longer;
		found->addresses[found->count].pkey = pkey_of(link);
		memcpy(found->addresses[found->count++].ip, ip.bytes, GID_SIZE);
	}
	return 0;
}

int ipoib_find(const struct port *port, const struct ifaddrs *all, struct ipoib_table *found)
{
	int error = 0;

	*found = (struct ipoib_table){ 0 };
	for (const struct ifaddrs *entry = all; entry && !error; entry = entry->ifa_next) {
		if (is_link_of(port, entry->ifa_addr))
			error = add_addresses(entry, all, found);
	}
	return error;
}
