// SPDX-License-Identifier: BSD-2-Clause
/* The start of a handshake: a client's CONNECT, a peer's request, and the client's ACCEPT. */
#include <sys/param.h>

#include "daemon/client/loan.h"
#include "daemon/conn/explain.h"
#include "daemon/conn/group.h"
#include "daemon/conn/service.h"
#include "daemon/rdma/driver.h"
#include "daemon/rdma/partition.h"
#include "proto/base/transport.h"

static void begin_handshake(struct endpoint *endpoint, struct conn *conn)
{
	struct conn_observer *observer = endpoint->manager->observer;

	endpoint_attach(endpoint, conn);
	observer->began(observer, endpoint);
}

static struct endpoint *endpoint_new_with_attempt(struct conn_manager *manager,
						  struct client *client, uint64_t handle,
						  const char *service,
						  const struct resolution *resolution,
						  struct fault *fault)
{
	struct endpoint *endpoint = endpoint_new(manager, client, handle, resolution->transport,
						 resolution->path.port, fault);

	if (!endpoint)
		return NULL;
	endpoint->peer = resolution->peer;
	memcpy(endpoint->service, service, sizeof(endpoint->service));
	if (!attempt_begin(endpoint, &resolution->path, fault))
		return endpoint;
	endpoint_free(endpoint);
	return NULL;
}

static void read_qp_settings(const struct endpoint *endpoint, struct qp_settings *qp)
{
	settings_qp(endpoint->manager->settings, endpoint_scope(endpoint), qp);
}

/* Sets the attempt's limit on rd_in, by the settings and what is left of the device's total. */
static void limit_rd_in(const struct endpoint *endpoint)
{
	const struct device *device = endpoint->port->device;
	struct qp_terms *terms = &endpoint->attempt->terms;
	struct qp_settings qp;
	uint32_t total;
	uint8_t most, left;

	read_qp_settings(endpoint, &qp);
	total = device_total_rd_in(device, qp.total_rd_in);
	left = depth_pool_limit(&device->rd_in_pool, total, endpoint->client->uid,
				endpoint->rd_in_held);
	most = (uint8_t)MIN(device->max_rd_in, qp.max_rd_in);
	if (left < MIN(most, terms->defaults.rd_in))
		log_warn(
			"%s has an rd_in of only %u left for a connection of uid %u, out of %u for all; "
			"lower qp.max_rd_in to share it",
			device->name, left, endpoint->client->uid, total);
	terms->path.max_rd_in = MIN(most, left);
	endpoint->attempt->rd_in_is_scarce = left < most;
}

/* Completes the attempt's terms with the configured defaults and limits. */
static void complete_terms(const struct endpoint *endpoint)
{
	struct qp_terms *terms = &endpoint->attempt->terms;
	struct qp_settings qp;

	read_qp_settings(endpoint, &qp);
	terms->defaults = qp.defaults;
	terms->path.max_rd_out = (uint8_t)MIN(terms->path.max_rd_out, qp.max_rd_out);
	limit_rd_in(endpoint);
}

static int check_fixed_mtu(const struct endpoint *endpoint, int32_t wanted, struct fault *fault)
{
	const struct qp_terms *terms = &endpoint->attempt->terms;
	const uint32_t asked = (uint32_t)(wanted != OPTION_UNSET ? wanted : terms->defaults.mtu);
	const uint32_t room = mtu_bytes(port_gid_mtu(endpoint->port, terms->path.address.gid));
	const uint32_t mtu = mtu_bytes(terms->path.address.mtu);

	if (MIN(asked, room) >= mtu)
		return 0;
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "%s can use only an MTU of %u, but %s allows only %u",
			 endpoint->port->device->name, mtu,
			 asked < room ? "the connection" : "its interface", MIN(asked, room));
}

static int check_start(const struct endpoint *endpoint, const struct ipc_msg *msg,
		       struct fault *fault)
{
	const struct ipc_start *start = &msg->start;
	const struct qp_type *type = qp_type_find(start->qp_kind);
	int error;

