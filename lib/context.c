// SPDX-License-Identifier: BSD-2-Clause
/* Opening and closing a context, its lock, and what fork() does to it. */
#include "lib/context.h"

#include "lib/verbs/device.h"
#include "lib/ipc/session.h"

#include <sys/random.h>
#include <unistd.h>

#define MAX_WORKERS 32
#define FAREWELL_MS 3000 /* longer than an RTR can block */

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static struct qplink_context *contexts;
static _Thread_local int caller_cancel_state;

void fork_hold(void)
{
	pthread_mutex_lock(&contexts_lock);
}

void fork_release(void)
{
	pthread_mutex_unlock(&contexts_lock);
}

/* A child that kept the socket would hide its parent's death from the daemon. */
static void disown_in_child(void)
{
	struct qplink_context *context;

	DL_FOREACH(contexts, context) {
		context->inherited = true;
		if (context->link.fd >= 0)
			close(context->link.fd);
	}
	contexts = NULL;
	fork_release();
}

static void watch_forks(void)
{
	pthread_atfork(fork_hold, fork_release, disown_in_child);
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
	link_flush_soon(context);
	loop_publish(context);
	pthread_mutex_unlock(&context->lock);
	pthread_setcancelstate(caller_cancel_state, NULL);
	return result;
}

int64_t context_deadline(const struct qplink_context *context, uint32_t timeout_ms)
{
	return now_us() + (timeout_ms ? timeout_ms : context->timeout_ms) * US_PER_MS;
}

void context_overdue(const struct qplink_context *context, struct fault *fault, const char *what)
{
	if (context->registered)
		fault_set(fault, QPLINK_REASON_TIMED_OUT,
			  "%s: this host's qplinkd did not answer in time; is it stopped?", what);
	else
		fault_set(fault, context->absence.reason, "%s: %s", what, context->absence.text);
}

static uint64_t new_identity(pid_t service_thread)
{
	uint64_t identity;

	/* It has to be unique, not secret, and early in a boot there may be no randomness yet. */
	if (getrandom(&identity, sizeof(identity), GRND_NONBLOCK) != sizeof(identity))
		identity = (uint64_t)now_us() * (CONTEXT_THREAD + 1);
	return (identity & ~CONTEXT_THREAD) | (uint64_t)service_thread;
}

static void context_free(struct qplink_context *context)
{
	fork_hold();
	DL_DELETE(contexts, context);
	fork_release();
	loop_free(context);
	link_free(&context->link);
	gate_clear(&context->gate);
	pthread_mutex_destroy(&context->lock);
	free(context);
}

static struct qplink_context *context_new(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct qplink_context *context = calloc(1, sizeof(*context));

	if (!context)
		return NULL;
	pthread_mutex_init(&context->lock, NULL);
	context->link.fd = -1;
	context->timeout_ms = DEFAULT_TIMEOUT_MS; /* until a daemon names its own */
	loop_init(&context->loop);

	pthread_once(&once, watch_forks);
	fork_hold();
	DL_APPEND(contexts, context);
	fork_release();
	return context;
}

static int context_start(struct qplink_context *context, const struct qplink_open_options *options)
{
	int error = link_set_path(&context->link, options->socket);

	if (error)
		return error;
	context->drive_client = options->flags & QPLINK_OPEN_DRIVE_CLIENT;
	context->workers = workers_new(MAX_WORKERS);
	context->gate = (struct gate){ .workers = context->workers, .clock = clock_now };
	error = context->workers ? loop_start(context) : errno;
	if (error)
		return fail(NO_RESOURCES, "cannot open a context: %s", strerror(error));
	context->identity = new_identity(context->loop.thread_id);
	return session_open(context, options->timeout_ms);
}

int qplink_open(const struct qplink_open_options *given, struct qplink_context **result)
{
	struct qplink_open_options options;
	struct qplink_context *context;
	int error;

	if (!result)
		return fail_null("the place for the context");
	*result = NULL;
	error = read_options(&options, given, QPLINK_OPEN_DRIVE_CLIENT);
	if (error)
		return error;
	context = context_new();
	if (!context)
		return fail_no_memory();
	context_enter(context);
	error = context_leave(context, context_start(context, &options));
	if (error)
		qplink_close(context);
	else
		*result = context;
	return error;
}

int qplink_flush(struct qplink_context *context)
{
	const int error = context_enter(context);

	if (error)
		return error;
	link_flush(context);
	return context_leave(context, 0);
}

static bool farewell_is_over(const void *arg)
{
	const struct qplink_context *context = arg;

	return !context->registered || (!context->link.packets && !devices_in_use(context));
}

static void close_handles(struct qplink_context *context)
{
	struct handle *handle;

	DL_FOREACH(context->handles, handle) {
		if (!handle->closed)
			handle->ops->close(handle);
		event_withdraw(handle, QPLINK_EVENT_RELEASED);
	}
}

void qplink_close(struct qplink_context *context)
{
	if (!context || context_enter(context))
		return;
	context->closing = true;
	close_handles(context);
	link_queue(context, &(struct ipc_msg){ .op = IPC_BYE });
	loop_stop(context, farewell_is_over, FAREWELL_MS);

	workers_free(context->workers);
	session_end(context);
	handles_reap(context);
	devices_free(context);
	context_leave(context, 0);
	context_free(context);
}
