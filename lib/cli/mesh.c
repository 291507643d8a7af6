// SPDX-License-Identifier: BSD-2-Clause
/* qplink mesh: connects one rank of a job to all the others, and checks a message from each. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "lib/cli/conn.h"
#include "lib/cli/loop.h"
#include "lib/cli/output.h"
#include "lib/cli/queues.h"
#include "lib/cli/text.h"

#define DEFAULT_TIMEOUT_MS 60000
#define BLANKS " \t\r\n"

static struct {
	int64_t rank, transport, warm, timeout_ms;
	const char *hosts, *device;
} asked = { .rank = OPTION_UNSET, .timeout_ms = DEFAULT_TIMEOUT_MS };

struct job {
	const char *name;
	uint32_t rank, ranks;
	char *host_list;    /* a copy of the option, cut into @hosts */
	const char **hosts; /* by rank */
	struct qplink_context *context;
	struct qplink_pool *pool;
	struct qplink_mesh *mesh;
	struct qplink_conn **conns; /* by rank; NULL for our own, and for each that has failed */
};

/*
 * Blanks part hosts too, as in the lines of a file. A last comma, as a script's loop leaves behind,
 * adds no rank.
 */
static int read_hosts(const struct command *command, struct job *job)
{
	char *rest = job->host_list = allocated(strdup(asked.hosts));

	job->hosts = allocated(calloc(strlen(rest) + 1, sizeof(*job->hosts)));
	while (rest) {
		char *words = strsep(&rest, ",");
		const char *host = strtok_r(words, BLANKS, &words);

		if (!host && (rest || !job->ranks))
			return usage_error(command, "--hosts has no host for rank %u", job->ranks);
		for (; host; host = strtok_r(NULL, BLANKS, &words))
			job->hosts[job->ranks++] = host;
	}
	if (job->rank < job->ranks)
		return 0;
	return usage_error(command, "--rank is %u, but --hosts has only the ranks 0 to %u",
			   job->rank, job->ranks - 1);
}

/* The message is all in its immediate data, so the receive needs no memory. */
static int post_receive(struct ibv_qp *qp, void *user)
{
	struct ibv_recv_wr request = { 0 }, *bad;

	return ibv_post_recv(qp, &request, &bad);
}

static uint32_t message(const struct job *job, uint32_t from, uint32_t to)
{
	return htonl(from * job->ranks + to);
}

static int open_mesh(struct job *job, int64_t *started)
{
	const uint32_t timeout_ms = (uint32_t)asked.timeout_ms;
	const struct qplink_open_options open = { .size = sizeof(open),
						  .timeout_ms = timeout_ms,
						  .flags = QPLINK_OPEN_WAIT };
	const struct qplink_qp_options qp = { .size = sizeof(qp), .cap = { 1, 1, 1, 1 } };
	const struct qplink_pool_options pool = { .size = sizeof(pool),
						  .device = asked.device,
						  .prepare = post_receive };
	const struct qplink_resolve_options path = {
		.size = sizeof(path),
		.device = asked.device,
		.transport = (enum qplink_transport)asked.transport
	};
	const struct qplink_conn_options conn = { .size = sizeof(conn), .timeout_ms = timeout_ms };
	struct qplink_mesh_options options = { .size = sizeof(options),
					       .path = &path,
					       .conn = &conn };

	if (qplink_open(&open, &job->context) ||
	    qplink_pool_open(job->context, (uint32_t)asked.warm, &qp, &pool, &job->pool))
		return output_last_failure();
	options.pool = job->pool;
	*started = clock_now();
	if (qplink_mesh_open(job->context, job->name, job->rank, job->hosts, job->ranks, &options,
			     &job->mesh))
		return output_last_failure();
	return 0;
}

static void fail_rank(struct job *job, uint32_t rank, const char *cause)
{
	const struct qplink_info info = conn_info(job->conns[rank]);

	output_failure("failed", info.reason ?: QPLINK_REASON_QP_FAILED, "rank %u, at %s: %s", rank,
		       job->hosts[rank], info.reason ? info.message : cause);
	qplink_disconnect(job->conns[rank]);
	job->conns[rank] = NULL;
}

/* Waits for the completions of our message and of the rank's. Returns NULL, or what went wrong. */
static const char *await_messages(const struct job *job, uint32_t rank, int64_t deadline)
{
	struct qplink_conn *conn = job->conns[rank];

	for (int due = 2; due;) {
		struct ibv_wc completion;
		const int count = ibv_poll_cq(qplink_qp(conn)->recv_cq, 1, &completion);

		if (count < 0)
			return "the device has failed";
		if (!count && (clock_now() > deadline || !qplink_wait_end(conn, 1)))
			return "its message, or the acknowledgement of ours, has not come";
		if (!count)
			continue;
		if (completion.status != IBV_WC_SUCCESS)
			return ibv_wc_status_str(completion.status);
		if (completion.opcode & IBV_WC_RECV &&
		    completion.imm_data != message(job, rank, job->rank))
			return "its message was not the right one";
		due--;
	}
	return NULL;
}