	if (!type)
		return fault_set(fault, QPLINK_REASON_INVALID, "the QP must be RC, UC, UD or XRC");
	if (!type->is_in_first_release && start->drive == QPLINK_DRIVE_DAEMON)
		return fault_set(fault, QPLINK_REASON_INVALID, "qplinkd cannot move %s QP",
				 type->name_with_article);
	if (start->qpn > QPN_MAX)
		return fault_set(fault, QPLINK_REASON_INVALID, "%u is not a QP number", start->qpn);
	if (start->drive < QPLINK_DRIVE_DAEMON || start->drive > QPLINK_DRIVE_MANUAL)
		return fault_set(fault, QPLINK_REASON_INVALID, "nobody is to move the QP");
	error = transport_check_data(endpoint->transport->id,
				     msg->op == IPC_CONNECT ? DATA_OF_REQUEST : DATA_OF_ACCEPT,
				     msg->data.size, fault);
	if (!error)
		error = qp_options_check(&start->options, fault);
	if (!error && endpoint->attempt->terms.path.address.flags & PORT_FIXED_MTU)
		error = check_fixed_mtu(endpoint, start->options.mtu, fault);
	return error;
}

/* Takes in what CONNECT and ACCEPT have in common. */
static int fill_proposal(struct endpoint *endpoint, const struct ipc_msg *msg,
			 struct proposal *proposal, struct fault *fault)
{
	const struct ipc_start *start = &msg->start;
	const int error = check_start(endpoint, msg, fault);

	if (error)
		return error;
	if (start->drive == QPLINK_DRIVE_DAEMON) {
		struct verbs_file *file = loan_find_file(endpoint->client, start->verbs,
							 endpoint->port->device, fault);

		if (!file)
			return -reason_errno(fault->reason);
		endpoint->attempt->file = verbs_file_get(file);
		endpoint->attempt->qp_handle = start->qp_handle;
	}
	endpoint->drive = start->drive;
	endpoint->rd_in_asked = (int16_t)MIN(start->options.rd_in, INT16_MAX);
	endpoint->rd_out_asked = (int16_t)MIN(start->options.rd_out, INT16_MAX);
	endpoint->attempt->options = start->options;
	proposal->end = (struct local_end){
		.terms = endpoint->attempt->terms,
		.options = start->options,
		.qpn = start->qpn,
		.qp_kind = start->qp_kind,
		.ece = start->ece,
		.extras = start->extras,
	};
	/* A record holds only for its own partition. */
	if (start->options.pkey > 0 &&
	    !is_same_partition((uint16_t)start->options.pkey, proposal->end.terms.path.record.pkey))
		proposal->end.terms.path.record = (struct path_record){ 0 };
	proposal->process = endpoint->client->process;
	proposal->data = msg->data;
	proposal->is_slow_to_move = !endpoint->port->device->moves_quickly;
	return 0;
}

/* Sends the RELEASED for a CONNECT or ACCEPT that failed before an attempt took over the QP. */
static void send_released(struct client *client, const struct ipc_msg *msg)
{
	if (msg->start.drive == QPLINK_DRIVE_DAEMON)
		client_send(client, &(struct ipc_msg){ .op = IPC_RELEASED, .handle = msg->handle });
}

static int propose_partition(const struct path *path, struct local_end *end, struct fault *fault)
{
	const int32_t named =
		end->options.pkey != OPTION_UNSET ? end->options.pkey : end->terms.defaults.pkey;

	return partition_propose(path->port, (uint16_t)named, path->ipoib_pkey, &end->held, fault);
}

/*
 * A manual caller may send as soon as it has moved its QP, so it must not move before the REP. And
 * an acceptor learns which of the caller's ECE options it can have only from its own RTR.
 */
static uint32_t request_features(const struct endpoint *endpoint, const struct ipc_start *start)
{
	const bool may_move_early = start->drive != QPLINK_DRIVE_MANUAL && !start->ece.options;
	const struct qp_type *type = qp_type_find(start->qp_kind);

	return (endpoint->port->flags & PORT_NEEDS_GRH ? PEER_FEATURE_GRH : 0) |
	       (may_move_early ? PEER_FEATURE_OFFER : 0) | (start->waits ? PEER_FEATURE_WAITS : 0) |
	       (label_is_empty(&start->label) ? 0 : PEER_FEATURE_LABELS) |
	       (type && type->is_in_first_release ? 0 : PEER_FEATURE_REJECTS_QP_TYPES) |
	       (endpoint->client->features & IPC_FEATURE_CONTROL ? PEER_FEATURE_CONTROL : 0);
}

