// SPDX-License-Identifier: BSD-2-Clause
/* A client's connection: its commands go to the engine, and the engine's news come back. */
#include "daemon/conn/endpoint.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/conn/explain.h"
#include "proto/ipc/record.h"
#include "daemon/report/report.h"
#include "daemon/conn/service.h"
#include "daemon/security/quota.h"

struct endpoint *endpoint_new(struct client *client, uint64_t handle,
			      const struct transport *transport, struct port *port,
			      struct fault *fault)
{
	struct endpoint *endpoint;

	if (user_charge(client->daemon, client->uid, QUOTA_CONNECTIONS, fault))
		return NULL;
	endpoint = calloc(1, sizeof(*endpoint));
	if (endpoint)
		endpoint->handle = handle;
	if (!endpoint || !table_add(client->endpoints, by_handle, handle, endpoint)) {
		free(endpoint);
		user_refund(client->daemon, client->uid, QUOTA_CONNECTIONS);
		fault_no_memory(fault);
		return NULL;
	}
	endpoint->client = client;
	endpoint->transport = transport;
	endpoint->port = port ? port_get(port) : NULL;
	endpoint->rd_in_asked = endpoint->rd_out_asked = OPTION_UNSET;
	endpoint->started_at = daemon_now(client->daemon);
	return endpoint;
}

void endpoint_hold_rd_in(struct endpoint *endpoint, uint8_t depth)
{
	if (endpoint->port)
		depth_pool_hold(&endpoint->port->device->rd_in_pool, &endpoint->rd_in_held, depth);
}

void endpoint_free(struct endpoint *endpoint)
{
	struct client *client = endpoint->client;

	if (endpoint->conn)
		endpoint->conn->user = NULL;
	if (endpoint->attempt)
		attempt_end(endpoint->attempt, false);
	table_remove(client->endpoints, by_handle, endpoint);
	endpoint_hold_rd_in(endpoint, 0);
	port_put(endpoint->port);
	user_refund(client->daemon, client->uid, QUOTA_CONNECTIONS);
	free(endpoint);
}

static void attach(struct endpoint *endpoint, struct conn *conn)
{
	endpoint->conn = conn;
	conn->user = endpoint;
	report_began(endpoint);
}

static struct endpoint *begin(struct client *client, uint64_t handle, const char *service,
			      const struct resolution *resolution, struct fault *fault)
{
	struct endpoint *endpoint =
		endpoint_new(client, handle, resolution->transport, resolution->path.port, fault);

	if (!endpoint)
		return NULL;
	endpoint->peer = resolution->peer;
	memcpy(endpoint->service, service, sizeof(endpoint->service));
	if (!attempt_begin(endpoint, &resolution->path, fault))
		return endpoint;
	endpoint_free(endpoint);
	return NULL;
}

static uint8_t rd_in_available(const struct endpoint *endpoint, const struct qp_settings *qp)
{
	const struct device *device = endpoint->port->device;
	const uint32_t total = device_total_rd_in(device, qp->total_rd_in);
	const uint8_t left = depth_pool_limit(&device->rd_in_pool, total, endpoint->rd_in_held);

	/* A manual accept may have moved its QP by what the request showed. */
	if (endpoint->client_knows && endpoint->drive == QPLINK_DRIVE_MANUAL)
		return endpoint->attempt->rd_in_shown;
	if (left < MIN(MIN(device->max_rd_in, qp->max_rd_in), (uint32_t)qp->defaults.rd_in))
		log_warn("%s has an rd_in of only %u left for a connection, out of %u for all; "
			 "lower qp.max_rd_in to share it",
			 device->name, left, total);
	return left;
}

/* Describes the local end, within all limits. */
static void describe_end(const struct endpoint *endpoint, struct qp_settings *qp,
			 struct local_end *end)
{
	const struct attempt *attempt = endpoint->attempt;
	uint8_t available;

	settings_qp(endpoint->client->daemon->settings, endpoint->port->device->name,
		    &endpoint->peer, qp);
	available = rd_in_available(endpoint, qp);
	*end = (struct local_end){
		.terms = { .path = attempt->path, .defaults = qp->defaults, .psn = attempt->psn },
	};
	end->terms.path.max_rd_in =
		(uint8_t)MIN(MIN(end->terms.path.max_rd_in, available), qp->max_rd_in);
	end->terms.path.max_rd_out = (uint8_t)MIN(end->terms.path.max_rd_out, qp->max_rd_out);
	qp_options_init(&end->options);
}

