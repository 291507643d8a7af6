// SPDX-License-Identifier: BSD-2-Clause
/* Acts on the changes of the host's devices, and tells the application. */
#include "lib/conn/device_events.h"

#include <stdio.h>

#include "lib/verbs/device.h"

#define DEVICE_EVENT_TYPES 4

/* The handle that carries the events of one device name. It lasts as long as the context. */
struct device_events {
	struct handle handle;
	char name[QPLINK_DEVICE_MAX + 1];
	enum qplink_event_type held[DEVICE_EVENT_TYPES]; /* oldest first, and each at most once */
	size_t held_count;
	struct device_events *next;
};

static void describe(struct handle *handle, struct qplink_event *event)
{
	memcpy(event->device, ((struct device_events *)handle)->name, sizeof(event->device));
}

/* Finds or makes them. Returns NULL if memory is short. */
static struct device_events *events_of(struct qplink_context *context, const char *name)
{
	static const struct handle_ops ops = { .describe = describe, .close = handle_close };
	struct device_events *events;

	LL_FOREACH(context->device_events, events)
		if (!strcmp(events->name, name))
			return events;
	events = handle_new(context, &ops, sizeof(*events), 0);
	if (events) {
		snprintf(events->name, sizeof(events->name), "%s", name);
		LL_PREPEND(context->device_events, events);
	}
	return events;
}

static void post_held(struct qplink_context *context)
{
	struct device_events *events;

	if (context->removal_flushes || context->closing)
		return;
	LL_FOREACH(context->device_events, events) {
		for (size_t i = 0; i < events->held_count; i++)
			event_post(&events->handle, events->held[i]);
		events->held_count = 0;
	}
}

static void post(struct qplink_context *context, const char *name, enum qplink_event_type type)
{
	struct device_events *events = context->closing ? NULL : events_of(context, name);
	size_t kept = 0;

	if (!events)
		return;
	for (size_t i = 0; i < events->held_count; i++)
		if (events->held[i] != type)
			events->held[kept++] = events->held[i];
	events->held[kept] = type;
	events->held_count = kept + 1;
	post_held(context);
}

void device_events_hold(struct qplink_context *context)
{
	context->removal_flushes++;
}

void device_events_release(struct qplink_context *context)
{
	context->removal_flushes--;
	post_held(context);
}

void device_events_note_change(struct qplink_context *context, const char *name)
{
	struct handle *handle;

	DL_FOREACH(context->handles, handle)
		if (!handle->closed && handle->ops->device_changed)
			handle->ops->device_changed(handle, name);
}

void device_events_take(struct qplink_context *context, const struct ipc_device *notice)
{
	struct handle *handle;

	switch (notice->change) {
	case IPC_DEVICE_ADDED:
		post(context, notice->name, QPLINK_EVENT_DEVICE_ADDED);
		break;
	case IPC_DEVICE_CHANGED:
		device_events_note_change(context, notice->name);
		post(context, notice->name, QPLINK_EVENT_DEVICE_CHANGED);
		break;
	case IPC_DEVICE_REMOVED:
		devices_mark_removed(context, notice->name);
		DL_FOREACH(context->handles, handle)
			if (!handle->closed && handle->ops->device_removed)
				handle->ops->device_removed(handle, notice->name);
		post(context, notice->name, QPLINK_EVENT_DEVICE_REMOVED);
		break;
	case IPC_DEVICE_FAILOVER:
		post(context, notice->name, QPLINK_EVENT_DEVICE_FAILOVER);
		break;
	case IPC_DEVICE_ROUTES:
		break;
	}
}

void device_events_catch_up(struct qplink_context *context)
{
	struct ipc_device notice = { .change = IPC_DEVICE_REMOVED };
	const struct verbs_device *device;

	while ((device = devices_find_vanished(context))) {
		snprintf(notice.name, sizeof(notice.name), "%s", device->name);
		device_events_take(context, &notice);
	}
}
