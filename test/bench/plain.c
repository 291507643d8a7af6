// SPDX-License-Identifier: BSD-2-Clause
/*
 * A plain qplink program, which does the work of bench-rdmacm. The server runs until it is ended.
 *
 *   bench-plain WINDOW                       the server
 *   bench-plain WINDOW tcp|ud HOST COUNT     the client
 *   bench-plain ranks tcp|ud HOST COUNT      a mesh of that many processes
 *
 * A mesh's ranks take turns at the sockets /tmp/1.sock and 2.sock, whose ports are 17621 and 17622.
 *
 * With a window of 1 both use the blocking calls, and otherwise events. Those calls are all in
 * release 1.0.0. With $BENCH_WARM each has a pool of that many QPs, and the listener accepts
 * unasked.
 */
#include <qplink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test/bench/rig.h"

#define SERVICE "bench"
#define DEVICE "rxe0"

#define must_succeed(call)                                    \
	do {                                                  \
		if (call)                                     \
			errx(1, "%s", qplink_last_message()); \
	} while (0)

static struct qplink_context *context;
static struct qplink_qp_options shape = { .size = sizeof(shape) };
static struct qplink_pool *pool;

static void open_all(void)
{
	const char *warm = getenv("BENCH_WARM");
	struct ibv_pd *pd;
	struct rig rig;

	must_succeed(qplink_open(NULL, &context));
	must_succeed(qplink_hold_device(context, DEVICE, &pd));
	rig_open(&rig, pd->context);
	shape.pd = rig.pd;
	shape.send_cq = shape.recv_cq = rig.shape.send_cq;
	shape.srq = rig.shape.srq;
	shape.cap = rig.shape.cap;
	if (warm)
		must_succeed(qplink_pool_open(context, (uint32_t)count_argument(warm), &shape, NULL,
					      &pool));
}

static struct qplink_event next_event(void)
{
	struct qplink_event event = { .size = sizeof(event) };

	must_succeed(qplink_get_event(context, &event, QPLINK_FOREVER));
	if (event.type == QPLINK_EVENT_FAILED)
		errx(1, "%s", event.message);
	return event;
}

static _Noreturn void serve(int window)
{
	const struct qplink_listen_options options = { .size = sizeof(options), .pool = pool };
	struct qplink_listener *listener;
	struct qplink_conn *conn;

	must_succeed(qplink_listen(context, SERVICE, &options, &listener));
	puts("{\"event\":\"listening\"}");
	fflush(stdout);
	while (window == 1 && !pool) {
		must_succeed(qplink_get_request(listener, &conn, QPLINK_FOREVER));
		must_succeed(qplink_create_qp(conn, &shape));
		must_succeed(qplink_accept(conn, NULL));
	}
	for (;;) {
		const struct qplink_event event = next_event();

		if (event.type == QPLINK_EVENT_REQUEST)
			must_succeed(qplink_create_qp_start(event.conn, &shape));
		else if (event.type == QPLINK_EVENT_QP_CREATED)
			must_succeed(qplink_accept_start(event.conn, NULL));
	}
}

static void call_in_turn(const char *host, const struct qplink_resolve_options *path, int count,
			 double *each_ms)
{
	for (int i = 0; i < count; i++) {
		const double started = now_ms();
		struct qplink_conn *conn;

		must_succeed(qplink_resolve(context, host, path, &conn));
		must_succeed(pool ? qplink_take_qp(conn, pool) : qplink_create_qp(conn, &shape));
		must_succeed(qplink_connect(conn, SERVICE, NULL));
		each_ms[i] = now_ms() - started;
	}
}

static void call_together(const char *host, struct qplink_resolve_options *path, int count,
			  int window, double *each_ms)
{
	for (int begun = 0, ready = 0; ready < count;) {
		struct qplink_event event;
		struct qplink_conn *conn;

		for (; begun < count && begun - ready < window; begun++) {
			each_ms[begun] = -now_ms();
			path->user = &each_ms[begun];
			must_succeed(qplink_resolve_start(context, host, path, &conn));
		}
		event = next_event();
		if (event.type == QPLINK_EVENT_RESOLVED) {
			must_succeed(pool ? qplink_take_qp_start(event.conn, pool) :
					    qplink_create_qp_start(event.conn, &shape));
		} else if (event.type == QPLINK_EVENT_QP_CREATED) {
			must_succeed(qplink_connect_start(event.conn, SERVICE, NULL));
		} else if (event.type == QPLINK_EVENT_READY) {
			*(double *)event.user += now_ms();
			ready++;
		}
	}
}

static enum qplink_transport transport_named(const char *name)
{
	return strcmp(name, "ud") ? QPLINK_TRANSPORT_TCP : QPLINK_TRANSPORT_UD;
}

static void call(int window, const char *transport, const char *host, int count)
{
	struct qplink_resolve_options path = {
		.size = sizeof(path),
		.transport = transport_named(transport),
	};
	double *each_ms = calloc((size_t)count, sizeof(*each_ms));
	double started;

	must(each_ms);
	if (getenv("BENCH_WARM"))
		open_all();
	started = start_clock();
	if (!context)
		open_all();
	if (window == 1)
		call_in_turn(host, &path, count, each_ms);
	else
		call_together(host, &path, count, window, each_ms);
	report(count, now_ms() - started, each_ms);
	free(each_ms);
}

static const char *mesh_host;
static struct qplink_resolve_options mesh_path = { .size = sizeof(mesh_path) };

static void prepare_rank(int rank, int ranks)
{
	setenv("QPLINK_SOCKET", rank % 2 ? "/tmp/2.sock" : "/tmp/1.sock", 1);
	open_all();
	if (!pool)
		must_succeed(qplink_pool_open(context, 0, &shape, NULL, &pool));
}

static void connect_rank(int rank, int ranks)
{
	const struct qplink_mesh_options options = { .size = sizeof(options),
						     .pool = pool,
						     .path = &mesh_path };
	const char **hosts = calloc((size_t)ranks, sizeof(*hosts));
	struct qplink_mesh *mesh;
	char names[2][64];

	must(hosts);
	for (int side = 0; side < 2; side++)
		snprintf(names[side], sizeof(names[side]), "%s:%d", mesh_host, 17621 + side);
	for (int other = 0; other < ranks; other++)
		hosts[other] = names[other % 2];
	must_succeed(qplink_mesh_open(context, SERVICE, (uint32_t)rank, hosts, (uint32_t)ranks,
				      &options, &mesh));
	must_succeed(qplink_mesh_wait(mesh, QPLINK_FOREVER));
	free((void *)hosts);
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 5)
		errx(2, "usage: bench-plain WINDOW [tcp|ud HOST COUNT]");
	if (argc == 5 && !strcmp(argv[1], "ranks")) {
		mesh_path.transport = transport_named(argv[2]);
		mesh_host = argv[3];
		time_ranks(count_argument(argv[4]), prepare_rank, connect_rank);
		return 0;
	}
	if (argc == 2) {
		open_all();
		serve(count_argument(argv[1]));
	}
	call(count_argument(argv[1]), argv[2], argv[3], count_argument(argv[4]));
	qplink_close(context);
	return 0;
}