static int check_data(const struct endpoint *endpoint, struct bytes data, struct fault *fault)
{
	const struct transport *transport = endpoint->transport;

	if (data.size <= transport->max_data)
		return 0;
	return fault_set(fault, QPLINK_REASON_INVALID,
			 "%zu bytes of private data are more than the %zu that %s carries",
			 data.size, transport->max_data, transport_name(transport->id));
}

static int check_start(const struct endpoint *endpoint, const struct ipc_msg *msg,
		       struct fault *fault)
{
	const struct ipc_start *start = &msg->start;

	if (start->qp_kind != QP_RC && start->qp_kind != QP_UC)
		return fault_set(fault, QPLINK_REASON_INVALID, "the QP must be RC or UC");
	if (start->qpn > QPN_MAX)
		return fault_set(fault, QPLINK_REASON_INVALID, "%u is not a QP number", start->qpn);
	if (start->drive < QPLINK_DRIVE_DAEMON || start->drive > QPLINK_DRIVE_MANUAL)
		return fault_set(fault, QPLINK_REASON_INVALID, "nobody is to move the QP");
	return check_data(endpoint, msg->data, fault) ?: qp_options_check(&start->options, fault);
}

/* Takes in what CONNECT and ACCEPT have in common. */
static int propose(struct endpoint *endpoint, const struct ipc_msg *msg, struct qp_settings *qp,
		   struct proposal *proposal, struct fault *fault)
{
	const struct ipc_start *start = &msg->start;
	const int error = check_start(endpoint, msg, fault);

	if (error)
		return error;
	if (start->drive == QPLINK_DRIVE_DAEMON) {
		struct verbs_file *file =
			client_file(endpoint->client, start->verbs, endpoint->port->device, fault);

		if (!file)
			return -reason_errno(fault->reason);
		endpoint->attempt->file = verbs_file_get(file);
		endpoint->attempt->qp_handle = start->qp_handle;
	}
	endpoint->drive = start->drive;
	endpoint->rd_in_asked = (int16_t)MIN(start->options.rd_in, INT16_MAX);
	endpoint->rd_out_asked = (int16_t)MIN(start->options.rd_out, INT16_MAX);
	describe_end(endpoint, qp, &proposal->end);
	proposal->end.options = start->options;
	proposal->end.qpn = start->qpn;
	proposal->end.qp_kind = start->qp_kind;
	proposal->process = endpoint->client->process;
	proposal->data = msg->data;
	return 0;
}

/* For a CONNECT or ACCEPT that failed before an attempt took charge of the QP. */
static void release_at_once(struct client *client, const struct ipc_msg *msg)
{
	if (msg->start.drive == QPLINK_DRIVE_DAEMON)
		client_send(client, &(struct ipc_msg){ .op = IPC_RELEASED, .handle = msg->handle });
}

static int send_request(struct endpoint *endpoint, const struct ipc_msg *msg,
			const struct resolution *resolution, struct fault *fault)
{
	struct daemon *daemon = endpoint->client->daemon;
	const uint32_t timeout_ms = msg->start.timeout_ms;
	struct connect_request request = {
		.uid = endpoint->client->uid,
		.service = endpoint->service,
		.called = &endpoint->peer,
		.timeout =
			timeout_ms ? timeout_ms * MILLISECOND : daemon->settings->handshake.timeout,
	};
	struct conn *conn = NULL;
	struct qp_settings qp;
	struct peer_link *link = NULL;

	if (!propose(endpoint, msg, &qp, &request.proposal, fault))
		link = endpoint->transport->reach(daemon, &request, &resolution->path, fault);
	if (link)
		conn = engine_connect(link, &request, fault);
	if (!conn)
		return -reason_errno(fault->reason);
	endpoint->is_caller = endpoint->client_knows = true;
	endpoint_hold_rd_in(endpoint, conn->offer.rd_in);
	attach(endpoint, conn);
	return 0;
}

