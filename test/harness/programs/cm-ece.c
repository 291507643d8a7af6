// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes one librdmacm connection, and keeps it. With "managed" it never mentions ECE. With "own" it
 * moves its own QP, and negotiates ECE by hand.
 *
 *   cm-ece managed|own ADDRESS listen|connect
 */
#include <arpa/inet.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MUST(call) ((call) ? err(1, "%s", #call) : (void)0)

static struct rdma_event_channel *channel;
static struct ibv_qp *own_qp;

static struct rdma_cm_id *await(enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	MUST(rdma_get_cm_event(channel, &event));
	if (event->event != type)
		errx(1, "got event %d, not %d", event->event, type);
	id = event->id;
	rdma_ack_cm_event(event);
	return id;
}

static void move(struct rdma_cm_id *id, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	MUST(rdma_init_qp_attr(id, &attr, &mask));
	MUST(ibv_modify_qp(own_qp, &attr, mask));
}

static void make_qp(struct rdma_cm_id *id, bool is_own)
{
	struct ibv_cq *cq = ibv_create_cq(id->verbs, 8, NULL, NULL, 0);
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC
	};

	if (!is_own) {
		MUST(rdma_create_qp(id, NULL, &attr));
		return;
	}
	own_qp = ibv_create_qp(ibv_alloc_pd(id->verbs), &attr);
	MUST(!own_qp);
	move(id, IBV_QPS_INIT);
}

static void offer_ece(struct rdma_cm_id *id)
{
	struct ibv_ece ece = { 0 };

	MUST(ibv_query_ece(own_qp, &ece));
	MUST(rdma_set_local_ece(id, &ece));
}

static void move_with_peers_ece(struct rdma_cm_id *id)
{
	struct ibv_ece ece = { 0 };

	MUST(rdma_get_remote_ece(id, &ece));
	MUST(ibv_set_ece(own_qp, &ece));
	move(id, IBV_QPS_RTR);
	move(id, IBV_QPS_RTS);
}

static void serve(struct rdma_cm_id *listener, struct sockaddr *address, bool is_own)
{
	struct rdma_cm_id *id;

	MUST(rdma_bind_addr(listener, address) || rdma_listen(listener, 1));
	puts("listening");
	id = await(RDMA_CM_EVENT_CONNECT_REQUEST);
	make_qp(id, is_own);
	if (is_own) {
		move_with_peers_ece(id);
		offer_ece(id);
	}
	MUST(rdma_accept(id, &(struct rdma_conn_param){ .qp_num = is_own ? own_qp->qp_num : 0 }));
	await(RDMA_CM_EVENT_ESTABLISHED);
}

static void call(struct rdma_cm_id *id, struct sockaddr *address, bool is_own)
{
	MUST(rdma_resolve_addr(id, NULL, address, 10000));
	await(RDMA_CM_EVENT_ADDR_RESOLVED);
	MUST(rdma_resolve_route(id, 10000));
	await(RDMA_CM_EVENT_ROUTE_RESOLVED);
	make_qp(id, is_own);
	if (is_own)
		offer_ece(id);
	MUST(rdma_connect(id, &(struct rdma_conn_param){ .qp_num = is_own ? own_qp->qp_num : 0 }));
	await(is_own ? RDMA_CM_EVENT_CONNECT_RESPONSE : RDMA_CM_EVENT_ESTABLISHED);
	if (is_own) {
		move_with_peers_ece(id);
		MUST(rdma_establish(id));
	}
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(7000) };
	struct rdma_cm_id *id;

	setlinebuf(stdout);
	MUST(argc != 4 || inet_pton(AF_INET, argv[2], &address.sin_addr) != 1);
	channel = rdma_create_event_channel();
	MUST(!channel || rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	(strcmp(argv[3], "listen") ? call : serve)(id, (struct sockaddr *)&address,
						   !strcmp(argv[1], "own"));
	puts("established");
	return pause();
}
