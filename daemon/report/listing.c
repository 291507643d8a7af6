// SPDX-License-Identifier: BSD-2-Clause
/* Lists the listeners and connections that a client may see. */
#include "daemon/report/listing.h"

#include <stdlib.h>

#include "daemon/conn/service.h"
#include "daemon/report/describe.h"
#include "daemon/report/report.h"
#include "daemon/report/visibility.h"

/* A client may have this many waiting, which is more than fit in one packet. */
#define ASKERS_PER_CLIENT 4096

struct asker {
	struct client *client;
	uint64_t handle;
	uint64_t reading; /* the one that it waits for */
	struct asker *prev, *next;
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

static void send_endpoint(struct row *row, const struct endpoint *endpoint)
{
	const struct listing *listing = &row->report->listing;
	const uint32_t qpn = endpoint->holder.conn->offer.qpn;
	const char *qp_state =
		endpoint->port && qpn ?
			qp_states_find(&listing->states, endpoint->port->device->name, qpn) :
			NULL;

	describe_holder(row, endpoint->client, endpoint->service);
	row_text(row, "state", hs_state_name(endpoint->holder.conn->hs.state));
	if (qp_state)
		row_text(row, "qp_state", qp_state);
	describe_connection(row, endpoint);
	row_number(row, "age_ms", age_ms(row->report, endpoint->started_at));
	row_send(row);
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
		HASH_ITER(by_handle, client->endpoints, endpoint, next_endpoint)
			send_endpoint(row, endpoint);
	}
}

static void asker_free(struct report *report, struct asker *asker)
{
	asker->client->lists_asked--;
	DL_DELETE(report->listing.askers, asker);
	free(asker);
}

static void answer(struct report *report, const struct asker *asker)
{
	struct fault fault;
	struct row row;

	if (row_check_room(asker->client, &fault)) {
		client_send_fault(asker->client, asker->handle, &fault);
		return;
	}
	row_init(&row, report, asker->client, asker->handle);
	send_rows(&row);
	row_send_end(&row);
}

static void read_states(struct job *job)
{
	qp_states_read(&container_of(job, struct listing, job)->states);
}

static void begin_reading(struct report *report);

static void on_read(struct job *job)
{
	struct report *report = container_of(job, struct report, listing.job);
	struct listing *listing = &report->listing;
	struct asker *asker, *next;

	DL_FOREACH_SAFE(listing->askers, asker, next) {
		if (asker->reading != listing->readings)
			continue;
		answer(report, asker);
		asker_free(report, asker);
	}
	qp_states_clear(&listing->states);
	listing->is_reading = false;
	if (listing->askers)
		begin_reading(report);
}

static void begin_reading(struct report *report)
{
	struct listing *listing = &report->listing;

	listing->readings++;
	listing->is_reading = true;
	listing->job = (struct job){ read_states, on_read, LANE_QP_STATES };
	workers_submit(report->manager->loop->workers, &listing->job);
}

int answer_list(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct report *report = row->report;
	struct asker *asker;

	if (row->client->lists_asked >= ASKERS_PER_CLIENT)
		return fault_set(fault, QPLINK_REASON_BUSY,
				 "%d lists are being made for this process already",
				 ASKERS_PER_CLIENT);
	asker = malloc(sizeof(*asker));
	if (!asker)
		return fault_no_memory(fault);
	row->client->lists_asked++;
	*asker = (struct asker){ row->client, row->handle, report->listing.readings + 1 };
	DL_APPEND(report->listing.askers, asker);
	if (!report->listing.is_reading)
		begin_reading(report);
	return TOPIC_CONTINUES;
}

void listing_close(struct report *report, const struct client *client, const uint64_t *handle)
{
	struct asker *asker, *next;

	if (!client->lists_asked)
		return;
	DL_FOREACH_SAFE(report->listing.askers, asker, next)
		if (asker->client == client && (!handle || asker->handle == *handle))
			asker_free(report, asker);
}
