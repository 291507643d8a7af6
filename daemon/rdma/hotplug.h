/* SPDX-License-Identifier: BSD-2-Clause */
/* Follows the kernel's notices about RDMA devices, interfaces, addresses and routes. */
#ifndef DAEMON_RDMA_HOTPLUG_H
#define DAEMON_RDMA_HOTPLUG_H

#include <stdint.h>

#define VERBS_NODE_FOLDER "/dev/infiniband"

/* Stands for every interface, after the kernel has dropped notices. */
#define HOTPLUG_ANY_LINK 0

struct event_base;
struct hotplug;

/* These are called from the loop. A notice is only a hint that something should be read again. */
struct hotplug_ops {
	/* A device has come or gone, or has a new name or new permissions. */
	void (*devices_changed)(void *arg);
	/* An interface has come or gone, or has a new state or MTU. */
	void (*link_changed)(void *arg, uint32_t ifindex);
	/* This interface is a bond, and has changed its active link. */
	void (*failed_over)(void *arg, uint32_t ifindex);
	void (*addresses_changed)(void *arg);
	/* This follows each batch of the last three as well. */
	void (*routes_changed)(void *arg);
};

/* Returns NULL, with errno set, on failure. */
struct hotplug *hotplug_new(struct event_base *base, const struct hotplug_ops *ops, void *arg);
void hotplug_free(struct hotplug *hotplug);

/* Its netlink socket, which also serves for ioctl() on interfaces. */
int hotplug_socket(const struct hotplug *hotplug);

#endif