void endpoint_connect(struct client *client, const struct ipc_msg *msg)
{
	const struct ipc_start *start = &msg->start;
	struct endpoint *endpoint = NULL;
	struct resolution resolution;
	struct fault cause, fault;

	if (!start->service[0])
		fault_set(&cause, QPLINK_REASON_INVALID, "no service was named");
	else if (!resolve_route(client->daemon, &start->route, &resolution, &cause))
		endpoint = begin(client, msg->handle, start->service, &resolution, &cause);
	if (endpoint && !send_request(endpoint, msg, &resolution, &cause))
		return;
	explain_refusal(start, &cause, &fault);
	report_refusal(client->daemon,
		       &(struct refusal){ "connect", client, start->service, &start->route.peer },
		       &fault);
	client_send_fault(client, msg->handle, &fault);
	if (!endpoint || !endpoint->attempt->file)
		release_at_once(client, msg);
	if (endpoint)
		endpoint_free(endpoint);
}

struct endpoint *endpoint_for_request(struct client *client, struct conn *conn,
				      const struct msg *req, const struct resolution *resolution,
				      struct fault *fault)
{
	struct endpoint *endpoint = begin(client, conn->local.serial | IPC_HANDLE_DAEMON,
					  req->service, resolution, fault);

	if (!endpoint)
		return NULL;
	if (!attempt_keep_data(endpoint->attempt, req->data)) {
		endpoint_free(endpoint);
		fault_no_memory(fault);
		return NULL;
	}
	endpoint->attempt->authenticated = link_is_authenticated(conn->link);
	attach(endpoint, conn);
	return endpoint;
}

/* What an accept without wishes would come to. Whether it may is decided at the accept. */
static void draft_plan(const struct endpoint *endpoint, struct ipc_request *shown)
{
	const struct offer *request = &endpoint->conn->peer_offer;
	struct qp_plan *plan = &shown->plan;
	struct qp_settings qp;
	struct local_end end;
	struct fault ignored;
	struct offer reply;

	describe_end(endpoint, &qp, &end);
	end.qp_kind = request->qp_kind;
	shown->max_rd_in = end.terms.path.max_rd_in;
	shown->terms = end.terms;
	shown->has_terms = true;
	negotiate_accept(&end, request, &reply, plan, &ignored);
	port_find_pkey(endpoint->port, reply.pkey, &plan->pkey_index, &ignored);
}

void endpoint_show_request(struct endpoint *endpoint, uint64_t listener)
{
	struct attempt *attempt = endpoint->attempt;
	const struct conn *conn = endpoint->conn;
	const struct resolution resolution = {
		.transport = endpoint->transport,
		.peer = endpoint->peer,
		.path = { .port = endpoint->port,
			  .local = attempt->path,
			  .source = attempt->local },
	};
	struct ipc_msg msg = {
		.op = IPC_REQUEST,
		.handle = endpoint->handle,
		.data = { attempt->data, attempt->data_size },
		.request = { .listener = listener,
			     .offer = conn->peer_offer,
			     .uid = conn->remote.uid,
			     .pid = conn->peer_process.pid,
			     .authenticated = attempt->authenticated },
	};

	resolve_describe(endpoint->client->daemon, &resolution, &msg.request.path);
	draft_plan(endpoint, &msg.request);
	attempt->rd_in_shown = msg.request.max_rd_in;
	endpoint_hold_rd_in(endpoint, msg.request.plan.rd_in);
	client_send(endpoint->client, &msg);
	endpoint->client_knows = true;
	free(attempt->data);
	attempt->data = NULL;
	attempt->data_size = 0;
}

static struct endpoint *find(struct client *client, uint64_t handle)
{
	struct endpoint *endpoint = table_find(client->endpoints, by_handle, &handle);

	return endpoint && endpoint->client_knows ? endpoint : NULL;
}

void endpoint_accept(struct client *client, const struct ipc_msg *msg)
{
	struct endpoint *endpoint = find(client, msg->handle);
	struct proposal proposal;
	struct qp_settings qp;
	struct fault fault;

	if (!endpoint) {
		release_at_once(client, msg);
	} else if (endpoint->conn->hs.state != HS_DECIDING) {
		return;
	} else if (propose(endpoint, msg, &qp, &proposal, &fault)) {
		engine_close(endpoint->conn, fault.reason, fault.text, (struct bytes){ 0 });
		release_at_once(client, msg);
	} else {
		listener_forget(endpoint->attempt);
		engine_accept(endpoint->conn, &proposal);
	}
}

