/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The client protocol, between the library and its daemon. A struct ipc_msg is plain data whose
 * bytes point into the packet that it came from, and the codec keeps no state.
 *
 * The socket is SOCK_SEQPACKET. A packet holds one or more whole frames, and at most one
 * descriptor, which belongs to the packet's one IPC_VERBS_ADD or IPC_ROUTES. The client speaks
 * first, with IPC_HELLO, and need not wait for the answer before it sends more.
 *
 * A handle names a listener, connection, resolve or query within one client. The client picks
 * handles below IPC_HANDLE_DAEMON and never reuses one; the daemon picks those of incoming
 * requests. Either side ignores a message for a handle that it no longer knows, and an
 * operation that it does not know.
 *
 *   caller                               listener
 *   RESOLVE   -> RESOLVED                LISTEN   -> LISTENING
 *   CONNECT   ->                                  <- REQUEST
 *                                        ACCEPT   ->
 *             <- MOVE                             <- MOVE       unless the daemon drives
 *                                                               or ACCEPT had a plan
 *   MOVED     ->                         MOVED    ->
 *             <- READY                            <- READY
 *
 * ENDED answers whatever fails, may come at any stage, and is the end of its handle in the
 * daemon; so are CLOSE and REJECT, which get no ENDED in return.
 *
 * With QPLINK_DRIVE_DAEMON, the daemon may be inside a call on the QP from CONNECT or ACCEPT
 * until it sends READY or RELEASED, or the socket ends. It sends exactly one of the two for
 * every such CONNECT or ACCEPT, even if the attempt has ended or been closed meanwhile.
 */
#ifndef PROTO_IPC_IPC_H
#define PROTO_IPC_IPC_H

#include "proto/qp/negotiate.h"
#include "proto/base/wire.h"

#define IPC_MAGIC 0x51504c43U /* "QPLC" */
#define IPC_VERSION_MIN 1
#define IPC_VERSION_MAX 1

#define IPC_PACKET_MAX 32768
#define IPC_FRAME_MAX 6144
#define IPC_RECORD_MAX 512
#define IPC_ROW_MAX 4096
#define IPC_ADDRESSES_MAX 4
#define IPC_ARGUMENT_MAX 160
#define IPC_HANDLE_DAEMON (UINT64_C(1) << 63)

enum ipc_op {
	/* Both ways. */
	IPC_HELLO = 1, /* hello; from the client, data is its program's name, for display */

	/* From the client. */
	IPC_RESOLVE = 2,     /* resolve */
	IPC_LISTEN = 3,	     /* listen */
	IPC_CONNECT = 4,     /* start, with data */
	IPC_ACCEPT = 5,	     /* start without its route and service, with data */
	IPC_REJECT = 6,	     /* data */
	IPC_MOVED = 7,	     /* agreed; the QP is in RTS. A failure is a CLOSE with QP_FAILED */
	IPC_NOTIFY = 8,	     /* data has arrived on an accepted QP that is not yet ready */
	IPC_CLOSE = 9,	     /* end: a connection at any stage, a listener or a query */
	IPC_VERBS_ADD = 10,  /* verbs; the handle names the descriptor that comes with it */
	IPC_VERBS_DROP = 11, /* the daemon closes it once no attempt uses it */
	IPC_CLAIM = 12,	     /* data: READY's record, to a restarted daemon; silence means yes */
	IPC_REGISTERED = 13, /* every claim has been sent; also when there were none */
	IPC_BYE = 14,	     /* what is still open ends in order, not as by a dead process */
	IPC_QUERY = 15,	     /* query; data: the topic's argument */
	IPC_CONTROL = 16,    /* both ways; data: a frame of mailbox.h, for the other end */
	IPC_ROUTES = 17,     /* if HELLO asks for it; it comes with a NETLINK_ROUTE socket */

