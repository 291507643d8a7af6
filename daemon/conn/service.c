// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the listeners, and admits or refuses each request. */
#include "daemon/conn/service.h"

#include <errno.h>
#include <stdlib.h>

#include "daemon/conn/group.h"
#include "daemon/conn/recovery.h"
#include "daemon/conn/service_name.h"
#include "proto/base/transport.h"

static uint32_t load_of(const struct listener *listener)
{
	return listener->shown + listener->queue.length + listener->awaiting_paths;
}

/*
 * Of the listeners for a service and address, returns the one that has the rest of @group, else the
 * first with the least to do; or NULL.
 */
static struct listener *choose_listener(const struct target *target, const struct group *group)
{
	const struct service *service = target->service;
	struct listener *listener, *best = NULL;

	DL_FOREACH(service ? service->listeners : NULL, listener) {
		if (listener->is_closing || !target_suits(target, listener))
			continue;
		if (group && group->listener == listener)
			return listener;
		if (!best || load_of(listener) < load_of(best))
			best = listener;
	}
	return best;
}

static struct listener *listener_for(struct conn_manager *manager, const struct msg *req)
{
	const struct target target = target_find(manager, req->service, req->called);

	return choose_listener(&target, group_of_request(manager, req));
}

static void listener_free(struct listener *listener)
{
	struct conn_manager *manager = listener->manager;

	service_remove_listener(listener);
	table_remove(listener->client->listeners, by_handle, listener);
	quota_refund(manager->quotas, listener->client->uid, QUOTA_LISTENERS);
	free(listener);
}

static int listener_new(struct conn_manager *manager, struct client *client, uint64_t handle,
			const struct ipc_listen *options, struct fault *fault)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	int error = listener ? quota_charge(manager->quotas, client->uid, QUOTA_LISTENERS, fault) :
			       fault_no_memory(fault);

	if (error) {
		free(listener);
		return error;
	}
	listener->manager = manager;
	listener->client = client;
	listener->handle = handle;
	listener->options = *options;
	listener->started_at = loop_now(manager->loop);
	if (!service_add_listener(listener) ||
	    !table_add(client->listeners, by_handle, handle, listener))
		error = fault_no_memory(fault);
	else
		error = transports_listen(manager->transports, &listener->options, fault);
	if (error)
		listener_free(listener);
	else
		manager->observer->listener_opened(manager->observer, listener);
	return error;
}

void listener_open(struct conn_manager *manager, struct client *client, const struct ipc_msg *msg)
{
	struct ipc_msg answer = { .op = IPC_LISTENING,
				  .handle = msg->handle,
				  .listen = msg->listen };
	struct ipc_listen *options = &answer.listen;
	struct fault cause, fault;

	if (!options->backlog)
		options->backlog = manager->settings->limits.backlog;
	if (service_choose_name(manager, client, options, &cause) ||
	    listener_new(manager, client, msg->handle, options, &cause)) {
		fault_set(&fault, cause.reason, "listening for \"%s\" on %s failed: %s",
			  options->service, manager->engine.self.name, cause.text);
		text_make_printable(fault.text);
		client_send_fault(client, msg->handle, &fault);
		manager->observer->refused(manager->observer,
					   &(struct refusal){ "listen", client, options->service },
					   &fault);
	} else {
		client_send(client, &answer);
		recovery_listener_opened(manager);
		engine_announce_listener(&manager->engine, options->service);
	}
}

static struct attempt *attempt_at(struct fair_item *place)
{
	return container_of(place, struct attempt, place);
}

/* Requests that the client has been shown stay its own to decide. */
static void detach_shown_requests(struct listener *listener)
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

static void refuse_for_closed_listener(struct attempt *attempt)
{
	if (!service_pass_on(attempt))
		engine_close(attempt->endpoint->holder.conn, QPLINK_REASON_NO_SERVICE,
			     "the listener closed before the request's turn came",
			     (struct bytes){ 0 });
}

void listener_close(struct listener *listener)
{
	struct fair_item *place;

	if (!listener)
		return;
	listener->is_closing = true;
	while ((place = fair_queue_take(&listener->queue))) {
		attempt_at(place)->listener = NULL;
		refuse_for_closed_listener(attempt_at(place));
	}
	detach_shown_requests(listener);
	listener->manager->observer->listener_closed(listener->manager->observer, listener);
	transports_unlisten(listener->manager->transports, &listener->options);
	listener_free(listener);
}

void listeners_close(struct client *client)
{
	struct listener *listener, *next;

	HASH_ITER(by_handle, client->listeners, listener, next)
		listener_close(listener);
}

