// SPDX-License-Identifier: BSD-2-Clause
/* Makes and frees endpoints, and tells their clients what the engine reports. */
#include "daemon/conn/endpoint.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/conn/explain.h"
#include "daemon/conn/group.h"
#include "daemon/conn/service.h"

/*
 * An OFFER costs each host a message and a wake-up. That pays where a move waits for firmware, for
 * hundreds of microseconds, and not where the driver does it all in software.
 */
#define QUICK_MOVE (MILLISECOND / 5)

struct endpoint *endpoint_new(struct conn_manager *manager, struct client *client, uint64_t handle,
			      struct transport *transport, struct port *port, struct fault *fault)
{
	struct endpoint *endpoint;

	if (quota_charge(client->clients->quotas, client->uid, QUOTA_CONNECTIONS, fault))
		return NULL;
	endpoint = calloc(1, sizeof(*endpoint));
	if (endpoint)
		endpoint->handle = handle;
	if (!endpoint || !table_add(client->endpoints, by_handle, handle, endpoint)) {
		free(endpoint);
		quota_refund(client->clients->quotas, client->uid, QUOTA_CONNECTIONS);
		fault_no_memory(fault);
		return NULL;
	}
	endpoint->manager = manager;
	endpoint->client = client;
	endpoint->transport = transport;
	endpoint->port = port ? port_get(port) : NULL;
	endpoint->rd_in_asked = endpoint->rd_out_asked = OPTION_UNSET;
	endpoint->started_at = loop_now(manager->loop);
	return endpoint;
}

void endpoint_hold_rd_in(struct endpoint *endpoint, uint8_t depth)
{
	if (endpoint->port)
		depth_pool_hold(&endpoint->port->device->rd_in_pool, endpoint->client->uid,
				&endpoint->rd_in_held, depth);
}

void endpoint_free(struct endpoint *endpoint)
{
	struct client *client = endpoint->client;

	group_leave(endpoint);
	holder_detach(&endpoint->holder);
	if (endpoint->attempt)
		attempt_end(endpoint->attempt, false);
	table_remove(client->endpoints, by_handle, endpoint);
	endpoint_hold_rd_in(endpoint, 0);
	port_put(endpoint->port);
	quota_refund(client->clients->quotas, client->uid, QUOTA_CONNECTIONS);
	free(endpoint);
}

bool endpoint_change_client(struct endpoint *endpoint, struct client *client)
{
	endpoint_hold_rd_in(endpoint, 0); /* its port is chosen again */
	table_remove(endpoint->client->endpoints, by_handle, endpoint);
	endpoint->client = endpoint->attempt->client = client;
	endpoint->known_to_client = false;
	return table_add(client->endpoints, by_handle, handle, endpoint);
}

struct endpoint *endpoint_find(struct client *client, uint64_t handle)
{
	struct endpoint *endpoint = table_find(client->endpoints, by_handle, &handle);

	return endpoint && endpoint->known_to_client ? endpoint : NULL;
}

void endpoints_close(struct client *client, const struct device *device, enum qplink_reason reason)
{
	struct endpoint *endpoint, *next;

	HASH_ITER(by_handle, client->endpoints, endpoint, next) {
		if (device && (!endpoint->port || endpoint->port->device != device))
			continue;
		if (reason == QPLINK_REASON_NONE)
			endpoint_free(endpoint);
		else
			engine_close(endpoint->holder.conn, reason, NULL, (struct bytes){ 0 });
	}
}

static struct bytes write_record(const struct endpoint *endpoint, uint8_t buffer[IPC_RECORD_MAX])
{
	const struct conn *conn = endpoint->holder.conn;
	struct record record = {
		.transport = endpoint->transport->id,
		.drive = endpoint->drive,
		.is_caller = endpoint->is_caller,
		.peer = endpoint->peer,
		.offer = conn->offer,
		.peer_offer = conn->peer_offer,
		.plan = conn->plan,
		.rd_in_asked = endpoint->rd_in_asked,
		.rd_out_asked = endpoint->rd_out_asked,
		.started_at = endpoint->started_at,
		.group = group_place_of(endpoint),
	};

	engine_make_claim(conn, &record.claim);
	memcpy(record.service, endpoint->service, sizeof(record.service));
	memcpy(record.device, endpoint->port->device->name, sizeof(record.device));
	return record_write(&record, buffer);
}

