/* SPDX-License-Identifier: BSD-2-Clause */
/* The name that an RDMA device has now. libibverbs keeps the one that it first saw. */
#ifndef LIB_COMMON_DEVICE_NAME_H
#define LIB_COMMON_DEVICE_NAME_H

#include <infiniband/verbs.h>

struct device_name {
	char text[IBV_SYSFS_NAME_MAX];
};

/* It reads sysfs. For a device that has gone, it gives the name that libibverbs has. */
struct device_name device_present_name(const struct ibv_device *device);

#endif
