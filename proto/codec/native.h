/* SPDX-License-Identifier: BSD-2-Clause */
/* The native codec: frames, for a stream or a datagram. doc/wire-format.md has the bytes. */
#ifndef PROTO_CODEC_NATIVE_H
#define PROTO_CODEC_NATIVE_H

#include "proto/codec/msg.h"

#define NATIVE_MAGIC 0x51504c4bU /* "QPLK" */
#define NATIVE_VERSION_MIN 1
#define NATIVE_VERSION_MAX 1

/* The bits of enum peer_feature that this release sends in its HELLO. */
#define NATIVE_FEATURES                                                                       \
	(PEER_FEATURE_REJECTS_QP_TYPES | PEER_FEATURE_GRH | PEER_FEATURE_VERIFIES_ADDRESSES | \
	 PEER_FEATURE_CHECKS_PATHS | PEER_FEATURE_OFFER | PEER_FEATURE_WAITS |                \
	 PEER_FEATURE_LABELS | PEER_FEATURE_CONTROL)

/* The types of extension in a frame's tail. A number is never reused. */
enum native_extension {
	NATIVE_EXTENSION_FEATURES = 1,	    /* HELLO, REQ, REP */
	NATIVE_EXTENSION_OFFER_DETAILS = 2, /* REQ, REP */
	NATIVE_EXTENSION_PORT_FLAGS = 3,    /* HELLO */
	NATIVE_EXTENSION_SERVICE_PKEY = 4,  /* HELLO */
	NATIVE_EXTENSION_HARDWARE = 5,	    /* HELLO */
	NATIVE_EXTENSION_VERIFY_CALLED = 6, /* REQ */
	NATIVE_EXTENSION_LABEL = 7,	    /* REQ */
};

#define NATIVE_FRAME_MAX 8192
#define NATIVE_HELLO_MAX 512

/* Appends a frame. If it does not fit, returns false and leaves the writer as it was. */
bool native_encode(struct wire *wire, const struct msg *msg);

/*
 * Takes the next frame; false if it is malformed. Bytes stay in the input, and a HELLO's fields
 * go to @hello. An operation from a later release comes back as MSG_NONE.
 */
bool native_decode(struct wire *wire, struct msg *msg, struct hello *hello);

/* Whether these first bytes of a stream, however few, could be the start of a HELLO. */
bool native_may_greet(const uint8_t *data, size_t size);

/* One entry of the list in PORTS. */
void wire_announced_port(struct wire *wire, struct announced_port *port);

/* The restart record shares these layouts. */
static inline void wire_conn_id(struct wire *wire, struct conn_id *id)
{
	wire_u64(wire, &id->serial);
	wire_u32(wire, &id->uid);
}

static inline void wire_process_id(struct wire *wire, struct process_id *process)
{
	wire_u64(wire, &process->context);
	wire_u32(wire, &process->pid);
	wire_u32(wire, &process->birth);
}

static inline void wire_host_id(struct wire *wire, struct host_id *id)
{
	wire_raw(wire, id->boot, sizeof(id->boot));
	wire_u16(wire, &id->port);
}

#endif
