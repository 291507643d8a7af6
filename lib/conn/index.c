// SPDX-License-Identifier: BSD-2-Clause
/* Finds connections by QP and by key, and decides between two calls that cross. */
#include "lib/conn/index.h"

#include <inttypes.h>

#include "lib/conn/group.h"
#include "proto/ipc/label.h"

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
	if (conn && strcmp(conn->path.route.device, device) != 0)
		conn = NULL;
	/* Data may have overtaken the READY of a QP that joins one of the application's groups. */
	if (conn && conn->driver && conn->whole && !conn->whole->driver)
		group_show_joiner(conn);
	if (conn && conn_is_hidden(conn))
		conn = NULL;
	context_leave(context, 0);
	return conn;
}

/* Gives @conn the key of @holder, which may be NULL, if the verdict allows that. */
static int settle_key(struct qplink_conn *conn, struct qplink_conn *holder,
		      enum key_verdict verdict, struct fault *fault)
{
	struct qplink_context *context = conn->handle.context;

	if (holder && verdict == KEY_STAYS)
		return fault_set(fault, QPLINK_REASON_CROSSED,
				 "there is a connection with the key %#" PRIx64
				 " already; use that one",
				 conn->label.key);
	if (holder)
		index_release_key(holder);
	if (!table_add(context->by_key, by_key, label.key, conn))
		return fault_no_memory(fault);
	/* This comes last, since it may give @conn its turn with a listener, and so end it. */
	if (holder && verdict == KEY_GIVEN_UP)
		conn_fail(holder, QPLINK_REASON_CROSSED, "another call has taken its place");
	return 0;
}

int index_claim_key(struct qplink_conn *conn, struct fault *fault)
{
	struct qplink_context *context = conn->handle.context;
	enum key_verdict verdict = KEY_STAYS;
	struct qplink_conn *holder;

	if (!conn->label.key || conn->whole)
		return 0;
	holder = table_find(context->by_key, by_key, &conn->label.key);
	if (holder && conn->incoming)
		verdict = key_contest(&conn->label,
				      (struct key_holder){ holder->label.caller, holder->incoming,
							   conn_state_was_ready(holder->state) });
	return settle_key(conn, holder, verdict, fault);
}

int index_confirm_key(struct qplink_conn *conn, struct fault *fault)
{
	struct qplink_conn *holder;

	if (!conn->label.key || conn->whole || conn->by_key.tbl)
		return 0;
	holder = table_find(conn->handle.context->by_key, by_key, &conn->label.key);
	/* If the context has called itself, the holder is this connection's other end. */
	if (holder && holder->incoming && holder->label.caller == conn->label.caller)
		return 0;
	return settle_key(conn, holder, key_reclaim(holder && conn_state_was_ready(holder->state)),
			  fault);
}

void index_release_key(struct qplink_conn *conn)
{
	table_remove(conn->handle.context->by_key, by_key, conn);
}
