// SPDX-License-Identifier: BSD-2-Clause
/*
 * qplink ping: connects once, then checks the bytes of SENDs, WRITEs and READs.
 * A function that returns non-zero has reported why.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/cli/conn.h"
#include "lib/cli/loop.h"
#include "lib/cli/output.h"
#include "lib/cli/queues.h"

#define SEED_STEP 0x9e3779b9U /* large, so that even the first byte changes */
#define DATA_TIMEOUT_MS 10000
#define LONGEST_MS (INT64_C(1000) * 1000 * 1000)

/* The library knows better why something failed, so it gets this long to say so first. */
#define LIBRARY_GRACE_MS 1000

static struct {
	int64_t transport, rd_in, rd_out, size, count, interval_ms, hold_ms, timeout_ms;
} asked = { .rd_in = OPTION_UNSET, .rd_out = OPTION_UNSET, .size = 4096, .count = 1 };

enum awaited {
	AWAIT_LIBRARY = 1 << 0, /* the outcome of a call that ends in _start */
	AWAIT_WORK = 1 << 1,
	AWAIT_ANSWER = 1 << 2,
	AWAIT_PAUSE = 1 << 3, /* the deadline, which is then no failure */
	AWAIT_HOLD = 1 << 4,  /* the same, or a signal */
};

struct ping {
	struct qplink_context *context;
	struct qplink_conn *conn;
	struct queues queues;
	struct region buffer;
	struct probe_grant grant;
	struct probe_request request; /* the latest */
	uint32_t seed;
	unsigned int awaited; /* enum awaited */
	const char *work_error;
};

static const struct queues_shape shape = {
	.receives = 2,
	.sends = 1,
	.slot_size = PROBE_REQUEST_MAX,
	.completions = 4,
};

static int take_events(struct ping *ping)
{
	struct qplink_event event = { .size = sizeof(event) };

	while (qplink_get_event(ping->context, &event, 0) == 0) {
		if (event.type == QPLINK_EVENT_FAILED)
			return output_failure("failed", event.reason, "%s", event.message);
		if (event.type == QPLINK_EVENT_DISCONNECTED)
			return output_failure("disconnected", event.reason, "%s", event.message);
		/* One at a time: a connection that is ready and then ends is reported as both. */
		if (event.conn) {
			ping->awaited &= ~AWAIT_LIBRARY;
			break;
		}
	}
	return 0;
}

static int take_answer(struct ping *ping, const struct ibv_wc *completion, const uint8_t *message)
{
	char problem[QPLINK_MESSAGE_MAX + 1];

	if (!(ping->awaited & AWAIT_ANSWER) || !(completion->wc_flags & IBV_WC_WITH_IMM))
		return output_failure(
			"failed", QPLINK_REASON_PROTOCOL_ERROR,
			"the server sent something that is no answer; is it 'qplink serve'?");
	if (!probe_answer_is_good(completion->imm_data, &ping->request, problem, sizeof(problem)))
		return output_failure("failed", QPLINK_REASON_PROTOCOL_ERROR, "%s", problem);
	if (ping->request.kind == PROBE_RESERVE)
		ping->grant = probe_get_grant(message);
	queues_repost(&ping->queues, completion);
	ping->awaited &= ~AWAIT_ANSWER;
	return 0;
}

static int take_completions(struct ping *ping)
{
	struct ibv_wc completion;
	int count;

	while ((count = queues_poll(&ping->queues, &completion, 1)) > 0) {
		const uint8_t *message = queues_message(&ping->queues, &completion);

		if (completion.status != IBV_WC_SUCCESS)
			ping->work_error = ping->work_error ?: ibv_wc_status_str(completion.status);
		else if (!message)
			ping->awaited &= ~AWAIT_WORK;
		else if (take_answer(ping, &completion, message))
			return EXIT_FAILURE;
	}
	if (count < 0 && !ping->work_error)
		ping->work_error = "the device has failed";
	return 0;
}

static int time_is_up(const struct ping *ping, const char *what)
{
	if (ping->work_error)
		return output_failure(
			"failed", QPLINK_REASON_QP_FAILED,
			"the QP failed while waiting for %s: %s; try 'qplink doctor HOST'", what,
			ping->work_error);
	if (ping->awaited & (AWAIT_PAUSE | AWAIT_HOLD))
		return 0;
	if (ping->awaited & AWAIT_LIBRARY)
		return output_failure("failed", QPLINK_REASON_TIMED_OUT, "timed out waiting for %s",
				      what);
	if (ping->awaited & AWAIT_WORK)
		return output_failure(
			"failed", QPLINK_REASON_TIMED_OUT,
			"timed out waiting for %s: the other host has not acknowledged it; "
			"'qplink doctor HOST' checks that RDMA traffic gets through",
			what);
	return output_failure(
		"failed", QPLINK_REASON_TIMED_OUT,
		"timed out waiting for the answer to %s, which did arrive; is the server "
		"'qplink serve', and running?",
		what);
}