void listeners_pass_on_requests(struct client *client)
{
	struct listener *listener, *next_listener;
	struct endpoint *endpoint, *next;

	HASH_ITER(by_handle, client->listeners, listener, next_listener)
		listener->is_closing = true;
	HASH_ITER(by_handle, client->endpoints, endpoint, next)
		if (endpoint->holder.conn->hs.state == HS_DECIDING)
			service_pass_on(endpoint->attempt);
}

static bool has_room(const struct listener *listener)
{
	return listener->shown < listener->options.backlog && !listener->is_closing &&
	       !listener->client->gone && !client_is_congested(listener->client);
}

static void show(struct listener *listener, struct endpoint *endpoint)
{
	listener->shown++;
	endpoint_send_request(endpoint, listener->handle);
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

/* Returns the listener that the attempt has been waiting to join, or NULL if it has closed. */
static struct listener *end_wait_for_path(struct attempt *attempt)
{
	struct listener *listener =
		table_find(attempt->client->listeners, by_handle, &attempt->listener_handle);

	attempt->listener_handle = 0;
	if (listener && listener->awaiting_paths)
		listener->awaiting_paths--;
	return listener;
}

void listener_forget(struct attempt *attempt)
{
	struct listener *listener = attempt->listener;

	if (attempt->listener_handle)
		end_wait_for_path(attempt);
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

static struct fair_key caller_key(const struct peer_link *link, uint32_t uid, uint32_t pid)
{
	return (struct fair_key){ (uintptr_t)link->peer, (uint64_t)uid << 32 | pid };
}

static int busy(const struct listener *listener, struct fault *fault)
{
	return fault_set(fault, QPLINK_REASON_BUSY,
			 "%u requests are waiting for the listener (limits.listener_queue); "
			 "try again later",
			 listener->queue.length + listener->awaiting_paths);
}

/* A full queue makes room for a newcomer at the expense of the caller that has most of it. */
static int make_room(struct listener *listener, const struct fair_key *caller, struct fault *fault)
{
	const uint32_t limit = listener->manager->settings->limits.listener_queue;
	struct fair_item *victim;
	int error;

	if (listener->awaiting_paths >= limit + listener->options.backlog)
		return busy(listener, fault);
	if (has_room(listener) || listener->queue.length < limit)
		return 0;
	error = busy(listener, fault);
	victim = fair_queue_victim(&listener->queue, caller);
	if (!victim)
		return error;
	engine_close(attempt_at(victim)->endpoint->holder.conn, fault->reason, fault->text,
		     (struct bytes){ 0 });
	return 0;
}

/*
 * A group counts as one request of the backlog. Its other QPs must not wait behind that, since the
 * listener can decide nothing until it has them all.
 */
static bool skips_queue(const struct label *label)
{
	return label->group && (label->qp_index || label_joins_group(label));
}

/*
 * Requests that skip the queue would otherwise pile up in the output of a client that has stopped.
 */
static int check_reads(const struct client *client, struct fault *fault)
{
	if (!client_is_over_output_limit(client))
		return 0;
	return fault_set(
		fault, QPLINK_REASON_BUSY,
		"the listening process is not reading its requests (limits.output); try again later");
}

/*
 * A peer's users have these limits in common, so one who asks little passes regardless, unless it
 * skips the queue. Only then may @listener be NULL.
 */
static int check_peer_limits(const struct listener *listener, const struct peer *peer,
			     const struct msg *req, struct fault *fault)
{
	struct conn_manager *manager = manager_of(peer);
	const uint32_t undecided = manager->settings->limits.peer_requests;
	const uint32_t rate = manager->settings->limits.request_rate;
	struct transport_peer *remote = transport_peer_of(peer);

	if (peer->states[HS_DECIDING] >= undecided &&
	    (!listener || skips_queue(&req->label) || load_of(listener) > undecided / FAIR_SHARES))
		return fault_set(fault, QPLINK_REASON_BUSY,
				 "%u requests from the caller's host are undecided "
				 "(limits.peer_requests); try again later",
				 undecided);
	if (rate_admit(&remote->requests, rate, req->src.uid, loop_now(manager->loop)))
		return 0;
	manager->transports->security->counters[INCIDENT_REQUEST_RATE]++;
	return fault_set(fault, QPLINK_REASON_BUSY,
			 "the caller's host has sent %u requests within a second "
			 "(limits.request_rate); try again later",
			 rate);
}

/* Tells the observer of a request that is refused. @listener may be NULL. */
static void report_request(const struct listener *listener, const struct peer_link *link,
			   const struct msg *req, const struct fault *cause)
{
	const struct refusal refusal = { "admit", listener ? listener->client : NULL, req->service,
					 &link->peer->address, transport_of(link)->id };
	struct conn_observer *observer = manager_of(link->peer)->observer;
	struct fault fault;

	fault_set(&fault, cause->reason, "refusing a request for \"%s\" from %s: %s", req->service,
		  address_text(refusal.peer).text,
		  cause->text[0] ? cause->text : "nothing here listens for it");
	observer->refused(observer, &refusal, &fault);
}

static bool takes_transport(const struct listener *listener, enum qplink_transport transport)
{
	if (transport == QPLINK_TRANSPORT_CM)
		return listener->options.takes_cm;
	return !transport_is_foreign(transport) || listener->options.udapl;
}

static int check_group(const struct listener *listener, const struct label *label,
		       struct fault *fault)
{
	if (label->qps <= listener->options.max_qps)
		return 0;
	if (!listener->options.max_qps)
		return fault_set(fault, QPLINK_REASON_REJECTED,
				 "the listener takes no groups of QPs");
	return fault_set(fault, QPLINK_REASON_REJECTED,
			 "the listener takes groups of up to %u QPs, not %u",
			 listener->options.max_qps, label->qps);
}

static int check_request(struct listener *listener, struct peer_link *link, const struct msg *req,
			 struct fault *fault)
{
	const struct fair_key caller = caller_key(link, req->src.uid, req->process.pid);
	int error;

	if (req->service[0] && manager_check_open(manager_of(link->peer), fault))
		return -reason_errno(fault->reason);
	if (!listener || !takes_transport(listener, transport_of(link)->id))
		return fault_set(fault, QPLINK_REASON_NO_SERVICE, "%s", "");
	if (listener->options.own_uid_only && req->src.uid != listener->client->uid)
		return fault_set(fault, QPLINK_REASON_DENIED,
				 "the listener takes requests from its own user only");
	if (!label_is_empty(&req->label) && !(listener->client->features & IPC_FEATURE_LABELS))
		return fault_set(
			fault, QPLINK_REASON_VERSION_MISMATCH,
			"the listener's libqplink knows no keys, meshes or groups; upgrade it");
	error = check_group(listener, &req->label, fault);
	if (!error)
		error = check_peer_limits(listener, link->peer, req, fault);
	if (error)
		return error;
	return skips_queue(&req->label) ? check_reads(listener->client, fault) :
					  make_room(listener, &caller, fault);
}

/* A QP that is added to a ready group needs no listener, which may have closed long ago. */
static int admit_to_group(struct peer_link *link, const struct msg *req, uint32_t *uid,
			  struct fault *fault)
{
	struct conn_manager *manager = manager_of(link->peer);
	const struct client *holder = group_holder(group_of_request(manager, req));
	int error;

	if (!holder && recovery_defer_request(manager))
		return -EAGAIN;
	error = holder ? check_reads(holder, fault) ?:
			 check_peer_limits(NULL, link->peer, req, fault) :
			 fault_set(fault, QPLINK_REASON_REJECTED,
				   "the group that it is to join has ended here");
	if (error)
		report_request(NULL, link, req, fault);
	else if (holder)
		*uid = holder->uid;
	return error;
}

int service_admit(struct peer_link *link, const struct msg *req, uint32_t *uid, struct fault *fault)
{
	struct conn_manager *manager = manager_of(link->peer);
	struct listener *listener = listener_for(manager, req);
	const bool is_doctors = !req->service[0]; /* it names no service, and expects a refusal */
	int error;

	if (label_joins_group(&req->label))
		return admit_to_group(link, req, uid, fault);
	if (!listener && !is_doctors && !link->peer->foreign && recovery_defer_request(manager))
		return -EAGAIN;
	error = check_request(listener, link, req, fault);
	if (error && !is_doctors &&
	    !(req->features & PEER_FEATURE_WAITS && reason_is_worth_waiting_out(fault->reason)))
		report_request(listener, link, req, fault);
	if (!error && listener)
		*uid = listener->client->uid;
	return error;
}

static void show_or_queue(struct attempt *attempt)
{
	struct conn *conn = attempt->endpoint->holder.conn;
	const struct fair_key caller =
		caller_key(conn->link, conn->remote.uid, conn->peer_process.pid);
	struct listener *listener = end_wait_for_path(attempt);

	if (!listener && !label_joins_group(&attempt->label)) {
		refuse_for_closed_listener(attempt);
	} else if (!listener || skips_queue(&attempt->label)) {
		endpoint_send_request(attempt->endpoint, listener ? listener->handle : 0);
	} else if (!listener->queue.length && has_room(listener)) {
		attempt->listener = listener;
		show(listener, attempt->endpoint);
	} else if (fair_queue_add(&listener->queue, &caller, &attempt->place)) {
		attempt->listener = listener;
	} else {
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, (struct bytes){ 0 });
	}
}

static void find_record_once_chosen(struct endpoint *endpoint, const struct path_list *list)
{
	if (endpoint_choose_port(endpoint, list))
		attempt_find_record(endpoint->attempt, endpoint_request_pkey(endpoint),
				    show_or_queue);
}

/*
 * The name of the device that a request must keep to, which may be empty; NULL if its listener has
 * closed.
 */
static const char *device_for(const struct attempt *attempt)
{
	const struct listener *listener =
		table_find(attempt->client->listeners, by_handle, &attempt->listener_handle);

	if (label_joins_group(&attempt->label))
		return attempt->endpoint->member->group->device;
	return listener ? listener->options.device : NULL;
}

void service_choose_path(struct attempt *attempt)
{
	const char *device = device_for(attempt);
	struct conn *conn = attempt->endpoint->holder.conn;
	const struct address none = { 0 };
	struct path_list list;
	struct fault fault;

	if (!device)
		refuse_for_closed_listener(attempt);
	else if (endpoint_list_ports(attempt->client, conn->link, &conn->peer_offer.port,
				     attempt->local_is_named ? &attempt->local : &none, device,
				     &list, &fault))
		engine_close(conn, fault.reason, fault.text, (struct bytes){ 0 });
	else
		find_record_once_chosen(attempt->endpoint, &list);
}

/* The listener then goes behind the others of its service, so that idle ones take turns. */
static void assign(struct attempt *attempt, struct listener *listener)
{
	const struct group_member *member = attempt->endpoint->member;

	if (member) {
		member->group->listener = listener;
		memcpy(member->group->device, listener->options.device,
		       sizeof(member->group->device));
	}
	attempt->listener_handle = listener->handle;
	attempt->is_shared = listener->options.is_shared;
	listener->awaiting_paths++;
	DL_DELETE(listener->service->listeners, listener);
	DL_APPEND(listener->service->listeners, listener);
}

bool service_pass_on(struct attempt *attempt)
{
	static const uint8_t unnamed[GID_SIZE];
	struct endpoint *endpoint = attempt->endpoint;
	const struct target target =
		target_find(endpoint->manager, endpoint->service,
			    attempt->local_is_named ? attempt->local.bytes : unnamed);
	struct listener *listener =
		choose_listener(&target, endpoint->member ? endpoint->member->group : NULL);

	if (!attempt->is_shared || !listener || !listener->options.is_shared ||
	    listener->client->uid != attempt->client->uid ||
	    listener->client->netns != attempt->client->netns ||
	    attempt->label.qps > listener->options.max_qps)
		return false;
	if (listener->options.own_uid_only &&
	    endpoint->holder.conn->remote.uid != listener->client->uid)
		return false;
	listener_forget(attempt);
	path_record_cancel(&attempt->record_wait);
	if (!endpoint_change_client(endpoint, listener->client)) {
		engine_close(endpoint->holder.conn, QPLINK_REASON_NO_RESOURCES, NULL,
			     (struct bytes){ 0 });
		return true;
	}
	assign(attempt, listener);
	service_choose_path(attempt);
	return true;
}

/* Puts the port first that the request's protocol has settled on, if it has. */
static int obey_protocol(const struct msg *req, struct path_list *list, struct fault *fault)
{
	if (!req->came_to)
		return 0;
	for (size_t i = 0; i < list->count; i++) {
		if (ports_are_same(&list->paths[i].local.address, req->came_to)) {
			list->paths[0] = list->paths[i];
			return 0;
		}
	}
	return fault_set(
		fault, QPLINK_REASON_NO_PATH,
		"the request came to %s, which the listener's device or the settings rule out",
		gid_text(req->came_to->gid).text);
}

void service_request(struct conn *conn, const struct msg *req)
{
	struct conn_manager *manager = manager_of(conn->link->peer);
	const struct target target = target_find(manager, req->service, req->called);
	const struct group *group = group_of_request(manager, req);
	struct listener *listener =
		label_joins_group(&req->label) ? NULL : choose_listener(&target, group);
	struct client *client = listener ? listener->client : group_holder(group);
	struct resolution resolution = { transport_of(conn->link), conn->link->peer->address };
	struct endpoint *endpoint = NULL;
	const struct address dialled =
		listener ? target_address(&target, listener) : target.address;
	struct path_list list;
	struct fault fault;

	if (!endpoint_list_ports(client, conn->link, &req->offer.port, &dialled,
				 listener ? listener->options.device : group->device, &list,
				 &fault) &&
	    !obey_protocol(req, &list, &fault)) {
		resolution.path = list.paths[0];
		endpoint = endpoint_for_request(client, conn, req, &resolution, &fault);
	}
	if (!endpoint) {
		report_request(listener, conn->link, req, &fault);
		engine_close(conn, fault.reason, fault.text, (struct bytes){ 0 });
		return;
	}
	endpoint->attempt->local_is_named = dialled.kind == ADDRESS_IP;
	if (listener)
		assign(endpoint->attempt, listener);
	find_record_once_chosen(endpoint, &list);
}
