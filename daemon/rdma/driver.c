// SPDX-License-Identifier: BSD-2-Clause
/* The table of drivers, and the choices that follow from it. */
#include "daemon/rdma/driver.h"

/* By enum rdma_driver_id, which older headers have only in part. */
static const struct driver drivers[] = {
	[1] = { "mlx5", MOVES_FAIL },
	[2] = { "mlx4", MOVES_WORK },
	[4] = { "cxgb4" },
	[5] = { "mthca", MOVES_WORK },
	[6] = { "bnxt_re", MOVES_FAIL },
	[7] = { "ocrdma", MOVES_FAIL },
	[9] = { "irdma", .has_false_lid = true },
	[10] = { "vmw_pvrdma" },
	[11] = { "qedr", MOVES_FAIL },
	[12] = { "hns", MOVES_FAIL },
	[14] = { "rxe", MOVES_WORK, .has_no_total = true },
	[15] = { "hfi1", MOVES_WORK },
	[16] = { "qib", MOVES_WORK },
	[17] = { "efa" },
	[18] = { "siw" },
	[19] = { "erdma", .has_fixed_mtu = true },
	[20] = { "mana", MOVES_FAIL },
	[21] = { "ionic", MOVES_FAIL, .has_no_total = true },
};

const struct driver *device_driver(const struct device *device)
{
	static const struct driver unknown = { "unknown" };
	const size_t id = device->driver_id;

	if (id >= sizeof(drivers) / sizeof(*drivers) || !drivers[id].name)
		return &unknown;
	return &drivers[id];
}

uint32_t device_total_rd_in(const struct device *device, uint32_t setting)
{
	if (setting)
		return setting;
	/* A total that one QP could use up is a copy of that QP's limit. */
	if (device_driver(device)->has_no_total || device->total_rd_in <= device->max_rd_in)
		return 0;
	return device->total_rd_in;
}

enum qplink_drive device_drive(const struct device *device, enum qplink_drive setting)
{
	const enum outside_moves moves = device_driver(device)->outside_moves;

	if (setting == QPLINK_DRIVE_AUTO && moves == MOVES_WORK)
		return QPLINK_DRIVE_DAEMON;
	/* Without a driver id, the kernel takes no command from the daemon. */
	if (setting == QPLINK_DRIVE_DAEMON && moves != MOVES_FAIL && device->driver_id)
		return QPLINK_DRIVE_DAEMON;
	return QPLINK_DRIVE_CLIENT;
}
