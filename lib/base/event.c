// SPDX-License-Identifier: BSD-2-Clause
/* The queue of events, and the blocking calls that take an event's place. */
#include "lib/base/context.h"

#include <stdio.h>

static void enqueue(struct handle *handle, struct queued_event *slot)
{
	if (!slot->handle || slot->prev || slot->awaited)
		return;
	handle_get(handle);
	DL_APPEND(handle->context->events, slot);
	handle->context->loop.changed = true;
}

static void dequeue(struct handle *handle, struct queued_event *slot)
{
	if (!slot->prev)
		return;
	DL_DELETE(handle->context->events, slot);
	slot->prev = NULL;
	handle_put(handle);
}

void event_withdraw(struct handle *handle, enum qplink_event_type type)
{
	handle->event_slots[type].handle = NULL;
	dequeue(handle, &handle->event_slots[type]);
}

void event_post(struct handle *handle, enum qplink_event_type type)
{
	event_withdraw(handle, type);
	handle->event_slots[type].handle = handle;
	handle->context->loop.changed = true;
	enqueue(handle, &handle->event_slots[type]);
}

struct handle_wait {
	const struct handle *handle;
	bool (*done)(const struct handle *handle);
};

static bool wait_is_over(const void *arg)
{
	const struct handle_wait *wait = arg;

	return wait->handle->closed || wait->done(wait->handle);
}

void handle_await_events(struct handle *handle, uint32_t events)
{
	handle_get(handle);
	for (int type = 0; events >> type; type++) {
		if (events & 1U << type) {
			handle->event_slots[type].awaited++;
			dequeue(handle, &handle->event_slots[type]);
		}
	}
}

void handle_end_await(struct handle *handle, uint32_t events, int error)
{
	for (int type = 0; events >> type; type++) {
		if (events & 1U << type) {
			handle->event_slots[type].awaited--;
			if (!error)
				event_withdraw(handle, type);
			enqueue(handle, &handle->event_slots[type]);
		}
	}
	handle_put(handle);
}

int handle_wait(struct handle *handle, bool (*done)(const struct handle *handle), uint32_t events,
		int timeout_ms)
{
	const struct handle_wait wait = { handle, done };
	int error;

	handle_await_events(handle, events);
	error = loop_wait(handle->context, wait_is_over, &wait, timeout_ms);
	if (handle->closed)
		error = fail(CLOSED, "another thread closed the handle");
	handle_end_await(handle, events, error);
	return error;
}

static void take_event(struct qplink_context *context, struct qplink_event *result)
{
	struct handle *handle = context->events->handle;
	struct qplink_event event = {
		.type = (enum qplink_event_type)(context->events - handle->event_slots),
		.user = handle->user,
	};

	if (event.type == QPLINK_EVENT_FAILED || event.type == QPLINK_EVENT_DISCONNECTED ||
	    event.type == QPLINK_EVENT_LISTEN_FAILED || event.type == QPLINK_EVENT_QP_LOST) {
		event.reason = handle->reason;
		snprintf(event.message, sizeof(event.message), "%s", handle_message(handle));
	}
	handle->ops->describe(handle, &event);
	event_withdraw(handle, event.type);
	result_write(result, &event, sizeof(event));
}

static bool has_event(const void *arg)
{
	const struct qplink_context *context = arg;

	return context->events || context->closing;
}

int qplink_get_event(struct qplink_context *context, struct qplink_event *event, int timeout_ms)
{
	int error = result_check(event, "the event");

	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	error = loop_wait(context, has_event, context, caller_timeout(timeout_ms));
	if (context->closing)
		error = fail(CLOSED, "another thread closed the context");
	if (!error)
		take_event(context, event);
	return context_leave(context, error);
}
