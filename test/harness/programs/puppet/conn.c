// SPDX-License-Identifier: BSD-2-Clause
/* The commands that take one connection through its handshake, a step at a time. */
#include "puppet.h"

#include <errno.h>
#include <stdlib.h>

static struct conn **conns; /* by id; NULL once released */
static int conn_count;

struct conn *conn_new(void)
{
	struct conn *conn = allocate(sizeof(*conn));

	conns = reallocarray(conns, (size_t)conn_count + 1, sizeof(struct conn *));
	require(conns, "out of memory");
	conn->id = conn_count++;
	conns[conn->id] = conn;
	return conn;
}

struct conn *conn_adopt(struct qplink_conn *request)
{
	struct qplink_info info = { .size = sizeof(info) };
	struct conn *conn = conn_new();

	conn->handle = request;
	qplink_conn_set_user(request, conn);
	qplink_get_info(request, &info);
	if (info.group && info.group != request)
		conn->group = qplink_conn_user(info.group);
	if (conn->group)
		conn->group->has_members = true;
	return conn;
}

struct conn *member_adopt(struct qplink_conn *member)
{
	struct conn *conn = qplink_conn_user(member);

	if (conn)
		return conn;
	conn = conn_adopt(member);
	if (qplink_qp(member))
		pool_adopt_qp(conn);
	return conn;
}

struct conn *conn_after(int id)
{
	while (++id < conn_count)
		if (conns[id] && conns[id]->handle)
			return conns[id];
	return NULL;
}

struct conn *arg_conn(struct call *call)
{
	const int64_t id = arg_number(call, "conn", -1);

	require(id >= 0 && id < conn_count && conns[id] && conns[id]->handle, "no such connection");
	return conns[id];
}

json_object *conn_line(const struct conn *conn, const char *event)
{
	json_object *line = line_new(event);

	put_number(line, "conn", conn->id);
	return line;
}

void conn_release(struct conn *conn)
{
	for (int id = conn->has_members ? 0 : conn_count; id < conn_count; id++)
		if (conns[id] && conns[id]->group == conn)
			conn_release(conns[id]);
	qp_destroy(conn);
	conns[conn->id] = NULL;
	free(conn);
}

int conn_close(struct conn *conn)
{
	const int result = qplink_conn_close(conn->handle);

	for (int id = conn->has_members ? 0 : conn_count; id < conn_count; id++)
		if (conns[id] && conns[id]->group == conn)
			conns[id]->handle = NULL;
	conn->handle = NULL;
	conn->ready = false;
	traffic_round_over(conn, false);
	if (result != -EINPROGRESS)
		conn_release(conn);
	return result;
}

void conns_close(void)
{
	int id;

	for (struct conn *conn = conn_after(-1); conn; conn = conn_after(conn->id))
		qplink_disconnect(conn->handle);
	for (struct conn *conn = conn_after(-1); conn; conn = conn_after(id)) {
		id = conn->id;
		qplink_wait_end(conn->handle, QPLINK_FOREVER);
		conn_close(conn);
	}
}

void arg_resolve_options(struct call *call, struct qplink_resolve_options *options)
{
	static const char *const transports[] = {
		"default", "tcp", "ud", "scm", "ucm", "cm", NULL
	};

	*options = (struct qplink_resolve_options){
		.size = sizeof(*options),
		.source = arg_text(call, "source", NULL),
		.device = arg_text(call, "device", NULL),
		.port_num = (uint32_t)arg_number(call, "port_num", 0),
		.transport = (enum qplink_transport)arg_choice(call, "transport", transports),
		.timeout_ms = (uint32_t)arg_number(call, "timeout_ms", 0),
		.flags = arg_flag(call, "all_rails", QPLINK_RESOLVE_ALL_RAILS),
		.qps = (uint64_t)arg_number(call, "qps", 0),
	};
}

static uint32_t exactly(struct call *call, const char *key)
{
	return arg_given(call, key) ? QPLINK_EXACTLY(arg_number(call, key, 0)) : 0;
}

void arg_conn_options(struct call *call, struct qplink_conn_options *options)
{
	*options = (struct qplink_conn_options){
		.size = sizeof(*options),
		.timeout_ms = (uint32_t)arg_number(call, "timeout_ms", 0),
		.flags = arg_flag(call, "no_flush", QPLINK_CONN_NO_FLUSH) |
			 arg_flag(call, "wait", QPLINK_CONN_WAIT),
		.key = (uint64_t)arg_number(call, "key", 0),
		.join = arg_given(call, "join") ? conns[arg_number(call, "join", 0)]->handle : NULL,
		.wait_ms = (uint64_t)arg_number(call, "wait_ms", 0),
		.flow_label = (uint32_t)arg_number(call, "flow_label", 0),
		.rd_in = exactly(call, "rd_in"),
		.rd_out = exactly(call, "rd_out"),
		.min_rd_out = exactly(call, "min_rd_out"),
		.mtu = exactly(call, "mtu"),
		.ack_timeout = exactly(call, "ack_timeout"),
		.retry_cnt = exactly(call, "retry_cnt"),
		.rnr_retry = exactly(call, "rnr_retry"),
		.min_rnr_timer = exactly(call, "min_rnr_timer"),
		.traffic_class = exactly(call, "traffic_class"),
		.sl = exactly(call, "sl"),
		.pkey = exactly(call, "pkey"),
		.hop_limit = exactly(call, "hop_limit"),
	};
	options->data = arg_data(call, &options->data_size);
}

