/* SPDX-License-Identifier: BSD-2-Clause */
/* Quotas. They are charged to the uid, so that opening more sockets buys nothing. */
#ifndef DAEMON_SECURITY_QUOTA_H
#define DAEMON_SECURITY_QUOTA_H

#include "daemon/daemon.h"

enum quota {
	QUOTA_CLIENTS,
	QUOTA_LISTENERS,
	QUOTA_PENDING,
	QUOTA_CONNECTIONS, /* pending ones too, so that a handshake never fails at its very end */
	QUOTA_DESCRIPTORS,
	QUOTA_NEW_PEERS,
	QUOTA_OUTPUT, /* in bytes */
	QUOTA_KINDS,
};

/* Fails, naming the setting, if the user may have no more. */
int user_charge_many(struct daemon *daemon, uint32_t uid, enum quota quota, size_t amount,
		     struct fault *fault);
void user_refund_many(struct daemon *daemon, uint32_t uid, enum quota quota, size_t amount);

static inline int user_charge(struct daemon *daemon, uint32_t uid, enum quota quota,
			      struct fault *fault)
{
	return user_charge_many(daemon, uid, quota, 1, fault);
}

static inline void user_refund(struct daemon *daemon, uint32_t uid, enum quota quota)
{
	user_refund_many(daemon, uid, quota, 1);
}

#endif
