/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Keeps a port's state and tables up to date. This header is private to daemon/rdma.
 *
 * GIDs come from the kernel's cache, and are read on the loop. Everything else is read by a worker,
 * since a driver may ask its firmware for it, or wait for the RTNL lock.
 */
#ifndef DAEMON_RDMA_PORT_H
#define DAEMON_RDMA_PORT_H

#include "daemon/rdma/device.h"

/* The parts of a port that a worker reads. */
enum port_part {
	PORT_STATE = 1 << 0, /* the state, the MTU and the LID */
	PORT_PKEYS = 1 << 1,
	PORT_IPOIB = 1 << 2,
	PORT_EVERYTHING = PORT_STATE | PORT_PKEYS | PORT_IPOIB,
};

/* Reads the whole port on the calling thread. It is for a device that is being opened. */
void port_init(struct port *port, struct device *device, uint8_t number);

/*
 * Has a worker read @parts again. Requests that come meanwhile are merged into one more read. If
 * that fails, the old values stay until a later try succeeds.
 */
void port_read_later(struct port *port, unsigned int parts);

void port_read_gids(struct port *port);

/* An interface of this RoCE port has changed. Its MTU counts at once, and the port's later. */
void port_follow_link(struct port *port);

/* Whether one of the port's GIDs belongs to this interface. */
bool port_uses_interface(const struct port *port, uint32_t ifindex);

/* Frees the tables and marks the port as down. */
void port_clear(struct port *port);

/* These are in device.c. The first has DEVICE_CHANGED reported at the end of the pass. */
void device_mark_changed(struct device *device);
int devices_socket(const struct devices *devices); /* one for ioctl() on interfaces */
struct loop *device_loop(const struct device *device);

#endif
