// SPDX-License-Identifier: BSD-2-Clause
/* Agrees on a key, or on having none, at the start of a TCP channel, and runs the TLS handshake. */
#include "daemon/transport/native/opening.h"

#include "proto/codec/native.h"

/* Enough of a HELLO to have seen its magic number. */
#define HELLO_START (FRAME_HEADER_SIZE + sizeof(uint32_t))

static void send_refusal(const struct opening *opening, enum refusal_kind kind)
{
	struct refusal_frame refusal = { .kind = kind };
	uint8_t frame[REFUSAL_MAX];

	if (kind == REFUSAL_WRONG_KEY)
		refusal.keys = keyring_ids(&opening->security->keyring);
	stream_write(opening->stream, frame, refusal_encode(frame, &refusal));
}

enum opening_result opening_refuse(struct opening *opening, enum refusal_kind kind,
				   const struct key_ids *offer, struct fault *fault)
{
	send_refusal(opening, kind);
	security_refuse(opening->security, opening->address, kind, offer, fault);
	return OPENING_REFUSED;
}

void opening_postpone(const struct opening *opening)
{
	/* In the middle of a TLS handshake, the caller could not read a refusal. */
	if (!opening->tls || !opening->key_shown)
		send_refusal(opening, REFUSAL_NOT_NOW);
}

bool opening_is_postponement(const uint8_t *data, size_t size)
{
	struct refusal_frame refusal;

	return refusal_decode(data, size, &refusal) == MATCH_YES && refusal.kind == REFUSAL_NOT_NOW;
}

/* On failure nothing is sent, which leaves room for a refusal in place of TLS's alert. */
static enum opening_result continue_tls(struct opening *opening, struct wire *in)
{
	struct evbuffer *out = evbuffer_new();
	enum tls_progress progress;
	const uint8_t *flight;

	if (!out)
		return OPENING_MALFORMED;
	progress = tls_handshake(opening->tls, in, out);
	flight = progress == TLS_FAILED ? NULL : evbuffer_pullup(out, -1);
	if (flight)
		stream_write(opening->stream, flight, evbuffer_get_length(out));
	opening->key_shown |= flight && !opening->dialled;
	evbuffer_free(out);
	if (progress != TLS_ESTABLISHED)
		return progress == TLS_FAILED ? OPENING_MALFORMED : OPENING_UNFINISHED;
	stream_secure(opening->stream, opening->tls);
	opening->tls = NULL;
	return OPENING_DONE;
}

static enum opening_result start_tls(struct opening *opening, const struct key *key,
				     const struct key_ids *offer, struct wire *in,
				     struct fault *fault)
{
	opening->key = *key;
	opening->tls = tls_new(opening->security->tls, key, offer);
	if (opening->tls)
		return continue_tls(opening, in);
	fault_no_memory(fault);
	return OPENING_REFUSED;
}

enum opening_result opening_begin(struct opening *opening, size_t key_index, struct fault *fault)
{
	const struct key *keys = opening->security->keyring.keys;
	const struct key *key = keys[key_index].id ? &keys[key_index] : &keys[0];

	if (!key->id)
		return OPENING_DONE;
	opening->fallback = key == &keys[0] ? keys[1].id : 0;
	return start_tls(opening, key, &(struct key_ids){ { key->id, opening->fallback } }, NULL,
			 fault);
}

static enum opening_result on_refusal(struct opening *opening, const struct refusal_frame *refusal,
				      struct fault *fault)
{
	if (refusal->kind == REFUSAL_NOT_NOW)
		return OPENING_POSTPONED;
	for (size_t i = 0; opening->fallback && i < KEYS_MAX; i++)
		if (refusal->keys.ids[i] == opening->fallback)
			return OPENING_FALLBACK;
	security_refused_by(opening->security, opening->address, refusal, fault);
	return OPENING_REFUSED;
}

static enum opening_result on_input_as_dialler(struct opening *opening, struct wire *in,
					       struct fault *fault)
{
	struct refusal_frame refusal;

	switch (refusal_decode(in->in, in->size, &refusal)) {
	case MATCH_YES:
		return on_refusal(opening, &refusal, fault);
	case MATCH_INCOMPLETE:
		return OPENING_UNFINISHED;
	case MATCH_NO:
		break;
	}
	opening->peer_started = true;
	return opening->tls ? continue_tls(opening, in) : OPENING_DONE;
}

static enum opening_result on_offer(struct opening *opening, const struct key_ids *offer,
				    struct wire *in, struct fault *fault)
{
	const struct key *key = keyring_find(&opening->security->keyring, offer->ids[0]);
	enum opening_result result = OPENING_MALFORMED;

	if (!security_has_key(opening->security))
		return opening_refuse(opening, REFUSAL_NO_KEY, NULL, fault);
	opening->peer_started = true;
	if (key)
		result = start_tls(opening, key, NULL, in, fault);
	if (result != OPENING_MALFORMED)
		return result;
	if (!keyring_find(&opening->security->keyring, offer->ids[1]))
		return opening_refuse(opening, REFUSAL_WRONG_KEY, offer, fault);
	/* It will come back with the key that we share, so nothing is wrong. */
	send_refusal(opening, REFUSAL_WRONG_KEY);
	return OPENING_FALLBACK;
}

/* Only a caller that names a key of ours gets as far as OpenSSL. */
static enum opening_result on_input_as_acceptor(struct opening *opening, struct wire *in,
						struct fault *fault)
{
	struct refusal_frame refusal;
	struct key_ids offer;

	/* A daemon that may not talk to us still dials, to see that this host is alive. */
	if (refusal_decode(in->in, in->size, &refusal) == MATCH_YES)
		return on_refusal(opening, &refusal, fault);
	switch (key_offer_find(in->in, in->size, &offer)) {
	case MATCH_YES:
		return on_offer(opening, &offer, in, fault);
	case MATCH_INCOMPLETE:
		return OPENING_UNFINISHED;
	case MATCH_NO:
		break;
	}
	if (!native_may_greet(in->in, in->size))
		return OPENING_MALFORMED;
	if (!security_has_key(opening->security))
		return OPENING_DONE;
	if (in->size < HELLO_START)
		return OPENING_UNFINISHED;
	return opening_refuse(opening, REFUSAL_KEY_NEEDED, NULL, fault);
}

enum opening_result opening_input(struct opening *opening, struct wire *in, struct fault *fault)
{
	if (opening->peer_started && opening->tls)
		return continue_tls(opening, in);
	return opening->dialled ? on_input_as_dialler(opening, in, fault) :
				  on_input_as_acceptor(opening, in, fault);
}

void opening_release(struct opening *opening)
{
	tls_free(opening->tls);
	explicit_bzero(opening, sizeof(*opening));
}
