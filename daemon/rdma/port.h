/* SPDX-License-Identifier: BSD-2-Clause */
/* What the table of devices and the tables of a port need of each other. */
#ifndef DAEMON_RDMA_PORT_H
#define DAEMON_RDMA_PORT_H

#include "daemon/rdma/device.h"

/* Reads the port again, and has any change reported. On failure the old tables stay. */
void port_refresh(struct port *port);

/* Reads only what a change of the host's links or addresses can have affected. */
void port_follow_links(struct port *port);

/* Frees the tables and marks the port as down. */
void port_clear(struct port *port);

/* Has DEVICE_CHANGED reported from the loop. */
void device_report_change(struct device *device);

#endif
