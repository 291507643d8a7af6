// SPDX-License-Identifier: BSD-2-Clause
/* The verbs objects that librdmacm makes for a program: devices, QPs, SRQs and their CQs. */
#include <fcntl.h>

#include "lib/rdmacm/id.h"

#define RNR_RETRY_FOREVER 7

int our_init_qp_attr(struct rdma_cm_id *cm, struct ibv_qp_attr *qp_attr, int *qp_attr_mask)
{
	const enum ibv_qp_state state = qp_attr->qp_state;
	const struct id *id = id_of(cm);
	int error;

	process_lock();
	error = id->conn ? qplink_qp_attr(id->conn, state, qp_attr, qp_attr_mask) : -EINVAL;
	/* The connection learns the QP's type only later, and a UD QP needs only INIT's values. */
	if (id->conn && id_is_datagram(id)) {
		*qp_attr = (struct ibv_qp_attr){ .qp_state = state,
						 .port_num = cm->port_num,
						 .qkey = RDMA_UDP_QKEY };
		*qp_attr_mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
		error = 0;
	}
	if (!error && state == IBV_QPS_RTS) {
		/*
		 * Each end chooses how often the other tries again, and a caller hears of it last.
		 * Over cm the peer's choice is not known, and this program's is meant for the peer.
		 */
		if (id->peer.present)
			qp_attr->rnr_retry = id->peer.rnr_retry_count;
		else if (info_of(id->conn).transport == QPLINK_TRANSPORT_CM)
			qp_attr->rnr_retry = RNR_RETRY_FOREVER;
	}
	process_unlock();
	return to_errno(error);
}

int qp_move(struct id *id, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	if (our_init_qp_attr(&id->cm, &attr, &mask))
		return -errno;
	return -ibv_modify_qp(id->cm.qp, &attr, mask);
}

void qp_read_ece(struct id *id)
{
	if (ibv_query_ece(id->cm.qp, &id->ece))
		id->ece = (struct ibv_ece){ 0 };
}

bool qp_take_peers_ece(struct id *id)
{
	struct ibv_ece ece = { 0 };

	process_lock();
	qplink_peer_ece(id->conn, &ece);
	process_unlock();
	return ece.vendor_id && !ibv_set_ece(id->cm.qp, &ece);
}

/* As in librdmacm, these two are only for programs that keep their QP to themselves. */
int our_set_local_ece(struct rdma_cm_id *cm, struct ibv_ece *ece)
{
	if (!cm || cm->qp || !ece || !ece->vendor_id || ece->comp_mask)
		return to_errno(-EINVAL);
	id_of(cm)->ece = *ece;
	return 0;
}

int our_get_remote_ece(struct rdma_cm_id *cm, struct ibv_ece *ece)
{
	if (!cm || cm->qp || !ece)
		return to_errno(-EINVAL);
	*ece = (struct ibv_ece){ 0 };
	process_lock();
	if (id_of(cm)->conn)
		qplink_peer_ece(id_of(cm)->conn, ece);
	process_unlock();
	return 0;
}

int qp_flush(struct id *id)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	return id->cm.qp ? -ibv_modify_qp(id->cm.qp, &attr, IBV_QP_STATE) : 0;
}

/* Where other QPs share them, both calls fail and the objects stay. */
static void destroy_cq(struct ibv_cq **cq, struct ibv_comp_channel **channel)
{
	if (*cq)
		ibv_destroy_cq(*cq);
	if (*channel)
		ibv_destroy_comp_channel(*channel);
	*cq = NULL;
	*channel = NULL;
}

static void destroy_cqs(struct rdma_cm_id *cm)
{
	destroy_cq(&cm->recv_cq, &cm->recv_cq_channel);
	destroy_cq(&cm->send_cq, &cm->send_cq_channel);
}

