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
	struct daemon *daemon;
	struct stream *stream;
	const struct address *remote;
	bool dialled;
	bool heard;	   /* the other side has begun, and not with a refusal */
	bool answered;	   /* its TLS has shown the key, or is a replay, and has had our answer */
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
	OPENING_RUBBISH,
};

/* For the side that has dialled, with the key at @key_index if there are keys. */
enum opening_result opening_begin(struct opening *opening, size_t key_index, struct fault *fault);

/* Takes from @in what belongs to the opening. */
enum opening_result opening_input(struct opening *opening, struct wire *in, struct fault *fault);

/* Tells the other side why it is turned away. */
enum opening_result opening_refuse(struct opening *opening, enum refusal_kind kind,
				   const struct key_ids *offer, struct fault *fault);

/* Asks a caller that is about to be dropped, through no fault of its own, to dial again. */
void opening_postpone(const struct opening *opening);

/* Whether that is what has come in place of a HELLO. */
bool opening_is_postponement(const uint8_t *data, size_t size);

void opening_release(struct opening *opening);

#endif
