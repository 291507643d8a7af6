/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The one message that daemons exchange, whatever codec and transport carry it. native.h and
 * udapl.h turn it to and from bytes.
 *
 * A struct msg is plain data that owns nothing: its `struct bytes` and its HELLO point into memory
 * of whoever made it. The codecs keep no state, so any thread may call them.
 */
#ifndef PROTO_CODEC_MSG_H
#define PROTO_CODEC_MSG_H

#include "proto/qp/negotiate.h"
#include "proto/base/wire.h"

#define MSG_TEXT_MAX 320
#define HOST_NAME_SIZE 65
#define UID_UNKNOWN UINT32_MAX

enum msg_op {
	MSG_NONE = 0,

	/* Between two daemons. */
	MSG_HELLO = 1,
	MSG_PING = 2,
	MSG_PONG = 3,
	MSG_GOODBYE = 4,    /* the daemon is stopping, so its silence will mean nothing */
	MSG_PROBE = 5,	    /* a padded datagram that tries the data path */
	MSG_ECHO = 6,	    /* answers a PROBE with a datagram of the same size */
	MSG_RECEIPT = 7,    /* answers a PROBE in a few bytes, on the stream if there is one */
	MSG_PORTS = 8,	    /* follows each HELLO on a stream, and lists the sender's ports */
	MSG_CHECK = 9,	    /* a small datagram that tries one path, or answers one that does */
	MSG_LISTENING = 10, /* a service has a listener now, for the callers that wait for it */

	/* Between the two ends of a connection. */
	MSG_REQ = 16,
	MSG_REP = 17,
	MSG_RTU = 18,
	MSG_REJ = 19,  /* the sender ended the attempt without having been ready */
	MSG_DREQ = 20, /* the sender was ready, and has ended the connection */
	MSG_DREP = 21, /* answers REJ and DREQ */
	MSG_WAIT = 22, /* the REQ or REP has arrived, and its answer will take a while */
	MSG_SYNC = 23, /* the sender still has this connection */
	MSG_SYNCED = 24,
	MSG_NOT_HERE = 25, /* the address in a REQ is no longer the receiver's */
	MSG_OFFER = 26, /* the REP's contents, ahead of it: the acceptor's QP is not in RTS yet */
	MSG_CONTROL =
		27, /* passes between the two libraries of a ready connection, and may be lost */
};

/*
 * What a daemon understands beyond release 1.0.0. A HELLO carries all of its sender's bits. A REQ
 * carries those that the connection depends on, and the REP repeats those that the acceptor
 * honours.
 */
enum peer_feature {
	/* It rejects a REQ or REP for an unknown QP type, where 1.0.0 closes the whole channel. */
	PEER_FEATURE_REJECTS_QP_TYPES = 1 << 0,
	/* It uses a GRH if the other end's port needs one. */
	PEER_FEATURE_GRH = 1 << 1,
	/* It answers NOT_HERE to a REQ that asks it to verify an address which it does not have. */
	PEER_FEATURE_VERIFIES_ADDRESSES = 1 << 2,
	/* It sends PORTS, answers CHECKs, and shows a request only once its path has been tried. */
	PEER_FEATURE_CHECKS_PATHS = 1 << 3,
	/* In a REQ: the caller wants an OFFER, so that both ends can move their QPs at once. */
	PEER_FEATURE_OFFER = 1 << 4,
	/*
	 * In a REQ: the caller will ask again, so a refusal is no failure, and it wants LISTENING.
	 */
	PEER_FEATURE_WAITS = 1 << 5,
	/* It passes a REQ's label on to the listener, or refuses if that cannot read one. */
	PEER_FEATURE_LABELS = 1 << 6,
	/* It passes CONTROL on. In a REQ or REP: the sender's library takes them too. */
	PEER_FEATURE_CONTROL = 1 << 7,
};

/* A REQ may name these to any peer. The connection is made without those that it lacks. */
#define PEER_FEATURES_OPTIONAL (PEER_FEATURE_OFFER | PEER_FEATURE_WAITS | PEER_FEATURE_CONTROL)

/*
 * One end of an attempt. The uid is part of the name, so after a restart a user can claim only
 * ends that were that user's, whatever else they know.
 */
struct conn_id {
	uint64_t serial; /* 0: not known yet */
	uint32_t uid;
	uint32_t zero;
};

/* The process that holds an end. */
struct process_id {
	uint64_t context; /* its library context */
	uint32_t pid;	  /* 0: not visible to its daemon */
	uint32_t birth;	  /* tells it from a later process with the same pid; 0: unknown */
};

/* The boot ids of containers on one kernel differ only in this many bytes, at the start. */
#define BOOT_NAMESPACE_SIZE 4

