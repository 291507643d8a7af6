// SPDX-License-Identifier: BSD-2-Clause
/*
 * A plain, event-driven librdmacm program. The server runs until it is ended.
 *
 *   bench-rdmacm PORT                        the server
 *   bench-rdmacm PORT HOST COUNT WINDOW      the client
 *   bench-rdmacm ranks HOST COUNT            a mesh of that many processes
 *
 * With $BENCH_WARM it makes that many QPs ahead, on the first device, and moves them itself.
 */
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/bench/rig.h"

#define RESOLVE_TIMEOUT_MS 30000
#define BACKLOG 16384
#define FIRST_RANK_PORT 17700

static struct rdma_event_channel *channel;
static struct rig rig;
static struct ibv_qp **warm_qps;
static int warm_count;
static struct rdma_conn_param parameters = {
	.responder_resources = READ_DEPTH,
	.initiator_depth = READ_DEPTH,
	.retry_count = 7,
	.rnr_retry_count = 7,
	.srq = 1,
};

/* What the client keeps for each connection. */
struct link {
	double *ms;
	struct ibv_qp *warm_qp;
};

static void open_device(void)
{
	const char *warm = getenv("BENCH_WARM");
	int count;
	struct ibv_context **devices = rdma_get_devices(&count);

	must(devices && count);
	if (warm) {
		warm_count = count_argument(warm);
		rig_open(&rig, devices[0]);
		warm_qps = rig_make_qps(&rig, warm_count);
	}
	rdma_free_devices(devices);
}

static void move_to_rts(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	for (enum ibv_qp_state state = IBV_QPS_RTR; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = { .qp_state = state };
		int mask;

		must(!rdma_init_qp_attr(id, &attr, &mask) && !ibv_modify_qp(qp, &attr, mask));
	}
}

/* Returns the QP if it was made ahead, and is therefore ours to move. */
static struct ibv_qp *give_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr shape;

	if (warm_count) {
		parameters.qp_num = warm_qps[--warm_count]->qp_num;
		return warm_qps[warm_count];
	}
	if (!rig.pd)
		rig_open(&rig, id->verbs);
	shape = rig.shape;
	must(!rdma_create_qp(id, rig.pd, &shape));
	return NULL;
}

static enum rdma_cm_event_type next_event(struct rdma_cm_id **id)
{
	enum rdma_cm_event_type type;
	struct rdma_cm_event *event;

	must(!rdma_get_cm_event(channel, &event));
	type = event->event;
	*id = event->id;
	rdma_ack_cm_event(event);
	return type;
}

static struct rdma_addrinfo *look_up(const char *host, const char *port)
{
	const struct rdma_addrinfo hints = { .ai_flags = host ? 0 : RAI_PASSIVE,
					     .ai_port_space = RDMA_PS_TCP };
	struct rdma_addrinfo *address;

	must(!rdma_getaddrinfo(host, port, &hints, &address));
	return address;
}

/* Like `qplink serve`, it has its device open before the first caller comes. */
static void start_listening(const char *port)
{
	struct rdma_cm_id *id;

	open_device();
	must(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	must(!rdma_bind_addr(id, look_up(NULL, port)->ai_src_addr) && !rdma_listen(id, BACKLOG));
}

static void accept_request(struct rdma_cm_id *id)
{
	struct ibv_qp *qp = give_qp(id);

	if (qp)
		move_to_rts(id, qp);
	must(!rdma_accept(id, &parameters));
}

static _Noreturn void serve(const char *port)
{
	struct rdma_cm_id *id;

	start_listening(port);
	puts("{\"event\":\"listening\"}");
	fflush(stdout);
	for (;;)
		if (next_event(&id) == RDMA_CM_EVENT_CONNECT_REQUEST)
			accept_request(id);
}

/* Returns whether a connection has become ready. */
static bool advance(void)
{
	struct rdma_cm_id *id;
	const enum rdma_cm_event_type type = next_event(&id);
	struct link *link = id->context;

	if (type == RDMA_CM_EVENT_CONNECT_REQUEST) {
		accept_request(id);
	} else if (type == RDMA_CM_EVENT_ESTABLISHED && !link) {
		return true;
	} else if (type == RDMA_CM_EVENT_ADDR_RESOLVED) {
		must(!rdma_resolve_route(id, RESOLVE_TIMEOUT_MS));
	} else if (type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
		link->warm_qp = give_qp(id);
		must(!rdma_connect(id, &parameters));
	} else if (type == RDMA_CM_EVENT_CONNECT_RESPONSE || type == RDMA_CM_EVENT_ESTABLISHED) {
		if (link->warm_qp) {
			move_to_rts(id, link->warm_qp);
			must(!rdma_establish(id));
		}
		*link->ms += now_ms();
		return true;
	} else {
		errx(1, "a connection ended with %s", rdma_event_str(type));
	}
	return false;
}

static void dial(struct link *link, struct sockaddr *address)
{
	struct rdma_cm_id *id;

	must(!rdma_create_id(channel, &id, link, RDMA_PS_TCP));
	must(!rdma_resolve_addr(id, NULL, address, RESOLVE_TIMEOUT_MS));
}

static void call(const char *host, const char *port, int count, int window, double started)
{
	struct sockaddr *address = look_up(host, port)->ai_dst_addr;
	double *each_ms = calloc((size_t)count, sizeof(*each_ms));
	struct link *links = calloc((size_t)count, sizeof(*links));

	must(each_ms && links);
	for (int begun = 0, ready = 0; ready < count; ready += advance()) {
		for (; begun < count && begun - ready < window; begun++) {
			each_ms[begun] = -now_ms();
			links[begun].ms = &each_ms[begun];
			dial(&links[begun], address);
		}
	}
	report(count, now_ms() - started, each_ms);
	free(each_ms);
	free(links);
}

static const char *mesh_host;

static const char *port_of_rank(int rank)
{
	static char port[16];

	snprintf(port, sizeof(port), "%d", FIRST_RANK_PORT + rank);
	return port;
}

/* Every rank listens before the clock starts, so that no call has to be made twice. */
static void prepare_rank(int rank, int ranks)
{
	channel = rdma_create_event_channel();
	must(channel);
	start_listening(port_of_rank(rank));
}

static void connect_rank(int rank, int ranks)
{
	struct link *links = calloc((size_t)ranks, sizeof(*links));
	double unused_ms = 0;

	must(links);
	for (int other = 0; other < rank; other++) {
		links[other] = (struct link){ .ms = &unused_ms };
		dial(&links[other], look_up(mesh_host, port_of_rank(other))->ai_dst_addr);
	}
	for (int ready = 0; ready < ranks - 1;)
		ready += advance();
	free(links);
}

int main(int argc, char **argv)
{
	double started;

	if (argc == 4 && !strcmp(argv[1], "ranks")) {
		mesh_host = argv[2];
		time_ranks(count_argument(argv[3]), prepare_rank, connect_rank);
		return 0;
	}
	if (argc != 2 && argc != 5)
		errx(2, "usage: bench-rdmacm PORT [HOST COUNT WINDOW]");
	if (argc == 5 && getenv("BENCH_WARM"))
		open_device();
	started = start_clock();
	channel = rdma_create_event_channel();
	must(channel);
	if (argc == 2)
		serve(argv[1]);
	call(argv[2], argv[1], count_argument(argv[3]), count_argument(argv[4]), started);
	return 0;
}
