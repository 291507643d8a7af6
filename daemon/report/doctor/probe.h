/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Trying one path with datagrams of every size up to the MTU. Each size is sent twice: for a
 * receipt, which shows the way there, and for an echo, which shows the way back.
 */
#ifndef DAEMON_REPORT_DOCTOR_PROBE_H
#define DAEMON_REPORT_DOCTOR_PROBE_H

#include "daemon/report/row.h"
#include "daemon/transport/native/native.h"

struct size_trial {
	uint64_t token;
	struct ud_route route;
	unsigned int rounds_left;
	uint32_t mtu;	/* the smaller of the two ports'; 0 until the peer has answered */
	uint32_t there; /* the largest size that has arrived */
	uint32_t back;	/* the largest size that has come back too */
};

/* In each of these, @port is the local one of the trial's route. */

/* Sends the sizes that are still in doubt: only the smallest, until that has come back. */
void probe_send(const struct size_trial *trial, const struct port *port, struct peer *peer);
void probe_take_answer(struct size_trial *trial, const struct port *port, const struct msg *msg);
void probe_send_findings(struct row *row, const struct size_trial *trial, const struct port *port,
			 const struct peer *peer);

static inline bool probe_passed(const struct size_trial *trial)
{
	return trial->mtu && trial->back >= trial->mtu;
}

#endif
