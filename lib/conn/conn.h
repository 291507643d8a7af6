/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection as the application holds it.
 *
 *   state.c      the state machine, as a pure function
 *   actions.c    steps it, and carries out its actions
 *   messages.c   takes the daemon's messages
 *   conn.c       the handle, its events and its deadline
 *   resolve.c    makes an outgoing connection, and listener.c an incoming one
 *   conn_qp.c    the calls that give it a QP, which may come from pool.c
 *   handshake.c  the calls that connect, accept or reject
 *   waiting.c    asks again for a service that is not there yet
 *   group.c      makes one connection of several
 *   control.c    its control messages, and the end in order
 *   ending.c     the calls that end or close it
 *
 * The application owns a connection until it closes it; a listener owns a request that has not been
 * taken yet. The connection owns its QP, and stays in memory until that has been released. All of
 * this runs under the context's lock, on whichever thread holds it.
 */
#ifndef LIB_CONN_CONN_H
#define LIB_CONN_CONN_H

#include "lib/conn/state.h"
#include "lib/ipc/session.h"
#include "lib/verbs/qp.h"

struct copied_bytes {
	uint8_t *data;
	size_t size;
};

/* A listener or a mesh, which takes a connection's events until the application is given it. */
struct conn_driver {
	void (*event)(struct conn_driver *driver, struct qplink_conn *conn,
		      enum qplink_event_type type);
};

/* It is hashed as bytes. */
struct qp_place {
	uint32_t device; /* the hash of its name */
	uint32_t qpn;
};

struct qplink_conn {
	struct handle handle;
	enum conn_state state; /* only conn_apply() sets it */
	bool incoming;
	bool has_ended_alone; /* whatever its reason, the rest of its group may be alive */
	bool is_shared;	      /* it came to a shared listener */

	struct conn_driver *driver;
	struct group *group;	   /* if it is one */
	struct qplink_conn *whole; /* the group that it is a member of, or NULL */

	/* It waits in the list of one of these two, among the context's paused, or in none. */
	struct lookup *lookup;
	struct qplink_listener *listener;
	struct qplink_conn *prev, *next;
	/* Set while its listener is accepting it unasked, until it is taken or its QP has gone. */
	struct qplink_pool *pool;

	/* The path and the peer. */
	struct ipc_resolved path;
	enum qplink_path_state path_state;
	struct verbs_device *device; /* the library's, once the application has asked for it */
	char service[QPLINK_SERVICE_MAX + 1];
	struct offer peer;
	uint32_t peer_uid;
	uint32_t peer_pid;
	uint32_t peer_rank;
	bool authenticated;
	struct label label; /* the caller's */
	struct copied_bytes peer_data;

	/* The handshake. */
	struct qp_options options;
	struct qp_extras extras;
	uint32_t flags; /* enum qplink_conn_flags */
	usec_t deadline;
	usec_t waits_until;	      /* the first request after this is the last */
	struct qp_terms terms;	      /* a request's, on which its accept is planned */
	struct qp_plan plan;	      /* its MTU is 0 until there is one */
	uint8_t shown_rd_in;	      /* what the daemon has set aside for a request */
	bool rd_in_is_scarce;	      /* see struct ipc_request */
	unsigned int shown_at_change; /* context->host_changes when the request came */
	bool is_planned;	      /* the accept carries its plan, and needs no MOVE */
	bool has_waiting_mover;	      /* a blocking call waits, and will move the QP itself */
	usec_t pause;		      /* the last one's length */
	char *last_refusal;	      /* the sentence for @pause_reason */
	enum qplink_reason pause_reason;
	bool notify_sent;
	struct copied_bytes unsent_data; /* the private data, while it may have to be sent */
	struct copied_bytes record; /* what the next daemon needs to take the connection back */

	/* The QP. A manual connection has only its type, number and ECE. */
	enum qplink_drive drive;
	enum qp_kind qp_kind;
	uint32_t qpn; /* 0 until there is a QP */
	struct ece manual_ece;
	struct qp *qp;
	struct qp_owner qp_owner;
	struct fault *creation_failure; /* set while a blocking call is creating the QP */
	struct loan *loan;		/* once the QP has been given to the daemon */
	bool owes_released_event;

