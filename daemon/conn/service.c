// SPDX-License-Identifier: BSD-2-Clause
/* Named services, their listeners, and the admission of requests. */
#include "daemon/conn/service.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/base/identity.h"
#include "daemon/conn/recovery.h"
#include "daemon/report/report.h"
#include "daemon/security/security.h"
#include "daemon/security/quota.h"

/* A listener that names no service gets a number from here, as a socket would. */
#define FREE_PORT_FIRST 32768U
#define FREE_PORT_COUNT 28232U

struct service {
	char name[QPLINK_SERVICE_MAX + 1];
	struct listener *listeners;
	UT_hash_handle by_name;
};

static struct service *service_find(struct daemon *daemon, const char *name)
{
	struct service *service;

	HASH_FIND(by_name, daemon->services, name, strlen(name), service);
	return service;
}

static struct service *service_new(struct daemon *daemon, const char *name)
{
	struct service *service = calloc(1, sizeof(*service));

	if (!service)
		return NULL;
	memcpy(service->name, name, sizeof(service->name));
	HASH_ADD(by_name, daemon->services, name, strlen(name), service);
	if (service->by_name.tbl)
		return service;
	free(service);
	return NULL;
}

/* Whether @pattern is @address, or the wildcard of its family: 0.0.0.0 or ::. */
static bool covers(const uint8_t *pattern, const uint8_t *address)
{
	static const uint8_t any_ipv4[GID_SIZE] = { [10] = 0xff, 0xff }, any_ipv6[GID_SIZE];

	return !memcmp(pattern, address, GID_SIZE) ||
	       !memcmp(pattern, gid_is_ipv4(address) ? any_ipv4 : any_ipv6, GID_SIZE);
}

static bool takes(const struct address *bound, const uint8_t *address)
{
	return bound->kind == ADDRESS_NONE || covers(bound->bytes, address);
}

static bool overlaps(const struct address *one, const struct address *other)
{
	return takes(one, other->bytes) || takes(other, one->bytes);
}

/* The listener that takes requests to @address. */
static struct listener *listener_at(struct service *service, const uint8_t *address)
{
	struct listener *listener = service ? service->listeners : NULL;

	while (listener && !takes(&listener->options.address, address))
		listener = listener->next;
	return listener;
}

/* A listener that stands in the way of one at @address. */
static struct listener *rival_at(struct service *service, const struct address *address)
{
	struct listener *listener = service ? service->listeners : NULL;

	while (listener && !overlaps(&listener->options.address, address))
		listener = listener->next;
	return listener;
}

static int pick_port(struct client *client, char name[QPLINK_SERVICE_MAX + 1], struct fault *fault)
{
	const uint64_t start = random_u64() % FREE_PORT_COUNT;

	for (uint64_t i = 0; i < FREE_PORT_COUNT; i++) {
		snprintf(name, QPLINK_SERVICE_MAX + 1, "%u",
			 FREE_PORT_FIRST + (unsigned int)((start + i) % FREE_PORT_COUNT));
		if (!service_find(client->daemon, name) &&
		    settings_allow_service(client->daemon->settings, name, client->uid))
			return 0;
	}
	return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN, "no port number is free");
}

static int check_name(struct client *client, const struct ipc_listen *options, struct fault *fault)
{
	const struct listener *rival =
		rival_at(service_find(client->daemon, options->service), &options->address);

	if (!settings_allow_service(client->daemon->settings, options->service, client->uid))
		return fault_set(fault, QPLINK_REASON_DENIED,
				 "security.reserve keeps that name for another user");
	if (rival && rival->client->uid == client->uid)
		return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN,
				 "process %u has it; stop that, or pick another name",
				 rival->client->process.pid);
	if (rival)
		return fault_set(fault, QPLINK_REASON_SERVICE_TAKEN,
				 "another user has it; pick another name");
	return 0;
}

static void listener_free(struct listener *listener)
{
	struct daemon *daemon = listener->client->daemon;
	struct service *service = listener->service;

	if (service) {
		DL_DELETE(service->listeners, listener);
		if (!service->listeners) {
			table_remove(daemon->services, by_name, service);
			free(service);
		}
	}
	table_remove(listener->client->listeners, by_handle, listener);
	user_refund(daemon, listener->client->uid, QUOTA_LISTENERS);
	free(listener);
}

static int listener_new(struct client *client, uint64_t handle, const struct ipc_listen *options,
			struct fault *fault)
{
	struct daemon *daemon = client->daemon;
	struct listener *listener = calloc(1, sizeof(*listener));
	int error = listener ? user_charge(daemon, client->uid, QUOTA_LISTENERS, fault) :
			       fault_no_memory(fault);

