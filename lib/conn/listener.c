// SPDX-License-Identifier: BSD-2-Clause
/* Listeners, and the requests that wait in them to be taken. */
#include "lib/conn/conn.h"
#include "lib/conn/host.h"
#include "lib/ipc/session.h"

#define LISTEN_FLAGS (QPLINK_LISTEN_UDAPL | QPLINK_LISTEN_OWN_UID | QPLINK_LISTEN_NO_REQUEST_EVENTS)

struct qplink_listener {
	struct handle handle;
	struct ipc_listen options; /* what each daemon is sent */
	bool listening;		   /* a daemon has said so once */
	bool request_events;
	struct qplink_conn *requests; /* those that the application has not taken, oldest first */
};

void listener_remove_request(struct qplink_conn *conn)
{
	DL_DELETE(conn->listener->requests, conn);
	conn->listener = NULL;
	event_withdraw(&conn->handle, QPLINK_EVENT_REQUEST);
}

static void listener_register(struct handle *handle)
{
	const struct qplink_listener *listener = (struct qplink_listener *)handle;
	const struct ipc_msg msg = {
		.op = IPC_LISTEN,
		.handle = handle->id,
		.listen = listener->options,
	};

	if (session_is_up(handle->context) && !handle->reason)
		session_send(handle->context, &msg);
}

static void listener_withdraw(const struct handle *handle)
{
	if (session_is_up(handle->context) && !handle->reason)
		session_send_close(handle->context, handle->id, QPLINK_REASON_CLOSED, "");
}

static void listener_fail(struct handle *handle, const struct fault *fault)
{
	handle_end(handle, fault);
	event_post(handle, QPLINK_EVENT_LISTEN_FAILED);
}

static void on_request(struct qplink_listener *listener, const struct ipc_msg *msg)
{
	struct qplink_context *context = listener->handle.context;
	const struct ipc_request *request = &msg->request;
	struct qplink_conn *conn;

	if (msg->handle < IPC_HANDLE_DAEMON || handle_find(context, msg->handle))
		return;
	conn = conn_new(context, msg->handle);
	if (!conn) {
		session_send_close(context, msg->handle, QPLINK_REASON_NO_RESOURCES, "");
		return;
	}
	conn->incoming = true;
	conn_apply(conn, (struct conn_input){ CONN_EV_REQUEST });
	conn->path = request->path;
	conn->peer = request->offer;
	conn->plan = request->plan;
	conn->terms = request->terms;
	conn->peer_uid = request->uid;
	conn->peer_pid = request->pid;
	conn->authenticated = request->authenticated;
	memcpy(conn->service, listener->options.service, sizeof(conn->service));
	conn->listener = listener;
	DL_APPEND(listener->requests, conn);
	context->loop.changed = true;
	if (!bytes_copy(&conn->peer_data, msg->data))
		conn_fail(conn, QPLINK_REASON_NO_RESOURCES, NULL);
	else if (listener->request_events)
		event_post(&conn->handle, QPLINK_EVENT_REQUEST);
}

static void listener_receive(struct handle *handle, const struct ipc_msg *msg)
{
	struct qplink_listener *listener = (struct qplink_listener *)handle;
	struct fault fault;

	if (handle->closed || handle->reason)
		return;
	if (msg->op == IPC_REQUEST) {
		on_request(listener, msg);
	} else if (msg->op == IPC_LISTENING && !listener->listening) {
		listener->listening = true;
		if (!listener->options.service[0])
			memcpy(listener->options.service, msg->listen.service,
			       sizeof(listener->options.service));
		handle_set_deadline(handle, NEVER);
		event_post(handle, QPLINK_EVENT_LISTENING);
	} else if (msg->op == IPC_ENDED) {
		fault_from_end(&fault, &msg->end);
		listener_fail(handle, &fault);
	}
}

static void listener_expire(struct handle *handle)
{
	struct fault fault;

	session_explain_timeout(handle->context, &fault, "cannot listen");
	listener_withdraw(handle);
	listener_fail(handle, &fault);
}

static void listener_describe(struct handle *handle, struct qplink_event *event)
{
	event->listener = (struct qplink_listener *)handle;
}

