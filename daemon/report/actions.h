/* SPDX-License-Identifier: BSD-2-Clause */
/* The topics that change something: end a connection, and drain the host or resume. */
#ifndef DAEMON_REPORT_ACTIONS_H
#define DAEMON_REPORT_ACTIONS_H

#include "daemon/report/row.h"

topic_fn answer_end, answer_drain, answer_resume;

#endif