static int await(struct ping *ping, unsigned int awaited, int64_t deadline, const char *what)
{
	for (ping->awaited = awaited;;) {
		if (take_completions(ping) || (ping->awaited && take_events(ping)))
			return EXIT_FAILURE;
		if (!ping->awaited)
			return 0;
		if (ping->work_error)
			deadline = MIN(deadline, clock_after_ms(LIBRARY_GRACE_MS));

		switch (loop_wait(deadline)) {
		case WAKE_READY:
			break;
		case WAKE_DEADLINE:
			return time_is_up(ping, what);
		case WAKE_SIGNAL:
			if (awaited & AWAIT_HOLD)
				return 0;
			return output_failure("failed", QPLINK_REASON_CLOSED,
					      "interrupted while waiting for %s", what);
		}
	}
}

/* Takes the result of a call that ends in _start. Without --timeout the library's deadline holds.
 */
static int await_library(struct ping *ping, int started, const char *what)
{
	if (started)
		return output_last_failure();
	return await(ping, AWAIT_LIBRARY,
		     asked.timeout_ms ? clock_after_ms(asked.timeout_ms + LIBRARY_GRACE_MS) : NEVER,
		     what);
}

/* Takes the result of posting the work. */
static int await_work(struct ping *ping, int posted, unsigned int awaited, const char *what)
{
	if (posted)
		ping->work_error = strerror(-posted);
	return await(ping, awaited, clock_after_ms(asked.timeout_ms ?: DATA_TIMEOUT_MS), what);
}

static int connect_to(struct ping *ping, const char *host, const char *service)
{
	const struct qplink_resolve_options path = {
		.size = sizeof(path),
		.transport = (enum qplink_transport)asked.transport,
		.timeout_ms = (uint32_t)asked.timeout_ms,
	};
	struct qplink_conn_options options = conn_options(asked.rd_in, asked.rd_out);
	struct ibv_pd *pd;

	options.timeout_ms = (uint32_t)asked.timeout_ms;
	if (await_library(ping, qplink_resolve_start(ping->context, host, &path, &ping->conn),
			  "a path to the host"))
		return EXIT_FAILURE;
	pd = qplink_pd(ping->conn);
	if (!pd)
		return output_last_failure();
	if (!queues_open(&ping->queues, pd, &shape))
		return output_failure("failed", QPLINK_REASON_NO_RESOURCES, "%s",
				      ping->queues.problem);
	if (await_library(ping, queues_create_qp(&ping->queues, ping->conn), "a new QP") ||
	    await_library(ping, qplink_connect_start(ping->conn, service, &options),
			  "the handshake"))
		return EXIT_FAILURE;
	conn_report(ping->conn);
	return 0;
}

static int ask(struct ping *ping, enum probe_kind kind, uint32_t size, const char *what)
{
	int posted;

	ping->request = (struct probe_request){ .kind = kind, .size = size, .seed = ping->seed };
	ping->seed += SEED_STEP;
	posted = queues_send_request(&ping->queues, qplink_qp(ping->conn), 0, &ping->request);
	return await_work(ping, posted, AWAIT_WORK | AWAIT_ANSWER, what);
}

static int transfer(struct ping *ping, enum ibv_wr_opcode opcode, const char *what)
{
	const struct work work = {
		.opcode = opcode,
		.region = &ping->buffer,
		.length = ping->buffer.size,
		.remote = ping->grant,
	};

	return await_work(ping, work_post(qplink_qp(ping->conn), &work), AWAIT_WORK, what);
}

static int reserve(struct ping *ping)
{
	int error = region_open(&ping->buffer, ping->queues.pd, (uint32_t)asked.size, 0);

	if (error)
		return output_failure("failed", QPLINK_REASON_NO_RESOURCES,
				      "cannot register %" PRId64
				      " bytes: %s; try a smaller --size, or "
				      "raise 'ulimit -l'",
				      asked.size, strerror(-error));
	return ask(ping, PROBE_RESERVE, ping->buffer.size, "the first SEND");
}

/* In pieces, because the server's receive buffers are shared and small. */
static int check_send(struct ping *ping)
{
	uint32_t left = ping->buffer.size;

	do {
		if (ask(ping, PROBE_SENT, MIN(left, PROBE_PAYLOAD_MAX), "a SEND"))
			return EXIT_FAILURE;
		left -= ping->request.size;
	} while (left);
	return 0;
}

