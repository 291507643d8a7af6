// SPDX-License-Identifier: BSD-2-Clause
/* The daemon's numbers, in the shape of Prometheus metrics. */
#include "daemon/report/metrics.h"

#include <sys/param.h>

#include "daemon/report/figures.h"
#include "daemon/report/report.h"
#include "daemon/report/series.h"

static const usec_t bounds[HISTOGRAM_BOUNDS] = {
	50,    100,    250,    500,    1000,	2500,	 5000,	  10000,    25000,
	50000, 100000, 250000, 500000, 1000000, 2500000, 5000000, 10000000,
};

static const char *const roles[] = { "acceptor", "caller" };

void histogram_add(struct histogram *histogram, usec_t duration)
{
	size_t i = 0;

	while (i < HISTOGRAM_BOUNDS && duration > bounds[i])
		i++;
	histogram->counts[i]++;
	histogram->sum += duration;
}

void count_failure(uint64_t counts[REASON_COUNT + 1], enum qplink_reason reason)
{
	counts[MIN((unsigned int)reason, REASON_COUNT)]++;
}

/* A family, whose samples differ in at most one label besides those of their series. */
struct family {
	struct row *row;
	const char *name;
	const char *suffix;
	const char *label;
	const struct series_key *series; /* may be NULL */
};

static void add_name(const struct family *family, const char *suffix)
{
	char name[96];

	snprintf(name, sizeof(name), "qplink_%s%s", family->name, suffix);
	row_text(family->row, "metric", name);
}

static struct family open_family(struct row *row, const char *type, const char *name,
				 const char *label, const char *help)
{
	const struct family family = { row, name, strcmp(type, "counter") ? "" : "_total", label };

	add_name(&family, family.suffix);
	row_text(row, "type", type);
	row_text(row, "help", help);
	row_send(row);
	return family;
}

static void begin_sample(const struct family *family, const char *suffix, const char *labelled)
{
	add_name(family, suffix);
	if (family->series) {
		row_text(family->row, "device", family->series->device);
		row_text(family->row, "transport",
			 family->series->transport ? transport_name(family->series->transport) :
						     "");
		row_text(family->row, "service", family->series->service);
	}
	if (family->label)
		row_text(family->row, family->label, labelled);
}

static void end_sample(const struct family *family, const char *key, uint64_t value)
{
	row_number(family->row, key, value);
	row_send(family->row);
}

static void send_sample(const struct family *family, const char *labelled, uint64_t value)
{
	begin_sample(family, family->suffix, labelled);
	end_sample(family, "value", value);
}

static void send_histogram(const struct family *family, const char *labelled,
			   const struct histogram *histogram)
{
	uint64_t count = 0;

	for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++) {
		char bound[16] = "+Inf";

		if (i < HISTOGRAM_BOUNDS)
			snprintf(bound, sizeof(bound), "%g", (double)bounds[i] / SECOND);
		count += histogram->counts[i];
		begin_sample(family, "_bucket", labelled);
		row_text(family->row, "le", bound);
		end_sample(family, "value", count);
	}
	begin_sample(family, "_sum", labelled);
	end_sample(family, "value_us", histogram->sum);
	begin_sample(family, "_count", labelled);
	end_sample(family, "value", count);
}

static void send_figure(struct row *row, const struct figure *figure)
{
	const struct family family = open_family(row, figure->kind == GAUGE ? "gauge" : "counter",
						 figure->key, NULL, figure->help);

	send_sample(&family, NULL, figure->value);
}

static void send_daemon(struct row *row, struct report *report)
{
	struct family family = open_family(row, "gauge", "build_info", "version",
					   "Always 1; the label is the daemon's release.");

	send_sample(&family, PACKAGE_VERSION, 1);
	family =
		open_family(row, "gauge", "uptime_seconds", NULL, "Time since the daemon started.");
	begin_sample(&family, "", NULL);
	end_sample(&family, "value_us", report_now(report) - report->manager->started_at);
	figures_each(row, send_figure);
}

