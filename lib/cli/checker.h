/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * One connection to `qplink serve`, on which the bytes of SENDs, WRITEs and READs are checked. It
 * is what ping and selftest have in common. A call that returns non-zero has filled in the failure.
 */
#ifndef LIB_CLI_CHECKER_H
#define LIB_CLI_CHECKER_H

#include "lib/cli/queues.h"

/* The queues that the checker's QPs on one device share. */
struct checker_device {
	struct queues queues;
	struct checker_device *next;
};

/* A connection's QP, or one of a group's. */
struct checked_qp {
	struct qplink_conn *conn;
	struct queues *queues;
	struct own_receive receive;
	struct region buffer;
	struct probe_grant grant;
};

/* Set the first group of fields and zero the rest. */
struct checker {
	struct qplink_context *context; /* its events are all the checker's */
	uint32_t timeout_ms;		/* for each stage; 0 for the defaults */

	struct qplink_conn *conn;
	struct {
		enum qplink_reason reason;
		bool was_disconnected; /* the library reported the end of a ready connection */
		char message[QPLINK_MESSAGE_MAX + 1];
	} failure;

	/* The rest is private. */
	struct checker_device *devices;
	struct checked_qp qps[QPLINK_GROUP_MAX];
	uint32_t qp_count;
	struct checked_qp *current;   /* they take turns */
	struct probe_request request; /* the latest */
	uint32_t seed;
	unsigned int awaited;
	const char *work_error;
};

struct checker_target {
	const char *host, *service;
	struct qplink_resolve_options path;
	enum ibv_qp_type qp_type;
	struct qplink_conn_options options;
};

int checker_connect(struct checker *checker, struct checker_target target);

/* Registers a buffer of this size here and at the server. Call it once, before the first round. */
int checker_reserve(struct checker *checker, uint32_t size);

/*
 * On each QP, checks a SEND and a WRITE of the buffer, and then reads it back with rd_out READs at
 * once. UD has only the SEND.
 */
int checker_round(struct checker *checker);

/* These fail if the connection ends meanwhile. A signal fails a pause, and just ends a hold. */
int checker_pause(struct checker *checker, int64_t ms);
int checker_hold(struct checker *checker, int64_t ms);

/* Closes the connection at any stage, and frees the rest. The context stays. */
void checker_close(struct checker *checker);

#endif