static int send_request(struct endpoint *endpoint, const struct ipc_msg *msg,
			const struct resolution *resolution, struct fault *fault)
{
	const struct settings *settings = endpoint->manager->settings;
	const uint32_t timeout_ms = msg->start.timeout_ms;
	struct connect_request request = {
		.uid = endpoint->client->uid,
		.service = endpoint->service,
		.called = &endpoint->peer,
		.label = msg->start.label,
		.timeout = timeout_ms ? timeout_ms * MILLISECOND : settings->handshake.timeout,
		.features = request_features(endpoint, &msg->start),
	};
	struct conn *conn = NULL;
	struct peer_link *link = NULL;

	complete_terms(endpoint);
	if (!fill_proposal(endpoint, msg, &request.proposal, fault) &&
	    !propose_partition(&resolution->path, &request.proposal.end, fault))
		link = endpoint->transport->ops->reach(endpoint->transport, &request,
						       &resolution->path, fault);
	if (link)
		conn = engine_connect(link, &request, fault);
	if (!conn)
		return -reason_errno(fault->reason);
	endpoint->is_caller = endpoint->known_to_client = true;
	endpoint->waits = msg->start.waits;
	endpoint->client->has_waited |= endpoint->waits;
	endpoint_hold_rd_in(endpoint, conn->offer.rd_in);
	endpoint->attempt->local_is_named = msg->start.route.source.kind == ADDRESS_IP;
	begin_handshake(endpoint, conn);
	if (!group_enter(endpoint,
			 (struct group_place){ request.label.group, request.label.qp_index }))
		engine_close(conn, QPLINK_REASON_NO_RESOURCES, NULL, (struct bytes){ 0 });
	else if (!link->peer->foreign)
		engine_await_path(conn);
	return 0;
}

void endpoint_connect(struct conn_manager *manager, struct client *client,
		      const struct ipc_msg *msg)
{
	const struct ipc_start *start = &msg->start;
	struct endpoint *endpoint = NULL;
	struct resolution resolution;
	struct fault cause, fault;

	if (!start->service[0])
		fault_set(&cause, QPLINK_REASON_INVALID, "no service was named");
	else if ((label_joins_group(&start->label) || !manager_check_open(manager, &cause)) &&
		 !resolve_route(viewpoint_of(manager, client), &start->route, &resolution, &cause))
		endpoint = endpoint_new_with_attempt(manager, client, msg->handle, start->service,
						     &resolution, &cause);
	if (endpoint && !send_request(endpoint, msg, &resolution, &cause))
		return;
	explain_refusal(start, &cause, &fault);
	if (!start->waits || !reason_is_worth_waiting_out(fault.reason))
		manager->observer->refused(
			manager->observer,
			&(struct refusal){ "connect", client, start->service, &start->route.peer,
					   start->route.transport, start->route.device },
			&fault);
	client_send_fault(client, msg->handle, &fault);
	if (!endpoint || !endpoint->attempt->file)
		send_released(client, msg);
	if (endpoint)
		endpoint_free(endpoint);
}

struct endpoint *endpoint_for_request(struct client *client, struct conn *conn,
				      const struct msg *req, const struct resolution *resolution,
				      struct fault *fault)
{
	struct conn_manager *manager = manager_of(conn->link->peer);
	const struct group *group =
		label_joins_group(&req->label) ? group_of_request(manager, req) : NULL;
	/* A group's settings and limits hold for a QP that joins it, whatever service that names.
	 */
	const char *service = group ? group->members->endpoint->service : req->service;
	struct endpoint *endpoint =
		endpoint_new_with_attempt(manager, client, conn->local.serial | IPC_HANDLE_DAEMON,
					  service, resolution, fault);

	if (!endpoint)
		return NULL;
	endpoint_attach(endpoint, conn);
	if (!attempt_keep_data(endpoint->attempt, req->data) ||
	    !group_enter(endpoint, (struct group_place){ req->label.group, req->label.qp_index })) {
		endpoint_free(endpoint);
		fault_no_memory(fault);
		return NULL;
	}
	if (!(client->features & IPC_FEATURE_CONTROL))
		conn->features &= ~(uint32_t)PEER_FEATURE_CONTROL;
	if (req->offer.names_our_psn)
		endpoint->attempt->terms.psn = req->offer.our_psn;
	endpoint->attempt->label = req->label;
	endpoint->attempt->authenticated = peer_is_authenticated(conn->link->peer);
	begin_handshake(endpoint, conn);
	return endpoint;
}

