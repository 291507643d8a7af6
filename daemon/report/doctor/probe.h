/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Trying the data path to a peer with datagrams of every size up to the MTU. Each size is sent
 * twice: for a receipt, which shows the way there, and for an echo, which shows the way back.
 */
#ifndef DAEMON_REPORT_DOCTOR_PROBE_H
#define DAEMON_REPORT_DOCTOR_PROBE_H

#include "daemon/report/row.h"
#include "proto/engine/engine.h"

struct path_trial {
	uint64_t token;
	uint32_t mtu;	/* the smaller of the two ports'; 0 until the peer has answered */
	uint32_t there; /* the largest size that has arrived */
	uint32_t back;	/* the largest size that has come back too */
};

/* These take a peer whose datagram link is up. */

/* Sends the sizes that are still in doubt: only the smallest, until that has come back. */
void probe_send(const struct path_trial *trial, struct peer *peer);
void probe_answer(struct peer *peer, const struct probe *probe);
void probe_take_answer(struct path_trial *trial, struct peer *peer, const struct msg *msg);
void probe_send_findings(struct row *row, const struct path_trial *trial, struct peer *peer);

static inline bool probe_passed(const struct path_trial *trial)
{
	return trial->mtu && trial->back >= trial->mtu;
}

#endif
