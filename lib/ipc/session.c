// SPDX-License-Identifier: BSD-2-Clause
/* One daemon after another: the greeting, what it sends, its loss and its return. */
#include "lib/ipc/session.h"

#include "lib/verbs/device.h"
#include "lib/conn/resolve.h"

#include <limits.h>
#include <sys/param.h>

#define RECONNECT_US (100 * US_PER_MS)
#define AFTER_REFUSAL_US (1000 * US_PER_MS)

void fault_from_end(struct fault *fault, const struct ipc_end *end)
{
	fault_set(fault, end->reason ? end->reason : QPLINK_REASON_PROTOCOL_ERROR, "%.*s",
		  (int)end->text.size, end->text.size ? (const char *)end->text.data : "");
	text_make_printable(fault->text);
}

static void set_absence(struct qplink_context *context, const char *what, const char *cause)
{
	fault_set(&context->absence, QPLINK_REASON_NO_DAEMON, "qplinkd %s at %s: %s", what,
		  context->link.address.sun_path, cause);
}

static void explain_no_connection(struct qplink_context *context, int error)
{
	if (error == ENOENT || error == ECONNREFUSED)
		set_absence(context, "is not running", "start it, or set QPLINK_SOCKET");
	else
		set_absence(context, "cannot be reached", strerror(error));
	if (error == EACCES || error == EPERM)
		context->absence.reason = QPLINK_REASON_DENIED;
	else if (error == EMFILE || error == ENFILE || error == ENOMEM)
		context->absence.reason = QPLINK_REASON_NO_RESOURCES;
}

/* Returns 0 or a positive errno; after a failure it will be tried again. */
static int greet(struct qplink_context *context)
{
	const struct ipc_msg hello = {
		.op = IPC_HELLO,
		.data = { (const uint8_t *)program_invocation_short_name,
			  strnlen(program_invocation_short_name, NAME_MAX) },
		.hello = { IPC_VERSION_MIN, IPC_VERSION_MAX, context->identity,
			   .features = IPC_FEATURES },
	};
	const int error = link_connect(context);

	if (error) {
		explain_no_connection(context, error);
		loop_schedule(context, CHORE_RECONNECT, now_us() + RECONNECT_US);
		return error;
	}
	set_absence(context, "does not answer", "check whether it is stopped or overloaded");
	link_queue(context, &hello);
	return 0;
}

void session_reconnect(struct qplink_context *context)
{
	if (context->link.fd < 0 && !context->closing)
		greet(context);
}

static bool is_answered(const void *arg)
{
	const struct qplink_context *context = arg;

	return context->registered || context->link.fd < 0;
}

static bool is_connected(const void *arg)
{
	const struct qplink_context *context = arg;

	return context->registered;
}

int session_open(struct qplink_context *context, uint32_t timeout_ms)
{
	const int wait_ms = timeout_ms ? (int)MIN(timeout_ms, INT_MAX) : DEFAULT_TIMEOUT_MS;
	const int error = greet(context);

	/* EAGAIN comes from a daemon that is there, but has many clients waiting to get in. */
	if (!error || error == EAGAIN)
		loop_wait(context, error ? is_connected : is_answered, context, wait_ms);
	if (context->registered)
		return 0;
	*last_fault() = context->absence;
	return last_error();
}

void session_end(struct qplink_context *context)
{
	struct handle *handle;

	link_disconnect(context);
	context->registered = false;
	context->loop.changed = true;
	devices_forget_loans(context);
	lookups_forget(context);
	DL_FOREACH(context->handles, handle) {
		if (handle->ops->daemon_lost)
			handle->ops->daemon_lost(handle);
	}
}

static void retry_after(struct qplink_context *context, int64_t delay_us)
{
	session_end(context);
	loop_schedule(context, CHORE_RECONNECT, now_us() + delay_us);
}

static void on_hello(struct qplink_context *context, const struct ipc_hello *hello)
{
	struct handle *handle;

	if (hello->version_min > IPC_VERSION_MAX || hello->version_max < IPC_VERSION_MIN) {
		fault_set(&context->absence, QPLINK_REASON_VERSION_MISMATCH,
			  "qplinkd speaks client protocol %u to %u and this libqplink %u to %u; "
			  "upgrade the older one",
			  hello->version_min, hello->version_max, IPC_VERSION_MIN, IPC_VERSION_MAX);
		retry_after(context, AFTER_REFUSAL_US);
		return;
	}
	if (hello->timeout_ms)
		context->timeout_ms = hello->timeout_ms;
	devices_check(context);
	context->registered = true;
	context->loop.changed = true;
	DL_FOREACH(context->handles, handle) {
		if (!handle->closed && handle->ops->daemon_back)
			handle->ops->daemon_back(handle);
	}
	link_queue(context, &(struct ipc_msg){ .op = IPC_REGISTERED });
}

/* A request may cross its listener's CLOSE, and its caller should not be left waiting. */
static void on_request(struct qplink_context *context, const struct ipc_msg *msg)
{
	struct handle *listener = handle_find(context, msg->request.listener);

	if (!listener || listener->closed || listener->reason)
		link_queue_close(context, msg->handle, QPLINK_REASON_CLOSED, "");
	else if (listener->ops->receive)
		listener->ops->receive(listener, msg);
}

static void dispatch(struct qplink_context *context, const struct ipc_msg *msg)
{
	struct handle *handle;

	if (msg->op == IPC_HELLO) {
		if (!context->registered)
			on_hello(context, &msg->hello);
	} else if (msg->op == IPC_ENDED && !msg->handle) {
		fault_from_end(&context->absence, &msg->end);
		retry_after(context, AFTER_REFUSAL_US);
	} else if (msg->op == IPC_DEVICE) {
		lookups_forget(context);
		devices_report(context, &msg->device);
	} else if (msg->op == IPC_REQUEST) {
		on_request(context, msg);
	} else {
		handle = handle_find(context, msg->handle);
		if (handle && handle->ops->receive)
			handle->ops->receive(handle, msg);
	}
}

static void dispatch_packet(struct qplink_context *context, struct wire *packet)
{
	struct ipc_msg msg;

	while (context->link.fd >= 0 && wire_left(packet)) {
		if (ipc_decode(packet, &msg)) {
			dispatch(context, &msg);
			continue;
		}
		set_absence(context, "sent a malformed message", "is that really its socket?");
		context->absence.reason = QPLINK_REASON_PROTOCOL_ERROR;
		retry_after(context, AFTER_REFUSAL_US);
	}
}

void session_receive(struct qplink_context *context)
{
	while (context->link.fd >= 0) {
		struct wire packet;
		const int error = link_receive(&context->link, &packet);

		if (error == -EAGAIN)
			return;
		if (error) {
			set_absence(context, "has gone away", "start it again");
			retry_after(context, RECONNECT_US);
		} else {
			dispatch_packet(context, &packet);
		}
	}
}
