// SPDX-License-Identifier: BSD-2-Clause
/* Says why a path was chosen, or why there is none. */
#include "daemon/rdma/path/path_search.h"

static int explain_misfit(const struct search *search, struct fault *fault)
{
	static const char *const kinds[] = {
		[FABRIC_UNSTATED] = "RoCE",
		[FABRIC_INFINIBAND] = "InfiniBand",
		[FABRIC_ROCE_V1] = "RoCE v1",
		[FABRIC_ROCE_V2] = "RoCE v2",
	};
	const struct port_address *remote = search->remote;
	const char *name = search->nearest->name;
	const char *family = gid_is_ipv4(remote->gid) ? "IPv4" : "IPv6";

	if (is_zero(remote->gid) && search->nearest->ports[0].flags & PORT_NEEDS_GRH)
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "%s needs a GRH, so LID %u alone is no address; name the host",
				 name, remote->lid);
	if (is_zero(remote->gid))
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "LID %u needs InfiniBand, but %s has no LID; on RoCE use a GID",
				 remote->lid, name);
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "the peer uses the %s%s GID %s on %s, but %s (%s) has none of that kind",
			 gid_is_link_local(remote->gid) ? "link-local " : "", family,
			 gid_text(remote->gid).text,
			 remote->fabric <= FABRIC_ROCE_V2 ? kinds[remote->fabric] :
							    "another fabric",
			 name, search->nearest->ports[0].is_ethernet ? "RoCE" : "InfiniBand");
}

int search_explain(const struct search *search, struct fault *fault)
{
	const enum qplink_reason no_device = QPLINK_REASON_NO_DEVICE;
	const struct device *device = search->nearest;

	if (!device && search->named)
		return fault_set(fault, no_device,
				 "there is no RDMA device called %s, which network.device names%s",
				 search->named->items[0],
				 search->named->count > 1 ? ", nor any of its others" : "");
	if (!device && !search->device)
		return fault_set(fault, no_device,
				 "there is no RDMA device; load its driver, or add Soft-RoCE with "
				 "'rdma link add rxe0 type rxe netdev INTERFACE'");
	if (!device)
		return fault_set(fault, no_device, "there is no RDMA device called %s",
				 search->device);
	switch (search->check) {
	case CHECK_OPEN:
		return fault_set(fault, no_device,
				 "qplinkd cannot open %s (/dev/infiniband/%s): %s", device->name,
				 device->node_name, strerror(device->open_error));
	case CHECK_TRANSPORT:
		if (device->transport != IBV_TRANSPORT_IWARP)
			return fault_set(
				fault, no_device,
				"%s is neither InfiniBand nor RoCE, so it has no RC queue pairs",
				device->name);
		return fault_set(fault, no_device,
				 "%s is an iWARP device, and iWARP cannot be connected out of band",
				 device->name);
	case CHECK_PORT:
		return fault_set(fault, no_device, "%s has no port %u", device->name,
				 search->port_num);
	case CHECK_ACTIVE:
		return fault_set(fault, no_device,
				 "%s port %u is not active; check its link or subnet manager",
				 device->name, search->port_num ? search->port_num : 1);
	case CHECK_GID:
		return fault_set(fault, no_device, "%s has no GID; give its interface an address",
				 device->name);
	case CHECK_SOURCE:
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "the source address %s is not a GID of an active port%s%s",
				 ip_text(search->source).text, search->device ? " of " : "",
				 search->device ? search->device : "");
	case CHECK_SUBNET:
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "no active port, of %s or another, has a GID in network.subnet",
				 device->name);
	case CHECK_FABRIC:
		return explain_misfit(search, fault);
	default:
		if (search->inactive)
			return fault_set(
				fault, QPLINK_REASON_NO_PATH,
				"%s port %u is down, and no active port has a route to the peer's RDMA address %s; "
				"check its link",
				search->inactive->device->name, search->inactive->number,
				gid_text(search->remote->gid).text);
		return fault_set(fault, QPLINK_REASON_NO_PATH,
				 "there is no route from %s to the peer's RDMA address %s",
				 device->name, gid_text(search->remote->gid).text);
	}
}

static bool is_tied(const struct search *search)
{
	const struct suitable_gid *best = search->suitable;

	for (size_t i = 1; i < search->suitable_count && best[i].merits == best->merits; i++)
		if (best[i].port != best->port)
			return true;
	return false;
}

const char *search_why(const struct search *search)
{
	static const struct {
		enum merit merit;
		const char *text;
	} reasons[] = {
		{ MERIT_NAMED, "the application named this source address" },
		{ MERIT_CONFIGURED, "the settings name this device or subnet" },
		{ MERIT_SAME_GID, "the peer is on this host and uses this GID" },
		{ MERIT_DIALLED, "the caller dialled this address" },
		{ MERIT_ROUTED, "routing picks this address for the peer" },
		{ MERIT_DIALLED_PORT, "the caller dialled an address of this port" },
		{ MERIT_ROUTED_LINK, "routing picks this interface for the peer" },
	};

	for (size_t i = 0; i < sizeof(reasons) / sizeof(*reasons); i++) {
		if (search->suitable->merits & reasons[i].merit)
			return reasons[i].text;
	}
	/* Separate fabrics all have the same prefix, unless their administrators change it. */
	if (is_tied(search) && search->suitable->merits & MERIT_INFINIBAND && !search->port_num)
		return "this is a guess among InfiniBand ports that suit equally";
	if (search->device || search->port_num)
		return "the application named this device or port, or its resolve chose it";
	if (search->remote)
		return "this is the best active port that suits the peer's";
	return "the routed address has no GID, and this is the best active port";
}
