/* SPDX-License-Identifier: BSD-2-Clause */
/* The fields that several topics have in common. */
#ifndef DAEMON_REPORT_DESCRIBE_H
#define DAEMON_REPORT_DESCRIBE_H

#include "daemon/report/report.h"
#include "daemon/report/row.h"

/* Adds the process, its user and the service. */
void describe_holder(struct row *row, const struct client *client, const char *service);

/* Leaves out what the handshake has not settled yet. */
void describe_connection(struct row *row, const struct endpoint *endpoint);

static inline uint64_t age_ms(const struct report *report, usec_t since)
{
	return (report_now(report) - since) / MILLISECOND;
}

#endif
