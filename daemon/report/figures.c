// SPDX-License-Identifier: BSD-2-Clause
/* The numbers that both `status` and `metrics` show. doc/troubleshooting.md lists them. */
#include "daemon/report/figures.h"

#include "daemon/base/log_output.h"
#include "daemon/conn/service.h"
#include "daemon/report/report.h"

static uint32_t count_listeners(const struct report *report)
{
	const struct client *client;
	uint32_t count = 0;

	DL_FOREACH(report->manager->clients->all, client)
		count += HASH_CNT(by_handle, client->listeners);
	return count;
}

static uint64_t count_path_queries(const struct report *report)
{
	uint64_t count = 0;

	for (const struct device *device = devices_first(report->manager->transports->devices);
	     device; device = device->next) {
		for (uint8_t i = 0; i < device->port_count; i++)
			count += path_records_asked(&device->ports[i]);
	}
	return count;
}

static uint32_t count_namespaces(const struct report *report)
{
	const struct netns *netns;
	uint32_t count;

	DL_COUNT(report->manager->transports->namespaces, netns, count);
	return count;
}

void figures_each(struct row *row, void (*use)(struct row *row, const struct figure *figure))
{
	const struct report *report = row->report;
	const struct engine *engine = &report->manager->engine;
	const uint64_t *incidents = report->manager->transports->security->counters;
	const struct figure figures[] = {
		{ "clients", GAUGE, report->manager->clients->count - 1,
		  "Library contexts, besides the one that asks." },
		{ "listeners", GAUGE, count_listeners(report), "Listeners." },
		{ "connections", GAUGE, engine->states[HS_READY], "Connections that are ready." },
		{ "handshakes", GAUGE, count_handshakes(engine->states), "Handshakes under way." },
		{ "closing", GAUGE, engine->states[HS_CLOSING],
		  "Connections whose end the peer has not confirmed." },
		{ "time_wait", GAUGE, engine->states[HS_TIME_WAIT],
		  "Ended connections that are remembered to catch duplicates." },
		{ "orphans", GAUGE, report->manager->recovery.orphan_count,
		  "Connections from before a restart whose process has not claimed them." },
		{ "verbs_files", GAUGE, report->manager->clients->loan_count,
		  "Verbs descriptors that applications have lent." },
		{ "peers", GAUGE, engine->peer_count, "Hosts that the daemon knows." },
		{ "channels", GAUGE, report->native->tcp.channel_count, "Open TCP channels." },
		{ "greetings", GAUGE, report->native->tcp.ungreeted_count,
		  "TCP channels that others have opened and not greeted on yet." },
		{ "draining", GAUGE, report->manager->is_draining,
		  "1 while new connections are refused." },
		{ "namespaces", GAUGE, count_namespaces(report),
		  "Other network namespaces whose routes the daemon has, once for each user." },
		{ "log_lines_dropped", COUNTER, log_lines_dropped(),
		  "Lines of the log that standard error did not take." },
		{ "messages_sent", COUNTER, engine->stats.sent, "Messages sent to peers." },
		{ "messages_received", COUNTER, engine->stats.received, "Messages from peers." },
		{ "messages_resent", COUNTER, engine->stats.resent,
		  "Messages sent again for want of an answer." },
		{ "messages_stale", COUNTER, engine->stats.stale,
		  "Messages for no known connection." },
		{ "path_checks", COUNTER, engine->stats.checks,
		  "Datagrams sent to try and to watch paths." },
		{ "path_queries", COUNTER, count_path_queries(report),
		  "Path records asked of InfiniBand's subnet administrator." },
		{ "channels_dropped", COUNTER, report->native->tcp.dropped,
		  "TCP channels closed for rubbish, silence or want of room." },
		{ "datagrams_received", COUNTER, ud_count(&report->native->ud, DATAGRAM_GOOD),
		  "Good datagrams." },
		{ "datagrams_foreign", COUNTER, ud_count(&report->native->ud, DATAGRAM_FOREIGN),
		  "Datagrams of another protocol." },
		{ "datagrams_truncated", COUNTER, ud_count(&report->native->ud, DATAGRAM_TRUNCATED),
		  "Datagrams shorter than they claim." },
		{ "datagrams_oversized", COUNTER, ud_count(&report->native->ud, DATAGRAM_OVERSIZED),
		  "Datagrams longer than they claim or may be." },
		{ "datagrams_malformed", COUNTER, ud_count(&report->native->ud, DATAGRAM_MALFORMED),
		  "Datagrams that could not be decoded." },
		{ "datagrams_stale", COUNTER, ud_count(&report->native->ud, DATAGRAM_STALE),
		  "Datagrams from or for an unknown start of a daemon." },
		{ "refused_wrong_key", COUNTER, incidents[INCIDENT_WRONG_KEY],
		  "Greetings refused, here or there, because the cluster keys differ." },
		{ "refused_no_key_here", COUNTER, incidents[INCIDENT_NO_KEY_HERE],
		  "Greetings refused because the peer has a cluster key and this host none." },
		{ "refused_no_key_there", COUNTER, incidents[INCIDENT_NO_KEY_THERE],
		  "Greetings refused because this host has a cluster key and the peer none." },
		{ "refused_address", COUNTER, incidents[INCIDENT_ADDRESS],
		  "Greetings and datagrams refused by security.allow, here or there." },
		{ "refused_fabric_address", COUNTER, incidents[INCIDENT_FABRIC_ADDRESS],
		  "Greetings by fabric address refused under a cluster key, here or there." },
		{ "refused_request_rate", COUNTER, incidents[INCIDENT_REQUEST_RATE],
		  "Requests past limits.request_rate." },
		{ "controls_dropped", COUNTER, incidents[INCIDENT_CONTROL_DROPPED],
		  "Control messages and receipts dropped for want of room. Their senders repeat them." },
		{ "channels_altered", COUNTER, incidents[INCIDENT_RECORD_ALTERED],
		  "TCP channels closed for a bad TLS record." },
		{ "datagrams_altered", COUNTER, incidents[INCIDENT_DATAGRAM_ALTERED],
		  "Datagrams with a wrong tag." },
		{ "datagrams_replayed", COUNTER, incidents[INCIDENT_DATAGRAM_REPLAYED],
		  "Tagged datagrams that had come before, or were too old to tell." },
		{ "datagrams_untagged", COUNTER, incidents[INCIDENT_DATAGRAM_UNTAGGED],
		  "Datagrams without the tag that their sender owes." },
		{ "datagrams_unknown_session", COUNTER,
		  incidents[INCIDENT_DATAGRAM_UNKNOWN_SESSION],
		  "Datagrams tagged with the keys of another channel." },
	};

	for (size_t i = 0; i < sizeof(figures) / sizeof(*figures); i++)
		use(row, &figures[i]);
}