	if (error) {
		free(listener);
		return error;
	}
	listener->client = client;
	listener->handle = handle;
	listener->options = *options;
	listener->started_at = daemon_now(daemon);
	listener->service =
		service_find(daemon, options->service) ?: service_new(daemon, options->service);
	if (listener->service)
		DL_APPEND(listener->service->listeners, listener);
	if (!listener->service || !table_add(client->listeners, by_handle, handle, listener))
		error = fault_no_memory(fault);
	else
		error = transports_listen(daemon, &listener->options, fault);
	if (error)
		listener_free(listener);
	return error;
}

void listener_open(struct client *client, const struct ipc_msg *msg)
{
	struct ipc_msg answer = { .op = IPC_LISTENING,
				  .handle = msg->handle,
				  .listen = msg->listen };
	struct ipc_listen *options = &answer.listen;
	struct fault cause, fault;

	if (!options->backlog)
		options->backlog = client->daemon->settings->limits.backlog;
	if ((options->service[0] ? check_name(client, options, &cause) :
				   pick_port(client, options->service, &cause)) ||
	    listener_new(client, msg->handle, options, &cause)) {
		fault_set(&fault, cause.reason, "listening for \"%s\" on %s failed: %s",
			  options->service, client->daemon->engine.self.name, cause.text);
		text_make_printable(fault.text);
		client_send_fault(client, msg->handle, &fault);
		report_refusal(client->daemon,
			       &(struct refusal){ "listen", client, options->service }, &fault);
	} else {
		client_send(client, &answer);
		report_listener(client, options->service, "listening");
		recovery_listener_opened(client->daemon->recovery);
	}
}

static struct attempt *attempt_at(struct fair_item *place)
{
	return container_of(place, struct attempt, place);
}

/* Requests that the client has been shown stay its own to decide. */
static void disown_shown(struct listener *listener)
{
	struct endpoint *endpoint, *next;

	HASH_ITER(by_handle, listener->client->endpoints, endpoint, next) {
		if (!listener->shown)
			break;
		if (endpoint->attempt && endpoint->attempt->listener == listener) {
			endpoint->attempt->listener = NULL;
			listener->shown--;
		}
	}
}

void listener_close(struct listener *listener)
{
	struct fair_item *place;

	if (!listener)
		return;
	while ((place = fair_queue_take(&listener->queue))) {
		attempt_at(place)->listener = NULL;
		engine_close(attempt_at(place)->endpoint->conn, QPLINK_REASON_NO_SERVICE,
			     "the listener closed before the request's turn came",
			     (struct bytes){ 0 });
	}
	disown_shown(listener);
	report_listener(listener->client, listener->options.service, "listener_closed");
	transports_unlisten(listener->client->daemon, &listener->options);
	listener_free(listener);
}

void listeners_close(struct client *client)
{
	struct listener *listener, *next;

	HASH_ITER(by_handle, client->listeners, listener, next)
		listener_close(listener);
}

static bool has_room(const struct listener *listener)
{
	return listener->shown < listener->options.backlog && !listener->client->gone &&
	       !client_is_congested(listener->client);
}

static void show(struct listener *listener, struct endpoint *endpoint)
{
	listener->shown++;
	endpoint_show_request(endpoint, listener->handle);
}

static void show_waiting(struct listener *listener)
{
	while (listener->queue.length && has_room(listener))
		show(listener, attempt_at(fair_queue_take(&listener->queue))->endpoint);
}

void listeners_resume(struct client *client)
{
	struct listener *listener, *next;

	HASH_ITER(by_handle, client->listeners, listener, next)
		show_waiting(listener);
}

void listener_forget(struct attempt *attempt)
{
	struct listener *listener = attempt->listener;

	if (!listener)
		return;
	attempt->listener = NULL;
	if (attempt->place.flow) {
		fair_queue_remove(&listener->queue, &attempt->place);
	} else {
		listener->shown--;
		show_waiting(listener);
	}
}

static struct fair_key caller_of(const struct peer_link *link, const struct msg *req)
{
	return (struct fair_key){ (uintptr_t)link->peer,
				  (uint64_t)req->src.uid << 32 | req->process.pid };
}

static int busy(const struct listener *listener, struct fault *fault)
{
	return fault_set(fault, QPLINK_REASON_BUSY,
			 "%u requests are waiting for the listener (limits.listener_queue); "
			 "try again later",
			 listener->queue.length);
}

/* A full queue makes room for a newcomer at the expense of the caller that has most of it. */
static int make_room(struct listener *listener, const struct fair_key *caller, struct fault *fault)
{
	const uint32_t limit = listener->client->daemon->settings->limits.listener_queue;
	struct fair_item *victim;
	int error;

	if (has_room(listener) || listener->queue.length < limit)
		return 0;
	error = busy(listener, fault);
	victim = fair_queue_victim(&listener->queue, caller);
	if (!victim)
		return error;
	engine_close(attempt_at(victim)->endpoint->conn, fault->reason, fault->text,
		     (struct bytes){ 0 });
	return 0;
}