/* The inline helpers in rdma_verbs.h rely on a channel for each CQ, and on its context. */
static int create_cq(struct rdma_cm_id *cm, uint32_t size, struct ibv_cq **cq,
		     struct ibv_comp_channel **channel)
{
	if (*cq)
		return 0;
	*channel = ibv_create_comp_channel(cm->verbs);
	if (*channel)
		*cq = ibv_create_cq(cm->verbs, (int)(size ?: 1), cm, *channel, 0);
	return *cq ? 0 : -(errno ?: ENOMEM);
}

static int supply_cqs(struct rdma_cm_id *cm, struct ibv_qp_init_attr_ex *attr)
{
	int error = 0;

	if (attr->qp_type == IBV_QPT_XRC_RECV)
		return 0;
	if (!attr->recv_cq && attr->qp_type != IBV_QPT_XRC_SEND)
		error = create_cq(cm, attr->cap.max_recv_wr, &cm->recv_cq, &cm->recv_cq_channel);
	if (!error && !attr->send_cq)
		error = create_cq(cm, attr->cap.max_send_wr, &cm->send_cq, &cm->send_cq_channel);
	attr->recv_cq = attr->recv_cq ?: cm->recv_cq;
	attr->send_cq = attr->send_cq ?: cm->send_cq;
	return error;
}

/* Without a PD of the program's, the id's serves. */
static int choose_pd(const struct rdma_cm_id *cm, struct ibv_pd **pd, bool is_given)
{
	if (!is_given || !*pd)
		*pd = cm->pd;
	return cm->verbs && *pd && (*pd)->context == cm->verbs ? 0 : -EINVAL;
}

/* Gives the XRC domain that all the ids on a device share. Like the device, it is held for good. */
static int choose_xrcd(const struct rdma_cm_id *cm, struct ibv_xrcd **xrcd, bool is_given)
{
	struct ibv_xrcd_init_attr attr = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };
	static struct domain {
		struct ibv_xrcd *xrcd;
		struct domain *next;
	} * domains;
	struct domain *domain;

	if (is_given && *xrcd)
		return 0;
	process_lock();
	LL_SEARCH_SCALAR(domains, domain, xrcd->context, cm->verbs);
	if (!domain && (domain = calloc(1, sizeof(*domain))) &&
	    (domain->xrcd = ibv_open_xrcd(cm->verbs, &attr)))
		LL_PREPEND(domains, domain);
	*xrcd = domain ? domain->xrcd : NULL;
	if (!*xrcd)
		free(domain);
	process_unlock();
	return *xrcd ? 0 : -(errno ?: ENOMEM);
}

static int start_datagram_qp(struct ibv_qp *qp)
{
	const int error =
		ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTR }, IBV_QP_STATE);

	return error ? -error :
		       -ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				      IBV_QP_STATE | IBV_QP_SQ_PSN);
}

static int make_qp(struct rdma_cm_id *cm, struct ibv_qp_init_attr_ex *attr)
{
	int error = supply_cqs(cm, attr);

	if (!error && attr->qp_type == IBV_QPT_XRC_RECV) {
		error = choose_xrcd(cm, &attr->xrcd, attr->comp_mask & IBV_QP_INIT_ATTR_XRCD);
		attr->comp_mask |= IBV_QP_INIT_ATTR_XRCD;
	}
	if (error)
		return error;
	attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
	attr->srq = attr->srq ?: cm->srq;
	cm->qp = ibv_create_qp_ex(cm->verbs, attr);
	if (!cm->qp)
		return -(errno ?: ENOMEM);
	qp_read_ece(id_of(cm));
	error = qp_move(id_of(cm), IBV_QPS_INIT);
	return !error && id_is_datagram(id_of(cm)) ? start_datagram_qp(cm->qp) : error;
}

int our_create_qp_ex(struct rdma_cm_id *cm, struct ibv_qp_init_attr_ex *qp_init_attr)
{
	const struct ibv_qp_init_attr_ex given = *qp_init_attr;
	int error;

	if (cm->qp || choose_pd(cm, &qp_init_attr->pd, given.comp_mask & IBV_QP_INIT_ATTR_PD))
		return to_errno(-EINVAL);
	error = make_qp(cm, qp_init_attr);
	if (error) {
		our_destroy_qp(cm);
		*qp_init_attr = given;
	} else {
		cm->pd = qp_init_attr->pd;
	}
	return to_errno(error);
}

