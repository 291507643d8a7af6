// SPDX-License-Identifier: BSD-2-Clause
/*
 * The partner's command line, and what its two protocols share. With a HOST it is the client.
 * It reports in JSON lines, and exits with 1 as soon as anything is amiss.
 */
#include "test/harness/programs/udapl/partner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DATA_SIZE 48
#define DEPTH 16

/* A request carries 1, 2 ... 48, and a reply 2, 3 ... 49. */
static const uint8_t *private_data(bool from_server)
{
	static uint8_t counting[DATA_SIZE + 1];

	for (size_t i = 0; i < sizeof(counting); i++)
		counting[i] = (uint8_t)(i + 1);
	return counting + from_server;
}

struct qplink_conn_options handshake_options(const struct partner *partner)
{
	return (struct qplink_conn_options){
		.size = sizeof(struct qplink_conn_options),
		.data = private_data(partner->listener),
		.data_size = DATA_SIZE,
		.timeout_ms = TIMEOUT_MS,
		.rd_out = DEPTH,
	};
}

void check_peer_data(const struct partner *partner, struct qplink_conn *conn)
{
	struct qplink_info info = { .size = sizeof(info) };

	check(qplink_get_info(conn, &info));
	if (info.transport != partner->transport)
		errx(1, "a connection came over %s", qplink_transport_name(info.transport));
	if (info.data_size != DATA_SIZE ||
	    memcmp(info.data, private_data(!partner->listener), DATA_SIZE) != 0)
		errx(1, "the peer's %zu bytes of private data are wrong", info.data_size);
}

struct qplink_conn *resolve_server(const struct partner *partner)
{
	const struct qplink_resolve_options options = { .size = sizeof(options),
							.transport = partner->transport };
	struct qplink_conn *conn;

	check(qplink_resolve(partner->context, partner->server, &options, &conn));
	return conn;
}

int main(int argc, char **argv)
{
	const struct qplink_listen_options udapl = { .size = sizeof(udapl),
						     .flags = QPLINK_LISTEN_UDAPL };
	struct partner partner = { 0 };

	if (argc != 5 && argc != 6)
		errx(2, "usage: dtest-partner dtest|dtestcm scm|ucm SIZE COUNT [HOST]");
	setvbuf(stdout, NULL, _IOLBF, 0);
	partner.transport = strcmp(argv[2], "scm") ? QPLINK_TRANSPORT_UCM : QPLINK_TRANSPORT_SCM;
	partner.size = (unsigned int)strtoul(argv[3], NULL, 10);
	partner.count = (unsigned int)strtoul(argv[4], NULL, 10);
	check(qplink_open(NULL, &partner.context));
	if (argv[5]) {
		find_server(&partner, argv[5]);
	} else {
		check(qplink_listen(partner.context, QUALIFIER, &udapl, &partner.listener));
		announce_server(&partner);
	}
	(strcmp(argv[1], "dtest") ? run_dtestcm : run_dtest)(&partner);
	qplink_close(partner.context);
	return 0;
}