	/* From the daemon. */
	IPC_RESOLVED = 32,  /* resolved; data: the rails, if they were asked for, see ipc_rail() */
	IPC_LISTENING = 33, /* listen, with the service filled in */
	IPC_REQUEST = 34,   /* request, with data */
	IPC_MOVE = 35,	    /* move, with the accept's data for a caller */
	IPC_READY = 36,	    /* ready, with the accept's data for a caller that got no MOVE */
	IPC_ENDED = 37, /* end, with a reject's data; on handle 0 the client itself is refused */
	IPC_RELEASED = 38,
	IPC_DEVICE = 39,     /* device; resolves made before it may be out of date */
	IPC_ROW = 40,	     /* data: fields, see ipc_field() */
	IPC_DONE = 41,	     /* the query has no more rows */
	IPC_PATH = 42,	     /* path_state: that of a ready connection has changed */
	IPC_SERVICE_UP = 43, /* data: a service that some peer has just got a listener for */
};

/*
 * What a library or daemon understands beyond release 1.0.0. Each sends its bits in HELLO. A
 * library forgets the daemon's when the socket ends, since the next daemon may be older.
 */
enum ipc_feature {
	/* A REQUEST carries the terms that its accept will be held to. */
	IPC_FEATURE_ACCEPT_TERMS = 1 << 0,
	/* An ACCEPT may carry the plan that the client is applying, and then gets no MOVE. */
	IPC_FEATURE_PLANNED_ACCEPT = 1 << 1,
	/* CONNECT and REQUEST may carry a label, and RESOLVE may ask for all rails. */
	IPC_FEATURE_LABELS = 1 << 2,
	/* It sends and takes CONTROL. */
	IPC_FEATURE_CONTROL = 1 << 3,
	/* A LISTEN may share its service, and a CLOSE with NO_SERVICE hands a request back. */
	IPC_FEATURE_SHARED_LISTENERS = 1 << 4,
	/* It knows UD and XRC QPs, and struct qp_extras. */
	IPC_FEATURE_EXTRAS = 1 << 5,
	/* It knows the transport cm: in a route, in a LISTEN, and as a fallback in RESOLVED. */
	IPC_FEATURE_CM = 1 << 6,
};

/* The bits that this release sends. */
#define IPC_FEATURES                                                                  \
	(IPC_FEATURE_ACCEPT_TERMS | IPC_FEATURE_PLANNED_ACCEPT | IPC_FEATURE_LABELS | \
	 IPC_FEATURE_CONTROL | IPC_FEATURE_SHARED_LISTENERS | IPC_FEATURE_EXTRAS | IPC_FEATURE_CM)

/* The types of extension in a frame's tail. A number is never reused. */
enum ipc_extension {
	IPC_EXTENSION_FEATURES = 1,	   /* HELLO */
	IPC_EXTENSION_TERMS = 2,	   /* REQUEST */
	IPC_EXTENSION_OFFER_DETAILS = 3,   /* REQUEST, MOVE, READY */
	IPC_EXTENSION_STATIC_RATE = 4,	   /* REQUEST, MOVE, READY */
	IPC_EXTENSION_ECE = 5,		   /* CONNECT, MOVED */
	IPC_EXTENSION_PATH_STATE = 6,	   /* READY */
	IPC_EXTENSION_PLAN = 7,		   /* ACCEPT */
	IPC_EXTENSION_LASTS = 8,	   /* RESOLVED */
	IPC_EXTENSION_RD_IN_IS_SCARCE = 9, /* REQUEST */
	IPC_EXTENSION_LABEL = 10,	   /* CONNECT, REQUEST */
	IPC_EXTENSION_WAITS = 11,	   /* CONNECT */
	IPC_EXTENSION_IS_SHARED = 12,	   /* LISTEN, LISTENING */
	IPC_EXTENSION_HAS_CONTROL = 13,	   /* READY */
	IPC_EXTENSION_FLOW_LABEL = 14,	   /* REQUEST, MOVE, READY */
	IPC_EXTENSION_EXTRAS = 15,	   /* CONNECT, ACCEPT */
	IPC_EXTENSION_WANTS_RAILS = 16,	   /* RESOLVE */
	IPC_EXTENSION_MAX_QPS = 17,	   /* LISTEN, LISTENING */
	IPC_EXTENSION_TAKES_CM = 18,	   /* LISTEN, LISTENING */
	IPC_EXTENSION_IN_PLACE_OF = 19,	   /* RESOLVED */
	IPC_EXTENSION_WANTS_ROUTES = 20,   /* HELLO */
	IPC_EXTENSION_IS_INFERRED = 21,	   /* ENDED */
};

