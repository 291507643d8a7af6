// SPDX-License-Identifier: BSD-2-Clause
/* Takes and releases the locks around a public call, and around fork(). */
#include "lib/base/context.h"

static pthread_mutex_t fork_mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int caller_cancel_state;

void fork_lock(void)
{
	pthread_mutex_lock(&fork_mutex);
}

void fork_unlock(void)
{
	pthread_mutex_unlock(&fork_mutex);
}

int context_enter(struct qplink_context *context)
{
	if (!context)
		return fail_null("the context");
	if (context->inherited)
		return fail(INVALID,
			    "this context belongs to the parent process; open one after fork()");
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &caller_cancel_state);
	pthread_mutex_lock(&context->lock);
	return 0;
}

int context_leave(struct qplink_context *context, int result)
{
	work_run_here(context);
	context->loop.ops->flush_soon(context);
	loop_publish(context);
	pthread_mutex_unlock(&context->lock);
	pthread_setcancelstate(caller_cancel_state, NULL);
	return result;
}
