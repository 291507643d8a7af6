// SPDX-License-Identifier: BSD-2-Clause
/*
 * One connection over cm: turns the engine's messages into librdmacm's calls, and its events back.
 */
#include <stdlib.h>

#include "daemon/transport/cm/cm_private.h"
#include "proto/base/transport.h"

/* For each of the kernel's two lookups. The engine's deadline may end the attempt sooner. */
#define RESOLVE_TIMEOUT_MS 5000

/* The reasons of a REJ, from the InfiniBand specification. */
enum reject_status {
	REJECT_NO_RESOURCES = 3,
	REJECT_TIMEOUT = 4,
	REJECT_INVALID_SERVICE = 8,
	REJECT_CONSUMER = 28
};

struct cm_call {
	struct foreign_call base;
	struct rdma_cm_id *id; /* NULL once it has been discarded */
	bool is_established;

	/* What the timer is to give the engine, which send() must not call. */
	enum msg_op due;
	struct fault failure;

	/* What a caller keeps until the kernel has found the route. */
	struct offer offer;
	struct qp_plan plan;
	uint8_t data[QPLINK_DATA_MAX_CM_REQUEST];
	uint8_t data_size;
};

static struct cm_call *call_of(struct foreign_call *base)
{
	return container_of(base, struct cm_call, base);
}

static struct cm *cm_of_call(const struct cm_call *call)
{
	return cm_of(&call->base.foreign->transport);
}

static struct cm_call *call_new(struct cm *cm)
{
	struct cm_call *call = calloc(1, sizeof(*call));

	if (call)
		foreign_call_init(&call->base, &cm->foreign);
	return call;
}

/* The kernel tells the peer, if it has not been told. */
static void discard_id(struct cm_call *call)
{
	if (call->id)
		cm_discard_id(cm_of_call(call), call->id);
	call->id = NULL;
}

void cm_call_release(struct foreign_call *base)
{
	discard_id(call_of(base));
	free(call_of(base));
}

static void deliver_soon(struct cm_call *call, enum msg_op op)
{
	call->due = op;
	foreign_call_start_timer(&call->base, 0);
}

void cm_call_timer_expired(struct foreign_call *base)
{
	const struct cm_call *call = call_of(base);
	struct msg msg = foreign_ending(call->due, call->failure.reason, call->failure.text);

	foreign_call_deliver(base, &msg);
}

/* Ends the connection for the cause in call->failure. */
static void give_up(struct cm_call *call)
{
	discard_id(call);
	deliver_soon(call, call->is_established ? MSG_DREQ : MSG_REJ);
}

static void give_up_after(struct cm_call *call, const char *step)
{
	fault_set(&call->failure,
		  errno == ENOMEM ? QPLINK_REASON_NO_RESOURCES : QPLINK_REASON_NO_PATH,
		  "the kernel's manager failed to %s: %s", step, strerror(errno));
	give_up(call);
}

static struct address address_of(const struct sockaddr *socket)
{
	struct address address = { 0 };

	address_from_socket(&address, socket);
	address.port = 0;
	return address;
}

/* The GID of this host that the kernel has chosen for the QP's address vector. */
static int read_own_port(struct cm *cm, const struct rdma_cm_id *id, const struct ibv_ah_attr *path,
			 struct port_address *own, struct fault *fault)
{
	const char *name = ibv_get_device_name(id->verbs->device);
	const struct device *device = devices_find(cm->foreign.transport.shared->devices, name);
	const struct port *port =
		device && device_is_supported(device) ? device_port(device, id->port_num) : NULL;

	for (size_t i = 0; port && i < port->gid_count; i++) {
		const struct gid_entry *entry = &port->gids[i];

		if (path->is_global ?
			    entry->index == path->grh.sgid_index :
			    !memcmp(entry->gid, id->route.addr.addr.ibaddr.sgid.raw, GID_SIZE)) {
			*own = (struct port_address){ .lid = port->lid, .fabric = entry->fabric };
			memcpy(own->gid, entry->gid, GID_SIZE);
			return 0;
		}
	}
	return fault_set(fault, QPLINK_REASON_NO_PATH,
			 "the kernel's manager chose %s port %u, which qplinkd cannot use", name,
			 id->port_num);
}

/* On InfiniBand the caller's kernel has had a path record. */
static struct path_record record_of(const struct rdma_cm_id *id, const struct ibv_qp_attr *rtr)
{
	const struct ibv_ah_attr *path = &rtr->ah_attr;

