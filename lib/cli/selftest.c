// SPDX-License-Identifier: BSD-2-Clause
/* qplink selftest: tries each transport, drive, QP type, depth and MTU with checked data. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/cli/checker.h"
#include "lib/cli/conn.h"
#include "lib/cli/loop.h"
#include "lib/cli/output.h"
#include "lib/cli/query.h"
#include "lib/cli/table.h"

/* Several packets at the largest MTU, and enough bytes for the deepest queue of READs. */
#define TRANSFER_SIZE (16 << 10)
#define QUERY_TIMEOUT_MS 15000
#define TIMEOUT_MAX_MS 3600000

static struct {
	int64_t timeout_ms;
	const char *device;
} asked = { .timeout_ms = 5000 };

/* Each differs from the defaults in one way. A depth is asked for in both directions. */
static const struct variant {
	enum ibv_qp_type type;
	int depth;
	uint32_t mtu;
} variants[] = {
	{ IBV_QPT_RC, OPTION_UNSET },
	{ IBV_QPT_RC, 0 },
	{ IBV_QPT_RC, 1 },
	{ IBV_QPT_RC, 3 },
	{ IBV_QPT_RC, UINT8_MAX },
	{ IBV_QPT_RC, OPTION_UNSET, 256 },
	{ IBV_QPT_RC, OPTION_UNSET, 512 },
	{ IBV_QPT_RC, OPTION_UNSET, 1024 },
	{ IBV_QPT_RC, OPTION_UNSET, 2048 },
	{ IBV_QPT_UC, OPTION_UNSET },
};

enum result { PASSED, REFUSED, FAILED, RESULTS };

struct selftest {
	const char *host;
	char service[QPLINK_SERVICE_MAX + 1];
	struct qplink_context *context;
	bool daemon_can_drive;
	bool stopped; /* the doctor has found a fault that every further case would meet */
	unsigned int counts[RESULTS];
	struct table table;
	char fault[2 * QPLINK_MESSAGE_MAX + 4];
};

static struct qplink_resolve_options path_options(enum qplink_transport transport)
{
	return (struct qplink_resolve_options){
		.size = sizeof(struct qplink_resolve_options),
		.device = asked.device,
		.transport = transport,
	};
}

/* Returns false, with the library's last error set, if the query has failed. */
static bool ask_daemon(struct selftest *test, const char *topic,
		       void (*take_row)(struct selftest *test, const struct field *fields))
{
	const struct qplink_resolve_options options = path_options(QPLINK_TRANSPORT_TCP);
	struct qplink_query *query;
	const struct qplink_field *row;
	size_t count;
	int error = qplink_query(test->context, topic, test->host, &options, &query);

	while (!error && !(error = qplink_query_next(query, &row, &count, QUERY_TIMEOUT_MS))) {
		struct field *fields = fields_from_row(row, count);

		take_row(test, fields);
		free(fields);
	}
	qplink_query_close(query);
	return error == -ENODATA;
}

static void show_adapter(struct selftest *test, const struct field *row)
{
	const char *device = fields_text(row, "device");
	struct ibv_device_attr attr = { 0 };
	struct utsname system = { 0 };
	const struct field *fields = FIELDS(
		field_text("qplink", qplink_version()), field_text("kernel", system.release),
		field_text("device", device), field_text("driver", fields_text(row, "driver")),
		field_text("firmware", attr.fw_ver), field_text("link", fields_text(row, "link")),
		field_text("gid", fields_text(row, "gid")), field_text("peer", test->host));
	struct ibv_pd *pd;

	uname(&system);
	if (!qplink_hold_device(test->context, device, &pd)) {
		ibv_query_device(pd->context, &attr);
		qplink_release_device(test->context, pd);
	}
	test->daemon_can_drive = !strcmp(fields_text(row, "driven_by"), "daemon");
	if (output_is_json()) {
		output_json("adapter", fields);
	} else {
		print_record(fields);
		putchar('\n');
	}
}

