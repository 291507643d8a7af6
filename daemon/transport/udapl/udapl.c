// SPDX-License-Identifier: BSD-2-Clause
/* The hosts and calls that present uDAPL peers to the engine. */
#include "daemon/transport/udapl/udapl.h"

#include <stdlib.h>

#include "daemon/report/report.h"

int udapl_check_policy(const struct daemon *daemon, const struct address *peer, struct fault *fault)
{
	const struct settings *settings = daemon->settings;

	if (settings->security.key_file[0] && !settings->security.allow_udapl)
		return fault_set(fault, QPLINK_REASON_DENIED,
				 "uDAPL peers cannot prove that they hold the cluster key; "
				 "set security.allow_udapl to talk to them all the same");
	if (peer && !settings_allow_peer(settings, peer))
		return fault_set(fault, QPLINK_REASON_DENIED, "security.allow does not admit %s",
				 address_text(peer).text);
	return 0;
}

uint16_t udapl_check_request(const struct daemon *daemon, const struct connect_request *request,
			     struct fault *fault)
{
	if (udapl_check_policy(daemon, request->called, fault))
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
	event_discard(call->timer);
	call->hosts->release(call);
}

/* Both ends of a call that we placed have one serial, so it is found before any answer too. */
static struct udapl_call *find_call(const struct udapl_host *host, const struct conn_id *ours,
				    const struct conn_id *theirs)
{
	return table_find(host->calls, by_serial, theirs->serial ? &theirs->serial : &ours->serial);
}

static void forget_conn(struct remote *remote, const struct conn *conn)
{
	const struct udapl_host *host = container_of(remote, struct udapl_host, remote);
	struct udapl_call *call = find_call(host, &conn->local, &conn->remote);

	if (call)
		udapl_call_free(call);
}

static void free_host(struct remote *remote)
{
	struct udapl_host *host = container_of(remote, struct udapl_host, remote);
	struct udapl_call *call, *next;

	HASH_ITER(by_serial, host->calls, call, next)
		udapl_call_free(call);
	table_remove(host->hosts->table, by_key, host);
	free(host);
}

struct udapl_host *udapl_host_find(struct udapl_hosts *hosts, const struct udapl_host_key *key)
{
	return table_find(hosts->table, by_key, key);
}

struct udapl_host *udapl_host_get(struct udapl_hosts *hosts, const struct udapl_host_key *key,
				  struct fault *fault)
{
	const enum link_kind kind = hosts->carrier == UDAPL_SCM ? LINK_STREAM : LINK_DATAGRAM;
	struct udapl_host *host = udapl_host_find(hosts, key);
	struct peer *peer;

	if (host)
		return host;
	peer = engine_peer_foreign(&hosts->daemon->engine, &key->address, fault);
	if (!peer)
		return NULL;
	host = calloc(1, sizeof(*host));
	if (host)
		host->key = *key;
	if (!host || !table_add(hosts->table, by_key, key, host)) {
		free(host);
		fault_no_memory(fault);
		return NULL;
	}
	host->remote.transports[kind] = hosts->transport;
	host->remote.forget = forget_conn;
	host->remote.free = free_host;
	host->hosts = hosts;
	host->link = &peer->links[kind];
	peer->user = host;
	engine_link_up(host->link);
	return host;
}

struct udapl_host *udapl_admit(struct udapl_hosts *hosts, const struct udapl_host_key *from,
			       uint16_t qualifier, const struct udapl_msg *request, struct msg *req)
{
	struct daemon *daemon = hosts->daemon;
	struct udapl_host *host = NULL;
	struct fault cause, fault;

	if (!udapl_check_policy(daemon, &from->address, &cause) &&
	    !udapl_to_msg(hosts->carrier, request, req, &cause))
		host = udapl_host_get(hosts, from, &cause);
	snprintf(req->service, sizeof(req->service), "%u", qualifier);
	req->timeout_ms = (uint32_t)(daemon->settings->handshake.timeout / MILLISECOND);
	if (host)
		return host;
	fault_set(&fault, cause.reason, "refusing a request for \"%s\" from %s: %s", req->service,
		  address_text(&from->address).text, cause.text);
	report_refusal(daemon, &(struct refusal){ "admit", NULL, req->service, &from->address },
		       &fault);
	return NULL;
}

void udapl_hosts_strand(struct udapl_hosts *hosts, const void *via)
{
	struct udapl_host *host, *next;

	HASH_ITER(by_key, hosts->table, host, next) {
		if (host->key.via != via)
			continue;
		/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in the table */
		table_remove(hosts->table, by_key, host);
		host->key.via = NULL;
	}
}

static void on_timer(evutil_socket_t fd, short what, void *arg)
{
	struct udapl_call *call = arg;

	call->hosts->wake(call);
}

bool udapl_call_init(struct udapl_call *call, struct udapl_hosts *hosts)
{
	call->hosts = hosts;
	call->timer = evtimer_new(hosts->daemon->base, on_timer, call);
	if (call->timer)
		return true;
	udapl_call_free(call);
	return false;
}

void udapl_call_wake_in(struct udapl_call *call, usec_t delay)
{
	const struct timeval wait = to_timeval(delay);

	event_del(call->timer);
	if (!delay || evtimer_add(call->timer, &wait))
		event_active(call->timer, EV_TIMEOUT, 0);
}

static bool join(struct udapl_call *call, struct udapl_host *host, uint64_t serial)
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
	return join(call, host, req->src.serial);
}

void udapl_call_present(struct udapl_call *call, struct udapl_host *host, struct msg *req)
{
	struct udapl_hosts *hosts = host->hosts;
	/* The engine counts up from the same point, so the two never meet. */
	const uint64_t serial = hosts->daemon->engine.first_serial - ++hosts->ids_made;

	if (!join(call, host, serial))
		return;
	udapl_call_deliver(call, req);
	call = table_find(host->calls, by_serial, &serial);
	if (call && call->turned_away)
		udapl_call_free(call);
}

struct udapl_call *udapl_call_for(const struct peer_link *link, const struct msg *msg)
{
	struct udapl_call *call = find_call(udapl_host_of(link), &msg->src, &msg->dst);

	if (call && msg->op == MSG_REJ && !msg->src.serial)
		call->turned_away = true;
	return call;
}

void udapl_call_deliver(struct udapl_call *call, struct msg *msg)
{
	msg->src = (struct conn_id){ .serial = call->serial, .uid = UID_UNKNOWN };
	msg->dst = call->caller;
	engine_receive(call->host->link, msg);
}
