// SPDX-License-Identifier: BSD-2-Clause
/*
 * Connections that come and go as fast as they can, some of them given up at a random stage. The
 * caller stops after COUNT have been ready; either side stops on SIGTERM.
 */
#include <errno.h>
#include <signal.h>
#include <utlist.h>

#include "test/harness/programs/stress/stress.h"

#define IN_FLIGHT 64
#define KEPT_READY 16 /* so that a kill always meets ready connections too */
#define GIVE_UP_ONE_IN 16
#define REPORT_EVERY 50
#define REASONS 64

/* After which call or event a connection is closed. UNDER_WAY is when the next gets ready. */
enum stage { NEVER, BEGUN, HAS_PATH, MAKING_QP, HAS_QP, STARTED, UNDER_WAY, STAGES };

struct link {
	struct qplink_conn *conn;
	enum stage last_stage;
	bool ready;
	struct link *prev, *next;
};

static struct {
	const struct task *task;
	bool calling;
	unsigned int seed;
	struct qplink_qp_options qp;
	struct link *pending, *ready;
	struct link *doomed; /* waits for UNDER_WAY */
	unsigned int pending_count, ready_count, unreleased;
	unsigned int cycles, given_up, ends[REASONS];
} churn;

static volatile sig_atomic_t stopping;

static void on_signal(int number)
{
	stopping = true;
	qplink_interrupt(churn.task->context);
}

static struct link *link_new(struct qplink_conn *conn)
{
	struct link *link = calloc(1, sizeof(*link));

	require(link);
	link->conn = conn;
	if (rand_r(&churn.seed) % GIVE_UP_ONE_IN == 0)
		link->last_stage = (enum stage)(BEGUN + rand_r(&churn.seed) % (STAGES - BEGUN));
	qplink_conn_set_user(conn, link);
	DL_APPEND(churn.pending, link);
	churn.pending_count++;
	return link;
}

static void link_unlist(struct link *link)
{
	struct link **list = link->ready ? &churn.ready : &churn.pending;

	DL_DELETE(*list, link);
	*(link->ready ? &churn.ready_count : &churn.pending_count) -= 1;
	if (churn.doomed == link)
		churn.doomed = NULL;
}

static void link_close(struct link *link)
{
	const int error = qplink_conn_close(link->conn);

	require(!error || error == -EINPROGRESS);
	churn.unreleased += error != 0;
	link_unlist(link);
	free(link);
}

static bool survives(struct link *link, enum stage stage)
{
	if (link->last_stage != stage)
		return true;
	churn.given_up++;
	link_close(link);
	return false;
}

/* A call may fail only because its connection has just ended, and then an event follows. */
static bool went_through(const struct link *link, int error)
{
	struct qplink_info info = { .size = sizeof(info) };

	require(!error ||
		(!qplink_get_info(link->conn, &info) && info.state == QPLINK_STATE_ENDED));
	return !error;
}

static void make_qp(struct link *link)
{
	if (survives(link, HAS_PATH) &&
	    went_through(link, qplink_create_qp_start(link->conn, &churn.qp)))
		survives(link, MAKING_QP);
}

static void start_handshake(struct link *link)
{
	int error;

	if (!survives(link, HAS_QP))
		return;
	error = churn.calling ? qplink_connect_start(link->conn, churn.task->service, NULL) :
				qplink_accept_start(link->conn, NULL);
	if (!went_through(link, error) || !survives(link, STARTED) || link->last_stage != UNDER_WAY)
		return;
	churn.doomed = link;
}

static void become_ready(struct link *link)
{
	require(!link->ready);
	link_unlist(link);
	link->ready = true;
	DL_APPEND(churn.ready, link);
	churn.ready_count++;
	if (++churn.cycles % REPORT_EVERY == 0 && churn.calling)
		say("progress", ",\"cycles\":%u", churn.cycles);
	if (churn.calling && churn.ready_count > KEPT_READY)
		link_close(churn.ready);
	if (churn.doomed)
		survives(churn.doomed, UNDER_WAY);
}

static void take_end(struct link *link, const struct qplink_event *event)
{
	require(link->ready == (event->type == QPLINK_EVENT_DISCONNECTED));
	require(event->reason && event->reason < REASONS && event->message[0]);
	if (!churn.ends[event->reason]++)
		say("first_end", ",\"reason\":\"%s\"", qplink_reason_name(event->reason));
	link_close(link);
}

static void take_event(void)
{
	struct qplink_event event = { .size = sizeof(event) };
	const int error = qplink_get_event(churn.task->context, &event, QPLINK_FOREVER);
	struct link *link = event.user;

	require(!error || error == -EINTR);
	require(event.type != QPLINK_EVENT_LISTEN_FAILED);
	switch (event.type) {
	case QPLINK_EVENT_REQUEST:
		make_qp(link_new(event.conn));
		break;
	case QPLINK_EVENT_RESOLVED:
		make_qp(link);
		break;
	case QPLINK_EVENT_QP_CREATED:
		start_handshake(link);
		break;
	case QPLINK_EVENT_READY:
		become_ready(link);
		break;
	case QPLINK_EVENT_FAILED:
	case QPLINK_EVENT_DISCONNECTED:
		take_end(link, &event);
		break;
	case QPLINK_EVENT_RELEASED:
		require(churn.unreleased--);
		break;
	default:
		break;
	}
}

static void begin(const struct task *task, bool calling)
{
	struct ibv_pd *pd;

	churn.task = task;
	churn.calling = calling;
	churn.seed = task->seed;
	require(!qplink_hold_device(task->context, "rxe0", &pd));
	churn.qp = (struct qplink_qp_options){
		.size = sizeof(churn.qp),
		.pd = pd,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
	};
	churn.qp.send_cq = churn.qp.recv_cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	require(churn.qp.send_cq);
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = on_signal }, NULL);
}

/* Destroying the CQ shows that the library has destroyed every QP on it. */
static void finish(void)
{
	while (churn.pending)
		link_close(churn.pending);
	while (churn.ready)
		link_close(churn.ready);
	while (churn.unreleased)
		take_event();
	signal(SIGTERM, SIG_IGN);
	require(!ibv_destroy_cq(churn.qp.send_cq));
	qplink_release_device(churn.task->context, churn.qp.pd);
	say("done", ",\"cycles\":%u,\"given_up\":%u", churn.cycles, churn.given_up);
}

void run_caller(const struct task *task)
{
	begin(task, true);
	say("calling", "");
	while (!stopping && churn.cycles < task->count) {
		struct qplink_conn *conn;

		if (churn.pending_count < IN_FLIGHT) {
			require(!qplink_resolve_start(task->context, task->host, &task->path,
						      &conn));
			survives(link_new(conn), BEGUN);
		} else {
			take_event();
		}
	}
	finish();
}

void run_acceptor(const struct task *task)
{
	struct qplink_listener *listener;

	begin(task, false);
	require(!qplink_listen(task->context, task->service, NULL, &listener));
	say("listening", "");
	while (!stopping)
		take_event();
	say("left", ",\"open\":%u", churn.pending_count + churn.ready_count);
	qplink_listener_close(listener);
	finish();
}
