/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A loan is the daemon's copy of one verbs context's descriptor, with which it moves QPs. The loan
 * is recalled soon after its last handshake, so that the daemon holds it no longer than it must.
 *
 * The context owns the loans, and each connection holds a reference. All calls need the lock.
 */
#ifndef LIB_CONN_LOAN_H
#define LIB_CONN_LOAN_H

#include "lib/verbs/device.h"

struct loan {
	struct verbs_device *device;
	uint64_t id;		 /* by which the daemon knows it, or 0 if it is not lent */
	unsigned int refs;	 /* connections whose QP has been, or is, with the daemon */
	unsigned int handshakes; /* those of them whose QP the daemon may still be modifying */
	struct loop_timer idle;
	struct loan *prev, *next;
};

/* Lends the descriptor for one handshake. Returns a reference, or NULL if it cannot be lent. */
struct loan *loan_begin_handshake(struct verbs_device *device);
void loan_end_handshake(struct loan *loan);

/* Accepts NULL. */
void loan_put(struct loan *loan);

/* Takes the descriptor back, so that the next handshake lends it anew. Those under way go on. */
void loan_recall(struct loan *loan);

/* The daemon has gone, and its descriptors with it. */
void loans_forget(struct qplink_context *context);

/* Whether the daemon may be modifying any QP. */
bool loans_are_in_use(const struct qplink_context *context);

#endif
