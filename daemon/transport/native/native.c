// SPDX-License-Identifier: BSD-2-Clause
/* Makes and frees the state that tcp and ud share for a peer, and starts both transports. */
#include <stdlib.h>

#include "daemon/transport/native/channel.h"

void native_peer_refund(struct native_peer *remote)
{
	if (remote->charged)
		quota_refund(remote->native->shared->quotas, remote->first_caller, QUOTA_NEW_PEERS);
	remote->charged = false;
}

static void native_peer_free(struct transport_peer *base)
{
	struct native_peer *remote = container_of(base, struct native_peer, base);

	native_peer_refund(remote);
	channel_free(remote->channel);
	while (remote->dials)
		channel_free(remote->dials);
	channel_free(remote->loopback);
	ud_forget(remote);
	explicit_bzero(&remote->sessions, sizeof(remote->sessions));
	free(remote);
}

struct native_peer *native_peer_get(struct native *native, struct peer *peer)
{
	struct native_peer *remote = native_peer_of(peer);

	if (remote)
		return remote;
	remote = calloc(1, sizeof(*remote));
	if (!remote)
		return NULL;
	remote->base.transports[LINK_STREAM] = &native->tcp.transport;
	remote->base.transports[LINK_DATAGRAM] = &native->ud.transport;
	remote->base.free = native_peer_free;
	remote->native = native;
	remote->peer = peer;
	peer->user = &remote->base;
	return remote;
}

/*
 * Finds or makes the peer at an address that a local user names. A new one is charged to that user
 * until it answers, so that nobody can fill limits.peers with addresses where no host is.
 */
static struct peer *peer_at(struct native *native, const struct address *address, uint32_t uid,
			    struct fault *fault)
{
	const struct transports *shared = native->shared;
	struct peer *peer = engine_address_owner(shared->engine, address);
	struct native_peer *remote;

	if (peer)
		return peer;
	if (quota_charge(shared->quotas, uid, QUOTA_NEW_PEERS, fault))
		return NULL;
	peer = engine_peer_at(shared->engine, address, fault);
	if (!peer)
		goto refund;
	remote = native_peer_get(native, peer);
	if (!remote) {
		fault_no_memory(fault);
		goto refund;
	}
	remote->charged = true;
	remote->first_caller = uid;
	return peer;

refund:
	quota_refund(shared->quotas, uid, QUOTA_NEW_PEERS);
	return NULL;
}

int native_complete_ip_address(const struct native *native, struct address *peer,
			       struct fault *fault)
{
	if (peer->kind != ADDRESS_IP)
		return fault_set(
			fault, QPLINK_REASON_INVALID,
			"tcp needs a host name or IP address; use ud for a fabric address");
	if (!peer->port)
		peer->port = native->shared->settings->network.port;
	return 0;
}

struct peer_link *native_reach(struct native *native, const struct connect_request *request,
			       const struct path *path, enum link_kind kind, struct fault *fault)
{
	struct security *security = native->shared->security;
	const enum refusal_kind refusal = security_check_peer(security, request->called);
	struct native_peer *remote;
	struct peer *peer;

	if (refusal) {
		security_refuse(security, request->called, refusal, NULL, fault);
		return NULL;
	}
	peer = peer_at(native, request->called, request->uid, fault);
	if (!peer)
		return NULL;
	remote = native_peer_get(native, peer);
	if (!remote) {
		fault_no_memory(fault);
		return NULL;
	}
	if (path->origin.source.kind || path->origin.ifindex ||
	    address_equal(&remote->origin_is_for, request->called)) {
		remote->origin_is_for = *request->called;
		remote->origin = path->origin;
	}
	return &peer->links[kind];
}

/* The address in a claim comes from the application, so it is charged just as in a connect. */
int native_prepare_claim(struct native *native, const struct claim *claim, struct fault *fault)
{
	if (engine_peer_by_id(native->shared->engine, &claim->host) ||
	    peer_at(native, &claim->address, claim->local.uid, fault))
		return 0;
	return -reason_errno(fault->reason);
}

void native_recheck_peers(struct native *native)
{
	struct peer *peer;

	loop_wake(native->shared->loop);
	DL_FOREACH(native->shared->engine->peers, peer) {
		struct native_peer *remote = native_peer_of(peer);
		struct channel *dial, *next_dial;

		if (!remote)
			continue;
		channel_recheck(remote->channel);
		LL_FOREACH_SAFE2(remote->dials, dial, next_dial, next_dial)
			channel_recheck(dial);
		channel_recheck(remote->loopback);
		ud_recheck(remote);
	}
	ud_announce_if_changed(native);
}

/* If memory is short nothing happens, and the engine asks again. */
void native_greet_at(struct native *native, struct peer *peer, const struct address *address)
{
	struct native_peer *remote = native_peer_get(native, peer);

	if (!remote)
		return;
	if (address_is_fabric(address))
		ud_greet(remote);
	else
		tcp_greet(remote, address);
}

void native_greet(struct native *native, struct peer *peer)
{
	const struct native_peer *remote = native_peer_of(peer);

	native_greet_at(native, peer,
			remote && remote->channel ? &remote->channel->address : &peer->address);
}

void native_hang_up(struct peer *peer)
{
	const struct native_peer *remote = native_peer_of(peer);

	if (remote)
		channel_free(remote->channel);
}

bool native_start(struct native *native, struct transports *shared)
{
	*native = (struct native){ .shared = shared };
	if (!tcp_start(native))
		return false;
	ud_start(native);
	return true;
}
