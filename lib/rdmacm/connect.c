// SPDX-License-Identifier: BSD-2-Clause
/* The handshake's calls: connect, accept, reject, establish, notify and disconnect. */
#include <stdio.h>

#include "lib/rdmacm/translate.h"

/* A datagram id may look a service up before it has a QP. No QP has this number. */
#define NO_QPN 0xffffff

/* A connect or an accept, as libqplink takes it. */
struct proposal {
	struct qplink_conn_options options;
	enum ibv_qp_type qp_type;
	uint32_t qpn;
	uint8_t data[UINT8_MAX + TRAILER_SIZE];
};

/* What NULL stands for. */
static const struct rdma_conn_param default_param = {
	.responder_resources = RDMA_MAX_RESP_RES,
	.initiator_depth = RDMA_MAX_INIT_DEPTH,
	.retry_count = 7,
	.rnr_retry_count = 7,
};

/* In an accept, the sentinel means "as the request asks", which is libqplink's default too. */
static uint32_t depth_option(uint8_t depth, bool accepting)
{
	return accepting && depth == RDMA_MAX_RESP_RES ? 0 : QPLINK_EXACTLY(depth);
}

static void append_trailer(struct proposal *proposal, struct id *id,
			   const struct rdma_conn_param *param, bool accepting)
{
	const struct trailer trailer = {
		.port = rdma_get_src_port(&id->cm),
		.retry_count = accepting ? 0 : param->retry_count,
		.rnr_retry_count = param->rnr_retry_count,
		.flow_control = param->flow_control,
		.srq = id->cm.qp ? id->cm.qp->srq != NULL : param->srq,
	};

	trailer_write(&trailer, proposal->data + proposal->options.data_size);
	proposal->options.data_size += TRAILER_SIZE;
}

/*
 * Programs such as perftest meet, and then one listens while the other connects. With the kernel
 * the listener wins that race, since binding is instant and resolving slow. Here it is the other
 * way round, so a caller waits a moment for it.
 */
static void set_attributes(struct qplink_conn_options *options, const struct id *id,
			   const struct rdma_conn_param *param, bool accepting)
{
	*options = (struct qplink_conn_options){
		.size = sizeof(*options),
		.flags = accepting ? QPLINK_CONN_MOVED : QPLINK_CONN_WAIT,
		.wait_ms = LISTENER_WAIT_MS,
		.rd_in = depth_option(param->responder_resources, accepting),
		.rd_out = depth_option(param->initiator_depth, accepting),
		.ack_timeout = id->options.ack_timeout,
		.traffic_class = id->options.traffic_class,
	};
	if (!accepting) {
		options->retry_cnt =
			QPLINK_EXACTLY(param->retry_count > 7 ? 7 : param->retry_count);
	} else if (id->peer.present) {
		options->retry_cnt = QPLINK_EXACTLY(id->peer.retry_count);
		options->rnr_retry = QPLINK_EXACTLY(id->peer.rnr_retry_count);
	}
}

static int propose(struct proposal *proposal, struct id *id, const struct rdma_conn_param *param,
		   bool accepting)
{
	if (id->state != (accepting ? ID_REQUESTED : ID_ROUTE_RESOLVED) ||
	    (param->private_data_len && !param->private_data) ||
	    (!id->cm.qp && !param->qp_num && (accepting || !id_is_datagram(id))))
		return -EINVAL;
	set_attributes(&proposal->options, id, param, accepting);
	proposal->qp_type = id->cm.qp ? id->cm.qp->qp_type : id->cm.qp_type;
	proposal->qpn = id->cm.qp ? id->cm.qp->qp_num : param->qp_num ?: NO_QPN;
	proposal->options.data = proposal->data;
	proposal->options.data_size = param->private_data_len;
	if (param->private_data_len)
		memcpy(proposal->data, param->private_data, param->private_data_len);
	/* The other end of cm is the kernel's manager, which knows no trailer. */
	if (info_of(id->conn).transport == QPLINK_TRANSPORT_CM)
		proposal->options.rnr_retry =
			QPLINK_EXACTLY(param->rnr_retry_count > 7 ? 7 : param->rnr_retry_count);
	else if (!accepting || id->peer.present)
		append_trailer(proposal, id, param, accepting);
	return 0;
}

/* A request that has just ended has its event on the way, and nothing left to plan. */
int plan_default_accept(struct id *id)
{
	struct qplink_conn_options options;
	int error;

	set_attributes(&options, id, &default_param, true);
	error = qplink_plan_accept(id->conn, &options);
	return error == -EINVAL ? error : 0;
}

static int dial(struct id *id, const struct proposal *proposal)
{
	char service[QPLINK_SERVICE_MAX + 1];
	int error = qplink_set_manual(id->conn, proposal->qp_type, proposal->qpn);

	name_service(id, rdma_get_dst_port(&id->cm), service);
	if (!error)
		error = qplink_set_ece(id->conn, &id->ece);
	if (!error)
		error = qplink_connect_start(id->conn, service, &proposal->options);
	return warn_if_failed(error);
}

int our_connect(struct rdma_cm_id *cm, struct rdma_conn_param *conn_param)
{
	const struct rdma_conn_param *param = conn_param ?: &default_param;
	struct id *id = id_of(cm);
	struct proposal proposal;
	int error;

	process_lock();
	error = propose(&proposal, id, param, false);
	if (!error)
		error = dial(id, &proposal);
	if (!error)
		id->state = ID_CONNECTING;
	process_unlock();
	return finish_call(id, error);
}

