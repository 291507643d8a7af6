// SPDX-License-Identifier: BSD-2-Clause
/* qplink bench: times the making of many connections, and reports the result. */
#include "lib/cli/bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include <utlist.h>

#include "lib/cli/conn.h"
#include "lib/cli/output.h"
#include "lib/cli/text.h"

#define CONNECTIONS_MAX 1000000
#define PROGRESS_INTERVAL_MS 200

/*
 * Links start in batches, so that the server works on one while the QPs of the next are made.
 * Large batches take fewer wake-ups, but one host idles during the first and the last, so those
 * are small.
 */
#define BATCH_MIN 16
#define BATCH_MAX 128
#define BATCHES_PER_WINDOW 2

/* A handshake queues behind all the others in flight, so past this many its deadline grows. */
#define PLAIN_WINDOW_MAX 1000
#define TIMEOUT_MS_PER_HANDSHAKE 30

static struct {
	int64_t transport, connections, window, warm;
	const char *device;
} asked = { .connections = 1000, .window = CONNECTIONS_MAX };

struct failure {
	enum qplink_reason reason;
	uint32_t count;
	char message[QPLINK_MESSAGE_MAX + 1]; /* of the first */
	struct failure *next;
};

/* The timed stage. */
struct race {
	struct bench *bench;
	const char *host;
	const char *service;
	struct qplink_resolve_options path;
	struct qplink_conn_options options;
	uint32_t window;
	uint32_t batch;
	int64_t started;
	int64_t finished;
	int64_t *times; /* of each link that became ready */
	uint32_t timed;
};

static const struct queues_shape shape = {
	.receives = 2 * CHECK_LANES,
	.sends = CHECK_LANES,
	.slot_size = PROBE_HEADER_SIZE + CHECK_PAYLOAD,
	.completions = 8 * CHECK_LANES,
	.send_depth = 1,
};

void link_set_state(struct bench *bench, struct bench_conn *link, enum link_state state)
{
	bench->in_state[link->state]--;
	bench->in_state[state]++;
	link->state = state;
}

void link_fail(struct bench *bench, struct bench_conn *link, enum qplink_reason reason,
	       const char *message)
{
	struct failure *failure;

	if (link->state == LINK_FAILED || link->state == LINK_CHECKED)
		return;
	link_set_state(bench, link, LINK_FAILED);
	LL_SEARCH_SCALAR(bench->failures, failure, reason, reason);
	if (!failure) {
		failure = allocated(calloc(1, sizeof(*failure)));
		failure->reason = reason;
		snprintf(failure->message, sizeof(failure->message), "%s", message);
		LL_APPEND(bench->failures, failure);
	}
	failure->count++;
}

bool bench_show_progress(struct bench *bench, const char *doing, uint32_t done)
{
	if (clock_now() < bench->progress_due)
		return false;
	output_progress(doing, done, bench->count);
	bench->progress_due = clock_after_ms(PROGRESS_INTERVAL_MS);
	return true;
}

/* Takes the result of a library call on the link. */
static void expect_success(struct bench *bench, struct bench_conn *link, int error)
{
	if (error)
		link_fail(bench, link, qplink_last_reason(), qplink_last_message());
}

static bool has_room(const struct race *race)
{
	const uint32_t *in_state = race->bench->in_state;

	return in_state[LINK_UNSTARTED] && in_state[LINK_PREPARING] < race->batch &&
	       in_state[LINK_PREPARING] + in_state[LINK_CONNECTING] < race->window;
}

static uint32_t next_batch(const struct race *race)
{
	const uint32_t left = race->bench->in_state[LINK_UNSTARTED];
	const uint32_t most = MIN(MIN(race->window, left) / BATCHES_PER_WINDOW, BATCH_MAX);

	return MAX(MIN(2 * race->batch, most), BATCH_MIN);
}

static void start_links(struct race *race)
{
	struct bench *bench = race->bench;
	const uint32_t *in_state = bench->in_state;

	while (has_room(race)) {
		struct bench_conn *link = &bench->links[bench->count - in_state[LINK_UNSTARTED]];

		/* If a whole window has failed and nothing else, the rest would only repeat it. */
		if (!race->timed && in_state[LINK_FAILED] >= race->window) {
			link_fail(bench, link, bench->failures->reason, "");
			continue;
		}
		link_set_state(bench, link, LINK_PREPARING);
		link->started = clock_now();
		race->path.user = link;
		expect_success(
			bench, link,
			qplink_resolve_start(bench->context, race->host, &race->path, &link->conn));
	}
	race->batch = next_batch(race);
}

