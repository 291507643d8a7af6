/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection as a command names it: by its QP's number, and perhaps its device and peer. */
#ifndef DAEMON_REPORT_SELECTION_H
#define DAEMON_REPORT_SELECTION_H

#include "daemon/report/report.h"

struct selection {
	uint32_t qpn;
	char device[QPLINK_DEVICE_MAX + 1]; /* empty: any */
	struct ipc_resolve peer;	    /* its addresses; with none, any */
};

int selection_read(struct selection *selection, const struct row *row,
		   const struct ipc_query *query, struct fault *fault);

/*
 * Looks among those that the client may see. Returns NULL, with a fault, if none fits, or those of
 * two devices or two peers do.
 */
struct endpoint *selection_find(const struct selection *selection, const struct row *row,
				struct fault *fault);

#endif
