// SPDX-License-Identifier: BSD-2-Clause
/* Claims, orphans, and the wait for listeners. */
#include "daemon/conn/recovery.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/identity.h"
#include "daemon/conn/endpoint.h"
#include "proto/ipc/record.h"
#include "daemon/transport/native/native.h"
#include "daemon/security/quota.h"

/* Absent owners are looked for this often, which takes no descriptor for each. */
#define ROLL_CALL (250 * MILLISECOND)

struct recovery {
	struct daemon *daemon;
	struct absentee *absentees;
	uint32_t orphans;
	struct event *roll_call;
	struct event *grace_over; /* pending once a request has been put off */
};

/* An owner that has not come back yet. */
struct absentee {
	struct context_key key;
	struct process_id process;
	struct orphan *orphans;
	UT_hash_handle by_key;
};

struct orphan {
	struct conn *conn;
	struct absentee *absentee;
	struct orphan *prev, *next;
};

static void absentee_drop_if_empty(struct recovery *recovery, struct absentee *absentee)
{
	if (absentee->orphans)
		return;
	table_remove(recovery->absentees, by_key, absentee);
	free(absentee);
}

static void orphan_free(struct recovery *recovery, struct orphan *orphan)
{
	struct absentee *absentee = orphan->absentee;

	user_refund(recovery->daemon, absentee->key.uid, QUOTA_CONNECTIONS);
	orphan->conn->user = NULL;
	DL_DELETE(absentee->orphans, orphan);
	free(orphan);
	recovery->orphans--;
	absentee_drop_if_empty(recovery, absentee);
}

void orphan_ended(struct conn *conn)
{
	orphan_free(daemon_of(conn->link->peer)->recovery, conn->user);
}

/* Frees the absentee with its last orphan. */
static void end_orphans(struct absentee *absentee, enum qplink_reason reason)
{
	struct orphan *orphan, *next;

	DL_FOREACH_SAFE(absentee->orphans, orphan, next)
		engine_close(orphan->conn, reason, NULL, (struct bytes){ 0 });
}

static void schedule_roll_call(struct recovery *recovery)
{
	const struct timeval wait = to_timeval(ROLL_CALL);

	if (recovery->absentees && !evtimer_pending(recovery->roll_call, NULL))
		evtimer_add(recovery->roll_call, &wait);
}

static void on_roll_call(evutil_socket_t fd, short what, void *arg)
{
	struct recovery *recovery = arg;
	struct absentee *absentee, *next;

	HASH_ITER(by_key, recovery->absentees, absentee, next)
		if (process_has_ended(&absentee->process))
			end_orphans(absentee, QPLINK_REASON_PEER_DIED);
	schedule_roll_call(recovery);
}

static struct absentee *absentee_for(struct recovery *recovery, const struct context_key *key,
				     const struct process_id *process)
{
	struct absentee *absentee = table_find(recovery->absentees, by_key, key);

	if (absentee)
		return absentee;
	absentee = malloc(sizeof(*absentee));
	if (!absentee)
		return NULL;
	*absentee = (struct absentee){ .key = *key, .process = *process };
	if (table_add(recovery->absentees, by_key, key, absentee))
		return absentee;
	free(absentee);
	return NULL;
}

/* Without memory the connection stays as it is, and can still be claimed. */
static void watch(struct recovery *recovery, struct conn *conn, const struct context_key *key)
{
	struct orphan *orphan = malloc(sizeof(*orphan));
	struct absentee *absentee = orphan ? absentee_for(recovery, key, &conn->process) : NULL;

	if (!absentee) {
		user_refund(recovery->daemon, key->uid, QUOTA_CONNECTIONS);
		free(orphan);
		return;
	}
	*orphan = (struct orphan){ .conn = conn, .absentee = absentee };
	DL_APPEND(absentee->orphans, orphan);
	conn->user = orphan;
	recovery->orphans++;
	schedule_roll_call(recovery);
}

void orphan_found(struct conn *conn)
{
	const struct context_key key = { .context = conn->process.context, .uid = conn->local.uid };
	struct daemon *daemon = daemon_of(conn->link->peer);
	const struct client *client = table_find(daemon->clients->by_key, by_key, &key);
	struct fault fault;

	if (client && client->registered)
		engine_close(conn, QPLINK_REASON_CLOSED, NULL, (struct bytes){ 0 });
	else if (user_charge(daemon, key.uid, QUOTA_CONNECTIONS, &fault))
		engine_close(conn, fault.reason, fault.text, (struct bytes){ 0 });
	else
		watch(daemon->recovery, conn, &key);
}

void recovery_registered(struct client *client)
{
	struct recovery *recovery = client->daemon->recovery;
	struct absentee *absentee = table_find(recovery->absentees, by_key, &client->key);

	client->registered = true;
	if (absentee)
		end_orphans(absentee, QPLINK_REASON_CLOSED);
}