static void take_finding(struct selftest *test, const struct field *row)
{
	if (strcmp(fields_text(row, "result"), "failed") != 0)
		return;
	test->stopped = true;
	snprintf(test->fault, sizeof(test->fault), "%s; %s", fields_text(row, "message"),
		 fields_text(row, "remedy"));
}

/*
 * Some adapters have no UD, no UC or only one MTU. To say so before any data is sent is no fault.
 */
static bool is_refusal(const struct checker *checker, enum qplink_transport transport,
		       const struct variant *variant)
{
	const enum qplink_reason reason = checker->failure.reason;

	if (reason == QPLINK_REASON_QP_FAILED || reason == QPLINK_REASON_PEER_QP_FAILED)
		return variant->type != IBV_QPT_RC;
	return (reason == QPLINK_REASON_NO_PATH || reason == QPLINK_REASON_NO_DEVICE) &&
	       (transport == QPLINK_TRANSPORT_UD || variant->mtu);
}

static void show_case(struct selftest *test, const struct checker *checker, const char *drive,
		      const struct checker_target *target, enum result result)
{
	static const char *const names[RESULTS] = { "ok", "refused", "failed" };
	const struct qplink_info info = conn_info(checker->conn);
	const bool is_agreed = checker->conn && info.mtu;
	const struct field *fields = FIELDS(
		field_text("transport", qplink_transport_name(target->path.transport)),
		field_text("driven_by", drive),
		field_text("type", target->qp_type == IBV_QPT_UC ? "uc" : "rc"),
		field_optional("rd_in", is_agreed ? (int64_t)info.rd_in : -1),
		field_optional("rd_out", is_agreed ? (int64_t)info.rd_out : -1),
		field_optional("mtu", is_agreed ? (int64_t)info.mtu : -1),
		field_text("result", names[result]),
		field_text("reason", result ? qplink_reason_name(checker->failure.reason) : NULL),
		field_text("message", result ? checker->failure.message : NULL));

	test->counts[result]++;
	if (output_is_json())
		output_json("case", fields);
	else
		table_add(&test->table, fields);
}

static void run_case(struct selftest *test, struct qplink_context *context, const char *drive,
		     enum qplink_transport transport, const struct variant *variant)
{
	struct checker checker = { .context = context, .timeout_ms = (uint32_t)asked.timeout_ms };
	struct checker_target target = {
		.host = test->host,
		.service = test->service,
		.path = path_options(transport),
		.qp_type = variant->type,
		.options = conn_options(variant->depth, variant->depth),
	};
	enum result result = PASSED;

	target.options.mtu = variant->mtu;
	if (checker_connect(&checker, target))
		result = is_refusal(&checker, transport, variant) ? REFUSED : FAILED;
	else if (checker_reserve(&checker, TRANSFER_SIZE) || checker_round(&checker))
		result = FAILED;
	show_case(test, &checker, drive, &target, result);
	checker_close(&checker);
	if (checker.failure.reason == QPLINK_REASON_NO_SERVICE) {
		test->stopped = true;
		snprintf(test->fault, sizeof(test->fault), "run 'qplink serve selftest' on %s",
			 test->host);
	} else if (checker.failure.reason == QPLINK_REASON_CLOSED) {
		test->stopped = true;
		snprintf(test->fault, sizeof(test->fault), "interrupted");
	} else if (result != PASSED && variant == variants) {
		ask_daemon(test, "doctor", take_finding);
	}
}

/* Returns false after saying why. */
static bool run_drive(struct selftest *test, enum qplink_drive drive)
{
	const struct qplink_open_options options = {
		.size = sizeof(options),
		.flags = drive == QPLINK_DRIVE_CLIENT ? QPLINK_OPEN_DRIVE_CLIENT : 0,
	};
	const enum qplink_transport transports[] = { QPLINK_TRANSPORT_TCP, QPLINK_TRANSPORT_UD };
	struct qplink_context *context;
	bool is_watched;

	if (qplink_open(&options, &context)) {
		output_last_failure();
		return false;
	}
	is_watched = loop_watch_library(context);
	for (size_t i = 0; is_watched && i < ARRAY_SIZE(transports); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(variants) && !test->stopped; j++) {
			const unsigned int passed = test->counts[PASSED];

			run_case(test, context, qplink_drive_name(drive), transports[i],
				 &variants[j]);
			/* If the defaults do not work, no variant of them will. */
			if (!j && test->counts[PASSED] == passed)
				break;
		}
	}
	qplink_close(context);
	return is_watched;
}