static void exchange_messages(struct job *job)
{
	const int64_t deadline = clock_after_ms(asked.timeout_ms);

	for (uint32_t rank = 0; rank < job->ranks; rank++) {
		const struct work work = { .opcode = IBV_WR_SEND_WITH_IMM,
					   .immediate = message(job, job->rank, rank) };

		if (job->conns[rank] && work_post(qplink_qp(job->conns[rank]), &work))
			fail_rank(job, rank, "cannot post a SEND");
	}
	for (uint32_t rank = 0; rank < job->ranks; rank++) {
		const char *problem = job->conns[rank] ? await_messages(job, rank, deadline) : NULL;

		if (problem)
			fail_rank(job, rank, problem);
	}
}

/* Another rank may still be waiting for our acknowledgement, so no QP goes before both are done. */
static void finish_all(const struct job *job)
{
	for (uint32_t rank = 0; rank < job->ranks; rank++)
		if (job->conns[rank] &&
		    qplink_finish_start(job->conns[rank], NULL, 0, (uint32_t)asked.timeout_ms))
			qplink_disconnect(job->conns[rank]);
	for (uint32_t rank = 0; rank < job->ranks; rank++)
		if (job->conns[rank])
			qplink_wait_end(job->conns[rank], QPLINK_FOREVER);
}

static int check_mesh(struct job *job, int64_t started)
{
	const bool is_whole = !qplink_mesh_wait(job->mesh, QPLINK_FOREVER);
	const double total_ms = ms_of(clock_now() - started);
	uint32_t good = 0, failed;

	if (!is_whole)
		output_last_failure();
	job->conns = allocated(calloc(job->ranks, sizeof(struct qplink_conn *)));
	for (uint32_t rank = 0; rank < job->ranks; rank++)
		if (rank != job->rank)
			qplink_mesh_conn(job->mesh, rank, &job->conns[rank], 0);
	exchange_messages(job);
	for (uint32_t rank = 0; rank < job->ranks; rank++)
		good += job->conns[rank] != NULL;
	failed = job->ranks - 1 - good;
	output_event("mesh",
		     FIELDS(field_number("rank", job->rank), field_number("connections", good),
			    field_number("failed", failed), field_real("total_ms", total_ms)),
		     "rank %u: %u connections checked, %u failed; connecting took %.1f ms",
		     job->rank, good, failed, total_ms);
	output_flush();
	finish_all(job);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run_mesh(const struct command *command, char **operands)
{
	struct job job = { .name = operands[0], .rank = (uint32_t)asked.rank };
	int64_t started = 0;
	int status;

	if (asked.rank == OPTION_UNSET || !asked.hosts)
		return usage_error(command, "mesh needs --rank and --hosts");
	if (asked.transport > QPLINK_TRANSPORT_UD)
		return usage_error(command, "only tcp and ud carry a mesh");
	if (check_service(command, job.name))
		return EXIT_USAGE;
	status = read_hosts(command, &job);
	if (!status)
		status = open_mesh(&job, &started);
	if (!status)
		status = check_mesh(&job, started);
	qplink_close(job.context);
	free(job.conns);
	free(job.hosts);
	free(job.host_list);
	return status;
}

static const struct command_option mesh_options[] = {
	{ "rank", OPTION_NUMBER, &asked.rank, 0, INT32_MAX, "this process's rank, from 0" },
	{ "hosts", OPTION_LIST, .text = &asked.hosts,
	  .help = "the host of each rank, in order: H0,H1,..." },
	{ "transport", OPTION_TRANSPORT, &asked.transport, 0, 0,
	  "tcp or ud (default: the daemon's)" },
	DEVICE_OPTION(&asked.device),
	WARM_OPTION(&asked.warm, "before the clock starts"),
	{ "timeout", OPTION_SECONDS, &asked.timeout_ms, 1, LONGEST_MS,
	  "for the daemon, the ranks and their messages (default: 60)" },
	{ NULL },
};

const struct command mesh_command = {
	.name = "mesh",
	.operands = "JOB",
	.operands_min = 1,
	.operands_max = 1,
	.summary = "Connect one rank of a job to all the others",
	.details =
		"Run it once for each rank, in any order, with the same JOB and --hosts. It checks\n"
		"a message on each connection, and names the ranks that are missing.",
	.options = mesh_options,
	.json = true,
	.run = run_mesh,
};
