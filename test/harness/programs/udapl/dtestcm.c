// SPDX-License-Identifier: BSD-2-Clause
/* dtestcm's protocol: many connections that carry nothing, all of which the client then ends. */
#include <stdio.h>
#include <stdlib.h>

#include "test/harness/programs/udapl/partner.h"

#define IN_FLIGHT 100

struct tally {
	const struct partner *partner;
	struct qplink_conn **conns;
	unsigned int started, ready, ended;
};

static void start(struct tally *tally, struct qplink_conn *conn)
{
	const struct qplink_qp_options qp = { .size = sizeof(qp),
					      .cap = { .max_send_wr = 1, .max_recv_wr = 1 } };
	const struct qplink_conn_options options = handshake_options(tally->partner);

	if (tally->started == tally->partner->count)
		errx(1, "a request too many has come");
	tally->conns[tally->started++] = conn;
	check(qplink_create_qp(conn, &qp));
	if (tally->partner->listener)
		check(qplink_accept_start(conn, &options));
	else
		check(qplink_connect_start(conn, QUALIFIER, &options));
}

static void take_event(struct tally *tally)
{
	struct qplink_event event = { .size = sizeof(event) };

	if (qplink_get_event(tally->partner->context, &event, TIMEOUT_MS))
		errx(1, "stuck with %u started, %u ready and %u ended", tally->started,
		     tally->ready, tally->ended);
	if (event.type == QPLINK_EVENT_REQUEST) {
		start(tally, event.conn);
	} else if (event.type == QPLINK_EVENT_READY) {
		check_peer_data(tally->partner, event.conn);
		tally->ready++;
	} else if (event.type == QPLINK_EVENT_DISCONNECTED &&
		   event.reason == (tally->partner->listener ? QPLINK_REASON_PEER_CLOSED :
							       QPLINK_REASON_CLOSED)) {
		tally->ended++;
	} else if (event.conn) {
		errx(1, "%s", event.message);
	}
}

void run_dtestcm(const struct partner *partner)
{
	struct tally tally = { partner, calloc(partner->count, sizeof(struct qplink_conn *)), 0, 0,
			       0 };
	const bool calling = !partner->listener;

	if (!tally.conns)
		err(1, "calloc");
	while (tally.ready < partner->count) {
		if (calling && tally.started < partner->count &&
		    tally.started - tally.ready < IN_FLIGHT)
			start(&tally, resolve_server(partner));
		else
			take_event(&tally);
	}
	/* dtestcm's server counts events of any type, so it must have seen every RTU first. */
	printf("{\"event\": \"connected\", \"count\": %u}\n", tally.ready);
	if (calling && getchar() == EOF)
		errx(1, "nobody has said when to disconnect");
	for (unsigned int i = 0; calling && i < tally.started; i++)
		check(qplink_disconnect(tally.conns[i]));
	while (tally.ended < partner->count)
		take_event(&tally);
	printf("{\"event\": \"done\", \"ended\": %u}\n", tally.ended);
	free(tally.conns);
}
