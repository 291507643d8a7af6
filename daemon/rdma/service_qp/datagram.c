// SPDX-License-Identifier: BSD-2-Clause
/* Reads the header in front of a received datagram: a GRH, or RoCE v2's IPv6 or IPv4 header. */
#include "daemon/rdma/service_qp/datagram.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <string.h>

static bool is_whole_ipv4_header(const struct iphdr *ip)
{
	uint16_t words[sizeof(*ip) / 2];
	uint32_t sum = 0;

	memcpy(words, ip, sizeof(words));
	for (size_t i = 0; i < sizeof(*ip) / 2; i++)
		sum += words[i];
	return ip->version == 4 && ip->ihl == 5 && ip->protocol == IPPROTO_UDP &&
	       sum % UINT16_MAX == 0;
}

static void map_ipv4(uint8_t gid[GID_SIZE], uint32_t address)
{
	gid[10] = 0xff;
	gid[11] = 0xff;
	memcpy(gid + 12, &address, sizeof(address));
}

void datagram_source(const struct port *port, const struct ibv_wc *completion,
		     const uint8_t header[GRH_SIZE], struct service_peer *from)
{
	struct ibv_grh grh;
	struct iphdr ip;

	*from = (struct service_peer){ .qpn = completion->src_qp };
	if (!port->is_ethernet) {
		from->port.fabric = FABRIC_INFINIBAND;
		from->port.lid = completion->slid;
		if (!(completion->wc_flags & IBV_WC_GRH))
			return;
		/* Its sender may need the answer to have a GRH too. */
		from->port.flags = PORT_NEEDS_GRH;
	}
	memcpy(&grh, header, sizeof(grh));
	memcpy(&ip, header + GRH_SIZE - sizeof(ip), sizeof(ip));

	/* An IPv4 header fills the second half, and the first is then undefined. */
	if (port->is_ethernet && (header[0] >> 4 != 6 || is_whole_ipv4_header(&ip))) {
		from->port.fabric = FABRIC_ROCE_V2;
		map_ipv4(from->port.gid, ip.saddr);
		map_ipv4(from->local_gid, ip.daddr);
		return;
	}
	if (port->is_ethernet)
		from->port.fabric = grh.next_hdr == IPPROTO_UDP ? FABRIC_ROCE_V2 : FABRIC_ROCE_V1;
	memcpy(from->port.gid, grh.sgid.raw, GID_SIZE);
	memcpy(from->local_gid, grh.dgid.raw, GID_SIZE);
}

bool datagram_is_global(const struct port *port, const struct service_peer *to)
{
	if (!memcmp(to->port.gid, &in6addr_any, GID_SIZE))
		return false;
	return port->is_ethernet || (port->flags | to->port.flags) & PORT_NEEDS_GRH;
}