/* A daemon's identity. It outlives restarts of the daemon, but not a reboot. */
struct host_id {
	uint8_t boot[16];
	uint16_t port;
};

/* What a daemon says about itself when it greets a peer, or answers a greeting. */
struct hello {
	uint8_t version_min;
	uint8_t version_max;
	struct host_id id;
	uint64_t epoch;	     /* random for each start of the daemon */
	uint64_t started;    /* the time since boot then, which orders epochs */
	uint32_t generation; /* rises when the sender drops a connection without telling its peer */
	bool is_answer;
	/* What the asker dialled. An answer repeats it, but on a stream only if it is its own. */
	struct address called;
	struct port_address fabric; /* the sender's service QP, if service_qpn is not 0 */
	uint32_t service_qpn;
	uint32_t service_pkey; /* on InfiniBand, as in the port's table; 0: unstated */
	char name[HOST_NAME_SIZE];
	uint32_t features; /* enum peer_feature */
	uint64_t hardware; /* its first adapter's node GUID, which outlives a reboot; 0: unknown */
};

#define ANNOUNCED_PORTS_MAX 32
#define ANNOUNCED_PORT_SIZE 31 /* on the wire */

/* One GID of one of a daemon's active ports, as it tells its peers. */
struct announced_port {
	struct port_address address;
	uint32_t service_qpn;  /* 0: the port has none, so its paths cannot be checked */
	uint16_t service_pkey; /* on InfiniBand, as in the port's table; else 0 */
	bool is_preferred;     /* by that daemon's settings */
};

/* The body of a CHECK. Only an answer shows that packets cross both ways. */
struct path_check {
	struct port_address from, to;
	bool asks, answers;
};

#define PROBE_SIZE_MIN 128 /* more than any RECEIPT, so no answer outgrows its question */
#define PROBE_SIZE_MAX 4096

/* The body of a PROBE, ECHO or RECEIPT, with which `qplink doctor` tries the data path. */
struct probe {
	uint64_t token;	 /* the asker's; the answer repeats it */
	uint16_t size;	 /* of the whole datagram; in a RECEIPT, of the PROBE's */
	uint8_t mtu;	 /* enum mtu_code: of the sender's port */
	bool wants_echo; /* rather than a RECEIPT */
};

/* A field counts only for the operations that its comment names. */
struct msg {
	enum msg_op op;
	struct conn_id src;
	struct conn_id dst;
	uint8_t resends;		/* how often it has been sent before */
	uint32_t generation;		/* PING, PONG, CHECK, REQ, REP: see struct hello */
	struct bytes data;		/* REQ, REP, REJ, CONTROL; in PORTS, the encoded list */
	struct offer offer;		/* REQ, REP */
	uint32_t features;		/* REQ, REP: enum peer_feature */
	struct process_id process;	/* REQ, REP, SYNC: the sender's */
	struct process_id your_process; /* SYNC */
	enum qplink_reason reason;	/* REJ, DREQ: for the receiver to report */
	struct bytes text;   /* REJ, DREQ: the cause, if the sender knows more than the reason */
	uint32_t timeout_ms; /* REQ: what is left of the caller's deadline */
	uint8_t called[GID_SIZE]; /* REQ: the IP address that the caller named, or zeros */
	uint32_t verify_called;	  /* REQ: if not 0, the receiver must still have that address */
	char service[QPLINK_SERVICE_MAX + 1]; /* REQ, LISTENING */
	struct label label;		      /* REQ */
	/* These two are for cm alone, and no frame carries them. */
	const struct qp_plan *plan; /* REQ, REP that we send: with the retry counts for the peer */
	const struct port_address
		*came_to;	   /* a REQ that has come: the only port that can answer it */
	const struct hello *hello; /* HELLO */
	struct probe probe;	   /* PROBE, ECHO, RECEIPT */
	struct path_check check;   /* CHECK */
};

enum link_kind {
	LINK_STREAM,   /* loses nothing while it is up */
	LINK_DATAGRAM, /* may lose, repeat and reorder */
	LINK_KINDS,
};

/* What a restarted daemon needs to take a ready connection back. Its application hands it in. */
struct claim {
	struct conn_id local, remote;
	struct host_id host;
	uint64_t hardware; /* see struct hello */
	struct address address;
	struct port_address far_port; /* the peer's */
	enum link_kind link;
	struct process_id process, peer_process;
	uint32_t features; /* enum peer_feature: those that both ends agreed on */
};

static inline bool conn_id_equal(const struct conn_id *a, const struct conn_id *b)
{
	return a->serial == b->serial && a->uid == b->uid;
}

#endif
