/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Negotiation: what two ends offer each other, and the QP attributes that follow from it.
 *
 * Each end has terms (what its daemon allows) and options (what its application asks for). From
 * them comes its offer, which travels in a REQ or REP. From both offers comes its plan, the
 * attributes of RTR and RTS. All are plain data that the caller owns, and every function is pure,
 * so any thread may call it, in the daemon or in the library.
 */
#ifndef PROTO_QP_NEGOTIATE_H
#define PROTO_QP_NEGOTIATE_H

#include "proto/base/address.h"
#include "proto/base/fault.h"

#define DEPTH_MAX 255
#define PSN_MASK 0xffffffU
#define FLOW_LABEL_MASK 0xfffffU

/* The values are those of enum ibv_qp_type. */
enum qp_kind {
	QP_RC = 2,
	QP_UC = 3,
	QP_UD = 4,
	QP_XRC_SEND = 9,
	QP_XRC_RECV = 10,
};

/* What negotiation needs to know about a kind of QP. */
struct qp_type {
	enum qp_kind kind;
	enum qp_kind peer_kind; /* what the other end must be */
	const char *name, *name_with_article;
	bool serves_reads, issues_reads; /* and atomics; without, that depth is 0 */
	bool is_in_first_release;	 /* and only these can be moved by the daemon */
};

/* Returns NULL for a kind that this release cannot connect, such as a later release may send. */
const struct qp_type *qp_type_find(unsigned int kind);

/* The kind that can answer a request with this one. An unknown kind is returned as it is. */
enum qp_kind qp_kind_facing(unsigned int kind);

/*
 * Fails with NO_PATH, naming the type, unless this release can connect the QP that a peer offers.
 */
int qp_type_check_offered(unsigned int kind, struct fault *fault);

enum fabric_kind {
	FABRIC_UNSTATED = 0, /* the sender's protocol does not say */
	FABRIC_INFINIBAND = 1,
	FABRIC_ROCE_V1 = 2,
	FABRIC_ROCE_V2 = 3,
};

/* The values are those of enum ibv_mtu. */
enum mtu_code {
	MTU_256 = 1,
	MTU_512 = 2,
	MTU_1024 = 3,
	MTU_2048 = 4,
	MTU_4096 = 5,
};

static inline uint32_t mtu_bytes(enum mtu_code code)
{
	return 128U << code;
}

enum port_flag {
	PORT_NEEDS_GRH = 1 << 0, /* even within its InfiniBand subnet, as on SR-IOV functions */
	PORT_FIXED_MTU = 1 << 1, /* its QPs use the port's MTU, whatever RTR says */
	PORT_LACKS_UD = 1 << 2,	 /* only in a HELLO: this is why it names no service QP */
};

/* A port as others address it. */
struct port_address {
	uint8_t gid[GID_SIZE];
	uint16_t lid;
	uint8_t fabric; /* enum fabric_kind */
	uint8_t mtu;	/* enum mtu_code */
	uint32_t flags; /* enum port_flag */
};

/* Whether both name the same GID of the same port. */
bool ports_are_same(const struct port_address *one, const struct port_address *other);

/* Whether packets between two InfiniBand ports have to cross a router. */
bool ports_are_in_different_subnets(const struct port_address *one,
				    const struct port_address *other);

/* What InfiniBand's subnet administrator says of a path. All is 0 if it has not been heard. */
struct path_record {
	uint16_t dlid; /* the peer's, or that of a router towards it */
	uint16_t pkey;
	uint8_t sl;
	uint8_t mtu;	     /* enum mtu_code */
	uint8_t rate;	     /* enum ibv_rate */
	uint8_t packet_life; /* in the unit of a QP's timeout */
	uint8_t hop_limit;   /* above 0, the path needs a GRH */
	uint8_t traffic_class;
};

/* Vendor options that two adapters agree on: "enhanced connection establishment". */
struct ece {
	uint32_t vendor_id; /* 0: there are none */
	uint32_t options;
};

/* P_Keys as they stand in a port's table, so with their membership bits. 0 is unstated. */
struct held_pkeys {
	uint16_t chosen;
	uint16_t first; /* the one at index 0, to which a caller that named none can change */
};

/* What only some connections have. Each is 0 otherwise. */
struct qp_extras {
	uint32_t flow_label;
	uint32_t qkey;	  /* of a UD QP */
	uint32_t srq_num; /* of the SRQ that an XRC receiving QP feeds */
};

/* What a REQ or a REP says about its sender's QP. */
struct offer {
	struct port_address port;
	uint32_t qpn;
	uint32_t psn;	 /* of the first packet that the sender will send */
	uint16_t pkey;	 /* as an application or the settings named it; else 0 */
	uint8_t qp_kind; /* enum qp_kind */
	uint8_t rd_in;
	uint8_t rd_out;
	uint8_t min_rd_out;
	uint8_t traffic_class;
	uint8_t sl;
	bool rd_out_fixed;  /* it will use its rd_out whatever we answer; never a native peer */
	bool names_our_psn; /* the kernel's manager does: we must send from @our_psn */
	uint32_t our_psn;