static void reject(struct endpoint *endpoint, struct bytes data)
{
	struct fault fault;

	endpoint->client_knows = false;
	if (check_data(endpoint, data, &fault))
		engine_close(endpoint->conn, QPLINK_REASON_REJECTED, fault.text,
			     (struct bytes){ 0 });
	else
		engine_close(endpoint->conn, QPLINK_REASON_REJECTED, NULL, data);
}

static void close_for_client(struct endpoint *endpoint, const struct ipc_end *end)
{
	enum qplink_reason reason = end->reason;
	char cause[QPLINK_MESSAGE_MAX + 1] = "";

	/* A client speaks for itself, and cannot put other reasons in the daemon's mouth. */
	if (reason != QPLINK_REASON_QP_FAILED && reason != QPLINK_REASON_NO_RESOURCES &&
	    reason != QPLINK_REASON_DEVICE_REMOVED && reason != QPLINK_REASON_TIMED_OUT)
		reason = endpoint->conn->hs.state == HS_DECIDING ? QPLINK_REASON_REJECTED :
								   QPLINK_REASON_CLOSED;
	if (end->text.size)
		memcpy(cause, end->text.data, end->text.size);
	endpoint->client_knows = false;
	engine_close(endpoint->conn, reason, cause, (struct bytes){ 0 });
}

void endpoint_obey(struct client *client, const struct ipc_msg *msg)
{
	struct endpoint *endpoint = find(client, msg->handle);

	if (!endpoint)
		return;
	if (msg->op == IPC_CLOSE)
		close_for_client(endpoint, &msg->end);
	else if (msg->op == IPC_REJECT && endpoint->conn->hs.state == HS_DECIDING)
		reject(endpoint, msg->data);
	else if (msg->op == IPC_MOVED && endpoint->drive != QPLINK_DRIVE_DAEMON)
		engine_moved(endpoint->conn);
	else if (msg->op == IPC_NOTIFY)
		engine_notify(endpoint->conn);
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
			engine_close(endpoint->conn, reason, NULL, (struct bytes){ 0 });
	}
}

static struct bytes write_record(const struct endpoint *endpoint, uint8_t buffer[IPC_RECORD_MAX])
{
	const struct conn *conn = endpoint->conn;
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
	};

	engine_describe(conn, &record.claim);
	memcpy(record.service, endpoint->service, sizeof(record.service));
	memcpy(record.device, endpoint->port->device->name, sizeof(record.device));
	return record_write(&record, buffer);
}

void endpoint_ready(struct conn *conn)
{
	struct endpoint *endpoint = conn->user;
	struct attempt *attempt = endpoint->attempt;
	uint8_t record[IPC_RECORD_MAX];
	const struct ipc_msg msg = {
		.op = IPC_READY,
		.handle = endpoint->handle,
		.data = { attempt->data, attempt->data_size },
		.ready = { conn->plan, conn->peer_offer, conn->offer.port,
			   write_record(endpoint, record) },
	};

	client_send(endpoint->client, &msg);
	attempt_end(attempt, true);
	report_ready(endpoint);
	log_debug("QP %u is ready, to QP %u at %s", conn->offer.qpn, conn->peer_offer.qpn,
		  address_text(&endpoint->peer).text);
}

void endpoint_ended(struct conn *conn, const struct ending *ending)
{
	struct endpoint *endpoint = conn->user;
	struct fault fault;
	struct ipc_msg msg = {
		.op = IPC_ENDED,
		.handle = endpoint->handle,
		.data = ending->data,
		.end.reason = ending->reason,
	};

	explain_ending(endpoint, ending, &fault);
	report_ended(endpoint, ending, &fault);
	if (endpoint->client_knows) {
		msg.end.text = (struct bytes){ (const uint8_t *)fault.text, strlen(fault.text) };
		client_send(endpoint->client, &msg);
	}
	endpoint_free(endpoint);
}
