/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The engine keeps a daemon's peers and connections, feeds their state machines (contact.h and
 * handshake.h), and turns their actions into calls of struct engine_ops. Everything that decides
 * retransmission, duplicates, ordering, liveness and reconciliation is here or below, with no I/O
 * and no clock of its own, so the daemon, the simulation and the fuzzers run the same code.
 *
 *   Object     What it is                                Owner
 *   engine     All of one daemon's protocol state        The caller
 *   peer       Another daemon                            The engine
 *   peer_link  The stream or the datagram way to a peer  Its peer
 *   peer_path  A pair of ports and GIDs (paths.h)        Its peer
 *   conn       One end of one attempt or connection      Its peer, until its time-wait is over
 *
 * The `user` pointers belong to the caller; the engine only carries them. To "greet" a peer is to
 * send it a HELLO. An "orphan" is a ready connection from before a restart that its application
 * has not claimed yet.
 *
 * There are no locks: one thread, the daemon's loop, makes every call and gets every callback.
 * After any call, call engine_run() before sleeping. Connections are freed only there and in
 * engine_hello(), so a pointer stays good for the rest of a callback. Callbacks about a connection
 * may call the engine_*() functions that take one; the others must not call back.
 */
#ifndef PROTO_ENGINE_ENGINE_H
#define PROTO_ENGINE_ENGINE_H

#include "proto/engine/contact.h"
#include "proto/engine/handshake.h"
#include "proto/engine/pacing.h"
#include "proto/engine/paths.h"
#include "proto/base/table.h"
#include "proto/base/timer.h"

/* One way to a peer. A connection keeps to the kind that it began on, until it ends. */
struct peer_link {
	struct peer *peer;
	enum link_kind kind;
	bool up;
	bool silent; /* up, but messages go unanswered: the address may be out of date */
	bool full;   /* set by ops->send(): nothing more leaves the queue until it has drained */
	usec_t heard_at;
	usec_t asked_at; /* on a stream, when a PING left that is still unanswered; or 0 */
	uint32_t users;	 /* connections that are live or closing */
	struct window window;
	struct conn *queue; /* whose pending message waits to be sent */
	struct pacing pacing;
};

static inline bool link_has_queued(const struct peer_link *link)
{
	return link->queue || link->pacing.queue;
}

/* A summary of the contact with a peer, for logs and reports. No decision depends on it. */
enum peer_state {
	PEER_CALLING, /* no HELLO has come from it yet */
	PEER_IDLE,    /* no connection uses it, so it is not watched */
	PEER_ALIVE,
	PEER_SILENT,  /* a PING has gone unanswered */
	PEER_AWAY,    /* its host answers, but its daemon does not */
	PEER_STOPPED, /* its daemon said GOODBYE */
	PEER_FOREIGN, /* it speaks uDAPL, which has none of the above */
	PEER_GONE,    /* it is being freed */
};

/* Why a peer's state changed. */
enum peer_cause {
	PEER_CAUSE_HELLO,
	PEER_CAUSE_RESTARTED, /* a HELLO with a new epoch */
	PEER_CAUSE_MESSAGE,
	PEER_CAUSE_GOODBYE,
	PEER_CAUSE_HOST_ANSWERED, /* its host gave a sign of life */
	PEER_CAUSE_NO_DAEMON,	  /* its host refused our greeting */
	PEER_CAUSE_USED,	  /* it has gained its first connection */
	PEER_CAUSE_UNUSED,	  /* it has lost its last one, or has had none for peers.forget */
	PEER_CAUSE_NO_ANSWER,
	PEER_CAUSE_REBOOTED,
	PEER_CAUSE_MERGED, /* it turned out to be a peer that we already knew */
	PEER_CAUSE_NO_MEMORY,
	PEER_CAUSE_SHUTDOWN, /* of this engine */
};

const char *peer_state_name(enum peer_state state);
const char *peer_cause_name(enum peer_cause cause);