static void listener_close(struct handle *handle)
{
	struct qplink_listener *listener = (struct qplink_listener *)handle;

	listener_withdraw(handle);
	while (listener->requests)
		conn_close(listener->requests);
	handle_close(handle);
}

static int read_listen_options(struct ipc_listen *terms, const char *service,
			       const struct qplink_listen_options *options)
{
	int error;

	*terms = (struct ipc_listen){
		.backlog = options->backlog,
		.udapl = options->flags & QPLINK_LISTEN_UDAPL,
		.own_uid_only = options->flags & QPLINK_LISTEN_OWN_UID,
	};
	error = name_read(terms->service, sizeof(terms->service), service, "a service");
	if (!error)
		error = name_read(terms->device, sizeof(terms->device), options->device,
				  "a device's name");
	if (error)
		return error;
	return ip_parse(&terms->address, options->address, "a listener's address");
}

static bool is_settled(const struct handle *handle)
{
	return handle->reason || ((const struct qplink_listener *)handle)->listening;
}

static int await_listening(struct handle *handle)
{
	const int error = handle_wait(
		handle, is_settled, EVENT_BIT(LISTENING) | EVENT_BIT(LISTEN_FAILED), UNTIL_OUTCOME);

	if (error || !handle->reason)
		return error;
	listener_close(handle);
	return handle_failure(handle);
}

static int listen_call(struct qplink_context *context, const char *service,
		       const struct qplink_listen_options *given, struct qplink_listener **result,
		       enum call_style style)
{
	static const struct handle_ops ops = {
		.receive = listener_receive,
		.daemon_connected = listener_register,
		.expire = listener_expire,
		.describe = listener_describe,
		.close = listener_close,
	};
	struct qplink_listen_options options;
	struct qplink_listener *listener;
	struct ipc_listen terms;
	int error;

	if (!result)
		return fail_null("the place for the listener");
	*result = NULL;
	error = read_options(&options, given, LISTEN_FLAGS);
	if (!error)
		error = read_listen_options(&terms, service, &options);
	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	listener = handle_new(context, &ops, sizeof(*listener), 0);
	if (!listener)
		return context_leave(context, fail_no_memory());
	listener->handle.user = options.user;
	listener->options = terms;
	listener->request_events = !(options.flags & QPLINK_LISTEN_NO_REQUEST_EVENTS);
	handle_set_deadline(&listener->handle, session_deadline(context, options.timeout_ms));
	listener_register(&listener->handle);
	if (style == BLOCKING)
		error = await_listening(&listener->handle);
	if (!error)
		*result = listener;
	return context_leave(context, error);
}

int qplink_listen(struct qplink_context *context, const char *service,
		  const struct qplink_listen_options *options, struct qplink_listener **listener)
{
	return listen_call(context, service, options, listener, BLOCKING);
}

int qplink_listen_start(struct qplink_context *context, const char *service,
			const struct qplink_listen_options *options,
			struct qplink_listener **listener)
{
	return listen_call(context, service, options, listener, NON_BLOCKING);
}

static bool has_request(const struct handle *handle)
{
	return handle->reason || ((const struct qplink_listener *)handle)->requests;
}

int qplink_get_request(struct qplink_listener *listener, struct qplink_conn **conn, int timeout_ms)
{
	struct handle *handle = handle_of(listener);
	int error = conn ? handle_enter(handle) : fail_null("the place for the connection");

	if (error)
		return error;
	error = handle_wait(handle, has_request, 0, caller_timeout(timeout_ms));
	*conn = error ? NULL : listener->requests;
	if (*conn) {
		(*conn)->handle.user = handle->user;
		listener_remove_request(*conn);
	} else if (!error) {
		error = handle_failure(handle);
	}
	return context_leave(handle->context, error);
}

const char *qplink_listener_service(struct qplink_listener *listener)
{
	const char *service;

	if (handle_enter(handle_of(listener)))
		return "";
	service = listener->options.service[0] ? listener->options.service : "";
	context_leave(listener->handle.context, 0);
	return service;
}

void qplink_listener_set_user(struct qplink_listener *listener, void *user)
{
	handle_set_user(handle_of(listener), user);
}

void *qplink_listener_user(struct qplink_listener *listener)
{
	return handle_user(handle_of(listener));
}

void qplink_listener_close(struct qplink_listener *listener)
{
	handle_close_call(handle_of(listener));
}
