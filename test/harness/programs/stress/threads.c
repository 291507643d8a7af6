// SPDX-License-Identifier: BSD-2-Clause
/*
 * Many threads on one context, one listener and one connection. Run it on two hosts that name each
 * other: each accepts what the other connects.
 */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "test/harness/programs/stress/stress.h"

#define ACCEPTORS 3
#define POLL_MS 50

static const struct task *task;
static struct qplink_listener *listener;
static atomic_bool stopping;
static atomic_uint connected, accepted;

/* In each round, all of the crew work on one connection. */
static struct {
	pthread_barrier_t barrier;
	struct qplink_conn *conn;
	unsigned int number;
	atomic_uint qps_made;
} shared;

static bool is_ended(struct qplink_conn *conn)
{
	struct qplink_info info = { .size = sizeof(info) };

	require(!qplink_get_info(conn, &info));
	return info.state == QPLINK_STATE_ENDED;
}

static bool is_disturbed(void)
{
	return shared.number % 2;
}

static void play_connect(struct qplink_conn *conn)
{
	const int error = qplink_connect(conn, task->service, NULL);

	require(!error || (is_disturbed() && qplink_last_reason() == QPLINK_REASON_CLOSED));
	connected += !error;
	require(!qplink_disconnect(conn));
}

static void play_disturb(struct qplink_conn *conn)
{
	if (is_disturbed()) {
		usleep(shared.number * shared.number * 50);
		require(!qplink_disconnect(conn));
	}
}

static void play_wait(struct qplink_conn *conn)
{
	require(!qplink_wait_end(conn, QPLINK_FOREVER) && is_ended(conn));
}

static void play_look(struct qplink_conn *conn)
{
	while (!is_ended(conn)) {
		qplink_conn_set_user(conn, conn);
		require(qplink_conn_user(conn) == conn && qplink_qp(conn) && qplink_pd(conn));
		require(!qplink_notify(conn));
		usleep(5000);
	}
}

static void (*parts[])(struct qplink_conn *conn) = {
	play_connect, play_disturb, play_wait, play_wait, play_look,
};

#define CREW (sizeof(parts) / sizeof(*parts))

static void meet(void)
{
	pthread_barrier_wait(&shared.barrier);
}

static void *crew_member(void *arg)
{
	void (**part)(struct qplink_conn * conn) = arg;

	for (unsigned int number = 0; number < task->count; number++) {
		if (part == parts) {
			shared.number = number;
			require(!qplink_resolve(task->context, task->host, &task->path,
						&shared.conn));
		}
		meet();
		shared.qps_made += !qplink_create_qp(shared.conn, NULL);
		meet();
		require(shared.qps_made == number + 1);
		(*part)(shared.conn);
		meet();
		if (part == parts)
			require(!qplink_conn_close(shared.conn));
	}
	return NULL;
}

static void *acceptor(void *arg)
{
	while (!stopping) {
		struct qplink_conn *conn;
		int error = qplink_get_request(listener, &conn, POLL_MS);

		if (error == -EAGAIN)
			continue;
		require(!error);
		error = qplink_create_qp(conn, NULL) ?: qplink_accept(conn, NULL);
		require(!error || is_ended(conn));
		accepted += !error;
		require(!qplink_wait_end(conn, QPLINK_FOREVER) && !qplink_conn_close(conn));
	}
	return NULL;
}

static void *bystander(void *arg)
{
	while (!stopping) {
		struct qplink_event event = { .size = sizeof(event) };
		const struct qplink_field *fields;
		struct qplink_query *query;
		size_t count;
		const int error = qplink_get_event(task->context, &event, POLL_MS);

		require((!error || error == -EAGAIN) && qplink_fd(task->context) >= 0);
		require(!qplink_query(task->context, "status", NULL, NULL, &query));
		require(!qplink_query_next(query, &fields, &count, QPLINK_FOREVER) && count);
		qplink_query_close(query);
	}
	return NULL;
}

void run_threads(const struct task *given)
{
	const struct qplink_listen_options options = {
		.size = sizeof(options),
		.flags = QPLINK_LISTEN_NO_REQUEST_EVENTS,
	};
	pthread_t crew[CREW], others[ACCEPTORS + 1];

	task = given;
	require(!qplink_listen(task->context, task->service, &options, &listener));
	for (size_t i = 0; i <= ACCEPTORS; i++)
		require(!pthread_create(&others[i], NULL, i ? acceptor : bystander, NULL));
	say("listening", "");
	await_cue();

	pthread_barrier_init(&shared.barrier, NULL, CREW);
	for (size_t i = 0; i < CREW; i++)
		require(!pthread_create(&crew[i], NULL, crew_member, (void *)&parts[i]));
	for (size_t i = 0; i < CREW; i++)
		pthread_join(crew[i], NULL);
	say("called", ",\"connected\":%u", connected);
	await_cue();

	stopping = true;
	for (size_t i = 0; i <= ACCEPTORS; i++)
		pthread_join(others[i], NULL);
	say("done", ",\"accepted\":%u", accepted);
}
