/* SPDX-License-Identifier: BSD-2-Clause */
/* The daemon's keys, whom it talks to, and the record of whom it has turned away. */
#ifndef DAEMON_SECURITY_SECURITY_H
#define DAEMON_SECURITY_SECURITY_H

#include "daemon/daemon.h"
#include "daemon/security/tags.h"

/* A greeting that is refused counts on both hosts. */
enum incident {
	INCIDENT_WRONG_KEY,
	INCIDENT_NO_KEY_HERE,
	INCIDENT_NO_KEY_THERE,
	INCIDENT_ADDRESS,
	INCIDENT_FABRIC_ADDRESS,
	INCIDENT_REQUEST_RATE,
	INCIDENT_RECORD_ALTERED,
	INCIDENT_DATAGRAM_ALTERED,
	INCIDENT_DATAGRAM_REPLAYED,
	INCIDENT_DATAGRAM_UNTAGGED,
	INCIDENT_DATAGRAM_UNKNOWN_SESSION,
	INCIDENTS,
};

struct security {
	struct keyring keyring;
	uint64_t counters[INCIDENTS];

	/* NULL until a key is first set. */
	struct tls_context *tls;
	struct tagger *tagger;
};

/* Reads the keys, at the start and on a reload. On false, which it logs, they stay as they were. */
bool security_configure(struct daemon *daemon, const struct settings *settings);
void security_stop(struct daemon *daemon);

static inline bool security_has_key(const struct daemon *daemon)
{
	return daemon->security->keyring.keys[0].id != 0;
}

/* Why the settings forbid talking to a peer at this address, or 0. */
enum refusal_kind security_objection(const struct daemon *daemon, const struct address *peer);

/* Counts and logs that we refuse @peer, and says why in @fault. @offer is for REFUSAL_WRONG_KEY. */
int security_refuse(struct daemon *daemon, const struct address *peer, enum refusal_kind kind,
		    const struct key_ids *offer, struct fault *fault);

/* The same for a refusal that @peer has sent us. */
void security_refused(struct daemon *daemon, const struct address *peer,
		      const struct refusal_frame *refusal, struct fault *fault);

#endif