/* These bits of a context are the id of a thread that lasts as long as it does, or 0. */
#define CONTEXT_THREAD ((UINT64_C(1) << 22) - 1)

struct ipc_hello {
	uint8_t version_min;
	uint8_t version_max;
	uint64_t context;      /* from the client: random, not 0, and the same after a restart */
	uint32_t timeout_ms;   /* from the daemon: the default deadline of a handshake */
	uint32_t features;     /* enum ipc_feature: what the sender understands */
	uint32_t wants_routes; /* from the daemon: the client is in another network namespace */
};

/* A way to a peer. Zeros and empty names leave the choice to the daemon. */
struct ipc_route {
	enum qplink_transport transport;
	struct address peer;
	struct address source; /* an IP address of this host */
	char device[QPLINK_DEVICE_MAX + 1];
	uint8_t port_num;
};

/* Keeps no state in the daemon, so one answer can serve many connections. */
struct ipc_resolve {
	struct ipc_route route; /* without its peer */
	uint8_t count;
	struct address peers[IPC_ADDRESSES_MAX]; /* the host's addresses, best first */
	uint32_t wants_rails;			 /* RESOLVE only */
};

struct ipc_resolved {
	struct ipc_route route; /* complete: hand it to CONNECT as it is */
	struct address local;	/* the source address that routing picks, if there is one */
	struct port_address port;
	enum qplink_drive drive; /* DAEMON or CLIENT: what qp.drive says for this device */
	uint32_t lasts;		 /* RESOLVED only. If not 0, it holds until the next IPC_DEVICE */
	uint32_t in_place_of;	 /* RESOLVED only: the transport that cm is a fallback for, or 0 */
};

struct ipc_listen {
	char service[QPLINK_SERVICE_MAX + 1]; /* empty: the daemon picks a free port number */
	char device[QPLINK_DEVICE_MAX + 1];   /* empty: any */
	struct address address;		      /* only requests made to this IP address; none: any */
	uint32_t backlog;		      /* undecided requests shown at once; 0: the default */
	bool udapl;
	bool own_uid_only;
	uint32_t is_shared;
	uint32_t takes_cm;
	uint32_t max_qps; /* in a group; 0: it takes none */
};

struct ipc_start {
	struct ipc_route route;
	char service[QPLINK_SERVICE_MAX + 1];
	uint32_t timeout_ms; /* CONNECT only; 0: the default */
	struct qp_options options;
	enum qp_kind qp_kind;
	enum qplink_drive drive; /* DAEMON only if the daemon proposed it; never AUTO */
	uint32_t qpn;
	uint32_t qp_handle; /* with DAEMON: ibv_qp.handle */
	uint64_t verbs;	    /* with DAEMON: the handle of an IPC_VERBS_ADD */
	struct ece ece;	    /* CONNECT only: what the QP can do */
	struct qp_extras extras;
	struct label label; /* CONNECT only */
	uint32_t waits;	    /* CONNECT only; if not 0, the client will ask again */
	bool has_plan;	    /* ACCEPT only: see IPC_FEATURE_PLANNED_ACCEPT */
	struct qp_plan plan;
};

