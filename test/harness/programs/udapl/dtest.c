// SPDX-License-Identifier: BSD-2-Clause
/* dtest's protocol: one connection with RDMA WRITEs, then READs, then a ping-pong of SENDs. */
#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "test/harness/programs/udapl/partner.h"

#define SIZE_LIMIT 8192
#define DESCRIPTORS 3
#define READS 4
#define ROUNDS 100
#define CLIENT_MARK 0x55
#define SERVER_MARK 0xaa
#define CONNECT_TRIES 100

/* Big-endian. */
struct descriptor {
	uint64_t address;
	uint32_t size;
	uint32_t rkey;
};

struct session {
	const struct partner *partner;
	struct qplink_conn *conn;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	unsigned int sends_pending, received;
	struct descriptor peer;
};

static struct {
	char shared[SIZE_LIMIT]; /* what the peer writes and reads */
	char work[SIZE_LIMIT];
	struct descriptor ours, theirs[DESCRIPTORS];
	uint8_t rounds[ROUNDS][SIZE_LIMIT];
} memory;

/* A receive's id is the length that it must have. */
static void post_receive(struct session *session, void *buffer, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)buffer, size, session->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = size, .sg_list = &sge, .num_sge = 1 }, *bad;

	if (ibv_post_recv(session->qp, &wr, &bad))
		errx(1, "cannot post a receive");
}

static void take_completion(struct session *session)
{
	struct ibv_wc wc;
	int count;

	/* The guest has one processor, which the daemon needs too. */
	while (!(count = ibv_poll_cq(session->qp->send_cq, 1, &wc)))
		usleep(200);
	if (count < 0 || wc.status != IBV_WC_SUCCESS)
		errx(1, "a work request failed: %s",
		     count < 0 ? "?" : ibv_wc_status_str(wc.status));
	if (!(wc.opcode & IBV_WC_RECV))
		session->sends_pending--;
	else if (wc.byte_len == wc.wr_id)
		session->received++;
	else
		errx(1, "message %u has %u bytes", session->received, wc.byte_len);
}

static void await_messages(struct session *session, unsigned int total)
{
	while (session->received < total)
		take_completion(session);
}

static void perform(struct session *session, enum ibv_wr_opcode opcode, void *buffer, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)buffer, size, session->mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = opcode,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { be64toh(session->peer.address), be32toh(session->peer.rkey) },
	};

	if (ibv_post_send(session->qp, &wr, &bad))
		errx(1, "cannot post a send");
	for (session->sends_pending++; session->sends_pending;)
		take_completion(session);
}

static void prepare(struct session *session)
{
	const struct qplink_qp_options options = { .size = sizeof(options),
						   .cap.max_recv_wr = DESCRIPTORS + ROUNDS };
	const unsigned int size = session->partner->size;

	check(qplink_create_qp(session->conn, &options));
	session->qp = qplink_qp(session->conn);
	if (!session->mr)
		session->mr = ibv_reg_mr(qplink_pd(session->conn), &memory, sizeof(memory),
					 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
						 IBV_ACCESS_REMOTE_READ);
	if (!session->mr)
		err(1, "cannot register memory");
	memory.ours = (struct descriptor){ htobe64((uintptr_t)memory.shared), htobe32(size),
					   htobe32(session->mr->rkey) };
	for (int i = 0; i < DESCRIPTORS; i++)
		post_receive(session, &memory.theirs[i], sizeof(struct descriptor));
	for (int i = 0; i < ROUNDS; i++)
		post_receive(session, memory.rounds[i], size);
}

/* dtest's server starts to listen only after it has written to the side channel. */
static void connect_to_server(struct session *session, const struct qplink_conn_options *options)
{
	for (int tries = 1;; tries++) {
		session->conn = resolve_server(session->partner);
		prepare(session);
		if (!qplink_connect(session->conn, QUALIFIER, options))
			return;
		check(qplink_last_reason() != QPLINK_REASON_NO_SERVICE || tries == CONNECT_TRIES);
		qplink_conn_close(session->conn);
		usleep(50000);
	}
}

static void establish(struct session *session)
{
	const struct partner *partner = session->partner;
	const struct qplink_conn_options options = handshake_options(partner);
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (partner->listener) {
		check(qplink_get_request(partner->listener, &session->conn, TIMEOUT_MS));
		prepare(session);
		check(qplink_accept(session->conn, &options));
	} else {
		connect_to_server(session, &options);
	}
	check_peer_data(partner, session->conn);
	if (ibv_query_qp(session->qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_PATH_MTU, &init))
		errx(1, "cannot query the QP");
	printf("{\"event\": \"connected\", \"asked_rd_out\": %u, \"rd_out\": %u, \"mtu\": %u}\n",
	       options.rd_out, attr.max_rd_atomic, 128U << attr.path_mtu);
}

static void swap_descriptors(struct session *session, unsigned int turn)
{
	perform(session, IBV_WR_SEND, &memory.ours, sizeof(memory.ours));
	await_messages(session, turn + 1);
	session->peer = memory.theirs[turn];
}

/* dtest fills its buffers with text, and prints what it finds in them. */
static void report_text(const char *event, const char *text)
{
	const int plain = (int)strspn(text, " .abcdefghijklmnopqrstuvwxyzADMR");

	printf("{\"event\": \"%s\", \"text\": \"%.*s\"}\n", event, plain, text);
}

static void write_and_read(struct session *session)
{
	const struct partner *partner = session->partner;

	swap_descriptors(session, 0);
	strcpy(memory.work, "written by qplink");
	for (unsigned int i = 0; i < partner->count; i++)
		perform(session, IBV_WR_RDMA_WRITE, memory.work, partner->size);
	/* The peer's next descriptor says that its writes are done, and ours that it may read. */
	if (partner->listener)
		await_messages(session, 2);
	swap_descriptors(session, 1);
	report_text("written", memory.shared);
	for (int i = 0; i < READS; i++)
		perform(session, IBV_WR_RDMA_READ, memory.work, partner->size);
	report_text("read", memory.work);
	swap_descriptors(session, 2);
}

static void ping_pong(struct session *session)
{
	const bool serving = session->partner->listener;

	memory.work[0] = (char)(serving ? SERVER_MARK : CLIENT_MARK);
	for (unsigned int i = 0; i < ROUNDS; i++) {
		if (!serving)
			perform(session, IBV_WR_SEND, memory.work, session->partner->size);
		await_messages(session, DESCRIPTORS + i + 1);
		if (memory.rounds[i][0] != (serving ? CLIENT_MARK : SERVER_MARK))
			errx(1, "round %u starts with %#x", i, memory.rounds[i][0]);
		if (serving)
			perform(session, IBV_WR_SEND, memory.work, session->partner->size);
	}
}

void run_dtest(const struct partner *partner)
{
	struct qplink_info info = { .size = sizeof(info) };
	struct session session = { .partner = partner };

	if (partner->size < 64 || partner->size >= SIZE_LIMIT)
		errx(2, "the size must be from 64 to %d", SIZE_LIMIT - 1);
	establish(&session);
	write_and_read(&session);
	ping_pong(&session);
	if (!partner->listener)
		check(qplink_disconnect(session.conn));
	check(qplink_wait_end(session.conn, TIMEOUT_MS));
	check(qplink_get_info(session.conn, &info));
	printf("{\"event\": \"done\", \"reason\": \"%s\"}\n", qplink_reason_name(info.reason));
	ibv_dereg_mr(session.mr);
}
