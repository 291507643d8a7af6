// SPDX-License-Identifier: BSD-2-Clause
/*
 * Connects, and their repeats while nothing listens.
 *
 * Programs such as perftest meet, and then one listens while the other connects. With the kernel
 * the listener wins that race, since binding is instant and resolving slow. Here it is the other
 * way round, so a caller gives the listener a moment.
 */
#include "lib/rdmacm/call.h"

#include <stdio.h>

#include "lib/rdmacm/translate.h"

static const int pauses_ms[] = { 20, 100, 400 };

struct call {
	struct proposal proposal;
	size_t repeats;
	bool between_tries;
	struct qplink_conn *next; /* until it is resolved, the id keeps the one that failed */
};

static int dial(struct id *id)
{
	struct proposal *proposal = &id->call->proposal;
	char service[sizeof("65535")];
	int error;

	snprintf(service, sizeof(service), "%u", ntohs(rdma_get_dst_port(&id->cm)));
	proposal->options.data = proposal->data;
	error = qplink_set_manual(id->conn, proposal->qp_type, proposal->qpn);
	if (!error)
		error = qplink_set_ece(id->conn, &id->ece);
	if (!error)
		error = qplink_connect_start(id->conn, service, &proposal->options);
	return warn_if_failed(error);
}

bool call_end(struct id *id)
{
	const bool between_tries = id->call && id->call->between_tries;

	if (between_tries) {
		alarm_cancel(id);
		qplink_conn_close(id->call->next);
	}
	free(id->call);
	id->call = NULL;
	return between_tries;
}

int call_start(struct id *id, const struct proposal *proposal)
{
	int error;

	id->call = malloc(sizeof(*id->call));
	if (!id->call)
		return -ENOMEM;
	*id->call = (struct call){ .proposal = *proposal };
	error = dial(id);
	if (error)
		call_end(id);
	return error;
}

/* The QP is in INIT already, so the path has to stay on its port. */
static void resolve_again(struct id *id)
{
	const struct qplink_resolve_options options = {
		.size = sizeof(options),
		.user = id_user(id),
		.source = id->source[0] ? id->source : NULL,
		.device = id->device,
		.port_num = id->cm.port_num,
	};
	const struct qplink_info info = info_of(id->conn);

	if (qplink_resolve_start(process_context(), info.peer, &options, &id->call->next))
		translate_end(id, QPLINK_REASON_NO_SERVICE);
}

bool call_repeat(struct id *id)
{
	struct call *call = id->call;

	if (!call || call->repeats == sizeof(pauses_ms) / sizeof(*pauses_ms))
		return false;
	call->between_tries = true;
	alarm_set(id, pauses_ms[call->repeats++], resolve_again);
	return true;
}

bool call_take_event(struct id *id, const struct qplink_event *event)
{
	struct call *call = id->call;

	if (!call || !call->next || event->conn != call->next)
		return false;
	qplink_conn_close(id->conn);
	id->conn = call->next;
	call->next = NULL;
	call->between_tries = false;
	if (event->type != QPLINK_EVENT_RESOLVED)
		return false;
	if (dial(id))
		translate_end(id, qplink_last_reason());
	return true;
}
