// SPDX-License-Identifier: BSD-2-Clause
/* The ucm transport: uDAPL over UD, where a LID, a service QP and two ports name a call. */
#include <stdlib.h>

#include "daemon/rdma/service_qp/service_qp.h"
#include "daemon/transport/udapl/udapl.h"

/* uDAPL ignores a DREQ once its application has freed the endpoint, so no DREP is insisted on. */
#define DREQ_RESENDS 5

struct ucm {
	struct udapl_hosts hosts;
	struct ucm_adapter *adapters;
	struct ucm_call *calls;
	uint32_t listeners;
	uint16_t last_port;
};

/* A service QP. Peers are told its number by other means, so once opened it stays. */
struct ucm_adapter {
	struct ucm *ucm;
	struct service_qp *service;
	struct ucm_adapter *prev, *next;
};

struct ucm_key {
	struct udapl_host *host;
	uint32_t our_port, their_port;
};

/* What goes on each message of a call. */
struct envelope {
	struct ucm_key key;
	uint32_t their_id; /* only ever one that the peer issued: it indexes a table with it */
	struct udapl_address theirs;
};

struct ucm_call {
	struct udapl_call base;
	struct envelope envelope;
	bool replied;	/* our REP has left */
	bool confirmed; /* and the client's RTU has come */
	bool ended;
	bool owes_drep;
	UT_hash_handle by_key;
};

static struct ucm_call *call_of(struct udapl_call *base)
{
	return container_of(base, struct ucm_call, base);
}

static void release(struct udapl_call *base)
{
	struct ucm_call *call = call_of(base);

	table_remove(base->hosts->daemon->ucm->calls, by_key, call);
	free(call);
}

static void wake(struct udapl_call *base)
{
	udapl_call_deliver(base, &(struct msg){ .op = MSG_DREP });
}

static struct ucm_call *call_new(struct ucm *ucm, const struct envelope *envelope)
{
	struct ucm_call *call = calloc(1, sizeof(*call));

	if (!call || !udapl_call_init(&call->base, &ucm->hosts))
		return NULL;
	call->envelope = *envelope;
	if (table_add(ucm->calls, by_key, envelope.key, call))
		return call;
	udapl_call_free(&call->base);
	return NULL;
}

/* The LID and service QPs must be exactly those of the call, or uDAPL drops the message. */
static void transmit(const struct udapl_host_key *to, const struct envelope *envelope,
		     struct udapl_msg udapl)
{
	const struct service_peer peer = { .port.lid = to->address.lid, .qpn = to->address.qpn };
	const struct ucm_adapter *adapter = to->via;
	uint8_t buffer[UDAPL_MSG_MAX];

	if (!adapter)
		return;
	udapl.sport = udapl.s_id = envelope->key.our_port;
	udapl.dport = envelope->key.their_port;
	udapl.d_id = envelope->their_id;
	udapl.sqpn = service_qp_number(adapter->service);
	udapl.dqpn = peer.qpn;
	udapl.saddr.lid = service_qp_port(adapter->service)->lid;
	udapl.daddr = envelope->theirs;
	service_qp_send(adapter->service, &peer, buffer, udapl_write(UDAPL_UCM, &udapl, buffer));
}

