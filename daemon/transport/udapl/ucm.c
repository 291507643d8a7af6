// SPDX-License-Identifier: BSD-2-Clause
/* The ucm transport: uDAPL over UD, where a LID, a service QP and two ports name a call. */
#include "daemon/transport/udapl/ucm.h"

#include <assert.h>
#include <stdlib.h>

#include "daemon/rdma/service_qp/service_qp.h"

/* uDAPL ignores a DREQ once its application has freed the endpoint, so no DREP is insisted on. */
#define DREQ_RESENDS 5

/* The service QP on one port. Peers learn its number by other means, so once opened it stays. */
struct ucm_port {
	struct ucm *ucm;
	struct service_qp *service;
	struct ucm_port *prev, *next;
};

struct ucm_key {
	struct foreign_host *host;
	uint32_t our_port, their_port;
};

/* The fields that are the same in every message of a call. */
struct ucm_header {
	struct ucm_key key;
	uint32_t their_id; /* only ever one that the peer issued: it indexes a table with it */
	struct udapl_address theirs;
};

struct ucm_call {
	struct foreign_call base;
	struct ucm_header header;
	bool replied;	/* our REP has left */
	bool confirmed; /* and the client's RTU has come */
	bool ended;
	bool drep_due; /* the last message was a DREQ; uDAPL expects no DREP for anything else */
	UT_hash_handle by_key;
};

static struct ucm *ucm_of(struct transport *transport)
{
	return container_of(transport, struct ucm, foreign.transport);
}

static struct ucm_call *call_of(struct foreign_call *base)
{
	return container_of(base, struct ucm_call, base);
}

static void release(struct foreign_call *base)
{
	struct ucm_call *call = call_of(base);

	table_remove(ucm_of(&base->foreign->transport)->calls, by_key, call);
	free(call);
}

/* The timer stands in for a DREP that uDAPL will not send. */
static void on_timer(struct foreign_call *base)
{
	foreign_call_deliver(base, &(struct msg){ .op = MSG_DREP });
}

static struct ucm_call *call_new(struct ucm *ucm, const struct ucm_header *header)
{
	struct ucm_call *call = calloc(1, sizeof(*call));

	if (!call)
		return NULL;
	foreign_call_init(&call->base, &ucm->foreign);
	call->header = *header;
	if (table_add(ucm->calls, by_key, header.key, call))
		return call;
	foreign_call_free(&call->base);
	return NULL;
}

/* The LID and service QPs must be exactly those of the call, or uDAPL drops the message. */
static void transmit(const struct foreign_host_key *to, const struct ucm_header *header,
		     struct udapl_msg udapl)
{
	const struct service_peer peer = { .port.lid = to->address.lid, .qpn = to->address.qpn };
	const struct ucm_port *local = to->via;
	uint8_t buffer[UDAPL_MSG_MAX];

	if (!local)
		return;
	udapl.sport = udapl.s_id = header->key.our_port;
	udapl.dport = header->key.their_port;
	udapl.d_id = header->their_id;
	udapl.sqpn = service_qp_number(local->service);
	udapl.dqpn = peer.qpn;
	udapl.saddr.lid = service_qp_port(local->service)->lid;
	udapl.daddr = header->theirs;
	service_qp_send(local->service, &peer, buffer, udapl_write(UDAPL_UCM, &udapl, buffer));
}

static void call_transmit(const struct ucm_call *call, struct udapl_msg udapl, enum udapl_op op)
{
	udapl.op = op;
	transmit(&call->base.host->key, &call->header, udapl);
}

static struct ucm_call *find_call(const struct ucm *ucm, const struct ucm_key *key)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it has no padding */
	return table_find(ucm->calls, by_key, key);
}

/* uDAPL compares 16 bits, and remembers a port for a minute, so they are taken in turn. */
static bool pick_port(struct ucm *ucm, struct ucm_key *key)
{
	for (uint32_t i = 0; i <= UINT16_MAX; i++) {
		key->our_port = ++ucm->last_port;
		if (key->our_port && key->our_port != key->their_port && !find_call(ucm, key))
			return true;
	}
	return false;
}

