// SPDX-License-Identifier: BSD-2-Clause
/* Proves that bench's connections work: each carries one message, which the server checks. */
#include <stdio.h>
#include <string.h>

#include "lib/cli/bench.h"

#define SILENCE_MS 20000

/* One message in flight, from the send slot with the same index. */
struct lane {
	struct bench_conn *link; /* NULL when idle */
	uint32_t qpn;
	struct probe_request request;
	int completions_due;
};

struct check {
	struct bench *bench;
	struct lane lanes[CHECK_LANES];
	uint32_t next; /* link */
	int64_t deadline;
};

static void fail_work(struct bench *bench, struct bench_conn *link, const char *cause)
{
	char message[QPLINK_MESSAGE_MAX + 1];

	snprintf(message, sizeof(message), "a ready QP could not carry its message: %s", cause);
	link_fail(bench, link, QPLINK_REASON_QP_FAILED, message);
}

static void send_message(struct check *checker, uint32_t slot, struct bench_conn *link)
{
	struct ibv_qp *qp = qplink_qp(link->conn);
	struct lane *lane = &checker->lanes[slot];
	int error;

	*lane = (struct lane){
		.link = link,
		.qpn = qp->qp_num,
		.request = { .kind = PROBE_SENT, .size = CHECK_PAYLOAD, .seed = qp->qp_num },
		.completions_due = 2, /* the send and its answer */
	};
	error = queues_prepare_qp(&checker->bench->queues, &checker->bench->receives[slot], qp);
	if (!error)
		error = queues_send_request(&checker->bench->queues, link->conn, slot,
					    &lane->request);
	if (error)
		fail_work(checker->bench, link, strerror(-error));
}

static bool is_busy(const struct lane *lane)
{
	return lane->link && lane->link->state == LINK_READY;
}

static void fill_lanes(struct check *checker)
{
	struct bench *bench = checker->bench;

	for (uint32_t slot = 0; slot < CHECK_LANES; slot++) {
		while (!is_busy(&checker->lanes[slot]) && checker->next < bench->count) {
			struct bench_conn *link = &bench->links[checker->next++];

			if (link->state == LINK_READY)
				send_message(checker, slot, link);
		}
	}
}

static void advance(struct bench *bench, struct lane *lane, const struct ibv_wc *completion)
{
	uint32_t answer =
		completion->wc_flags & IBV_WC_WITH_IMM ? completion->imm_data : UINT32_MAX;
	char problem[QPLINK_MESSAGE_MAX + 1];

	if (completion->status != IBV_WC_SUCCESS)
		fail_work(bench, lane->link, ibv_wc_status_str(completion->status));
	else if (completion_is_receive(completion) &&
		 !probe_answer_is_good(answer, &lane->request, problem, sizeof(problem)))
		link_fail(bench, lane->link, QPLINK_REASON_PROTOCOL_ERROR, problem);
	else if (--lane->completions_due == 0)
		link_set_state(bench, lane->link, LINK_CHECKED);
}

static void take_completions(struct check *checker)
{
	struct queues *queues = &checker->bench->queues;
	struct ibv_wc completion;

	while (queues_poll(queues, &completion, 1) > 0) {
		for (struct lane *lane = checker->lanes; lane < checker->lanes + CHECK_LANES;
		     lane++) {
			if (is_busy(lane) && lane->qpn == completion.qp_num) {
				advance(checker->bench, lane, &completion);
				checker->deadline = clock_after_ms(SILENCE_MS);
			}
		}
		if (completion_is_receive(&completion))
			queues_repost(queues, NULL, &completion);
	}
}

static void take_events(struct bench *bench)
{
	struct qplink_event event = { .size = sizeof(event) };

	while (qplink_get_event(bench->context, &event, 0) == 0)
		if (event.type == QPLINK_EVENT_DISCONNECTED)
			link_fail(bench, event.user, event.reason, event.message);
}

bool bench_check(struct bench *bench)
{
	struct check checker = { .bench = bench, .deadline = clock_after_ms(SILENCE_MS) };
	enum wake wake = WAKE_READY;

	while (wake == WAKE_READY) {
		take_events(bench);
		take_completions(&checker);
		fill_lanes(&checker);
		if (!bench->in_state[LINK_READY])
			return true;
		bench_show_progress(bench, "checking", bench->count - bench->in_state[LINK_READY]);
		wake = loop_wait(checker.deadline);
	}
	for (uint32_t i = 0; i < bench->count; i++)
		link_fail(
			bench, &bench->links[i], QPLINK_REASON_TIMED_OUT,
			"timed out waiting for the answer to a message on a ready QP; is the server "
			"'qplink serve', and does RDMA traffic get through?");
	return wake != WAKE_SIGNAL;
}
