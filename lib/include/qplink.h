/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libqplink connects RDMA queue pairs (QPs) through this host's qplinkd.
 *
 *   caller                      listener
 *   qplink_open()               qplink_open()
 *                               qplink_listen()
 *   qplink_resolve()
 *   qplink_create_qp()
 *   post receives
 *   qplink_connect() ---------> qplink_get_request()
 *                               qplink_create_qp()
 *                               post receives
 *                    <--------- qplink_accept()
 *   qplink_conn_close()         qplink_conn_close()
 *
 * Errors. A call returns 0 or a negative errno, and after a failure qplink_last_reason() and
 * qplink_last_message() say why. A call refused for its arguments, or made at the wrong stage,
 * changes nothing. A connection that has ended stays a valid handle until it is closed, and
 * calls on it fail with the reason for its end. Where nothing has failed, the reason is
 * QPLINK_REASON_NONE: after a wait's -EAGAIN or -EINTR, -ENODATA and -EINPROGRESS.
 *
 * Blocking. A call with a twin named _start is that twin plus a wait. The twin never blocks; if it
 * returns 0, one event reports the outcome. The blocking call returns the outcome instead, and
 * leaves no event. A call that makes, flushes or destroys verbs objects takes as long as the driver
 * does, but holds up no other thread. Calls made in a burst may be held to share a packet, for
 * about 1 ms. They go at once with qplink_flush(), and when a thread waits or finds no event left.
 * A close or a reject is never held.
 *
 * Structs. Set `size` to sizeof the struct and the rest to zero, then fill in what you need. NULL
 * in place of options means all defaults. Nothing that options point to is needed after the
 * call, except verbs objects.
 *
 * Threads. Any thread may make any call. Closing a handle makes the calls that are blocked on it
 * fail; no call may start on it afterwards. No call is a cancellation point, and signals do not
 * end a wait: see qplink_interrupt(). In a forked child, calls on the parent's handles fail or
 * do nothing, and the child may open a context of its own.
 *
 * Restarts. Listeners and ready connections outlive the daemon. Handshakes under way fail with
 * QPLINK_REASON_DAEMON_RESTARTED, and new calls wait for its return until their deadline.
 *
 * Releases. Later ones may add values to any enum, and fields to any struct with a `size`.
 */
#ifndef QPLINK_H
#define QPLINK_H