/* A request that finds no port or no memory is as good as lost, and the engine repeats it. */
static struct foreign_call *place_call(struct peer_link *link, const struct msg *req)
{
	struct ucm *ucm = ucm_of(transport_of(link));
	struct foreign_host *host = foreign_host_of(link);
	struct fault ignored;
	struct ucm_header header = {
		.key = { .host = host, .their_port = udapl_qualifier(req->service, &ignored) },
		.theirs = { .family = AF_INET6,
			    .lid = host->key.address.lid,
			    .qp_type = UDAPL_QP_UD },
	};
	struct ucm_call *call = pick_port(ucm, &header.key) ? call_new(ucm, &header) : NULL;

	return call && foreign_call_place(&call->base, host, req) ? &call->base : NULL;
}

static void send_end(struct ucm_call *call, const struct msg *msg, struct udapl_msg udapl)
{
	call->ended = true;
	/* A REJ is never confirmed, and a client that has our REP ignores one. */
	if (msg->op == MSG_REJ && !call->replied) {
		call_transmit(call, udapl, udapl.op);
		foreign_call_start_timer(&call->base, 0);
		return;
	}
	/* A server that has missed our RTU ignores everything else. */
	if (call->base.caller.serial && msg->resends)
		call_transmit(call, udapl, UDAPL_RTU);
	call_transmit(call, udapl, UDAPL_DREQ);
	if (msg->resends >= DREQ_RESENDS)
		foreign_call_start_timer(&call->base, 0);
}

static void ucm_send(struct peer_link *link, const struct msg *msg)
{
	struct foreign_call *base = foreign_call_for(link, msg);
	struct udapl_msg udapl;
	struct ucm_call *call;

	if (!base && msg->op == MSG_REQ)
		base = place_call(link, msg);
	if (!base || !udapl_from_msg(msg, &udapl))
		return;
	call = call_of(base);
	call->replied |= msg->op == MSG_REP;
	/* Its ports now belong to a newer call, which must not hear of this one. */
	if (!call->by_key.tbl)
		foreign_call_start_timer(base, 0);
	else if (msg->op == MSG_REJ || msg->op == MSG_DREQ)
		send_end(call, msg, udapl);
	else if (msg->op != MSG_DREP || call->drep_due)
		call_transmit(call, udapl, udapl.op);
}

static struct ucm_header header_for(struct foreign_host *host, const struct udapl_msg *udapl)
{
	return (struct ucm_header){ { host, udapl->dport, udapl->sport },
				    udapl->s_id,
				    udapl->saddr };
}

static void on_request(struct ucm_port *local, const struct foreign_host_key *from,
		       const struct udapl_msg *request)
{
	struct ucm *ucm = local->ucm;
	const struct port *port = service_qp_port(local->service);
	struct msg req;
	struct foreign_host *host =
		udapl_admit(&ucm->foreign, from, (uint16_t)request->dport, request, &req);
	const struct ucm_header header = header_for(host, request);
	struct ucm_call *call;

	if (!host) {
		transmit(from, &header, udapl_refusal(request));
		return;
	}
	/* The QP must be on the port that was called, and naming its GID leads there. */
	if (port->gid_count)
		memcpy(req.called, port->gids[0].gid, GID_SIZE);
	call = call_new(ucm, &header);
	if (call)
		foreign_call_present(&call->base, host, &req);
}

/*
 * Clients reuse their ports soon, and one whose host has rebooted may have all the same numbers
 * again. Old versions do not mark their repeats, so in doubt a live connection stays.
 */
static bool is_new_request(const struct ucm_call *call, const struct udapl_msg *udapl)
{
	if (udapl->op != UDAPL_REQ || call->base.caller.serial)
		return false;
	if (udapl->saddr.qpn != call->header.theirs.qpn)
		return true;
	return call->ended ? !udapl->rtns : call->confirmed && udapl_is_first_copy(udapl);
}

static void supersede(struct ucm *ucm, struct ucm_call *call)
{
	struct msg end = foreign_ending(MSG_REJ, QPLINK_REASON_PEER_CLOSED,
					"a new request has come from the same port, so the other "
					"end is gone");

	table_remove(ucm->calls, by_key, call);
	foreign_call_deliver(&call->base, &end);
}

