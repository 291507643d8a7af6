// SPDX-License-Identifier: BSD-2-Clause
/* Listeners, and the connections that wait in them to be accepted or taken. */
#include "lib/conn/listener.h"

#include <sys/param.h>

#include "lib/conn/control.h"
#include "lib/conn/group.h"
#include "lib/conn/host.h"
#include "lib/conn/index.h"
#include "lib/conn/pool.h"
#include "lib/ipc/session.h"

#define LISTEN_FLAGS                                                                     \
	(QPLINK_LISTEN_UDAPL | QPLINK_LISTEN_OWN_UID | QPLINK_LISTEN_NO_REQUEST_EVENTS | \
	 QPLINK_LISTEN_SHARED | QPLINK_LISTEN_CM)

struct qplink_listener {
	struct handle handle;
	struct ipc_listen options; /* what each daemon is sent */
	bool listening;		   /* a daemon has said so once */
	bool request_events;
	struct conn_driver driver; /* of every connection that it holds */
	struct listener_owner *owner;
	/*
	 * What the application can take, oldest first: requests, or with a pool ready connections.
	 */
	struct qplink_conn *offered;
	struct qplink_conn *gathering; /* groups that lack some of their requests */

	/* The rest is for a listener that accepts by itself. */
	struct qplink_pool *pool;
	struct qplink_conn_options accept; /* its data is @accept_data */
	struct copied_bytes accept_data;
	struct qplink_conn *waiting;   /* requests for which the backlog has no room yet */
	struct qplink_conn *accepting; /* not ready yet */
	uint32_t accepted;	       /* those in @accepting and @offered */
	uint32_t backlog;
	bool is_accepting; /* accept_waiting() is running */
};

static enum qplink_event_type offer_event(const struct qplink_listener *listener)
{
	return listener->pool ? QPLINK_EVENT_READY : QPLINK_EVENT_REQUEST;
}

static void offer(struct qplink_listener *listener, struct qplink_conn *conn)
{
	DL_APPEND(listener->offered, conn);
	listener->handle.context->loop.changed = true;
	if (listener->request_events)
		event_post(&conn->handle, offer_event(listener));
}

/* An accept that fails at once makes room for the next, so this is entered again meanwhile. */
static void accept_waiting(struct qplink_listener *listener)
{
	if (listener->is_accepting || listener->handle.closed)
		return;
	listener->is_accepting = true;
	while (listener->waiting && listener->accepted < listener->backlog) {
		struct qplink_conn *conn = listener->waiting;

		DL_DELETE(listener->waiting, conn);
		DL_APPEND(listener->accepting, conn);
		listener->accepted++;
		conn_draw_unasked(conn, listener->pool);
	}
	listener->is_accepting = false;
}

/* Later events wait until the connection is taken; see post_missed_events(). */
static void on_conn_event(struct conn_driver *driver, struct qplink_conn *conn,
			  enum qplink_event_type type)
{
	struct qplink_listener *listener = container_of(driver, struct qplink_listener, driver);

	if (type == QPLINK_EVENT_QP_CREATED)
		conn_accept_unasked(conn, &listener->accept);
	if (type != QPLINK_EVENT_READY)
		return;
	DL_DELETE(listener->accepting, conn);
	offer(listener, conn);
	if (listener->owner) {
		listener_hand_over(conn);
		listener->owner->take(listener->owner, conn);
	}
}

static struct qplink_conn **list_of(const struct qplink_conn *conn)
{
	struct qplink_listener *listener = conn->listener;

	if (conn->group && conn->group->is_gathering)
		return &listener->gathering;
	if (!listener->pool || conn_state_was_ready(conn->state))
		return &listener->offered;
	/* A request is given the pool when its accept begins. */
	return conn->pool ? &listener->accepting : &listener->waiting;
}

