/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The verbs contexts that the library uses: one of its own for each device, with a PD, and those of
 * the application's QPs. The library's own stay open until the context is closed, or until the
 * device is removed and the last reference is put. The application's are forgotten with their last
 * reference, since it may close one and open another at the same address.
 */
#ifndef LIB_VERBS_DEVICE_H
#define LIB_VERBS_DEVICE_H

#include "lib/base/context.h"

struct verbs_device {
	struct qplink_context *context;
	char name[IBV_SYSFS_NAME_MAX];
	bool is_ours; /* the library opens and closes it, not the application */
	bool removed;
	unsigned int refs;

	/*
	 * These are NULL until device_open() sets them, which it does without the context's lock.
	 */
	struct ibv_context *_Atomic verbs;
	struct ibv_pd *_Atomic pd; /* only if it is ours */
	/*
	 * It guards the opening, and the adoption of UD QPs. Never take it under the context's
	 * lock.
	 */
	pthread_mutex_t open_lock;

	struct work close_work; /* run by whichever thread puts the last reference, or a worker */
	struct loop_timer close_retry;
	struct verbs_device *prev, *next;
};

/* Each returns a reference, or NULL with the last error set. The first does not open the device. */
struct verbs_device *device_by_name(struct qplink_context *context, const char *name);
struct verbs_device *device_by_verbs(struct qplink_context *context, struct ibv_context *verbs);

/* Names the first device with an active port, or sets the last error. Call it without the lock. */
int device_name_default(char name[QPLINK_DEVICE_MAX + 1]);

struct verbs_device *device_get(struct verbs_device *device);

/* Accepts NULL. */
void device_put(struct verbs_device *device);

/* Opens the device unless it is open. Call it without the lock, but with a reference. */
int device_open(struct verbs_device *device, struct fault *fault);

/* The same for a caller that holds the lock, which is let go meanwhile. Sets the last error. */
int device_open_dropping_lock(struct verbs_device *device);

/* Marks the devices with this name as removed, and closes those that nothing uses. */
void devices_mark_removed(struct qplink_context *context, const char *name);

/* Returns a device whose node has gone but which is not marked as removed yet, or NULL. */
const struct verbs_device *devices_find_vanished(const struct qplink_context *context);

/* Closes them all, without the lock, once no other thread uses the context. */
void devices_close_all(struct qplink_context *context);

#endif
