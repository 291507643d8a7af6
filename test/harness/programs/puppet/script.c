// SPDX-License-Identifier: BSD-2-Clause
/* Connections that make their own way: those of a serving listener, and bulk connects. */
#include "puppet.h"

#include <utlist.h>

struct bulk {
	struct script script;
	json_object *args; /* owns the strings */
	const char *host;
	struct qplink_resolve_options resolve;
	int64_t unstarted;
	int64_t under_way;
	int64_t window;
	json_object *outcomes;
	json_object *line;
	struct bulk *next;
};

static struct bulk *bulks; /* for good, as their connections point to them */

void arg_script(struct call *call, struct script *script)
{
	arg_qp_plan(call, &script->qp);
	arg_conn_options(call, &script->options);
}

void script_settle(struct conn *conn, enum qplink_reason reason)
{
	if (conn->script->settled)
		conn->script->settled(conn->script, reason);
}

void script_start(struct conn *conn)
{
	const struct script *script = conn->script;
	int result = qp_create(conn, &script->qp);

	if (!result && script->service)
		result = qplink_connect_start(conn->handle, script->service, &script->options);
	else if (!result)
		result = qplink_accept_start(conn->handle, &script->options);
	if (result) {
		const enum qplink_reason reason = qplink_last_reason();

		count("failed");
		count(qplink_reason_name(reason));
		script_settle(conn, reason);
		conn_close(conn);
	}
}

static void advance(struct bulk *bulk)
{
	while (bulk->unstarted && bulk->under_way < bulk->window) {
		struct conn *conn = conn_new();

		conn->script = &bulk->script;
		bulk->resolve.user = conn;
		bulk->unstarted--;
		if (qplink_resolve_start(context, bulk->host, &bulk->resolve, &conn->handle)) {
			add_one(bulk->outcomes, qplink_reason_name(qplink_last_reason()));
			conn_release(conn);
		} else {
			bulk->under_way++;
		}
	}
	if (!bulk->under_way)
		line_print(bulk->line);
}

static void settled(struct script *script, enum qplink_reason reason)
{
	struct bulk *bulk = (struct bulk *)script;

	add_one(bulk->outcomes, reason ? qplink_reason_name(reason) : "ready");
	bulk->under_way--;
	advance(bulk);
}

/* Ends with a "bulk" line, which counts the outcomes by name. */
COMMAND(connect_many)
{
	struct bulk *bulk = allocate(sizeof(*bulk));

	LL_PREPEND(bulks, bulk);
	arg_script(call, &bulk->script);
	arg_resolve_options(call, &bulk->resolve);
	bulk->args = json_object_get(call->args);
	bulk->script.service = arg_text(call, "service", "");
	bulk->script.settled = settled;
	bulk->host = arg_text(call, "host", NULL);
	bulk->unstarted = arg_number(call, "count", 1);
	bulk->window = arg_number(call, "window", bulk->unstarted);
	bulk->outcomes = json_object_new_object();
	bulk->line = line_new("bulk");
	json_object_object_add(bulk->line, "outcomes", bulk->outcomes);
	advance(bulk);
	return 0;
}