void listener_remove(struct qplink_conn *conn)
{
	struct qplink_listener *listener = conn->listener;
	struct qplink_conn **list = list_of(conn);

	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list */
	DL_DELETE(*list, conn);
	conn->listener = NULL;
	conn->driver = NULL;
	event_withdraw(&conn->handle, offer_event(listener));
	if (!conn->pool)
		return;
	listener->accepted--;
	conn->handle.context->loop.changed = true;
	if (session_is_up(conn->handle.context))
		accept_waiting(listener);
}

/* Posts what has happened to a connection since it became ready, while nobody could be told. */
static void post_missed_events(struct qplink_conn *conn)
{
	control_post_missed(conn);
	if (conn->state == CONN_DISCONNECTED)
		event_post(&conn->handle, QPLINK_EVENT_DISCONNECTED);
	else if (conn->group)
		group_post_missed(conn);
	else if (conn->path_state == QPLINK_PATH_DEAD)
		event_post(&conn->handle, QPLINK_EVENT_PATH_DOWN);
}

void listener_hand_over(struct qplink_conn *conn)
{
	conn->handle.user = conn->listener->handle.user;
	listener_remove(conn);
	conn_leave_pool(conn);
	post_missed_events(conn);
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

struct qplink_conn *request_new(struct qplink_context *context, const struct ipc_msg *msg)
{
	const struct ipc_request *request = &msg->request;
	struct qplink_conn *conn;

	if (msg->handle < IPC_HANDLE_DAEMON || handle_find(context, msg->handle))
		return NULL;
	conn = conn_new(context, msg->handle);
	if (!conn || !bytes_copy(&conn->peer_data, msg->data)) {
		session_send_close(context, msg->handle, QPLINK_REASON_NO_RESOURCES, "");
		if (conn)
			conn_close(conn);
		return NULL;
	}
	conn->incoming = true;
	conn_apply(conn, (struct conn_input){ CONN_EV_REQUEST });
	conn->path = request->path;
	conn->peer = request->offer;
	conn->plan = request->plan;
	conn->terms = request->terms;
	conn->shown_rd_in = request->plan.rd_in;
	conn->rd_in_is_scarce = request->rd_in_is_scarce;
	conn->shown_at_change = context->host_changes;
	conn->peer_uid = request->uid;
	conn->peer_pid = request->pid;
	conn->authenticated = request->authenticated;
	conn->label = request->label;
	return conn;
}

static void hold(struct qplink_listener *listener, struct qplink_conn *conn)
{
	conn->listener = listener;
	conn->driver = &listener->driver;
}

/* Returns the request's group if that is complete now, else NULL. */
static struct qplink_conn *gather(struct qplink_listener *listener, struct qplink_conn *request)
{
	struct qplink_conn *conn = group_gather(request, listener->options.max_qps);

	if (!conn || conn->handle.closed)
		return NULL;
	if (conn_state_has_ended(conn->state)) {
		conn_close(conn);
		return NULL;
	}
	if (!conn->listener) {
		hold(listener, conn);
		DL_APPEND(listener->gathering, conn);
	}
	if (!group_has_all_requests(conn))
		return NULL;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the list */
	DL_DELETE(conn->listener->gathering, conn);
	conn->group->is_gathering = false;
	return conn;
}

static void on_request(struct qplink_listener *listener, const struct ipc_msg *msg)
{
	struct qplink_conn *conn = request_new(listener->handle.context, msg);
	struct fault fault;

	if (!conn)
		return;
	memcpy(conn->service, listener->options.service, sizeof(conn->service));
	conn->is_shared = listener->options.is_shared;
	if (conn->label.group)
		conn = gather(listener, conn);
	if (!conn)
		return;
	hold(listener, conn);
	if (listener->pool)
		DL_APPEND(listener->waiting, conn);
	else
		offer(listener, conn);
	if ((listener->owner && listener->owner->admit(listener->owner, conn, &fault)) ||
	    index_claim_key(conn, &fault))
		conn_fail(conn, fault.reason, fault.text);
	accept_waiting(listener);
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
		listener->backlog = msg->listen.backlog;
		/*
		 * The daemon picks a number if there was no name, and may add a container's
		 * address.
		 */
		if (msg->listen.service[0])
			memcpy(listener->options.service, msg->listen.service,
			       sizeof(listener->options.service));
		handle_set_deadline(handle, NEVER);
		event_post(handle, QPLINK_EVENT_LISTENING);
	} else if (msg->op == IPC_LISTENING &&
		   strcmp(msg->listen.service, listener->options.service) != 0) {
		fault_set(&fault, QPLINK_REASON_SERVICE_TAKEN,
			  "another network namespace took the name \"%s\" while qplinkd was away",
			  listener->options.service);
		listener_withdraw(handle);
		listener_fail(handle, &fault);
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
	handle_close(handle);
	while (listener->gathering || listener->waiting || listener->accepting || listener->offered)
		conn_close(listener->gathering	       ?:
				   listener->waiting   ?:
				   listener->accepting ?:
							 listener->offered);
	if (listener->pool)
		handle_put(handle_of(listener->pool));
}

/* The pool waits for the QPs of these connections, which nobody might ever take. */
static void listener_pool_closed(struct handle *handle, const struct qplink_pool *pool)
{
	struct qplink_listener *listener = (struct qplink_listener *)handle;

	while (listener->pool == pool && (listener->accepting || listener->offered))
		conn_close(listener->accepting ?: listener->offered);
}

static void listener_free(struct handle *handle)
{
	free(((struct qplink_listener *)handle)->accept_data.data);
}

/* Makes the listener one that accepts by itself, if the options ask for that. */
static int take_pool(struct qplink_listener *listener, const struct qplink_listen_options *options)
{
	struct qplink_conn_options *accept = &listener->accept;
	char *device = listener->options.device;
	const char *only_device;
	int error;

	if (!options->pool)
		return options->accept ?
			       fail(INVALID, "a listener accepts by itself only from a pool") :
			       0;
	if (handle_of(options->pool)->context != listener->handle.context)
		return fail(INVALID, "the pool belongs to another context");
	only_device = pool_only_device(options->pool);
	if (only_device && device[0] && strcmp(device, only_device) != 0)
		return fail(INVALID,
			    "the pool's verbs objects are on %s, but the listener names %s",
			    only_device, device);
	error = name_read(device, sizeof(listener->options.device), only_device, "a device's name");
	if (!error)
		error = conn_read_options(accept, options->accept);
	if (error)
		return error;
	if (!bytes_copy(&listener->accept_data, (struct bytes){ accept->data, accept->data_size }))
		return fail_no_memory();
	accept->data = listener->accept_data.data;
	listener->pool = options->pool;
	handle_get(handle_of(listener->pool));
	return 0;
}

static int read_listen_options(struct ipc_listen *terms, const char *service,
			       const struct qplink_listen_options *options)
{
	int error;

	*terms = (struct ipc_listen){
		.backlog = options->backlog,
		.udapl = options->flags & QPLINK_LISTEN_UDAPL,
		.own_uid_only = options->flags & QPLINK_LISTEN_OWN_UID,
		.is_shared = !!(options->flags & QPLINK_LISTEN_SHARED),
		.takes_cm = !!(options->flags & QPLINK_LISTEN_CM),
		.max_qps = (uint32_t)MIN(options->max_qps, QPLINK_GROUP_MAX),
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

int listener_open(struct qplink_context *context, const char *service,
		  const struct qplink_listen_options *options, struct listener_owner *owner,
		  enum call_style style, struct qplink_listener **result)
{
	static const struct handle_ops ops = {
		.receive = listener_receive,
		.daemon_connected = listener_register,
		.expire = listener_expire,
		.describe = listener_describe,
		.pool_closed = listener_pool_closed,
		.free = listener_free,
		.close = listener_close,
	};
	struct qplink_listener *listener;
	struct ipc_listen terms;
	int error = read_listen_options(&terms, service, options);

	if (!error && terms.is_shared)
		error = session_check_feature(context, IPC_FEATURE_SHARED_LISTENERS,
					      "shared listeners");
	if (!error && terms.takes_cm)
		error = session_check_feature(context, IPC_FEATURE_CM, "cm transport");
	if (error)
		return error;
	listener = handle_new(context, &ops, sizeof(*listener), 0);
	if (!listener)
		return fail_no_memory();
	listener->handle.user = options->user;
	listener->options = terms;
	listener->request_events = !(options->flags & QPLINK_LISTEN_NO_REQUEST_EVENTS);
	listener->driver.event = on_conn_event;
	listener->owner = owner;
	error = take_pool(listener, options);
	if (error) {
		handle_close(&listener->handle);
		return error;
	}
	handle_set_deadline(&listener->handle, session_deadline(context, options->timeout_ms));
	listener_register(&listener->handle);
	if (style == BLOCKING)
		error = await_listening(&listener->handle);
	if (!error)
		*result = listener;
	return error;
}

static int listen_call(struct qplink_context *context, const char *service,
		       const struct qplink_listen_options *given, struct qplink_listener **result,
		       enum call_style style)
{
	struct qplink_listen_options options;
	int error;

	if (!result)
		return fail_null("the place for the listener");
	*result = NULL;
	error = read_options(&options, given, LISTEN_FLAGS);
	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	return context_leave(context,
			     listener_open(context, service, &options, NULL, style, result));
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
	const struct qplink_listener *listener = (const struct qplink_listener *)handle;

	return listener->offered || (handle->reason && !listener->accepting);
}

int qplink_get_request(struct qplink_listener *listener, struct qplink_conn **conn, int timeout_ms)
{
	struct handle *handle = handle_of(listener);
	int error = conn ? handle_enter(handle) : fail_null("the place for the connection");

	if (error)
		return error;
	error = handle_wait(handle, has_request, 0, caller_timeout(timeout_ms));
	*conn = error ? NULL : listener->offered;
	if (*conn) {
		listener_hand_over(*conn);
		conn_show_state(*conn);
	} else if (!error) {
		error = handle_failure(handle);
	}
	return context_leave(handle->context, error);
}

static struct qplink_conn *find_by_qpn(struct qplink_conn *list, uint32_t qpn)
{
	struct qplink_conn *conn, *part;

	DL_FOREACH(list, conn)
		for_each_part(conn, part)
			if (part->qpn == qpn)
				return conn;
	return NULL;
}

static int take_out_of_turn(struct qplink_listener *listener, uint32_t qpn,
			    struct qplink_conn **result)
{
	struct qplink_conn *conn =
		qpn ? find_by_qpn(listener->offered, qpn) ?: find_by_qpn(listener->accepting, qpn) :
		      NULL;

	*result = conn;
	if (!conn)
		return fail(INVALID, "the listener holds no connection with the QP number %u", qpn);
	listener_hand_over(conn);
	if (conn_state_was_ready(conn->state)) {
		event_post(&conn->handle, QPLINK_EVENT_READY);
		post_missed_events(conn); /* they belong behind it */
	}
	conn_notify(conn);
	return 0;
}

int qplink_listener_notify(struct qplink_listener *listener, uint32_t qpn,
			   struct qplink_conn **conn)
{
	const int error = conn ? handle_enter(handle_of(listener)) :
				 fail_null("the place for the connection");
	struct qplink_context *context;

	if (error)
		return error;
	context = listener->handle.context;
	return context_leave(context, take_out_of_turn(listener, qpn, conn));
}

static void stop(struct qplink_listener *listener)
{
	static const struct fault stopped = { QPLINK_REASON_CLOSED,
					      "the listener has been stopped" };
	struct qplink_conn **undecided = listener->pool ? &listener->waiting : &listener->offered;

	listener_withdraw(&listener->handle);
	if (!listener->handle.reason)
		handle_end(&listener->handle, &stopped);
	while (listener->gathering || *undecided)
		conn_close(listener->gathering ?: *undecided);
}

int qplink_listener_stop(struct qplink_listener *listener)
{
	const int error = handle_enter(handle_of(listener));

	if (error)
		return error;
	stop(listener);
	return context_leave(listener->handle.context, 0);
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
