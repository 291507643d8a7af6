/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * TLS 1.3 with a pre-shared key and X25519. It does no I/O: each call takes what has arrived from
 * @in, and adds what must be sent to @out.
 */
#ifndef DAEMON_SECURITY_TLS_H
#define DAEMON_SECURITY_TLS_H

#include <event2/buffer.h>

#include "daemon/security/keyring.h"

struct tls_context;
struct tls;

/* Runs a handshake as a self-test, so that a missing algorithm shows before any peer calls. */
struct tls_context *tls_context_new(struct fault *fault);
void tls_context_free(struct tls_context *context);

/* With an @offer it is the side that dials. NULL if memory ran out. */
struct tls *tls_new(struct tls_context *context, const struct key *key,
		    const struct key_ids *offer);
void tls_free(struct tls *tls);

enum tls_progress {
	TLS_FAILED,
	TLS_UNFINISHED,
	TLS_ESTABLISHED, /* the peer has the key. What is left of @in is for tls_decrypt() */
};

enum tls_progress tls_handshake(struct tls *tls, struct wire *in, struct evbuffer *out);

/* Fills @plain until it is full or @in is used up. False if a record is bad. */
bool tls_decrypt(struct tls *tls, struct wire *in, struct wire *plain, struct evbuffer *out);

/* Empties @plain, into as few records as it takes. */
bool tls_encrypt(struct tls *tls, struct evbuffer *plain, struct evbuffer *out);

/* Secret bytes that only the two ends of this channel can derive (RFC 8446, section 7.5). */
bool tls_export(struct tls *tls, const char *label, void *secret, size_t size);

#endif
