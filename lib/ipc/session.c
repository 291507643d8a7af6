// SPDX-License-Identifier: BSD-2-Clause
/* Greets one daemon after another, and passes what each sends to the handles. */
#include "lib/ipc/session.h"

#include <limits.h>
#include <linux/netlink.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

/* This holds until a daemon names its own. */
#define DEFAULT_TIMEOUT_MS 10000

#define RECONNECT_AFTER_LOSS (100 * MILLISECOND)
#define RECONNECT_AFTER_REFUSAL SECOND

void fault_from_end(struct fault *fault, const struct ipc_end *end)
{
	fault_set(fault, end->reason ? end->reason : QPLINK_REASON_PROTOCOL_ERROR, "%.*s",
		  (int)end->text.size, end->text.size ? (const char *)end->text.data : "");
	text_make_printable(fault->text);
}

void session_send(struct qplink_context *context, const struct ipc_msg *msg)
{
	struct daemon_socket *socket = &context->session->socket;

	daemon_socket_queue(socket, msg);
	/* The process may exit next, and its peer would then report that it died. */
	if (msg->op == IPC_CLOSE || msg->op == IPC_REJECT)
		socket->hold_until = 0;
}

void session_send_close(struct qplink_context *context, uint64_t id, enum qplink_reason reason,
			const char *cause)
{
	const struct ipc_msg msg = {
		.op = IPC_CLOSE,
		.handle = id,
		.end = { reason, { (const uint8_t *)cause, strnlen(cause, QPLINK_MESSAGE_MAX) } },
	};

	session_send(context, &msg);
}

int session_check_feature(const struct qplink_context *context, enum ipc_feature feature,
			  const char *what)
{
	if (!session_is_up(context) || context->session->features & feature)
		return 0;
	return fail(VERSION_MISMATCH, "this host's qplinkd knows no %s; upgrade it", what);
}

usec_t session_deadline(const struct qplink_context *context, uint32_t timeout_ms)
{
	return clock_now() + (timeout_ms ?: context->session->timeout_ms) * MILLISECOND;
}

void session_explain_timeout(const struct qplink_context *context, struct fault *fault,
			     const char *what)
{
	const struct session *session = context->session;

	if (session->is_up)
		fault_set(fault, QPLINK_REASON_TIMED_OUT,
			  "%s: this host's qplinkd did not answer in time; is it stopped?", what);
	else
		fault_set(fault, session->down_reason.reason, "%s: %s", what,
			  session->down_reason.text);
}

static void set_down_reason(struct session *session, const char *what, const char *cause)
{
	fault_set(&session->down_reason, QPLINK_REASON_NO_DAEMON, "qplinkd %s at %s: %s", what,
		  session->socket.address.sun_path, cause);
}

static void explain_no_connection(struct session *session, int error)
{
	if (error == ENOENT || error == ECONNREFUSED)
		set_down_reason(session, "is not running", "start it, or set QPLINK_SOCKET");
	else
		set_down_reason(session, "cannot be reached", strerror(error));
	if (error == EACCES || error == EPERM)
		session->down_reason.reason = QPLINK_REASON_DENIED;
	else if (error == EMFILE || error == ENFILE || error == ENOMEM)
		session->down_reason.reason = QPLINK_REASON_NO_RESOURCES;
}

static void reconnect_after(struct session *session, usec_t delay)
{
	loop_timer_set(&session->context->loop, &session->reconnect, clock_now() + delay);
}

/* Returns 0 or a positive errno. After a failure it will be tried again. */
static int greet(struct session *session)
{
	const struct ipc_msg hello = {
		.op = IPC_HELLO,
		.data = { (const uint8_t *)program_invocation_short_name,
			  strnlen(program_invocation_short_name, NAME_MAX) },
		.hello = { IPC_VERSION_MIN, IPC_VERSION_MAX, session->identity,
			   .features = IPC_FEATURES },
	};
	const int error = daemon_socket_connect(&session->socket);

	if (error) {
		explain_no_connection(session, error);
		reconnect_after(session, RECONNECT_AFTER_LOSS);
		return error;
	}
	set_down_reason(session, "does not answer", "check whether it is stopped or overloaded");
	daemon_socket_queue(&session->socket, &hello);
	return 0;
}