static void call_transmit(const struct ucm_call *call, struct udapl_msg udapl, enum udapl_op op)
{
	udapl.op = op;
	transmit(&call->base.host->key, &call->envelope, udapl);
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
static struct udapl_call *place_call(struct peer_link *link, const struct msg *req)
{
	struct ucm *ucm = daemon_of(link->peer)->ucm;
	struct udapl_host *host = udapl_host_of(link);
	struct fault ignored;
	struct envelope envelope = {
		.key = { .host = host, .their_port = udapl_qualifier(req->service, &ignored) },
		.theirs = { .family = AF_INET6,
			    .lid = host->key.address.lid,
			    .qp_type = UDAPL_QP_UD },
	};
	struct ucm_call *call = pick_port(ucm, &envelope.key) ? call_new(ucm, &envelope) : NULL;

	return call && udapl_call_place(&call->base, host, req) ? &call->base : NULL;
}

static void send_end(struct ucm_call *call, const struct msg *msg, struct udapl_msg udapl)
{
	call->ended = true;
	/* A REJ is never confirmed, and a client that has our REP no longer heeds one. */
	if (msg->op == MSG_REJ && !call->replied) {
		call_transmit(call, udapl, udapl.op);
		udapl_call_wake_in(&call->base, 0);
		return;
	}
	/* A server that has missed our RTU heeds nothing else. */
	if (call->base.caller.serial && msg->resends)
		call_transmit(call, udapl, UDAPL_RTU);
	call_transmit(call, udapl, UDAPL_DREQ);
	if (msg->resends >= DREQ_RESENDS)
		udapl_call_wake_in(&call->base, 0);
}

static void ucm_send(struct peer_link *link, const struct msg *msg)
{
	struct udapl_call *base = udapl_call_for(link, msg);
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
		udapl_call_wake_in(base, 0);
	else if (msg->op == MSG_REJ || msg->op == MSG_DREQ)
		send_end(call, msg, udapl);
	else if (msg->op != MSG_DREP || call->owes_drep)
		call_transmit(call, udapl, udapl.op);
}

static struct envelope envelope_for(struct udapl_host *host, const struct udapl_msg *udapl)
{
	return (struct envelope){ { host, udapl->dport, udapl->sport }, udapl->s_id, udapl->saddr };
}

static void on_request(struct ucm_adapter *adapter, const struct udapl_host_key *from,
		       const struct udapl_msg *request)
{
	struct ucm *ucm = adapter->ucm;
	const struct port *port = service_qp_port(adapter->service);
	struct msg req;
	struct udapl_host *host =
		udapl_admit(&ucm->hosts, from, (uint16_t)request->dport, request, &req);
	const struct envelope envelope = envelope_for(host, request);
	struct ucm_call *call;

	if (!host) {
		transmit(from, &envelope, udapl_refusal(request));
		return;
	}
	/* The QP must be on the port that was called, and naming its GID leads there. */
	if (port->gid_count)
		memcpy(req.called, port->gids[0].gid, GID_SIZE);
	call = call_new(ucm, &envelope);
	if (call)
		udapl_call_present(&call->base, host, &req);
}

/*
 * Clients reuse their ports soon, and one whose host has rebooted may have all the same numbers
 * again. Old versions do not mark their repeats, so in doubt a live connection stays.
 */
static bool is_new_request(const struct ucm_call *call, const struct udapl_msg *udapl)
{
	if (udapl->op != UDAPL_REQ || call->base.caller.serial)
		return false;
	if (udapl->saddr.qpn != call->envelope.theirs.qpn)
		return true;
	return call->ended ? !udapl->rtns : call->confirmed && udapl_is_first_copy(udapl);
}

static void supersede(struct ucm *ucm, struct ucm_call *call)
{
	struct msg end = udapl_ending(MSG_REJ, QPLINK_REASON_PEER_CLOSED,
				      "a new request has come from the same port, so the other "
				      "end is gone");

	table_remove(ucm->calls, by_key, call);
	udapl_call_deliver(&call->base, &end);
}

static void on_message(struct ucm_call *call, const struct udapl_msg *udapl)
{
	const bool is_caller = call->base.caller.serial;
	struct fault fault;
	struct msg msg;

	if (udapl->op == (is_caller ? UDAPL_REQ : UDAPL_REP))
		return;
	if (udapl_to_msg(UDAPL_UCM, udapl, &msg, &fault))
		msg = udapl_ending(MSG_REJ, fault.reason, fault.text);
	else if (msg.op == MSG_REJ && !is_caller)
		msg = udapl_ending(MSG_REJ, QPLINK_REASON_CANCELLED, "");
	/* Once a server has replied, a rejection can only be about a stray copy of our request. */
	if (is_caller && call->envelope.theirs.qpn && msg.op == MSG_REJ)
		return;
	if (msg.op == MSG_REP && !call->envelope.theirs.qpn)
		call->envelope = envelope_for(call->base.host, udapl);
	call->confirmed |= call->replied && msg.op == MSG_RTU;
	call->owes_drep = msg.op == MSG_DREQ;
	call->ended |= msg.op == MSG_REJ || msg.op == MSG_DREQ;
	udapl_call_deliver(&call->base, &msg);
}

/* uDAPL may repeat a DREQ for minutes, long after time-wait, and holds its event back meanwhile. */
static void confirm_forgotten(const struct udapl_host_key *from, const struct envelope *envelope)
{
	const struct udapl_msg drep = { .version = UDAPL_VERSION,
					.op = UDAPL_DREP,
					.saddr.qp_type = QP_RC };

	transmit(from, envelope, drep);
}

/* Like uDAPL we go by the sender that the message names: without a GRH, RoCE tells no LID. */
static void on_datagram(void *arg, const struct service_peer *sender, const void *data, size_t size)
{
	struct ucm_adapter *adapter = arg;
	struct ucm *ucm = adapter->ucm;
	struct udapl_host_key from = { .address.kind = ADDRESS_LID, .via = adapter };
	struct envelope envelope;
	struct udapl_msg udapl;
	struct ucm_call *call;
	size_t used;

	if (udapl_read(UDAPL_UCM, (struct bytes){ data, size }, &udapl, &used) != UDAPL_GOOD ||
	    udapl.dqpn != service_qp_number(adapter->service) || udapl.sqpn != sender->qpn ||
	    !udapl.saddr.lid || udapl.saddr.lid > LID_UNICAST_MAX) {
		log_debug("dropping a datagram that is no ucm message for this QP");
		return;
	}
	from.address.lid = udapl.saddr.lid;
	from.address.qpn = udapl.sqpn;
	envelope = envelope_for(udapl_host_find(&ucm->hosts, &from), &udapl);
	call = find_call(ucm, &envelope.key);
	if (call && is_new_request(call, &udapl)) {
		supersede(ucm, call);
		call = NULL;
	}
	if (call)
		on_message(call, &udapl);
	else if (udapl.op == UDAPL_REQ)
		on_request(adapter, &from, &udapl);
	else if (udapl.op == UDAPL_DREQ)
		confirm_forgotten(&from, &envelope);
}

static struct ucm_adapter *find_adapter(const struct ucm *ucm, const struct port *port)
{
	struct ucm_adapter *adapter;

	DL_FOREACH(ucm->adapters, adapter)
		if (service_qp_port(adapter->service) == port)
			break;
	return adapter;
}

static struct ucm_adapter *get_adapter(struct ucm *ucm, struct port *port, struct fault *fault)
{
	struct daemon *daemon = ucm->hosts.daemon;
	struct ucm_adapter *adapter = find_adapter(ucm, port);
	struct service_qp_options options = {
		.qkey = UDAPL_QKEY,
		.receives = daemon->settings->ud.queue_depth,
		.max_payload = UDAPL_DATAGRAM_MAX,
		.receive = on_datagram,
	};
	struct qp_settings qp;

	if (adapter)
		return adapter;
	options.arg = adapter = calloc(1, sizeof(*adapter));
	if (!adapter) {
		fault_no_memory(fault);
		return NULL;
	}
	/* uDAPL's own service QP stays in the port's first partition, so ours does. */
	settings_qp(daemon->settings, port->device->name, NULL, &qp);
	options.sl = (uint8_t)qp.defaults.sl;
	adapter->ucm = ucm;
	adapter->service = service_qp_open(&daemon->loop, port, &options, fault);
	if (!adapter->service) {
		free(adapter);
		return NULL;
	}
	DL_APPEND(ucm->adapters, adapter);
	return adapter;
}

static void close_adapter(struct ucm *ucm, struct ucm_adapter *adapter)
{
	udapl_hosts_strand(&ucm->hosts, adapter);
	service_qp_close(adapter->service);
	DL_DELETE(ucm->adapters, adapter);
	free(adapter);
}

/* A port without a LID is passed over: its listeners are still reached in the other ways. */
static void open_for_listeners(struct ucm *ucm, struct device *device)
{
	struct fault fault;

	for (uint8_t i = 0; ucm->listeners && i < device->port_count; i++) {
		struct port *port = &device->ports[i];

		if (port_is_usable(port) && port->lid && !get_adapter(ucm, port, &fault))
			log_warn("no ucm on %s port %u: %s", device->name, port->number,
				 fault.text);
	}
}

struct address ucm_address(const struct daemon *daemon, const struct port *port)
{
	const struct ucm_adapter *adapter = find_adapter(daemon->ucm, port);

	if (!adapter)
		return (struct address){ 0 };
	return (struct address){
		.kind = ADDRESS_LID,
		.lid = port->lid,
		.qpn = service_qp_number(adapter->service),
	};
}

/* scm has checked the qualifier and the policy. */
static int ucm_listen(struct daemon *daemon, const struct ipc_listen *options, struct fault *fault)
{
	if (!options->udapl)
		return 0;
	daemon->ucm->listeners++;
	for (struct device *device = devices_first(daemon->devices); device; device = device->next)
		open_for_listeners(daemon->ucm, device);
	return 0;
}

static void ucm_unlisten(struct daemon *daemon, const struct ipc_listen *options)
{
	if (options->udapl)
		daemon->ucm->listeners--;
}

static void ucm_device_changed(struct daemon *daemon, struct device *device,
			       enum device_change change)
{
	struct ucm_adapter *adapter, *next;

	if (change != DEVICE_REMOVED) {
		open_for_listeners(daemon->ucm, device);
		return;
	}
	DL_FOREACH_SAFE(daemon->ucm->adapters, adapter, next)
		if (service_qp_port(adapter->service)->device == device)
			close_adapter(daemon->ucm, adapter);
}

static int ucm_complete_address(struct daemon *daemon, struct address *peer, struct fault *fault)
{
	if (peer->kind == ADDRESS_LID)
		return 0;
	return fault_set(fault, QPLINK_REASON_INVALID,
			 "ucm names a peer by LID and service QP, as lid/LID/QPN; "
			 "use scm for a host name or on RoCE");
}

/* An acceptor's source is the GID that on_request() has named. */
static int ucm_fit_path(struct daemon *daemon, struct path *path, struct fault *fault)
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

static struct peer_link *ucm_reach(struct daemon *daemon, const struct connect_request *request,
				   const struct path *path, struct fault *fault)
{
	struct udapl_host_key key = { .address = *request->called };
	const struct udapl_host *host = NULL;

	if (udapl_check_request(daemon, request, fault))
		key.via = get_adapter(daemon->ucm, path->port, fault);
	if (key.via)
		host = udapl_host_get(&daemon->ucm->hosts, &key, fault);
	return host ? host->link : NULL;
}

static bool ucm_start(struct daemon *daemon)
{
	daemon->ucm = calloc(1, sizeof(*daemon->ucm));
	if (!daemon->ucm) {
		log_error("cannot start: %m");
		return false;
	}
	daemon->ucm->hosts = (struct udapl_hosts){
		.daemon = daemon,
		.transport = &ucm_transport,
		.carrier = UDAPL_UCM,
		.wake = wake,
		.release = release,
	};
	return true;
}

static void ucm_stop(struct daemon *daemon)
{
	struct ucm *ucm = daemon->ucm;

	while (ucm && ucm->adapters)
		close_adapter(ucm, ucm->adapters);
	free(ucm);
	daemon->ucm = NULL;
}

const struct transport ucm_transport = {
	.id = QPLINK_TRANSPORT_UCM,
	.max_data = QPLINK_DATA_MAX_UDAPL,
	.fixed_psn = UDAPL_PSN,
	.after_restart = RESTART_DETACHES,
	.start = ucm_start,
	.stop = ucm_stop,
	.complete_address = ucm_complete_address,
	.reach = ucm_reach,
	.send = ucm_send,
	.fit_path = ucm_fit_path,
	.listen = ucm_listen,
	.unlisten = ucm_unlisten,
	.device_changed = ucm_device_changed,
};
