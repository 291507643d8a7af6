/* SPDX-License-Identifier: BSD-2-Clause */
/* dtest-partner: an application of libqplink that stands opposite uDAPL's dtest or dtestcm. */
#ifndef TEST_VM_PROGRAMS_UDAPL_PARTNER_H
#define TEST_VM_PROGRAMS_UDAPL_PARTNER_H

#include <err.h>
#include <qplink.h>
#include <stdbool.h>

#define QUALIFIER "45248"
#define TIMEOUT_MS 60000

struct partner {
	struct qplink_context *context;
	struct qplink_listener *listener; /* NULL in a client */
	enum qplink_transport transport;
	char server[QPLINK_ADDRESS_MAX + 1];
	unsigned int size;  /* dtest's -b */
	unsigned int count; /* dtest's -B, or dtestcm's -c */
};

static inline void check(int error)
{
	if (error)
		errx(1, "%s", qplink_last_message());
}

/* The side channel, on which a server tells its client where it is. */
void announce_server(const struct partner *partner);
void find_server(struct partner *partner, const char *host);

/* A client's next connection, resolved. */
struct qplink_conn *resolve_server(const struct partner *partner);

/* With the private data that both programs expect of this side, and more depth than they have. */
struct qplink_conn_options handshake_options(const struct partner *partner);

/* Exits unless the peer's private data is what both programs send. */
void check_peer_data(const struct partner *partner, struct qplink_conn *conn);

void run_dtest(const struct partner *partner);
void run_dtestcm(const struct partner *partner);

#endif