#include <infiniband/verbs.h>
#include <qplink/types.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#ifdef __cplusplus
extern "C" {
#endif

struct qplink_context;
struct qplink_listener;
struct qplink_conn;
struct qplink_pool;
struct qplink_mesh;
struct qplink_query;
struct qplink_conn_options;

/* The release of this header. qplink_version() gives that of the library. */
#define QPLINK_VERSION_MAJOR 1
#define QPLINK_VERSION_MINOR 1
#define QPLINK_VERSION_PATCH 0

/* As the timeout of a wait. With 0, a call does not wait at all. */
#define QPLINK_FOREVER (-1)

/* Bytes in an address as text, without the NUL. */
#define QPLINK_ADDRESS_MAX 71

/*
 * Errors and names
 */

/* Why a call last returned an error in this thread. Both last until the next that does. */
enum qplink_reason qplink_last_reason(void);
const char *qplink_last_message(void);

/* Stable lower-case names, such as "no_service", "tcp" and "daemon". Never NULL. */
const char *qplink_reason_name(enum qplink_reason reason);
const char *qplink_transport_name(enum qplink_transport transport);
const char *qplink_drive_name(enum qplink_drive drive);
const char *qplink_path_state_name(enum qplink_path_state state);

/* The positive errno that stands for a reason; 0 for QPLINK_REASON_NONE. */
int qplink_reason_errno(enum qplink_reason reason);

/* The library's release, such as "1.0.0". */
const char *qplink_version(void);

/*
 * Contexts
 */

enum qplink_open_flags {
	/* Move QPs in this process, and never pass a verbs descriptor to the daemon. */
	QPLINK_OPEN_DRIVE_CLIENT = 1 << 0,
	/* If the daemon is not running yet, wait for it until the deadline. */
	QPLINK_OPEN_WAIT = 1 << 1,
};

struct qplink_open_options {
	size_t size;
	const char *socket;  /* default: $QPLINK_SOCKET, else QPLINK_DEFAULT_SOCKET */
	uint32_t timeout_ms; /* for the daemon's greeting; default 10 s */
	uint32_t flags;	     /* enum qplink_open_flags */
};

/* Connects to the daemon; by default, fails at once if there is none. A process needs only one. */
int qplink_open(const struct qplink_open_options *options, struct qplink_context **context);

/*
 * Closes every handle that is still open, in order, and frees the context. Waits for the
 * transitions in flight on QPs in your own verbs contexts, however long a stopped daemon takes. On
 * the library's devices it waits up to 3 s for the daemon, and then leaves such a QP to end with
 * its device. Destroy what you made on the library's devices first. NULL is allowed.
 */
void qplink_close(struct qplink_context *context);

/* Sends at once what a burst of calls has left waiting to share a packet. Never blocks. */
int qplink_flush(struct qplink_context *context);

/*
 * Events
 */

/* Later releases may add types: ignore those that you do not know. */
enum qplink_event_type {
	QPLINK_EVENT_RESOLVED = 1,   /* qplink_resolve_start() succeeded */
	QPLINK_EVENT_QP_CREATED = 2, /* qplink_create_qp_start() succeeded */
	QPLINK_EVENT_REQUEST = 3, /* `conn` is new, and yours to close; `user` is the listener's */
	QPLINK_EVENT_MOVE = 4,	  /* manual connections: apply RTR and RTS, then confirm */
	QPLINK_EVENT_READY = 5,	  /* the QP is in RTS, and the peer's can receive */
	QPLINK_EVENT_FAILED = 6,  /* the connection ended before it was ready */
	QPLINK_EVENT_DISCONNECTED = 7,	 /* it ended after it was ready */
	QPLINK_EVENT_RELEASED = 8,	 /* see qplink_conn_close(); only `user` is set */
	QPLINK_EVENT_LISTENING = 9,	 /* qplink_listen_start() succeeded */
	QPLINK_EVENT_LISTEN_FAILED = 10, /* it failed, or the listener was lost later */
	QPLINK_EVENT_QUERY = 11,	 /* qplink_query_next() has something to return */
	QPLINK_EVENT_DEVICE_ADDED = 12,
	QPLINK_EVENT_DEVICE_CHANGED = 13, /* a port's state or addresses */
	QPLINK_EVENT_DEVICE_REMOVED = 14, /* close what uses it: its removal may wait for that */
	QPLINK_EVENT_PATH_DOWN = 15, /* a ready connection's packets no longer cross; it goes on */
	QPLINK_EVENT_PATH_UP = 16,   /* they cross again */
	QPLINK_EVENT_CONTROL = 17,   /* qplink_get_control() has messages to return */
	QPLINK_EVENT_CONTROL_ROOM = 18,	   /* qplink_send_control() was refused, and now has room */
	QPLINK_EVENT_PEER_FINISHED = 19,   /* the peer has called qplink_finish() */
	QPLINK_EVENT_QP_LOST = 20,	   /* the member `conn` has ended; its group goes on */
	QPLINK_EVENT_DEVICE_FAILOVER = 21, /* a bond over the device has changed its active link */
};

/* A plain copy, with nothing to acknowledge or free. Fields that do not apply are zero. */
struct qplink_event {
	size_t size;
	enum qplink_event_type type;
	enum qplink_reason reason;
	struct qplink_conn *conn;
	struct qplink_listener *listener;
	struct qplink_query *query;
	void *user;			      /* the handle's user pointer */
	char device[QPLINK_DEVICE_MAX + 1];   /* in REQUEST, path and device events */
	char message[QPLINK_MESSAGE_MAX + 1]; /* the reason, as a sentence */
};

/*
 * Takes the oldest event; set event->size first. Returns -EAGAIN if none came in time. Closing a
 * handle withdraws its events. Nobody has to read events: connections are served regardless, and
 * what waits is bounded by the number of handles and devices.
 */
int qplink_get_event(struct qplink_context *context, struct qplink_event *event, int timeout_ms);

/*
 * Returns a descriptor that is readable exactly while events wait, or a negative errno. Poll it;
 * never read or close it.
 */
int qplink_fd(struct qplink_context *context);

/*
 * Makes one wait with a timeout argument return -EINTR: one that is blocked now, or else the next
 * that would block. Safe in a signal handler.
 */
void qplink_interrupt(struct qplink_context *context);

/*
 * Listeners
 */

enum qplink_listen_flags {
	QPLINK_LISTEN_UDAPL = 1 << 0,	/* also over scm and ucm; the service must be a number */
	QPLINK_LISTEN_OWN_UID = 1 << 1, /* refuse callers with another uid */
	QPLINK_LISTEN_NO_REQUEST_EVENTS = 1 << 2, /* requests go to qplink_get_request() alone */
	/* Split the requests with this user's other such listeners on the same terms. */
	QPLINK_LISTEN_SHARED = 1 << 3,
	/* Take callers of the kernel's connection manager too; the service must be a port. */
	QPLINK_LISTEN_CM = 1 << 4,
};

struct qplink_listen_options {
	size_t size;
	void *user;
	const char *device;  /* connect on this device only, as your own PD or SRQ requires */
	const char *address; /* only requests to this numeric IP; 0.0.0.0 and :: mean a family */
	uint32_t backlog;    /* undecided requests at once; further callers wait their turn */
	uint32_t timeout_ms; /* for registering with the daemon */
	uint64_t flags;	     /* enum qplink_listen_flags */
	struct qplink_pool *pool; /* accept every request unasked, with a QP from here */
	const struct qplink_conn_options *accept; /* with a pool: the options of each accept */
	uint64_t max_qps; /* take groups of up to this many QPs; by default, none */
};

/*
 * Offers a service: a name of up to QPLINK_SERVICE_MAX bytes, or NULL for any free port number.
 * If either call fails, there is no handle to close.
 *
 * A listener with a pool accepts by itself. In place of REQUEST you get READY, with `listener` set
 * and a `conn` that is new and yours to close. Attempts that fail before then are not shown. At
 * most `backlog` connections wait for you to take them. If the pool has your own verbs objects, the
 * listener is bound to their device.
 */
int qplink_listen(struct qplink_context *context, const char *service,
		  const struct qplink_listen_options *options, struct qplink_listener **listener);
int qplink_listen_start(struct qplink_context *context, const char *service,
			const struct qplink_listen_options *options,
			struct qplink_listener **listener);

/*
 * The service's name. One that the daemon picks is known once the listener is listening, and so is
 * the @ADDRESS that it adds in a container if another network namespace has the name.
 */
const char *qplink_listener_service(struct qplink_listener *listener);

/* The pointer that its events carry, and that its requests start with. */
void qplink_listener_set_user(struct qplink_listener *listener, void *user);
void *qplink_listener_user(struct qplink_listener *listener);

/*
 * Takes the oldest request, in place of its event; -EAGAIN if none came in time. The connection
 * starts with the listener's user pointer. Accept or reject it, and close it in the end. From
 * a listener with a pool, it takes the oldest connection that has become ready.
 */
int qplink_get_request(struct qplink_listener *listener, struct qplink_conn **conn, int timeout_ms);

/*
 * A completion may come for a QP whose connection a listener with a pool has not shown you yet. Use
 * only its QP number, since the library may destroy that QP and release its buffers at any time.
 * This takes that connection out of turn, and calls qplink_notify() on it. Its READY event still
 * comes, without `listener`. If this fails, and so does qplink_find_conn(), the QP is gone or idle,
 * and the completion means nothing.
 */
int qplink_listener_notify(struct qplink_listener *listener, uint32_t qpn,
			   struct qplink_conn **conn);

/*
 * Takes no more requests, and gives those that it has not shown or accepted to another listener
 * that shares the service. A listener with a pool still shows the connections that it has begun to
 * accept. After the last of them, qplink_get_request() fails with QPLINK_REASON_CLOSED.
 */
int qplink_listener_stop(struct qplink_listener *listener);

/* Stops it, ends the connections not yet taken, and leaves the others alone. NULL is allowed. */
void qplink_listener_close(struct qplink_listener *listener);

/*
 * Choosing a path
 */

enum qplink_resolve_flags {
	/* Deal a group's QPs to all the ports that reach the host. This waits for its daemon. */
	QPLINK_RESOLVE_ALL_RAILS = 1 << 0,
};

struct qplink_resolve_options {
	size_t size;
	void *user;
	const char *source; /* a numeric IP address of this host */
	const char *device;
	uint32_t port_num;
	enum qplink_transport transport;
	uint32_t timeout_ms;
	uint32_t flags; /* enum qplink_resolve_flags */
	uint64_t qps;	/* above 0, the handle is a group of so many QPs, up to QPLINK_GROUP_MAX */
};

/*
 * Makes a connection handle and picks the device, port and GID that reach @host: HOST, HOST:PORT,
 * an IPv6 address, [IPV6]:PORT, gid/GID/QPN or lid/LID/QPN. PORT is that of the host's daemon.
 * If several ports could serve, it waits up to 1.5 s to learn which of them works.
 * Names are looked up on another thread, and an answer is reused for a second. If either call
 * fails, there is no handle to close.
 */
int qplink_resolve(struct qplink_context *context, const char *host,
		   const struct qplink_resolve_options *options, struct qplink_conn **conn);
int qplink_resolve_start(struct qplink_context *context, const char *host,
			 const struct qplink_resolve_options *options, struct qplink_conn **conn);

/*
 * Devices and QPs
 *
 * The library keeps one verbs context and one PD for each device, shared by all connections. They
 * last until qplink_close(), or until the device is removed and nothing holds it any more. An open
 * connection that has used them holds it.
 */

/* Those of a resolved or requested connection's device. NULL on failure, with the last error. */
struct ibv_context *qplink_verbs(struct qplink_conn *conn);
struct ibv_pd *qplink_pd(struct qplink_conn *conn); /* once there is a QP, that QP's PD */

/*
 * Holds a device, for objects that outlive connections. Its context is (*pd)->context. A @name of
 * NULL means the default device, which is the first by name with an active port. The asynchronous
 * events of these contexts are yours to read and acknowledge: qplink never reads them.
 */
int qplink_hold_device(struct qplink_context *context, const char *name, struct ibv_pd **pd);
void qplink_release_device(struct qplink_context *context, struct ibv_pd *pd);

/* These hold whatever the connection's options say, and make the library move the QP itself. */
enum qplink_qp_flags {
	QPLINK_QP_NO_REMOTE_WRITE = 1 << 0,
	QPLINK_QP_NO_REMOTE_ATOMIC = 1 << 1,
};

/* Objects given here stay yours. They must share one verbs context, on the connection's device. */
struct qplink_qp_options {
	size_t size;
	struct ibv_pd *pd;	/* default: the SRQ's, else the library's */
	struct ibv_cq *send_cq; /* in place of either or both, the library makes one CQ, */
	struct ibv_cq *recv_cq; /* which goes with the QP */
	struct ibv_comp_channel *channel; /* for that CQ; acknowledge its events before closing */
	struct ibv_srq *srq;
	void *qp_context;	  /* also the cq_context of the library's CQ */
	struct ibv_qp_cap cap;	  /* zeros: 64 work requests and 1 SGE each way, no inline data */
	enum ibv_qp_type qp_type; /* RC, UC or UD; default: UC if the request is, else RC */
	uint32_t sq_sig_all;
	uint32_t flags; /* enum qplink_qp_flags */
};

/*
 * Creates the connection's QP, in INIT, so that receives can be posted before connect or accept.
 * If qplink_create_qp() fails, the handle stays usable. The twin makes many QPs at once, on other
 * threads. Its failure ends the connection.
 */
int qplink_create_qp(struct qplink_conn *conn, const struct qplink_qp_options *options);
int qplink_create_qp_start(struct qplink_conn *conn, const struct qplink_qp_options *options);

/*
 * Uses your own RC, UC or XRC QP instead, which must be in RESET or INIT, and leaves it in INIT. Do
 * not modify or destroy it until qplink_conn_close() has given it back.
 *
 * A UD QP of yours can serve any number of connections on its port. It may be in RTS, is left in
 * RTS, and is never flushed.
 */
int qplink_set_qp(struct qplink_conn *conn, struct ibv_qp *qp);

/* The QP, whose send_cq and recv_cq are there to poll; NULL if there is none. */
struct ibv_qp *qplink_qp(struct qplink_conn *conn);

/*
 * On a UD connection that is ready, or has brought you data: the address handle of the peer, which
 * goes with the connection. Send to the info's peer_qpn and peer_qkey, up to its MTU. Otherwise
 * NULL.
 */
struct ibv_ah *qplink_ah(struct qplink_conn *conn);

/*
 * The open connection of yours that has this QP, as for a completion's qp_num; or NULL. Each device
 * numbers its QPs by itself, so @device is its name. It also finds a member that is joining one of
 * your groups from a pool, whose READY or FAILED then follows.
 */
struct qplink_conn *qplink_find_conn(struct qplink_context *context, const char *device,
				     uint32_t qpn);

/*
 * Groups
 *
 * A group is a connection with several QPs, which connect together or not at all. Resolve with
 * `qps`, or listen with `max_qps`, and use the handle like any other: it has one request, one
 * outcome, one private data and one stream of control messages.
 *
 * Each QP has a handle too, a member, with its own device, info and user pointer. Give the members
 * their QPs one by one, or all at once through the group, where a failure ends it. QP_CREATED comes
 * when all have one. The members belong to the group and go with it, unless you close them earlier.
 *
 * A ready group ends when either end ends it, or with its last QP. Until then a member gets
 * PATH_DOWN and PATH_UP, and QP_LOST when it ends alone, as by qplink_disconnect(). Its events
 * carry the group's user pointer while it has none.
 *
 * The caller adds a QP by connecting another handle with `join`. That one has its own outcome. The
 * acceptor gets a REQUEST with no listener, or only READY if its group's QPs came from a pool.
 */

/*
 * The member with an index below the info's `qps`, which is the same on both hosts; or NULL if it
 * has been closed. A connection that is no group is its own member 0.
 */
struct qplink_conn *qplink_member(struct qplink_conn *conn, uint32_t index);

/*
 * Pools of QPs that are made ahead
 *
 * Making a QP takes longer than connecting it. A pool's QPs wait in INIT, and are replaced on
 * another thread once none has been taken for 20 ms, or as soon as the pool runs out. Those that a
 * mesh takes are not replaced.
 */

struct qplink_pool_options {
	size_t size;
	const char *device; /* default: that of the QPs' PD or SRQ, else the default device */
	uint32_t port_num;  /* default: 1 */
	uint32_t flags;	    /* none yet */

	/*
	 * prepare() gets each new QP, in INIT, to post its receives and set its qp_context. It
	 * returns 0 or an errno. release() gets that qp_context once a prepared QP has been
	 * destroyed, used or not. Either may be NULL. They run on any thread, several at once, and
	 * must not call qplink.
	 */
	int (*prepare)(struct ibv_qp *qp, void *user);
	void (*release)(void *qp_context, void *user);
	void *user;
};

/*
 * Makes @count QPs, and returns once all are there. If one cannot be made, as past the limit on
 * locked memory, it destroys the others and fails with that cause.
 */
int qplink_pool_open(struct qplink_context *context, uint32_t count,
		     const struct qplink_qp_options *qp, const struct qplink_pool_options *options,
		     struct qplink_pool **pool);

/*
 * Like qplink_create_qp() and its twin, with the pool's options. If the pool is empty, or the
 * connection is on another port, the QP is made now. It is destroyed with the connection.
 */
int qplink_take_qp(struct qplink_conn *conn, struct qplink_pool *pool);
int qplink_take_qp_start(struct qplink_conn *conn, struct qplink_pool *pool);

/* How many QPs are there to be taken at this moment. Never blocks. */
uint32_t qplink_pool_count(struct qplink_pool *pool);

/*
 * Ends the connections that its listeners have not shown you yet; they refuse all further ones.
 * Returns once every QP is destroyed, except those of the connections that you hold. That waits for
 * a daemon that is moving one, however long it takes. NULL is allowed.
 */
void qplink_pool_close(struct qplink_pool *pool);

/*
 * Connecting
 */

/* Where 0 is a real value, a plain 0 still means the default, and QPLINK_EXACTLY(0) means 0. */
#define QPLINK_EXACTLY(value) (0x80000000U | (uint32_t)(value))

enum qplink_conn_flags {
	/* When the connection ends, report it but do not move the QP to ERR. */
	QPLINK_CONN_NO_FLUSH = 1 << 0,
	/* For a manual accept: the QP is in RTS already. See qplink_plan_accept(). */
	QPLINK_CONN_MOVED = 1 << 1,
	/*
	 * For a connect: outwait a missing or busy service, a missing daemon or a host that does
	 * not answer, until the deadline. The QP stays in INIT meanwhile, with its receives. Like
	 * any handshake, it fails if this host's daemon goes away while a request is out.
	 */
	QPLINK_CONN_WAIT = 1 << 2,
};

/*
 * Defaults are the daemon's, except that an accept's depths mirror the request's. The device and
 * the settings may lower either depth, even to 0: qplink_get_info() has what was agreed.
 */
struct qplink_conn_options {
	size_t size;
	const void *data; /* private data for the peer: see QPLINK_DATA_MAX */
	size_t data_size;
	uint32_t timeout_ms; /* for the handshake */
	uint32_t flags;	     /* enum qplink_conn_flags */

	/* Each of these is a number above 0, or QPLINK_EXACTLY(any number). */
	uint32_t rd_in;	     /* READs and atomics to serve at once; with 0, none are allowed */
	uint32_t rd_out;     /* those to issue at once; the result never exceeds the peer's rd_in */
	uint32_t min_rd_out; /* fail rather than get a lower rd_out */
	uint32_t mtu;	     /* an upper bound, in bytes */
	uint32_t ack_timeout; /* these four as in struct ibv_qp_attr, the first its `timeout` */
	uint32_t retry_cnt;
	uint32_t rnr_retry;
	uint32_t min_rnr_timer;
	uint32_t traffic_class;
	uint32_t sl;
	uint32_t pkey; /* a value, not an index */
	uint32_t hop_limit;

	/*
	 * For a connect. Two contexts that call each other with the same key, other than 0, get one
	 * connection: the other call fails with QPLINK_REASON_CROSSED, and its listener has the
	 * request. A context has one connection with a key at a time, so use another for each peer.
	 * The request must reach the context that calls, so a key does not suit a shared listener.
	 */
	uint64_t key;

	/* For a connect: join this ready group, which you have called, and take its service. */
	struct qplink_conn *join;
	/*
	 * 20 bits by which switches may choose a route. A group's members count up from it. An
	 * accept's default is the caller's.
	 */
	uint32_t flow_label;
	uint32_t srq_num; /* of an XRC receiving QP: the SRQ that the peer is to name */
	uint64_t wait_ms; /* with QPLINK_CONN_WAIT: outwait only this long; default: the deadline */
};

/*
 * Connects a resolved handle that has a QP to a service. The outcome is READY or FAILED. Private
 * data past the transport's limit gives -EMSGSIZE, here and below, and the handle stays usable.
 */
int qplink_connect(struct qplink_conn *conn, const char *service,
		   const struct qplink_conn_options *options);
int qplink_connect_start(struct qplink_conn *conn, const char *service,
			 const struct qplink_conn_options *options);

/* Accepts a request that has a QP. The outcome is READY or FAILED. */
int qplink_accept(struct qplink_conn *conn, const struct qplink_conn_options *options);
int qplink_accept_start(struct qplink_conn *conn, const struct qplink_conn_options *options);

/* Refuses a request, with private data for the caller. Flushes its QP, and leaves no event. */
int qplink_reject(struct qplink_conn *conn, const void *data, size_t data_size);

/*
 * A receive may complete before the READY event: it is valid, and may be answered at once. Report
 * it here before you answer, and an accept whose last message was lost becomes ready. It does
 * nothing unless the QP is in RTS.
 */
int qplink_notify(struct qplink_conn *conn);

/*
 * Manual connections, for those who keep the QP to themselves
 *
 * qplink never touches such a QP, not even to flush it. Give its number in place of creating one,
 * then connect or accept. The outcome of that is MOVE, not READY; a caller now has the accept's
 * private data. Apply RTR and RTS, and confirm.
 */

/* Gives a resolved or requested handle the number of your QP. A UD one must have QPLINK_QKEY. */
int qplink_set_manual(struct qplink_conn *conn, enum ibv_qp_type qp_type, uint32_t qpn);

/*
 * The arguments of ibv_modify_qp() for IBV_QPS_INIT, IBV_QPS_RTR or IBV_QPS_RTS. INIT is known
 * once the handle is resolved or requested, the others from MOVE on. Before that, a request gives
 * what an accept with default options will apply. For UD, RTR's ah_attr is the peer's address.
 */
int qplink_qp_attr(struct qplink_conn *conn, enum ibv_qp_state state, struct ibv_qp_attr *attr,
		   int *mask);

/*
 * Makes a request's attributes and info those of an accept with these options, which may name no
 * P_Key. Never blocks. Apply them, then accept with the same options and QPLINK_CONN_MOVED: that
 * needs no MOVE and no confirmation, and its outcome is READY or FAILED.
 */
int qplink_plan_accept(struct qplink_conn *conn, const struct qplink_conn_options *options);

/*
 * ECE, the vendor options that two adapters can agree on. Other connections do this unasked. A
 * caller gives what ibv_query_ece() says before it connects. Each side passes the peer's to
 * ibv_set_ece() before RTR, unless its vendor_id is 0. If that succeeded, an acceptor queries again
 * after RTS, and gives the result before it confirms, or accepts with QPLINK_CONN_MOVED.
 */
int qplink_set_ece(struct qplink_conn *conn, const struct ibv_ece *ece);
int qplink_peer_ece(struct qplink_conn *conn, struct ibv_ece *ece);

/* Says that the QP is in RTS. The outcome is READY or FAILED. */
int qplink_confirm(struct qplink_conn *conn);
int qplink_confirm_start(struct qplink_conn *conn);

/* Like qplink_disconnect(), but tells both hosts that the QP failed, and why. */
int qplink_abort(struct qplink_conn *conn, const char *cause);

/*
 * Looking at a connection
 */

enum qplink_state {
	QPLINK_STATE_RESOLVING = 1,
	QPLINK_STATE_RESOLVED = 2,
	QPLINK_STATE_REQUESTED = 3,
	QPLINK_STATE_CONNECTING = 4, /* in either role */
	QPLINK_STATE_READY = 5,
	QPLINK_STATE_ENDED = 6,
};

/* What is not known yet is zero. Pointers last until the connection is closed. */
struct qplink_info {
	size_t size;
	enum qplink_state state;
	enum qplink_reason reason; /* why it ended */
	const char *message;	   /* that as a sentence, else "" */
	enum qplink_transport transport;
	enum qplink_drive drive;
	enum ibv_qp_type qp_type;
	uint32_t port_num;
	char service[QPLINK_SERVICE_MAX + 1];
	char device[QPLINK_DEVICE_MAX + 1];
	char peer[QPLINK_ADDRESS_MAX + 1]; /* the other host, in a form that resolves */
	struct sockaddr_storage address;   /* AF_UNSPEC where there is no IP address */
	struct sockaddr_storage peer_address;
	union ibv_gid gid;
	union ibv_gid peer_gid;
	uint32_t gid_index;
	uint16_t lid;
	uint16_t peer_lid;
	uint32_t qpn;
	uint32_t peer_qpn;
	uint32_t mtu; /* bytes */

	int32_t asked_rd_in; /* -1 where the default was taken */
	int32_t asked_rd_out;
	uint32_t rd_in; /* what was agreed; in a request, what a default accept would get */
	uint32_t rd_out;
	uint32_t peer_rd_in; /* what the peer offered */
	uint32_t peer_rd_out;
	uint32_t peer_min_rd_out;

	uint32_t peer_uid; /* of a request's caller, by its daemon's word; else UINT32_MAX */
	uint32_t peer_pid;
	uint32_t authenticated; /* 1 if that daemon proved that it has the cluster key */
	uint32_t incoming;	/* 1 on the listener's side */

	const void *data; /* the private data of the peer's request, accept or reject */
	size_t data_size;

	enum qplink_path_state path_state; /* from READY on */
	uint32_t control_unconfirmed; /* control messages that the peer is not known to have got */
	uint64_t key;		      /* the caller's; see struct qplink_conn_options */
	uint32_t peer_rank;	      /* in a mesh; else UINT32_MAX */
	uint32_t peer_qkey;	      /* UD */
	uint32_t peer_srq_num;	      /* XRC */
	uint32_t flow_label;

	/* The rest of a group's info is that of its first member. */
	struct qplink_conn *group; /* that it is, or is a member of; else NULL */
	uint32_t qps;		   /* a group's members so far, the lost ones too; else 1 */
	uint32_t qp_index;	   /* a member's */
};

/* Set info->size first. Never blocks. */
int qplink_get_info(struct qplink_conn *conn, struct qplink_info *info);

/* The pointer that the connection's events carry. */
void qplink_conn_set_user(struct qplink_conn *conn, void *user);
void *qplink_conn_user(struct qplink_conn *conn);

/*
 * Control messages
 *
 * These pass through the daemons, not the QP, so they need no receives and outlive a dead QP or a
 * daemon's restart. They arrive once and in order. If the connection ends first, its info has the
 * number that may not have arrived. Both hosts need a release after 1.0.0.
 */

/*
 * Queues up to QPLINK_CONTROL_MAX bytes on a ready connection. Never blocks. While the peer has
 * left QPLINK_CONTROL_QUEUE messages untaken it returns -EAGAIN, and CONTROL_ROOM follows.
 */
int qplink_send_control(struct qplink_conn *conn, const void *data, size_t size);

/*
 * Takes the oldest message, also after the connection has ended. *@size is the room at @data, and
 * then the message's size; with too little, -EMSGSIZE leaves the message there. Returns -EAGAIN if
 * none came in time, and -ENODATA once the peer has finished and all are taken.
 */
int qplink_get_control(struct qplink_conn *conn, void *data, size_t *size, int timeout_ms);

/*
 * Meshes
 *
 * A mesh connects one rank of a job to each of the others, whatever order they start in. It listens
 * for the service JOB/RANK. Its connections are its own to close; each gives a READY event, and its
 * info has the peer's rank and private data.
 *
 * A rank may send before that event. So poll only after qplink_mesh_wait(), or put a completion
 * aside until qplink_find_conn() knows its QP. Drop it if the pool releases that QP first.
 */

enum qplink_mesh_flags {
	/* Call a rank only when qplink_mesh_conn() asks for it. Other ranks may call meanwhile. */
	QPLINK_MESH_ON_FIRST_USE = 1 << 0,
};

struct qplink_mesh_options {
	size_t size;
	void *user; /* that of its connections */
	/* Makes the QPs, and may be of size 0. By default they are as from qplink_create_qp(). */
	struct qplink_pool *pool;
	/* The device defaults to that of the pool's objects. `qps` makes groups. */
	const struct qplink_resolve_options *path;
	const struct qplink_conn_options *conn; /* for both roles; the timeout defaults to 60 s */
	uint64_t flags;				/* enum qplink_mesh_flags */
};

/*
 * @hosts has the host of each of the @ranks, as for qplink_resolve(). Returns once it is listening.
 */
int qplink_mesh_open(struct qplink_context *context, const char *job, uint32_t rank,
		     const char *const *hosts, uint32_t ranks,
		     const struct qplink_mesh_options *options, struct qplink_mesh **mesh);

/*
 * Waits until every other rank has been connected. If one fails or the deadline passes, the
 * sentence names the ranks that are missing. Returns -EAGAIN if @timeout_ms runs out first.
 */
int qplink_mesh_wait(struct qplink_mesh *mesh, int timeout_ms);

/* The same for one rank, whose connection it gives. That may have ended since. */
int qplink_mesh_conn(struct qplink_mesh *mesh, uint32_t rank, struct qplink_conn **conn,
		     int timeout_ms);

/* Closes its listener and all its connections, as qplink_conn_close() does. NULL is allowed. */
void qplink_mesh_close(struct qplink_mesh *mesh);

/*
 * Ending
 *
 * However a connection ends, its QP goes to ERR, which completes all posted work, even while you
 * wait only on the CQ. Only manual connections and QPLINK_CONN_NO_FLUSH are exempt. One FAILED or
 * DISCONNECTED event says why. The flush comes before that event, unless it has to wait for a
 * transition in flight.
 */

/*
 * Ends the connection at any stage, with QPLINK_REASON_CLOSED, tells the peer and flushes the
 * QP. It waits for neither the daemon nor a transition, and does nothing if the connection has
 * ended already. Let your sends complete first. If the peer finishes and then closes
 * without waiting, control_unconfirmed in the info has what it may have missed.
 */
int qplink_disconnect(struct qplink_conn *conn);

/*
 * Ends a ready connection in order. It tells the peer that you have finished, with a last control
 * message unless @size is 0, and leaves the QP working until the peer has finished too. The outcome
 * is DISCONNECTED: with QPLINK_REASON_TIMED_OUT if the peer has not finished within @timeout_ms,
 * which may be 0 for the daemon's default. Let your sends complete first.
 */
int qplink_finish(struct qplink_conn *conn, const void *data, size_t size, uint32_t timeout_ms);
int qplink_finish_start(struct qplink_conn *conn, const void *data, size_t size,
			uint32_t timeout_ms);

/*
 * Waits, in place of the event, until the connection has ended and its QP is flushed and idle.
 * Returns 0 then, whatever the reason, or -EAGAIN if the time ran out.
 */
int qplink_wait_end(struct qplink_conn *conn, int timeout_ms);

/*
 * Disconnects, frees the handle and destroys what the library made for it; NULL is allowed. Returns
 * 0 once the QP is flushed and destroyed, or given back, so that none of your objects or buffers is
 * in use. Like ibv_destroy_qp(), it waits until the QP's asynchronous events have been
 * acknowledged. It does not wait for a transition in flight, but returns -EINPROGRESS: the handle
 * is gone all the same, and QPLINK_EVENT_RELEASED brings its user pointer once the QP is too. That
 * cannot happen after qplink_wait_end() has returned 0. Nor can it once the connection has been
 * ready, unless it is a group that another QP is joining.
 */
int qplink_conn_close(struct qplink_conn *conn);

/*
 * Asking the daemon
 */

enum qplink_field_type {
	QPLINK_FIELD_TEXT = 1,
	QPLINK_FIELD_NUMBER = 2,
	QPLINK_FIELD_FLAG = 3, /* `number` is 0 or 1 */
};

/* This struct never grows. */
struct qplink_field {
	const char *key;
	const char *text; /* "" unless TEXT; may come from others, so escape it for display */
	uint64_t number;
	enum qplink_field_type type;
};

/*
 * Asks about a topic, such as "status", "watch" or "show 17"; doc/library.md lists them. A few,
 * such as "drain", also act. @host, with @options as in qplink_resolve(), is for topics that
 * concern a peer, else NULL. Never blocks. options->timeout_ms bounds the wait for the name and for
 * an absent daemon, not for the rows.
 */
int qplink_query(struct qplink_context *context, const char *topic, const char *host,
		 const struct qplink_resolve_options *options, struct qplink_query **query);

/*
 * Takes the next row, which lasts until the next call on this query. Returns -ENODATA after the
 * last, -EAGAIN if none came in time, or the query's failure once the rows before it are taken. A
 * stream has no last row; it fails when the daemon goes away. Rows of "watch" that you fall too far
 * behind on give way to one row that counts them.
 */
int qplink_query_next(struct qplink_query *query, const struct qplink_field **fields, size_t *count,
		      int timeout_ms);

/* Withdraws the question, and frees the query and its rows. NULL is allowed. */
void qplink_query_close(struct qplink_query *query);

#ifdef __cplusplus
}
#endif

#endif
