// SPDX-License-Identifier: BSD-2-Clause
/* Ending and closing, while a verbs call, a name lookup or the daemon is slow. */
#include "test/unit/library/stage.h"

#include <dlfcn.h>
#include <netdb.h>

/* Longer than qplink_close() waits for a daemon that it may leave behind. */
#define PAST_CLOSE_TIMEOUT_MS 4000

static sem_t lookup_may_end;

/* Every name is slow and unknown, so no name server is asked. */
int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
		struct addrinfo **pai)
{
	__typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");

	if (req->ai_flags & AI_NUMERICHOST)
		return real(name, service, req, pai);
	sem_post(&fake.entered);
	sem_wait(&lookup_may_end);
	return EAI_NONAME;
}

static int close_conn(void *conn)
{
	return qplink_conn_close(conn);
}

static int close_context(void *arg)
{
	qplink_close(context);
	context = NULL;
	return 0;
}

static int get_descriptor(void *arg)
{
	return qplink_fd(context);
}

static void assert_other_threads_can_call(void)
{
	static struct call call;

	call_start(&call, get_descriptor, NULL);
	assert_true(call_finish(&call) >= 0);
}

/* The process may exit right after either, and its peers would then report that it died. */
static void close_and_reject_are_sent_before_the_call_returns(void **state)
{
	enum { COUNT = 10 };
	struct qplink_conn *conns[COUNT], *request;
	struct qplink_listener *listener;
	const uint64_t service = listening(&listener);

	for (int i = 0; i < COUNT; i++) {
		daemon_send(
			stage_result(IPC_MOVE, connecting_conn(QPLINK_DRIVE_CLIENT, &conns[i])));
		daemon_send(stage_result(IPC_READY, daemon_expect(IPC_MOVED).handle));
		expect_event(QPLINK_EVENT_READY);
	}
	daemon_send(stage_request(service, 1));
	request = expect_event(QPLINK_EVENT_REQUEST).conn;
	daemon_send((struct ipc_msg){ .op = IPC_DEVICE, .device = { "unread", IPC_DEVICE_ADDED } });
	daemon_sync();

	for (int i = 0; i < COUNT; i++) {
		assert_int_equal(qplink_conn_close(conns[i]), 0);
		assert_true(daemon_has_input());
		daemon_expect(IPC_CLOSE);
	}
	assert_int_equal(qplink_reject(request, NULL, 0), 0);
	assert_true(daemon_has_input());
	daemon_expect(IPC_REJECT);
}

/* ibv_destroy_qp() waits until the QP's asynchronous events have been acknowledged. */
static void a_blocked_destroy_stops_only_the_thread_that_closes(void **state)
{
	static struct call closing;
	struct qplink_conn *conn;

	ready_conn(&conn);
	fake.blocking = FAKE_DESTROY;
	call_start(&closing, close_conn, conn);
	fake_await_blocked();
	assert_other_threads_can_call();
	daemon_expect(IPC_CLOSE);
	fake_unblock();
	assert_int_equal(call_finish(&closing), 0);
	assert_int_equal(fake.qps, 0);
}

static void starting_a_qp_does_not_wait_for_the_device_to_open(void **state)
{
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_CLIENT);

	fake.blocking = FAKE_OPEN;
	assert_int_equal(qplink_create_qp_start(conn, NULL), 0);
	fake_await_blocked();
	assert_null(qplink_qp(conn));
	fake_unblock();
	expect_event(QPLINK_EVENT_QP_CREATED);
}

static void the_event_of_an_end_waits_for_a_slow_flush(void **state)
{
	struct qplink_conn *conn;

	ready_conn(&conn);
	fake.blocking = FAKE_FLUSH;
	daemon_send((struct ipc_msg){ .op = IPC_DEVICE, .device = { DEVICE, IPC_DEVICE_REMOVED } });
	fake_await_blocked();
	expect_no_event();
	assert_int_equal(qplink_wait_end(conn, 0), -EAGAIN);
	fake_unblock();
	expect_event(QPLINK_EVENT_DISCONNECTED);
	assert_int_equal(qplink_qp(conn)->state, IBV_QPS_ERR);
	expect_event(QPLINK_EVENT_DEVICE_REMOVED);
}

