/* SPDX-License-Identifier: BSD-2-Clause */
/* The fields that several topics have in common. */
#ifndef DAEMON_REPORT_DESCRIBE_H
#define DAEMON_REPORT_DESCRIBE_H

#include "daemon/conn/endpoint.h"
#include "daemon/report/row.h"

void describe_holder(struct row *row, const struct client *client, const char *service);

/* Leaves out what the handshake has not settled yet. */
void describe_connection(struct row *row, const struct endpoint *endpoint);

static inline uint64_t age_ms(struct daemon *daemon, usec_t since)
{
	return (daemon_now(daemon) - since) / MILLISECOND;
}

#endif
