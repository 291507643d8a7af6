// SPDX-License-Identifier: BSD-2-Clause
/*
 * Makes each allocation fail in turn while a new context connects to its own listener. It needs
 * the heap-probe preload. Whoever runs it has ASan judge what is left.
 */
#include <dlfcn.h>
#include <errno.h>

#include "test/harness/programs/stress/stress.h"

#define PATIENCE_MS 20000

static const struct qplink_conn_options with_data = {
	.size = sizeof(with_data),
	.data = "hello",
	.data_size = 5,
};

static int step(const struct task *task, const struct qplink_event *event,
		const struct qplink_conn *caller)
{
	switch (event->type) {
	case QPLINK_EVENT_REQUEST:
	case QPLINK_EVENT_RESOLVED:
		return qplink_create_qp_start(event->conn, NULL);
	case QPLINK_EVENT_QP_CREATED:
		return event->conn == caller ?
			       qplink_connect_start(event->conn, task->service, &with_data) :
			       qplink_accept_start(event->conn, &with_data);
	case QPLINK_EVENT_FAILED:
	case QPLINK_EVENT_DISCONNECTED:
		require(event->reason != QPLINK_REASON_TIMED_OUT && event->message[0]);
		return -qplink_reason_errno(event->reason);
	default:
		return 0;
	}
}

static int handshake(const struct task *task, struct qplink_context *context)
{
	struct qplink_listener *listener;
	struct qplink_conn *caller;
	int error = qplink_listen(context, task->service, NULL, &listener);

	error = error ?: qplink_resolve_start(context, task->host, &task->path, &caller);
	for (int ready = 0; !error && ready < 2;) {
		struct qplink_event event = { .size = sizeof(event) };

		require(!qplink_get_event(context, &event, PATIENCE_MS));
		ready += event.type == QPLINK_EVENT_READY;
		error = step(task, &event, caller);
	}
	return error;
}

static int attempt(const struct task *task, uint32_t flags)
{
	const struct qplink_open_options options = { .size = sizeof(options), .flags = flags };
	struct qplink_context *context;
	const int error = qplink_open(&options, &context) ?: handshake(task, context);

	qplink_close(context);
	return error;
}

/* COUNT is the flags for qplink_open(). */
void run_starve(const struct task *task)
{
	bool (*fail_next)(long nth) = (bool (*)(long))dlsym(RTLD_DEFAULT, "heap_probe_fail");
	unsigned int failures = 0;
	long nth = 0;
	int error;

	require(fail_next && !attempt(task, task->count));
	do {
		fail_next(++nth);
		error = attempt(task, task->count);
		failures += error != 0;
	} while (fail_next(0));
	require(!error);
	say("done", ",\"allocations\":%ld,\"failures\":%u", nth - 1, failures);
}