static void closing_a_connection_that_was_ready_waits_for_its_flush(void **state)
{
	static struct call closing;
	struct qplink_conn *conn;
	const uint64_t handle = ready_conn(&conn);

	fake.blocking = FAKE_FLUSH;
	daemon_end(handle, QPLINK_REASON_PEER_CLOSED, "");
	fake_await_blocked();
	call_start(&closing, close_conn, conn);
	assert_false(call_ends_within(&closing, 50));
	fake_unblock();
	assert_int_equal(call_finish(&closing), 0);
	assert_int_equal(fake.qps, 0);
	expect_no_event();
}

static void a_disconnect_has_flushed_when_it_returns(void **state)
{
	struct qplink_event event = { .size = sizeof(event) };
	struct qplink_conn *conn;

	ready_conn(&conn);
	assert_int_equal(qplink_disconnect(conn), 0);
	assert_int_equal(fake.moves[IBV_QPS_ERR], 1);
	assert_int_equal(qplink_get_event(context, &event, 0), 0);
	assert_int_equal(event.type, QPLINK_EVENT_DISCONNECTED);
}

static int disconnect(void *conn)
{
	return qplink_disconnect(conn);
}

static void a_disconnect_waits_for_the_flush_that_the_peers_end_began(void **state)
{
	static struct call call;
	struct qplink_conn *conn;
	const uint64_t handle = ready_conn(&conn);

	fake.blocking = FAKE_FLUSH;
	daemon_end(handle, QPLINK_REASON_PEER_CLOSED, "");
	fake_await_blocked();
	call_start(&call, disconnect, conn);
	assert_false(call_ends_within(&call, 50));
	fake_unblock();
	assert_int_equal(call_finish(&call), 0);
	assert_int_equal(fake.moves[IBV_QPS_ERR], 1);
}

static void a_refused_connect_is_flushed_before_its_event(void **state)
{
	uint8_t bytes[IPC_FRAME_MAX];
	struct wire packet = wire_writer(bytes, sizeof(bytes));
	struct qplink_conn *conn;
	const uint64_t handle = connecting_conn(QPLINK_DRIVE_DAEMON, &conn);

	ipc_encode(&packet,
		   &(struct ipc_msg){ IPC_ENDED, handle, .end.reason = QPLINK_REASON_REJECTED });
	ipc_encode(&packet, &(struct ipc_msg){ IPC_RELEASED, handle });
	fake.blocking = FAKE_FLUSH;
	daemon_send_bytes(bytes, packet.at);
	fake_await_blocked();
	expect_no_event();
	fake_unblock();
	expect_event(QPLINK_EVENT_FAILED);
}

/* Until the QP is flushed, the peer can write to the buffers of the receives posted on it. */
static void a_close_during_a_move_says_when_a_default_qp_is_gone(void **state)
{
	struct qplink_conn *conn;

	fake.blocking = FAKE_RTR;
	daemon_send(stage_result(IPC_MOVE, connecting_conn(QPLINK_DRIVE_CLIENT, &conn)));
	fake_await_blocked();
	qplink_conn_set_user(conn, &conn);
	assert_int_equal(qplink_conn_close(conn), -EINPROGRESS);
	expect_no_event();
	fake_unblock();
	assert_ptr_equal(expect_event(QPLINK_EVENT_RELEASED).user, &conn);
	assert_int_equal(fake.qps, 0);
}

/* The daemon has yet to see that the library hung up, so it may still move the QP. */
static void assert_qp_is_kept_until_the_socket_ends(struct qplink_conn *conn)
{
	daemon_await_end_of_input();
	expect_event(QPLINK_EVENT_FAILED);
	assert_int_equal(qplink_conn_close(conn), -EINPROGRESS);
	assert_int_equal(fake.qps, 1);
	assert_int_equal(fake.moves[IBV_QPS_ERR], 0);
	daemon_die();
	expect_event(QPLINK_EVENT_RELEASED);
	assert_int_equal(fake.qps, 0);
	daemon_return();
	daemon_expect(IPC_REGISTERED);
}

