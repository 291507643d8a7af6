// SPDX-License-Identifier: BSD-2-Clause
/* Lists the listeners and connections that a client may see. */
#include "daemon/report/listing.h"

#include <stdlib.h>

#include "daemon/conn/service.h"
#include "daemon/report/describe.h"
#include "daemon/report/detail.h"
#include "daemon/report/selection.h"
#include "daemon/report/visibility.h"

/* A client may have this many waiting, which is more than fit in one packet. */
#define ASKERS_PER_CLIENT 4096

struct list_asker {
	struct client *client;
	uint64_t handle;
	struct report *report;
	struct qp_states_wait wait;
	struct selection selection; /* with no QP, everything is listed */
	struct list_asker *prev, *next;
};

static void send_listener(struct row *row, const struct listener *listener)
{
	describe_holder(row, listener->client, listener->options.service);
	row_text(row, "state", "listening");
	if (listener->options.device[0])
		row_text(row, "device", listener->options.device);
	row_number(row, "age_ms", age_ms(row->report, listener->started_at));
	row_send(row);
}

static void describe_endpoint(struct row *row, const struct endpoint *endpoint)
{
	const uint32_t qpn = endpoint->holder.conn->offer.qpn;
	const char *qp_state =
		endpoint->port && qpn ?
			qp_state_name(qp_states_find(&row->report->manager->qp_states,
						     endpoint->port->device->name, qpn)) :
			NULL;

	describe_holder(row, endpoint->client, endpoint->service);
	row_text(row, "state", hs_state_name(endpoint->holder.conn->hs.state));
	if (qp_state)
		row_text(row, "qp_state", qp_state);
	describe_connection(row, endpoint);
	row_number(row, "age_ms", age_ms(row->report, endpoint->started_at));
}

static void send_rows(struct row *row)
{
	const struct endpoint *endpoint, *next_endpoint;
	const struct listener *listener, *next_listener;
	const struct client *client;

	DL_FOREACH(row->report->manager->clients->all, client) {
		if (!client_may_see(row->client, client->uid))
			continue;
		HASH_ITER(by_handle, client->listeners, listener, next_listener)
			send_listener(row, listener);
		HASH_ITER(by_handle, client->endpoints, endpoint, next_endpoint) {
			describe_endpoint(row, endpoint);
			row_send(row);
		}
	}
}

static int send_selected(struct row *row, const struct selection *selection, struct fault *fault)
{
	const struct endpoint *endpoint = selection_find(selection, row, fault);

	if (!endpoint)
		return -reason_errno(fault->reason);
	describe_endpoint(row, endpoint);
	describe_in_detail(row, endpoint);
	row_send(row);
	return 0;
}

static void asker_free(struct report *report, struct list_asker *asker)
{
	qp_states_cancel(&report->manager->qp_states, &asker->wait);
	asker->client->lists_asked--;
	DL_DELETE(report->list_askers, asker);
	free(asker);
}

static void answer(struct qp_states_wait *wait, const struct qp_states *states)
{
	struct list_asker *asker = container_of(wait, struct list_asker, wait);
	struct fault fault;
	int error = row_check_room(asker->client, &fault);
	struct row row;

	row_init(&row, asker->report, asker->client, asker->handle);
	if (!error && asker->selection.qpn)
		error = send_selected(&row, &asker->selection, &fault);
	else if (!error)
		send_rows(&row);
	if (error)
		client_send_fault(asker->client, asker->handle, &fault);
	else
		row_send_end(&row);
	asker_free(asker->report, asker);
}

/* The answer waits for the QPs' states, which a worker reads. */
static int answer_later(const struct row *row, const struct selection *selection,
			struct fault *fault)
{
	struct report *report = row->report;
	struct list_asker *asker;

	if (row->client->lists_asked >= ASKERS_PER_CLIENT)
		return fault_set(fault, QPLINK_REASON_BUSY,
				 "%d lists are being made for this process already",
				 ASKERS_PER_CLIENT);
	asker = malloc(sizeof(*asker));
	if (!asker)
		return fault_no_memory(fault);
	row->client->lists_asked++;
	*asker = (struct list_asker){ row->client, row->handle, report, { answer }, *selection };
	DL_APPEND(report->list_askers, asker);
	qp_states_ask(&report->manager->qp_states, report->manager->loop->workers, &asker->wait);
	return TOPIC_CONTINUES;
}

int answer_list(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	return answer_later(row, &(struct selection){ 0 }, fault);
}

int answer_show(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct selection selection;

	return selection_read(&selection, row, query, fault) ?:
							       answer_later(row, &selection, fault);
}

void listing_close(struct report *report, const struct client *client, const uint64_t *handle)
{
	struct list_asker *asker, *next;

	if (!client->lists_asked)
		return;
	DL_FOREACH_SAFE(report->list_askers, asker, next)
		if (asker->client == client && (!handle || asker->handle == *handle))
			asker_free(report, asker);
}
