// SPDX-License-Identifier: BSD-2-Clause
/* Checks the tag, the sender and the claimed identity of each datagram that arrives. */
#include "daemon/transport/native/filter.h"

/* Anyone can send a datagram that makes us greet again, so those greetings are this far apart. */
#define REGREETING_GAP SECOND

bool peer_must_tag(const struct native *native, const struct peer *peer)
{
	return peer && security_has_key(native->shared->security) &&
	       !address_is_fabric(&peer->address);
}

enum refusal_kind filter_hello(const struct native *native, const struct address *from,
			       const struct address *address, const struct hello *hello)
{
	const struct security *security = native->shared->security;
	const enum refusal_kind refusal = security_check_peer(security, from);
	struct engine *engine = native->shared->engine;

	if (refusal || !security_has_key(security))
		return refusal;
	/* A HELLO has no tag, so it must not take over the id, epoch or address of a keyed peer. */
	if (peer_must_tag(native, engine_peer_by_id(engine, &hello->id)) ||
	    peer_must_tag(native, engine_peer_by_epoch(engine, hello->epoch)) ||
	    peer_must_tag(native, engine_address_owner(engine, address)))
		return REFUSAL_KNOWN_BY_IP;
	return 0;
}

/* A greeting gives both ends the same session again, or tells both why they can have none. */
static void greet_again(struct native_peer *remote)
{
	const usec_t now = loop_now(remote->native->shared->loop);

	if (now < remote->regreet_at || address_is_fabric(&remote->peer->address))
		return;
	remote->regreet_at = now + REGREETING_GAP;
	native_greet(remote->native, remote->peer);
}

static bool drop(const struct native_peer *remote, enum incident incident,
		 const struct address *from, const char *why)
{
	remote->native->shared->security->counters[incident]++;
	log_warn("dropping a datagram from %s in the name of %s: %s", address_text(from).text,
		 address_text(&remote->peer->address).text, why);
	return false;
}

static bool check_tag(struct native_peer *remote, const struct address *from, const uint8_t *data,
		      const struct datagram_header *header)
{
	struct security *security = remote->native->shared->security;

	switch (tag_check(security->tagger, &remote->sessions, data, header->length,
			  header->sequence)) {
	case TAG_GOOD:
		return true;
	case TAG_ALTERED:
		return drop(remote, INCIDENT_DATAGRAM_ALTERED, from,
			    "its tag is wrong, so it was altered or forged");
	case TAG_REPLAYED:
		return drop(
			remote, INCIDENT_DATAGRAM_REPLAYED, from,
			"it has come before, so it was replayed or the network repeats packets");
	case TAG_UNKNOWN_SESSION:
		break;
	}
	/* A few are normal when a channel or a key is replaced. */
	security->counters[INCIDENT_DATAGRAM_UNKNOWN_SESSION]++;
	greet_again(remote);
	return false;
}

static bool is_sender(const struct port_address *port, const struct address *from)
{
	if (from->kind == ADDRESS_LID)
		return from->lid == port->lid;
	return !memcmp(from->bytes, port->gid, GID_SIZE);
}

/* A peer that was admitted on its control network may name ports on others. */
bool filter_is_named_port(const struct native_peer *remote, const struct address *from)
{
	const struct peer *peer = remote->peer;

	for (size_t i = 0; i < peer->port_count; i++)
		if (is_sender(&peer->ports[i].address, from))
			return true;
	return peer->links[LINK_DATAGRAM].up && is_sender(&remote->to.port, from);
}

bool filter_datagram(struct native *native, const struct received_datagram *received,
		     const struct address *from, const uint8_t *data)
{
	struct native_peer *remote = native_peer_get(native, received->peer);

	if (!remote)
		return false;
	if (received->header.tagged)
		return check_tag(remote, from, data, &received->header);
	if (peer_must_tag(native, remote->peer))
		return drop(remote, INCIDENT_DATAGRAM_UNTAGGED, from,
			    "it has no tag, so its sender lacks this host's cluster key");
	if (!filter_is_named_port(remote, from) &&
	    !settings_allow_peer(native->shared->settings, from))
		return drop(remote, INCIDENT_ADDRESS, from,
			    "security.allow on this host does not include its sender");
	return true;
}
