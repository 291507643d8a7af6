// SPDX-License-Identifier: BSD-2-Clause
/* Hands what happens to the metrics, the list of failures and the watchers. */
#include "daemon/report/report.h"

#include <stdlib.h>

#include "daemon/conn/explain.h"
#include "daemon/report/describe.h"
#include "daemon/report/state.h"
#include "daemon/report/watch.h"

struct report *report_new(void)
{
	return calloc(1, sizeof(struct report));
}

void report_free(struct report *report)
{
	if (report)
		failures_free(report);
	free(report);
}

static void keep_failure(struct daemon *daemon, const struct refusal *refusal,
			 const struct fault *fault, enum log_level level, const char *event)
{
	struct failure_facts facts;
	struct row row;

	failure_facts_init(&facts, refusal, fault);
	metrics_count_failure(&daemon->report->metrics, fault->reason);
	failures_add(daemon, &facts, level);
	if (event && watch_begin(daemon, &row, event)) {
		failure_describe(&row, &facts);
		watch_send(daemon, &row, facts.uid);
	}
}

void report_refusal(struct daemon *daemon, const struct refusal *refusal, const struct fault *fault)
{
	keep_failure(daemon, refusal, fault, LEVEL_INFO, "failed");
}

void report_listener(const struct client *client, const char *service, const char *event)
{
	struct row row;

	if (!watch_begin(client->daemon, &row, event))
		return;
	describe_holder(&row, client, service);
	watch_send(client->daemon, &row, client->uid);
}

void report_device(struct daemon *daemon, const struct device *device, enum device_change change)
{
	static const char *const events[] = {
		[DEVICE_ADDED] = "device_added",
		[DEVICE_CHANGED] = "device_changed",
		[DEVICE_REMOVED] = "device_removed",
	};
	struct row row;

	if (!watch_begin(daemon, &row, events[change]))
		return;
	row_text(&row, "device", device->name);
	watch_send_to_all(daemon, &row);
}

/* Begins a watcher's row about an endpoint. False if nobody watches. */
static bool begin_row(struct row *row, const struct endpoint *endpoint, const char *event)
{
	if (!watch_begin(endpoint->client->daemon, row, event))
		return false;
	describe_holder(row, endpoint->client, endpoint->service);
	describe_connection(row, endpoint);
	return true;
}

void report_began(const struct endpoint *endpoint)
{
	struct daemon *daemon = endpoint->client->daemon;
	struct row row;

	daemon->report->metrics.begun[endpoint->is_caller]++;
	if (begin_row(&row, endpoint, endpoint->is_caller ? "connecting" : "request"))
		watch_send(daemon, &row, endpoint->client->uid);
}

void report_advanced(struct conn *conn, enum hs_state before)
{
	const struct endpoint *endpoint = conn->user;
	struct daemon *daemon = daemon_of(conn->link->peer);
	usec_t now;

	if (!endpoint)
		return;
	now = daemon_now(daemon);
	histogram_add(&daemon->report->metrics.stages[before], now - endpoint->attempt->stage_at);
	endpoint->attempt->stage_at = now;
}

void report_ready(const struct endpoint *endpoint)
{
	struct daemon *daemon = endpoint->client->daemon;
	const usec_t took = daemon_now(daemon) - endpoint->started_at;
	struct row row;

	histogram_add(&daemon->report->metrics.whole[endpoint->is_caller], took);
	if (!begin_row(&row, endpoint, "connected"))
		return;
	row_number(&row, "handshake_us", took);
	watch_send(daemon, &row, endpoint->client->uid);
}

void report_ended(const struct endpoint *endpoint, const struct ending *ending,
		  const struct fault *fault)
{
	struct daemon *daemon = endpoint->client->daemon;
	const struct refusal refusal = { hs_state_name(ending->stage), endpoint->client,
					 endpoint->service, &endpoint->peer };
	const bool in_order = ending->reason == QPLINK_REASON_CLOSED ||
			      ending->reason == QPLINK_REASON_PEER_CLOSED;
	struct row row;

	if (in_order)
		log_debug("process %u: %s", endpoint->client->process.pid, fault->text);
	else
		keep_failure(daemon, &refusal, fault,
			     ending_is_routine(ending) ? LEVEL_DEBUG : LEVEL_INFO, NULL);
	if (!begin_row(&row, endpoint, ending->stage == HS_READY ? "disconnected" : "failed"))
		return;
	row_text(&row, "stage", refusal.stage);
	row_text(&row, "reason", reason_name(fault->reason));
	row_text(&row, "message", fault->text);
	watch_send(daemon, &row, endpoint->client->uid);
}
