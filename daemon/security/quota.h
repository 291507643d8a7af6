/* SPDX-License-Identifier: BSD-2-Clause */
/* Limits on what a local user may hold. They count by uid, so more sockets do not raise them. */
#ifndef DAEMON_SECURITY_QUOTA_H
#define DAEMON_SECURITY_QUOTA_H

#include "daemon/config/settings.h"
#include "proto/base/fault.h"

enum quota {
	QUOTA_CLIENTS,
	QUOTA_LISTENERS,
	QUOTA_PENDING,
	QUOTA_CONNECTIONS, /* pending ones too, so that a handshake never fails at its very end */
	QUOTA_DESCRIPTORS,
	QUOTA_NEW_PEERS, /* hosts that the user has called, and that have not answered yet */
	QUOTA_OUTPUT,	 /* in bytes */
	QUOTA_KINDS,
};

/* Set @settings and zero the rest. */
struct quotas {
	const struct settings *settings;
	struct user *users; /* by uid */
};

/* Asserts that every charge has been refunded. */
void quotas_destroy(struct quotas *quotas);

/* Fails, naming the setting, if the user may have no more. */
int quota_charge_many(struct quotas *quotas, uint32_t uid, enum quota quota, size_t amount,
		      struct fault *fault);
void quota_refund_many(struct quotas *quotas, uint32_t uid, enum quota quota, size_t amount);

static inline int quota_charge(struct quotas *quotas, uint32_t uid, enum quota quota,
			       struct fault *fault)
{
	return quota_charge_many(quotas, uid, quota, 1, fault);
}

static inline void quota_refund(struct quotas *quotas, uint32_t uid, enum quota quota)
{
	quota_refund_many(quotas, uid, quota, 1);
}

#endif
