// SPDX-License-Identifier: BSD-2-Clause
/* Takes the clients' claims, watches the orphans, and waits for listeners to return. */
#include "daemon/conn/recovery.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/identity.h"
#include "daemon/conn/endpoint.h"
#include "daemon/conn/group.h"

#define UNCLAIMED "the application closed it while qplinkd was away"

/* Absent owners are looked for this often, which takes no descriptor for each. */
#define OWNER_CHECK_INTERVAL (250 * MILLISECOND)

/* A library context that has orphans, and has not come back yet. */
struct absent_owner {
	struct context_key key;
	struct process_id process;
	struct orphan *orphans;
	UT_hash_handle by_key;
};

struct orphan {
	struct conn_holder holder;
	struct absent_owner *owner;
	struct orphan *prev, *next;
};

/* Frees its owner too, if it was the last. */
static void orphan_free(struct conn_manager *manager, struct orphan *orphan)
{
	struct absent_owner *owner = orphan->owner;

	quota_refund(manager->quotas, owner->key.uid, QUOTA_CONNECTIONS);
	holder_detach(&orphan->holder);
	DL_DELETE(owner->orphans, orphan);
	free(orphan);
	manager->recovery.orphan_count--;
	if (owner->orphans)
		return;
	table_remove(manager->recovery.absent_owners, by_key, owner);
	free(owner);
}

static void on_orphan_ended(struct conn_holder *holder, const struct ending *ending)
{
	orphan_free(manager_of(holder->conn->link->peer),
		    container_of(holder, struct orphan, holder));
}

static const struct conn_holder_ops orphan_ops = { .ended = on_orphan_ended };

/* The owner is freed with its last orphan. */
static void end_orphans(struct absent_owner *owner, enum qplink_reason reason)
{
	struct orphan *orphan, *next;

	DL_FOREACH_SAFE(owner->orphans, orphan, next)
		engine_close(orphan->holder.conn, reason,
			     reason == QPLINK_REASON_CLOSED ? UNCLAIMED : NULL,
			     (struct bytes){ 0 });
}

static void schedule_owner_check(struct conn_manager *manager)
{
	struct recovery *recovery = &manager->recovery;

	if (recovery->absent_owners && !loop_timer_is_running(&recovery->owner_check))
		loop_timer_start(manager->loop, &recovery->owner_check, OWNER_CHECK_INTERVAL);
}

static void check_absent_owners(struct loop_timer *timer)
{
	struct conn_manager *manager =
		container_of(timer, struct conn_manager, recovery.owner_check);
	struct absent_owner *owner, *next;

	HASH_ITER(by_key, manager->recovery.absent_owners, owner, next)
		if (process_has_ended(&owner->process))
			end_orphans(owner, QPLINK_REASON_PEER_DIED);
	schedule_owner_check(manager);
}

/* Finds or makes one. Returns NULL if memory is short. */
static struct absent_owner *absent_owner_get(struct recovery *recovery,
					     const struct context_key *key,
					     const struct process_id *process)
{
	struct absent_owner *owner = table_find(recovery->absent_owners, by_key, key);

	if (owner)
		return owner;
	owner = malloc(sizeof(*owner));
	if (!owner)
		return NULL;
	*owner = (struct absent_owner){ .key = *key, .process = *process };
	if (table_add(recovery->absent_owners, by_key, key, owner))
		return owner;
	free(owner);
	return NULL;
}

/* Without memory the connection has no holder, but can still be claimed. */
static void orphan_new(struct conn_manager *manager, struct conn *conn,
		       const struct context_key *key)
{
	struct orphan *orphan = calloc(1, sizeof(*orphan));

	if (orphan)
		orphan->owner = absent_owner_get(&manager->recovery, key, &conn->process);
	if (!orphan || !orphan->owner) {
		quota_refund(manager->quotas, key->uid, QUOTA_CONNECTIONS);
		free(orphan);
		return;
	}
	DL_APPEND(orphan->owner->orphans, orphan);
	holder_attach(&orphan->holder, &orphan_ops, conn);
	manager->recovery.orphan_count++;
	schedule_owner_check(manager);
}

void recovery_orphan_found(struct conn *conn)
{
	const struct context_key key = { .context = conn->process.context, .uid = conn->local.uid };
	struct conn_manager *manager = manager_of(conn->link->peer);
	const struct client *client = table_find(manager->clients->by_key, by_key, &key);
	struct fault fault;

	if (client && client->registered)
		engine_close(conn, QPLINK_REASON_CLOSED, UNCLAIMED, (struct bytes){ 0 });
	else if (quota_charge(manager->quotas, key.uid, QUOTA_CONNECTIONS, &fault))
		engine_close(conn, fault.reason, fault.text, (struct bytes){ 0 });
	else
		orphan_new(manager, conn, &key);
}

void recovery_registered(struct conn_manager *manager, struct client *client)
{
	struct absent_owner *owner =
		table_find(manager->recovery.absent_owners, by_key, &client->key);

	client->registered = true;
	if (owner)
		end_orphans(owner, QPLINK_REASON_CLOSED);
}