	/* A 1.0.0 or uDAPL peer states none of these, nor the port's flags. */
	struct held_pkeys held;
	struct path_record record;
	struct ece ece; /* in a request, what the caller can do; in a reply, what was agreed */
	struct qp_extras extras;
};

/* What a caller's library tells the listener's beside the private data. */
struct label {
	uint64_t key;	      /* two ends have one connection with it at a time; 0: none */
	uint64_t caller;      /* the caller's context, which decides between calls that cross */
	uint32_t rank, ranks; /* the caller's place in its mesh, and the mesh's size; else 0 */
	uint64_t group;	      /* random, and the same for all QPs of a group; 0: none */
	uint32_t qp_index;
	uint32_t qps; /* how many the group starts with; 0 if this QP is added to a ready one */
};

static inline bool label_is_empty(const struct label *label)
{
	return !label->key && !label->group;
}

static inline bool label_joins_group(const struct label *label)
{
	return label->group && !label->qps;
}

#define OPTION_UNSET (-1)

/* Per-connection attributes. An application may leave any OPTION_UNSET; settings fill them in. */
struct qp_options {
	int32_t rd_in;
	int32_t rd_out;
	int32_t min_rd_out;
	int32_t mtu; /* an upper bound, in bytes */
	int32_t timeout;
	int32_t retry_cnt;
	int32_t rnr_retry;
	int32_t min_rnr_timer;
	int32_t traffic_class;
	int32_t sl;
	int32_t pkey; /* a value, not an index; 0: the daemon chooses */
	int32_t hop_limit;
};

void qp_options_init(struct qp_options *options);

/* Fails, naming the attribute and its range, if an option is out of range. */
int qp_options_check(const struct qp_options *options, struct fault *fault);

/* The local port and GID chosen for a connection, with the depths that it can have at most. */
struct local_path {
	struct port_address address;
	uint8_t port_num;
	uint8_t gid_index;
	uint8_t max_rd_in;
	uint8_t max_rd_out;
	struct path_record record;
};

/* Every attribute of RTR and RTS, as plain data. */
struct qp_plan {
	uint8_t dgid[GID_SIZE];
	uint32_t dest_qpn;
	uint32_t rq_psn;
	uint32_t sq_psn;
	uint32_t static_rate; /* enum ibv_rate; 0: the port's own */
	uint32_t flow_label;
	uint16_t dlid;
	uint16_t pkey_index;
	uint8_t qp_kind; /* enum qp_kind */
	uint8_t port_num;
	uint8_t sgid_index;
	uint8_t mtu;   /* enum mtu_code */
	uint8_t rd_in; /* above 0, RTR also grants remote read and atomic access */
	uint8_t rd_out;
	uint8_t timeout;
	uint8_t retry_cnt;
	uint8_t rnr_retry;
	uint8_t min_rnr_timer;
	uint8_t traffic_class;
	uint8_t sl;
	uint8_t hop_limit;
	bool is_global;
};

bool plans_equal(const struct qp_plan *one, const struct qp_plan *other);

/*
 * What the daemon decides about one end, before the application has its say. For an accept they
 * are fixed when the request is shown, and the library is given a copy, so that both arrive at the
 * same plan.
 */
struct qp_terms {
	struct local_path path;
	struct qp_options defaults; /* from the settings; none is OPTION_UNSET */
	uint32_t psn;
};

/* All that one end brings to a negotiation. */
struct local_end {
	struct qp_terms terms;
	struct qp_options options; /* the application's */
	uint32_t qpn;
	enum qp_kind qp_kind;
	struct held_pkeys held; /* a caller's; an acceptor's follow when its QP is moved */
	struct ece ece;		/* likewise */
	struct qp_extras extras;
};

/* The largest depth up to @wanted that stays within @peer_rd_in even if a driver rounds it up. */
uint8_t negotiate_clamp(uint8_t wanted, uint8_t peer_rd_in);

/* Gives the caller's offer, and the part of its plan that does not depend on the answer. */
void negotiate_request(const struct local_end *local, struct offer *request, struct qp_plan *plan);

/*
 * Gives the acceptor's offer and its whole plan, except for the P_Key's index. The daemon's draft,
 * the library's plan and the accept itself all come from here. The plan is filled in even when
 * the depths or ports are refused, since a draft is shown either way.
 */
int negotiate_accept(const struct local_end *local, const struct offer *request,
		     struct offer *reply, struct qp_plan *plan, struct fault *fault);

/* Completes the caller's plan, or fails if the reply does not fit the request. */
int negotiate_reply(const struct offer *request, const struct offer *reply, struct qp_plan *plan,
		    struct fault *fault);

/*
 * Makes a completed plan follow @ours->record, or fails if the path needs a record and there is
 * none. negotiate_accept() includes this step. A caller takes it once it has a record.
 */
int negotiate_path(const struct offer *ours, const struct offer *theirs, bool timeout_is_named,
		   struct qp_plan *plan, struct fault *fault);

/* Fails if the path between two ports cannot be guessed. */
int negotiate_without_record(const struct port_address *local, const struct port_address *remote,
			     struct fault *fault);

/* Fails, naming both, unless packets can pass between the two ports. */
int negotiate_ports(const struct port_address *local, const struct port_address *remote,
		    struct fault *fault);

#endif
