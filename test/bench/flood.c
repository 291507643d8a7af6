// SPDX-License-Identifier: BSD-2-Clause
/*
 * Keeps many calls in flight until it is ended, or answers them. It makes no QPs, so all that it
 * costs the hosts is the work of the daemons and the library.
 *
 *   bench-flood tcp|ud COUNT HOST SERVICE    each call that ends is replaced by a new one
 *   bench-flood accept|ignore SERVICE
 */
#include <qplink.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "test/bench/rig.h"

#define TIMEOUT_MS 300000
#define NO_SUCH_QPN 0xfffff0

static struct qplink_context *context;
static struct qplink_resolve_options path = { .size = sizeof(path), .timeout_ms = TIMEOUT_MS };
static const struct qplink_conn_options terms = { .size = sizeof(terms), .timeout_ms = TIMEOUT_MS };

static void check(int error)
{
	if (error)
		errx(1, "%s", qplink_last_message());
}

static struct qplink_event next_event(void)
{
	struct qplink_event event = { .size = sizeof(event) };

	check(qplink_get_event(context, &event, -1));
	if (event.type == QPLINK_EVENT_MOVE)
		qplink_confirm_start(event.conn);
	return event;
}

static void say(const char *name)
{
	printf("{\"event\":\"%s\"}\n", name);
	fflush(stdout);
}

static void answer(const char *service, bool accepts)
{
	struct qplink_listener *listener;

	check(qplink_listen(context, service, NULL, &listener));
	say("listening");
	for (;;) {
		const struct qplink_event event = next_event();

		if (event.type == QPLINK_EVENT_REQUEST && accepts) {
			qplink_set_manual(event.conn, IBV_QPT_RC, NO_SUCH_QPN);
			qplink_accept_start(event.conn, NULL);
		} else if (event.type == QPLINK_EVENT_FAILED ||
			   event.type == QPLINK_EVENT_DISCONNECTED) {
			qplink_conn_close(event.conn);
		}
	}
}

static void call(int count, const char *host, const char *service)
{
	struct qplink_conn *conn;

	for (int i = 0; i < count; i++)
		check(qplink_resolve_start(context, host, &path, &conn));
	for (uint64_t calls = 0;;) {
		const struct qplink_event event = next_event();

		if (event.type == QPLINK_EVENT_RESOLVED) {
			check(qplink_set_manual(event.conn, IBV_QPT_RC, NO_SUCH_QPN));
			check(qplink_connect_start(event.conn, service, &terms));
			if (++calls == (uint64_t)count)
				say("flooding");
		} else if (event.type == QPLINK_EVENT_READY || event.type == QPLINK_EVENT_FAILED) {
			qplink_conn_close(event.conn);
			check(qplink_resolve_start(context, host, &path, &conn));
		}
	}
}

int main(int argc, char **argv)
{
	if (argc != 3 && argc != 5)
		errx(2, "usage: bench-flood tcp|ud COUNT HOST SERVICE, or accept|ignore SERVICE");
	check(qplink_open(NULL, &context));
	path.transport = strcmp(argv[1], "ud") ? QPLINK_TRANSPORT_TCP : QPLINK_TRANSPORT_UD;
	if (argc == 3)
		answer(argv[2], !strcmp(argv[1], "accept"));
	else
		call(count_argument(argv[2]), argv[3], argv[4]);
}
