/* SPDX-License-Identifier: BSD-2-Clause */
/* The doctor's checks of this host, which send nothing. */
#ifndef DAEMON_REPORT_DOCTOR_DOCTOR_HOST_H
#define DAEMON_REPORT_DOCTOR_DOCTOR_HOST_H

#include "daemon/report/row.h"
#include "daemon/conn/resolve.h"

/* Tells its findings, and returns false after a failure. Without a peer, finds only the path. */
bool doctor_check_host(struct row *row, const struct ipc_resolve *host,
		       struct resolution *resolution);

#endif