/* The extended attributes begin with the plain ones. Programs read back the CQs and the sizes. */
int our_create_qp(struct rdma_cm_id *cm, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	const size_t shared = offsetof(struct ibv_qp_init_attr_ex, comp_mask);
	struct ibv_qp_init_attr_ex attr = { .comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd };
	int result;

	memcpy(&attr, qp_init_attr, shared);
	result = our_create_qp_ex(cm, &attr);
	memcpy(qp_init_attr, &attr, shared);
	return result;
}

void our_destroy_qp(struct rdma_cm_id *cm)
{
	if (cm->qp)
		ibv_destroy_qp(cm->qp);
	cm->qp = NULL;
	/* An XRC SRQ has the CQ, and frees it when it goes. */
	if (cm->qp_type != IBV_QPT_XRC_RECV || !cm->srq)
		destroy_cqs(cm);
}

static int complete_xrc_srq(struct rdma_cm_id *cm, struct ibv_srq_init_attr_ex *attr)
{
	int error = choose_xrcd(cm, &attr->xrcd, attr->comp_mask & IBV_SRQ_INIT_ATTR_XRCD);

	if (!error && !(attr->comp_mask & IBV_SRQ_INIT_ATTR_CQ && attr->cq)) {
		error = create_cq(cm, attr->attr.max_wr, &cm->recv_cq, &cm->recv_cq_channel);
		attr->cq = cm->recv_cq;
	}
	attr->comp_mask |= IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
	return error;
}

int our_create_srq_ex(struct rdma_cm_id *cm, struct ibv_srq_init_attr_ex *attr)
{
	if (cm->srq || choose_pd(cm, &attr->pd, attr->comp_mask & IBV_SRQ_INIT_ATTR_PD))
		return to_errno(-EINVAL);
	if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE && attr->srq_type == IBV_SRQT_XRC &&
	    to_errno(complete_xrc_srq(cm, attr)))
		return -1;
	attr->comp_mask |= IBV_SRQ_INIT_ATTR_PD;
	cm->srq = ibv_create_srq_ex(cm->verbs, attr);
	if (!cm->srq)
		return -1;
	cm->pd = attr->pd;
	return 0;
}

int our_create_srq(struct rdma_cm_id *cm, struct ibv_pd *pd, struct ibv_srq_init_attr *attr)
{
	struct ibv_srq_init_attr_ex extended = {
		.srq_context = attr->srq_context,
		.attr = attr->attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = cm->qp_type == IBV_QPT_XRC_RECV ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
		.pd = pd,
	};
	const int result = our_create_srq_ex(cm, &extended);

	attr->attr = extended.attr;
	return result;
}

void our_destroy_srq(struct rdma_cm_id *cm)
{
	if (cm->srq)
		ibv_destroy_srq(cm->srq);
	cm->srq = NULL;
	if (!cm->qp)
		destroy_cqs(cm);
}

/* The contexts must be those that ids get, and outlive the list: they are held for good. */
struct ibv_context **rdma_get_devices(int *num_devices)
{
	struct ibv_context **contexts = NULL;
	struct ibv_device **devices = NULL;
	int count = 0, opened = 0, error;
	struct ibv_pd *pd;

	process_lock();
	error = process_open();
	process_unlock();
	if (!to_errno(error))
		devices = ibv_get_device_list(&count);
	if (devices)
		contexts = calloc((size_t)count + 1, sizeof(struct ibv_context *));
	for (int i = 0; contexts && i < count; i++)
		if (!qplink_hold_device(process_context(), ibv_get_device_name(devices[i]), &pd))
			contexts[opened++] = pd->context;
	if (devices)
		ibv_free_device_list(devices);
	if (num_devices)
		*num_devices = opened;
	return contexts;
}

void rdma_free_devices(struct ibv_context **list)
{
	free(list);
}
