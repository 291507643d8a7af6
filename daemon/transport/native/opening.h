/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What passes on a TCP channel before its first HELLO: nothing if neither side has a key, TLS if
 * both have, and else a refusal in the clear, so that each side can say what is wrong.
 */
#ifndef DAEMON_TRANSPORT_NATIVE_OPENING_H
#define DAEMON_TRANSPORT_NATIVE_OPENING_H

#include "daemon/security/security.h"
#include "daemon/transport/stream.h"

struct opening {
	struct security *security;
	struct stream *stream;
	const struct address *address; /* of the other side */
	bool dialled;
	bool peer_started; /* the other side's first bytes have come, and were no refusal */
	bool key_shown;	   /* a caller's first TLS message had our key, and we have answered it */
	struct key key;	   /* offered, and proved once the stream is secure; or none */
	uint32_t fallback; /* our other key, if it has not been tried */
	struct tls *tls;   /* until the stream takes it over */
};

enum opening_result {
	OPENING_UNFINISHED,
	OPENING_DONE,	   /* frames may follow */
	OPENING_REFUSED,   /* by either side; the fault says why */
	OPENING_FALLBACK,  /* dial again, with the other key */
	OPENING_POSTPONED, /* dial again in a while */
	OPENING_MALFORMED, /* the other side does not speak this protocol */
};

/* For the side that has dialled, with the key at @key_index if there are keys. */
enum opening_result opening_begin(struct opening *opening, size_t key_index, struct fault *fault);

/* Takes from @in what belongs to the opening. */
enum opening_result opening_input(struct opening *opening, struct wire *in, struct fault *fault);

/* Sends the other side a refusal, and reports it here. */
enum opening_result opening_refuse(struct opening *opening, enum refusal_kind kind,
				   const struct key_ids *offer, struct fault *fault);

/* Asks a caller that is about to be dropped, through no fault of its own, to dial again. */
void opening_postpone(const struct opening *opening);

/* Whether these bytes, which came in place of a HELLO, are from opening_postpone(). */
bool opening_is_postponement(const uint8_t *data, size_t size);

/* Frees an unfinished TLS handshake, and wipes the key. */
void opening_release(struct opening *opening);

#endif
