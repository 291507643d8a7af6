/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection, as the files that make up its life share it. All runs under the context's lock. */
#ifndef LIB_CONN_CONN_H
#define LIB_CONN_CONN_H

#include "lib/context.h"

/* Where a connection that is CONNECTING stands. */
enum step {
	STEP_UNSENT, /* waiting for a daemon */
	STEP_AWAIT_MOVE,
	STEP_MOVING, /* on a worker, or the application has yet to confirm */
	STEP_AWAIT_READY,
};

/* Who may be inside a verbs call on the QP. Nothing else touches it meanwhile. */
enum qp_holder { HELD_BY_NOBODY, HELD_BY_CREATOR, HELD_BY_MOVER, HELD_BY_DAEMON };

/* A QP to be made. While that goes on, this belongs to the thread that does it. */
struct qp_order {
	struct job job;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_qp_init_attr attr;
	struct ibv_qp *qp;
	struct ibv_cq *cq;
	const char *failed_step;
	int error;
};

struct copied_bytes {
	uint8_t *data;
	size_t size;
};

struct qplink_conn {
	struct handle handle;
	enum qplink_state state;
	enum step step;
	bool incoming;
	bool known_to_daemon;
	bool was_ready;
	bool has_plan;
	bool notified;
	bool no_flush;
	bool moved_early; /* the application applied the plan before it accepted */

	/* It waits in one of these two lists, or in neither. */
	struct lookup *lookup;
	struct qplink_listener *listener;
	struct qplink_conn *prev, *next;

	struct ipc_resolved path;
	char service[QPLINK_SERVICE_MAX + 1];
	struct qp_options options;
	int64_t deadline; /* the handshake's */
	struct qp_plan plan;
	struct qp_plan draft;  /* a request's: what an accept without wishes would apply */
	struct qp_terms terms; /* a request's */
	struct offer peer;
	uint32_t peer_uid;
	uint32_t peer_pid;
	bool authenticated;
	struct copied_bytes unsent_data;
	struct copied_bytes peer_data;
	struct copied_bytes record; /* for the next daemon */

	enum qplink_drive drive;
	enum qp_kind qp_kind;
	uint32_t qpn; /* 0 until there is a QP */
	struct ibv_qp *qp;
	struct ibv_cq *own_cq;
	bool own_qp;
	bool borrows;		   /* the QP is, or uses, something of the application's */
	struct device *own_device; /* the library's verbs context, once it has been used */
	struct device *qp_device;
	enum qp_holder holder;
	struct qp_order order;
	struct gate_job move;
	enum ibv_qp_state move_stage;
};

/* conn.c */
struct qplink_conn *conn_create(struct qplink_context *context, uint64_t id);

/* Ends it from this side, telling the daemon. @fault's text is the whole sentence. */
void conn_end(struct qplink_conn *conn, const struct fault *fault);
void conn_fail(struct qplink_conn *conn, enum qplink_reason reason, const char *cause);
void conn_close(struct qplink_conn *conn);

/* The QP passes to a holder and back. What had to wait for it happens in conn_release(). */
void conn_hold(struct qplink_conn *conn, enum qp_holder holder);
void conn_release(struct qplink_conn *conn);

/* Fails a call that needs another state than the connection's; @what is the call's verb. */
int conn_expect(const struct qplink_conn *conn, enum qplink_state state, const char *what);
int conn_expect_path(const struct qplink_conn *conn, const char *what);

bool bytes_copy(struct copied_bytes *copy, struct bytes bytes);

/* handshake.c */
void handshake_send(struct qplink_conn *conn, struct bytes data);
void handshake_on_move(struct qplink_conn *conn, const struct ipc_msg *msg);
void handshake_on_ready(struct qplink_conn *conn, const struct ipc_msg *msg);
void handshake_moved(struct qplink_conn *conn);

/* move.c */
int qp_apply_init(struct ibv_qp *qp, uint8_t port_num); /* 0 or a positive errno */
void qp_start_move(struct qplink_conn *conn);
void qp_flush(struct qplink_conn *conn);

/* qp.c: takes back a job that has not started; true if the QP is now nobody's. */
bool qp_cancel_job(struct qplink_conn *conn);
void qp_discard(struct qplink_conn *conn);

/* listener.c: takes a request off its listener's queue. */
void listener_remove_request(struct qplink_conn *conn);

#endif