static void a_refusal_does_not_take_a_qp_back_from_the_daemon(void **state)
{
	struct qplink_conn *conn;

	connecting_conn(QPLINK_DRIVE_DAEMON, &conn);
	daemon_end(0, QPLINK_REASON_QUOTA, "too many");
	assert_qp_is_kept_until_the_socket_ends(conn);
}

static void a_malformed_packet_does_not_take_a_qp_back_from_the_daemon(void **state)
{
	struct qplink_conn *conn;

	for (size_t size = 0; size <= 1; size++) {
		fake.moves[IBV_QPS_ERR] = 0;
		connecting_conn(QPLINK_DRIVE_DAEMON, &conn);
		daemon_send_bytes("x", size);
		assert_qp_is_kept_until_the_socket_ends(conn);
	}
}

static void closing_the_context_waits_for_a_move_on_the_applications_device(void **state)
{
	static struct call closing;
	struct ibv_pd *pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	const struct qplink_qp_options options = { sizeof(options), pd };
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_DAEMON);
	struct ibv_context *verbs = pd->context;
	uint64_t handle;

	assert_int_equal(qplink_create_qp(conn, &options), 0);
	assert_int_equal(qplink_connect_start(conn, "demo", NULL), 0);
	handle = daemon_expect(IPC_CONNECT).handle;
	call_start(&closing, close_context, NULL);
	assert_false(call_ends_within(&closing, PAST_CLOSE_TIMEOUT_MS));
	assert_int_equal(fake.qps, 1);
	daemon_send((struct ipc_msg){ .op = IPC_RELEASED, .handle = handle });
	call_finish(&closing);
	assert_int_equal(fake.qps, 0);
	ibv_dealloc_pd(pd);
	ibv_close_device(verbs);
}

/* The daemon's copy of the descriptor keeps the QP, and so its handle, until it has finished. */
static void closing_the_context_leaves_a_moving_qp_in_the_librarys_device(void **state)
{
	struct qplink_conn *conn;

	connecting_conn(QPLINK_DRIVE_DAEMON, &conn);
	close_context(NULL);
	assert_int_equal(fake.qps_left_in_context, 1);
	assert_int_equal(fake.moves[IBV_QPS_ERR], 0);
}

static void closing_the_context_does_not_wait_for_a_name_server(void **state)
{
	static struct call closing;
	struct qplink_conn *conn;
	bool ended;

	sem_init(&lookup_may_end, 0, 0);
	assert_int_equal(qplink_resolve_start(context, "slow.invalid", NULL, &conn), 0);
	fake_await_blocked();
	call_start(&closing, close_context, NULL);
	ended = call_ends_within(&closing, PATIENCE_MS);
	sem_post(&lookup_may_end);
	if (!ended)
		call_finish(&closing);
	assert_true(ended);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(close_and_reject_are_sent_before_the_call_returns),
		STAGED(a_blocked_destroy_stops_only_the_thread_that_closes),
		STAGED(starting_a_qp_does_not_wait_for_the_device_to_open),
		STAGED(the_event_of_an_end_waits_for_a_slow_flush),
		STAGED(closing_a_connection_that_was_ready_waits_for_its_flush),
		STAGED(a_disconnect_has_flushed_when_it_returns),
		STAGED(a_disconnect_waits_for_the_flush_that_the_peers_end_began),
		STAGED(a_refused_connect_is_flushed_before_its_event),
		STAGED(a_close_during_a_move_says_when_a_default_qp_is_gone),
		STAGED(a_refusal_does_not_take_a_qp_back_from_the_daemon),
		STAGED(a_malformed_packet_does_not_take_a_qp_back_from_the_daemon),
		STAGED(closing_the_context_waits_for_a_move_on_the_applications_device),
		STAGED(closing_the_context_leaves_a_moving_qp_in_the_librarys_device),
		STAGED(closing_the_context_does_not_wait_for_a_name_server),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
