/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A fault is a reason code with the sentence that explains it. The caller provides the struct, and
 * a function that fails fills it in.
 */
#ifndef PROTO_BASE_FAULT_H
#define PROTO_BASE_FAULT_H

#include <errno.h>
#include <qplink/types.h>
#include <stdbool.h>
#include <stddef.h>

#include "proto/text/printable.h"

#define REASON_COUNT (QPLINK_REASON_ADMIN_CLOSED + 1)

struct fault {
	enum qplink_reason reason;
	char text[QPLINK_MESSAGE_MAX + 1];
};

/* Fills in the fault, and returns its negative errno so that a caller can return that. */
int fault_set(struct fault *fault, enum qplink_reason reason, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* The same for the commonest fault in the daemon. */
static inline int fault_no_memory(struct fault *fault)
{
	fault_set(fault, QPLINK_REASON_NO_RESOURCES, "qplinkd is out of memory");
	return -ENOMEM;
}

/* The stable name, such as "no_service"; "unknown" for a later release's reason. */
const char *reason_name(enum qplink_reason reason);

/* The positive errno that stands for the reason. */
int reason_errno(enum qplink_reason reason);

/* What happened and what to do about it, for when nothing more exact is known. */
const char *reason_advice(enum qplink_reason reason);

/*
 * What the other end reports when this end gives up for the given reason. The result is never one
 * that speaks of the reporting host itself, and applying this twice changes nothing more.
 */
enum qplink_reason reason_for_peer(enum qplink_reason reason);

/* Whether a request that failed so was never accepted, and may succeed if it is made again. */
bool reason_is_worth_waiting_out(enum qplink_reason reason);

const char *transport_name(enum qplink_transport transport);
const char *drive_name(enum qplink_drive drive);
const char *path_state_name(enum qplink_path_state state);

#endif
