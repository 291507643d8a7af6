// SPDX-License-Identifier: BSD-2-Clause
/* The hosts and calls that present the peers of another protocol to the engine. */
#include "daemon/transport/foreign.h"

#include <stdlib.h>

void foreign_call_free(struct foreign_call *call)
{
	if (call->host)
		table_remove(call->host->calls, by_serial, call);
	foreign_call_cancel_timer(call);
	call->foreign->release(call);
}

/* Both ends of a call that we placed have one serial, so it is found before any answer too. */
static struct foreign_call *find_call(const struct foreign_host *host, const struct conn_id *ours,
				      const struct conn_id *theirs)
{
	return table_find(host->calls, by_serial, theirs->serial ? &theirs->serial : &ours->serial);
}

static void on_conn_freed(struct transport_peer *base, const struct conn *conn)
{
	const struct foreign_host *host = container_of(base, struct foreign_host, base);
	struct foreign_call *call = find_call(host, &conn->local, &conn->remote);

	if (call)
		foreign_call_free(call);
}

static void free_host(struct transport_peer *base)
{
	struct foreign_host *host = container_of(base, struct foreign_host, base);
	struct foreign_call *call, *next;

	HASH_ITER(by_serial, host->calls, call, next)
		foreign_call_free(call);
	table_remove(host->foreign->hosts, by_key, host);
	free(host);
}

struct foreign_host *foreign_host_find(struct foreign_transport *foreign,
				       const struct foreign_host_key *key)
{
	return table_find(foreign->hosts, by_key, key);
}

struct foreign_host *foreign_host_get(struct foreign_transport *foreign,
				      const struct foreign_host_key *key, struct fault *fault)
{
	const enum link_kind kind = foreign->link_kind;
	struct foreign_host *host = foreign_host_find(foreign, key);
	struct peer *peer;

	if (host)
		return host;
	peer = engine_peer_foreign(foreign->transport.shared->engine, &key->address, fault);
	if (!peer)
		return NULL;
	host = calloc(1, sizeof(*host));
	if (host)
		host->key = *key;
	if (!host || !table_add(foreign->hosts, by_key, key, host)) {
		free(host);
		fault_no_memory(fault);
		return NULL;
	}
	host->base.transports[kind] = &foreign->transport;
	host->base.conn_freed = on_conn_freed;
	host->base.free = free_host;
	host->foreign = foreign;
	host->link = &peer->links[kind];
	peer->user = &host->base;
	engine_link_up(host->link);
	return host;
}

void foreign_detach_hosts(struct foreign_transport *foreign, const void *via)
{
	struct foreign_host *host, *next;

	HASH_ITER(by_key, foreign->hosts, host, next) {
		if (host->key.via != via)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table */
		table_remove(foreign->hosts, by_key, host);
		host->key.via = NULL;
	}
}

static void on_timer(struct loop_timer *timer)
{
	struct foreign_call *call = container_of(timer, struct foreign_call, timer);

	call->foreign->timer_expired(call);
}

void foreign_call_init(struct foreign_call *call, struct foreign_transport *foreign)
{
	call->foreign = foreign;
	loop_timer_init(&call->timer, on_timer);
}

void foreign_call_start_timer(struct foreign_call *call, usec_t delay)
{
	loop_timer_start(call->foreign->transport.shared->loop, &call->timer, delay);
}

void foreign_call_cancel_timer(struct foreign_call *call)
{
	loop_timer_cancel(call->foreign->transport.shared->loop, &call->timer);
}

static bool add_to_host(struct foreign_call *call, struct foreign_host *host, uint64_t serial)
{
	call->host = host;
	call->serial = serial;
	if (table_add(host->calls, by_serial, serial, call))
		return true;
	foreign_call_free(call);
	return false;
}

bool foreign_call_place(struct foreign_call *call, struct foreign_host *host, const struct msg *req)
{
	call->caller = req->src;
	return add_to_host(call, host, req->src.serial);
}

void foreign_call_present(struct foreign_call *call, struct foreign_host *host, struct msg *req)
{
	struct foreign_transport *foreign = host->foreign;
	/* These serials count down from where the engine's count up, so the two never collide. */
	const uint64_t serial =
		foreign->transport.shared->engine->first_serial - ++foreign->ids_made;

	if (!add_to_host(call, host, serial))
		return;
	foreign_call_deliver(call, req);
	call = table_find(host->calls, by_serial, &serial);
	if (call && call->refused)
		foreign_call_free(call);
}

struct foreign_call *foreign_call_for(const struct peer_link *link, const struct msg *msg)
{
	struct foreign_call *call = find_call(foreign_host_of(link), &msg->src, &msg->dst);

	if (call && msg->op == MSG_REJ && !msg->src.serial)
		call->refused = true;
	return call;
}

void foreign_call_deliver(struct foreign_call *call, struct msg *msg)
{
	msg->src = (struct conn_id){ .serial = call->serial, .uid = UID_UNKNOWN };
	msg->dst = call->caller;
	engine_receive(call->host->link, msg);
}

int foreign_check_allowed(const struct settings *settings, const struct address *peer,
			  struct fault *fault)
{
	if (settings_allow_peer(settings, peer))
		return 0;
	return fault_set(fault, QPLINK_REASON_DENIED, "security.allow does not admit %s",
			 address_text(peer).text);
}

void foreign_report_refusal(const struct foreign_transport *foreign, const struct msg *req,
			    const struct address *from, const struct fault *cause)
{
	struct security *security = foreign->transport.shared->security;
	struct fault fault;

	fault_set(&fault, cause->reason, "refusing a request for \"%s\" from %s: %s", req->service,
		  address_text(from).text, cause->text);
	security->refused(security, req->service, from, &fault);
}

void foreign_complete_request(const struct foreign_transport *foreign, uint16_t port,
			      struct msg *req)
{
	snprintf(req->service, sizeof(req->service), "%u", port);
	req->timeout_ms =
		(uint32_t)(foreign->transport.shared->settings->handshake.timeout / MILLISECOND);
}
