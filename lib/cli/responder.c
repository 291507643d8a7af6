// SPDX-License-Identifier: BSD-2-Clause
/*
 * Answers the probes of every connection on one device.
 *
 * A failed work request ends nothing here. Either the client sees it too and closes, or the
 * client is gone, and then the library's event has the real reason.
 */
#include "lib/cli/responder.h"

#include <stdlib.h>

#include <utlist.h>

#define RECEIVES 64
#define ANSWERS_MAX 1024 /* in flight, which keeps the CQ from overflowing */
#define RESERVED_MAX (UINT64_C(256) << 20)
#define POLL_BATCH 64

static const struct queues_shape shape = {
	.receives = RECEIVES,
	.slot_size = GRH_SIZE + PROBE_REQUEST_MAX,
	.send_depth = 1,
	.completions = RECEIVES + 2 * ANSWERS_MAX, /* closed sessions may leave theirs behind */
};

bool responder_open(struct responder *responder, struct ibv_pd *pd)
{
	*responder = (struct responder){ 0 };
	return queues_open(&responder->queues, pd, &shape);
}

void responder_close(struct responder *responder)
{
	queues_close(&responder->queues);
}

struct session *session_open(struct responder *responder, struct qplink_conn *conn)
{
	struct session *session = calloc(1, sizeof(*session));

	if (!session)
		return NULL;
	session->responder = responder;
	session->conn = conn;
	DL_APPEND(responder->sessions, session);
	qplink_conn_set_user(conn, session);
	return session;
}

int session_attach(struct session *session)
{
	session->qp = qplink_qp(session->conn);
	session->qpn = session->qp->qp_num;
	HASH_ADD(hh, session->responder->by_qpn, qpn, sizeof(session->qpn), session);
	return queues_prepare_qp(&session->responder->queues, &session->receive, session->qp);
}

static bool is_waiting(const struct session *session)
{
	return session->answer_due && !session->sending;
}

void session_detach(struct session *session)
{
	struct responder *responder = session->responder;

	if (is_waiting(session))
		DL_DELETE2(responder->waiting, session, prev_waiting, next_waiting);
	if (session->sending)
		responder->sending--;
	if (session->qp)
		HASH_DEL(responder->by_qpn, session);
	session->answer_due = false;
	session->sending = 0;
	session->qp = NULL;
	session->conn = NULL;
}

void session_close(struct session *session)
{
	struct responder *responder = session->responder;

	session_detach(session);
	DL_DELETE(responder->sessions, session);
	responder->reserved -= session->buffer.size;
	region_close(&session->buffer);
	region_close(&session->receive.slot);
	free(session);
}

static uint32_t check(const uint8_t *data, const struct probe_request *request)
{
	uint32_t offset = pattern_mismatch(data, request->size, request->seed);

	if (offset < request->size)
		return probe_answer(PROBE_CORRUPT, offset);
	return probe_answer(PROBE_GOOD, request->seed);
}

static uint32_t reserve(struct session *session, const struct probe_request *request)
{
	const int access = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	struct responder *responder = session->responder;
	struct region *buffer = &session->buffer;
	uint32_t size = PROBE_GRANT_SIZE + request->size;
	struct probe_grant grant;

	if (buffer->mr || request->size > PROBE_BUFFER_MAX)
		return probe_answer(PROBE_REFUSED, 0);
	if (responder->reserved + size > RESERVED_MAX ||
	    region_open(buffer, responder->queues.pd, size, access))
		return probe_answer(PROBE_NO_MEMORY, 0);
	responder->reserved += size;
	grant.address = (uintptr_t)(buffer->data + PROBE_GRANT_SIZE);
	grant.rkey = buffer->mr->rkey;
	probe_put_grant(buffer->data, &grant);
	session->answer.length = PROBE_GRANT_SIZE;
	return probe_answer(PROBE_GOOD, request->seed);
}

static uint32_t check_written(struct session *session, const struct probe_request *request)
{
	uint8_t *data;
	uint32_t answer;

	if (!session->buffer.mr || request->size != session->buffer.size - PROBE_GRANT_SIZE)
		return probe_answer(PROBE_REFUSED, 0);
	data = session->buffer.data + PROBE_GRANT_SIZE;
	answer = check(data, request);
	pattern_fill(data, request->size, ~request->seed);
	return answer;
}

static void queue_if_waiting(struct session *session)
{
	if (is_waiting(session))
		DL_APPEND2(session->responder->waiting, session, prev_waiting, next_waiting);
}

static void take_message(struct session *session, const uint8_t *message, uint32_t length)
{
	struct work *answer = &session->answer;
	struct probe_request request;

	if (!session->ready)
		qplink_notify(session->conn);
	message += message_offset(session->qp);
	length -= message_offset(session->qp);
	/* Other programs may connect and say what they like; ours wait for each answer. */
	if (!probe_get_request(message, length, &request) || session->answer_due)
		return;

	*answer = (struct work){ .opcode = IBV_WR_SEND_WITH_IMM,
				 .region = &session->buffer,
				 .to = destination_of(session->conn, session->qp) };
	/* A datagram may come from anyone, even before the address handle has been made. */
	if (session->qp->qp_type == IBV_QPT_UD && !answer->to.ah)
		return;
	if (request.kind == PROBE_SENT && request.size == length - PROBE_HEADER_SIZE)
		answer->immediate = check(message + PROBE_HEADER_SIZE, &request);
	else if (request.kind == PROBE_RESERVE)
		answer->immediate = reserve(session, &request);
	else if (request.kind == PROBE_WRITTEN)
		answer->immediate = check_written(session, &request);
	else
		answer->immediate = probe_answer(PROBE_REFUSED, 0);
	session->answer_due = true;
	queue_if_waiting(session);
}

static void take_completion(struct responder *responder, const struct ibv_wc *completion)
{
	struct queues *queues = &responder->queues;
	struct session *session;

	HASH_FIND(hh, responder->by_qpn, &completion->qp_num, sizeof(completion->qp_num), session);
	if (completion_is_receive(completion)) {
		if (session && completion->status == IBV_WC_SUCCESS &&
		    completion->opcode == IBV_WC_RECV)
			take_message(session, queues_message(queues, &session->receive, completion),
				     completion->byte_len);
		queues_repost(queues, session ? &session->receive : NULL, completion);
	} else if (session && session->sending == completion->wr_id) { /* QP numbers are reused */
		session->sending = 0;
		responder->sending--;
		queue_if_waiting(session);
	}
}

static void send_answers(struct responder *responder)
{
	while (responder->waiting && responder->sending < ANSWERS_MAX) {
		struct session *session = responder->waiting;

		DL_DELETE2(responder->waiting, session, prev_waiting, next_waiting);
		session->answer_due = false;
		responder->last_id = responder->last_id % UINT32_MAX + 1;
		session->answer.id = responder->last_id;
		if (work_post(session->qp, &session->answer) == 0) {
			session->sending = session->answer.id;
			responder->sending++;
		}
	}
}

bool responder_run(struct responder *responder)
{
	struct ibv_wc completions[POLL_BATCH];
	int count = POLL_BATCH;

	/* One CQ's worth at most, so that a flood cannot starve handshakes; more wakes us again. */
	for (uint32_t taken = 0; count == POLL_BATCH && taken < shape.completions;
	     taken += POLL_BATCH) {
		count = queues_poll(&responder->queues, completions, POLL_BATCH);
		for (int i = 0; i < count; i++)
			take_completion(responder, &completions[i]);
	}
	send_answers(responder);
	return count >= 0;
}