static void restore(struct endpoint *endpoint, struct conn *conn, const struct record *record)
{
	endpoint_attach(endpoint, conn);
	conn->offer = record->offer;
	conn->peer_offer = record->peer_offer;
	conn->plan = record->plan;
	endpoint->peer = record->peer;
	memcpy(endpoint->service, record->service, sizeof(endpoint->service));
	endpoint->drive = record->drive;
	endpoint->is_caller = record->is_caller;
	endpoint->known_to_client = true;
	endpoint->rd_in_asked = (int16_t)record->rd_in_asked;
	endpoint->rd_out_asked = (int16_t)record->rd_out_asked;
	endpoint_hold_rd_in(endpoint, record->plan.rd_in);
	endpoint->started_at = MIN(record->started_at, loop_now(endpoint->manager->loop));
}

/* The record has the name that the device had then. After a rename, the QP's GID leads to it. */
static const struct device *find_device(const struct devices *devices, const struct record *record)
{
	const struct device *device = devices_find(devices, record->device);

	if (device)
		return device;
	LL_FOREACH(devices_first(devices), device) {
		const struct port *port = device_port(device, record->plan.port_num);

		if (port && port_entry(port, &record->offer.port, record->plan.sgid_index))
			break;
	}
	return device;
}

static int resume(struct conn_manager *manager, struct client *client, uint64_t handle,
		  struct transport *transport, struct record *record, struct fault *fault)
{
	const struct device *device = find_device(manager->transports->devices, record);
	struct port *port = device ? device_port(device, record->plan.port_num) : NULL;
	struct endpoint *endpoint;
	struct conn_holder *holder;
	struct conn *conn;
	const int error = transport->ops->prepare_claim(transport, &record->claim, fault);

	if (error)
		return error;
	record->claim.process = client->process;
	conn = engine_claim(&manager->engine, &record->claim, fault);
	if (!conn)
		return -reason_errno(fault->reason);
	/* The orphan goes first, or a user at the quota would have no room for what is theirs. */
	holder = conn->user;
	if (holder) {
		assert(holder->ops == &orphan_ops);
		orphan_free(manager, container_of(holder, struct orphan, holder));
	}
	endpoint = endpoint_new(manager, client, handle, transport, port, fault);
	if (!endpoint) {
		engine_close(conn, fault->reason, fault->text, (struct bytes){ 0 });
		return -reason_errno(fault->reason);
	}
	restore(endpoint, conn, record);
	if (!group_enter(endpoint, record->group)) {
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, (struct bytes){ 0 });
	} else if (!device) {
		engine_close(conn, QPLINK_REASON_DEVICE_REMOVED, NULL, (struct bytes){ 0 });
	} else if (port) {
		endpoint_use_agreed_path(endpoint);
		if (endpoint_path_state(endpoint) != QPLINK_PATH_UNCHECKED)
			endpoint_send_path_state(endpoint);
		endpoint_check_gid(endpoint);
	}
	return 0;
}

static int claim(struct conn_manager *manager, struct client *client, const struct ipc_msg *msg,
		 struct record *record, struct fault *fault)
{
	struct transport *transport =
		record_read(msg->data, record) ?
			transports_find(manager->transports, record->transport) :
			NULL;

	if (!transport)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "qplinkd cannot read its record");
	if (record->claim.local.uid != client->uid)
		return fault_set(fault, QPLINK_REASON_DENIED, "it belongs to another user");
	switch (transport->after_restart) {
	case RESTART_RESUMES:
		return resume(manager, client, msg->handle, transport, record, fault);
	case RESTART_ENDS:
		return fault_set(fault, QPLINK_REASON_DAEMON_RESTARTED,
				 "%s connections do not outlive qplinkd; connect again",
				 transport_name(transport->id));
	case RESTART_DETACHES:
		break;
	}
	return 0;
}

void recovery_claim(struct conn_manager *manager, struct client *client, const struct ipc_msg *msg)
{
	struct fault cause, fault;
	struct record record;

	if (!claim(manager, client, msg, &record, &cause))
		return;
	fault_set(&fault, cause.reason,
		  "the connection for \"%s\" with %s through %s ended while qplinkd was away: %s",
		  record.service, address_text(&record.peer).text, record.device, cause.text);
	text_make_printable(fault.text);
	client_send_fault(client, msg->handle, &fault);
}

static void on_grace_over(struct loop_timer *timer)
{
	engine_recall_requests(
		&container_of(timer, struct conn_manager, recovery.grace_over)->engine);
}

bool recovery_defer_request(struct conn_manager *manager)
{
	const usec_t uptime = loop_now(manager->loop) - manager->started_at;
	const usec_t grace = manager->settings->daemon.grace;

	if (uptime >= grace)
		return false;
	loop_timer_start(manager->loop, &manager->recovery.grace_over, grace - uptime);
	return true;
}

void recovery_listener_opened(struct conn_manager *manager)
{
	if (loop_timer_is_running(&manager->recovery.grace_over))
		engine_recall_requests(&manager->engine);
}

void recovery_init(struct conn_manager *manager)
{
	loop_timer_init(&manager->recovery.owner_check, check_absent_owners);
	loop_timer_init(&manager->recovery.grace_over, on_grace_over);
}

void recovery_destroy(struct conn_manager *manager)
{
	struct recovery *recovery = &manager->recovery;

	while (recovery->absent_owners) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the head replaces it */
		orphan_free(manager, recovery->absent_owners->orphans);
	}
	loop_timer_cancel(manager->loop, &recovery->owner_check);
	loop_timer_cancel(manager->loop, &recovery->grace_over);
}
