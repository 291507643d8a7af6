// SPDX-License-Identifier: BSD-2-Clause
/* Connects to `qplink serve`, and checks the bytes of SENDs, WRITEs and READs. */
#include "lib/cli/checker.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <utlist.h>

#include "lib/cli/conn.h"
#include "lib/cli/loop.h"
#include "lib/cli/text.h"

#define SEED_STEP 0x9e3779b9U /* large, so that even the first byte changes */
#define DATA_TIMEOUT_MS 10000

/* The library knows better why something failed, so it gets this long to say so first. */
#define LIBRARY_GRACE_MS 1000

enum awaited {
	AWAIT_LIBRARY = 1 << 0, /* the outcome of a call that ends in _start */
	AWAIT_WORK = 1 << 1,
	AWAIT_ANSWER = 1 << 2,
	AWAIT_PAUSE = 1 << 3, /* the deadline, which is then no failure */
	AWAIT_HOLD = 1 << 4,  /* the same, or a signal */
};

static const struct queues_shape shape = {
	.receives = 2,
	.sends = 1,
	.slot_size = GRH_SIZE + PROBE_REQUEST_MAX,
	.completions = UINT8_MAX + 4, /* a failure completes the unsignalled READs too */
	.send_depth = UINT8_MAX,
};

__attribute__((format(printf, 3, 4))) static int
give_up(struct checker *checker, enum qplink_reason reason, const char *format, ...)
{
	va_list values;

	checker->failure.reason = reason;
	va_start(values, format);
	vsnprintf(checker->failure.message, sizeof(checker->failure.message), format, values);
	va_end(values);
	return EXIT_FAILURE;
}

static int give_up_as_last_call(struct checker *checker)
{
	return give_up(checker, qplink_last_reason(), "%s", qplink_last_message());
}

static int take_events(struct checker *checker)
{
	struct qplink_event event = { .size = sizeof(event) };

	while (qplink_get_event(checker->context, &event, 0) == 0) {
		if (conn_report_path(&event))
			continue;
		checker->failure.was_disconnected = event.type == QPLINK_EVENT_DISCONNECTED ||
						    event.type == QPLINK_EVENT_QP_LOST;
		if (event.type == QPLINK_EVENT_FAILED || checker->failure.was_disconnected)
			return give_up(checker, event.reason, "%s", event.message);
		/* One at a time: a connection that is ready and then ends is reported as both. */
		if (event.conn) {
			checker->awaited &= ~AWAIT_LIBRARY;
			break;
		}
	}
	return 0;
}

static int take_answer(struct checker *checker, const struct ibv_wc *completion)
{
	const struct checked_qp *qp = checker->current;
	char problem[QPLINK_MESSAGE_MAX + 1];

	if (!(checker->awaited & AWAIT_ANSWER) ||
	    completion->qp_num != qplink_qp(qp->conn)->qp_num ||
	    !(completion->wc_flags & IBV_WC_WITH_IMM))
		return give_up(
			checker, QPLINK_REASON_PROTOCOL_ERROR,
			"the server sent something that is no answer; is it 'qplink serve'?");
	if (!probe_answer_is_good(completion->imm_data, &checker->request, problem,
				  sizeof(problem)))
		return give_up(checker, QPLINK_REASON_PROTOCOL_ERROR, "%s", problem);
	if (checker->request.kind == PROBE_RESERVE)
		checker->current->grant =
			probe_get_grant(queues_message(qp->queues, &qp->receive, completion));
	queues_repost(checker->current->queues, &checker->current->receive, completion);
	checker->awaited &= ~AWAIT_ANSWER;
	return 0;
}

static int take_completions_of(struct checker *checker, struct queues *queues)
{
	struct ibv_wc completion;
	int count;

	while ((count = queues_poll(queues, &completion, 1)) > 0) {
		if (completion.status != IBV_WC_SUCCESS)
			checker->work_error =
				checker->work_error ?: ibv_wc_status_str(completion.status);
		else if (!completion_is_receive(&completion))
			checker->awaited &= ~AWAIT_WORK;
		else if (take_answer(checker, &completion))
			return EXIT_FAILURE;
	}
	if (count < 0 && !checker->work_error)
		checker->work_error = "the device has failed";
	return 0;
}

static int take_completions(struct checker *checker)
{
	struct checker_device *device;

	LL_FOREACH(checker->devices, device)
		if (take_completions_of(checker, &device->queues))
			return EXIT_FAILURE;
	return 0;
}