	bool has_control;	 /* the peer takes control messages */
	struct control *control; /* NULL until the first */

	struct qp_place qp_place;
	UT_hash_handle by_qp, by_key; /* see index.h */
};

/* What comes with an event. Each field counts only for the events that its comment names. */
struct conn_input {
	enum conn_event event;
	struct bytes data;	   /* START and DAEMON_UP: the private data */
	const struct fault *fault; /* those that may end it: the reason and the whole sentence */
	const char *cause;	   /* END and CLOSE: what the daemon is told */
};

/* Returns one in CONN_RESOLVING, or NULL. An @id of 0 takes the next free one. */
struct qplink_conn *conn_new(struct qplink_context *context, uint64_t id);

/* From now on it leaves the daemon and the devices to its members. It owns @group. */
void conn_become_group(struct qplink_conn *conn, struct group *group);

/* Steps the state machine, and carries out its actions. */
void conn_apply(struct qplink_conn *conn, struct conn_input input);

/* Gives an event to the connection's driver, or else to the application. */
void conn_post(struct qplink_conn *conn, enum qplink_event_type type);

/* These end it from this side. The first takes a whole sentence; the second makes one. */
void conn_end(struct qplink_conn *conn, const struct fault *fault);
void conn_fail(struct qplink_conn *conn, enum qplink_reason reason, const char *cause);

/* Makes the sentence for an end that has this cause. */
void conn_explain_end(const struct qplink_conn *conn, struct fault *fault,
		      enum qplink_reason reason, const char *cause);

/* Ends it without an event, closes its handle, and starts the release of its QP. */
void conn_close(struct qplink_conn *conn);

/* These fail a call that needs another state, or a path. @what is the call's verb. */
int conn_expect(const struct qplink_conn *conn, enum qplink_state state, const char *what);
int conn_expect_path(const struct qplink_conn *conn, const char *what);

/* Call it, on the application's thread, whenever the application learns of the state. */
void conn_show_state(struct qplink_conn *conn);

static inline bool conn_has_plan(const struct qplink_conn *conn)
{
	return conn->plan.mtu != 0 || conn->incoming;
}

/* Returns false if memory is short. A copy is made only once. */
bool bytes_copy(struct copied_bytes *copy, struct bytes bytes);

/* Its QP is in INIT. A blocking call stands in for the event. */
void conn_note_qp(struct qplink_conn *conn, enum call_style style);

/* It is closed, and its last QP has gone. */
void conn_report_release(struct qplink_conn *conn);

/* Whether the application has yet to be given it, or its group. */
bool conn_is_hidden(const struct qplink_conn *conn);

/* Fails by name if the daemon is too old for a connection with this label and these extras. */
int conn_check_daemon(const struct qplink_conn *conn, uint64_t key, const struct qp_extras *extras);

/* Its pool need not wait for its QP any more. */
void conn_leave_pool(struct qplink_conn *conn);

/* Starts the move of a QP that is not manual. */
void conn_move_qp(struct qplink_conn *conn, enum qp_mover mover);

/* This is in conn_qp.c. It is the whole of qplink_take_qp(), under the lock. */
int conn_draw_qp(struct qplink_conn *conn, struct qplink_pool *pool, enum call_style style);

/*
 * The two steps of an accept that the application has no part in. A failure ends the connection,
 * and leaves the thread's last error as it was.
 */
void conn_draw_unasked(struct qplink_conn *conn, struct qplink_pool *pool);
void conn_accept_unasked(struct qplink_conn *conn, const struct qplink_conn_options *options);

/* These are in handshake.c, and likewise. The first copies options that are to be used later. */
int conn_read_options(struct qplink_conn_options *options, const struct qplink_conn_options *given);
/* With a @service it connects, and without one it accepts. */
int conn_start(struct qplink_conn *conn, const char *service,
	       const struct qplink_conn_options *options);
void conn_notify(struct qplink_conn *conn);

/*
 * This is in ending.c. It closes a connection that the caller holds a reference to, and waits until
 * its QP has gone; or returns false if that is in transition.
 */
bool conn_close_and_release(struct qplink_conn *conn);

#endif