static void send_handshakes(struct row *row, const struct metrics *metrics)
{
	struct family family = open_family(row, "counter", "handshakes_begun", "role",
					   "Requests sent, and requests taken for a listener.");

	for (size_t role = 0; role < 2; role++)
		send_sample(&family, roles[role], metrics->begun[role]);
	family = open_family(row, "histogram", "handshake_seconds", "role",
			     "Time from the request until the connection is ready.");
	for (size_t role = 0; role < 2; role++)
		send_histogram(&family, roles[role], &metrics->whole[role]);
	family = open_family(row, "histogram", "handshake_stage_seconds", "stage",
			     "Time in each stage of a handshake, for those that got past it.");
	for (enum hs_state stage = HS_REQUESTING; stage < HS_READY; stage++)
		send_histogram(&family, hs_state_name(stage), &metrics->stages[stage]);
}

static void send_failure_counts(struct row *row, const struct metrics *metrics)
{
	const struct family family =
		open_family(row, "counter", "failures", "reason",
			    "Refusals, failed handshakes and connections that were lost.");

	/* The reasons before this one are orderly ends. */
	for (unsigned int reason = QPLINK_REASON_PEER_DIED; reason <= REASON_COUNT; reason++)
		send_sample(&family, reason_name(reason), metrics->failures[reason]);
}

static void send_series(struct row *row)
{
	struct series *all = series_snapshot(row->report, row->client), *series, *next;
	struct family family = open_family(row, "gauge", "service_connections", NULL,
					   "Connections that are ready.");

	HASH_ITER(by_key, all, series, next) {
		family.series = &series->key;
		send_sample(&family, NULL, series->connections);
	}
	family = open_family(row, "histogram", "service_handshake_seconds", NULL,
			     "Time from the request until the connection is ready.");
	HASH_ITER(by_key, all, series, next) {
		family.series = &series->key;
		send_histogram(&family, NULL, &series->handshakes);
	}
	family = open_family(row, "counter", "service_failures", "reason",
			     "Refusals, failed handshakes and connections that were lost.");
	HASH_ITER(by_key, all, series, next) {
		family.series = &series->key;
		for (unsigned int reason = 0; reason <= REASON_COUNT; reason++)
			if (series->failures[reason])
				send_sample(&family, reason_name(reason), series->failures[reason]);
	}
	series_free(all);
}

static uint64_t count_active_ports(const struct report *report, const struct device *device)
{
	uint64_t count = 0;

	for (uint8_t i = 0; i < device->port_count; i++)
		count += port_is_usable(&device->ports[i]);
	return count;
}

/* A dead path that nothing uses is only a candidate that lost. */
static uint64_t count_dead_paths(const struct report *report, const struct device *device)
{
	const struct peer_path *path;
	const struct peer *peer;
	uint64_t count = 0;

	DL_FOREACH(report->manager->engine.peers, peer) {
		DL_FOREACH(peer->paths, path) {
			const struct port *port = devices_port(report->manager->transports->devices,
							       path->ends.local_port);

			count += path->users && path->trial.state == QPLINK_PATH_DEAD && port &&
				 port->device == device;
		}
	}
	return count;
}

static void send_per_device(struct row *row, const char *name, const char *help,
			    uint64_t (*count)(const struct report *report,
					      const struct device *device))
{
	const struct family family = open_family(row, "gauge", name, "device", help);

	for (const struct device *device = devices_first(row->report->manager->transports->devices);
	     device; device = device->next)
		send_sample(&family, device->name, count(row->report, device));
}

int answer_metrics(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct report *report = row->report;

	send_daemon(row, report);
	send_handshakes(row, &report->metrics);
	send_failure_counts(row, &report->metrics);
	send_series(row);
	send_per_device(row, "device_active_ports", "Ports that are active.", count_active_ports);
	send_per_device(row, "device_dead_paths",
			"Paths that have connections, and do not carry packets.", count_dead_paths);
	return 0;
}
