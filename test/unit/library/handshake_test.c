// SPDX-License-Identifier: BSD-2-Clause
/* The library's side of handshakes, in each way of driving the QP. */
#include "test/unit/library/stage.h"

static int connect_to_demo(void *conn)
{
	return qplink_connect(conn, "demo", NULL);
}

static void rule_1_a_new_qp_is_in_init(void **state)
{
	struct qplink_conn *here = resolved_conn(QPLINK_DRIVE_CLIENT);
	struct qplink_conn *on_a_worker = resolved_conn(QPLINK_DRIVE_CLIENT);

	assert_int_equal(qplink_create_qp(here, NULL), 0);
	assert_int_equal(qplink_qp(here)->state, IBV_QPS_INIT);
	assert_int_equal(qplink_create_qp_start(on_a_worker, NULL), 0);
	expect_event(QPLINK_EVENT_QP_CREATED);
	assert_int_equal(qplink_qp(on_a_worker)->state, IBV_QPS_INIT);
	assert_int_equal(fake.contexts, 1);
}

static void daemon_drive_lends_the_descriptor_and_makes_no_move(void **state)
{
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_DAEMON);
	struct ipc_msg start;
	struct call call;
	uint64_t loan;

	assert_int_equal(qplink_create_qp(conn, NULL), 0);
	call_start(&call, connect_to_demo, conn);
	loan = daemon_expect(IPC_VERBS_ADD).handle;
	start = daemon_expect(IPC_CONNECT);
	assert_int_equal(descriptors_received, 1);
	assert_int_equal(start.start.verbs, loan);
	assert_int_equal(start.start.qp_handle, qplink_qp(conn)->handle);
	fake.daemon_has_moved = true;
	daemon_send(stage_result(IPC_READY, start.handle));
	assert_int_equal(call_finish(&call), 0);

	expect_no_event();
	assert_int_equal(qplink_qp(conn)->state, IBV_QPS_RTS);
	assert_int_equal(fake.moves[IBV_QPS_RTR] + fake.moves[IBV_QPS_RTS], 0);
	assert_int_equal(info_of(conn).rd_out, 2);
	assert_int_equal(daemon_expect(IPC_VERBS_DROP).handle, loan);
}

/* The other handshake keeps the loan from ever falling idle. */
static void a_loan_that_the_daemon_had_no_room_for_is_made_again(void **state)
{
	struct qplink_conn *other, *refused, *next;

	connecting_conn(QPLINK_DRIVE_DAEMON, &other);
	daemon_end(connecting_conn(QPLINK_DRIVE_DAEMON, &refused), QPLINK_REASON_NO_RESOURCES, "");
	expect_event(QPLINK_EVENT_FAILED);
	assert_int_equal(descriptors_received, 1);
	connecting_conn(QPLINK_DRIVE_DAEMON, &next);
	assert_int_equal(descriptors_received, 2);
}

static void client_drive_goes_on_while_the_application_is_elsewhere(void **state)
{
	struct qplink_conn *conn;
	const uint64_t handle = connecting_conn(QPLINK_DRIVE_CLIENT, &conn);

	daemon_send(stage_result(IPC_MOVE, handle));
	daemon_expect(IPC_MOVED);
	assert_int_equal(fake.moves[IBV_QPS_RTS], 1);
	assert_int_equal(descriptors_received, 0);
	daemon_send(stage_result(IPC_READY, handle));
	expect_event(QPLINK_EVENT_READY);
}

static void a_failed_rtr_is_told_to_both(void **state)
{
	struct qplink_conn *conn;

	fake.rtr_error = ENETUNREACH;
	daemon_send(stage_result(IPC_MOVE, connecting_conn(QPLINK_DRIVE_CLIENT, &conn)));
	assert_int_equal(daemon_expect(IPC_CLOSE).end.reason, QPLINK_REASON_QP_FAILED);
	assert_non_null(strstr(expect_event(QPLINK_EVENT_FAILED).message, DEVICE));
}

int close_of_release_1_0(struct qplink_conn *conn);
__asm__(".symver close_of_release_1_0, qplink_conn_close@QPLINK_1.0");

