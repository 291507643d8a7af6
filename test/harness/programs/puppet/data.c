// SPDX-License-Identifier: BSD-2-Clause
/* Moves data over a QP, and checks every byte that arrives. */
#include "puppet.h"

#include <string.h>

/* The ids of work requests. Those below are the slots of receives. */
#define ID_MESSAGE UINT64_MAX
#define ID_RDMA (UINT64_MAX - 1)

struct message {
	uint64_t kind;
	uint64_t number;
	uint8_t pattern[MESSAGE_SIZE - 16];
};

static uint8_t pattern_at(uint64_t seed, size_t index)
{
	return (uint8_t)((seed + index + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

static void fill(uint8_t *data, size_t size, uint64_t seed)
{
	for (size_t i = 0; i < size; i++)
		data[i] = pattern_at(seed, i);
}

static bool matches(const uint8_t *data, size_t size, uint64_t seed)
{
	for (size_t i = 0; i < size; i++)
		if (data[i] != pattern_at(seed, i))
			return false;
	return true;
}

static uint8_t *workspace(const struct conn *conn)
{
	return (uint8_t *)conn->mr->addr + conn->plan.memory;
}

static uint8_t *receive_slot(const struct conn *conn, uint64_t slot)
{
	return workspace(conn) + conn->plan.memory + slot * MESSAGE_SIZE;
}

static void post_receive(struct conn *conn, uint64_t slot)
{
	struct ibv_sge sge = { (uintptr_t)receive_slot(conn, slot), MESSAGE_SIZE, conn->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	require(!ibv_post_recv(conn->qp, &wr, &bad), "cannot post a receive");
}

void post_receives(struct conn *conn)
{
	for (uint32_t slot = 0; slot < conn->plan.receives; slot++)
		post_receive(conn, slot);
}

static void post_send(struct conn *conn, struct ibv_send_wr *wr, const void *data, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)data, size, conn->mr->lkey };
	struct ibv_send_wr complete = *wr, *bad;

	complete.sg_list = &sge;
	complete.num_sge = 1;
	complete.send_flags |= IBV_SEND_SIGNALED;
	require(!ibv_post_send(conn->qp, &complete, &bad), "cannot post a send");
}

void send_message(struct conn *conn, enum message_kind kind)
{
	struct ibv_send_wr wr = { .wr_id = ID_MESSAGE,
				  .opcode = IBV_WR_SEND,
				  .send_flags = IBV_SEND_INLINE };
	struct message message = { .kind = kind, .number = conn->sent++ };

	fill(message.pattern, sizeof(message.pattern), message.number);
	post_send(conn, &wr, &message, sizeof(message));
}

static void take_message(struct conn *conn, const struct ibv_wc *wc)
{
	struct message message;

	memcpy(&message, receive_slot(conn, wc->wr_id), sizeof(message));
	require(wc->byte_len == sizeof(message) && message.number == conn->received++ &&
			matches(message.pattern, sizeof(message.pattern), message.number),
		"connection %d got a wrong message", conn->id);
	post_receive(conn, wc->wr_id);
	count("messages");
	if (message.kind == MESSAGE_PING)
		send_message(conn, MESSAGE_PONG);
	if (message.kind == MESSAGE_PONG && conn->in_round)
		traffic_round_over(conn, true);
	else if (!conn->script)
		line_print(conn_line(conn, "received"));
}

static void take_flush(struct conn *conn)
{
	if (++conn->flushed < conn->plan.receives)
		return;
	count("flushed");
	if (!conn->script)
		line_print(conn_line(conn, "flushed"));
}

static void take_completion(struct conn *conn, const struct ibv_wc *wc)
{
	if (wc->wr_id == ID_RDMA) {
		json_object *line = conn_line(conn, "completed");

		put_text(line, "status", ibv_wc_status_str(wc->status));
		line_print(line);
	} else if (wc->wr_id != ID_MESSAGE && wc->status == IBV_WC_WR_FLUSH_ERR) {
		take_flush(conn);
	} else if (wc->status) {
		count("work_errors");
		traffic_round_over(conn, false);
	} else if (wc->wr_id != ID_MESSAGE) {
		take_message(conn, wc);
	}
}

void take_completions(struct conn *conn)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(conn->qp->recv_cq, 1, &wc) == 1)
		take_completion(conn, &wc);
}

COMMAND(send)
{
	send_message(arg_conn(call), arg_number(call, "ping", 0) ? MESSAGE_PING : MESSAGE_PLAIN);
	return 0;
}

/* Works between our workspace and the peer's target, and ends with a "completed" line. */
COMMAND(rdma)
{
	static const char *const names[] = { "write", "read", "fetch_add", "compare_swap", NULL };
	static const enum ibv_wr_opcode codes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						    IBV_WR_ATOMIC_FETCH_AND_ADD,
						    IBV_WR_ATOMIC_CMP_AND_SWP };
	struct ibv_send_wr wr = { .wr_id = ID_RDMA,
				  .opcode = codes[arg_choice(call, "op", names)] };
	const uint64_t address = (uint64_t)arg_number(call, "address", 0);
	const uint32_t rkey = (uint32_t)arg_number(call, "rkey", 0);
	struct conn *conn = arg_conn(call);
	uint32_t size = sizeof(uint64_t);

	if (wr.opcode == IBV_WR_RDMA_WRITE || wr.opcode == IBV_WR_RDMA_READ) {
		wr.wr.rdma.remote_addr = address;
		wr.wr.rdma.rkey = rkey;
		size = conn->plan.memory;
	} else {
		wr.wr.atomic.remote_addr = address;
		wr.wr.atomic.rkey = rkey;
		wr.wr.atomic.compare_add = (uint64_t)arg_number(call, "operand", 0);
		wr.wr.atomic.swap = (uint64_t)arg_number(call, "swap", 0);
	}
	post_send(conn, &wr, workspace(conn), size);
	return 0;
}

/* Looks at the target or the workspace, after filling it with a seed's pattern if asked to. */
COMMAND(memory)
{
	static const char *const areas[] = { "target", "workspace", NULL };
	const struct conn *conn = arg_conn(call);
	const uint64_t seed = (uint64_t)arg_number(call, "seed", 0);
	uint8_t *data = arg_choice(call, "area", areas) ? workspace(conn) : conn->mr->addr;
	int64_t word;

	if (arg_number(call, "fill", 0))
		fill(data, conn->plan.memory, seed);
	memcpy(&word, data, sizeof(word));
	put_number(call->reply, "matches", matches(data, conn->plan.memory, seed));
	put_number(call->reply, "word", word);
	return 0;
}
