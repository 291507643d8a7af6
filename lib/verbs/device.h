/* SPDX-License-Identifier: BSD-2-Clause */
/* Verbs contexts, the library's and the application's, and their loan to the daemon. */
#ifndef LIB_VERBS_DEVICE_H
#define LIB_VERBS_DEVICE_H

#include "lib/context.h"

struct device {
	struct qplink_context *context;
	struct ibv_context *verbs;
	struct ibv_pd *pd; /* NULL if the verbs context is the application's */
	bool removed;
	unsigned int refs;
	uint64_t loan;	       /* the handle under which the daemon has its descriptor, or 0 */
	unsigned int attempts; /* handshakes that use the loan */
	int64_t idle_since;
	struct device *prev, *next;
};

/* Each returns a reference, or NULL with the last error set. */
struct device *device_open(struct qplink_context *context, const char *name);
struct device *device_of(struct qplink_context *context, struct ibv_context *verbs);
void device_put(struct device *device);

/* Lends the descriptor for one handshake, and returns its handle; 0 if that cannot be done. */
uint64_t device_lend(struct device *device);
void device_end_attempt(struct device *device);

/* Takes the loan back, so that the next handshake makes a new one. Those under way go on. */
void device_end_loan(struct device *device);

/* Whether the daemon may be inside a call on any QP. */
bool devices_in_use(const struct qplink_context *context);

/* Takes back idle loans, and closes removed devices that nothing uses. */
void devices_tidy(struct qplink_context *context);
void devices_forget_loans(struct qplink_context *context);

/* Acts on a device's change, and tells the application. */
void devices_report(struct qplink_context *context, const struct ipc_device *news);

/* Reports the devices that were removed while no daemon was there to say so. */
void devices_check(struct qplink_context *context);
void devices_free(struct qplink_context *context);

#endif