static void connect_link(const struct race *race, struct bench_conn *link)
{
	link_set_state(race->bench, link, LINK_CONNECTING);
	expect_success(race->bench, link,
		       qplink_connect_start(link->conn, race->service, &race->options));
}

static void create_qp(const struct race *race, struct bench_conn *link)
{
	struct bench *bench = race->bench;

	if (!bench->queues.cq) {
		struct ibv_pd *pd = qplink_pd(link->conn);

		if (!pd) {
			link_fail(bench, link, qplink_last_reason(), qplink_last_message());
			return;
		}
		if (!queues_open(&bench->queues, pd, &shape)) {
			link_fail(bench, link, QPLINK_REASON_NO_RESOURCES, bench->queues.problem);
			return;
		}
	}
	if (race->window > 1)
		expect_success(bench, link, queues_create_qp(&bench->queues, link->conn, 0));
	else if (queues_create_qp_now(&bench->queues, link->conn, 0))
		link_fail(bench, link, qplink_last_reason(), qplink_last_message());
	else
		connect_link(race, link);
}

static void take_event(struct race *race, const struct qplink_event *event)
{
	struct bench *bench = race->bench;
	struct bench_conn *link = event->user;

	switch (event->type) {
	case QPLINK_EVENT_RESOLVED:
		create_qp(race, link);
		break;
	case QPLINK_EVENT_QP_CREATED:
		connect_link(race, link);
		break;
	case QPLINK_EVENT_READY:
		link_set_state(bench, link, LINK_READY);
		race->times[race->timed++] = clock_now() - link->started;
		break;
	case QPLINK_EVENT_FAILED:
	case QPLINK_EVENT_DISCONNECTED:
		link_fail(bench, link, event->reason, event->message);
		break;
	default:
		break;
	}
}

/*
 * Waits inside the library, which saves a wake-up, and so looks for a signal only now and then.
 * The library bounds every step. Returns false if a signal cut the race short.
 */
static bool run_race(struct race *race)
{
	struct qplink_event event = { .size = sizeof(event) };
	struct bench *bench = race->bench;

	while (bench->in_state[LINK_READY] + bench->in_state[LINK_FAILED] < bench->count) {
		const int timeout_ms = has_room(race) ? 0 : PROGRESS_INTERVAL_MS;

		if (qplink_get_event(bench->context, &event, timeout_ms) == 0) {
			take_event(race, &event);
			continue;
		}
		start_links(race);
		if (bench_show_progress(bench, "connecting", race->timed) &&
		    loop_wait(0) == WAKE_SIGNAL)
			return false;
	}
	race->finished = clock_now();
	return true;
}

static int compare_times(const void *left, const void *right)
{
	int64_t difference = *(const int64_t *)left - *(const int64_t *)right;

	return (difference > 0) - (difference < 0);
}

/* By nearest rank, of sorted times. */
static double percentile(const struct race *race, uint32_t percent)
{
	return race->timed ? ms_of(race->times[(race->timed * percent + 99) / 100 - 1]) : 0;
}

static void report_failure(const struct failure *failure)
{
	const char *reason = qplink_reason_name(failure->reason);

	if (output_is_json())
		output_json("failed", FIELDS(field_text("reason", reason),
					     field_text("message", failure->message),
					     field_number("count", failure->count)));
	else
		output_error("%u failed: %s (%s)", failure->count, failure->message, reason);
}

