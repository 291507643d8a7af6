/* SPDX-License-Identifier: BSD-2-Clause */
/* The two stages of qplink bench: making the connections, and then checking them. */
#ifndef LIB_CLI_BENCH_H
#define LIB_CLI_BENCH_H

#include "lib/cli/loop.h"
#include "lib/cli/queues.h"

/* Messages in flight during the check: few enough that Soft-RoCE's socket drops none. */
#define CHECK_LANES 32
#define CHECK_PAYLOAD 48

enum link_state {
	LINK_UNSTARTED,
	LINK_PREPARING, /* until it has a QP */
	LINK_CONNECTING,
	LINK_READY,
	LINK_CHECKED,
	LINK_FAILED,
	LINK_STATES
};

struct bench_conn {
	struct qplink_conn *conn;
	enum link_state state;
	int64_t started;
};

struct bench {
	struct qplink_context *context;
	struct queues queues;
	struct own_receive receives[CHECK_LANES]; /* the check posts each to one QP after another */
	struct bench_conn *links;
	uint32_t count;
	uint32_t in_state[LINK_STATES];
	struct failure *failures; /* one for each reason */
	int64_t progress_due;
};

void link_set_state(struct bench *bench, struct bench_conn *link, enum link_state state);

/* Counts a link as failed, unless it has failed already or has passed its check. */
void link_fail(struct bench *bench, struct bench_conn *link, enum qplink_reason reason,
	       const char *message);

/* Only now and then. Returns whether it was time. */
bool bench_show_progress(struct bench *bench, const char *doing, uint32_t done);

/* Has every ready link carry one checked message. Returns false if a signal cut that short. */
bool bench_check(struct bench *bench);

#endif
