// SPDX-License-Identifier: BSD-2-Clause
/* qplink ping: connects once, then checks the bytes of SENDs, WRITEs and READs. */
#include <inttypes.h>
#include <stdlib.h>

#include "lib/cli/checker.h"
#include "lib/cli/conn.h"
#include "lib/cli/loop.h"
#include "lib/cli/output.h"

static struct {
	int64_t transport, rd_in, rd_out, size, count, interval_ms, hold_ms, timeout_ms, wait;
	int64_t qps, all_rails, qp_type;
	const char *device;
} asked = { .rd_in = OPTION_UNSET, .rd_out = OPTION_UNSET, .size = 4096, .count = 1 };

static const char *means_of_check(bool can_read)
{
	if (asked.qp_type == IBV_QPT_UD)
		return "SEND";
	return can_read ? "SEND, WRITE and READ" : "SEND and WRITE (rd_out 0 allows no READ)";
}

static int run_round(struct checker *checker, uint64_t round, bool can_read)
{
	int64_t start = clock_now();
	double ms;

	if (checker_round(checker))
		return EXIT_FAILURE;
	ms = ms_of(clock_now() - start);
	output_event("round",
		     FIELDS(field_number("round", round),
			    field_number("size", (uint32_t)asked.size),
			    field_flag("read", can_read), field_real("time_ms", ms)),
		     "round %" PRIu64 ": %u bytes checked by %s in %.3f ms", round,
		     (uint32_t)asked.size, means_of_check(can_read), ms);
	return 0;
}

static int run_rounds(struct checker *checker)
{
	bool can_read = conn_info(checker->conn).rd_out > 0;

	if (asked.count && checker_reserve(checker, (uint32_t)asked.size))
		return EXIT_FAILURE;
	for (int64_t round = 1; round <= asked.count; round++) {
		if (round > 1 && checker_pause(checker, asked.interval_ms))
			return EXIT_FAILURE;
		if (run_round(checker, (uint64_t)round, can_read))
			return EXIT_FAILURE;
	}
	return 0;
}

static int hold(struct checker *checker)
{
	if (!asked.hold_ms)
		return 0;
	output_event("holding", FIELDS(field_number("hold_ms", (uint64_t)asked.hold_ms)),
		     "holding the connection for %.10g s", (double)asked.hold_ms / 1000);
	return checker_hold(checker, asked.hold_ms);
}

static int run_ping(const struct command *command, char **operands)
{
	struct checker checker = { .timeout_ms = (uint32_t)asked.timeout_ms };
	struct checker_target target = {
		.host = operands[0],
		.service = operands[1],
		.path.transport = (enum qplink_transport)asked.transport,
		.path.device = asked.device,
		.path.flags = asked.all_rails ? QPLINK_RESOLVE_ALL_RAILS : 0,
		.path.qps = (uint64_t)asked.qps,
		.qp_type = (enum ibv_qp_type)asked.qp_type,
		.options = conn_options(asked.rd_in, asked.rd_out),
	};
	struct qplink_conn *member;
	bool failed;

	target.options.flags = asked.wait ? QPLINK_CONN_WAIT : 0;
	if (check_service(command, operands[1]))
		return EXIT_USAGE;
	if (asked.all_rails && !asked.qps)
		return usage_error(command, "--all-rails needs --qps");
	checker.context = loop_open(checker.timeout_ms, asked.wait ? QPLINK_OPEN_WAIT : 0);
	if (!checker.context)
		return EXIT_FAILURE;
	failed = checker_connect(&checker, target);
	if (!failed) {
		for_each_member(checker.conn, member)
			conn_report(member);
		failed = run_rounds(&checker) || hold(&checker);
	}
	if (failed)
		output_failure(checker.failure.was_disconnected ? "disconnected" : "failed",
			       checker.failure.reason, "%s", checker.failure.message);
	checker_close(&checker);
	qplink_close(checker.context);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct command_option ping_options[] = {
	TRANSPORT_OPTION(&asked.transport),
	DEVICE_OPTION(&asked.device),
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
	{ "wait", OPTION_FLAG, &asked.wait,
	  .help = "wait for either daemon and the service to start" },
	{ "qps", OPTION_NUMBER, &asked.qps, 1, QPLINK_GROUP_MAX,
	  "connect a group of so many QPs, and check each" },
	{ "all-rails", OPTION_FLAG, &asked.all_rails,
	  .help = "spread the group over every rail that works" },
	{ "type", OPTION_QP_TYPE, &asked.qp_type, .help = "of the QP: rc, uc or ud (default: rc)" },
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
