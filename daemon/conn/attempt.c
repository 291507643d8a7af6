// SPDX-License-Identifier: BSD-2-Clause
/* Gets an endpoint's QP to RTS, by a worker or by the client, and says when it is released. */
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/conn/endpoint.h"
#include "daemon/base/identity.h"
#include "daemon/conn/service.h"
#include "daemon/rdma/partition.h"

/* About 4 s. A peer may not make our QP wait longer than any real subnet would need. */
#define PEERS_PACKET_LIFE_MAX 20

/*
 * This is not part of the attempt, since in a storm most attempts only wait, and should be small.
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
	attempt = malloc(sizeof(*attempt));
	if (!attempt) {
		quota_refund(client->clients->quotas, client->uid, QUOTA_PENDING);
		return fault_no_memory(fault);
	}
	*attempt = (struct attempt){
		.endpoint = endpoint,
		.client = client,
		.handle = endpoint->handle,
		.terms.path = path->local,
		.terms.psn = endpoint->transport->fixed_psn ?: (uint32_t)random_u64(),
		.local = path->source,
		.stage_at = endpoint->started_at,
	};
	endpoint->attempt = attempt;
	endpoint->history.gid_why = path->why;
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

void attempt_drop_data(struct attempt *attempt)
{
	free(attempt->data);
	attempt->data = NULL;
	attempt->data_size = 0;
}

static void attempt_fail(const struct attempt *attempt, const struct fault *fault)
{
	engine_close(attempt->endpoint->holder.conn, fault->reason, fault->text,
		     (struct bytes){ 0 });
}

static void on_record(struct record_wait *wait, const struct path_answer *answer)
{
	struct attempt *attempt = container_of(wait, struct attempt, record_wait);
	const struct offer *theirs = &attempt->endpoint->holder.conn->peer_offer;
	struct local_path *path = &attempt->terms.path;
	struct fault fault;
	int error = 0;

	path->record = answer->record;
	if (answer->verdict == PATH_UNANSWERED || answer->verdict == PATH_DECLINED)
		error = negotiate_without_record(&path->address, &theirs->port, &fault);
	else if (ports_are_in_different_subnets(&path->address, &theirs->port) &&
		 !theirs->held.chosen)
		error = fault_set(
			&fault, QPLINK_REASON_VERSION_MISMATCH,
			"one end is in another InfiniBand subnet, and runs uDAPL or a qplinkd "
			"that knows no routers; upgrade it");
	else if (answer->verdict == PATH_NONE)
		error = fault_set(&fault, QPLINK_REASON_NO_PATH,
				  "the subnet administrator knows no path from %s to %s: they have "
				  "no partition in common, or are on different fabrics",
				  gid_text(path->address.gid).text,
				  gid_text(theirs->port.gid).text);
	if (error)
		attempt_fail(attempt, &fault);
	else
		attempt->after_record(attempt);
}

void attempt_find_record(struct attempt *attempt, uint16_t pkey,
			 void (*then)(struct attempt *attempt))
{
	const struct endpoint *endpoint = attempt->endpoint;
	const struct port_address *ours = &attempt->terms.path.address;
	const struct port_address *theirs = &endpoint->holder.conn->peer_offer.port;
	struct path_question question = {
		.slid = ours->lid,
		.dlid = ports_are_in_different_subnets(ours, theirs) ? 0 : theirs->lid,
		.pkey = pkey ? pkey | PKEY_FULL_MEMBER : 0,
	};

	memcpy(question.sgid, ours->gid, GID_SIZE);
	memcpy(question.dgid, theirs->gid, GID_SIZE);
	attempt->after_record = then;
	attempt->record_wait.answered = on_record;
	if (ours->fabric == FABRIC_INFINIBAND && endpoint->manager->settings->network.path_records)
		path_record_ask(endpoint->port, &question, &attempt->record_wait);
	else
		on_record(&attempt->record_wait, &(struct path_answer){ PATH_UNANSWERED });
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
	path_record_cancel(&attempt->record_wait);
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
		attempt_fail(attempt, fault);
	else
		engine_moved(attempt->endpoint->holder.conn);
	client_move_ended(client);
}

static void ask_client_to_move(struct attempt *attempt)
{
	const struct conn *conn = attempt->endpoint->holder.conn;
	const struct ipc_msg msg = {
		.op = IPC_MOVE,
		.handle = attempt->handle,
		.data = { attempt->data, attempt->data_size },
		.move = { conn->plan, conn->peer_offer, conn->offer.port, { 0 } },
	};

	client_send(attempt->client, &msg);
	attempt_drop_data(attempt);
}

/* Nothing has told the caller of the QP yet, so a plan that differs can do no harm. */
static void check_clients_plan(struct attempt *attempt)
{
	struct conn *conn = attempt->endpoint->holder.conn;
	const bool is_same = plans_equal(attempt->clients_plan, &conn->plan);

	attempt->clients_plan = NULL;
	if (!is_same)
		engine_close(conn, QPLINK_REASON_QP_FAILED,
			     "this host's addresses or settings changed after the QP was moved",
			     (struct bytes){ 0 });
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

/* Indexes move when addresses come and go, so the GID is looked up by value, at the last moment. */
static void apply_plan(struct attempt *attempt)
{
	struct conn *conn = attempt->endpoint->holder.conn;
	struct fault fault;

	if (port_find_gid(attempt->endpoint->port, &conn->offer.port, &conn->plan.sgid_index,
			  &fault))
		attempt_fail(attempt, &fault);
	else if (!attempt->file && attempt->clients_plan)
		check_clients_plan(attempt);
	else if (!attempt->file)
		ask_client_to_move(attempt);
	else if (!start_move(attempt, conn))
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, (struct bytes){ 0 });
}

static void apply_callers_plan(struct attempt *attempt)
{
	struct conn *conn = attempt->endpoint->holder.conn;
	struct fault fault;

	conn->offer.record = attempt->terms.path.record;
	if (negotiate_path(&conn->offer, &conn->peer_offer,
			   attempt->options.timeout != OPTION_UNSET, &conn->plan, &fault))
		attempt_fail(attempt, &fault);
	else
		apply_plan(attempt);
}

void attempt_move_qp(struct attempt *attempt, struct bytes data)
{
	struct endpoint *endpoint = attempt->endpoint;
	struct conn *conn = endpoint->holder.conn;
	const struct offer *theirs = &conn->peer_offer;
	struct fault fault;

	endpoint_hold_rd_in(endpoint, conn->plan.rd_in);
	endpoint_use_agreed_path(endpoint);
	if (partition_settle(endpoint->port, &conn->offer, theirs, endpoint->is_caller,
			     &conn->plan.pkey_index, &fault)) {
		attempt_fail(attempt, &fault);
	} else if (!attempt_keep_data(attempt, data)) {
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, (struct bytes){ 0 });
	} else if (!endpoint->is_caller) {
		apply_plan(attempt);
	} else if (theirs->record.dlid && conn->offer.port.fabric == FABRIC_INFINIBAND &&
		   !ports_are_in_different_subnets(&conn->offer.port, &theirs->port)) {
		/* Within a subnet, the acceptor's record is reversible and serves both ends. */
		attempt->terms.path.record = theirs->record;
		attempt->terms.path.record.packet_life =
			MIN(theirs->record.packet_life, PEERS_PACKET_LIFE_MAX);
		apply_callers_plan(attempt);
	} else {
		attempt_find_record(attempt, conn->offer.held.chosen, apply_callers_plan);
	}
}
