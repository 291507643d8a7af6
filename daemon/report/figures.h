/* SPDX-License-Identifier: BSD-2-Clause */
/* The numbers that both `status` and `metrics` show. */
#ifndef DAEMON_REPORT_FIGURES_H
#define DAEMON_REPORT_FIGURES_H

#include "daemon/report/row.h"

struct figure {
	const char *key;
	enum { GAUGE, COUNTER } kind;
	uint64_t value;
	const char *help;
};

/* Calls @use for each figure, with its value now. */
void figures_each(struct row *row, void (*use)(struct row *row, const struct figure *figure));

#endif
