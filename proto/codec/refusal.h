/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What two daemons say in the clear before they trust each other: the keys that a caller offers,
 * and why it is turned away. Anyone can write these, so they only shape error messages and
 * retries, and never grant access.
 */
#ifndef PROTO_CODEC_REFUSAL_H
#define PROTO_CODEC_REFUSAL_H

#include "proto/text/key_file.h"
#include "proto/base/address.h"
#include "proto/base/wire.h"

/* A frame's operation, beside those of enum msg_op. */
#define REFUSAL_OP 15
#define REFUSAL_MAX 256

/* The public names of a host's keys; 0 where it has none. */
struct key_ids {
	uint32_t ids[KEYS_MAX];
};

/* Why a caller is turned away, from the point of view of the host that refuses. */
enum refusal_kind {
	REFUSAL_KEY_NEEDED = 1,
	REFUSAL_NO_KEY = 2,
	REFUSAL_WRONG_KEY = 3,
	REFUSAL_ADDRESS = 4,	 /* security.allow */
	REFUSAL_FABRIC = 5,	 /* security.allow_fabric_addresses */
	REFUSAL_KNOWN_BY_IP = 6, /* a greeting by datagram, in the name of a peer that has a key */
	REFUSAL_NOT_NOW = 7,	 /* nothing is wrong with the caller, who should dial again */
};

struct refusal_frame {
	enum refusal_kind kind;
	struct key_ids keys;   /* the sender's */
	uint64_t epoch;	       /* by datagram: the caller's */
	struct address called; /* by datagram: as in the caller's HELLO */
};

/* Returns the size of the frame. */
size_t refusal_encode(uint8_t frame[REFUSAL_MAX], const struct refusal_frame *refusal);

/* Whether the first bytes of a stream or datagram are what was looked for. */
enum match {
	MATCH_NO,
	MATCH_INCOMPLETE, /* more bytes will tell */
	MATCH_YES,
};

/* Whether the bytes begin with a refusal, which may be of a later release's kind. */
enum match refusal_decode(const uint8_t *data, size_t size, struct refusal_frame *refusal);

/* The TLS identity of a pre-shared key: a mark, the key in use, and one to fall back on. */
#define KEY_OFFER_MARK "qplink-key-1"
#define KEY_OFFER_SIZE (sizeof(KEY_OFFER_MARK) - 1 + KEYS_MAX * sizeof(uint32_t))

void key_offer_encode(uint8_t identity[KEY_OFFER_SIZE], const struct key_ids *keys);

/* Whether a stream begins with a TLS record that holds such an identity. Needs no TLS library. */
enum match key_offer_find(const uint8_t *data, size_t size, struct key_ids *keys);

#endif
