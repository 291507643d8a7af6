/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor: checks this host, then a peer's daemon, then the data path to it. */
#ifndef DAEMON_REPORT_DOCTOR_DOCTOR_H
#define DAEMON_REPORT_DOCTOR_DOCTOR_H

#include "daemon/report/row.h"

tell_fn tell_doctor;

/* Ends the client's checkup with this handle; with NULL, all of them. */
void doctor_close(struct client *client, const uint64_t *handle);

/* The engine's calls. The first is for a connection that has no user. */
void doctor_visit_ended(struct conn *conn, const struct ending *ending);
void doctor_probed(struct peer_link *link, const struct msg *msg);

#endif
