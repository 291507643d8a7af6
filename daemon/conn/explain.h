/* SPDX-License-Identifier: BSD-2-Clause */
/* The sentence for a connection's end: what, with whom, on which device, at which stage, why. */
#ifndef DAEMON_CONN_EXPLAIN_H
#define DAEMON_CONN_EXPLAIN_H

#include "daemon/conn/endpoint.h"

void explain_ending(const struct endpoint *endpoint, const struct ending *ending,
		    struct fault *fault);

/* For a connect that was refused before anything was sent. */
void explain_refusal(const struct ipc_start *start, const struct fault *cause, struct fault *fault);

/* Whether an application meant it to end. */
bool ending_is_routine(const struct ending *ending);

#endif
