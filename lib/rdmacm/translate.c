// SPDX-License-Identifier: BSD-2-Clause
/* Turns libqplink's events into librdmacm's, with the kernel's order and status codes. */
#include "lib/rdmacm/translate.h"

#include <sys/param.h>

/* About what the kernel takes. Programs that do not expect the event are done before it comes. */
#define TIME_WAIT_MS 2000

/* The kernel pads private data with zeros to these sizes, and programs read into the padding. */
enum padding {
	REQUEST_PADDING = 56,
	ACCEPT_PADDING = 196,
	REJECT_PADDING = 148,
	LOOKUP_PADDING = 180,
	ANSWER_PADDING = 136,
};

/* The statuses of REJECTED, from the InfiniBand specification. */
enum reject_status { REJECT_NO_RESOURCES = 3, REJECT_INVALID_SERVICE = 8, REJECT_CONSUMER = 28 };

/* The statuses of a lookup's UNREACHABLE, from the same. */
enum lookup_status { LOOKUP_UNSUPPORTED = 1, LOOKUP_REJECTED = 2 };

/* The private data is at the same place in a datagram id's event. */
static void attach_data(struct event *event, const void *data, size_t size, enum padding padding)
{
	size = MIN(size, sizeof(event->data));
	if (size)
		memcpy(event->data, data, size);
	event->cm.param.conn.private_data = event->data;
	event->cm.param.conn.private_data_len = (uint8_t)MAX(size, (size_t)padding);
}

/* Takes the trailer off a request's or an accept's data. Only a native peer can send too much. */
static int read_proposal(struct id *id, struct qplink_info *info)
{
	info->data_size = trailer_read(&id->peer, info->data, info->data_size);
	if (info->data_size <= UINT8_MAX)
		return id_take_path(id, info);
	qplink_abort(id->conn, "a librdmacm program takes at most 255 bytes of private data");
	return -EMSGSIZE;
}

/* The depths are the receiver's: what the peer will issue, it has to serve. */
static void describe_proposal(struct event *event, const struct id *id,
			      const struct qplink_info *info)
{
	if (id_is_datagram(id)) {
		attach_data(event, info->data, info->data_size,
			    info->incoming ? LOOKUP_PADDING : ANSWER_PADDING);
		return;
	}
	event->cm.param.conn = (struct rdma_conn_param){
		.responder_resources = (uint8_t)info->peer_rd_out,
		.initiator_depth = (uint8_t)(info->incoming ? info->peer_rd_in : info->rd_out),
		.flow_control = id->peer.flow_control,
		.retry_count = id->peer.retry_count,
		.rnr_retry_count = id->peer.rnr_retry_count,
		.srq = id->peer.srq,
		.qp_num = info->peer_qpn,
	};
	attach_data(event, info->data, info->data_size,
		    info->incoming ? REQUEST_PADDING : ACCEPT_PADDING);
}

static void set_address(struct sockaddr_storage *to, const struct sockaddr_storage *address,
			in_port_t port)
{
	in_port_t *place;

	if (address->ss_family != AF_UNSPEC)
		*to = *address;
	place = port_in((struct sockaddr *)to);
	if (place)
		*place = port;
}