static void on_message(struct ucm_call *call, const struct udapl_msg *udapl)
{
	const bool is_caller = call->base.caller.serial;
	struct fault fault;
	struct msg msg;

	if (udapl->op == (is_caller ? UDAPL_REQ : UDAPL_REP))
		return;
	if (udapl_to_msg(UDAPL_UCM, udapl, &msg, &fault))
		msg = foreign_ending(MSG_REJ, fault.reason, fault.text);
	else if (msg.op == MSG_REJ && !is_caller)
		msg = foreign_ending(MSG_REJ, QPLINK_REASON_CANCELLED, "");
	/* Once a server has replied, a rejection can only be about a stray copy of our request. */
	if (is_caller && call->header.theirs.qpn && msg.op == MSG_REJ)
		return;
	if (msg.op == MSG_REP && !call->header.theirs.qpn)
		call->header = header_for(call->base.host, udapl);
	call->confirmed |= call->replied && msg.op == MSG_RTU;
	call->drep_due = msg.op == MSG_DREQ;
	call->ended |= msg.op == MSG_REJ || msg.op == MSG_DREQ;
	foreign_call_deliver(&call->base, &msg);
}

/* uDAPL may repeat a DREQ for minutes, long after time-wait, and holds its event back meanwhile. */
static void confirm_forgotten(const struct foreign_host_key *from, const struct ucm_header *header)
{
	const struct udapl_msg drep = { .version = UDAPL_VERSION,
					.op = UDAPL_DREP,
					.saddr.qp_type = QP_RC };

	transmit(from, header, drep);
}

/* Like uDAPL we go by the sender that the message names: without a GRH, RoCE tells no LID. */
static void on_datagram(void *arg, const struct service_peer *sender, const void *data, size_t size)
{
	struct ucm_port *local = arg;
	struct ucm *ucm = local->ucm;
	struct foreign_host_key from = { .address.kind = ADDRESS_LID, .via = local };
	struct ucm_header header;
	struct udapl_msg udapl;
	struct ucm_call *call;
	size_t used;

	if (udapl_read(UDAPL_UCM, (struct bytes){ data, size }, &udapl, &used) != UDAPL_GOOD ||
	    udapl.dqpn != service_qp_number(local->service) || udapl.sqpn != sender->qpn ||
	    !udapl.saddr.lid || udapl.saddr.lid > LID_UNICAST_MAX) {
		log_debug("dropping a datagram that is no ucm message for this QP");
		return;
	}
	from.address.lid = udapl.saddr.lid;
	from.address.qpn = udapl.sqpn;
	header = header_for(foreign_host_find(&ucm->foreign, &from), &udapl);
	call = find_call(ucm, &header.key);
	if (call && is_new_request(call, &udapl)) {
		supersede(ucm, call);
		call = NULL;
	}
	if (call)
		on_message(call, &udapl);
	else if (udapl.op == UDAPL_REQ)
		on_request(local, &from, &udapl);
	else if (udapl.op == UDAPL_DREQ)
		confirm_forgotten(&from, &header);
}

static struct ucm_port *find_port(const struct ucm *ucm, const struct port *port)
{
	struct ucm_port *local;

	DL_FOREACH(ucm->ports, local)
		if (service_qp_port(local->service) == port)
			break;
	return local;
}

static struct ucm_port *open_port(struct ucm *ucm, struct port *port, struct fault *fault)
{
	const struct transports *shared = ucm->foreign.transport.shared;
	struct ucm_port *local = find_port(ucm, port);
	struct service_qp_options options = {
		.qkey = UDAPL_QKEY,
		.receives = shared->settings->ud.queue_depth,
		.max_payload = UDAPL_DATAGRAM_MAX,
		.receive = on_datagram,
	};
	struct qp_settings qp;

	if (local)
		return local;
	options.arg = local = calloc(1, sizeof(*local));
	if (!local) {
		fault_no_memory(fault);
		return NULL;
	}
	/* uDAPL's own service QP stays in the port's first partition, so ours does. */
	settings_qp(shared->settings, (struct qp_scope){ port->device->name }, &qp);
	options.sl = (uint8_t)qp.defaults.sl;
	local->ucm = ucm;
	local->service = service_qp_open(shared->loop, port, &options, fault);
	if (!local->service) {
		free(local);
		return NULL;
	}
	DL_APPEND(ucm->ports, local);
	return local;
}

static void close_port(struct ucm *ucm, struct ucm_port *local)
{
	foreign_detach_hosts(&ucm->foreign, local);
	service_qp_close(local->service);
	DL_DELETE(ucm->ports, local);
	free(local);
}