struct peer {
	struct engine *engine;
	struct address address; /* where to greet it first */
	struct host_id id;	/* once contact.epoch is set */
	char name[HOST_NAME_SIZE];
	uint64_t hardware; /* see struct hello */
	bool foreign; /* speaks another protocol, without greetings, liveness or reconciliation */
	struct contact contact;
	usec_t daemon_heard_at; /* unlike contact.heard_at, not its kernel */
	enum peer_state state;
	uint32_t generation;	   /* ours, when we last may have dropped one of its connections */
	bool has_deferred_request; /* one of its requests waits for engine_recall_requests() */
	struct peer_link links[LINK_KINDS];
	struct conn *conns;
	uint32_t states[HS_GONE + 1]; /* how many of them are in each */
	uint32_t refusals; /* its requests that we have ended, and it has not confirmed */
	bool knows_ports;  /* those of this epoch have come, or none will */
	struct announced_port *ports;
	uint8_t port_count;
	struct peer_path *paths;
	void *user;

	/* The rest is private to the engine. */
	struct conn *by_caller; /* those that it asked for, by its id for them */
	struct caller *callers; /* by context; see pacing.h */
	struct alias *aliases;
	usec_t waiter_refused_at; /* when a request of its own that will come again was; or 0 */
	bool has_no_address;  /* its last one has passed to another host, so it cannot be greeted */
	bool knows_all_ports; /* none has been left out of @ports */
	bool has_path_news;   /* for the requests in @awaiting_path */
	uint32_t path_count;
	struct conn *awaiting_path;
	struct timer timer;
	UT_hash_handle by_id, by_epoch;
	struct peer *prev, *next;
};

struct conn {
	struct handshake hs;
	struct peer_link *link;
	struct conn_id local, remote;
	struct host_id host; /* for a claim: whom we expect at the peer's address */
	bool awaits_path;    /* see engine_await_path() */
	/* enum peer_feature: those that the REQ named, and from its answer on those agreed. */
	uint32_t features;
	uint64_t hardware;	/* for a claim: that host's */
	struct peer_path *path; /* NULL if none is known */
	struct process_id process, peer_process;
	struct offer offer, peer_offer;
	struct qp_plan plan;
	void *user;

	/* The rest is private to the engine. */
	struct payload *payload; /* what our REQ, REP or REJ carries besides the offer */
	uint32_t window_share;	 /* bytes of the link's window that its pending message takes up */
	bool is_paced; /* that message is in the link's paced queue, or has come from it */
	struct caller *caller;
	struct timer timer;
	UT_hash_handle by_local, by_caller;
	struct conn *prev, *next;
	struct conn *queue_prev,
		*queue_next; /* in its link's queue, or among those awaiting a path */
};

/* How a connection ended. Its bytes are good only during ops->ended(). */
struct ending {
	enum qplink_reason reason;
	enum hs_state stage; /* the state that it ended in */
	bool by_peer;
	struct bytes text; /* the cause, if known; a peer's may hold any bytes */
	struct bytes data; /* a reject's */
};

struct engine_ops {
	usec_t (*now)(struct engine *engine);

	/* Sends or drops a message on a link. Many may be gathered until engine_run() returns. */
	void (*send)(struct peer_link *link, const struct msg *msg);
	/* Sends a HELLO to one of the peer's addresses, dialling if need be. Comes repeatedly. */
	void (*greet)(struct peer *peer, const struct address *address);
	/* Whether an IP address is this host's own, now. */
	bool (*has_address)(struct engine *engine, const uint8_t ip[GID_SIZE]);
	/* Closes the stream, whose link is already down. */
	void (*hang_up)(struct peer *peer);
	void (*peer_freed)(struct peer *peer);
	/* Optional: an ECHO or RECEIPT has come. */
	void (*probe)(struct peer_link *link, const struct msg *msg);
	/* Optional: a LISTENING has come. */
	void (*listening)(struct peer *peer, const char *service);
	/* Optional: a CONTROL has come for a ready connection. */
	void (*control)(struct conn *conn, struct bytes data);
	/* Optional: the engine is done with a connection, time-wait included. */
	void (*conn_freed)(struct conn *conn);

