// SPDX-License-Identifier: BSD-2-Clause
/* Asks the kernel for routes over netlink, and remembers the answers. */
#include "daemon/rdma/path/route.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "proto/base/table.h"

#define ANSWERS_MAX 8192
#define IPV4_SIZE 4
#define REPLY_MAX 8192
#define STRAY_REPLIES_MAX 16

struct answer {
	struct route_query query;
	struct route route;
	int error;
	UT_hash_handle by_query;
};

struct routes {
	int socket;
	uint32_t sequence;
	struct answer *answers;
};

static int address_size(const struct route_query *query)
{
	return gid_is_ipv4(query->destination) ? IPV4_SIZE : GID_SIZE;
}

/* Returns false if memory is short. */
static bool write_request(struct nl_msg *request, const struct route_query *query)
{
	static const uint8_t any[GID_SIZE];
	const bool has_source = memcmp(query->source, any, GID_SIZE) != 0;
	const int size = address_size(query);
	struct rtmsg header = {
		.rtm_family = size == IPV4_SIZE ? AF_INET : AF_INET6,
		.rtm_dst_len = (uint8_t)(size * 8),
		.rtm_src_len = has_source ? (uint8_t)(size * 8) : 0,
		/* Without this flag, IPv4 takes any destination to be on the named link. */
		.rtm_flags = query->wants_entry || (query->ifindex && size == IPV4_SIZE) ?
				     RTM_F_FIB_MATCH :
				     0,
	};

	if (nlmsg_append(request, &header, sizeof(header), NLMSG_ALIGNTO) ||
	    nla_put(request, RTA_DST, size, query->destination + GID_SIZE - size))
		return false;
	if (has_source && nla_put(request, RTA_SRC, size, query->source + GID_SIZE - size))
		return false;
	return !query->ifindex || !nla_put_u32(request, RTA_OIF, query->ifindex);
}

static int read_reply(struct nlmsghdr *reply, const struct route_query *query, struct route *route)
{
	const struct rtmsg *header = nlmsg_data(reply);
	const int size = address_size(query);
	struct nlattr *attributes[RTA_MAX + 1];

	if (reply->nlmsg_type == NLMSG_ERROR) {
		const struct nlmsgerr *failure = nlmsg_data(reply);

		return failure->error ? failure->error : -ENETUNREACH;
	}
	if (nlmsg_parse(reply, sizeof(*header), attributes, RTA_MAX, NULL))
		return -EBADMSG;
	*route = (struct route){ .prefix_length = header->rtm_dst_len,
				 .is_local = header->rtm_type == RTN_LOCAL };
	memcpy(route->source, query->source, GID_SIZE);
	route->has_gateway =
		attributes[RTA_GATEWAY] || attributes[RTA_VIA] || attributes[RTA_MULTIPATH];
	if (attributes[RTA_GATEWAY])
		nla_memcpy(route->gateway, attributes[RTA_GATEWAY], size);
	if (attributes[RTA_OIF] && nla_len(attributes[RTA_OIF]) == sizeof(route->ifindex))
		route->ifindex = nla_get_u32(attributes[RTA_OIF]);
	if (attributes[RTA_PREFSRC]) {
		memcpy(route->source, query->destination, (size_t)(GID_SIZE - size));
		nla_memcpy(route->source + GID_SIZE - size, attributes[RTA_PREFSRC], size);
	}
	/* IPv6 takes the interface as a hint only. */
	if (query->ifindex && route->ifindex && route->ifindex != query->ifindex &&
	    header->rtm_type != RTN_LOCAL)
		return -ENETUNREACH;
	return 0;
}

/*
 * The kernel replies before the send returns. A client may hold the socket too, so nothing here
 * relies on its flags, or on what is in its queue.
 */
static int await_reply(const struct routes *routes, const struct route_query *query,
		       struct route *route)
{
	union {
		struct nlmsghdr header;
		uint8_t bytes[REPLY_MAX];
	} reply;

	for (int i = 0; i < STRAY_REPLIES_MAX; i++) {
		const ssize_t size = recv(routes->socket, &reply, sizeof(reply), MSG_DONTWAIT);

		if (size < 0)
			break;
		if (nlmsg_ok(&reply.header, (int)size) &&
		    nlmsg_valid_hdr(&reply.header, sizeof(struct rtmsg)) &&
		    reply.header.nlmsg_seq == routes->sequence)
			return read_reply(&reply.header, query, route);
	}
	return -ENOMEM;
}

static int ask_kernel(struct routes *routes, const struct route_query *query, struct route *route)
{
	static const struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	struct nl_msg *request = nlmsg_alloc_simple(RTM_GETROUTE, NLM_F_REQUEST);
	int error = -ENOMEM;

	if (request && write_request(request, query)) {
		struct nlmsghdr *header = nlmsg_hdr(request);

		header->nlmsg_seq = ++routes->sequence;
		if (sendto(routes->socket, header, header->nlmsg_len, MSG_DONTWAIT,
			   (const struct sockaddr *)&kernel, sizeof(kernel)) > 0)
			error = await_reply(routes, query, route);
	}
	nlmsg_free(request);
	return error;
}

/* IPv4 keeps the addresses of an interface that is down, though no packet can come for them. */
static void describe_interface(const struct routes *routes, struct route *route)
{
	struct ifreq request = { .ifr_ifindex = (int)route->ifindex };

	if (ioctl(routes->socket, SIOCGIFNAME, &request))
		return;
	route->is_down =
		!ioctl(routes->socket, SIOCGIFFLAGS, &request) && !(request.ifr_flags & IFF_UP);
	if (!ioctl(routes->socket, SIOCGIFMTU, &request))
		route->interface_mtu = (uint32_t)request.ifr_mtu;
}

static void remember(struct routes *routes, const struct answer *answer)
{
	struct answer *copy;

	if (HASH_CNT(by_query, routes->answers) >= ANSWERS_MAX)
		routes_forget(routes);
	copy = malloc(sizeof(*copy));
	if (!copy)
		return;
	*copy = *answer;
	if (!table_add(routes->answers, by_query, query, copy))
		free(copy);
}

int routes_lookup(struct routes *routes, const struct route_query *query, struct route *route)
{
	const struct answer *answer = table_find(routes->answers, by_query, query);
	struct answer fresh = { .query = *query };

	if (!answer) {
		answer = &fresh;
		fresh.error = ask_kernel(routes, query, &fresh.route);
		if (fresh.route.is_local && query->wants_entry)
			describe_interface(routes, &fresh.route);
		if (fresh.error != -ENOMEM && fresh.error != -ENOBUFS)
			remember(routes, &fresh);
	}
	*route = answer->route;
	return answer->error;
}

void routes_forget(struct routes *routes)
{
	struct answer *answer = routes->answers;

	HASH_CLEAR(by_query, routes->answers);
	while (answer) {
		struct answer *next = answer->by_query.next;

		free(answer);
		answer = next;
	}
}

struct routes *routes_new(int socket)
{
	struct routes *routes = socket < 0 ? NULL : calloc(1, sizeof(*routes));

	if (routes)
		routes->socket = socket;
	else if (socket >= 0)
		close(socket);
	return routes;
}

void routes_free(struct routes *routes)
{
	if (!routes)
		return;
	routes_forget(routes);
	close(routes->socket);
	free(routes);
}
