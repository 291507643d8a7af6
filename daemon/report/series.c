// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the metrics that have labels for the device, the transport and the service. */
#include "daemon/report/series.h"

#include <stdlib.h>

#include "daemon/conn/service_name.h"
#include "daemon/report/report.h"
#include "daemon/report/visibility.h"
#include "proto/base/transport.h"

/* Devices come and go under new names, so the table needs a bound of its own. */
#define SERIES_MAX 4096

struct service_label {
	char name[QPLINK_SERVICE_MAX + 1];
	uint32_t uid; /* of its only user; UID_UNKNOWN once its figures are those of several */
	UT_hash_handle by_name;
};

static struct service_label *find_label(const struct metrics *metrics, const char *name,
					size_t length)
{
	return table_find_sized(metrics->labels, by_name, name, length);
}

static size_t stem_of(const char *service)
{
	return service_stem(service, (uint8_t[GID_SIZE]){ 0 });
}

void series_note_use(struct report *report, const char *service, uint32_t uid)
{
	const struct settings *settings = report->manager->settings;
	struct metrics *metrics = &report->metrics;
	const size_t length = stem_of(service);
	struct service_label *label = find_label(metrics, service, length);

	if (label && label->uid != uid)
		label->uid = UID_UNKNOWN;
	/* A port number that the daemon has picked names no service for long. */
	if (label || HASH_CNT(by_name, metrics->labels) >= settings->limits.metric_services ||
	    service_as_port(service) >= FREE_PORT_FIRST ||
	    settings_service_section(settings, service))
		return;
	label = calloc(1, sizeof(*label));
	if (!label)
		return;
	memcpy(label->name, service, length);
	label->uid = uid;
	if (!table_add_string(metrics->labels, by_name, name, label))
		free(label);
}

static struct series *find_or_add(struct series **table, const struct series_key *key)
{
	static const struct series_key overflow;
	struct series *series = table_find(*table, by_key, key);

	if (!series && HASH_CNT(by_key, *table) >= SERIES_MAX) {
		key = &overflow;
		series = table_find(*table, by_key, key);
	}
	if (series)
		return series;
	series = calloc(1, sizeof(*series));
	if (!series)
		return NULL;
	series->key = *key;
	if (table_add(*table, by_key, key, series))
		return series;
	free(series);
	return NULL;
}

static void set_service(struct series_key *key, const struct report *report, const char *service)
{
	const struct qp_override *section =
		settings_service_section(report->manager->settings, service);
	const struct service_label *label = find_label(&report->metrics, service, stem_of(service));

	if (section || label)
		memccpy(key->service, section ? section->name : label->name, '\0',
			sizeof(key->service) - 1);
}

struct series *series_get(struct report *report, const char *device,
			  enum qplink_transport transport, const char *service)
{
	struct series_key key = { .transport =
					  transport < TRANSPORT_COUNT ? (uint8_t)transport : 0 };

	/* A client may name any device. */
	if (device && devices_find(report->manager->transports->devices, device))
		memccpy(key.device, device, '\0', sizeof(key.device) - 1);
	if (service)
		set_service(&key, report, service);
	/* Two names must not come to the same label in print. */
	text_make_printable(key.service);
	return find_or_add(&report->metrics.series, &key);
}

struct series *series_of_endpoint(struct report *report, const struct endpoint *endpoint)
{
	return series_get(report, endpoint_scope(endpoint).device, endpoint->transport->id,
			  endpoint->service);
}

static void count_connections(struct report *report)
{
	const struct endpoint *endpoint, *next;
	const struct client *client;

	DL_FOREACH(report->manager->clients->all, client) {
		HASH_ITER(by_handle, client->endpoints, endpoint, next) {
			struct series *series = endpoint->holder.conn->hs.state == HS_READY ?
							series_of_endpoint(report, endpoint) :
							NULL;

			if (series)
				series->connections++;
		}
	}
}

/* The settings are public, and so are the names of their sections. */
static bool may_see_name(const struct report *report, struct client *reader, const char *name)
{
	const struct service_label *label = find_label(&report->metrics, name, strlen(name));
	const struct qp_override *section =
		settings_service_section(report->manager->settings, name);

	return (section && !strcmp(section->name, name)) ||
	       client_may_see(reader, label ? label->uid : UID_UNKNOWN);
}

static void add_up(struct series *sum, const struct series *part)
{
	sum->connections += part->connections;
	sum->handshakes.sum += part->handshakes.sum;
	for (size_t i = 0; i <= HISTOGRAM_BOUNDS; i++)
		sum->handshakes.counts[i] += part->handshakes.counts[i];
	for (size_t i = 0; i <= REASON_COUNT; i++)
		sum->failures[i] += part->failures[i];
}

struct series *series_snapshot(struct report *report, struct client *reader)
{
	struct series *snapshot = NULL, *series, *next;

	count_connections(report);
	HASH_ITER(by_key, report->metrics.series, series, next) {
		struct series_key key = series->key;
		struct series *sum;

		if (!may_see_name(report, reader, key.service))
			memset(key.service, 0, sizeof(key.service));
		sum = find_or_add(&snapshot, &key);
		if (sum)
			add_up(sum, series);
		series->connections = 0;
	}
	return snapshot;
}

void series_free(struct series *table)
{
	struct series *all = table, *series, *next;

	HASH_CLEAR(by_key, table);
	HASH_ITER(by_key, all, series, next)
		free(series);
}

void series_destroy(struct metrics *metrics)
{
	struct service_label *all = metrics->labels, *label, *next;

	series_free(metrics->series);
	HASH_CLEAR(by_name, metrics->labels);
	HASH_ITER(by_name, all, label, next)
		free(label);
}
