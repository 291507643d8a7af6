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

#include "proto/base/table.h"

#define ANSWERS_MAX 8192
#define IPV4_SIZE 4

struct answer {
	struct route_query query;
	struct route route;
	int error;
	UT_hash_handle by_query;
};

struct routes {
	struct nl_sock *socket;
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
	if (attributes[RTA_OIF])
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

/* The kernel replies before the send returns, so this never waits. */
static int ask_kernel(struct routes *routes, const struct route_query *query, struct route *route)
{
	struct nl_msg *request = nlmsg_alloc_simple(RTM_GETROUTE, 0);
	struct sockaddr_nl sender;
	unsigned char *bytes;
	int error = -ENOMEM;

	if (request && write_request(request, query) && nl_send_auto(routes->socket, request) > 0) {
		/*
		 * The reply to an earlier request may be left, if memory was too short to read it.
		 */
		while (nl_recv(routes->socket, &sender, &bytes, NULL) > 0) {
			struct nlmsghdr *reply = (void *)bytes;
			const bool is_ours = reply->nlmsg_seq == nlmsg_hdr(request)->nlmsg_seq;

			if (is_ours)
				error = read_reply(reply, query, route);
			free(bytes);
			if (is_ours)
				break;
		}
	}
	nlmsg_free(request);
	return error;
}

/* IPv4 keeps the addresses of an interface that is down, though no packet can come for them. */
static bool interface_is_down(const struct routes *routes, uint32_t ifindex)
{
	const int fd = nl_socket_get_fd(routes->socket);
	struct ifreq request = { .ifr_ifindex = (int)ifindex };

	return !ioctl(fd, SIOCGIFNAME, &request) && !ioctl(fd, SIOCGIFFLAGS, &request) &&
	       !(request.ifr_flags & IFF_UP);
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
			fresh.route.is_down = interface_is_down(routes, fresh.route.ifindex);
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

struct routes *routes_new(void)
{
	struct routes *routes = calloc(1, sizeof(*routes));

	if (!routes)
		return NULL;
	routes->socket = nl_socket_alloc();
	if (!routes->socket || nl_connect(routes->socket, NETLINK_ROUTE) ||
	    nl_socket_set_nonblocking(routes->socket)) {
		routes_free(routes);
		return NULL;
	}
	nl_socket_disable_auto_ack(routes->socket);
	nl_socket_disable_msg_peek(routes->socket);
	return routes;
}

void routes_free(struct routes *routes)
{
	if (!routes)
		return;
	routes_forget(routes);
	nl_socket_free(routes->socket);
	free(routes);
}
