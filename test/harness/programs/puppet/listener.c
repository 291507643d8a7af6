// SPDX-License-Identifier: BSD-2-Clause
/* The commands that offer and withdraw services. */
#include "puppet.h"

#include <stdlib.h>

#define LISTENERS_MAX 8192

static struct listener listeners[LISTENERS_MAX];
static int listener_count;
static const struct listener *with_pool;

struct qplink_listener *listener_with_pool(void)
{
	return with_pool ? with_pool->handle : NULL;
}

/*
 * With "serve", the listener accepts every request, and takes the arguments of a script too. With
 * "pool", the library does so, and it takes the options of an accept.
 */
COMMAND(listen)
{
	struct listener *listener = &listeners[listener_count];
	struct qplink_conn_options accept = { 0 };
	struct qplink_listen_options options = {
		.size = sizeof(options),
		.user = listener,
		.device = arg_text(call, "device", NULL),
		.address = arg_text(call, "address", NULL),
		.backlog = (uint32_t)arg_number(call, "backlog", 0),
		.timeout_ms = (uint32_t)arg_number(call, "timeout_ms", 0),
		.max_qps = (uint64_t)arg_number(call, "max_qps", 0),
		.flags = arg_flag(call, "udapl", QPLINK_LISTEN_UDAPL) |
			 arg_flag(call, "cm", QPLINK_LISTEN_CM) |
			 arg_flag(call, "own_uid", QPLINK_LISTEN_OWN_UID) |
			 arg_flag(call, "shared", QPLINK_LISTEN_SHARED) |
			 arg_flag(call, "no_request_events", QPLINK_LISTEN_NO_REQUEST_EVENTS),
	};
	int result;

	require(listener_count < LISTENERS_MAX, "too many listeners");
	if (arg_number(call, "pool", 0)) {
		arg_conn_options(call, &accept);
		options.pool = pool;
		options.accept = &accept;
		/* A test that takes its connections itself wants none taken out of turn. */
		with_pool = options.flags & QPLINK_LISTEN_NO_REQUEST_EVENTS ? NULL : listener;
	}
	result = qplink_listen(context, arg_text(call, "service", NULL), &options,
			       &listener->handle);
	free((void *)accept.data);
	if (result)
		return result;
	listener->id = listener_count++;
	if (arg_number(call, "serve", 0))
		arg_script(call, listener->script = allocate(sizeof(struct script)));
	put_number(call->reply, "listener", listener->id);
	put_text(call->reply, "service", qplink_listener_service(listener->handle));
	return 0;
}

static struct listener *arg_listener(struct call *call)
{
	const int64_t id = arg_number(call, "listener", -1);

	require(id >= 0 && id < listener_count, "no such listener");
	return &listeners[id];
}

COMMAND(get_request)
{
	struct qplink_conn *handle;
	const int result = qplink_get_request(arg_listener(call)->handle, &handle,
					      (int)arg_number(call, "timeout_ms", QPLINK_FOREVER));
	struct conn *conn = result ? NULL : conn_adopt(handle);

	if (conn && qplink_qp(handle))
		pool_adopt_qp(conn);
	if (conn)
		put_number(call->reply, "conn", conn->id);
	return result;
}

COMMAND(stop_listener)
{
	return qplink_listener_stop(arg_listener(call)->handle);
}

static void close_listener(struct listener *listener)
{
	qplink_listener_close(listener->handle);
	listener->handle = NULL;
}

COMMAND(close_listener)
{
	close_listener(arg_listener(call));
	return 0;
}

COMMAND(close_listeners)
{
	for (int id = 0; id < listener_count; id++)
		close_listener(&listeners[id]);
	return 0;
}