static void on_reconnect_timer(struct loop_timer *timer)
{
	struct session *session = container_of(timer, struct session, reconnect);

	if (session->socket.fd < 0 && !session->context->closing)
		greet(session);
}

static void announce_loss(struct session *session)
{
	struct qplink_context *context = session->context;
	struct handle *handle;

	session->is_up = false;
	context->loop.changed = true;
	session->ops->daemon_lost(context);
	DL_FOREACH(context->handles, handle)
		if (handle->ops->daemon_lost)
			handle->ops->daemon_lost(handle);
}

void session_close(struct session *session)
{
	struct handle *handle;

	daemon_socket_close(&session->socket);
	/* The QPs come back first, so that each can be flushed before its failure is reported. */
	DL_FOREACH(session->context->handles, handle)
		if (handle->ops->socket_closed)
			handle->ops->socket_closed(handle);
	announce_loss(session);
}

/*
 * Ends the session from our side. A daemon that is moving a QP goes on until it has read that, and
 * only the end of the socket says when it has finished, so the socket then stays open.
 */
static void hang_up(struct session *session)
{
	if (session->ops->daemon_holds_qps(session->context)) {
		daemon_socket_hang_up(&session->socket);
		announce_loss(session);
	} else {
		session_close(session);
		reconnect_after(session, RECONNECT_AFTER_REFUSAL);
	}
}

/*
 * A socket keeps its network namespace, so through it the daemon can ask for our routes. If none
 * can be made, the daemon goes by its own.
 */
static void lend_routes(struct session *session)
{
	const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	if (fd < 0)
		return;
	daemon_socket_queue_fd(&session->socket, &(struct ipc_msg){ .op = IPC_ROUTES }, fd);
	close(fd);
}

static void on_hello(struct session *session, const struct ipc_hello *hello)
{
	struct qplink_context *context = session->context;
	struct handle *handle;

	if (hello->version_min > IPC_VERSION_MAX || hello->version_max < IPC_VERSION_MIN) {
		fault_set(&session->down_reason, QPLINK_REASON_VERSION_MISMATCH,
			  "qplinkd speaks client protocol %u to %u and this libqplink %u to %u; "
			  "upgrade the older one",
			  hello->version_min, hello->version_max, IPC_VERSION_MIN, IPC_VERSION_MAX);
		hang_up(session);
		return;
	}
	if (hello->timeout_ms)
		session->timeout_ms = hello->timeout_ms;
	session->features = hello->features;
	if (hello->wants_routes)
		lend_routes(session);
	session->ops->daemon_connected(context);
	session->is_up = true;
	context->loop.changed = true;
	DL_FOREACH(context->handles, handle)
		if (!handle->closed && handle->ops->daemon_connected)
			handle->ops->daemon_connected(handle);
	session_send(context, &(struct ipc_msg){ .op = IPC_REGISTERED });
}

/* A request may cross its listener's CLOSE, and its caller should not be left waiting. */
static void on_request(struct qplink_context *context, const struct ipc_msg *msg)
{
	struct handle *listener = handle_find(context, msg->request.listener);

	if (label_joins_group(&msg->request.label))
		context->session->ops->join(context, msg);
	else if (!listener || listener->closed || listener->reason)
		session_send_close(context, msg->handle, QPLINK_REASON_NO_SERVICE, "");
	else if (listener->ops->receive)
		listener->ops->receive(listener, msg);
}

