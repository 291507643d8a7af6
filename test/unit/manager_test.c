// SPDX-License-Identifier: BSD-2-Clause
/* The connection manager, with no transport below it and no reports above it. */
#include "daemon/conn/command.h"
#include "test/unit/daemon_stage.h"

static struct conn_manager manager;
static struct transports transports;
static struct transport tcp = { .id = QPLINK_TRANSPORT_TCP };
static struct transport_peer remote = { { &tcp, &tcp } };
static struct peer_link *link_to_peer;
static struct msg last_sent;
static unsigned int refusals, listeners;

static void on_refused(struct conn_observer *observer, const struct refusal *refusal,
		       const struct fault *fault)
{
	refusals++;
}

static void on_opened(struct conn_observer *observer, const struct listener *listener)
{
	listeners++;
}

static void on_closed(struct conn_observer *observer, const struct listener *listener)
{
	listeners--;
}

static void on_send(struct peer_link *link, const struct msg *msg)
{
	if (msg->op == MSG_REJ || msg->op == MSG_DREQ)
		last_sent = *msg;
}

static void ignore_greeting(struct peer *peer, const struct address *address)
{
}

static void ignore(struct peer *peer)
{
}

static int dispatch(struct client *client, const struct ipc_msg *msg, struct fault *fault)
{
	return manager_command(&manager, client, msg, fault);
}

static usec_t run(struct loop *loop)
{
	return engine_run(&manager.engine);
}

static void flush(struct loop *loop)
{
	clients_flush(&stage.clients);
}

static int begin(void **state)
{
	static const struct client_ops ops = { .dispatch = dispatch, .left = manager_client_left };
	static const struct loop_ops loop_ops = { run, flush };
	static struct conn_observer observer = { on_refused, on_opened, on_closed };
	static struct engine_ops engine_ops = {
		.send = on_send, .greet = ignore_greeting, .hang_up = ignore, .peer_freed = ignore
	};
	const struct address from = { .kind = ADDRESS_IP, .bytes = { 1 } };
	struct fault fault;
	struct peer *peer;

	stage_start("[daemon]\ngrace = 2s\n", &loop_ops, &ops);
	transports =
		(struct transports){ .settings = stage.settings, .devices = stage.clients.devices };
	manager = (struct conn_manager){ &stage.loop,	 stage.settings, &stage.quotas,
					 &stage.clients, &transports,	 &observer };
	manager_fill_engine_ops(&engine_ops);
	manager_start(&manager, &engine_ops, &(struct hello){ .epoch = 9 });
	peer = engine_hello(&manager.engine, &from, &(struct hello){ 1, 1, .epoch = 1 }, &fault);
	peer->user = &remote;
	link_to_peer = &peer->links[LINK_STREAM];
	engine_link_up(link_to_peer);
	last_sent = (struct msg){ 0 };
	refusals = 0;
	app_greet();
	return 0;
}

static int end(void **state)
{
	stage_stop();
	manager_destroy(&manager);
	stage_destroy();
	assert_int_equal(listeners, 0);
	return 0;
}

static void receive(struct msg msg)
{
	engine_receive(link_to_peer, &msg);
	settle();
}

static void a_service_has_one_listener_until_that_closes(void **state)
{
	app_send((struct ipc_msg){ .op = IPC_LISTEN, .handle = 1, .listen.service = "store" });
	app_expect(IPC_LISTENING);
	app_send((struct ipc_msg){ .op = IPC_LISTEN, .handle = 2, .listen.service = "store" });
	app_expect_ended(2, QPLINK_REASON_SERVICE_TAKEN, "has it");
	app_send((struct ipc_msg){
		.op = IPC_CLOSE, .handle = 1, .end.reason = QPLINK_REASON_CLOSED });
	app_send((struct ipc_msg){ .op = IPC_LISTEN, .handle = 3, .listen.service = "store" });
	app_expect(IPC_LISTENING);
	assert_int_equal(listeners, 1);
	assert_int_equal(refusals, 1);
}

static void a_refused_connect_still_releases_its_qp(void **state)
{
	app_send((struct ipc_msg){
		.op = IPC_CONNECT,
		.handle = 1,
		.start = { .service = "store", .qp_kind = QP_RC, .drive = QPLINK_DRIVE_DAEMON } });
	app_expect_ended(1, QPLINK_REASON_INVALID, "has no transport");
	assert_int_equal(app_expect(IPC_RELEASED).handle, 1);
}

static void a_request_without_a_listener_is_refused_only_after_the_grace(void **state)
{
	const struct msg req = {
		.op = MSG_REQ, .src = { 1, 1 }, .offer.qp_kind = QP_RC, .service = "store"
	};

	receive(req);
	assert_int_equal(last_sent.op, 0);
	stage.now += 2 * SECOND;
	receive(req);
	assert_int_equal(last_sent.op, MSG_REJ);
	assert_int_equal(last_sent.reason, QPLINK_REASON_NO_SERVICE);
}

static void an_orphan_ends_when_its_owner_returns_without_it(void **state)
{
	const struct client *client = stage.clients.all;

	receive((struct msg){ .op = MSG_SYNC,
			      .src = { .serial = 1 },
			      .dst = { .serial = 1, .uid = client->uid },
			      .your_process = client->process });
	stage.now += SECOND;
	settle();
	assert_int_equal(manager.recovery.orphan_count, 1);
	app_send((struct ipc_msg){ .op = IPC_REGISTERED });
	assert_int_equal(manager.recovery.orphan_count, 0);
	assert_int_equal(last_sent.op, MSG_DREQ);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)
	const struct CMUnitTest tests[] = {
		TEST(a_service_has_one_listener_until_that_closes),
		TEST(a_refused_connect_still_releases_its_qp),
		TEST(a_request_without_a_listener_is_refused_only_after_the_grace),
		TEST(an_orphan_ends_when_its_owner_returns_without_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
