/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Acts on the changes of the host's devices, and tells the application. A removal is reported after
 * the ends of the connections that it has caused, and so waits for their flushes.
 */
#ifndef LIB_CONN_DEVICE_EVENTS_H
#define LIB_CONN_DEVICE_EVENTS_H

#include "lib/base/context.h"

/* Acts on the daemon's DEVICE. */
void device_events_take(struct qplink_context *context, const struct ipc_device *notice);

/* Reports the devices that were removed while no daemon was there to say so. */
void device_events_catch_up(struct qplink_context *context);

/* Device events are held from the first of these two until the last of the second. */
void device_events_hold(struct qplink_context *context);
void device_events_release(struct qplink_context *context);

/* Tells the handles that a device's ports may have changed. A @name of NULL stands for any. */
void device_events_note_change(struct qplink_context *context, const char *name);

#endif
