/* SPDX-License-Identifier: BSD-2-Clause */
/* The IP addresses that lead to an InfiniBand port. Unlike RoCE's, they are not among its GIDs. */
#ifndef DAEMON_RDMA_IPOIB_H
#define DAEMON_RDMA_IPOIB_H

#include "daemon/rdma/device.h"

#include <ifaddrs.h>

/* Picks the port's from what getifaddrs() gave. Returns 0 or ENOMEM; free @found->addresses. */
int ipoib_find(const struct port *port, const struct ifaddrs *all, struct ipoib_table *found);

#endif
