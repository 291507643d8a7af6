/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection as a command names it: by its QP's number, and perhaps its device. */
#ifndef DAEMON_REPORT_SELECTION_H
#define DAEMON_REPORT_SELECTION_H

#include "daemon/report/report.h"

struct selection {
	uint32_t qpn;
	char device[QPLINK_DEVICE_MAX + 1]; /* empty: any */
};

int selection_read(struct selection *selection, const struct row *row,
		   const struct ipc_query *query, struct fault *fault);

/*
 * Looks among those that the client may see. Returns NULL, with a fault, if none or two devices'
 * fit.
 */
struct endpoint *selection_find(const struct selection *selection, const struct row *row,
				struct fault *fault);

#endif