static int report(struct race *race)
{
	const struct bench *bench = race->bench;
	uint32_t failed = bench->in_state[LINK_FAILED];
	double total = ms_of(race->finished - race->started);
	const struct failure *failure;
	double p50, p99;

	qsort(race->times, race->timed, sizeof(race->times[0]), compare_times);
	p50 = percentile(race, 50);
	p99 = percentile(race, 99);
	LL_FOREACH(bench->failures, failure)
		report_failure(failure);
	output_event("bench",
		     FIELDS(field_number("connections", bench->count),
			    field_number("failed", failed), field_real("total_ms", total),
			    field_real("p50_ms", p50), field_real("p99_ms", p99),
			    field_number("window", race->window),
			    field_number("warm", (uint64_t)asked.warm)),
		     "%u connections%s, %u at a time, %u failed: %.1f ms in all, %.0f a second; "
		     "each p50 %.2f ms, p99 %.2f ms",
		     bench->count, asked.warm ? " (warm)" : "", race->window, failed, total,
		     race->timed * 1000.0 / total, p50, p99);
	output_flush();
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Makes the QPs on the port that reaches the host, and starts the clock anew. */
static int warm_up(struct race *race)
{
	struct bench *bench = race->bench;
	struct qplink_conn *scout;
	struct ibv_pd *pd;
	int status = 0;

	if (qplink_resolve(bench->context, race->host, &race->path, &scout))
		return output_last_failure();
	pd = qplink_pd(scout);
	if (pd && !queues_open(&bench->queues, pd, &shape))
		status = output_failure("failed", QPLINK_REASON_NO_RESOURCES, "%s",
					bench->queues.problem);
	else if (!pd || queues_warm(&bench->queues, bench->context, (uint32_t)asked.warm,
				    conn_info(scout).port_num))
		status = output_last_failure();
	qplink_conn_close(scout);
	race->started = clock_now();
	return status;
}

static int measure(struct race *race)
{
	struct bench *bench = race->bench;
	bool finished;

	race->started = clock_now();
	if (qplink_open(NULL, &bench->context))
		return output_last_failure();
	if (!loop_start())
		return EXIT_FAILURE;
	loop_let_signals_kill(true);
	if (asked.warm && warm_up(race))
		return EXIT_FAILURE;
	loop_let_signals_kill(false);
	finished = run_race(race);
	if (!loop_watch_library(bench->context))
		return EXIT_FAILURE;
	if (!finished || !bench_check(bench))
		return output_failure("failed", QPLINK_REASON_CLOSED, "interrupted");
	return report(race);
}

static void bench_close(struct bench *bench)
{
	struct failure *failure, *next;

	for (uint32_t i = 0; i < bench->count; i++)
		conn_finish(bench->links[i].conn);
	for (size_t i = 0; i < CHECK_LANES; i++)
		region_close(&bench->receives[i].slot);
	queues_close(&bench->queues);
	qplink_close(bench->context);
	LL_FOREACH_SAFE(bench->failures, failure, next)
		free(failure);
	free(bench->links);
}

static int run_bench(const struct command *command, char **operands)
{
	uint32_t count = (uint32_t)asked.connections;
	struct bench bench = { .count = count, .in_state[LINK_UNSTARTED] = count };
	struct race race = {
		.bench = &bench,
		.host = operands[0],
		.service = operands[1],
		.path = { .size = sizeof(race.path),
			  .transport = (enum qplink_transport)asked.transport,
			  .device = asked.device },
		.options = conn_options(OPTION_UNSET, OPTION_UNSET),
		.window = MIN(count, (uint32_t)asked.window),
		.batch = BATCH_MIN,
	};
	int status;

	if (check_service(command, race.service))
		return EXIT_USAGE;
	if (race.window > PLAIN_WINDOW_MAX)
		race.options.timeout_ms = race.window * TIMEOUT_MS_PER_HANDSHAKE;
	bench.links = allocated(calloc(count, sizeof(bench.links[0])));
	race.times = allocated(calloc(count, sizeof(race.times[0])));
	status = measure(&race);
	free(race.times);
	bench_close(&bench);
	return status;
}

static const struct command_option bench_options[] = {
	TRANSPORT_OPTION(&asked.transport),
	DEVICE_OPTION(&asked.device),
	{ "connections", OPTION_NUMBER, &asked.connections, 1, CONNECTIONS_MAX,
	  "how many to make (default: 1000)" },
	{ "window", OPTION_NUMBER, &asked.window, 1, CONNECTIONS_MAX,
	  "how many in flight at once (default: all)" },
	WARM_OPTION(&asked.warm, "before the clock starts"),
	{ NULL },
};

const struct command bench_command = {
	.name = "bench",
	.operands = "HOST[:PORT] SERVICE",
	.operands_min = 2,
	.operands_max = 2,
	.summary = "Time the making of many connections to 'qplink serve'",
	.details =
		"The clock runs from the first library call until all connections are ready, QP\n"
		"creation included unless --warm has made them.\nThen every QP carries one checked message.",
	.options = bench_options,
	.json = true,
	.run = run_bench,
};
