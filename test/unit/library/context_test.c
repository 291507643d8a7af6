// SPDX-License-Identifier: BSD-2-Clause
/* The context: hosts, events, queries, restarts, devices, fork and threads. */
#include "test/unit/library/stage.h"

#include <glob.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static bool is_readable(int timeout_ms)
{
	return poll(&(struct pollfd){ qplink_fd(context), POLLIN }, 1, timeout_ms) == 1;
}

static void opening_fails_at_once_without_a_daemon(void **state)
{
	struct qplink_open_options options = { sizeof(options), "/nonexistent/qplinkd.sock" };
	struct qplink_context *none;

	assert_int_equal(qplink_open(&options, &none), -ENOTCONN);
	assert_int_equal(qplink_last_reason(), QPLINK_REASON_NO_DAEMON);
	assert_non_null(strstr(qplink_last_message(), options.socket));
	assert_null(none);
}

static void options_of_a_later_release_work_unless_they_are_used(void **state)
{
	struct {
		struct qplink_resolve_options known;
		uint64_t later;
	} options = { .later = 1 };
	struct qplink_conn *conn;

	assert_int_equal(qplink_resolve_start(context, "::1", &options.known, &conn), -EINVAL);
	options.known.size = sizeof(options);
	assert_int_equal(qplink_resolve_start(context, "::1", &options.known, &conn), -EINVAL);
	options.later = 0;
	assert_int_equal(qplink_resolve_start(context, "::1", &options.known, &conn), 0);
}

static void a_size_that_was_never_set_is_refused(void **state)
{
	struct qplink_event event = { .size = (size_t)&event };

	assert_int_equal(qplink_get_event(context, &event, 0), -EINVAL);
	assert_non_null(strstr(qplink_last_message(), "size field"));
}

static void hosts_are_parsed_or_refused(void **state)
{
	static const char *const bad[] = { "",	      ":7",	 "a:",	  "a:0",
					   "a:65536", "a:+7",	 "[::1",  "[::1]7",
					   "[name]",  "1::2::3", "lid/7", "gid/x/1" };
	static const struct {
		const char *text;
		enum address_kind kind;
		uint16_t port;
	} good[] = {
		{ "192.0.2.1", ADDRESS_IP, 0 },	      { "192.0.2.1:9", ADDRESS_IP, 9 },
		{ "fd00::1", ADDRESS_IP, 0 },	      { "[fd00::1]:65535", ADDRESS_IP, 65535 },
		{ "localhost:7", ADDRESS_IP, 7 },     { "lid/7/0x20", ADDRESS_LID, 7 },
		{ "gid/fe80::1/32", ADDRESS_GID, 0 },
	};
	struct qplink_conn *conn;

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
		assert_int_equal(qplink_resolve_start(context, bad[i], NULL, &conn), -EINVAL);
	for (size_t i = 0; i < sizeof(good) / sizeof(*good); i++) {
		struct address peer;

		assert_int_equal(qplink_resolve_start(context, good[i].text, NULL, &conn), 0);
		peer = daemon_expect(IPC_RESOLVE).resolve.peers[0];
		assert_int_equal(peer.kind, good[i].kind);
		assert_int_equal(peer.port, good[i].port);
	}
}

static void the_descriptor_is_readable_exactly_while_events_wait(void **state)
{
	struct qplink_conn *conn;
	const uint64_t handle = ready_conn(&conn);

	assert_false(is_readable(0));
	daemon_end(handle, QPLINK_REASON_PEER_CLOSED, "");
	assert_true(is_readable(PATIENCE_MS));
	assert_int_equal(fake.moves[IBV_QPS_ERR], 1);
	qplink_conn_close(conn);
	assert_false(is_readable(0));
	expect_no_event();
}

static void requests_that_nobody_takes_are_not_left_behind(void **state)
{
	struct qplink_listener *listener;
	const uint64_t handle = listening(&listener);

	daemon_send(stage_request(handle, 1));
	daemon_end(IPC_HANDLE_DAEMON | 1, QPLINK_REASON_CANCELLED, "");
	daemon_sync();
	expect_no_event();

	daemon_send(stage_request(handle, 2));
	daemon_sync();
	qplink_listener_close(listener);
	daemon_send(stage_request(handle, 3));
	assert_int_equal(daemon_expect(IPC_CLOSE).handle, handle);
	assert_int_equal(daemon_expect(IPC_CLOSE).handle, IPC_HANDLE_DAEMON | 2);
	assert_int_equal(daemon_expect(IPC_CLOSE).handle, IPC_HANDLE_DAEMON | 3);
	expect_no_event();
}