static int time_is_up(struct checker *checker, const char *what)
{
	if (checker->work_error)
		return give_up(checker, QPLINK_REASON_QP_FAILED,
			       "the QP failed while waiting for %s: %s; try 'qplink doctor HOST'",
			       what, checker->work_error);
	if (checker->awaited & (AWAIT_PAUSE | AWAIT_HOLD))
		return 0;
	if (checker->awaited & AWAIT_LIBRARY)
		return give_up(checker, QPLINK_REASON_TIMED_OUT, "timed out waiting for %s", what);
	if (checker->awaited & AWAIT_WORK)
		return give_up(checker, QPLINK_REASON_TIMED_OUT,
			       "timed out waiting for %s: the other host has not acknowledged it; "
			       "'qplink doctor HOST' checks that RDMA traffic gets through",
			       what);
	return give_up(checker, QPLINK_REASON_TIMED_OUT,
		       "timed out waiting for the answer to %s, which did arrive; is the server "
		       "'qplink serve', and running?",
		       what);
}

static int await(struct checker *checker, unsigned int awaited, int64_t deadline, const char *what)
{
	for (checker->awaited = awaited;;) {
		if (take_completions(checker) || (checker->awaited && take_events(checker)))
			return EXIT_FAILURE;
		if (!checker->awaited)
			return 0;
		if (checker->work_error)
			deadline = MIN(deadline, clock_after_ms(LIBRARY_GRACE_MS));

		switch (loop_wait(deadline)) {
		case WAKE_READY:
			break;
		case WAKE_DEADLINE:
			return time_is_up(checker, what);
		case WAKE_SIGNAL:
			if (awaited & AWAIT_HOLD)
				return 0;
			return give_up(checker, QPLINK_REASON_CLOSED,
				       "interrupted while waiting for %s", what);
		}
	}
}

/* Takes the result of a call that ends in _start. Without a timeout, the library's holds. */
static int await_library(struct checker *checker, int started, const char *what)
{
	if (started)
		return give_up_as_last_call(checker);
	return await(checker, AWAIT_LIBRARY,
		     checker->timeout_ms ? clock_after_ms(checker->timeout_ms + LIBRARY_GRACE_MS) :
					   NEVER,
		     what);
}

/* Takes the result of posting the work. */
static int await_work(struct checker *checker, int posted, unsigned int awaited, const char *what)
{
	if (posted)
		checker->work_error = strerror(-posted);
	return await(checker, awaited, clock_after_ms(checker->timeout_ms ?: DATA_TIMEOUT_MS),
		     what);
}

/* Returns the queues on a member's device, or NULL with the failure filled in. */
static struct queues *queues_for(struct checker *checker, struct qplink_conn *member)
{
	struct ibv_pd *pd = qplink_pd(member);
	struct checker_device *device;

	if (!pd) {
		give_up_as_last_call(checker);
		return NULL;
	}
	LL_SEARCH_SCALAR(checker->devices, device, queues.pd, pd);
	if (device)
		return &device->queues;
	device = allocated(calloc(1, sizeof(*device)));
	LL_APPEND(checker->devices, device);
	if (queues_open(&device->queues, pd, &shape))
		return &device->queues;
	give_up(checker, QPLINK_REASON_NO_RESOURCES, "%s", device->queues.problem);
	return NULL;
}

static int make_qps(struct checker *checker, enum ibv_qp_type type)
{
	struct qplink_conn *member;

	for_each_member(checker->conn, member) {
		struct checked_qp *qp = &checker->qps[checker->qp_count++];

		*qp = (struct checked_qp){ member, queues_for(checker, member) };
		if (!qp->queues)
			return EXIT_FAILURE;
		if (queues_create_qp(qp->queues, member, type))
			return give_up_as_last_call(checker);
	}
	checker->current = checker->qps;
	if (await_library(checker, 0, "a new QP"))
		return EXIT_FAILURE;
	for (struct checked_qp *qp = checker->qps; qp < checker->qps + checker->qp_count; qp++) {
		const int error = queues_prepare_qp(qp->queues, &qp->receive, qplink_qp(qp->conn));

		if (error)
			return give_up(checker, QPLINK_REASON_NO_RESOURCES,
				       "cannot post a receive: %s", strerror(-error));
	}
	return 0;
}

int checker_connect(struct checker *checker, struct checker_target target)
{
	checker->seed = (uint32_t)clock_now();
	target.path.size = sizeof(target.path);
	target.path.timeout_ms = target.options.timeout_ms = checker->timeout_ms;
	if (await_library(checker,
			  qplink_resolve_start(checker->context, target.host, &target.path,
					       &checker->conn),
			  "a path to the host") ||
	    make_qps(checker, target.qp_type))
		return EXIT_FAILURE;
	return await_library(checker,
			     qplink_connect_start(checker->conn, target.service, &target.options),
			     "the handshake");
}

