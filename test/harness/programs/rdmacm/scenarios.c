// SPDX-License-Identifier: BSD-2-Clause
/* Both ends of each way that a connection can go. Each scenario has a port of its own. */
#include <arpa/inet.h>

#include "transcript.h"

#define FIRST_PORT 7100U
#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

enum answer { ACCEPT, REJECT, DESTROY, ONLY_BOUND, NOT_BOUND };
enum role { CALLER, LISTENER };

#define PARAM(text, in, out, retries, rnr_retries) \
	(&(struct rdma_conn_param){ text, sizeof(text), in, out, 1, retries, rnr_retries })

static const struct scenario {
	const char *name;
	struct rdma_conn_param *param[2]; /* by role */
	enum answer answer;
	enum role ends_it;
	bool own_qp;	/* moved by the program, with rdma_init_qp_attr() */
	bool srq;	/* with TOS and ACK timeout too */
	bool loses_qp;	/* the other end destroys its QP through verbs before the end */
	bool time_wait; /* waits for TIMEWAIT_EXIT */
} scenarios[] = {
	{ "accept", { PARAM("hello", 4, 4, 5, 3), PARAM("welcome", 4, 4, 1, 6) } },
	{ "defaults" },
	{ "reject", { PARAM("hello", 1, 1, 7, 7) }, REJECT },
	{ "destroyed", .answer = DESTROY },
	{ "no_listener", .answer = NOT_BOUND },
	{ "only_bound", .answer = ONLY_BOUND },
	{ "listener_ends", .ends_it = LISTENER },
	{ "unequal", { PARAM("", 8, 2, 7, 7), PARAM("", 2, 8, 7, 7) } },
	{ "shallow_listener", { PARAM("", 16, 16, 7, 7), PARAM("", 3, 4, 7, 7) } },
	{ "greedy_listener", { PARAM("", 2, 2, 7, 7), PARAM("", 16, 16, 7, 7) } },
	{ "zero", { PARAM("", 0, 0, 7, 7), PARAM("", 0, 0, 7, 7) } },
	{ "own_qp", { PARAM("mine", 2, 2, 6, 5), PARAM("ours", 2, 2, 6, 4) }, .own_qp = true },
	{ "options", .srq = true },
	{ "lost_qp", .loses_qp = true },
	{ "time_wait", .time_wait = true },
};

struct end {
	const struct scenario *scenario;
	enum role role;
	struct rdma_cm_id *id;
	struct ibv_qp *qp;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_mr *mr;
	in_port_t ports[2]; /* its own, to send, and the peer's as received */
};

static void move(const struct end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };
	int mask;

	must(!rdma_init_qp_attr(end->id, &attr, &mask));
	must(!ibv_modify_qp(end->qp, &attr, mask));
}

static struct ibv_qp_attr note_state(const struct end *end)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	must(!ibv_query_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_AV, &init));
	note("state", "%d", attr.qp_state);
	return attr;
}

static void note_connection(const struct end *end)
{
	const struct rdma_addr *addr = &end->id->route.addr;
	const struct ibv_qp_attr attr = note_state(end);
	char text[INET6_ADDRSTRLEN];

	note("rd_in", "%u", attr.max_dest_rd_atomic);
	note("rd_out", "%u", attr.max_rd_atomic);
	note("remote_access", "%#x", attr.qp_access_flags & REMOTE_ACCESS);
	note("mtu", "%d", attr.path_mtu);
	note("retry_cnt", "%u", attr.retry_cnt);
	note("rnr_retry", "%u", attr.rnr_retry);
	note("min_rnr_timer", "%u", attr.min_rnr_timer);
	note("traffic_class", "%u", attr.ah_attr.grh.traffic_class);
	note("sgid_index", "%u", attr.ah_attr.grh.sgid_index);
	note("timeout", "%u", attr.timeout);
	note("port_num", "%u", end->id->port_num);
	note("local", "%s", inet_ntop(AF_INET, &addr->src_sin.sin_addr, text, sizeof(text)));
	note("peer", "%s", inet_ntop(AF_INET, &addr->dst_sin.sin_addr, text, sizeof(text)));
	note("dgid", "%s", inet_ntop(AF_INET6, &addr->addr.ibaddr.dgid, text, sizeof(text)));
}

