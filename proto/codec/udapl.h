/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The codec for uDAPL's connection messages, on TCP (scm) and on UD (ucm). It has two halves:
 * bytes to and from struct udapl_msg, which mirrors the wire, and that to and from struct msg.
 */
#ifndef PROTO_CODEC_UDAPL_H
#define PROTO_CODEC_UDAPL_H

#include "proto/codec/msg.h"

#define UDAPL_VERSION 9
#define UDAPL_VERSION_MIN 6
#define UDAPL_PSN 1
#define UDAPL_QKEY 0x78654321U
#define UDAPL_HEADER_SIZE 148
#define UDAPL_DATAGRAM_MAX (UDAPL_HEADER_SIZE + QPLINK_DATA_MAX_UDAPL)
#define UDAPL_MSG_MAX (UDAPL_DATAGRAM_MAX + 2)

/* The QP type of an adapter's address, and of endpoints that only resolve addresses. */
#define UDAPL_QP_UD 4

enum udapl_carrier {
	UDAPL_SCM,
	UDAPL_UCM,
};

enum udapl_op {
	UDAPL_REQ = 1,
	UDAPL_REP = 2,
	UDAPL_REJ_USER = 3, /* by the application */
	UDAPL_REJ_CM = 4,   /* for any other cause */
	UDAPL_RTU = 5,	    /* on TCP, four bytes */
	UDAPL_DREQ = 6,	    /* on TCP, a four-byte marker */
	UDAPL_DREP = 7,	    /* on UD only */
};

/* Shaped like a socket address. With AF_INET, `lid` is a TCP port and `qpn` an IPv4 address. */
struct udapl_address {
	uint16_t family;
	uint16_t lid;
	uint32_t qpn;
	uint8_t gid[GID_SIZE];
	uint8_t qp_type;
};

struct udapl_msg {
	uint16_t version;
	enum udapl_op op;
	bool long_header; /* TCP: two filler bytes follow the header, as they did up to version 7 */
	uint8_t rd_in;
	uint8_t mtu;
	struct udapl_address saddr; /* the sender's data QP */
	struct udapl_address daddr; /* TCP: the sender's own socket. UD: the receiver */
	uint16_t p_size;	    /* on UD, often left over from an earlier message */
	struct bytes data;

	/* UD only. */
	uint32_t sport, dport;
	uint32_t sqpn, dqpn; /* the service QPs */
	uint32_t s_id, d_id;
	uint8_t rtns; /* how often it has been sent before */
};

enum udapl_verdict {
	UDAPL_GOOD,
	UDAPL_INCOMPLETE, /* TCP only: ask again when there is more */
	UDAPL_MALFORMED,
};

/*
 * Reads the message at the start of any bytes: a datagram, or all that a stream has delivered so
 * far. If it is good, @used is its length, and its data lies in @input.
 */
enum udapl_verdict udapl_read(enum udapl_carrier carrier, struct bytes input,
			      struct udapl_msg *udapl, size_t *used);

/* Returns the length. The data must be within QPLINK_DATA_MAX_UDAPL. */
size_t udapl_write(enum udapl_carrier carrier, const struct udapl_msg *udapl,
		   uint8_t buffer[UDAPL_MSG_MAX]);

/*
 * Fills in all but the ids, and a REQ's service, called address and timeout. Fails for a REQ or
 * REP that offers no QP to connect to.
 */
int udapl_to_msg(enum udapl_carrier carrier, const struct udapl_msg *udapl, struct msg *msg,
		 struct fault *fault);

/* Fills in all but daddr, the ports, the service QPs and the ids. False if uDAPL has no such op. */
bool udapl_from_msg(const struct msg *msg, struct udapl_msg *udapl);

/* The answer to a request that no application will see, with the same fields left to fill in. */
struct udapl_msg udapl_refusal(const struct udapl_msg *request);

/* Whether a datagram is known to be no repeat. Versions before 8 do not say. */
bool udapl_is_first_copy(const struct udapl_msg *udapl);

/* Whether a peer of this version reads only long headers from TCP. */
bool udapl_needs_long_header(uint16_t version);

/* The daddr for a TCP socket whose own address is the IPv4 address @local. */
struct udapl_address udapl_socket_address(const struct address *local);

/* The qualifier that a service stands for, or 0 with a fault. */
uint16_t udapl_qualifier(const char *service, struct fault *fault);

/* Where scm listens for a qualifier. One qualifier comes to 0, which is no port. */
uint16_t udapl_tcp_port(uint16_t qualifier);

#endif