static int summarise(struct selftest *test)
{
	const unsigned int *counts = test->counts;

	table_print(&test->table, NULL);
	output_event("selftest",
		     FIELDS(field_number("passed", counts[PASSED]),
			    field_number("refused", counts[REFUSED]),
			    field_number("failed", counts[FAILED]),
			    field_text("fault", test->stopped ? test->fault : NULL)),
		     "%u passed, %u refused, %u failed%s%s", counts[PASSED], counts[REFUSED],
		     counts[FAILED], test->stopped ? "; stopped because " : "", test->fault);
	return counts[FAILED] || test->stopped ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_cases(struct selftest *test)
{
	if (qplink_open(NULL, &test->context) || !ask_daemon(test, "devices", show_adapter))
		return output_last_failure();
	if (!loop_start() || (test->daemon_can_drive && !run_drive(test, QPLINK_DRIVE_DAEMON)) ||
	    !run_drive(test, QPLINK_DRIVE_CLIENT))
		return EXIT_FAILURE;
	return summarise(test);
}

/*
 * Runs `qplink serve` in a child, and returns once that listens or has given up. Its output goes to
 * *@output, which stays open meanwhile. Returns -1 after saying why.
 */
static pid_t start_server(char *service, int *output)
{
	int ends[2];
	const pid_t child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	char first;

	if (child < 0) {
		output_failure("failed", QPLINK_REASON_NO_RESOURCES, "cannot start a server: %s",
			       strerror(errno));
		return -1;
	}
	if (!child) {
		char *arguments[] = { service, (char[]){ "--quiet" }, service, NULL };

		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(ends[1], STDOUT_FILENO);
		dup2(ends[1], STDERR_FILENO);
		_exit(command_run(&serve_command, arguments + 1));
	}
	close(ends[1]);
	*output = ends[0];
	/* Whatever stops the server will stop the first case too, and be reported there. */
	(void)!read(*output, &first, 1);
	return child;
}

static int run(const struct command *command, char **operands)
{
	struct selftest test = { .host = operands[0], .service = "selftest" };
	int status, server_output = -1;
	pid_t server = 0;

	if (!test.host) {
		test.host = "localhost";
		snprintf(test.service, sizeof(test.service), "selftest-%d", getpid());
		server = start_server(test.service, &server_output);
	}
	status = server < 0 ? EXIT_FAILURE : run_cases(&test);
	table_free(&test.table);
	qplink_close(test.context);
	if (server > 0) {
		kill(server, SIGTERM);
		waitpid(server, NULL, 0);
		close(server_output);
	}
	return status;
}

static const struct command_option options[] = {
	{ "device", OPTION_NAME, .text = &asked.device,
	  .help = "the RDMA device to test (default: the one for HOST)" },
	{ "timeout", OPTION_SECONDS, &asked.timeout_ms, 1, TIMEOUT_MAX_MS,
	  "for each stage of each case (default: 5)" },
	{ NULL },
};

const struct command selftest_command = {
	.name = "selftest",
	.operands = "[HOST]",
	.operands_max = 1,
	.summary = "Try an adapter in every mode, with checked data",
	.details =
		"Connects with each transport, drive, QP type, read depth and MTU, and checks the\n"
		"bytes of SENDs, WRITEs and READs. HOST must run 'qplink serve selftest'; without\n"
		"one, this host talks to itself. The output suits a bug report.",
	.options = options,
	.json = true,
	.run = run,
};