static int ask(struct checker *checker, enum probe_kind kind, uint32_t size, const char *what)
{
	int posted;

	checker->request =
		(struct probe_request){ .kind = kind, .size = size, .seed = checker->seed };
	checker->seed += SEED_STEP;
	posted = queues_send_request(checker->current->queues, checker->current->conn, 0,
				     &checker->request);
	return await_work(checker, posted, AWAIT_WORK | AWAIT_ANSWER, what);
}

static int transfer(struct checker *checker, enum ibv_wr_opcode opcode, uint8_t parts,
		    const char *what)
{
	const struct work work = {
		.opcode = opcode,
		.region = &checker->current->buffer,
		.length = checker->current->buffer.size,
		.remote = checker->current->grant,
	};

	return await_work(checker,
			  work_post_in_parts(qplink_qp(checker->current->conn), &work, parts),
			  AWAIT_WORK, what);
}

static bool is_ud(const struct checked_qp *qp)
{
	return qplink_qp(qp->conn)->qp_type == IBV_QPT_UD;
}

static int reserve(struct checker *checker, uint32_t size)
{
	int error = region_open(&checker->current->buffer, checker->current->queues->pd, size, 0);

	if (error)
		return give_up(checker, QPLINK_REASON_NO_RESOURCES,
			       "cannot register %u bytes: %s; try a smaller --size, or "
			       "raise 'ulimit -l'",
			       size, strerror(-error));
	return is_ud(checker->current) ? 0 : ask(checker, PROBE_RESERVE, size, "the first SEND");
}

int checker_reserve(struct checker *checker, uint32_t size)
{
	for (uint32_t i = 0; i < checker->qp_count; i++) {
		checker->current = &checker->qps[i];
		if (reserve(checker, size))
			return EXIT_FAILURE;
	}
	return 0;
}

/*
 * In pieces, because the server's receive buffers are shared and small, and a datagram is one
 * packet.
 */
static int check_send(struct checker *checker)
{
	const uint32_t piece = is_ud(checker->current) ?
				       conn_info(checker->current->conn).mtu - PROBE_HEADER_SIZE :
				       PROBE_PAYLOAD_MAX;
	uint32_t left = checker->current->buffer.size;

	do {
		if (ask(checker, PROBE_SENT, MIN(left, piece), "a SEND"))
			return EXIT_FAILURE;
		left -= checker->request.size;
	} while (left);
	return 0;
}

static int check_write(struct checker *checker)
{
	pattern_fill(checker->current->buffer.data, checker->current->buffer.size, checker->seed);
	if (transfer(checker, IBV_WR_RDMA_WRITE, 1, "an RDMA WRITE"))
		return EXIT_FAILURE;
	return ask(checker, PROBE_WRITTEN, checker->current->buffer.size, "the SEND after a WRITE");
}

/* Follows check_write(), which has had the server put other bytes in its buffer. */
static int check_read(struct checker *checker, uint8_t depth)
{
	uint32_t offset;

	if (transfer(checker, IBV_WR_RDMA_READ, depth, "an RDMA READ"))
		return EXIT_FAILURE;
	offset = pattern_mismatch(checker->current->buffer.data, checker->current->buffer.size,
				  ~checker->request.seed);
	if (offset == checker->current->buffer.size)
		return 0;
	return give_up(checker, QPLINK_REASON_PROTOCOL_ERROR,
		       "byte %u of a READ of %u bytes was wrong when it arrived", offset,
		       checker->current->buffer.size);
}

static int check_qp(struct checker *checker)
{
	const uint8_t depth = (uint8_t)conn_info(checker->current->conn).rd_out;

	if (is_ud(checker->current))
		return check_send(checker);
	return check_send(checker) || check_write(checker) || (depth && check_read(checker, depth));
}

int checker_round(struct checker *checker)
{
	for (uint32_t i = 0; i < checker->qp_count; i++) {
		checker->current = &checker->qps[i];
		if (check_qp(checker))
			return EXIT_FAILURE;
	}
	return 0;
}

int checker_pause(struct checker *checker, int64_t ms)
{
	return await(checker, AWAIT_PAUSE, clock_after_ms(ms), "the next round");
}

int checker_hold(struct checker *checker, int64_t ms)
{
	return await(checker, AWAIT_HOLD, clock_after_ms(ms), "the end of --hold");
}

void checker_close(struct checker *checker)
{
	struct checker_device *device, *next;

	conn_finish(checker->conn);
	for (uint32_t i = 0; i < checker->qp_count; i++) {
		region_close(&checker->qps[i].buffer);
		region_close(&checker->qps[i].receive.slot);
	}
	LL_FOREACH_SAFE(checker->devices, device, next) {
		queues_close(&device->queues);
		free(device);
	}
}
