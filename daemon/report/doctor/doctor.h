/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor: checks this host, then a peer's daemon, then the data path to it. */
#ifndef DAEMON_REPORT_DOCTOR_DOCTOR_H
#define DAEMON_REPORT_DOCTOR_DOCTOR_H

#include "daemon/report/report.h"

topic_fn answer_doctor;

/* Ends the client's checkup with this handle; with NULL, all of them. */
void doctor_close(struct report *report, struct client *client, const uint64_t *handle);

/* Serves probe() of struct engine_ops: it answers a peer's PROBE, or takes the answer to ours. */
void doctor_probed(struct report *report, struct peer_link *link, const struct msg *msg);

#endif
