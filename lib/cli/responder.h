/* SPDX-License-Identifier: BSD-2-Clause */
/* The data side of serve: answers the probes of every connection on one device. */
#ifndef LIB_CLI_RESPONDER_H
#define LIB_CLI_RESPONDER_H

/* The default hash function marks its fall-throughs with comments, which clang does not read. */
#define HASH_FUNCTION HASH_FNV
#include <uthash.h>

#include "lib/cli/queues.h"

/* One QP: a connection, or a member of a group. */
struct session {
	struct responder *responder;
	struct qplink_conn *conn; /* NULL once detached */
	struct session *prev, *next;
	struct session *next_in_group; /* once their group has been closed */
	bool ready;
	bool has_own_events; /* it is no group's first member, whose READY is the group's */

	/* Once there is a QP. */
	struct ibv_qp *qp;
	uint32_t qpn;
	UT_hash_handle hh;
	struct own_receive receive;

	struct region buffer; /* its grant, then what a ping has reserved */
	struct work answer;
	bool answer_due;
	uint32_t sending; /* the id of the answer in flight, or 0 */
	struct session *prev_waiting, *next_waiting;
};

struct responder {
	struct queues queues;
	struct session *sessions;
	struct session *by_qpn;
	struct session *waiting; /* their answer is due and their QP is free */
	uint32_t sending;	 /* answers in flight */
	uint32_t last_id;
	uint64_t reserved; /* bytes */
};

/* After a failure, queues.problem says why and nothing is left to close. */
bool responder_open(struct responder *responder, struct ibv_pd *pd);

/* Its sessions must be closed by now. */
void responder_close(struct responder *responder);

/* Answers what has arrived. Returns false if the device has failed. */
bool responder_run(struct responder *responder);

/* Becomes the connection's user pointer. NULL if memory has run out. */
struct session *session_open(struct responder *responder, struct qplink_conn *conn);

/*
 * The connection has its QP. Call this before accepting, since data may overtake the ready event.
 * Returns 0 or a negative errno.
 */
int session_attach(struct session *session);

/* The connection has been closed. Its QP may linger, and so hold on to the responder's queues. */
void session_detach(struct session *session);

/* The QP is gone too. */
void session_close(struct session *session);

#endif
