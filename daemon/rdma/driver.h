/* SPDX-License-Identifier: BSD-2-Clause */
/* What qplink knows of each RDMA driver, from its sources. doc/adapters.md tells users. */
#ifndef DAEMON_RDMA_DRIVER_H
#define DAEMON_RDMA_DRIVER_H

#include "daemon/rdma/device.h"

/* Whether a process other than a QP's owner can apply its RTR and RTS. */
enum outside_moves {
	MOVES_UNPROVEN, /* so only if qp.drive asks for it */
	MOVES_WORK,	/* the provider keeps nothing from them in the owner's memory */
	MOVES_FAIL,	/* the provider refuses or breaks sends unless it has seen them */
};

struct driver {
	const char *name; /* such as "rxe" or "mlx5"; "unknown" if the kernel does not tell */
	enum outside_moves outside_moves;
	bool has_no_total;  /* it states a total for rd_in, but gives each QP memory of its own */
	bool has_false_lid; /* it reports one on Ethernet */
	bool has_fixed_mtu; /* it ignores the MTU of RTR */
};

const struct driver *device_driver(const struct device *device);

/* DAEMON or CLIENT: what a qp.drive of @setting comes to on this device. */
enum qplink_drive device_drive(const struct device *device, enum qplink_drive setting);

/* What the rd_in of all its QPs may add up to under qp.total_rd_in, or 0 for no limit. */
uint32_t device_total_rd_in(const struct device *device, uint32_t setting);

#endif
