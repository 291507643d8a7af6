/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The doctor's rows: one for each check, up to the first failure. Only the rails go on after one.
 */
#ifndef DAEMON_REPORT_DOCTOR_FINDING_H
#define DAEMON_REPORT_DOCTOR_FINDING_H

#include "daemon/report/row.h"

void finding_ok(struct row *row, const char *check, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

void finding_warning(struct row *row, const char *check, const char *message, const char *remedy);

/* The remedy is what follows the fault's semicolon, else @remedy, else the reason's advice. */
void finding_failed(struct row *row, const char *check, const struct fault *fault,
		    const char *remedy);

#endif