static void a_qp_outlives_a_close_of_release_1_0_during_its_rtr(void **state)
{
	struct qplink_event event = { .size = sizeof(event) };
	struct qplink_conn *conn;

	fake.blocking = FAKE_RTR;
	daemon_send(stage_result(IPC_MOVE, connecting_conn(QPLINK_DRIVE_CLIENT, &conn)));
	fake_await_blocked();
	assert_int_equal(close_of_release_1_0(conn), 0);
	daemon_expect(IPC_CLOSE);
	assert_int_equal(fake.qps, 1);
	fake_unblock();

	/* Nothing announces the QP's end to such a program, so the test has to look. */
	for (int waited_ms = 0; fake.qps && waited_ms < PATIENCE_MS; waited_ms++)
		assert_int_equal(qplink_get_event(context, &event, 1), -EAGAIN);
	assert_int_equal(fake.qps, 0);
	assert_int_equal(qplink_get_event(context, &event, 20), -EAGAIN);
}

static void own_qp_comes_back_once_the_daemon_lets_go(void **state)
{
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_DAEMON);
	struct ibv_qp *qp =
		ibv_create_qp(qplink_pd(conn), &(struct ibv_qp_init_attr){ .qp_type = IBV_QPT_UC });
	struct qplink_event event;

	assert_int_equal(qplink_set_qp(conn, qp), 0);
	qplink_conn_set_user(conn, qp);
	assert_int_equal(qplink_connect_start(conn, "demo", NULL), 0);
	assert_int_equal(daemon_expect(IPC_CONNECT).start.qp_kind, QP_UC);
	assert_int_equal(qplink_conn_close(conn), -EINPROGRESS);
	assert_int_equal(fake.moves[IBV_QPS_ERR], 0);

	daemon_send(
		(struct ipc_msg){ .op = IPC_RELEASED, .handle = daemon_expect(IPC_CLOSE).handle });
	event = expect_event(QPLINK_EVENT_RELEASED);
	assert_null(event.conn);
	assert_ptr_equal(event.user, qp);
	assert_int_equal(qp->state, IBV_QPS_ERR);
	ibv_destroy_qp(qp);
}

static void a_manual_qp_is_never_touched(void **state)
{
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_DAEMON);
	struct ibv_qp_attr attr;
	struct ipc_msg move;
	struct call call;
	int mask;

	assert_int_equal(qplink_set_manual(conn, IBV_QPT_RC, 99), 0);
	assert_int_equal(qplink_qp_attr(conn, IBV_QPS_INIT, &attr, &mask), 0);
	assert_int_equal(qplink_qp_attr(conn, IBV_QPS_RTR, &attr, &mask), -EINVAL);
	call_start(&call, connect_to_demo, conn);
	move = stage_result(IPC_MOVE, daemon_expect(IPC_CONNECT).handle);
	move.data = (struct bytes){ (const uint8_t *)"yes", 3 };
	daemon_send(move);
	assert_int_equal(call_finish(&call), 0);

	assert_int_equal(info_of(conn).data_size, 3);
	assert_int_equal(qplink_qp_attr(conn, IBV_QPS_RTR, &attr, &mask), 0);
	assert_int_equal(attr.dest_qp_num, 77);
	assert_int_equal(qplink_confirm_start(conn), 0);
	daemon_send(stage_result(IPC_READY, daemon_expect(IPC_MOVED).handle));
	expect_event(QPLINK_EVENT_READY);
	assert_memory_equal(info_of(conn).data, "yes", 3);
	assert_int_equal(qplink_conn_close(conn), 0);
	assert_int_equal(fake.moves[IBV_QPS_INIT] + fake.moves[IBV_QPS_ERR], 0);
}

/* Returns the MOVE that the daemon owes for an accept with depths of 100, moved beforehand. */
static struct ipc_msg accept_moved(uint64_t listener, uint64_t number, struct qplink_conn **conn)
{
	const struct qplink_conn_options options = {
		.size = sizeof(options), .rd_in = 100, .rd_out = 100, .flags = QPLINK_CONN_MOVED
	};
	const struct qp_options defaults = { .mtu = 4096, .timeout = 17, .retry_cnt = 7 };
	struct ipc_msg request = stage_request(listener, number);
	struct ipc_msg move = stage_result(IPC_MOVE, request.handle);
	struct local_end end = { .terms.path = { request.request.path.port, 1, 3, 64, 64 },
				 .terms.defaults = defaults,
				 .terms.psn = 5,
				 .qp_kind = QP_RC };
	struct offer *offer = &request.request.offer, reply;
	struct fault fault;