static void on_choose_path(struct conn_holder *holder)
{
	struct endpoint *endpoint = container_of(holder, struct endpoint, holder);

	if (endpoint->is_caller)
		endpoint_choose_gid(endpoint);
	else
		service_choose_path(endpoint->attempt);
}

static void on_path_changed(struct conn_holder *holder, enum qplink_path_state before)
{
	endpoint_path_changed(container_of(holder, struct endpoint, holder), before);
}

static void on_move_qp(struct conn_holder *holder, struct bytes data)
{
	attempt_move_qp(container_of(holder, struct endpoint, holder)->attempt, data);
}

static void on_advanced(struct conn_holder *holder, enum hs_state before)
{
	struct endpoint *endpoint = container_of(holder, struct endpoint, holder);
	struct conn_observer *observer = endpoint->manager->observer;
	const usec_t now = loop_now(endpoint->manager->loop);

	observer->stage_done(observer, before, now - endpoint->attempt->stage_at);
	if (before < HS_READY) {
		endpoint->history.stage_us[before] =
			(uint32_t)MIN(now - endpoint->attempt->stage_at, UINT32_MAX);
		endpoint->history.stages |= (uint8_t)(1U << before);
	}
	if (before == HS_ACCEPTING)
		endpoint->port->device->moves_quickly =
			now - endpoint->attempt->stage_at < QUICK_MOVE;
	endpoint->attempt->stage_at = now;
}

static void on_ready(struct conn_holder *holder)
{
	struct endpoint *endpoint = container_of(holder, struct endpoint, holder);
	struct conn_observer *observer = endpoint->manager->observer;
	const struct conn *conn = holder->conn;
	struct attempt *attempt = endpoint->attempt;
	uint8_t record[IPC_RECORD_MAX];
	const struct ipc_msg msg = {
		.op = IPC_READY,
		.handle = endpoint->handle,
		.data = { attempt->data, attempt->data_size },
		.ready = { conn->plan, conn->peer_offer, conn->offer.port,
			   write_record(endpoint, record), endpoint_path_state(endpoint),
			   !conn->link->peer->foreign && conn->features & PEER_FEATURE_CONTROL },
	};

	client_send(endpoint->client, &msg);
	negotiate_deciders(&(struct outcome){ &attempt->terms, &attempt->options, &conn->peer_offer,
					      &conn->plan, endpoint->is_caller,
					      attempt->rd_in_is_scarce },
			   endpoint->history.deciders);
	attempt_end(attempt, true);
	observer->ready(observer, endpoint);
	log_debug("QP %u is ready, to QP %u at %s", conn->offer.qpn, conn->peer_offer.qpn,
		  address_text(&endpoint->peer).text);
}

static void on_control(struct conn_holder *holder, struct bytes data)
{
	const struct endpoint *endpoint = container_of(holder, struct endpoint, holder);

	if (client_is_congested(endpoint->client))
		endpoint->manager->transports->security->counters[INCIDENT_CONTROL_DROPPED]++;
	else
		client_send(endpoint->client, &(struct ipc_msg){ .op = IPC_CONTROL,
								 .handle = endpoint->handle,
								 .data = data });
}

static void on_ended(struct conn_holder *holder, const struct ending *ending)
{
	struct endpoint *endpoint = container_of(holder, struct endpoint, holder);
	struct conn_observer *observer = endpoint->manager->observer;
	struct fault fault;
	struct ipc_msg msg = {
		.op = IPC_ENDED,
		.handle = endpoint->handle,
		.data = ending->data,
		.end.reason = ending->reason,
		/* An application's close has no cause. */
		.end.is_inferred = ending->reason == QPLINK_REASON_PEER_CLOSED && ending->text.size,
	};

	explain_ending(endpoint, ending, &fault);
	if (!endpoint->waits || !reason_is_worth_waiting_out(ending->reason))
		observer->ended(observer, endpoint, ending, &fault);
	if (endpoint->known_to_client) {
		msg.end.text = (struct bytes){ (const uint8_t *)fault.text, strlen(fault.text) };
		client_send(endpoint->client, &msg);
	}
	endpoint_free(endpoint);
}

void endpoint_attach(struct endpoint *endpoint, struct conn *conn)
{
	static const struct conn_holder_ops ops = {
		.choose_path = on_choose_path,
		.path_changed = on_path_changed,
		.move_qp = on_move_qp,
		.advanced = on_advanced,
		.ready = on_ready,
		.control = on_control,
		.ended = on_ended,
	};

	holder_attach(&endpoint->holder, &ops, conn);
}