static int check_write(struct ping *ping)
{
	pattern_fill(ping->buffer.data, ping->buffer.size, ping->seed);
	if (transfer(ping, IBV_WR_RDMA_WRITE, "an RDMA WRITE"))
		return EXIT_FAILURE;
	return ask(ping, PROBE_WRITTEN, ping->buffer.size, "the SEND after a WRITE");
}

/* Follows check_write(), which has had the server put other bytes in its buffer. */
static int check_read(struct ping *ping)
{
	uint32_t offset;

	if (transfer(ping, IBV_WR_RDMA_READ, "an RDMA READ"))
		return EXIT_FAILURE;
	offset = pattern_mismatch(ping->buffer.data, ping->buffer.size, ~ping->request.seed);
	if (offset == ping->buffer.size)
		return 0;
	return output_failure("failed", QPLINK_REASON_PROTOCOL_ERROR,
			      "byte %u of a READ of %u bytes was wrong when it arrived", offset,
			      ping->buffer.size);
}

static int run_round(struct ping *ping, uint64_t round, bool can_read)
{
	int64_t start = clock_now();
	double ms;

	if (check_send(ping) || check_write(ping) || (can_read && check_read(ping)))
		return EXIT_FAILURE;
	ms = ms_of(clock_now() - start);
	output_event(
		"round",
		FIELDS(field_number("round", round), field_number("size", ping->buffer.size),
		       field_flag("read", can_read), field_real("time_ms", ms)),
		"round %" PRIu64 ": %u bytes checked by %s in %.3f ms", round, ping->buffer.size,
		can_read ? "SEND, WRITE and READ" : "SEND and WRITE (rd_out 0 allows no READ)", ms);
	return 0;
}

static int run_rounds(struct ping *ping)
{
	bool can_read = conn_info(ping->conn).rd_out > 0;

	if (asked.count && reserve(ping))
		return EXIT_FAILURE;
	for (int64_t round = 1; round <= asked.count; round++) {
		if (round > 1 &&
		    await(ping, AWAIT_PAUSE, clock_after_ms(asked.interval_ms), "the next round"))
			return EXIT_FAILURE;
		if (run_round(ping, (uint64_t)round, can_read))
			return EXIT_FAILURE;
	}
	return 0;
}

static int hold(struct ping *ping)
{
	if (!asked.hold_ms)
		return 0;
	output_event("holding", FIELDS(field_number("hold_ms", (uint64_t)asked.hold_ms)),
		     "holding the connection for %.10g s", (double)asked.hold_ms / 1000);
	return await(ping, AWAIT_HOLD, clock_after_ms(asked.hold_ms), "the end of --hold");
}

static int run_ping(const struct command *command, char **operands)
{
	struct ping ping = { .seed = (uint32_t)clock_now() };
	bool failed;

	if (check_service(command, operands[1]))
		return EXIT_USAGE;
	ping.context = loop_open((uint32_t)asked.timeout_ms);
	if (!ping.context)
		return EXIT_FAILURE;
	failed = connect_to(&ping, operands[0], operands[1]) || run_rounds(&ping) || hold(&ping);

	conn_finish(ping.conn);
	region_close(&ping.buffer);
	queues_close(&ping.queues);
	qplink_close(ping.context);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct command_option ping_options[] = {
	TRANSPORT_OPTION(&asked.transport),
	RD_IN_OPTION(&asked.rd_in, "the daemon's"),
	RD_OUT_OPTION(&asked.rd_out, "the daemon's"),
	{ "size", OPTION_BYTES, &asked.size, 0, PROBE_BUFFER_MAX,
	  "of each transfer, up to 16M (default: 4k)" },
	{ "count", OPTION_NUMBER, &asked.count, 0, UINT32_MAX,
	  "rounds; 0 only connects (default: 1)" },
	{ "interval", OPTION_SECONDS, &asked.interval_ms, 0, LONGEST_MS,
	  "pause between rounds (default: 0)" },
	{ "hold", OPTION_SECONDS, &asked.hold_ms, 0, LONGEST_MS,
	  "then keep the connection idle this long" },
	{ "timeout", OPTION_SECONDS, &asked.timeout_ms, 1, LONGEST_MS,
	  "for each stage (default: the daemon's, 10 for data)" },
	{ NULL },
};

const struct command ping_command = {
	.name = "ping",
	.operands = "HOST[:PORT] SERVICE",
	.operands_min = 2,
	.operands_max = 2,
	.summary = "Connect to 'qplink serve' and move checked data",
	.details =
		"Connects once, then does rounds of SEND, RDMA WRITE and, if rd_out allows, RDMA\n"
		"READ, checking every byte. PORT is that of the other host's qplinkd. With ud and\n"
		"ucm, HOST may be a fabric address: gid/GID/QPN or lid/LID/QPN.",
	.options = ping_options,
	.json = true,
	.run = run_ping,
};
