// SPDX-License-Identifier: BSD-2-Clause
/* Loads the cluster keys, applies the admission settings, and explains and counts refusals. */
#include "daemon/security/security.h"

#include <string.h>

/* OpenSSL takes time and memory, so a security without a key never starts it. */
static int start_openssl(struct security *security, struct fault *fault)
{
	if (!security->tls)
		security->tls = tls_context_new(fault);
	if (security->tls && !security->tagger)
		security->tagger = tagger_new(fault);
	return security->tagger ? 0 : -reason_errno(fault->reason);
}

int security_load_keys(struct security *security, const char *path, struct fault *fault)
{
	struct keyring fresh;
	int error = keyring_load(&fresh, path, fault);
	const struct key_ids ids = keyring_ids(&fresh);

	if (!error && ids.ids[0])
		error = start_openssl(security, fault);
	if (!error && memcmp(&fresh, &security->keyring, sizeof(fresh)) != 0) {
		log_info("peers are now authenticated with %s", key_ids_text(&ids).text);
		security->keyring = fresh;
	}
	explicit_bzero(&fresh, sizeof(fresh));
	return error;
}

void security_destroy(struct security *security)
{
	tagger_free(security->tagger);
	tls_context_free(security->tls);
	explicit_bzero(security, sizeof(*security));
}

enum refusal_kind security_check_peer(const struct security *security, const struct address *peer)
{
	if (!settings_allow_peer(security->settings, peer))
		return REFUSAL_ADDRESS;
	if (address_is_fabric(peer) && security_has_key(security) &&
	    !security->settings->security.allow_fabric_addresses)
		return REFUSAL_FABRIC;
	return 0;
}

/* One of the two hosts in a refusal. */
struct party {
	const char *name;
	struct key_ids keys;
	bool is_us;
};

static enum incident lacks_key(const struct party *lacking, const struct party *keyed,
			       struct fault *fault)
{
	fault_set(fault, QPLINK_REASON_AUTH_FAILED,
		  "%s has no cluster key, but %s requires one; copy its key file to %s and set "
		  "security.key_file",
		  lacking->name, keyed->name, lacking->name);
	return lacking->is_us ? INCIDENT_NO_KEY_HERE : INCIDENT_NO_KEY_THERE;
}

static enum incident keys_differ(const struct party *refuser, const struct party *caller,
				 struct fault *fault)
{
	const bool damaged = caller->keys.ids[0] == refuser->keys.ids[0] ||
			     caller->keys.ids[0] == refuser->keys.ids[1];

	fault_set(fault, QPLINK_REASON_AUTH_FAILED,
		  "the cluster keys differ: %s has %s and %s has %s%s; give both the same key file "
		  "and reload them",
		  caller->name, key_ids_text(&caller->keys).text, refuser->name,
		  key_ids_text(&refuser->keys).text, damaged ? ", but with another secret" : "");
	return INCIDENT_WRONG_KEY;
}

/* Both hosts use the same sentence, each with "this host" in its own place. */
static enum incident explain(enum refusal_kind kind, const struct party *refuser,
			     const struct party *caller, struct fault *fault)
{
	switch (kind) {
	case REFUSAL_KEY_NEEDED:
		return lacks_key(caller, refuser, fault);
	case REFUSAL_NO_KEY:
		return lacks_key(refuser, caller, fault);
	case REFUSAL_WRONG_KEY:
		return keys_differ(refuser, caller, fault);
	case REFUSAL_ADDRESS:
		fault_set(fault, QPLINK_REASON_DENIED, "security.allow on %s does not include %s",
			  refuser->name, caller->name);
		return INCIDENT_ADDRESS;
	case REFUSAL_FABRIC:
		fault_set(fault, QPLINK_REASON_DENIED,
			  "%s has a cluster key, which a call by fabric address cannot prove; call "
			  "by IP address, or set security.allow_fabric_addresses on %s",
			  refuser->name, refuser->name);
		return INCIDENT_FABRIC_ADDRESS;
	case REFUSAL_KNOWN_BY_IP:
		fault_set(fault, QPLINK_REASON_DENIED,
			  "%s knows %s by IP address and cluster key, which a call by fabric "
			  "address cannot prove; call by IP address",
			  refuser->name, caller->name);
		return INCIDENT_FABRIC_ADDRESS;
	case REFUSAL_NOT_NOW:
		break;
	}
	fault_set(fault, QPLINK_REASON_DENIED, "%s refuses %s; the log of its qplinkd says why",
		  refuser->name, caller->name);
	return INCIDENT_ADDRESS;
}

static struct party this_host(const struct security *security)
{
	return (struct party){ "this host", keyring_ids(&security->keyring), true };
}

/* Leaves out the TCP port, which differs on each call and would make equal refusals distinct. */
static struct address_text host_text(const struct address *peer)
{
	return address_is_fabric(peer) ? address_text(peer) : ip_text(peer->bytes);
}

static void report(struct security *security, const char *verb, const char *name,
		   const struct fault *cause)
{
	struct fault fault;

	fault_set(&fault, cause->reason, "%s %s: %s", verb, name, cause->text);
	security->refused(security, NULL, NULL, &fault);
}

int security_refuse(struct security *security, const struct address *peer, enum refusal_kind kind,
		    const struct key_ids *offer, struct fault *fault)
{
	const struct address_text name = host_text(peer);
	const struct party us = this_host(security);
	const struct party them = { name.text, offer ? *offer : (struct key_ids){ { 0 } } };

	security->counters[explain(kind, &us, &them, fault)]++;
	report(security, "refusing", name.text, fault);
	return -reason_errno(fault->reason);
}

void security_refused_by(struct security *security, const struct address *peer,
			 const struct refusal_frame *refusal, struct fault *fault)
{
	const struct address_text name = host_text(peer);
	const struct party us = this_host(security);
	const struct party them = { name.text, refusal->keys };

	security->counters[explain(refusal->kind, &them, &us, fault)]++;
	report(security, "refused by", name.text, fault);
}