	*offer = (struct offer){ end.terms.path.address, 77, .qp_kind = QP_RC, .rd_in = 3,
				 .rd_out = 1 };
	qp_options_init(&end.options);
	negotiate_accept(&end, offer, &reply, &request.request.plan, &fault);
	request.request.max_rd_in = end.terms.path.max_rd_in;
	daemon_send(request);
	*conn = expect_event(QPLINK_EVENT_REQUEST).conn;

	assert_int_equal(qplink_plan_accept(*conn, &options), 0);
	assert_int_equal(info_of(*conn).rd_in, 64);
	assert_int_equal(info_of(*conn).rd_out, 2);
	assert_int_equal(qplink_set_manual(*conn, IBV_QPT_RC, 99), 0);
	assert_int_equal(qplink_accept_start(*conn, &options), 0);
	assert_int_equal(qplink_flush(context), 0);
	end.options = daemon_expect(IPC_ACCEPT).start.options;
	daemon_expect(IPC_MOVED);
	negotiate_accept(&end, offer, &reply, &move.move.plan, &fault);
	return move;
}

static void an_accept_planned_ahead_holds_only_if_the_daemon_agrees(void **state)
{
	struct qplink_listener *listener;
	const uint64_t handle = listening(&listener);
	struct qplink_conn *conn;
	struct ipc_msg move = accept_moved(handle, 1, &conn);

	daemon_send(move);
	daemon_send(stage_result(IPC_READY, move.handle));
	expect_event(QPLINK_EVENT_READY);

	move = accept_moved(handle, 2, &conn);
	move.move.plan.sgid_index++;
	daemon_send(move);
	assert_int_equal(expect_event(QPLINK_EVENT_FAILED).reason, QPLINK_REASON_QP_FAILED);
	assert_int_equal(daemon_expect(IPC_CLOSE).end.reason, QPLINK_REASON_QP_FAILED);
}

static void refused_arguments_leave_the_handle_usable(void **state)
{
	static const char data[QPLINK_DATA_MAX_UD + 1];
	struct qplink_conn_options options = { sizeof(options), data, sizeof(data) };
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_CLIENT);
	struct ipc_msg start;

	assert_int_equal(qplink_connect(conn, "demo", NULL), -EINVAL);
	fake.create_error = ENOMEM;
	assert_int_equal(qplink_create_qp(conn, NULL), -EIO);
	assert_non_null(strstr(qplink_last_message(), "memory-lock"));
	fake.create_error = 0;
	assert_int_equal(qplink_create_qp(conn, NULL), 0);
	assert_int_equal(qplink_connect(conn, "demo", &options), -EMSGSIZE);
	options.data_size--;
	options.retry_cnt = 8;
	assert_int_equal(qplink_connect(conn, "demo", &options), -EINVAL);

	options.retry_cnt = 6;
	options.rd_in = QPLINK_EXACTLY(0);
	assert_int_equal(qplink_connect_start(conn, "demo", &options), 0);
	start = daemon_expect(IPC_CONNECT);
	assert_int_equal(start.data.size, QPLINK_DATA_MAX_UD);
	assert_int_equal(start.start.options.retry_cnt, 6);
	assert_int_equal(start.start.options.rd_in, 0);
	assert_int_equal(start.start.options.rd_out, OPTION_UNSET);
}

static void a_reject_reaches_a_blocked_caller_once(void **state)
{
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_CLIENT);
	struct call call;

	assert_int_equal(qplink_create_qp(conn, NULL), 0);
	call_start(&call, connect_to_demo, conn);
	daemon_send((struct ipc_msg){
		.op = IPC_ENDED,
		.handle = daemon_expect(IPC_CONNECT).handle,
		.data = { (const uint8_t *)"no", 2 },
		.end = { QPLINK_REASON_REJECTED },
	});
	assert_int_equal(call_finish(&call), -ECONNREFUSED);
	assert_int_equal(call.reason, QPLINK_REASON_REJECTED);
	assert_memory_equal(info_of(conn).data, "no", 2);
	expect_no_event();
}