static void set_options(const struct end *end)
{
	uint8_t tos = 32, timeout = 15;

	if (end->role == CALLER)
		must(!rdma_set_option(end->id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1));
	must(!rdma_set_option(end->id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
}

static void make_qp(struct end *end)
{
	struct ibv_qp_init_attr attr = small_qp();
	struct ibv_srq_init_attr srq = { .attr = { 2, 1 } };
	struct rdma_cm_id *id = end->id;
	struct ibv_recv_wr *bad;
	struct ibv_sge sge;

	if (end->scenario->srq)
		must(!rdma_create_srq(id, NULL, &srq));
	if (end->scenario->own_qp) {
		must(attr.send_cq = ibv_create_cq(id->verbs, 2, NULL, NULL, 0));
		must(attr.recv_cq = ibv_create_cq(id->verbs, 2, NULL, NULL, 0));
		must(end->qp = ibv_create_qp(id->pd, &attr));
		move(end, IBV_QPS_INIT);
	} else {
		must(!rdma_create_qp(id, NULL, &attr));
		must(attr.send_cq == id->send_cq && id->recv_cq->cq_context == id);
		end->qp = id->qp;
	}
	end->send_cq = attr.send_cq;
	end->recv_cq = attr.recv_cq;
	note_state(end);

	must(end->mr = rdma_reg_msgs(id, end->ports, sizeof(end->ports)));
	sge = (struct ibv_sge){ (uintptr_t)&end->ports[1], sizeof(in_port_t), end->mr->lkey };
	if (id->srq)
		must(!rdma_post_recvv(id, NULL, &sge, 1));
	else
		must(!ibv_post_recv(end->qp, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 },
				    &bad));
}

static struct rdma_conn_param *param_of(const struct end *end)
{
	struct rdma_conn_param *param = end->scenario->param[end->role];

	if (end->scenario->own_qp)
		param->qp_num = end->qp->qp_num;
	return param;
}

static void complete(struct ibv_cq *cq)
{
	struct ibv_wc wc;
	int count;

	while (!(count = ibv_poll_cq(cq, 1, &wc)))
		sched_yield();
	must(count == 1 && wc.status == IBV_WC_SUCCESS);
}

/* Each tells the other its port. The end that disconnects speaks last, so nothing is flushed. */
static void exchange(struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->ports, sizeof(in_port_t), end->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;
	const bool speaks_last = end->role == end->scenario->ends_it;

	end->ports[0] = rdma_get_src_port(end->id);
	if (speaks_last)
		complete(end->recv_cq);
	must(!ibv_post_send(end->qp, &wr, &bad));
	complete(end->send_cq);
	if (!speaks_last)
		complete(end->recv_cq);
	/* Over cm, the caller's port is not the one that the other end sees. */
	must(getenv("MIXED_MANAGERS") ||
	     (end->ports[1] && end->ports[1] == rdma_get_dst_port(end->id)));
}

static void use_and_end(struct end *end)
{
	const struct scenario *scenario = end->scenario;
	const bool ends_it = end->role == scenario->ends_it;

	note_connection(end);
	exchange(end);
	if (ends_it) {
		must(!rdma_disconnect(end->id));
	} else if (scenario->loses_qp) {
		must(!ibv_destroy_qp(end->qp));
		end->qp = NULL;
		/* Whatever touches it from now on will crash. */
		end->id->qp = (struct ibv_qp *)1; /* NOLINT(performance-no-int-to-ptr) */
	}
	expect(end->id->channel, RDMA_CM_EVENT_DISCONNECTED);
	if (!end->qp)
		return;
	note_state(end);
	if (!ends_it)
		must(!rdma_disconnect(end->id));
	note_state(end);
	if (scenario->time_wait)
		expect(end->id->channel, RDMA_CM_EVENT_TIMEWAIT_EXIT);
}

static void release(struct end *end)
{
	struct rdma_cm_id left = *end->id;

	if (end->mr)
		must(!rdma_dereg_mr(end->mr));
	if (end->scenario->own_qp)
		must(!ibv_destroy_qp(end->qp) && !ibv_destroy_cq(end->send_cq) &&
		     !ibv_destroy_cq(end->recv_cq));
	if (end->qp || !left.qp) {
		rdma_destroy_ep(end->id);
		return;
	}
	must(!rdma_destroy_id(end->id));
	must(!ibv_destroy_cq(left.send_cq) && !ibv_destroy_comp_channel(left.send_cq_channel));
	must(!ibv_destroy_cq(left.recv_cq) && !ibv_destroy_comp_channel(left.recv_cq_channel));
}

static void call(struct end *end, const char *host, unsigned int port)
{
	struct rdma_event_channel *channel = end->id->channel;

	if (end->scenario->srq)
		set_options(end);
	resolve(end->id, host, port);
	make_qp(end);
	must(!rdma_connect(end->id, param_of(end)));
	if (end->scenario->answer != ACCEPT) {
		expect(channel, RDMA_CM_EVENT_REJECTED);
		note_state(end);
		return;
	}
	expect(channel,
	       end->scenario->own_qp ? RDMA_CM_EVENT_CONNECT_RESPONSE : RDMA_CM_EVENT_ESTABLISHED);
	if (end->scenario->own_qp) {
		move(end, IBV_QPS_RTR);
		move(end, IBV_QPS_RTS);
		must(!rdma_establish(end->id));
	}
	use_and_end(end);
}

void play_caller(const char *host)
{
	for (unsigned int i = 0; i < COUNT(scenarios); i++) {
		struct end end = { &scenarios[i], CALLER, new_id() };
		struct rdma_event_channel *channel = end.id->channel;

		scene = scenarios[i].name;
		call(&end, host, FIRST_PORT + i);
		release(&end);
		rdma_destroy_event_channel(channel);
	}
}

static void accept_request(struct end *end)
{
	if (end->scenario->srq)
		set_options(end);
	make_qp(end);
	if (end->scenario->own_qp) {
		move(end, IBV_QPS_RTR);
		move(end, IBV_QPS_RTS);
	}
	must(!rdma_accept(end->id, param_of(end)));
	note_state(end);
	expect(end->id->channel, RDMA_CM_EVENT_ESTABLISHED);
	use_and_end(end);
}

static void answer(const struct scenario *scenario, struct rdma_cm_id *listener)
{
	struct rdma_cm_event *event = await_event(listener->channel);
	struct end end = { scenario, LISTENER, event->id };

	must(event->listen_id == listener && end.id->context == listener->context);
	must(!rdma_ack_cm_event(event));
	if (scenario->answer == ACCEPT)
		accept_request(&end);
	else if (scenario->answer == REJECT)
		must(!rdma_reject(end.id, "go away", sizeof("go away")));
	release(&end);
}

void play_listener(const char *host)
{
	struct rdma_cm_id *listeners[COUNT(scenarios)] = { 0 };

	for (unsigned int i = 0; i < COUNT(scenarios); i++) {
		struct sockaddr_storage address =
			address_of(i % 2 ? host : "0.0.0.0", FIRST_PORT + i);

		if (scenarios[i].answer == NOT_BOUND)
			continue;
		listeners[i] = new_id();
		must(!rdma_bind_addr(listeners[i], (struct sockaddr *)&address));
		must(scenarios[i].answer == ONLY_BOUND || !rdma_listen(listeners[i], 0));
	}
	fputs("listening\n", stderr);
	for (unsigned int i = 0; i < COUNT(scenarios); i++) {
		scene = scenarios[i].name;
		if (listeners[i] && scenarios[i].answer != ONLY_BOUND)
			answer(&scenarios[i], listeners[i]);
	}
	for (unsigned int i = 0; i < COUNT(scenarios); i++)
		if (listeners[i])
			free_id(listeners[i]);
}