	/* Whether datagrams can pass between a path's local port and the peer's @port. */
	enum path_standing (*path_standing)(const struct peer_path *path,
					    const struct announced_port *port);
	/* Sends or drops a CHECK, alone in a datagram, to path->service_qpn. */
	void (*send_check)(const struct peer_path *path, const struct msg *msg);
	/*
	 * The path has become usable, has ceased to be, or has failed a round. Its state may be the
	 * same as @before. This may end connections, and bring links up.
	 */
	void (*path_changed)(struct peer_path *path, enum qplink_path_state before);
	/* See engine_await_path(). */
	void (*choose_path)(struct conn *conn);

	/*
	 * Looks at a new request. To turn it away, leaving no trace, returns a fault's errno. To
	 * defer it, unanswered until the caller sends it again, returns -EAGAIN. To let it in, sets
	 * @uid to the user who will decide.
	 */
	int (*admit)(struct peer_link *link, const struct msg *req, uint32_t *uid,
		     struct fault *fault);
	/* Follows admit() at once, unless memory ran out. */
	void (*request)(struct conn *conn, const struct msg *req);
	/* The peer has a connection from an earlier epoch of ours that nobody has claimed yet. */
	void (*orphan)(struct conn *conn);
	/*
	 * Moves the QP to RTS by conn->plan, now or later, and then calls engine_moved() or
	 * engine_close(). For a caller, @data is the accept's private data.
	 */
	void (*move_qp)(struct conn *conn, struct bytes data);
	/* Optional: @cause has just moved the connection to another state. Must not call back. */
	void (*state_changed)(struct conn *conn, enum hs_state before,
			      const struct hs_input *cause);
	/* Optional: the same for a peer, whose new state is peer->state. Must not call back. */
	void (*peer_state_changed)(struct peer *peer, enum peer_state before,
				   enum peer_cause cause);
	void (*ready)(struct conn *conn);
	/* The last call about a connection, made once however it ends. */
	void (*ended)(struct conn *conn, const struct ending *ending);
};

/* A request that we have ended is kept until its peer confirms that, but not without limit. */
#define REFUSALS_MAX 65536U

struct engine_config {
	struct timing timing;
	uint32_t window; /* unanswered bytes on a datagram link */
	uint32_t max_peers;
	uint32_t max_remembered; /* per peer: ends of attempts that we never saw begin */
};

struct engine_stats {
	uint64_t sent, received;
	uint64_t resent; /* for want of an answer */
	uint64_t stale;	 /* messages for no connection that we know */
	uint64_t checks; /* CHECKs sent */
};

struct engine {
	const struct engine_ops *ops;
	struct engine_config config; /* may be changed at any time */
	struct hello self;	     /* all but the fields that differ from peer to peer */
	struct engine_stats stats;
	struct peer *peers;
	uint32_t peer_count;
	uint32_t states[HS_GONE + 1]; /* how many connections are in each */

	/* The rest is private to the engine. */
	uint64_t first_serial, next_serial;
	struct conn *by_local;
	struct peer *by_id, *by_epoch;
	struct alias *aliases;
	bool may_have_stopped_fabric_peers; /* see peer_is_stopped_on_fabric() */
	struct timer_heap conn_timers, peer_timers;
};

/* @self needs its id, epoch, start and name. @seed is random, and differs at each start. */
void engine_init(struct engine *engine, const struct engine_ops *ops,
		 const struct engine_config *config, const struct hello *self, uint64_t seed);

/*
 * Frees everything, without telling peers or calling ops->ended(), and asserts that no count is
 * left.
 */
void engine_destroy(struct engine *engine);

/* Runs timers and sends what is queued. Returns when it must run again. */
usec_t engine_run(struct engine *engine);

/* Tells the peers that this daemon is stopping. No answer comes, so it may be said again. */
void engine_goodbye(struct engine *engine);

/* Has the peers send again the requests that ops->admit() has deferred. */
void engine_recall_requests(struct engine *engine);

/* Tells the peers whose callers have lately been waiting for a service that this one is there. */
void engine_announce_listener(struct engine *engine, const char *service);