COMMAND(resolve)
{
	struct qplink_resolve_options options;
	struct conn *conn = conn_new();
	int result;

	arg_resolve_options(call, &options);
	options.user = conn;
	put_number(call->reply, "conn", conn->id);
	result = qplink_resolve(context, arg_text(call, "host", NULL), &options, &conn->handle);
	if (result)
		conn_release(conn);
	return result;
}

/* Connects if there is a service, and accepts otherwise. */
COMMAND(handshake)
{
	const char *service = arg_text(call, "service", NULL);
	const bool blocking = arg_number(call, "blocking", 0);
	struct conn *conn = arg_conn(call);
	struct qplink_conn_options options;
	int result;

	arg_conn_options(call, &options);
	if (service)
		result = (blocking ? qplink_connect : qplink_connect_start)(conn->handle, service,
									    &options);
	else
		result = (blocking ? qplink_accept : qplink_accept_start)(conn->handle, &options);
	conn->ready |= blocking && !result;
	if (options.join && !result) {
		conn->group = qplink_conn_user(options.join);
		conn->group->has_members = true;
	}
	free((void *)options.data);
	return result;
}

COMMAND(member)
{
	struct qplink_conn *member =
		qplink_member(arg_conn(call)->handle, (uint32_t)arg_number(call, "index", 0));

	put_number(call->reply, "member", member ? member_adopt(member)->id : -1);
	return 0;
}

COMMAND(reject)
{
	size_t size;
	void *data = arg_data(call, &size);
	const int result = qplink_reject(arg_conn(call)->handle, data, size);

	free(data);
	return result;
}

COMMAND(notify)
{
	return qplink_notify(arg_conn(call)->handle);
}

COMMAND(confirm)
{
	return qplink_confirm_start(arg_conn(call)->handle);
}

COMMAND(abort)
{
	return qplink_abort(arg_conn(call)->handle, arg_text(call, "cause", ""));
}

COMMAND(disconnect)
{
	return qplink_disconnect(arg_conn(call)->handle);
}

COMMAND(close)
{
	put_number(call->reply, "in_flight", conn_close(arg_conn(call)) == -EINPROGRESS);
	return 0;
}

COMMAND(close_all)
{
	conns_close();
	return 0;
}

COMMAND(find_conn)
{
	struct qplink_conn *found = qplink_find_conn(context, arg_text(call, "device", "rxe0"),
						     (uint32_t)arg_number(call, "qpn", 0));
	const struct conn *conn = found ? qplink_conn_user(found) : NULL;

	put_number(call->reply, "found", conn ? conn->id : -1);
	return 0;
}

COMMAND(info)
{
	static const char *const states[] = { "",	    "resolving", "resolved", "requested",
					      "connecting", "ready",	 "ended" };
	struct qplink_info info = { .size = sizeof(info) };
	const int result = qplink_get_info(arg_conn(call)->handle, &info);
	json_object *reply = call->reply;

	if (result)
		return result;
	put_text(reply, "state", states[info.state]);
	put_text(reply, "reason", qplink_reason_name(info.reason));
	put_text(reply, "message", info.message);
	put_text(reply, "transport", qplink_transport_name(info.transport));
	put_text(reply, "drive", qplink_drive_name(info.drive));
	put_text(reply, "service", info.service);
	put_text(reply, "device", info.device);
	put_text(reply, "peer", info.peer);
	put_gid(reply, "gid", &info.gid);
	put_gid(reply, "peer_gid", &info.peer_gid);
	put_text(reply, "path_state", qplink_path_state_name(info.path_state));
	put_data(reply, info.data, info.data_size);
#define PUT(field) put_number(reply, #field, info.field)
	PUT(port_num);
	PUT(gid_index);
	PUT(qpn);
	PUT(peer_qpn);
	PUT(mtu);
	PUT(asked_rd_in);
	PUT(asked_rd_out);
	PUT(rd_in);
	PUT(rd_out);
	PUT(peer_rd_in);
	PUT(peer_rd_out);
	PUT(peer_min_rd_out);
	PUT(peer_uid);
	PUT(peer_pid);
	PUT(authenticated);
	PUT(incoming);
	PUT(control_unconfirmed);
	PUT(qps);
	PUT(qp_index);
	PUT(flow_label);
	PUT(peer_qkey);
	PUT(qp_type);
	put_number(reply, "key", (int64_t)info.key);
	return 0;
}
