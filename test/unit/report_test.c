// SPDX-License-Identifier: BSD-2-Clause
/* The reports, fed through their observer by the test instead of a connection manager. */
#include "daemon/report/query.h"
#include "test/unit/daemon_stage.h"

static struct conn_manager manager;
static struct report report;

static int dispatch(struct client *client, const struct ipc_msg *msg, struct fault *fault)
{
	query_answer(&report, client, msg);
	return 0;
}

static void left(struct client *client, enum qplink_reason reason)
{
	query_close(&report, client, NULL);
}

static void flush(struct loop *loop)
{
	clients_flush(&stage.clients);
}

static int begin(void **state)
{
	static const struct client_ops ops = { .dispatch = dispatch, .left = left };
	static const struct loop_ops loop_ops = { .flush = flush };

	stage_start("", &loop_ops, &ops);
	manager = (struct conn_manager){ .loop = &stage.loop, .settings = stage.settings };
	report_init(&report, &manager, NULL, NULL);
	app_greet();
	return 0;
}

static int end(void **state)
{
	stage_stop();
	report_destroy(&report);
	stage_destroy();
	return 0;
}

static void refuse(const char *service)
{
	struct fault fault;

	fault_set(&fault, QPLINK_REASON_BUSY, "too busy");
	report.observer.refused(&report.observer,
				&(struct refusal){ "admit", stage.clients.all, service }, &fault);
	settle();
}

/* Takes the next row, and returns one of its fields. */
static struct ipc_field next_row(const char *key)
{
	const struct ipc_msg msg = app_expect(IPC_ROW);
	struct wire row = wire_reader(msg.data.data, msg.data.size);
	struct ipc_field field = { 0 };

	while (strcmp(field.key, key) != 0) {
		assert_true(wire_left(&row));
		ipc_field(&row, &field);
	}
	return field;
}

static void a_failure_that_repeats_is_counted_and_listed_last(void **state)
{
	refuse("one");
	refuse("two");
	refuse("one");
	app_send((struct ipc_msg){ .op = IPC_QUERY, .handle = 1, .query.topic = "failures" });
	assert_int_equal(next_row("count").number, 1);
	assert_int_equal(next_row("count").number, 2);
	app_expect(IPC_DONE);
	assert_int_equal(report.metrics.failures[QPLINK_REASON_BUSY], 3);
}

static void a_watcher_is_told_of_a_refusal(void **state)
{
	app_send((struct ipc_msg){ .op = IPC_QUERY, .handle = 1, .query.topic = "watch" });
	assert_string_equal(next_row("event").text, "watching");
	refuse("one");
	assert_string_equal(next_row("service").text, "one");
}

static void an_unknown_topic_is_refused(void **state)
{
	app_send((struct ipc_msg){ .op = IPC_QUERY, .handle = 1, .query.topic = "weather" });
	app_expect_ended(1, QPLINK_REASON_INVALID, "no such topic");
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)
	const struct CMUnitTest tests[] = {
		TEST(a_failure_that_repeats_is_counted_and_listed_last),
		TEST(a_watcher_is_told_of_a_refusal),
		TEST(an_unknown_topic_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