	return (struct path_record){
		.dlid = path->dlid,
		.pkey = be16toh(id->route.addr.addr.ibaddr.pkey),
		.sl = path->sl,
		.mtu = (uint8_t)rtr->path_mtu,
		.rate = path->static_rate,
		.packet_life = id->route.num_paths ? id->route.path_rec->packet_life_time : 0,
	};
}

/*
 * Turns a request or a reply into the peer's offer. The event's depths are ours: what the peer will
 * issue, we have to serve.
 */
static int read_proposal(struct cm *cm, const struct cm_event *event, struct msg *msg,
			 struct port_address *own, struct fault *fault)
{
	struct ibv_qp_attr rtr = { .qp_state = IBV_QPS_RTR }, rts = { .qp_state = IBV_QPS_RTS };
	const struct ibv_ah_attr *path = &rtr.ah_attr;
	struct offer *offer = &msg->offer;
	struct ibv_ece ece = { 0 };
	int mask;

	if (rdma_init_qp_attr(event->id, &rtr, &mask) || rdma_init_qp_attr(event->id, &rts, &mask))
		return fault_set(fault, QPLINK_REASON_CANCELLED,
				 "the kernel's manager has given it up");
	if (read_own_port(cm, event->id, path, own, fault))
		return -reason_errno(fault->reason);
	rdma_get_remote_ece(event->id, &ece);
	*offer = (struct offer){
		.port = { .fabric = own->fabric,
			  .mtu = (uint8_t)rtr.path_mtu,
			  .flags = PORT_FIXED_MTU },
		.qpn = rtr.dest_qp_num,
		.psn = rtr.rq_psn & PSN_MASK,
		.names_our_psn = true,
		.our_psn = rts.sq_psn & PSN_MASK,
		.qp_kind = QP_RC,
		.rd_in = event->param.initiator_depth,
		.rd_out = event->param.responder_resources,
		.traffic_class = path->grh.traffic_class,
		.sl = path->sl,
		.ece = { ece.vendor_id, ece.options },
		.extras.flow_label = path->grh.flow_label,
	};
	memcpy(offer->port.gid, event->id->route.addr.addr.ibaddr.dgid.raw, GID_SIZE);
	if (own->fabric == FABRIC_INFINIBAND) {
		offer->port.lid = path->dlid;
		offer->port.flags |= path->is_global ? PORT_NEEDS_GRH : 0;
		offer->record = record_of(event->id, &rtr);
		offer->pkey = offer->record.pkey;
	}
	msg->features = PEER_FEATURE_GRH;
	msg->data = (struct bytes){ event->data, event->param.private_data_len };
	return 0;
}

/*
 * The caller names its own IP address. On RoCE its packets come from the GID, so that counts too.
 */
static int check_caller(const struct settings *settings, const struct address *named,
			const struct offer *offer, struct fault *fault)
{
	struct address sender = { .kind = ADDRESS_IP };

	memcpy(sender.bytes, offer->port.gid, GID_SIZE);
	if (offer->port.fabric == FABRIC_ROCE_V2 && foreign_check_allowed(settings, &sender, fault))
		return -reason_errno(fault->reason);
	return cm_check_policy(settings, named, fault);
}

void cm_call_take_request(struct cm *cm, const struct cm_event *event)
{
	const struct foreign_host_key from = { address_of(rdma_get_peer_addr(event->id)) };
	struct port_address own = { 0 };
	struct msg req = { .op = MSG_REQ, .came_to = &own };
	struct foreign_host *host = NULL;
	struct cm_call *call = call_new(cm);
	struct fault cause;

	fault_no_memory(&cause);
	foreign_complete_request(&cm->foreign, be16toh(rdma_get_src_port(event->id)), &req);
	if (call && !read_proposal(cm, event, &req, &own, &cause) &&
	    !check_caller(cm->foreign.transport.shared->settings, &from.address, &req.offer,
			  &cause))
		host = foreign_host_get(&cm->foreign, &from, &cause);
	if (!host) {
		foreign_report_refusal(&cm->foreign, &req, &from.address, &cause);
		cm_discard_id(cm, event->id);
		free(call);
		return;
	}
	host->link->peer->contact.features = PEER_FEATURE_GRH;
	memcpy(req.called, address_of(rdma_get_local_addr(event->id)).bytes, GID_SIZE);
	call->id = event->id;
	call->id->context = call;
	foreign_call_present(&call->base, host, &req);
}