static void a_restart_keeps_what_is_ready_and_fails_what_is_not(void **state)
{
	struct qplink_conn *accepted, *in_flight, *later = resolved_conn(QPLINK_DRIVE_CLIENT);
	struct qplink_listener *listener;
	const uint64_t service = listening(&listener);
	struct ipc_msg claim;

	daemon_send(stage_request(service, 1));
	accepted = expect_event(QPLINK_EVENT_REQUEST).conn;
	assert_int_equal(qplink_create_qp(accepted, NULL), 0);
	assert_int_equal(qplink_accept_start(accepted, NULL), 0);
	fake.daemon_has_moved = true;
	daemon_send(stage_result(IPC_READY, daemon_expect(IPC_ACCEPT).handle));
	expect_event(QPLINK_EVENT_READY);
	connecting_conn(QPLINK_DRIVE_DAEMON, &in_flight);

	daemon_die();
	assert_int_equal(expect_event(QPLINK_EVENT_FAILED).reason, QPLINK_REASON_DAEMON_RESTARTED);
	assert_int_equal(qplink_create_qp(later, NULL), 0);
	assert_int_equal(qplink_connect_start(later, "demo", NULL), 0);

	daemon_return();
	daemon_expect(IPC_CONNECT);
	assert_string_equal(daemon_expect(IPC_LISTEN).listen.service, "4000");
	claim = daemon_expect(IPC_CLAIM);
	assert_memory_equal(claim.data.data, "record", 6);
	daemon_expect(IPC_REGISTERED);
	assert_int_equal(qplink_qp(accepted)->state, IBV_QPS_RTS);

	/* The new daemon counts its requests from the start again. */
	daemon_send(stage_request(service, 1));
	assert_ptr_not_equal(expect_event(QPLINK_EVENT_REQUEST).conn, accepted);
	daemon_end(claim.handle, QPLINK_REASON_PEER_CLOSED, "");
	assert_ptr_equal(expect_event(QPLINK_EVENT_DISCONNECTED).conn, accepted);
}

static void calls_wait_for_a_daemon_until_their_deadline(void **state)
{
	const struct qplink_resolve_options options = { sizeof(options), .timeout_ms = 20 };
	struct qplink_conn *conn;

	connecting_conn(QPLINK_DRIVE_CLIENT, &conn);
	daemon_die();
	expect_event(QPLINK_EVENT_FAILED);
	assert_int_equal(qplink_resolve(context, "::1", &options, &conn), -ENOTCONN);
	assert_null(conn);
	expect_no_event();
}

static void a_removed_device_is_closed_after_its_last_connection(void **state)
{
	struct qplink_conn *conn;

	ready_conn(&conn);
	daemon_send((struct ipc_msg){ .op = IPC_DEVICE, .device = { DEVICE, IPC_DEVICE_REMOVED } });
	assert_int_equal(expect_event(QPLINK_EVENT_DISCONNECTED).reason,
			 QPLINK_REASON_DEVICE_REMOVED);
	assert_string_equal(expect_event(QPLINK_EVENT_DEVICE_REMOVED).device, DEVICE);
	assert_int_equal(fake.contexts, 1);
	qplink_conn_close(conn);
	assert_int_equal(fake.contexts, 0);
}

static void rows_come_before_the_failure_that_follows_them(void **state)
{
	struct ipc_field sent[] = { { "name", IPC_FIELD_TEXT, .text = DEVICE },
				    { "mtu", IPC_FIELD_NUMBER, 1024 } };
	uint8_t buffer[IPC_ROW_MAX];
	struct wire row = wire_writer(buffer, sizeof(buffer));
	const struct qplink_field *fields;
	struct qplink_query *query;
	size_t count;

	ipc_field(&row, &sent[0]);
	ipc_field(&row, &sent[1]);
	assert_int_equal(qplink_query(context, "watch", NULL, NULL, &query), 0);
	assert_int_equal(qplink_query_next(query, &fields, &count, 0), -EAGAIN);
	daemon_send(
		(struct ipc_msg){ IPC_ROW, daemon_expect(IPC_QUERY).handle, { buffer, row.at } });
	daemon_die();
	assert_ptr_equal(expect_event(QPLINK_EVENT_QUERY).query, query);
	assert_int_equal(qplink_query_next(query, &fields, &count, PATIENCE_MS), 0);
	assert_int_equal(count, 2);
	assert_string_equal(fields[0].text, DEVICE);
	assert_string_equal(fields[1].key, "mtu");
	assert_int_equal(fields[1].number, 1024);
	assert_int_equal(qplink_query_next(query, &fields, &count, PATIENCE_MS), -ECONNABORTED);
}

