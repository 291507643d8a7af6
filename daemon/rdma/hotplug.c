// SPDX-License-Identifier: BSD-2-Clause
/*
 * Listens to the kernel for changes.
 *
 * Devices need two sources. Only inotify sees udev set a node's permissions, or works where
 * uevents do not reach; only uevents tell of a new name, or work with a fixed /dev.
 */
#include "daemon/rdma/hotplug.h"

#include "daemon/base/log.h"

#include <errno.h>
#include <event2/event.h>
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

#define READS_MAX 256 /* in one turn of the loop */
#define KERNEL_UEVENTS 1U
#define GROUP(name) (1U << (RTNLGRP_##name - 1))
#define NETWORK_GROUPS                                                               \
	(GROUP(LINK) | GROUP(IPV4_IFADDR) | GROUP(IPV6_IFADDR) | GROUP(IPV4_ROUTE) | \
	 GROUP(IPV6_ROUTE) | GROUP(IPV4_RULE) | GROUP(IPV6_RULE))

/* Notices are only hints, so each is read for its kind alone. Size 0 means that some were lost. */
typedef unsigned int notice_fn(int fd, const void *notice, size_t size);

struct source {
	struct hotplug *hotplug;
	struct event *event;
	notice_fn *read;
};

struct hotplug {
	hotplug_fn *tell;
	void *arg;
	struct source network, nodes, uevents;
};

static unsigned int network_notice(int fd, const void *notice, size_t size)
{
	const struct nlmsghdr *header = notice;

	if (size >= sizeof(*header) && header->nlmsg_type >= RTM_NEWROUTE)
		return HOTPLUG_ROUTES;
	return HOTPLUG_ROUTES | HOTPLUG_LINKS;
}

static unsigned int uevent_notice(int fd, const void *notice, size_t size)
{
	static const char subsystem[] = "infiniband";

	return !size || memmem(notice, size, subsystem, strlen(subsystem)) ? HOTPLUG_DEVICES : 0;
}

/* The folder comes with the first device and goes with the last. */
static void watch_node_folder(int fd)
{
	inotify_add_watch(fd, VERBS_NODE_FOLDER, IN_CREATE | IN_DELETE | IN_MOVE | IN_ATTRIB);
}

static unsigned int node_notice(int fd, const void *notice, size_t size)
{
	watch_node_folder(fd);
	return HOTPLUG_DEVICES;
}

static void source_readable(evutil_socket_t fd, short what, void *arg)
{
	const struct source *source = arg;
	_Alignas(max_align_t) char notice[4096];
	unsigned int news = 0;

	for (int i = 0; i < READS_MAX; i++) {
		ssize_t size = read(fd, notice, sizeof(notice));

		if (size < 0 && errno != ENOBUFS)
			break;
		news |= source->read(fd, notice, size < 0 ? 0 : (size_t)size);
	}
	if (news)
		source->hotplug->tell(source->hotplug->arg, news);
}

/* Takes @fd, which may be the -1 of a failed call. */
static bool source_start(struct source *source, struct event_base *base, int fd)
{
	if (fd < 0)
		return false;
	source->event = event_new(base, fd, EV_READ | EV_PERSIST, source_readable, source);
	if (!source->event)
		close(fd);
	return source->event && !event_add(source->event, NULL);
}

static void source_stop(struct source *source)
{
	int fd;

	if (!source->event)
		return;
	fd = event_get_fd(source->event);
	event_free(source->event);
	close(fd);
}

static int open_netlink(int protocol, uint32_t groups)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol);

	if (fd < 0 || !bind(fd, (const struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	return -1;
}

static int open_inotify(void)
{
	int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);

	if (fd >= 0) {
		inotify_add_watch(fd, "/dev", IN_CREATE | IN_MOVED_TO);
		watch_node_folder(fd);
	}
	return fd;
}

struct hotplug *hotplug_new(struct event_base *base, hotplug_fn *tell, void *arg)
{
	struct hotplug *hotplug = malloc(sizeof(*hotplug));

	if (!hotplug)
		return NULL;
	*hotplug = (struct hotplug){
		.tell = tell,
		.arg = arg,
		.network = { .hotplug = hotplug, .read = network_notice },
		.nodes = { .hotplug = hotplug, .read = node_notice },
		.uevents = { .hotplug = hotplug, .read = uevent_notice },
	};
	if (!source_start(&hotplug->network, base, open_netlink(NETLINK_ROUTE, NETWORK_GROUPS))) {
		hotplug_free(hotplug);
		return NULL;
	}
	if (!source_start(&hotplug->nodes, base, open_inotify()))
		log_warn("cannot watch " VERBS_NODE_FOLDER " (%m): a new device may go unnoticed");
	if (!source_start(&hotplug->uevents, base,
			  open_netlink(NETLINK_KOBJECT_UEVENT, KERNEL_UEVENTS)))
		log_warn("cannot listen to uevents (%m): a renamed device may go unnoticed");
	return hotplug;
}

void hotplug_free(struct hotplug *hotplug)
{
	if (!hotplug)
		return;
	source_stop(&hotplug->network);
	source_stop(&hotplug->nodes);
	source_stop(&hotplug->uevents);
	free(hotplug);
}
