// SPDX-License-Identifier: BSD-2-Clause
/* Hosts: their power, their addresses, and who can reach whom. */
#include "test/sim/sim.h"

#define FLOATING_INTERFACE 2
#define FIRST_RAIL_INTERFACE 8

/* 10.INTERFACE.0.0 plus the host's index. */
struct address host_ip(const struct host *host, uint8_t interface)
{
	return (struct address){
		.kind = ADDRESS_IP,
		.bytes = { [10] = 0xff,
			   0xff,
			   10,
			   interface,
			   (uint8_t)(host->index >> 8),
			   (uint8_t)host->index },
		.port = QPLINK_DEFAULT_PORT,
	};
}

struct address host_fabric_address(const struct host *host)
{
	struct address address = host_ip(host, FIRST_RAIL_INTERFACE);

	address.kind = ADDRESS_GID;
	address.port = 0;
	address.qpn = host->service_qpn;
	return address;
}

struct address floating_address(uint32_t index)
{
	return host_ip(&(struct host){ .index = index }, FLOATING_INTERFACE);
}

bool is_floating(const struct address *address)
{
	return address->bytes[13] == FLOATING_INTERFACE;
}

enum network rail_of(const uint8_t gid[GID_SIZE])
{
	return gid[13] - FIRST_RAIL_INTERFACE;
}

struct announced_port host_port(const struct host *host, enum network rail)
{
	return (struct announced_port){ host->paths[rail].address, host->service_qpn };
}

struct host *host_behind(const struct peer *peer)
{
	uint32_t index;

	memcpy(&index, peer->id.boot, sizeof(index));
	return peer->contact.epoch ? &world.hosts[index] : host_at(&peer->address);
}

struct host *host_at(const struct address *address)
{
	if (is_floating(address))
		return world.holders[address->bytes[15]];
	return &world.hosts[address->bytes[14] << 8 | address->bytes[15]];
}

struct host *host_of(const struct peer *peer)
{
	return container_of(peer->engine, struct host, engine);
}

bool host_reaches(const struct host *from, const struct host *to, enum network network)
{
	return from->up && to->up && from->cut_off[network] == to->cut_off[network];
}

void host_build(struct host *host, uint32_t index)
{
	static const uint8_t depths[] = { 1, 3, 16, 16, 128, 255 };
	struct local_path *path = &host->paths[FIRST_RAIL];

	host->index = index;
	host->wake_up = TIMER_UNSET;
	host->rounds_up = chance(50);
	path->port_num = 1;
	path->address.fabric = FABRIC_ROCE_V2;
	path->address.mtu = (uint8_t)(MTU_1024 + random_below(3));
	path->max_rd_in = PICK(depths);
	path->max_rd_out = PICK(depths);
	host->paths[SECOND_RAIL] = *path;
	for (uint8_t rail = 0; rail < RAILS; rail++)
		memcpy(host->paths[rail].address.gid,
		       host_ip(host, FIRST_RAIL_INTERFACE + rail).bytes, GID_SIZE);
}

void host_boot(struct host *host)
{
	if (host->up)
		return;
	TRACE(host, "boots");
	host->up = true;
	host->boots++;
	host->power_changed_at = world.now;
	for (size_t slot = 0; slot < PROCESSES_PER_HOST; slot++)
		process_start(host, slot);
}

void host_power_off(struct host *host)
{
	if (!host->up)
		return;
	TRACE(host, "loses power");
	host->up = false;
	host->power_changed_at = world.now;
	daemon_kill(host);
	for (size_t slot = 0; slot < PROCESSES_PER_HOST; slot++)
		process_kill(host->processes[slot]);
}