struct ipc_request {
	uint64_t listener;	  /* 0 for a QP that joins a ready group */
	struct ipc_resolved path; /* route.peer is the caller's host, local what it dialled */
	struct offer offer;	  /* the caller's */
	struct qp_plan plan;	  /* what an accept without options would apply */
	uint32_t uid;		  /* the caller's, as its daemon says; UINT32_MAX if unknown */
	uint32_t pid;
	bool authenticated;
	uint8_t max_rd_in; /* the most that an accept can get */
	/*
	 * The inputs of the accept, for negotiate_accept(). A 1.0.0 daemon sends none. Decoding
	 * then leaves has_terms false and infers them from the plan, so a reader can always use
	 * them.
	 */
	struct qp_terms terms;
	bool has_terms;
	struct label label;
	uint32_t rd_in_is_scarce; /* if not 0, @max_rd_in is what the device has left, and may rise
				   */
};

struct ipc_ready {
	struct qp_plan plan;
	struct offer offer;	  /* the peer's */
	struct port_address port; /* ours */
	struct bytes record;	  /* READY only: opaque, to be kept for IPC_CLAIM */
	uint32_t path_state;	  /* enum qplink_path_state */
	uint32_t has_control;	  /* READY only: both daemons and both libraries take CONTROL */
};

/*
 * From the client, the reason is CLOSED, QP_FAILED, NO_RESOURCES, DEVICE_REMOVED or TIMED_OUT; for
 * a request it may also be CROSSED or NO_SERVICE.
 */
struct ipc_end {
	enum qplink_reason reason;
	struct bytes text;    /* no NUL. From the daemon, a sentence; from the client, a cause */
	uint32_t is_inferred; /* ENDED only: PEER_CLOSED, but a daemon found it gone, and saw no
				 close */
};

struct ipc_device {
	char name[QPLINK_DEVICE_MAX + 1];
	enum ipc_device_change {
		IPC_DEVICE_ADDED = 1,
		IPC_DEVICE_CHANGED = 2, /* a port's state or addresses */
		IPC_DEVICE_REMOVED = 3,
		IPC_DEVICE_ROUTES = 4,	 /* no device's: the routes or the settings have changed */
		IPC_DEVICE_FAILOVER = 5, /* a bond over it has changed its active link */
	} change;
};

struct ipc_query {
	char topic[32];
	struct ipc_resolve host; /* with no address unless the topic concerns a peer */
};

struct ipc_msg {
	enum ipc_op op;
	uint64_t handle;
	struct bytes data;
	union {
		struct ipc_hello hello;
		struct ipc_resolve resolve;
		struct ipc_resolved resolved;
		struct ipc_listen listen;
		struct ipc_start start;
		struct ipc_request request;
		struct ipc_ready move;
		struct ipc_ready ready;
		struct ece agreed; /* an acceptor's, for its reply */
		struct ipc_end end;
		struct ipc_device verbs; /* the name alone */
		struct ipc_device device;
		struct ipc_query query;
		enum qplink_path_state path_state;
	};
};

/* Appends a frame. If it does not fit, returns false and leaves the writer as it was. */
bool ipc_encode(struct wire *packet, const struct ipc_msg *msg);

/* Takes the next frame off a packet; false if it is malformed. Bytes stay in the packet. */
bool ipc_decode(struct wire *packet, struct ipc_msg *msg);

/* The data of a RESOLVED is a sequence of these: one for each local port that reaches the host. */
void ipc_rail(struct wire *rails, struct ipc_resolved *rail);

enum ipc_field_type {
	IPC_FIELD_TEXT = 1,
	IPC_FIELD_NUMBER = 2,
	IPC_FIELD_FLAG = 3, /* a number, 0 or 1 */
};

/* A row is a sequence of these, up to the end of its data. */
struct ipc_field {
	char key[48];
	enum ipc_field_type type;
	uint64_t number;
	char text[QPLINK_MESSAGE_MAX + 1];
};

void ipc_field(struct wire *row, struct ipc_field *field);

#endif
