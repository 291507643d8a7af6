// SPDX-License-Identifier: BSD-2-Clause
/* Gets an endpoint's QP to RTS, by a worker or by the client, and says when it is released. */
#include <stdlib.h>

#include "daemon/conn/endpoint.h"
#include "daemon/base/identity.h"
#include "daemon/conn/service.h"

/* This is not part of the attempt, since in a storm most attempts only wait, and should be small.
 */
struct attempt_move {
	struct move move;
	struct attempt *attempt;
};

int attempt_begin(struct endpoint *endpoint, const struct path *path, struct fault *fault)
{
	struct client *client = endpoint->client;
	const int error = quota_charge(client->clients->quotas, client->uid, QUOTA_PENDING, fault);
	struct attempt *attempt;

	if (error)
		return error;
	attempt = calloc(1, sizeof(*attempt));
	if (!attempt) {
		quota_refund(client->clients->quotas, client->uid, QUOTA_PENDING);
		return fault_no_memory(fault);
	}
	attempt->endpoint = endpoint;
	attempt->client = client;
	attempt->handle = endpoint->handle;
	attempt->terms.path = path->local;
	attempt->local = path->source;
	attempt->terms.psn = endpoint->transport->fixed_psn ?: (uint32_t)random_u64();
	attempt->stage_at = endpoint->started_at;
	endpoint->attempt = attempt;
	return 0;
}

bool attempt_keep_data(struct attempt *attempt, struct bytes data)
{
	if (!data.size)
		return true;
	attempt->data = malloc(data.size);
	if (!attempt->data)
		return false;
	attempt->data_size = data.size;
	memcpy(attempt->data, data.data, data.size);
	return true;
}

static void attempt_free(struct attempt *attempt, bool ready)
{
	struct client *client = attempt->client;

	if (attempt->file && !ready)
		client_send(client,
			    &(struct ipc_msg){ .op = IPC_RELEASED, .handle = attempt->handle });
	verbs_file_put(attempt->file);
	quota_refund(client->clients->quotas, client->uid, QUOTA_PENDING);
	free(attempt->data);
	free(attempt);
}

void attempt_end(struct attempt *attempt, bool ready)
{
	listener_forget(attempt);
	attempt->endpoint->attempt = NULL;
	attempt->endpoint = NULL;
	if (attempt->moving) {
		if (!move_cancel(&attempt->moving->move))
			return;
		free(attempt->moving);
		attempt->client->moves_in_flight--;
	}
	attempt_free(attempt, ready);
}

static void on_moved(struct move *move, const struct fault *fault)
{
	struct attempt *attempt = container_of(move, struct attempt_move, move)->attempt;
	struct client *client = attempt->client;

	free(attempt->moving);
	attempt->moving = NULL;
	if (!attempt->endpoint)
		attempt_free(attempt, false);
	else if (fault)
		engine_close(attempt->endpoint->holder.conn, fault->reason, fault->text,
			     (struct bytes){ 0 });
	else
		engine_moved(attempt->endpoint->holder.conn);
	client_move_ended(client);
}

/* Indexes move when addresses come and go, so they are looked up by value, at the last moment. */
static int find_indexes(struct port *port, struct conn *conn, struct fault *fault)
{
	const int error = port_find_gid(port, &conn->offer.port, &conn->plan.sgid_index, fault);

	if (error)
		return error;
	return port_find_pkey(port, conn->offer.pkey, &conn->plan.pkey_index, fault);
}

static void ask_client_to_move(const struct endpoint *endpoint, struct bytes data)
{
	const struct conn *conn = endpoint->holder.conn;
	const struct ipc_msg msg = {
		.op = IPC_MOVE,
		.handle = endpoint->handle,
		.data = data,
		.move = { conn->plan, conn->peer_offer, conn->offer.port, { 0 } },
	};

	client_send(endpoint->client, &msg);
}

static bool start_move(struct attempt *attempt, const struct conn *conn)
{
	attempt->moving = malloc(sizeof(*attempt->moving));
	if (!attempt->moving)
		return false;
	*attempt->moving = (struct attempt_move){ .move.done = on_moved, .attempt = attempt };
	attempt->client->moves_in_flight++;
	move_start(&attempt->moving->move, attempt->file, attempt->qp_handle, &conn->plan,
		   conn->offer.port.gid);
	return true;
}

void attempt_move_qp(struct attempt *attempt, struct bytes data)
{
	struct endpoint *endpoint = attempt->endpoint;
	struct conn *conn = endpoint->holder.conn;
	struct fault fault;

	endpoint_hold_rd_in(endpoint, conn->plan.rd_in);
	if (find_indexes(endpoint->port, conn, &fault))
		engine_close(conn, fault.reason, fault.text, (struct bytes){ 0 });
	else if (!attempt->file)
		ask_client_to_move(endpoint, data);
	else if (!attempt_keep_data(attempt, data) || !start_move(attempt, conn))
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, (struct bytes){ 0 });
}