static void closing_unblocks_another_thread(void **state)
{
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_CLIENT);
	struct call call;

	assert_int_equal(qplink_create_qp(conn, NULL), 0);
	call_start(&call, connect_to_demo, conn);
	daemon_expect(IPC_CONNECT);
	assert_int_equal(qplink_conn_close(conn), 0);
	assert_int_equal(call_finish(&call), -ECANCELED);
	expect_no_event();
}

static void rule_5_data_is_reported_once_and_can_be_answered(void **state)
{
	struct qplink_listener *listener;
	struct qplink_conn *conn;

	daemon_send(stage_request(listening(&listener), 1));
	assert_int_equal(qplink_get_request(listener, &conn, PATIENCE_MS), 0);
	expect_no_event();
	assert_int_equal(info_of(conn).peer_uid, 1234);
	assert_int_equal(qplink_create_qp(conn, NULL), 0);
	assert_int_equal(qplink_accept_start(conn, NULL), 0);
	daemon_expect(IPC_ACCEPT);
	fake.daemon_has_moved = true;
	assert_int_equal(qplink_notify(conn), 0);
	assert_int_equal(qplink_notify(conn), 0);
	assert_int_equal(qplink_qp(conn)->state, IBV_QPS_RTS);
	daemon_expect(IPC_NOTIFY);
	daemon_sync();
}

static void an_end_flushes_unless_the_connection_opted_out(void **state)
{
	const struct qplink_conn_options options = { sizeof(options),
						     .flags = QPLINK_CONN_NO_FLUSH };
	struct qplink_conn *flushed, *spared = resolved_conn(QPLINK_DRIVE_DAEMON);
	uint64_t handle;

	assert_int_equal(qplink_create_qp(spared, NULL), 0);
	assert_int_equal(qplink_connect_start(spared, "demo", &options), 0);
	handle = daemon_expect(IPC_CONNECT).handle;
	fake.daemon_has_moved = true;
	daemon_send(stage_result(IPC_READY, handle));
	daemon_end(handle, QPLINK_REASON_HOST_LOST, "gone\033[2J");
	expect_event(QPLINK_EVENT_READY);
	assert_string_equal(expect_event(QPLINK_EVENT_DISCONNECTED).message, "gone?[2J");
	assert_int_equal(qplink_qp(spared)->state, IBV_QPS_RTS);

	daemon_end(ready_conn(&flushed), QPLINK_REASON_PEER_DIED, "");
	assert_int_equal(qplink_wait_end(flushed, PATIENCE_MS), 0);
	assert_int_equal(qplink_qp(flushed)->state, IBV_QPS_ERR);
	expect_no_event();
}

/* The daemon reads nothing until the last call, so the socket fills up as well. */
static void a_burst_shares_packets_and_loses_nothing(void **state)
{
	enum { COUNT = 2000 };
	static const char data[QPLINK_DATA_MAX_UD];
	static struct qplink_conn *conns[COUNT];
	const struct qplink_conn_options options = { sizeof(options), data, sizeof(data) };

	for (int i = 0; i < COUNT; i++)
		assert_int_equal(qplink_resolve_start(context, "192.0.2.2", NULL, &conns[i]), 0);
	daemon_send((struct ipc_msg){ .op = IPC_RESOLVED,
				      .handle = daemon_expect(IPC_RESOLVE).handle,
				      .resolved = stage_path(QPLINK_DRIVE_DAEMON) });
	for (int i = 0; i < COUNT; i++)
		assert_int_equal(qplink_create_qp(expect_event(QPLINK_EVENT_RESOLVED).conn, NULL),
				 0);
	for (int i = 0; i < COUNT; i++)
		assert_int_equal(qplink_connect_start(conns[i], "demo", &options), 0);
	for (int i = 0; i < COUNT; i++)
		assert_int_equal(daemon_expect(IPC_CONNECT).start.qpn, qplink_qp(conns[i])->qp_num);
	assert_in_range(packets_received, 1, COUNT / 4);
	assert_int_equal(descriptors_received, 1);
}

