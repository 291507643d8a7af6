/* SPDX-License-Identifier: BSD-2-Clause */
/* The native datagram: a header, as many frames as fit, and room for an authentication tag. */
#ifndef PROTO_ENGINE_DATAGRAM_H
#define PROTO_ENGINE_DATAGRAM_H

#include "proto/engine/engine.h"

#define DATAGRAM_QKEY 0x51504c4bU
#define DATAGRAM_MAX 1024
#define DATAGRAM_HEADER_SIZE 32
#define DATAGRAM_TAG_SIZE 16

struct datagram_header {
	uint8_t version;
	bool tagged;	 /* a tag follows the frames */
	uint16_t length; /* of the whole datagram, with any tag */
	uint64_t src_epoch;
	uint64_t dst_epoch; /* 0 in a greeting that asks */
	uint64_t sequence;
};

/* A datagram that is being filled. */
struct datagram {
	size_t size;   /* of its frames */
	size_t padded; /* a PROBE or ECHO travels alone, with zeros after it up to this size */
	uint8_t bytes[DATAGRAM_MAX];
};

/* Returns false if the message does not fit beside those already there. */
bool datagram_add(struct datagram *datagram, const struct msg *msg);

/*
 * Writes the header, leaves the datagram empty for the next one, and returns the length to
 * send. With @header->tagged that includes the tag, which the caller fills in.
 */
size_t datagram_seal(struct datagram *datagram, const struct datagram_header *header);

enum datagram_verdict {
	DATAGRAM_GOOD,
	DATAGRAM_FOREIGN, /* not ours at all */
	DATAGRAM_TRUNCATED,
	DATAGRAM_OVERSIZED,
	DATAGRAM_MALFORMED,
	DATAGRAM_STALE, /* from or for an epoch that we do not know */
	DATAGRAM_VERDICTS,
};

/* A datagram that has been checked. Its frames still lie in the receive buffer. */
struct received_datagram {
	struct datagram_header header;
	struct wire frames;
	struct peer *peer;  /* who the header says sent it; NULL if it holds a HELLO */
	enum msg_op op;	    /* of its last frame */
	struct hello hello; /* only if it holds a HELLO */
};

/*
 * Checks a whole datagram and finds its sender, but changes nothing. @size includes any padding,
 * but no more than DATAGRAM_MAX bytes are read.
 */
enum datagram_verdict datagram_open(struct engine *engine, const void *data, size_t size,
				    struct received_datagram *received);

/* Hands a good datagram's messages to the engine. */
void datagram_deliver(struct received_datagram *received);

#endif
