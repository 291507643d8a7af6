// SPDX-License-Identifier: BSD-2-Clause
/* Hands what happens to the metrics, the list of failures and the watchers. */
#include "daemon/report/report.h"

#include <assert.h>

#include "daemon/conn/explain.h"
#include "daemon/conn/service.h"
#include "daemon/report/describe.h"
#include "daemon/report/failures.h"
#include "daemon/report/series.h"
#include "daemon/report/watch.h"

static struct report *report_of(struct conn_observer *observer)
{
	return container_of(observer, struct report, observer);
}

/* Counts, keeps and logs a failure. Unless @event is NULL, the watchers are told too. */
static void keep_failure(struct report *report, const struct refusal *refusal,
			 const struct fault *fault, enum log_level level, const char *event)
{
	struct series *series =
		series_get(report, refusal->device, refusal->transport, refusal->service);
	struct failure_facts facts;
	struct row row;

	failure_facts_init(&facts, refusal, fault);
	count_failure(report->metrics.failures, fault->reason);
	if (series)
		count_failure(series->failures, fault->reason);
	failures_add(report, &facts, level);
	if (event && watch_begin(report, &row, event)) {
		failure_describe(&row, &facts);
		watch_send(report, &row, facts.uid);
	}
}

static void on_refused(struct conn_observer *observer, const struct refusal *refusal,
		       const struct fault *fault)
{
	keep_failure(report_of(observer), refusal, fault, LEVEL_INFO, "failed");
}

static void announce_listener(struct report *report, const struct listener *listener,
			      const char *event)
{
	struct row row;

	if (!watch_begin(report, &row, event))
		return;
	describe_holder(&row, listener->client, listener->options.service);
	watch_send(report, &row, listener->client->uid);
}

static void on_listener_opened(struct conn_observer *observer, const struct listener *listener)
{
	series_note_use(report_of(observer), listener->options.service, listener->client->uid);
	announce_listener(report_of(observer), listener, "listening");
}

static void on_listener_closed(struct conn_observer *observer, const struct listener *listener)
{
	announce_listener(report_of(observer), listener, "listener_closed");
}

void report_device(struct report *report, const struct device *device, enum device_change change)
{
	static const char *const events[] = {
		[DEVICE_ADDED] = "device_added",
		[DEVICE_CHANGED] = "device_changed",
		[DEVICE_REMOVED] = "device_removed",
		[DEVICE_FAILED_OVER] = "device_failover",
	};
	struct row row;

	if (!watch_begin(report, &row, events[change]))
		return;
	row_text(&row, "device", device->name);
	watch_send_to_all(report, &row);
}

/* Begins a watcher's row about an endpoint. False if nobody watches. */
static bool begin_row(struct report *report, struct row *row, const struct endpoint *endpoint,
		      const char *event)
{
	if (!watch_begin(report, row, event))
		return false;
	describe_holder(row, endpoint->client, endpoint->service);
	describe_connection(row, endpoint);
	return true;
}

static void on_began(struct conn_observer *observer, const struct endpoint *endpoint)
{
	struct report *report = report_of(observer);
	struct row row;

	report->metrics.begun[endpoint->is_caller]++;
	if (endpoint->is_caller)
		series_note_use(report, endpoint->service, endpoint->client->uid);
	if (begin_row(report, &row, endpoint, endpoint->is_caller ? "connecting" : "request"))
		watch_send(report, &row, endpoint->client->uid);
}

static void on_stage_done(struct conn_observer *observer, enum hs_state stage, usec_t duration)
{
	histogram_add(&report_of(observer)->metrics.stages[stage], duration);
}

static void on_ready(struct conn_observer *observer, const struct endpoint *endpoint)
{
	struct report *report = report_of(observer);
	const usec_t took = report_now(report) - endpoint->started_at;
	struct series *series = series_of_endpoint(report, endpoint);
	struct row row;

	histogram_add(&report->metrics.whole[endpoint->is_caller], took);
	if (series)
		histogram_add(&series->handshakes, took);
	if (!begin_row(report, &row, endpoint, "connected"))
		return;
	row_number(&row, "handshake_us", took);
	watch_send(report, &row, endpoint->client->uid);
}

static void on_path_changed(struct conn_observer *observer, const struct endpoint *endpoint)
{
	const bool is_dead = endpoint_path_state(endpoint) == QPLINK_PATH_DEAD;
	struct row row;

	if (begin_row(report_of(observer), &row, endpoint, is_dead ? "path_down" : "path_up"))
		watch_send(report_of(observer), &row, endpoint->client->uid);
}

static void on_ended(struct conn_observer *observer, const struct endpoint *endpoint,
		     const struct ending *ending, const struct fault *fault)
{
	struct report *report = report_of(observer);
	const struct refusal refusal = { hs_state_name(ending->stage),
					 endpoint->client,
					 endpoint->service,
					 &endpoint->peer,
					 endpoint->transport->id,
					 endpoint_scope(endpoint).device,
					 ending->data };
	const bool in_order = ending->reason == QPLINK_REASON_CLOSED ||
			      ending->reason == QPLINK_REASON_PEER_CLOSED ||
			      ending->reason == QPLINK_REASON_CROSSED;
	struct row row;

	if (in_order)
		log_debug("process %u: %s", endpoint->client->process.pid, fault->text);
	else
		keep_failure(report, &refusal, fault,
			     ending_is_routine(ending) ? LEVEL_DEBUG : LEVEL_INFO, NULL);
	if (!begin_row(report, &row, endpoint,
		       ending->stage == HS_READY ? "disconnected" : "failed"))
		return;
	row_text(&row, "stage", refusal.stage);
	row_text(&row, "reason", reason_name(fault->reason));
	row_text(&row, "message", fault->text);
	watch_send(report, &row, endpoint->client->uid);
}

void report_init(struct report *report, struct conn_manager *manager, struct native *native,
		 const struct ucm *ucm)
{
	*report = (struct report){
		.observer = {
			.refused = on_refused,
			.listener_opened = on_listener_opened,
			.listener_closed = on_listener_closed,
			.began = on_began,
			.stage_done = on_stage_done,
			.ready = on_ready,
			.path_changed = on_path_changed,
			.ended = on_ended,
		},
		.manager = manager,
		.native = native,
		.ucm = ucm,
	};
}

void report_destroy(struct report *report)
{
	assert(!report->watchers && !report->checkups && !report->list_askers);
	failures_free(report);
	series_destroy(&report->metrics);
}
