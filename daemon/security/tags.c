// SPDX-License-Identifier: BSD-2-Clause
/* Datagram tags: the session's name, and 96 bits of SipHash-2-4-128 over all that precedes them. */
#include "daemon/security/tags.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "proto/engine/datagram.h"

#define EXPORT_LABEL "EXPERIMENTAL qplink datagram 1"
#define DIGEST_SIZE 16
#define PROOF_SIZE (DATAGRAM_TAG_SIZE - SESSION_NAME_SIZE)

struct tagger {
	EVP_MAC_CTX *mac;
};

bool session_export(struct session *session, struct tls *tls, const struct key *origin,
		    enum session_role role)
{
	*session = (struct session){
		.origin = *origin,
		.sends_with = role == SESSION_ACCEPTOR,
		.checks_with = role == SESSION_DIALLER,
	};
	return tls_export(tls, EXPORT_LABEL, &session->secret, sizeof(session->secret));
}

static struct session *find_session(struct sessions *sessions,
				    const uint8_t name[SESSION_NAME_SIZE])
{
	struct session *const both[] = { &sessions->current, &sessions->other };

	for (size_t i = 0; i < 2; i++)
		if (both[i]->origin.id && !memcmp(both[i]->secret.name, name, SESSION_NAME_SIZE))
			return both[i];
	return NULL;
}

static void swap_sessions(struct sessions *sessions)
{
	struct session former = sessions->current;

	sessions->current = sessions->other;
	sessions->other = former;
	explicit_bzero(&former, sizeof(former));
}

void sessions_adopt(struct sessions *sessions, const struct session *session)
{
	/* One that the peer has used is worth more than a newer one that it may never have got. */
	if (sessions->current.window.highest || !sessions->other.window.highest)
		sessions->other = sessions->current;
	sessions->current = *session;
}

void sessions_prefer(struct sessions *sessions, const struct session *session)
{
	if (find_session(sessions, session->secret.name) == &sessions->other)
		swap_sessions(sessions);
}

void sessions_withdraw(struct sessions *sessions, const struct keyring *keyring)
{
	if (!keyring_accepts(keyring, &sessions->other.origin))
		sessions->other = (struct session){ 0 };
	if (!keyring_accepts(keyring, &sessions->current.origin)) {
		sessions->current = (struct session){ 0 };
		swap_sessions(sessions);
	}
}

static bool digest(struct tagger *tagger, const uint8_t key[SESSION_KEY_SIZE], const uint8_t *data,
		   size_t size, uint8_t out[DIGEST_SIZE])
{
	size_t length = 0;

	return EVP_MAC_init(tagger->mac, key, SESSION_KEY_SIZE, NULL) &&
	       EVP_MAC_update(tagger->mac, data, size) &&
	       EVP_MAC_final(tagger->mac, out, &length, DIGEST_SIZE) && length == DIGEST_SIZE;
}

bool tag_write(struct tagger *tagger, const struct sessions *sessions, uint8_t *datagram,
	       size_t size)
{
	const struct session *session = &sessions->current;
	uint8_t proof[DIGEST_SIZE];

	memcpy(datagram + size - DATAGRAM_TAG_SIZE, session->secret.name, SESSION_NAME_SIZE);
	if (!digest(tagger, session->secret.keys[session->sends_with], datagram, size - PROOF_SIZE,
		    proof))
		return false;
	memcpy(datagram + size - PROOF_SIZE, proof, PROOF_SIZE);
	return true;
}

enum tag_verdict tag_check(struct tagger *tagger, struct sessions *sessions,
			   const uint8_t *datagram, size_t size, uint64_t sequence)
{
	struct session *session = find_session(sessions, datagram + size - DATAGRAM_TAG_SIZE);
	uint8_t proof[DIGEST_SIZE];

	if (!session)
		return TAG_UNKNOWN_SESSION;
	if (!digest(tagger, session->secret.keys[session->checks_with], datagram, size - PROOF_SIZE,
		    proof) ||
	    CRYPTO_memcmp(proof, datagram + size - PROOF_SIZE, PROOF_SIZE))
		return TAG_ALTERED;
	if (!replay_admit(&session->window, sequence))
		return TAG_REPLAYED;
	if (session == &sessions->other)
		swap_sessions(sessions);
	return TAG_GOOD;
}

struct tagger *tagger_new(struct fault *fault)
{
	static const uint8_t blank[SESSION_KEY_SIZE];
	struct tagger *tagger = calloc(1, sizeof(*tagger));
	EVP_MAC *siphash = EVP_MAC_fetch(NULL, "SIPHASH", NULL);
	uint8_t proof[DIGEST_SIZE];

	if (tagger && siphash)
		tagger->mac = EVP_MAC_CTX_new(siphash);
	EVP_MAC_free(siphash);
	if (tagger && tagger->mac && digest(tagger, blank, blank, sizeof(blank), proof))
		return tagger;
	fault_set(fault, QPLINK_REASON_NO_RESOURCES,
		  "OpenSSL cannot do SipHash, so there can be no cluster key, as in FIPS mode");
	tagger_free(tagger);
	return NULL;
}

void tagger_free(struct tagger *tagger)
{
	if (tagger)
		EVP_MAC_CTX_free(tagger->mac);
	free(tagger);
}