/* Peers and links. */

/* The peer at an address, or NULL. */
struct peer *engine_address_owner(struct engine *engine, const struct address *address);

/* Whether the peer has been met at this address, and nobody else has answered there since. */
bool engine_peer_has_address(const struct peer *peer, const struct address *address);

/*
 * The same as engine_address_owner(), but makes one if need be, which is unidentified until a HELLO
 * comes from it.
 */
struct peer *engine_peer_at(struct engine *engine, const struct address *address,
			    struct fault *fault);

/* A new peer that speaks another protocol. It is freed once it has no connections. */
struct peer *engine_peer_foreign(struct engine *engine, const struct address *address,
				 struct fault *fault);

/* These return NULL for a peer that we have not met. */
struct peer *engine_peer_by_id(struct engine *engine, const struct host_id *id);
struct peer *engine_peer_by_epoch(struct engine *engine, uint64_t epoch);

/*
 * Takes in a HELLO, and returns who sent it. @from is where that daemon listens. If it is an
 * answer, and from another host than the one that we knew there, that one has lost the address,
 * or has rebooted if their names and hardware are the same.
 *
 * Any other peer may be freed meanwhile. A peer that has restarted comes back with its links
 * down. Returns NULL with a fault to refuse; the reason is NONE for an outdated HELLO.
 */
struct peer *engine_hello(struct engine *engine, const struct address *from,
			  const struct hello *hello, struct fault *fault);

/* Takes in any other message. */
void engine_receive(struct peer_link *link, const struct msg *msg);

/* The link is new, or has a new address. Whatever is unanswered goes out again. */
void engine_link_up(struct peer_link *link);
void engine_link_down(struct peer_link *link);
void engine_link_drained(struct peer_link *link);

/* The link cannot be had for now, so the requests that wait for nothing else fail. */
void engine_link_failed(struct peer_link *link, const struct fault *fault);

/*
 * A greeting to @address failed. UNREACHABLE and NO_RESOURCES say nothing of the host; any other
 * reason means that it answered, and so is alive.
 */
void engine_greeting_failed(struct peer *peer, const struct address *address,
			    const struct fault *fault);

/* The peer's host, if not its daemon, gave a sign of life @ago. */
void engine_peer_alive(struct peer *peer, usec_t ago);

/* Connections. */

/* What the local end brings to a connect or an accept. The engine copies the data. */
struct proposal {
	struct local_end end;
	struct process_id process;
	struct bytes data;
	bool is_slow_to_move; /* an acceptor's: its move takes long enough to be worth an OFFER */
};

struct connect_request {
	struct proposal proposal;
	uint32_t uid;
	const char *service;
	const struct address *called;
	struct label label;
	usec_t timeout;
	/*
	 * enum peer_feature. Unless the peer has all but the optional ones, the attempt fails with
	 * VERSION_MISMATCH.
	 */
	uint32_t features;
};

/* No callback comes before this returns, and nothing is sent before engine_run(). */
struct conn *engine_connect(struct peer_link *link, const struct connect_request *request,
			    struct fault *fault);

/* These do nothing unless the connection is at that stage. Failures go to ops->ended(). */
void engine_accept(struct conn *conn, const struct proposal *proposal);
void engine_moved(struct conn *conn);
void engine_notify(struct conn *conn);

/* Sends a CONTROL once, or drops it if the connection is not ready or no link has room. */
void engine_send_control(struct conn *conn, struct bytes data);

/* Rejects, cancels or disconnects. The peer gets the reason, @cause (may be NULL) and @data. */
void engine_close(struct conn *conn, enum qplink_reason reason, const char *cause,
		  struct bytes data);

/* Fills in what engine_claim() will need after a restart. */
void engine_make_claim(const struct conn *conn, struct claim *claim);

/*
 * Returns the connection, which is new or was an orphan; or NULL, with why it has ended or
 * cannot be had. The caller must check that the claimant is the user in claim->local.
 */
struct conn *engine_claim(struct engine *engine, const struct claim *claim, struct fault *fault);

#endif
