// SPDX-License-Identifier: BSD-2-Clause
/* The table of handles, their lifetimes and their deadlines. */
#include "lib/base/context.h"

static void on_deadline(struct loop_timer *timer)
{
	struct handle *handle = container_of(timer, struct handle, deadline);

	handle->ops->expire(handle);
}

static bool set_id(struct handle *handle, uint64_t id)
{
	struct qplink_context *context = handle->context;

	handle->id = id ? id : ++context->last_id;
	if (!table_add(context->by_id, by_id, id, handle))
		handle->id = 0;
	return handle->id != 0;
}

void *handle_new(struct qplink_context *context, const struct handle_ops *ops, size_t size,
		 uint64_t id)
{
	struct handle *handle = context->closing ? NULL : calloc(1, size);

	if (!handle)
		return NULL;
	handle->ops = ops;
	handle->context = context;
	handle->refs = 1;
	loop_timer_init(&handle->deadline, on_deadline);
	if (!set_id(handle, id)) {
		free(handle);
		return NULL;
	}
	DL_APPEND(context->handles, handle);
	return handle;
}

struct handle *handle_find(struct qplink_context *context, uint64_t id)
{
	return table_find(context->by_id, by_id, &id);
}

void handle_drop_id(struct handle *handle)
{
	if (handle->id)
		table_remove(handle->context->by_id, by_id, handle);
	handle->id = 0;
}

bool handle_renumber(struct handle *handle)
{
	handle_drop_id(handle);
	return set_id(handle, 0);
}

void handle_get(struct handle *handle)
{
	handle->refs++;
}

void handle_put(struct handle *handle)
{
	if (--handle->refs)
		return;
	handle_drop_id(handle);
	LL_PREPEND2(handle->context->to_free, handle, next_to_free);
}

void handle_close(struct handle *handle)
{
	handle->closed = true;
	handle->context->loop.changed = true;
	handle_set_deadline(handle, NEVER);
	for (int type = 0; type < EVENT_TYPES; type++)
		event_withdraw(handle, type);
	handle_put(handle);
}

void handles_reap(struct qplink_context *context)
{
	while (context->to_free) {
		struct handle *handle = context->to_free;

		context->to_free = handle->next_to_free;
		DL_DELETE(context->handles, handle);
		if (handle->ops->free)
			handle->ops->free(handle);
		free(handle->message);
		free(handle);
	}
}

void handle_set_deadline(struct handle *handle, usec_t deadline)
{
	loop_timer_set(&handle->context->loop, &handle->deadline, deadline);
}

void handle_end(struct handle *handle, const struct fault *fault)
{
	handle->reason = fault->reason;
	handle->message = fault->text[0] ? strdup(fault->text) : NULL;
	if (handle->message)
		text_make_printable(handle->message);
	handle->context->loop.changed = true;
	handle_set_deadline(handle, NEVER);
}

const char *handle_message(const struct handle *handle)
{
	if (handle->message)
		return handle->message;
	return handle->reason ? reason_advice(handle->reason) : "";
}

int handle_failure(const struct handle *handle)
{
	return negative(fault_set(last_fault(), handle->reason, "%s", handle_message(handle)));
}

int handle_enter(struct handle *handle)
{
	return handle ? context_enter(handle->context) : fail_null("the handle");
}

void handle_set_user(struct handle *handle, void *user)
{
	if (handle_enter(handle))
		return;
	handle->user = user;
	context_leave(handle->context, 0);
}

void *handle_user(struct handle *handle)
{
	void *user;

	if (handle_enter(handle))
		return NULL;
	user = handle->user;
	context_leave(handle->context, 0);
	return user;
}

void handle_close_call(struct handle *handle)
{
	if (!handle || handle_enter(handle))
		return;
	handle->ops->close(handle);
	context_leave(handle->context, 0);
}