/* Offers our ECE, and returns the rest of what a request or a reply says. */
static struct rdma_conn_param propose(struct rdma_cm_id *id, const struct offer *offer,
				      const struct qp_plan *plan, struct bytes data)
{
	if (offer->ece.vendor_id)
		rdma_set_local_ece(id,
				   &(struct ibv_ece){ offer->ece.vendor_id, offer->ece.options });
	return (struct rdma_conn_param){
		.private_data = data.data,
		.private_data_len = (uint8_t)data.size,
		.responder_resources = offer->rd_in,
		.initiator_depth = offer->rd_out,
		.retry_count = plan->retry_cnt,
		.rnr_retry_count = plan->rnr_retry,
		.qp_num = offer->qpn,
	};
}

/* The QP is on its port already, and the request fixes the MTU for both ends. */
static void connect_on_route(struct cm_call *call)
{
	const struct rdma_route *route = &call->id->route;
	const uint8_t *chosen = route->addr.addr.ibaddr.sgid.raw;
	const uint8_t mtu = route->num_paths ? route->path_rec->mtu : 0;
	struct rdma_conn_param param = propose(call->id, &call->offer, &call->plan,
					       (struct bytes){ call->data, call->data_size });

	if (memcmp(chosen, call->offer.port.gid, GID_SIZE) != 0) {
		fault_set(
			&call->failure, QPLINK_REASON_NO_PATH,
			"the kernel's manager calls from %s, but the QP is at %s; name the device or the source",
			gid_text(chosen).text, gid_text(call->offer.port.gid).text);
		give_up(call);
	} else if (mtu > call->offer.port.mtu) {
		fault_set(
			&call->failure, QPLINK_REASON_NO_PATH,
			"the kernel's manager always takes the path's MTU, %u, but this connection allows only %u",
			mtu_bytes(mtu), mtu_bytes(call->offer.port.mtu));
		give_up(call);
	} else if (rdma_connect(call->id, &param)) {
		give_up_after(call, "connect");
	}
}

/* On RoCE the GID is the source address. On InfiniBand routing picks an IPoIB interface. */
static int resolve_address(struct cm_call *call, uint16_t port)
{
	struct address peer = call->base.host->key.address;
	struct address source = { .kind = ADDRESS_IP, .scope = peer.scope };
	struct sockaddr_storage from, to;

	memcpy(source.bytes, call->offer.port.gid, GID_SIZE);
	peer.port = port;
	address_to_socket(&source, &from);
	address_to_socket(&peer, &to);
	return rdma_resolve_addr(
		call->id,
		call->offer.port.fabric == FABRIC_INFINIBAND ? NULL : (struct sockaddr *)&from,
		(struct sockaddr *)&to, RESOLVE_TIMEOUT_MS);
}

static int set_byte(struct rdma_cm_id *id, int option, uint8_t value)
{
	return rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof(value));
}

/* If memory is short, the request is dropped and the attempt times out. */
static void place_call(struct peer_link *link, const struct msg *req)
{
	struct cm *cm = cm_of(transport_of(link));
	struct cm_call *call = call_new(cm);

	if (!call || !foreign_call_place(&call->base, foreign_host_of(link), req))
		return;
	call->offer = req->offer;
	call->plan = *req->plan;
	call->data_size = (uint8_t)req->data.size;
	if (req->data.size)
		memcpy(call->data, req->data.data, req->data.size);
	if (rdma_create_id(cm->channel, &call->id, call, RDMA_PS_TCP))
		give_up_after(call, "make an id");
	else if (set_byte(call->id, RDMA_OPTION_ID_TOS, req->offer.traffic_class) ||
		 set_byte(call->id, RDMA_OPTION_ID_ACK_TIMEOUT, req->plan->timeout))
		give_up_after(call, "take the traffic class or the timeout");
	else if (resolve_address(call, service_as_port(req->service)))
		give_up_after(call, "resolve the address");
}

/* The kernel repeats what it has sent, so the engine need not wait for the peer's answer. */
static void send_end(struct cm_call *call, const struct msg *msg)
{
	if (call->id && msg->op == MSG_DREQ) {
		/* Early data may have made the connection ready before the RTU came. */
		if (!call->is_established)
			rdma_notify(call->id, IBV_EVENT_COMM_EST);
		rdma_disconnect(call->id);
	} else if (call->id) {
		/* This fails for a caller that has no answer yet, whose id's end tells the peer. */
		rdma_reject(call->id, msg->data.data, (uint8_t)msg->data.size);
		discard_id(call);
	}
	deliver_soon(call, MSG_DREP);
}

