// SPDX-License-Identifier: BSD-2-Clause
/* The puppet's one mesh. It draws from the puppet's pool, if there is one, and carries no data. */
#include "puppet.h"

#include <stdlib.h>
#include <string.h>

#define RANKS_MAX 64

static struct qplink_mesh *mesh;

/* "hosts" has spaces between them. It takes the options of a connect too. */
COMMAND(mesh_open)
{
	char *list = strdup(arg_text(call, "hosts", "")), *rest = list;
	struct qplink_resolve_options path;
	struct qplink_conn_options conn;
	const struct qplink_mesh_options options = {
		.size = sizeof(options),
		.pool = pool,
		.path = &path,
		.conn = &conn,
		.flags = arg_flag(call, "on_first_use", QPLINK_MESH_ON_FIRST_USE),
	};
	const char *hosts[RANKS_MAX];
	uint32_t ranks = 0;
	int result;

	while (rest && ranks < RANKS_MAX)
		hosts[ranks++] = strsep(&rest, " ");
	arg_resolve_options(call, &path);
	arg_conn_options(call, &conn);
	result = qplink_mesh_open(context, arg_text(call, "job", "job"),
				  (uint32_t)arg_number(call, "rank", 0), hosts, ranks, &options,
				  &mesh);
	free((void *)conn.data);
	free(list);
	return result;
}

COMMAND(mesh_wait)
{
	return qplink_mesh_wait(mesh, (int)arg_number(call, "timeout_ms", QPLINK_FOREVER));
}

COMMAND(mesh_conn)
{
	struct qplink_info info = { .size = sizeof(info) };
	struct qplink_conn *conn;
	const int result = qplink_mesh_conn(mesh, (uint32_t)arg_number(call, "rank", 0), &conn,
					    (int)arg_number(call, "timeout_ms", QPLINK_FOREVER));

	if (result)
		return result;
	qplink_get_info(conn, &info);
	put_number(call->reply, "peer_rank", info.peer_rank);
	put_number(call->reply, "qps", info.qps);
	put_number(call->reply, "qpn", info.qpn);
	put_number(call->reply, "peer_qpn", info.peer_qpn);
	put_data(call->reply, info.data, info.data_size);
	return 0;
}

COMMAND(mesh_close)
{
	qplink_mesh_close(mesh);
	mesh = NULL;
	return 0;
}