static void restore(struct endpoint *endpoint, struct conn *conn, const struct record *record)
{
	struct daemon *daemon = endpoint->client->daemon;

	if (conn->user)
		orphan_free(daemon->recovery, conn->user);
	conn->user = endpoint;
	conn->offer = record->offer;
	conn->peer_offer = record->peer_offer;
	conn->plan = record->plan;
	endpoint->conn = conn;
	endpoint->peer = record->peer;
	memcpy(endpoint->service, record->service, sizeof(endpoint->service));
	endpoint->drive = record->drive;
	endpoint->is_caller = record->is_caller;
	endpoint->client_knows = true;
	endpoint->rd_in_asked = (int16_t)record->rd_in_asked;
	endpoint->rd_out_asked = (int16_t)record->rd_out_asked;
	endpoint_hold_rd_in(endpoint, record->plan.rd_in);
	endpoint->started_at = MIN(record->started_at, daemon_now(daemon));
}

/* The address in a claim is the application's word, just as in a connect. */
static struct conn *claim_for(struct client *client, struct claim *claim, struct fault *fault)
{
	struct daemon *daemon = client->daemon;

	if (!engine_peer_by_id(&daemon->engine, &claim->host) &&
	    !native_peer_at(daemon, &claim->address, client->uid, fault))
		return NULL;
	claim->process = client->process;
	return engine_claim(&daemon->engine, claim, fault);
}

static int resume(struct client *client, uint64_t handle, const struct transport *transport,
		  struct record *record, struct fault *fault)
{
	struct daemon *daemon = client->daemon;
	const struct device *device = devices_find(daemon->devices, record->device);
	struct port *port = device ? device_port(device, record->plan.port_num) : NULL;
	struct endpoint *endpoint;
	struct conn *conn;

	conn = claim_for(client, &record->claim, fault);
	if (!conn)
		return -reason_errno(fault->reason);
	/* The orphan goes first, or a user at the quota would have no room for what is theirs. */
	if (conn->user)
		orphan_free(daemon->recovery, conn->user);
	endpoint = endpoint_new(client, handle, transport, port, fault);
	if (!endpoint) {
		engine_close(conn, fault->reason, fault->text, (struct bytes){ 0 });
		return -reason_errno(fault->reason);
	}
	restore(endpoint, conn, record);
	if (!device)
		engine_close(conn, QPLINK_REASON_DEVICE_REMOVED, NULL, (struct bytes){ 0 });
	return 0;
}

static int claim(struct client *client, const struct ipc_msg *msg, struct record *record,
		 struct fault *fault)
{
	const struct transport *transport =
		record_read(msg->data, record) ? transport_find(record->transport) : NULL;

	if (!transport)
		return fault_set(fault, QPLINK_REASON_PROTOCOL_ERROR,
				 "qplinkd cannot read its record");
	if (record->claim.local.uid != client->uid)
		return fault_set(fault, QPLINK_REASON_DENIED, "it belongs to another user");
	switch (transport->after_restart) {
	case RESTART_RESUMES:
		return resume(client, msg->handle, transport, record, fault);
	case RESTART_ENDS:
		return fault_set(fault, QPLINK_REASON_DAEMON_RESTARTED,
				 "%s connections do not outlive qplinkd; connect again",
				 transport_name(transport->id));
	case RESTART_DETACHES:
		break;
	}
	return 0;
}

void recovery_claim(struct client *client, const struct ipc_msg *msg)
{
	struct fault cause, fault;
	struct record record;

	if (!claim(client, msg, &record, &cause))
		return;
	fault_set(&fault, cause.reason,
		  "the connection for \"%s\" with %s through %s ended while qplinkd was away: %s",
		  record.service, address_text(&record.peer).text, record.device, cause.text);
	text_make_printable(fault.text);
	client_send_fault(client, msg->handle, &fault);
}

static void recall_requests(struct daemon *daemon)
{
	daemon_wake(daemon);
	engine_recall_requests(&daemon->engine);
}

static void on_grace_over(evutil_socket_t fd, short what, void *arg)
{
	recall_requests(arg);
}

bool recovery_put_off(struct recovery *recovery)
{
	struct daemon *daemon = recovery->daemon;
	const usec_t uptime = daemon_now(daemon) - daemon->started_at;
	struct timeval wait;

	if (uptime >= daemon->settings->daemon.grace)
		return false;
	wait = to_timeval(daemon->settings->daemon.grace - uptime);
	return !evtimer_add(recovery->grace_over, &wait);
}

void recovery_listener_opened(struct recovery *recovery)
{
	if (evtimer_pending(recovery->grace_over, NULL))
		recall_requests(recovery->daemon);
}

uint32_t recovery_orphans(const struct recovery *recovery)
{
	return recovery->orphans;
}

struct recovery *recovery_new(struct daemon *daemon)
{
	struct recovery *recovery = calloc(1, sizeof(*recovery));

	if (!recovery)
		return NULL;
	recovery->daemon = daemon;
	recovery->roll_call = evtimer_new(daemon->base, on_roll_call, recovery);
	recovery->grace_over = evtimer_new(daemon->base, on_grace_over, daemon);
	if (recovery->roll_call && recovery->grace_over)
		return recovery;
	recovery_free(recovery);
	return NULL;
}

void recovery_free(struct recovery *recovery)
{
	if (!recovery)
		return;
	while (recovery->absentees) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): removing the head replaces it */
		orphan_free(recovery, recovery->absentees->orphans);
	}
	event_discard(recovery->roll_call);
	event_discard(recovery->grace_over);
	free(recovery);
}
