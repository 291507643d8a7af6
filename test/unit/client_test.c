// SPDX-License-Identifier: BSD-2-Clause
/* The clients' sockets, with nothing above them. */
#include <unistd.h>

#include "test/unit/daemon_stage.h"

static unsigned int dispatched, drained;
static enum qplink_reason left_with;

static int on_dispatch(struct client *client, const struct ipc_msg *msg, struct fault *fault)
{
	dispatched++;
	return msg->op == IPC_NOTIFY ? fault_set(fault, QPLINK_REASON_INVALID, "not now") : 0;
}

static void on_drained(struct client *client)
{
	drained++;
}

static void on_left(struct client *client, enum qplink_reason reason)
{
	left_with = reason;
}

static void flush(struct loop *loop)
{
	clients_flush(&stage.clients);
}

static int begin(void **state)
{
	static const struct client_ops ops = { on_dispatch, on_drained, on_left };
	static const struct loop_ops loop_ops = { .flush = flush };

	dispatched = drained = 0;
	left_with = QPLINK_REASON_NONE;
	stage_start("[limits]\nuser_clients = 1\noutput = 64K\n", &loop_ops, &ops);
	return 0;
}

static int end(void **state)
{
	stage_stop();
	stage_destroy();
	return 0;
}

static void a_command_before_hello_drops_the_client(void **state)
{
	app_open();
	app_send((struct ipc_msg){ .op = IPC_MOVED, .handle = 1 });
	app_expect_ended(0, QPLINK_REASON_PROTOCOL_ERROR, "hello first");
	assert_int_equal(dispatched, 0);
	assert_int_equal(stage.clients.count, 0);
}

static void a_failed_command_drops_the_client_with_its_reason(void **state)
{
	app_greet();
	app_send((struct ipc_msg){ .op = IPC_NOTIFY, .handle = 1 });
	app_expect_ended(0, QPLINK_REASON_INVALID, "not now");
	assert_int_equal(left_with, QPLINK_REASON_PEER_DIED);
}

static void bye_makes_the_end_orderly(void **state)
{
	app_greet();
	app_send((struct ipc_msg){ .op = IPC_BYE });
	shutdown(stage.app, SHUT_WR);
	settle();
	assert_int_equal(left_with, QPLINK_REASON_CLOSED);
}

static void a_client_past_the_quota_is_told_the_setting(void **state)
{
	int first;

	app_greet();
	first = stage.app;
	app_open();
	app_expect_ended(0, QPLINK_REASON_QUOTA, "limits.user_clients");
	close(first);
}

static void the_socket_stays_open_while_a_move_is_in_flight(void **state)
{
	char byte;

	app_greet();
	stage.clients.all->moves_in_flight++;
	shutdown(stage.app, SHUT_WR);
	settle();
	assert_int_equal(left_with, QPLINK_REASON_PEER_DIED);
	assert_int_equal(recv(stage.app, &byte, 1, MSG_DONTWAIT), -1);
	client_move_ended(stage.clients.all);
	assert_int_equal(recv(stage.app, &byte, 1, MSG_DONTWAIT), 0);
}

static void a_client_that_does_not_read_is_not_read_and_loses_nothing(void **state)
{
	uint64_t sent = 0, received = 0;
	struct ipc_msg msg;

	app_greet();
	while (!client_is_over_output_limit(stage.clients.all))
		client_send(stage.clients.all,
			    &(struct ipc_msg){ .op = IPC_DONE, .handle = sent++ });
	app_send((struct ipc_msg){ .op = IPC_MOVED, .handle = 1 });
	assert_int_equal(dispatched, 0);
	for (; app_receive(&msg); settle())
		assert_int_equal(msg.handle, received++);
	assert_int_equal(received, sent);
	assert_int_equal(drained, 1);
	assert_int_equal(dispatched, 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)
	const struct CMUnitTest tests[] = {
		TEST(a_command_before_hello_drops_the_client),
		TEST(a_failed_command_drops_the_client_with_its_reason),
		TEST(bye_makes_the_end_orderly),
		TEST(a_client_past_the_quota_is_told_the_setting),
		TEST(the_socket_stays_open_while_a_move_is_in_flight),
		TEST(a_client_that_does_not_read_is_not_read_and_loses_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
