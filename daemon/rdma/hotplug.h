/* SPDX-License-Identifier: BSD-2-Clause */
/* Tells when it is worth looking at the devices or the network again. */
#ifndef DAEMON_RDMA_HOTPLUG_H
#define DAEMON_RDMA_HOTPLUG_H

#define VERBS_NODE_FOLDER "/dev/infiniband"

struct event_base;
struct hotplug;

enum hotplug_news {
	HOTPLUG_DEVICES = 1 << 0, /* one has come or gone, or has a new name or permissions */
	HOTPLUG_LINKS = 1 << 1,	  /* an interface's state, MTU or addresses */
	HOTPLUG_ROUTES = 1 << 2,
};

/* @news is a set of enum hotplug_news. */
typedef void hotplug_fn(void *arg, unsigned int news);

/* Returns NULL, with errno set, on failure. */
struct hotplug *hotplug_new(struct event_base *base, hotplug_fn *tell, void *arg);
void hotplug_free(struct hotplug *hotplug);

#endif