/* Runs without the lock, since RTR may block. A failure ends the connection, on both hosts. */
static int move_to_rts(struct id *id)
{
	enum ibv_qp_state stage = IBV_QPS_RTR;
	char cause[QPLINK_MESSAGE_MAX + 1];
	const bool has_ece = qp_take_peers_ece(id);
	int error = qp_move(id, stage);

	/* The kernel waits one second for the neighbour, which one lost probe uses up. */
	if (error == -ETIMEDOUT)
		error = qp_move(id, stage);
	if (!error)
		error = qp_move(id, stage = IBV_QPS_RTS);
	id->ece = (struct ibv_ece){ 0 };
	if (!error && has_ece)
		qp_read_ece(id);
	if (!error)
		return 0;
	snprintf(cause, sizeof(cause), "the librdmacm program's QP did not move to %s: %s",
		 stage == IBV_QPS_RTR ? "RTR" : "RTS", strerror(-error));
	warn_once(QPLINK_REASON_QP_FAILED, cause);
	process_lock();
	id->state = ID_ENDED;
	qplink_abort(id->conn, cause);
	process_unlock();
	qp_flush(id);
	return error;
}

static int confirm(struct id *id)
{
	int error = -ECANCELED;

	process_lock();
	if (id->state == ID_RESPONDED && !qplink_confirm_start(id->conn)) {
		id->state = ID_CONNECTED;
		error = 0;
	}
	process_unlock();
	return error;
}

int complete_connect(struct id *id)
{
	const int error = id_is_in(id, ID_RESPONDED) ? move_to_rts(id) : -ECANCELED;

	if (error)
		return error;
	return confirm(id);
}

int our_establish(struct rdma_cm_id *cm)
{
	return to_errno(cm->qp || confirm(id_of(cm)) ? -EINVAL : 0);
}

/* The QP moves first, so that an accept never waits for the daemon and a burst shares packets. */
int our_accept(struct rdma_cm_id *cm, struct rdma_conn_param *conn_param)
{
	const struct rdma_conn_param *param = conn_param ?: &default_param;
	struct id *id = id_of(cm);
	struct proposal proposal;
	int error;

	process_lock();
	error = propose(&proposal, id, param, true);
	if (!error)
		error = warn_if_failed(qplink_plan_accept(id->conn, &proposal.options));
	if (!error)
		error = warn_if_failed(qplink_set_manual(id->conn, proposal.qp_type, proposal.qpn));
	process_unlock();
	if (!error && cm->qp && !id_is_datagram(id))
		error = move_to_rts(id);
	if (error)
		return to_errno(error);

	process_lock();
	qplink_set_ece(id->conn, &id->ece);
	error = warn_if_failed(qplink_accept_start(id->conn, &proposal.options));
	if (!error)
		id->state = ID_ACCEPTING;
	process_unlock();
	if (id_is_datagram(id)) {
		qplink_flush(process_context()); /* no event follows that would do so */
		return to_errno(error);
	}
	if (error)
		qp_flush(id);
	return finish_call(id, error);
}

int our_reject(struct rdma_cm_id *cm, const void *private_data, uint8_t private_data_len)
{
	struct id *id = id_of(cm);
	int error = -EINVAL;

	process_lock();
	if (id->state == ID_REQUESTED)
		error = warn_if_failed(qplink_reject(id->conn, private_data, private_data_len));
	else if (id->state == ID_RESPONDED)
		error = qplink_disconnect(id->conn);
	if (!error) {
		id->state = ID_ENDED;
		qplink_flush(process_context()); /* the program may exit next */
	}
	process_unlock();
	return to_errno(error);
}

int our_reject_ece(struct rdma_cm_id *cm, const void *private_data, uint8_t private_data_len)
{
	return our_reject(cm, private_data, private_data_len);
}

int our_notify(struct rdma_cm_id *cm, enum ibv_event_type event)
{
	struct id *id = id_of(cm);
	int error = -EINVAL;

	process_lock();
	if (event == IBV_EVENT_COMM_EST && id->state == ID_ACCEPTING)
		error = qplink_notify(id->conn);
	else if (event == IBV_EVENT_COMM_EST && id->state == ID_CONNECTED)
		error = -EISCONN;
	process_unlock();
	return to_errno(error);
}

/* Data can overtake ESTABLISHED. An acceptor that is done by then must not look like a refusal. */
static int disconnect(struct id *id)
{
	if (id_is_datagram(id))
		return -EINVAL;
	if (id->state == ID_ACCEPTING || id->state == ID_LEAVING) {
		id->state = ID_LEAVING;
		return 0;
	}
	return id->state >= ID_CONNECTING ? qplink_disconnect(id->conn) : -EINVAL;
}

int our_disconnect(struct rdma_cm_id *cm)
{
	struct id *id = id_of(cm);
	int error = qp_flush(id);
	bool event_due;

	process_lock();
	if (!error)
		error = disconnect(id);
	event_due = id->state != ID_ENDED || id->queued;
	process_unlock();
	return event_due ? finish_call(id, error) : to_errno(error);
}