static void send_watched(uint64_t handle, const char *event, uint64_t count)
{
	struct ipc_field fields[] = { { "event", IPC_FIELD_TEXT },
				      { "count", IPC_FIELD_NUMBER, count },
				      { "message", IPC_FIELD_TEXT } };
	uint8_t buffer[IPC_ROW_MAX];
	struct wire row = wire_writer(buffer, sizeof(buffer));

	snprintf(fields[0].text, sizeof(fields[0].text), "%s", event);
	memset(fields[2].text, 'x', QPLINK_MESSAGE_MAX);
	for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++)
		ipc_field(&row, &fields[i]);
	daemon_send((struct ipc_msg){ IPC_ROW, handle, { buffer, row.at } });
}

static void an_unread_watch_is_bounded_and_counts_what_it_missed(void **state)
{
	enum { SENT = 10000, MISSED_BY_DAEMON = 7 };
	const struct qplink_field *fields;
	struct qplink_query *query;
	uint64_t handle, kept = 0;
	size_t count;

	assert_int_equal(qplink_query(context, "watch", NULL, NULL, &query), 0);
	handle = daemon_expect(IPC_QUERY).handle;
	for (uint64_t i = 0; i < SENT; i++)
		send_watched(handle, "failed", i);
	send_watched(handle, "missed", MISSED_BY_DAEMON);
	daemon_sync();

	for (;; kept++) {
		assert_int_equal(qplink_query_next(query, &fields, &count, 0), 0);
		if (!strcmp(fields[0].text, "missed"))
			break;
		assert_int_equal(fields[1].number, kept);
	}
	assert_in_range(kept * QPLINK_MESSAGE_MAX, 1 << 20, 4 << 20);
	assert_string_equal(fields[1].key, "count");
	assert_int_equal(fields[1].number, SENT - kept + MISSED_BY_DAEMON);

	send_watched(handle, "failed", SENT);
	assert_int_equal(qplink_query_next(query, &fields, &count, PATIENCE_MS), 0);
	assert_int_equal(fields[1].number, SENT);
}

static int wait_for_the_end(void *conn)
{
	return qplink_wait_end(conn, QPLINK_FOREVER);
}

static void an_interrupt_ends_one_wait(void **state)
{
	struct qplink_conn *conn;
	struct call call;

	ready_conn(&conn);
	call_start(&call, wait_for_the_end, conn);
	daemon_sync();
	qplink_interrupt(context);
	assert_int_equal(call_finish(&call), -EINTR);
	assert_int_equal(qplink_wait_end(conn, 1), -EAGAIN);
	assert_int_equal(qplink_last_reason(), QPLINK_REASON_NONE);
	qplink_interrupt(context);
	assert_int_equal(qplink_wait_end(conn, QPLINK_FOREVER), -EINTR);
	assert_int_equal(qplink_last_reason(), QPLINK_REASON_NONE);
}

static void the_header_has_the_librarys_version(void **state)
{
	char version[32];

	snprintf(version, sizeof(version), "%d.%d.%d", QPLINK_VERSION_MAJOR, QPLINK_VERSION_MINOR,
		 QPLINK_VERSION_PATCH);
	assert_string_equal(qplink_version(), version);
}

