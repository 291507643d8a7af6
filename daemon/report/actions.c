// SPDX-License-Identifier: BSD-2-Clause
/* Carries out an administrator's commands, and logs who gave them. */
#include "daemon/report/actions.h"

#include "daemon/report/describe.h"
#include "daemon/report/selection.h"
#include "daemon/report/visibility.h"

static int check_operator(struct client *client, struct fault *fault)
{
	if (client_may_operate(client))
		return 0;
	return fault_set(
		fault, QPLINK_REASON_DENIED,
		"only root, qplinkd's user and security.operator_group may do that, and only in qplinkd's network namespace");
}

int answer_end(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct client *client = row->client;
	struct selection selection;
	struct endpoint *endpoint = selection_read(&selection, row, query, fault) ?
					    NULL :
					    selection_find(&selection, row, fault);
	struct fault cause;

	if (!endpoint)
		return -reason_errno(fault->reason);
	if ((endpoint->client->uid != client->uid ||
	     endpoint->client->netns_cookie != client->netns_cookie) &&
	    check_operator(client, fault))
		return -reason_errno(fault->reason);
	describe_holder(row, endpoint->client, endpoint->service);
	describe_connection(row, endpoint);
	row_send(row);
	fault_set(&cause, QPLINK_REASON_ADMIN_CLOSED, "uid %u ended it with `qplink end`",
		  client->uid);
	engine_close(endpoint->holder.conn, cause.reason, cause.text, (struct bytes){ 0 });
	return 0;
}

static int set_draining(struct row *row, bool is_draining, struct fault *fault)
{
	struct conn_manager *manager = row->report->manager;
	const int error = check_operator(row->client, fault);

	if (error)
		return error;
	manager->is_draining = is_draining;
	snprintf(manager->drain_reason, sizeof(manager->drain_reason), "%s",
		 is_draining ? row->argument : "");
	log_info("uid %u has %s this host to new connections%s%s", row->client->uid,
		 is_draining ? "closed" : "opened", manager->drain_reason[0] ? ": " : "",
		 manager->drain_reason);
	row_flag(row, "draining", is_draining);
	row_number(row, "connections", manager->engine.states[HS_READY]);
	row_number(row, "handshakes", count_handshakes(manager->engine.states));
	row_send(row);
	return 0;
}

int answer_drain(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	return set_draining(row, true, fault);
}

int answer_resume(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	return set_draining(row, false, fault);
}
