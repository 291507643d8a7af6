/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor: checks this host, then a peer's daemon, then the data path to it. */
#ifndef DAEMON_REPORT_DOCTOR_DOCTOR_H
#define DAEMON_REPORT_DOCTOR_DOCTOR_H

#include "daemon/report/report.h"

topic_fn answer_doctor;

/* With a host it tries every rail to that host. Without, it lists the paths that are known. */
topic_fn answer_paths;

/* Serves probe() of struct engine_ops: it takes the answer to a PROBE of ours. */
void doctor_probed(struct report *report, struct peer_link *link, const struct msg *msg);

#endif