static int show_request(struct id *id, struct id *listener)
{
	struct qplink_info info = info_of(id->conn);
	struct rdma_route *route = &id->cm.route;
	struct event *event;
	/* The news of an end that came this early is addressed to the listener, and gets lost. */
	int error = info.state == QPLINK_STATE_ENDED ? -ECANCELED : read_proposal(id, &info);

	id->state = ID_REQUESTED;
	id->options = listener->options;
	id->cm.ps = listener->cm.ps;
	id->cm.qp_type = listener->cm.qp_type;
	if (!error)
		error = plan_default_accept(id);
	if (error)
		return error;
	route->addr.src_storage = listener->cm.route.addr.src_storage;
	set_address(&route->addr.src_storage, &info.address, rdma_get_src_port(&listener->cm));
	set_address(&route->addr.dst_storage, &info.peer_address, id->peer.port);
	route->path_rec = &id->path;
	route->num_paths = 1;

	event = event_post(id, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	if (!event)
		return -ENOMEM;
	id->unread_request = event;
	event->owner = listener;
	event->cm.listen_id = &listener->cm;
	describe_proposal(event, id, &info);
	return 0;
}

/* A port that is only bound has a listener in the daemon, but must not look as if it had. */
static void say_not_listening(struct qplink_conn *conn)
{
	uint8_t bytes[TRAILER_SIZE];

	trailer_write(&(struct trailer){ 0 }, bytes);
	qplink_reject(conn, bytes,
		      info_of(conn).transport == QPLINK_TRANSPORT_CM ? 0 : sizeof(bytes));
}

static bool found_no_listener(const struct id *id)
{
	const struct qplink_info info = info_of(id->conn);
	struct trailer trailer;

	if (info.reason != QPLINK_REASON_REJECTED || info.incoming)
		return info.reason == QPLINK_REASON_NO_SERVICE;
	return !trailer_read(&trailer, info.data, info.data_size) && trailer.present;
}

static void give_up_held_request(struct id *id)
{
	say_not_listening(id->conn);
	id_free(id);
}

/* Closing a request rejects it. */
static void on_request(struct id *listener, struct qplink_conn *conn)
{
	struct id *id;

	if (!listener)
		say_not_listening(conn);
	if (!listener || id_new(channel_of(listener), NULL, &id)) {
		qplink_conn_close(conn);
		return;
	}
	id->conn = conn;
	qplink_conn_set_user(conn, id_user(id));
	if (listener->state != ID_LISTENING) {
		id->state = ID_HELD;
		id->held_by = listener->serial;
		listener->holds_requests = true;
		alarm_set(id, LISTENER_WAIT_MS, give_up_held_request);
	} else if (show_request(id, listener)) {
		id_free(id);
	}
}

void show_held_requests(struct id *listener)
{
	for (struct id *id = listener->holds_requests ? id_next(NULL) : NULL, *next; id;
	     id = next) {
		next = id_next(id);
		if (id->state != ID_HELD || id->held_by != listener->serial)
			continue;
		alarm_cancel(id);
		if (id_migrate(id, channel_of(listener)) || show_request(id, listener))
			id_free(id);
	}
	listener->holds_requests = false;
	channels_wake();
}

/* The program may try again. */
static void fail_resolving(struct id *id, int error)
{
	qplink_conn_close(id->conn);
	id->conn = NULL;
	id->state = ID_BOUND;
	event_post(id, RDMA_CM_EVENT_ADDR_ERROR, error);
}

static void on_resolved(struct id *id)
{
	const struct qplink_info info = info_of(id->conn);
	const int error = id_take_path(id, &info);

	if (error) {
		fail_resolving(id, error);
		return;
	}
	set_address(&id->cm.route.addr.src_storage, &info.address, rdma_get_src_port(&id->cm));
	id->state = ID_ADDR_RESOLVED;
	event_post(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static void on_response(struct id *id)
{
	struct qplink_info info = info_of(id->conn);
	const int error = read_proposal(id, &info);
	struct event *event = event_post(
		id, error ? RDMA_CM_EVENT_CONNECT_ERROR : RDMA_CM_EVENT_CONNECT_RESPONSE, error);

	id->state = error ? ID_ENDED : ID_RESPONDED;
	if (event && !error)
		describe_proposal(event, id, &info);
}

static void on_lookup_answered(struct id *id)
{
	struct qplink_info info = info_of(id->conn);
	struct ibv_qp_attr attr;
	struct event *event;
	int mask, error = read_proposal(id, &info);

	if (!error)
		error = qplink_qp_attr(id->conn, IBV_QPS_RTR, &attr, &mask);
	event = event_post(id, error ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_ESTABLISHED,
			   error);
	id->state = ID_ENDED;
	if (!event || error)
		return;
	event->cm.param.ud = (struct rdma_ud_param){ .ah_attr = attr.ah_attr,
						     .qp_num = info.peer_qpn,
						     .qkey = info.peer_qkey };
	describe_proposal(event, id, &info);
	qplink_confirm_start(id->conn);
}

/* The answer has arrived, so nothing needs the connection any more. */
static void on_lookup_confirmed(struct id *id)
{
	if (id->state != ID_ACCEPTING)
		return;
	id->state = ID_ENDED;
	qplink_disconnect(id->conn);
	if (id->is_abandoned)
		id_free(id);
}

/* A caller has had its ESTABLISHED already, when it confirmed. */
static void on_ready(struct id *id)
{
	if (id->state != ID_ACCEPTING && id->state != ID_LEAVING)
		return;
	if (id->state == ID_LEAVING)
		qplink_disconnect(id->conn);
	id->state = ID_CONNECTED;
	event_post(id, RDMA_CM_EVENT_ESTABLISHED, 0);
}

static void post_rejected(struct id *id, enum reject_status status)
{
	const struct qplink_info info = info_of(id->conn);
	const bool has_data = !info.incoming && status == REJECT_CONSUMER;
	struct event *event = event_post(id, RDMA_CM_EVENT_REJECTED, status);

	if (event)
		attach_data(event, info.data, has_data ? info.data_size : 0, REJECT_PADDING);
}

static void post_failure(struct id *id, enum qplink_reason reason)
{
	switch (reason) {
	case QPLINK_REASON_NO_SERVICE:
		post_rejected(id, REJECT_INVALID_SERVICE);
		break;
	case QPLINK_REASON_BUSY:
	case QPLINK_REASON_DRAINING:
		post_rejected(id, REJECT_NO_RESOURCES);
		break;
	case QPLINK_REASON_REJECTED:
	case QPLINK_REASON_CANCELLED:
	case QPLINK_REASON_PEER_CLOSED:
	case QPLINK_REASON_PEER_DIED:
	case QPLINK_REASON_PEER_QP_FAILED:
		post_rejected(id, REJECT_CONSUMER);
		break;
	case QPLINK_REASON_UNREACHABLE:
	case QPLINK_REASON_NO_PEER_DAEMON:
	case QPLINK_REASON_TIMED_OUT:
	case QPLINK_REASON_HOST_LOST:
		event_post(id, RDMA_CM_EVENT_UNREACHABLE, -qplink_reason_errno(reason));
		break;
	default:
		event_post(id, RDMA_CM_EVENT_CONNECT_ERROR, -qplink_reason_errno(reason));
	}
}

static void post_time_wait_exit(struct id *id)
{
	event_post(id, RDMA_CM_EVENT_TIMEWAIT_EXIT, 0);
}

/* Only a caller hears that a lookup has failed. */
static void end_lookup(struct id *id, enum qplink_reason reason)
{
	const struct qplink_info info = info_of(id->conn);
	int status = -qplink_reason_errno(reason);
	struct event *event;

	if (reason == QPLINK_REASON_NO_SERVICE || reason == QPLINK_REASON_REJECTED)
		status = reason == QPLINK_REASON_REJECTED ? LOOKUP_REJECTED : LOOKUP_UNSUPPORTED;
	event = info.incoming ? NULL : event_post(id, RDMA_CM_EVENT_UNREACHABLE, status);
	if (event)
		attach_data(event, info.data, status == LOOKUP_REJECTED ? info.data_size : 0,
			    ANSWER_PADDING);
}

static void translate_end(struct id *id, enum qplink_reason reason)
{
	const bool was_connected = id->state == ID_CONNECTED;

	id->state = ID_ENDED;
	if (reason == QPLINK_REASON_DEVICE_REMOVED)
		return; /* the device's own event follows */
	if (id_is_datagram(id)) {
		end_lookup(id, reason);
		return;
	}
	if (!was_connected && reason != QPLINK_REASON_CLOSED) {
		post_failure(id, reason);
		return;
	}
	event_post(id, RDMA_CM_EVENT_DISCONNECTED,
		   reason == QPLINK_REASON_HOST_LOST ? -ETIMEDOUT : 0);
	alarm_set(id, TIME_WAIT_MS, post_time_wait_exit);
}

/*
 * Callers that give up must not pile up behind a listener that does not read. The head of a queue
 * stays, because a program that has polled the descriptor counts on a read that does not block.
 */
static bool can_vanish(const struct id *id)
{
	return id->state == ID_HELD || id->is_abandoned ||
	       (id->unread_request && id->unread_request != channel_of(id)->events);
}

static void on_end(struct id *id, const struct qplink_event *event)
{
	if (id->state == ID_ENDED)
		return;
	warn_once(event->reason, event->message);
	if (can_vanish(id))
		id_free(id);
	else if (id->state == ID_RESOLVING)
		fail_resolving(id, -qplink_reason_errno(event->reason));
	else if (id->state == ID_CONNECTING && found_no_listener(id))
		translate_end(id, QPLINK_REASON_NO_SERVICE);
	else
		translate_end(id, event->reason);
}

static void on_device_removed(const char *name)
{
	for (struct id *id = id_next(NULL); id; id = id_next(id)) {
		if (strcmp(id->device, name) != 0 || id->is_abandoned)
			continue;
		id->device[0] = '\0';
		id->state = ID_ENDED;
		alarm_cancel(id);
		event_post(id, RDMA_CM_EVENT_DEVICE_REMOVAL, 0);
	}
}

static void on_failover(const char *name)
{
	for (struct id *id = id_next(NULL); id; id = id_next(id))
		if (!strcmp(id->device, name) && !id->is_abandoned)
			event_post(id, RDMA_CM_EVENT_ADDR_CHANGE, 0);
}

static void on_conn_event(struct id *id, const struct qplink_event *event)
{
	if (event->type == QPLINK_EVENT_FAILED || event->type == QPLINK_EVENT_DISCONNECTED) {
		on_end(id, event);
	} else if (event->type == QPLINK_EVENT_RESOLVED && id->state == ID_RESOLVING) {
		on_resolved(id);
	} else if (event->type == QPLINK_EVENT_MOVE && id->state == ID_CONNECTING) {
		(id_is_datagram(id) ? on_lookup_answered : on_response)(id);
	} else if (event->type == QPLINK_EVENT_READY) {
		(id_is_datagram(id) ? on_lookup_confirmed : on_ready)(id);
	}
}

void translate(const struct qplink_event *event)
{
	struct id *id = id_find(event->user);

	/* librdmacm has no event for the state of a path. */
	if (event->type == QPLINK_EVENT_PATH_DOWN || event->type == QPLINK_EVENT_PATH_UP)
		return;
	if (event->type == QPLINK_EVENT_REQUEST) {
		on_request(id, event->conn);
	} else if (event->type == QPLINK_EVENT_DEVICE_REMOVED) {
		on_device_removed(event->device);
	} else if (event->type == QPLINK_EVENT_DEVICE_FAILOVER) {
		on_failover(event->device);
	} else if (id && event->type == QPLINK_EVENT_LISTEN_FAILED) {
		warn_once(event->reason, event->message);
		event_post(id, RDMA_CM_EVENT_ADDR_ERROR, -qplink_reason_errno(event->reason));
	} else if (id && event->conn && event->conn == id->conn) {
		on_conn_event(id, event);
	}
}