static void a_held_message_goes_when_no_event_is_left(void **state)
{
	enum { COUNT = 3 };
	struct qplink_conn *conns[COUNT];

	for (int i = 0; i < COUNT; i++) {
		conns[i] = resolved_conn(QPLINK_DRIVE_CLIENT);
		assert_int_equal(qplink_set_manual(conns[i], IBV_QPT_RC, 1), 0);
	}
	for (int i = 0; i < COUNT; i++)
		assert_int_equal(qplink_connect_start(conns[i], "demo", NULL), 0);
	assert_true(daemon_has_input());
	expect_no_event();
	for (int i = 0; i < COUNT; i++) {
		assert_true(daemon_has_input());
		daemon_expect(IPC_CONNECT);
	}
}

static void the_default_cq_has_room_for_every_receive_of_an_srq(void **state)
{
	struct qplink_conn *conn = resolved_conn(QPLINK_DRIVE_CLIENT);
	struct ibv_srq srq = { .context = qplink_verbs(conn), .pd = qplink_pd(conn) };
	const struct qplink_qp_options options = { sizeof(options), .srq = &srq };

	fake.srq_size = 1000;
	assert_int_equal(qplink_create_qp(conn, &options), 0);
	assert_int_equal(qplink_qp(conn)->recv_cq->cqe, 1000 + 64);
}

static void an_early_notify_does_not_claim_rts(void **state)
{
	struct qplink_conn *conn;

	connecting_conn(QPLINK_DRIVE_DAEMON, &conn);
	assert_int_equal(qplink_notify(conn), 0);
	assert_int_equal(qplink_qp(conn)->state, IBV_QPS_INIT);
	fake.daemon_has_moved = true;
	assert_int_equal(qplink_notify(conn), 0);
	assert_int_equal(qplink_qp(conn)->state, IBV_QPS_RTS);
}

/* A provider may be reading qp->state in another thread's ibv_post_recv(). */
static void only_the_applications_own_call_updates_the_qps_state(void **state)
{
	struct qplink_conn *by_event, *by_info;
	const uint64_t first = connecting_conn(QPLINK_DRIVE_DAEMON, &by_event);
	const uint64_t second = connecting_conn(QPLINK_DRIVE_DAEMON, &by_info);

	fake.daemon_has_moved = true;
	daemon_send(stage_result(IPC_READY, first));
	daemon_send(stage_result(IPC_READY, second));
	daemon_sync();
	assert_int_equal(qplink_qp(by_event)->state, IBV_QPS_INIT);
	expect_event(QPLINK_EVENT_READY);
	assert_int_equal(qplink_qp(by_event)->state, IBV_QPS_RTS);
	assert_int_equal(info_of(by_info).state, QPLINK_STATE_READY);
	assert_int_equal(qplink_qp(by_info)->state, IBV_QPS_RTS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(rule_1_a_new_qp_is_in_init),
		STAGED(daemon_drive_lends_the_descriptor_and_makes_no_move),
		STAGED(a_loan_that_the_daemon_had_no_room_for_is_made_again),
		STAGED(client_drive_goes_on_while_the_application_is_elsewhere),
		STAGED(a_failed_rtr_is_told_to_both),
		STAGED(a_qp_outlives_a_close_of_release_1_0_during_its_rtr),
		STAGED(own_qp_comes_back_once_the_daemon_lets_go),
		STAGED(a_manual_qp_is_never_touched),
		STAGED(an_accept_planned_ahead_holds_only_if_the_daemon_agrees),
		STAGED(refused_arguments_leave_the_handle_usable),
		STAGED(a_reject_reaches_a_blocked_caller_once),
		STAGED(closing_unblocks_another_thread),
		STAGED(rule_5_data_is_reported_once_and_can_be_answered),
		STAGED(an_end_flushes_unless_the_connection_opted_out),
		STAGED(a_burst_shares_packets_and_loses_nothing),
		STAGED(a_held_message_goes_when_no_event_is_left),
		STAGED(the_default_cq_has_room_for_every_receive_of_an_srq),
		STAGED(an_early_notify_does_not_claim_rts),
		STAGED(only_the_applications_own_call_updates_the_qps_state),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