static void dispatch(struct session *session, const struct ipc_msg *msg)
{
	struct handle *handle;

	if (msg->op == IPC_HELLO) {
		if (!session->is_up)
			on_hello(session, &msg->hello);
	} else if (msg->op == IPC_ENDED && !msg->handle) {
		fault_from_end(&session->down_reason, &msg->end);
		hang_up(session);
	} else if (msg->op == IPC_DEVICE) {
		session->ops->device_changed(session->context, &msg->device);
	} else if (msg->op == IPC_SERVICE_UP) {
		session->ops->service_up(session->context, msg->data);
	} else if (msg->op == IPC_REQUEST) {
		on_request(session->context, msg);
	} else {
		handle = handle_find(session->context, msg->handle);
		if (handle && handle->ops->receive)
			handle->ops->receive(handle, msg);
	}
}

static bool is_listening(const struct session *session)
{
	return session->socket.fd >= 0 && !session->socket.hung_up;
}

/* Returns false if the packet is malformed. */
static bool dispatch_packet(struct session *session, struct wire *packet)
{
	struct ipc_msg msg;

	while (is_listening(session) && wire_left(packet)) {
		if (!ipc_decode(packet, &msg))
			return false;
		dispatch(session, &msg);
	}
	return true;
}

static void receive(struct qplink_context *context)
{
	struct session *session = context->session;

	while (session->socket.fd >= 0) {
		struct wire packet;
		const int error = daemon_socket_receive(&session->socket, &packet);

		if (error == -EAGAIN)
			return;
		if (error == -EPIPE) {
			if (is_listening(session))
				set_down_reason(session, "has gone away", "start it again");
			session_close(session);
			reconnect_after(session, RECONNECT_AFTER_LOSS);
		} else if (is_listening(session) && (error || !dispatch_packet(session, &packet))) {
			set_down_reason(session, "sent a malformed message",
					"is that really its socket?");
			session->down_reason.reason = QPLINK_REASON_PROTOCOL_ERROR;
			hang_up(session);
		}
	}
}

static void flush(struct qplink_context *context)
{
	daemon_socket_flush(&context->session->socket);
}

static void flush_soon(struct qplink_context *context)
{
	daemon_socket_flush_soon(&context->session->socket);
}

const struct loop_ops session_loop_ops = { receive, flush, flush_soon };

int session_init(struct session *session, struct qplink_context *context,
		 const struct session_ops *ops, const char *path)
{
	context->session = session;
	session->context = context;
	session->ops = ops;
	session->timeout_ms = DEFAULT_TIMEOUT_MS;
	loop_timer_init(&session->reconnect, on_reconnect_timer);
	return daemon_socket_init(&session->socket, &context->loop, path);
}

void session_destroy(struct session *session)
{
	daemon_socket_destroy(&session->socket);
}

static uint64_t new_identity(pid_t service_thread)
{
	uint64_t identity;

	/* It has to be unique, not secret, and early in a boot there may be no randomness yet. */
	if (getrandom(&identity, sizeof(identity), GRND_NONBLOCK) != sizeof(identity))
		identity = clock_now() * (CONTEXT_THREAD + 1);
	return (identity & ~CONTEXT_THREAD) | (uint64_t)service_thread;
}

static bool is_up(const void *arg)
{
	const struct session *session = arg;

	return session->is_up;
}

static bool is_up_or_refused(const void *arg)
{
	const struct session *session = arg;

	return session->is_up || session->socket.fd < 0;
}

int session_open(struct session *session, uint32_t timeout_ms, bool waits)
{
	const int wait_ms = timeout_ms ? (int)MIN(timeout_ms, INT_MAX) : DEFAULT_TIMEOUT_MS;
	int error;

	session->identity = new_identity(session->context->loop.thread_id);
	error = greet(session);
	/* EAGAIN comes from a daemon that is there, but has many clients waiting to get in. */
	if (!error || error == EAGAIN || (waits && (error == ENOENT || error == ECONNREFUSED)))
		loop_wait(session->context, error || waits ? is_up : is_up_or_refused, session,
			  wait_ms);
	if (session->is_up)
		return 0;
	*last_fault() = session->down_reason;
	return last_error();
}