static void a_forked_child_cannot_harm_its_parent(void **state)
{
	struct qplink_conn *conn;
	int status;
	pid_t child;

	ready_conn(&conn);
	child = fork();
	if (!child) {
		const bool refused = qplink_disconnect(conn) && qplink_conn_close(conn);

		qplink_close(context);
		_exit(!refused || fake.qps != 1 || fake.moves[IBV_QPS_ERR]);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	daemon_sync();
	assert_int_equal(info_of(conn).state, QPLINK_STATE_READY);
}

static int connect_and_close(void *arg)
{
	struct qplink_conn *conn = arg;
	int error = qplink_create_qp(conn, NULL);

	error = error ?: qplink_connect(conn, "demo", NULL);
	return error ?: qplink_wait_end(conn, PATIENCE_MS) ?: qplink_conn_close(conn);
}

static void many_blocked_threads_each_get_their_answer(void **state)
{
	enum { THREADS = 16 };
	struct qplink_conn *conns[THREADS];
	struct call calls[THREADS];
	uint64_t handles[THREADS];

	for (int i = 0; i < THREADS; i++)
		conns[i] = resolved_conn(QPLINK_DRIVE_CLIENT);
	for (int i = 0; i < THREADS; i++)
		call_start(&calls[i], connect_and_close, conns[i]);
	for (int i = 0; i < THREADS; i++)
		handles[i] = daemon_expect(IPC_CONNECT).handle;
	for (int i = 0; i < THREADS; i++)
		daemon_send(stage_result(IPC_MOVE, handles[i]));
	for (int i = 0; i < THREADS; i++)
		daemon_send(stage_result(IPC_READY, daemon_expect(IPC_MOVED).handle));
	for (int i = 0; i < THREADS; i++)
		daemon_end(handles[i], QPLINK_REASON_PEER_CLOSED, "");
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(call_finish(&calls[i]), 0);
	expect_no_event();
}

static void closing_the_context_ends_everything_in_order(void **state)
{
	struct qplink_conn *conn;
	const uint64_t handle = ready_conn(&conn);

	qplink_close(context);
	context = NULL;
	assert_int_equal(daemon_expect(IPC_CLOSE).handle, handle);
	daemon_expect(IPC_BYE);
}

/* A thread that has been joined may still be listed for a moment, marked as exiting. */
static int count_live_threads(void)
{
	enum { FIELDS_BEFORE_FLAGS = 7, EXITING = 4 };
	glob_t threads;
	int count = 0;

	assert_int_equal(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		FILE *file = fopen(threads.gl_pathv[i], "r");
		char line[512], *field = file ? fgets(line, sizeof(line), file) : NULL;

		field = field ? strrchr(line, ')') : NULL;
		for (int skipped = 0; field && skipped < FIELDS_BEFORE_FLAGS; skipped++)
			field = strchr(field + 1, ' ');
		count += field && !(strtoul(field, NULL, 10) & EXITING);
		if (file)
			fclose(file);
	}
	globfree(&threads);
	return count;
}

/* So a plug-in that uses the library may be unloaded next. */
static void closing_under_load_leaves_no_thread(void **state)
{
	enum { COUNT = 200 };
	struct qplink_conn *conn, *conns[COUNT];

	daemon_send(stage_result(IPC_MOVE, connecting_conn(QPLINK_DRIVE_CLIENT, &conn)));
	daemon_expect(IPC_MOVED);
	for (int i = 0; i < COUNT; i++)
		conns[i] = resolved_conn(QPLINK_DRIVE_CLIENT);
	for (int i = 0; i < COUNT; i++)
		assert_int_equal(qplink_create_qp_start(conns[i], NULL), 0);
	assert_true(count_live_threads() > 2);
	qplink_close(context);
	context = NULL;
	assert_int_equal(count_live_threads(), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STAGED(opening_fails_at_once_without_a_daemon),
		STAGED(options_of_a_later_release_work_unless_they_are_used),
		STAGED(a_size_that_was_never_set_is_refused),
		STAGED(hosts_are_parsed_or_refused),
		STAGED(the_descriptor_is_readable_exactly_while_events_wait),
		STAGED(requests_that_nobody_takes_are_not_left_behind),
		STAGED(a_restart_keeps_what_is_ready_and_fails_what_is_not),
		STAGED(calls_wait_for_a_daemon_until_their_deadline),
		STAGED(a_removed_device_is_closed_after_its_last_connection),
		STAGED(rows_come_before_the_failure_that_follows_them),
		STAGED(an_unread_watch_is_bounded_and_counts_what_it_missed),
		STAGED(an_interrupt_ends_one_wait),
		cmocka_unit_test(the_header_has_the_librarys_version),
		STAGED(a_forked_child_cannot_harm_its_parent),
		STAGED(many_blocked_threads_each_get_their_answer),
		STAGED(closing_the_context_ends_everything_in_order),
		STAGED(closing_under_load_leaves_no_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
