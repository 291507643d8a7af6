// SPDX-License-Identifier: BSD-2-Clause
/* What the two native transports keep about a peer. */
#include "daemon/transport/native/native.h"

#include <stdlib.h>

#include "daemon/security/quota.h"

void native_refund(struct native *native)
{
	if (native->charged)
		user_refund(daemon_of(native->peer), native->first_caller, QUOTA_NEW_PEERS);
	native->charged = false;
}

static void native_free(struct remote *remote)
{
	struct native *native = container_of(remote, struct native, remote);

	native_refund(native);
	tcp_forget(native);
	ud_forget(native);
	explicit_bzero(&native->sessions, sizeof(native->sessions));
	free(native);
}

struct native *native_of(struct peer *peer)
{
	struct native *native;

	if (peer->user)
		return container_of(peer->user, struct native, remote);
	native = calloc(1, sizeof(*native));
	if (!native)
		return NULL;
	native->remote.transports[LINK_STREAM] = &tcp_transport;
	native->remote.transports[LINK_DATAGRAM] = &ud_transport;
	native->remote.free = native_free;
	native->peer = peer;
	peer->user = &native->remote;
	return native;
}

struct peer *native_peer_at(struct daemon *daemon, const struct address *address, uint32_t uid,
			    struct fault *fault)
{
	struct peer *peer = engine_address_owner(&daemon->engine, address);
	struct native *native;

	if (peer || user_charge(daemon, uid, QUOTA_NEW_PEERS, fault))
		return peer;
	peer = engine_peer_at(&daemon->engine, address, fault);
	native = peer ? native_of(peer) : NULL;
	if (native) {
		native->charged = true;
		native->first_caller = uid;
		return peer;
	}
	if (peer)
		fault_no_memory(fault);
	user_refund(daemon, uid, QUOTA_NEW_PEERS);
	return NULL;
}

struct peer_link *native_reach(struct daemon *daemon, const struct connect_request *request,
			       enum link_kind kind, struct fault *fault)
{
	const struct address *address = request->called;
	const enum refusal_kind objection = security_objection(daemon, address);
	struct peer *peer;

	if (objection) {
		security_refuse(daemon, address, objection, NULL, fault);
		return NULL;
	}
	peer = native_peer_at(daemon, address, request->uid, fault);
	if (!peer)
		return NULL;
	if (native_of(peer))
		return &peer->links[kind];
	fault_no_memory(fault);
	return NULL;
}

void native_review(struct daemon *daemon)
{
	struct peer *peer;

	daemon_wake(daemon);
	DL_FOREACH(daemon->engine.peers, peer) {
		if (peer->foreign || !peer->user)
			continue;
		tcp_review(native_of(peer));
		ud_review(native_of(peer));
	}
}

void native_greet(struct peer *peer)
{
	struct native *native = native_of(peer);

	if (!native)
		return;
	if (address_is_fabric(&peer->address))
		ud_greet(native);
	else
		tcp_greet(native);
}