/* A port without a LID is skipped: its listeners are still reached in the other ways. */
static void open_for_listeners(struct ucm *ucm, struct device *device)
{
	struct fault fault;

	for (uint8_t i = 0; ucm->listeners && i < device->port_count; i++) {
		struct port *port = &device->ports[i];

		if (port_is_usable(port) && port->lid && !open_port(ucm, port, &fault))
			log_warn("no ucm on %s port %u: %s", device->name, port->number,
				 fault.text);
	}
}

struct address ucm_address(const struct ucm *ucm, const struct port *port)
{
	const struct ucm_port *local = find_port(ucm, port);

	if (!local)
		return (struct address){ 0 };
	return (struct address){
		.kind = ADDRESS_LID,
		.lid = port->lid,
		.qpn = service_qp_number(local->service),
	};
}

/* scm has checked the qualifier and the policy. */
static int ucm_listen(struct transport *transport, const struct ipc_listen *options,
		      struct fault *fault)
{
	if (!options->udapl)
		return 0;
	ucm_of(transport)->listeners++;
	for (struct device *device = devices_first(transport->shared->devices); device;
	     device = device->next)
		open_for_listeners(ucm_of(transport), device);
	return 0;
}

static void ucm_unlisten(struct transport *transport, const struct ipc_listen *options)
{
	if (options->udapl)
		ucm_of(transport)->listeners--;
}

static void ucm_device_changed(struct transport *transport, struct device *device,
			       enum device_change change)
{
	struct ucm_port *local, *next;

	if (change != DEVICE_REMOVED) {
		open_for_listeners(ucm_of(transport), device);
		return;
	}
	DL_FOREACH_SAFE(ucm_of(transport)->ports, local, next)
		if (service_qp_port(local->service)->device == device)
			close_port(ucm_of(transport), local);
}

static int ucm_complete_address(struct transport *transport, struct address *peer,
				struct fault *fault)
{
	if (peer->kind == ADDRESS_LID)
		return 0;
	return fault_set(fault, QPLINK_REASON_INVALID,
			 "ucm names a peer by LID and service QP, as lid/LID/QPN; "
			 "use scm for a host name or on RoCE");
}

/* An acceptor's source is the GID that on_request() has named. */
static int ucm_fit_path(struct transport *transport, struct path *path, struct fault *fault)
{
	const struct address source = path->source;
	const int error = path_use_first_gid(path, fault);

	path->source = (struct address){ 0 };
	if (error || !source.kind || !memcmp(source.bytes, path->local.address.gid, GID_SIZE))
		return error;
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "ucm has no source address, and keeps to the port whose LID was called, "
			 "but %s port %u is wanted",
			 path->port->device->name, path->port->number);
}

static struct peer_link *ucm_reach(struct transport *transport,
				   const struct connect_request *request, const struct path *path,
				   struct fault *fault)
{
	struct foreign_host_key key = { .address = *request->called };
	const struct foreign_host *host = NULL;

	if (udapl_check_request(transport->shared->settings, request, fault))
		key.via = open_port(ucm_of(transport), path->port, fault);
	if (key.via)
		host = foreign_host_get(&ucm_of(transport)->foreign, &key, fault);
	return host ? host->link : NULL;
}

static void ucm_stop(struct transport *transport)
{
	struct ucm *ucm = ucm_of(transport);

	while (ucm->ports)
		close_port(ucm, ucm->ports);
	assert(!ucm->calls && !ucm->foreign.hosts);
}

static const struct transport_ops ucm_ops = {
	.stop = ucm_stop,
	.complete_address = ucm_complete_address,
	.reach = ucm_reach,
	.send = ucm_send,
	.fit_path = ucm_fit_path,
	.listen = ucm_listen,
	.unlisten = ucm_unlisten,
	.device_changed = ucm_device_changed,
};

void ucm_start(struct ucm *ucm, struct transports *shared)
{
	const struct foreign_transport foreign = {
		.transport = { .id = QPLINK_TRANSPORT_UCM,
			       .fixed_psn = UDAPL_PSN,
			       .after_restart = RESTART_DETACHES,
			       .ops = &ucm_ops },
		.link_kind = LINK_DATAGRAM,
		.timer_expired = on_timer,
		.release = release,
	};

	*ucm = (struct ucm){ .foreign = foreign };
	transports_add(shared, &ucm->foreign.transport);
}