void cm_call_send(struct peer_link *link, const struct msg *msg)
{
	struct foreign_call *base = foreign_call_for(link, msg);
	struct cm_call *call = base ? call_of(base) : NULL;
	struct rdma_conn_param param;

	if (!call) {
		if (msg->op == MSG_REQ)
			place_call(link, msg);
	} else if (msg->op == MSG_REJ || msg->op == MSG_DREQ) {
		send_end(call, msg);
	} else if (call->id && msg->op == MSG_REP) {
		param = propose(call->id, &msg->offer, msg->plan, msg->data);
		/* If the caller has given up meanwhile, the event that says so is on its way. */
		if (rdma_accept(call->id, &param) && errno != EINVAL)
			give_up_after(call, "accept");
	} else if (call->id && msg->op == MSG_RTU) {
		call->is_established = true;
		if (rdma_establish(call->id))
			give_up_after(call, "confirm");
	}
}

static void on_reply(struct cm_call *call, const struct cm_event *event)
{
	struct msg rep = { .op = MSG_REP };
	struct port_address own = { 0 };

	if (read_proposal(cm_of_call(call), event, &rep, &own, &call->failure))
		give_up(call);
	else
		foreign_call_deliver(&call->base, &rep);
}

static void on_rejected(struct cm_call *call, const struct cm_event *event)
{
	const bool is_incoming = foreign_call_is_incoming(&call->base);
	struct fault *fault = &call->failure;
	struct msg rej;

	if (event->status == REJECT_INVALID_SERVICE)
		fault_set(fault, QPLINK_REASON_NO_SERVICE,
			  "the other host's kernel knows no listener on that port and address");
	else if (event->status == REJECT_NO_RESOURCES)
		fault_set(fault, QPLINK_REASON_BUSY, "the other host's kernel has no room for it");
	else if (event->status == REJECT_CONSUMER || event->status == REJECT_TIMEOUT)
		fault_set(fault, is_incoming ? QPLINK_REASON_CANCELLED : QPLINK_REASON_REJECTED,
			  "%s", "");
	else
		fault_set(fault, QPLINK_REASON_REJECTED,
			  "the other host's kernel refused it, with InfiniBand's reason %d",
			  event->status);
	rej = foreign_ending(call->is_established ? MSG_DREQ : MSG_REJ, fault->reason, fault->text);
	if (event->status == REJECT_CONSUMER && !is_incoming)
		rej.data = (struct bytes){ event->data, event->param.private_data_len };
	discard_id(call);
	foreign_call_deliver(&call->base, &rej);
}

static void on_failure(struct cm_call *call, const struct cm_event *event)
{
	const char *cause = strerror(abs(event->status));

	if (event->type == RDMA_CM_EVENT_ADDR_ERROR)
		fault_set(&call->failure, QPLINK_REASON_UNREACHABLE,
			  "the kernel's manager cannot find the host on the fabric: %s", cause);
	else if (event->type == RDMA_CM_EVENT_UNREACHABLE)
		fault_set(
			&call->failure, QPLINK_REASON_UNREACHABLE,
			"the other host's kernel does not answer; check that it has an RDMA port there, and that RDMA traffic passes");
	else
		fault_set(&call->failure, QPLINK_REASON_NO_PATH,
			  "the kernel's manager reports %s: %s", rdma_event_str(event->type),
			  cause);
	give_up(call);
}

void cm_call_take_event(const struct cm_event *event)
{
	struct cm_call *call = event->id->context;

	switch (event->type) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		if (rdma_resolve_route(call->id, RESOLVE_TIMEOUT_MS))
			give_up_after(call, "resolve the route");
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		connect_on_route(call);
		break;
	case RDMA_CM_EVENT_CONNECT_RESPONSE:
		on_reply(call, event);
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		call->is_established = true;
		foreign_call_deliver(&call->base, &(struct msg){ .op = MSG_RTU });
		break;
	case RDMA_CM_EVENT_REJECTED:
		on_rejected(call, event);
		break;
	case RDMA_CM_EVENT_DISCONNECTED:
		rdma_disconnect(call->id); /* this answers the peer */
		discard_id(call);
		foreign_call_deliver(
			&call->base,
			&(struct msg){ .op = MSG_DREQ, .reason = QPLINK_REASON_PEER_CLOSED });
		break;
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		discard_id(call); /* the daemon's own watch on the devices ends the connection */
		break;
	case RDMA_CM_EVENT_ADDR_CHANGE:
	case RDMA_CM_EVENT_TIMEWAIT_EXIT:
		break;
	default:
		on_failure(call, event);
	}
}
