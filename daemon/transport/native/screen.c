// SPDX-License-Identifier: BSD-2-Clause
/* Decides which datagrams may reach the engine. */
#include "daemon/transport/native/screen.h"

/* Anyone can send a datagram that calls for a greeting, so it gets no more than this. */
#define REGREETING_GAP SECOND

bool peer_must_tag(const struct peer *peer)
{
	return peer && security_has_key(daemon_of(peer)) && !address_is_fabric(&peer->address);
}

enum refusal_kind screen_greeting(struct daemon *daemon, const struct address *from,
				  const struct address *address, const struct hello *hello)
{
	const enum refusal_kind objection = security_objection(daemon, from);
	struct engine *engine = &daemon->engine;

	if (objection || !security_has_key(daemon))
		return objection;
	if (peer_must_tag(engine_peer_by_id(engine, &hello->id)) ||
	    peer_must_tag(engine_peer_by_epoch(engine, hello->epoch)) ||
	    peer_must_tag(engine_address_owner(engine, address)))
		return REFUSAL_KNOWN_BY_IP;
	return 0;
}

/* A greeting gives both ends the same session again, or tells both why they can have none. */
static void greet_again(struct native *native)
{
	const usec_t now = daemon_now(daemon_of(native->peer));

	if (now < native->regreet_at || address_is_fabric(&native->peer->address))
		return;
	native->regreet_at = now + REGREETING_GAP;
	tcp_greet(native);
}

static bool drop(const struct native *native, enum incident incident, const struct address *from,
		 const char *why)
{
	daemon_of(native->peer)->security->counters[incident]++;
	log_warn("dropping a datagram from %s in the name of %s: %s", address_text(from).text,
		 address_text(&native->peer->address).text, why);
	return false;
}

static bool check_tag(struct native *native, const struct address *from, const uint8_t *data,
		      const struct datagram_header *header)
{
	struct security *security = daemon_of(native->peer)->security;

	switch (tag_check(security->tagger, &native->sessions, data, header->length,
			  header->sequence)) {
	case TAG_GOOD:
		return true;
	case TAG_ALTERED:
		return drop(native, INCIDENT_DATAGRAM_ALTERED, from,
			    "its tag is wrong, so it was altered or forged");
	case TAG_REPLAYED:
		return drop(
			native, INCIDENT_DATAGRAM_REPLAYED, from,
			"it has come before, so it was replayed or the network repeats packets");
	case TAG_UNKNOWN_SESSION:
		break;
	}
	/* A few are normal when a channel or a key is replaced. */
	security->counters[INCIDENT_DATAGRAM_UNKNOWN_SESSION]++;
	greet_again(native);
	return false;
}

/* A peer that was admitted on its control network may name a port on another. */
static bool is_named_port(const struct native *native, const struct address *from)
{
	if (!native->peer->links[LINK_DATAGRAM].up)
		return false;
	if (from->kind == ADDRESS_LID)
		return from->lid == native->to.port.lid;
	return !memcmp(from->bytes, native->to.port.gid, GID_SIZE);
}

bool screen_datagram(const struct received_datagram *arrival, const struct address *from,
		     const uint8_t *data)
{
	struct daemon *daemon = daemon_of(arrival->peer);
	struct native *native = native_of(arrival->peer);

	if (!native)
		return false;
	if (arrival->header.tagged)
		return check_tag(native, from, data, &arrival->header);
	if (peer_must_tag(native->peer))
		return drop(native, INCIDENT_DATAGRAM_UNTAGGED, from,
			    "it has no tag, so its sender lacks this host's cluster key");
	if (!is_named_port(native, from) && !settings_allow_peer(daemon->settings, from))
		return drop(native, INCIDENT_ADDRESS, from,
			    "security.allow on this host does not include its sender");
	return true;
}
