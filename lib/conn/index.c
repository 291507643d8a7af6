// SPDX-License-Identifier: BSD-2-Clause
/* Finds connections by QP and by key, and decides between two calls that cross. */
#include "lib/conn/index.h"

#include <inttypes.h>

static struct qp_place place_of(const char *device, uint32_t qpn)
{
	return (struct qp_place){ table_hash(device, strlen(device)), qpn };
}

void index_add_qp(struct qplink_conn *conn)
{
	conn->qp_place = place_of(conn->path.route.device, conn->qpn);
	if (!conn->handle.closed)
		(void)table_add(conn->handle.context->by_qp, by_qp, qp_place, conn);
}

void index_remove_qp(struct qplink_conn *conn)
{
	table_remove(conn->handle.context->by_qp, by_qp, conn);
}

struct qplink_conn *qplink_find_conn(struct qplink_context *context, const char *device,
				     uint32_t qpn)
{
	struct qplink_conn *conn;
	struct qp_place place;

	if (device ? context_enter(context) : fail_null("the device's name"))
		return NULL;
	place = place_of(device, qpn);
	conn = table_find(context->by_qp, by_qp, &place);
	if (conn && (conn->driver || strcmp(conn->path.route.device, device) != 0))
		conn = NULL;
	context_leave(context, 0);
	return conn;
}

/*
 * Both ends compare the same two numbers, so exactly one refuses. The loser's call is left alone
 * here, and ends when that refusal comes.
 */
static bool wins_against(const struct qplink_conn *request, const struct qplink_conn *holder)
{
	return request->incoming && !holder->incoming && !conn_state_was_ready(holder->state) &&
	       request->label.caller <= holder->label.caller;
}

/* A context makes one call with a key at a time, so its second request says that its first has
 * ended. */
static bool was_given_up(const struct qplink_conn *holder, const struct qplink_conn *request)
{
	return holder->incoming && request->incoming && !conn_state_was_ready(holder->state) &&
	       holder->label.caller == request->label.caller;
}

int index_claim_key(struct qplink_conn *conn, struct fault *fault)
{
	struct qplink_context *context = conn->handle.context;
	struct qplink_conn *holder;

	if (!conn->label.key)
		return 0;
	holder = table_find(context->by_key, by_key, &conn->label.key);
	if (holder && was_given_up(holder, conn)) {
		conn_fail(holder, QPLINK_REASON_CROSSED, "its caller has called again");
		holder = NULL;
	}
	if (holder && !wins_against(conn, holder))
		return fault_set(fault, QPLINK_REASON_CROSSED,
				 "there is a connection with the key %#" PRIx64
				 " already; use that one",
				 conn->label.key);
	if (holder)
		index_release_key(holder);
	return table_add(context->by_key, by_key, label.key, conn) ? 0 : fault_no_memory(fault);
}

void index_release_key(struct qplink_conn *conn)
{
	table_remove(conn->handle.context->by_key, by_key, conn);
}
