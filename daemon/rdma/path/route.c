// SPDX-License-Identifier: BSD-2-Clause
/* Asks the kernel for routes over netlink, and remembers the answers. */
#include "daemon/rdma/path/route.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#define ANSWERS_MAX 8192
#define IPV4_SIZE 4

struct answer {
	struct route_query query;
	struct route route;
	int error;
	UT_hash_handle hh;
};

struct routes {
	int fd;
	uint32_t sequence;
	struct answer *answers;
};

struct message {
	struct nlmsghdr header;
	union {
		struct rtmsg route;
		struct nlmsgerr error;
	};
	char room[1024];
};

static size_t address_size(const struct route_query *query)
{
	return gid_is_ipv4(query->destination) ? IPV4_SIZE : GID_SIZE;
}

static void add_attribute(struct message *message, uint16_t type, const void *data, size_t size)
{
	const struct rtattr header = { .rta_type = type, .rta_len = (uint16_t)RTA_LENGTH(size) };
	char *end = (char *)message + message->header.nlmsg_len;

	memcpy(end, &header, sizeof(header));
	memcpy(end + sizeof(header), data, size);
	message->header.nlmsg_len += RTA_SPACE(size);
}

static void write_question(struct message *message, const struct route_query *query)
{
	static const uint8_t any[GID_SIZE];
	const size_t size = address_size(query);

	message->header.nlmsg_len = NLMSG_LENGTH(sizeof(struct rtmsg));
	message->header.nlmsg_type = RTM_GETROUTE;
	message->header.nlmsg_flags = NLM_F_REQUEST;
	message->route.rtm_family = size == IPV4_SIZE ? AF_INET : AF_INET6;
	message->route.rtm_dst_len = (uint8_t)(size * 8);
	add_attribute(message, RTA_DST, query->destination + GID_SIZE - size, size);
	if (memcmp(query->source, any, GID_SIZE) != 0) {
		message->route.rtm_src_len = message->route.rtm_dst_len;
		add_attribute(message, RTA_SRC, query->source + GID_SIZE - size, size);
	}
	if (query->ifindex) {
		add_attribute(message, RTA_OIF, &query->ifindex, sizeof(query->ifindex));
		/* Otherwise IPv4 takes any destination to be on the named link. */
		if (size == IPV4_SIZE)
			message->route.rtm_flags = RTM_F_FIB_MATCH;
	}
}

static int read_answer(struct message *message, const struct route_query *query,
		       struct route *route)
{
	const size_t size = address_size(query);
	int left = (int)RTM_PAYLOAD(&message->header);

	if (message->header.nlmsg_type == NLMSG_ERROR)
		return message->error.error ? message->error.error : -ENETUNREACH;
	*route = (struct route){ 0 };
	memcpy(route->source, query->source, GID_SIZE);
	for (struct rtattr *attr = RTM_RTA(NLMSG_DATA(message)); RTA_OK(attr, left);
	     attr = RTA_NEXT(attr, left)) {
		if (attr->rta_type == RTA_OIF && RTA_PAYLOAD(attr) == sizeof(route->ifindex))
			memcpy(&route->ifindex, RTA_DATA(attr), sizeof(route->ifindex));
		if (attr->rta_type == RTA_PREFSRC && RTA_PAYLOAD(attr) == size) {
			memcpy(route->source, query->destination, GID_SIZE - size);
			memcpy(route->source + GID_SIZE - size, RTA_DATA(attr), size);
		}
	}
	/* IPv6 takes the interface as a hint only. */
	if (query->ifindex && route->ifindex && route->ifindex != query->ifindex &&
	    message->route.rtm_type != RTN_LOCAL)
		return -ENETUNREACH;
	return 0;
}

/* The kernel answers before send() returns, so this never waits. */
static int exchange(struct routes *routes, struct message *message)
{
	message->header.nlmsg_seq = ++routes->sequence;
	if (send(routes->fd, message, message->header.nlmsg_len, 0) < 0)
		return -errno;
	do {
		ssize_t size = recv(routes->fd, message, sizeof(*message), 0);

		if (size < 0)
			return -errno;
		if ((size_t)size < message->header.nlmsg_len)
			message->header.nlmsg_len = (uint32_t)size;
	} while (message->header.nlmsg_seq != routes->sequence);
	return 0;
}

static void remember(struct routes *routes, const struct answer *answer)
{
	struct answer *copy;

	if (HASH_COUNT(routes->answers) >= ANSWERS_MAX)
		routes_forget(routes);
	copy = malloc(sizeof(*copy));
	if (!copy)
		return;
	*copy = *answer;
	HASH_ADD(hh, routes->answers, query, sizeof(copy->query), copy);
	if (!copy->hh.tbl)
		free(copy);
}

int routes_lookup(struct routes *routes, const struct route_query *query, struct route *route)
{
	struct answer *answer, fresh = { .query = *query };

	HASH_FIND(hh, routes->answers, query, sizeof(*query), answer);
	if (!answer) {
		struct message message = { 0 };
		int error;

		write_question(&message, query);
		error = exchange(routes, &message);
		if (error)
			return error;
		answer = &fresh;
		answer->error = read_answer(&message, query, &answer->route);
		if (answer->error != -ENOMEM && answer->error != -ENOBUFS)
			remember(routes, answer);
	}
	*route = answer->route;
	return answer->error;
}

void routes_forget(struct routes *routes)
{
	struct answer *answer = routes->answers;

	HASH_CLEAR(hh, routes->answers);
	while (answer) {
		struct answer *next = answer->hh.next;

		free(answer);
		answer = next;
	}
}

struct routes *routes_new(void)
{
	struct routes *routes = calloc(1, sizeof(*routes));

	if (!routes)
		return NULL;
	routes->fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
	if (routes->fd >= 0)
		return routes;
	free(routes);
	return NULL;
}

void routes_free(struct routes *routes)
{
	if (!routes)
		return;
	routes_forget(routes);
	close(routes->fd);
	free(routes);
}
