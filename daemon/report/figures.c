// SPDX-License-Identifier: BSD-2-Clause
/* The numbers that both `status` and `metrics` show. doc/troubleshooting.md lists them. */
#include "daemon/report/figures.h"

#include "daemon/recovery.h"
#include "daemon/service.h"
#include "daemon/transport/native.h"

static uint32_t count_listeners(const struct daemon *daemon)
{
	const struct client *client;
	uint32_t count = 0;

	DL_FOREACH(daemon->clients->all, client)
		count += HASH_CNT(by_handle, client->listeners);
	return count;
}

void figures_each(struct row *row, void (*tell)(struct row *row, const struct figure *figure))
{
	const struct daemon *daemon = row->client->daemon;
	const struct engine *engine = &daemon->engine;
	const struct figure figures[] = {
		{ "clients", GAUGE, daemon->clients->count - 1,
		  "Library contexts, besides the one that asks." },
		{ "listeners", GAUGE, count_listeners(daemon), "Listeners." },
		{ "connections", GAUGE, engine->states[HS_READY], "Connections that are ready." },
		{ "handshakes", GAUGE, count_handshakes(engine->states), "Handshakes under way." },
		{ "closing", GAUGE, engine->states[HS_CLOSING],
		  "Connections whose end the peer has not confirmed." },
		{ "time_wait", GAUGE, engine->states[HS_TIME_WAIT],
		  "Ended connections that are remembered to catch duplicates." },
		{ "orphans", GAUGE, recovery_orphans(daemon->recovery),
		  "Connections from before a restart whose process has not claimed them." },
		{ "verbs_files", GAUGE, daemon->clients->lent_files,
		  "Verbs descriptors that applications have lent." },
		{ "peers", GAUGE, engine->peer_count, "Hosts that the daemon knows." },
		{ "channels", GAUGE, tcp_counters(daemon)->channels, "Open TCP channels." },
		{ "greetings", GAUGE, tcp_counters(daemon)->greetings,
		  "TCP channels that others have opened and not greeted on yet." },
		{ "messages_sent", COUNTER, engine->stats.sent, "Messages sent to peers." },
		{ "messages_received", COUNTER, engine->stats.received, "Messages from peers." },
		{ "messages_resent", COUNTER, engine->stats.resent,
		  "Messages sent again for want of an answer." },
		{ "messages_stale", COUNTER, engine->stats.stale,
		  "Messages for no known connection." },
		{ "channels_dropped", COUNTER, tcp_counters(daemon)->dropped,
		  "TCP channels closed for rubbish, silence or want of room." },
		{ "datagrams_received", COUNTER, ud_count(daemon, DATAGRAM_GOOD),
		  "Good datagrams." },
		{ "datagrams_foreign", COUNTER, ud_count(daemon, DATAGRAM_FOREIGN),
		  "Datagrams of another protocol." },
		{ "datagrams_truncated", COUNTER, ud_count(daemon, DATAGRAM_TRUNCATED),
		  "Datagrams shorter than they claim." },
		{ "datagrams_oversized", COUNTER, ud_count(daemon, DATAGRAM_OVERSIZED),
		  "Datagrams longer than they claim or may be." },
		{ "datagrams_malformed", COUNTER, ud_count(daemon, DATAGRAM_MALFORMED),
		  "Datagrams that could not be decoded." },
		{ "datagrams_stale", COUNTER, ud_count(daemon, DATAGRAM_STALE),
		  "Datagrams from or for an unknown start of a daemon." },
	};

	for (size_t i = 0; i < sizeof(figures) / sizeof(*figures); i++)
		tell(row, &figures[i]);
}