uint16_t endpoint_request_pkey(const struct endpoint *endpoint)
{
	const struct offer *request = &endpoint->holder.conn->peer_offer;
	struct qp_settings qp;

	if (request->pkey)
		return request->pkey;
	read_qp_settings(endpoint, &qp);
	return (uint16_t)qp.defaults.pkey ?: partition_in_common(endpoint->port, request);
}

/* Shows what an accept without options would come to. A failure shows only at the accept. */
static void plan_default_accept(const struct endpoint *endpoint, struct ipc_request *shown)
{
	const struct offer *request = &endpoint->holder.conn->peer_offer;
	struct local_end end = { .terms = endpoint->attempt->terms,
				 .qp_kind = qp_kind_facing(request->qp_kind) };
	struct fault ignored;
	struct offer reply;

	qp_options_init(&end.options);
	shown->max_rd_in = end.terms.path.max_rd_in;
	shown->terms = end.terms;
	shown->has_terms = true;
	shown->rd_in_is_scarce = endpoint->attempt->rd_in_is_scarce;
	negotiate_accept(&end, request, &reply, &shown->plan, &ignored);
	partition_settle(endpoint->port, &reply, request, false, &shown->plan.pkey_index, &ignored);
}

void endpoint_send_request(struct endpoint *endpoint, uint64_t listener)
{
	struct attempt *attempt = endpoint->attempt;
	const struct conn *conn = endpoint->holder.conn;
	const struct gid_entry *gid = port_entry(endpoint->port, &attempt->terms.path.address, -1);
	const struct resolution resolution = {
		.transport = endpoint->transport,
		.peer = endpoint->peer,
		.path = { .port = endpoint->port,
			  .local = attempt->terms.path,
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
			     .label = attempt->label,
			     .authenticated = attempt->authenticated },
	};

	/* The GID's index may have changed while the request was queued. */
	if (gid)
		attempt->terms.path.gid_index = gid->index;
	resolve_describe(endpoint->manager->transports, &resolution, &msg.request.path);
	complete_terms(endpoint);
	plan_default_accept(endpoint, &msg.request);
	endpoint_hold_rd_in(endpoint, msg.request.plan.rd_in);
	client_send(endpoint->client, &msg);
	endpoint->known_to_client = true;
	if (!attempt->is_shared)
		attempt_drop_data(attempt);
}

/* An older library may have planned a manual accept by itself, and would have left the GRH out. */
static int check_manual_accept(const struct endpoint *endpoint, const struct ipc_msg *msg,
			       struct fault *fault)
{
	const struct local_path *path = &endpoint->attempt->terms.path;
	const struct port_address *theirs = &endpoint->holder.conn->peer_offer.port;
	const bool needs_grh = (path->address.flags | theirs->flags) & PORT_NEEDS_GRH ||
			       path->record.hop_limit ||
			       ports_are_in_different_subnets(&path->address, theirs);

	if (msg->start.drive != QPLINK_DRIVE_MANUAL || !needs_grh ||
	    endpoint->client->features & IPC_FEATURE_ACCEPT_TERMS)
		return 0;
	return fault_set(
		fault, QPLINK_REASON_VERSION_MISMATCH,
		"this InfiniBand path needs a GRH, which the acceptor's libqplink does not "
		"know of in a manual accept; upgrade it");
}

void endpoint_accept(struct client *client, const struct ipc_msg *msg)
{
	struct endpoint *endpoint = endpoint_find(client, msg->handle);
	struct proposal proposal;
	struct fault fault;

	if (!endpoint) {
		send_released(client, msg);
		return;
	}
	if (endpoint->holder.conn->hs.state != HS_DECIDING)
		return;
	/*
	 * What is left of the device's rd_in may have changed since the request was shown. An
	 * accept that may have moved its QP by that already keeps what it was shown.
	 */
	if (msg->start.drive != QPLINK_DRIVE_MANUAL && !msg->start.has_plan)
		limit_rd_in(endpoint);
	if (check_manual_accept(endpoint, msg, &fault) ||
	    fill_proposal(endpoint, msg, &proposal, &fault)) {
		engine_close(endpoint->holder.conn, fault.reason, fault.text, (struct bytes){ 0 });
		send_released(client, msg);
	} else {
		listener_forget(endpoint->attempt);
		attempt_drop_data(endpoint->attempt);
		endpoint->attempt->clients_plan = msg->start.has_plan ? &msg->start.plan : NULL;
		engine_accept(endpoint->holder.conn, &proposal);
	}
}
