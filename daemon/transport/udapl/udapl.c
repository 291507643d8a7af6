// SPDX-License-Identifier: BSD-2-Clause
/* The hosts and calls that present uDAPL peers to the engine. */
#include "daemon/transport/udapl/udapl.h"

#include <stdlib.h>

int udapl_check_policy(const struct settings *settings, const struct address *peer,
		       struct fault *fault)
{
	if (settings->security.key_file[0] && !settings->security.allow_udapl)
		return fault_set(fault, QPLINK_REASON_DENIED,
				 "uDAPL peers cannot prove that they hold the cluster key; "
				 "set security.allow_udapl to talk to them all the same");
	if (peer && !settings_allow_peer(settings, peer))
		return fault_set(fault, QPLINK_REASON_DENIED, "security.allow does not admit %s",
				 address_text(peer).text);
	return 0;
}

uint16_t udapl_check_request(const struct settings *settings, const struct connect_request *request,
			     struct fault *fault)
{
	if (udapl_check_policy(settings, request->called, fault))
		return 0;
	if (request->proposal.end.qp_kind == QP_RC)
		return udapl_qualifier(request->service, fault);
	fault_set(fault, QPLINK_REASON_INVALID, "uDAPL connects RC QPs only");
	return 0;
}

void udapl_call_free(struct udapl_call *call)
{
	if (call->host)
		table_remove(call->host->calls, by_serial, call);
	udapl_call_cancel_timer(call);
	call->udapl->release(call);
}

/* Both ends of a call that we placed have one serial, so it is found before any answer too. */
static struct udapl_call *find_call(const struct udapl_host *host, const struct conn_id *ours,
				    const struct conn_id *theirs)
{
	return table_find(host->calls, by_serial, theirs->serial ? &theirs->serial : &ours->serial);
}

static void on_conn_freed(struct transport_peer *base, const struct conn *conn)
{
	const struct udapl_host *host = container_of(base, struct udapl_host, base);
	struct udapl_call *call = find_call(host, &conn->local, &conn->remote);

	if (call)
		udapl_call_free(call);
}

static void free_host(struct transport_peer *base)
{
	struct udapl_host *host = container_of(base, struct udapl_host, base);
	struct udapl_call *call, *next;

	HASH_ITER(by_serial, host->calls, call, next)
		udapl_call_free(call);
	table_remove(host->udapl->hosts, by_key, host);
	free(host);
}

struct udapl_host *udapl_host_find(struct udapl_transport *udapl, const struct udapl_host_key *key)
{
	return table_find(udapl->hosts, by_key, key);
}

struct udapl_host *udapl_host_get(struct udapl_transport *udapl, const struct udapl_host_key *key,
				  struct fault *fault)
{
	const enum link_kind kind = udapl->carrier == UDAPL_SCM ? LINK_STREAM : LINK_DATAGRAM;
	struct udapl_host *host = udapl_host_find(udapl, key);
	struct peer *peer;

	if (host)
		return host;
	peer = engine_peer_foreign(udapl->transport.shared->engine, &key->address, fault);
	if (!peer)
		return NULL;
	host = calloc(1, sizeof(*host));
	if (host)
		host->key = *key;
	if (!host || !table_add(udapl->hosts, by_key, key, host)) {
		free(host);
		fault_no_memory(fault);
		return NULL;
	}
	host->base.transports[kind] = &udapl->transport;
	host->base.conn_freed = on_conn_freed;
	host->base.free = free_host;
	host->udapl = udapl;
	host->link = &peer->links[kind];
	peer->user = &host->base;
	engine_link_up(host->link);
	return host;
}

struct udapl_host *udapl_admit(struct udapl_transport *udapl, const struct udapl_host_key *from,
			       uint16_t qualifier, const struct udapl_msg *request, struct msg *req)
{
	const struct transports *shared = udapl->transport.shared;
	struct udapl_host *host = NULL;
	struct fault cause, fault;

	if (!udapl_check_policy(shared->settings, &from->address, &cause) &&
	    !udapl_to_msg(udapl->carrier, request, req, &cause))
		host = udapl_host_get(udapl, from, &cause);
	snprintf(req->service, sizeof(req->service), "%u", qualifier);
	req->timeout_ms = (uint32_t)(shared->settings->handshake.timeout / MILLISECOND);
	if (host)
		return host;
	fault_set(&fault, cause.reason, "refusing a request for \"%s\" from %s: %s", req->service,
		  address_text(&from->address).text, cause.text);
	shared->security->refused(shared->security, req->service, &from->address, &fault);
	return NULL;
}

void udapl_detach_hosts(struct udapl_transport *udapl, const void *via)
{
	struct udapl_host *host, *next;

	HASH_ITER(by_key, udapl->hosts, host, next) {
		if (host->key.via != via)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table */
		table_remove(udapl->hosts, by_key, host);
		host->key.via = NULL;
	}
}

static void on_timer(struct loop_timer *timer)
{
	struct udapl_call *call = container_of(timer, struct udapl_call, timer);

	call->udapl->timer_expired(call);
}

void udapl_call_init(struct udapl_call *call, struct udapl_transport *udapl)
{
	call->udapl = udapl;
	loop_timer_init(&call->timer, on_timer);
}

void udapl_call_start_timer(struct udapl_call *call, usec_t delay)
{
	loop_timer_start(call->udapl->transport.shared->loop, &call->timer, delay);
}

void udapl_call_cancel_timer(struct udapl_call *call)
{
	loop_timer_cancel(call->udapl->transport.shared->loop, &call->timer);
}

static bool add_to_host(struct udapl_call *call, struct udapl_host *host, uint64_t serial)
{
	call->host = host;
	call->serial = serial;
	if (table_add(host->calls, by_serial, serial, call))
		return true;
	udapl_call_free(call);
	return false;
}

bool udapl_call_place(struct udapl_call *call, struct udapl_host *host, const struct msg *req)
{
	call->caller = req->src;
	return add_to_host(call, host, req->src.serial);
}

void udapl_call_present(struct udapl_call *call, struct udapl_host *host, struct msg *req)
{
	struct udapl_transport *udapl = host->udapl;
	/* These serials count down from where the engine's count up, so the two never collide. */
	const uint64_t serial = udapl->transport.shared->engine->first_serial - ++udapl->ids_made;

	if (!add_to_host(call, host, serial))
		return;
	udapl_call_deliver(call, req);
	call = table_find(host->calls, by_serial, &serial);
	if (call && call->refused)
		udapl_call_free(call);
}

struct udapl_call *udapl_call_for(const struct peer_link *link, const struct msg *msg)
{
	struct udapl_call *call = find_call(udapl_host_of(link), &msg->src, &msg->dst);

	if (call && msg->op == MSG_REJ && !msg->src.serial)
		call->refused = true;
	return call;
}

void udapl_call_deliver(struct udapl_call *call, struct msg *msg)
{
	msg->src = (struct conn_id){ .serial = call->serial, .uid = UID_UNKNOWN };
	msg->dst = call->caller;
	engine_receive(call->host->link, msg);
}
