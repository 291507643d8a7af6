// SPDX-License-Identifier: BSD-2-Clause
/*
 * Listens to the kernel for changes.
 *
 * Devices need two sources. Only inotify sees udev set a node's permissions, or works where
 * uevents do not reach; only uevents tell of a new name, or work with a fixed /dev.
 */
#include "daemon/rdma/hotplug.h"

#include <linux/rtnetlink.h>
#include <netlink/msg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "daemon/base/log.h"
#include "daemon/base/loop.h"

#define READS_MAX 256 /* in one pass of the loop */
#define KERNEL_UEVENTS 1
#define GROUP(name) (1U << (RTNLGRP_##name - 1))
#define NETWORK_GROUPS                                                               \
	(GROUP(LINK) | GROUP(IPV4_IFADDR) | GROUP(IPV6_IFADDR) | GROUP(IPV4_ROUTE) | \
	 GROUP(IPV6_ROUTE) | GROUP(IPV4_RULE) | GROUP(IPV6_RULE) | GROUP(NEXTHOP))

struct hotplug {
	const struct hotplug_ops *ops;
	void *arg;
	struct nl_sock *network, *uevents;
	int inotify;
	struct event *network_readable, *uevents_readable, *inotify_readable;
};

static void take_link_notice(const struct hotplug *hotplug, struct nlmsghdr *notice)
{
	const struct ifinfomsg *link = nlmsg_data(notice);
	const struct nlattr *cause;

	if (!nlmsg_valid_hdr(notice, sizeof(*link)))
		return;
	hotplug->ops->link_changed(hotplug->arg, (uint32_t)link->ifi_index);
	cause = nlmsg_find_attr(notice, sizeof(*link), IFLA_EVENT);
	if (cause && nla_get_u32(cause) == IFLA_EVENT_BONDING_FAILOVER)
		hotplug->ops->failed_over(hotplug->arg, (uint32_t)link->ifi_index);
}

static void take_network_notices(const struct hotplug *hotplug, struct nlmsghdr *notice, int size)
{
	for (; nlmsg_ok(notice, size); notice = nlmsg_next(notice, &size)) {
		if (notice->nlmsg_type == RTM_NEWADDR || notice->nlmsg_type == RTM_DELADDR)
			hotplug->ops->addresses_changed(hotplug->arg);
		else if (notice->nlmsg_type == RTM_NEWLINK || notice->nlmsg_type == RTM_DELLINK)
			take_link_notice(hotplug, notice);
	}
}

/* Returns the size of the next datagram, 0 if there is none, or -1 if some have been lost. */
static int receive(struct nl_sock *socket, unsigned char **bytes)
{
	struct sockaddr_nl sender;
	const int size = nl_recv(socket, &sender, bytes, NULL);

	if (size > 0)
		return size;
	*bytes = NULL;
	return size == 0 || size == -NLE_AGAIN ? 0 : -1;
}

static void on_network_readable(evutil_socket_t fd, short what, void *arg)
{
	const struct hotplug *hotplug = arg;
	unsigned char *bytes;
	int size;

	for (int i = 0; i < READS_MAX && (size = receive(hotplug->network, &bytes)); i++) {
		if (size > 0) {
			take_network_notices(hotplug, (void *)bytes, size);
		} else {
			hotplug->ops->link_changed(hotplug->arg, HOTPLUG_ANY_LINK);
			hotplug->ops->addresses_changed(hotplug->arg);
		}
		free(bytes);
	}
	hotplug->ops->routes_changed(hotplug->arg);
}

static void on_uevents_readable(evutil_socket_t fd, short what, void *arg)
{
	static const char subsystem[] = "infiniband";
	const struct hotplug *hotplug = arg;
	bool concerns_rdma = false;
	unsigned char *bytes;
	int size;

	for (int i = 0; i < READS_MAX && (size = receive(hotplug->uevents, &bytes)); i++) {
		if (size < 0 || memmem(bytes, (size_t)size, subsystem, strlen(subsystem)))
			concerns_rdma = true;
		free(bytes);
	}
	if (concerns_rdma)
		hotplug->ops->devices_changed(hotplug->arg);
}

/*
 * The folder comes with the first device and goes with the last, so this is done again and again.
 */
static void watch_node_folder(int fd)
{
	inotify_add_watch(fd, VERBS_NODE_FOLDER, IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB);
}

static void on_inotify_readable(evutil_socket_t fd, short what, void *arg)
{
	const struct hotplug *hotplug = arg;
	char notices[4096];

	for (int i = 0; i < READS_MAX && read(fd, notices, sizeof(notices)) > 0; i++)
		watch_node_folder(fd);
	hotplug->ops->devices_changed(hotplug->arg);
}

/* Returns the descriptor, or -1. The caller frees *@socket in either case. */
static int subscribe(struct nl_sock **socket, int protocol, uint32_t groups)
{
	*socket = nl_socket_alloc();
	if (!*socket)
		return -1;
	nl_join_groups(*socket, (int)groups);
	nl_socket_disable_msg_peek(*socket);
	if (nl_connect(*socket, protocol) || nl_socket_set_nonblocking(*socket))
		return -1;
	return nl_socket_get_fd(*socket);
}

static int open_inotify(void)
{
	const int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

	if (fd >= 0) {
		inotify_add_watch(fd, "/dev", IN_CREATE | IN_MOVED_TO);
		watch_node_folder(fd);
	}
	return fd;
}

/* Returns NULL on failure, which includes an @fd of -1. */
static struct event *follow(struct event_base *base, int fd, event_callback_fn readable, void *arg)
{
	struct event *event =
		fd < 0 ? NULL : event_new(base, fd, EV_READ | EV_PERSIST, readable, arg);

	if (event && !event_add(event, NULL))
		return event;
	event_discard(event);
	return NULL;
}

struct hotplug *hotplug_new(struct event_base *base, const struct hotplug_ops *ops, void *arg)
{
	struct hotplug *hotplug = malloc(sizeof(*hotplug));
	int fd;

	if (!hotplug)
		return NULL;
	*hotplug = (struct hotplug){ .ops = ops, .arg = arg, .inotify = -1 };
	fd = subscribe(&hotplug->network, NETLINK_ROUTE, NETWORK_GROUPS);
	hotplug->network_readable = follow(base, fd, on_network_readable, hotplug);
	if (!hotplug->network_readable) {
		hotplug_free(hotplug);
		return NULL;
	}
	hotplug->inotify = open_inotify();
	hotplug->inotify_readable = follow(base, hotplug->inotify, on_inotify_readable, hotplug);
	if (!hotplug->inotify_readable)
		log_warn("cannot watch " VERBS_NODE_FOLDER " (%m): a new device may go unnoticed");
	fd = subscribe(&hotplug->uevents, NETLINK_KOBJECT_UEVENT, KERNEL_UEVENTS);
	hotplug->uevents_readable = follow(base, fd, on_uevents_readable, hotplug);
	if (!hotplug->uevents_readable)
		log_warn("cannot listen to uevents (%m): a renamed device may go unnoticed");
	return hotplug;
}

int hotplug_socket(const struct hotplug *hotplug)
{
	return nl_socket_get_fd(hotplug->network);
}

void hotplug_free(struct hotplug *hotplug)
{
	if (!hotplug)
		return;
	event_discard(hotplug->network_readable);
	event_discard(hotplug->uevents_readable);
	event_discard(hotplug->inotify_readable);
	nl_socket_free(hotplug->network);
	nl_socket_free(hotplug->uevents);
	if (hotplug->inotify >= 0)
		close(hotplug->inotify);
	free(hotplug);
}
