/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Decides which peers the daemon talks to, and counts those that it refuses.
 *
 * struct security holds the cluster keys (keyring.h) and OpenSSL's contexts for TCP channels
 * (tls.h) and for datagram tags (tags.h). struct quotas (quota.h) limits the local users. The
 * daemon owns one of each. The transports own the per-peer objects: a struct tls for each channel,
 * and a struct sessions and a struct rate for each peer. Everything runs on the loop's thread.
 */
#ifndef DAEMON_SECURITY_SECURITY_H
#define DAEMON_SECURITY_SECURITY_H

#include "daemon/config/settings.h"
#include "daemon/security/tags.h"

/* The events that `qplink status` counts. A refused greeting counts on both hosts. */
enum incident {
	INCIDENT_WRONG_KEY,
	INCIDENT_NO_KEY_HERE,
	INCIDENT_NO_KEY_THERE,
	INCIDENT_ADDRESS,
	INCIDENT_FABRIC_ADDRESS,
	INCIDENT_REQUEST_RATE,
	INCIDENT_CONTROL_DROPPED,
	INCIDENT_RECORD_ALTERED,
	INCIDENT_DATAGRAM_ALTERED,
	INCIDENT_DATAGRAM_REPLAYED,
	INCIDENT_DATAGRAM_UNTAGGED,
	INCIDENT_DATAGRAM_UNKNOWN_SESSION,
	INCIDENTS,
};

/* Set the first two fields and zero the rest. */
struct security {
	const struct settings *settings;
	/* Reports that a peer was refused, or has refused us. @service and @peer may be NULL. */
	void (*refused)(struct security *security, const char *service, const struct address *peer,
			const struct fault *fault);

	struct keyring keyring;
	uint64_t counters[INCIDENTS];

	/* These are NULL until a key is first loaded. */
	struct tls_context *tls;
	struct tagger *tagger;
};

/* Replaces the keys with those in a file; with none, if @path is empty. On failure they stay. */
int security_load_keys(struct security *security, const char *path, struct fault *fault);
void security_destroy(struct security *security);

static inline bool security_has_key(const struct security *security)
{
	return security->keyring.keys[0].id != 0;
}

/* Returns why the settings forbid talking to a peer at this address, or 0 if they allow it. */
enum refusal_kind security_check_peer(const struct security *security, const struct address *peer);

/*
 * Counts and reports that we refuse @peer, explains it in @fault, and returns the fault's errno.
 * @offer holds the ids of the peer's keys for REFUSAL_WRONG_KEY, and may be NULL otherwise.
 */
int security_refuse(struct security *security, const struct address *peer, enum refusal_kind kind,
		    const struct key_ids *offer, struct fault *fault);

/* The same for a refusal that @peer has sent us. */
void security_refused_by(struct security *security, const struct address *peer,
			 const struct refusal_frame *refusal, struct fault *fault);

#endif
