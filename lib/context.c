// SPDX-License-Identifier: BSD-2-Clause
/* Opens and closes a context: it joins the library's layers, and keeps a forked child out. */
#include <unistd.h>

#include "lib/conn/device_events.h"
#include "lib/conn/group.h"
#include "lib/conn/loan.h"
#include "lib/conn/resolve.h"
#include "lib/conn/waiting.h"
#include "lib/ipc/session.h"
#include "lib/verbs/qp.h"

/* One kind of job gets up to half, which covers the 31 commands that mlx5 takes at once. */
#define MAX_WORKERS 64

/* A close waits this long for a daemon that it can safely leave. No RTR blocks for so long. */
#define CLOSE_TIMEOUT (3 * SECOND)

/* The context comes first, so that a pointer to it frees the whole. */
struct context_parts {
	struct qplink_context context;
	struct session session;
};

/* All of the process's contexts, under fork_lock(). */
static struct qplink_context *contexts;

/* A child that kept the socket would hide its parent's death from the daemon. */
static void disown_in_child(void)
{
	struct qplink_context *context;

	DL_FOREACH(contexts, context) {
		context->inherited = true;
		if (context->session->socket.fd >= 0)
			close(context->session->socket.fd);
	}
	contexts = NULL;
	fork_unlock();
}

static void watch_forks(void)
{
	pthread_atfork(fork_lock, fork_unlock, disown_in_child);
}

/* Nobody has told us what became of the devices while there was no daemon. */
static void on_daemon_connected(struct qplink_context *context)
{
	device_events_catch_up(context);
	device_events_note_change(context, NULL);
}

static void on_daemon_lost(struct qplink_context *context)
{
	loans_forget(context);
	lookups_forget(context);
}

static void on_device_changed(struct qplink_context *context, const struct ipc_device *notice)
{
	context->host_changes++;
	lookups_forget(context);
	device_events_take(context, notice);
	/* We may know the device by a name that it had before. */
	if (notice->change == IPC_DEVICE_REMOVED)
		device_events_catch_up(context);
}

static const struct session_ops session_ops = {
	.daemon_connected = on_daemon_connected,
	.daemon_lost = on_daemon_lost,
	.service_up = waiting_service_up,
	.join = group_take_join,
	.device_changed = on_device_changed,
	.daemon_holds_qps = loans_are_in_use,
};

/* Whether or not this fails, qplink_close() can free the context afterwards. */
static int context_init(struct context_parts *parts, const struct qplink_open_options *options)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct qplink_context *context = &parts->context;
	const int error = session_init(&parts->session, context, &session_ops, options->socket);

	pthread_mutex_init(&context->lock, NULL);
	context->drive_client = options->flags & QPLINK_OPEN_DRIVE_CLIENT;
	loop_init(&context->loop, &session_loop_ops);

	pthread_once(&once, watch_forks);
	fork_lock();
	DL_APPEND(contexts, context);
	fork_unlock();
	return error;
}

static int context_start(struct qplink_context *context, const struct qplink_open_options *options)
{
	int error;

	context->workers = workers_new(MAX_WORKERS);
	context->gate = (struct gate){ .workers = context->workers, .clock = clock_now };
	error = context->workers ? loop_start(context) : errno;
	if (error)
		return fail(NO_RESOURCES, "cannot open a context: %s", strerror(error));
	return session_open(context->session, options->timeout_ms,
			    options->flags & QPLINK_OPEN_WAIT);
}

int qplink_open(const struct qplink_open_options *given, struct qplink_context **result)
{
	struct qplink_open_options options;
	struct context_parts *parts;
	int error;

	if (!result)
		return fail_null("the place for the context");
	*result = NULL;
	error = read_options(&options, given, QPLINK_OPEN_DRIVE_CLIENT | QPLINK_OPEN_WAIT);
	if (error)
		return error;
	parts = calloc(1, sizeof(*parts));
	if (!parts)
		return fail_no_memory();
	error = context_init(parts, &options);
	if (!error) {
		context_enter(&parts->context);
		error = context_leave(&parts->context, context_start(&parts->context, &options));
	}
	if (error)
		qplink_close(&parts->context);
	else
		*result = &parts->context;
	return error;
}

int qplink_flush(struct qplink_context *context)
{
	const int error = context_enter(context);

	if (error)
		return error;
	daemon_socket_flush(&context->session->socket);
	return context_leave(context, 0);
}

static bool daemon_has_finished(const void *arg)
{
	const struct qplink_context *context = arg;

	return !context->session->socket.packets && !loans_are_in_use(context);
}

static bool daemon_can_be_left(const void *arg)
{
	return !qps_of_application_are_with_daemon(arg);
}

static bool work_has_finished(const void *arg)
{
	const struct qplink_context *context = arg;

	return !context->qps && !context->work_count;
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

/* No other thread uses the context any more, except workers that wait for a name server. */
static void context_free(struct qplink_context *context)
{
	fork_lock();
	DL_DELETE(contexts, context);
	fork_unlock();
	workers_detach(context->workers);
	gate_clear(&context->gate);
	devices_close_all(context);
	loop_free(&context->loop);
	session_destroy(context->session);
	pthread_mutex_destroy(&context->lock);
	free(context);
}

void qplink_close(struct qplink_context *context)
{
	int cancel_state;

	if (!context || context_enter(context))
		return;
	context->closing = true;
	close_handles(context);
	session_send(context, &(struct ipc_msg){ .op = IPC_BYE });
	loop_wait_alone(context, daemon_has_finished, clock_now() + CLOSE_TIMEOUT);
	/*
	 * In the application's own verbs context, a QP's handle could be reused under the daemon.
	 */
	loop_wait_alone(context, daemon_can_be_left, NEVER);
	qps_leave_to_daemon(context);
	session_close(context->session);
	loop_wait_alone(context, work_has_finished, NEVER);
	loop_stop(context);
	context_leave(context, 0);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	context_free(context);
	pthread_setcancelstate(cancel_state, NULL);
}