/* A peer's users have these limits in common, so one who asks little passes regardless. */
static int check_peer_limits(const struct listener *listener, const struct peer *peer,
			     const struct msg *req, struct fault *fault)
{
	struct daemon *daemon = listener->client->daemon;
	const uint32_t undecided = daemon->settings->limits.peer_requests;
	const uint32_t rate = daemon->settings->limits.request_rate;
	struct remote *remote = peer->user;

	if (peer->states[HS_DECIDING] >= undecided &&
	    listener->shown + listener->queue.length > undecided / FAIR_SHARES)
		return fault_set(fault, QPLINK_REASON_BUSY,
				 "%u requests from the caller's host are undecided "
				 "(limits.peer_requests); try again later",
				 undecided);
	if (rate_admit(&remote->requests, rate, req->src.uid, daemon_now(daemon)))
		return 0;
	daemon->security->counters[INCIDENT_REQUEST_RATE]++;
	return fault_set(fault, QPLINK_REASON_BUSY,
			 "the caller's host has sent %u requests within a second "
			 "(limits.request_rate); try again later",
			 rate);
}

/* @listener may be NULL. */
static void report_request(const struct listener *listener, const struct peer_link *link,
			   const struct msg *req, const struct fault *cause)
{
	const struct refusal refusal = { "admit", listener ? listener->client : NULL, req->service,
					 &link->peer->address };
	struct fault fault;

	fault_set(&fault, cause->reason, "refusing a request for \"%s\" from %s: %s", req->service,
		  address_text(refusal.peer).text,
		  cause->text[0] ? cause->text : "nothing here listens for it");
	report_refusal(daemon_of(link->peer), &refusal, &fault);
}

static int check_request(struct listener *listener, struct peer_link *link, const struct msg *req,
			 struct fault *fault)
{
	const struct fair_key caller = caller_of(link, req);

	if (!listener || (link->peer->foreign && !listener->options.udapl))
		return fault_set(fault, QPLINK_REASON_NO_SERVICE, "%s", "");
	if (listener->options.own_uid_only && req->src.uid != listener->client->uid)
		return fault_set(fault, QPLINK_REASON_DENIED,
				 "the listener takes requests from its own user only");
	return check_peer_limits(listener, link->peer, req, fault) ?:
		       make_room(listener, &caller, fault);
}

int service_admit(struct peer_link *link, const struct msg *req, struct admission *admission,
		  struct fault *fault)
{
	struct daemon *daemon = daemon_of(link->peer);
	struct listener *listener = listener_at(service_find(daemon, req->service), req->called);
	const bool is_doctors = !req->service[0]; /* it names nothing, and expects to be refused */
	int error;

	if (!listener && !is_doctors && !link->peer->foreign && recovery_put_off(daemon->recovery))
		return -EAGAIN;
	error = check_request(listener, link, req, fault);
	if (error && !is_doctors)
		report_request(listener, link, req, fault);
	if (!error && listener)
		*admission = (struct admission){ listener->client->uid, listener };
	return error;
}

static int resolve_request(const struct listener *listener, const struct peer_link *link,
			   const struct msg *req, struct resolution *resolution,
			   struct fault *fault)
{
	static const uint8_t unnamed[GID_SIZE];
	struct daemon *daemon = listener->client->daemon;
	const struct path_view view = daemon_view(daemon);
	const bool named = memcmp(req->called, unnamed, GID_SIZE) != 0;
	struct address called = { .kind = ADDRESS_IP };
	int error;

	memcpy(called.bytes, req->called, GID_SIZE);
	resolution->transport = transport_of(link);
	resolution->peer = link->peer->address;
	error = path_for_acceptor(&view, &req->offer.port, named ? &called : NULL,
				  listener->options.device, &resolution->path, fault);
	if (!error && resolution->transport->fit_path)
		error = resolution->transport->fit_path(daemon, &resolution->path, fault);
	return error;
}

void service_request(struct conn *conn, const struct msg *req)
{
	const struct fair_key caller = caller_of(conn->link, req);
	struct listener *listener = conn->user;
	struct endpoint *endpoint = NULL;
	struct resolution resolution;
	struct fault fault;

	conn->user = NULL;
	if (!resolve_request(listener, conn->link, req, &resolution, &fault))
		endpoint = endpoint_for_request(listener->client, conn, req, &resolution, &fault);
	if (!endpoint) {
		report_request(listener, conn->link, req, &fault);
		engine_close(conn, fault.reason, fault.text, (struct bytes){ 0 });
	} else if (!listener->queue.length && has_room(listener)) {
		endpoint->attempt->listener = listener;
		show(listener, endpoint);
	} else if (fair_queue_add(&listener->queue, &caller, &endpoint->attempt->place)) {
		endpoint->attempt->listener = listener;
	} else {
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, (struct bytes){ 0 });
	}
}
