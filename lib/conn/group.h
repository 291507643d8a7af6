/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A group is a connection that has no QP, and that the daemon does not know. It stands for its
 * members, which are ordinary connections whose labels name the group. Their requests leave
 * together, so the group takes the round trips of one handshake.
 *
 * A group holds each member until that is closed and its QP has gone, and the member holds the
 * group for as long. All calls need the context's lock.
 */
#ifndef LIB_CONN_GROUP_H
#define LIB_CONN_GROUP_H

#include "lib/conn/conn.h"

struct group {
	struct qplink_conn *conn;
	uint64_t id;
	/* The first ones stand at their index. One that joins later takes any free place. */
	struct qplink_conn *members[QPLINK_GROUP_MAX];
	uint32_t first_qps; /* how many it starts with */
	uint32_t qps;	    /* the highest index so far, plus one */
	bool is_gathering;  /* some of its first requests have yet to come */
	bool is_ending_members;
	bool owes_qp_event; /* a call that does not block has given a member its QP */

	/* What an acceptor needs for the members that join. */
	uint32_t max_qps;
	struct qplink_pool *pool;	   /* with a reference; if NULL, the application decides */
	struct qplink_conn_options accept; /* without data */
	struct conn_driver joiners;
	UT_hash_handle by_id;
};

/*
 * The connections that have @conn's QPs: a group's members, else @conn itself. The body may close
 * them.
 */
#define for_each_part(conn, part) \
	for (uint32_t place_ = 0; ((part) = conn_next_part(conn, &place_));)

struct qplink_conn *conn_next_part(const struct qplink_conn *conn, uint32_t *place);

/* Makes a new, outgoing connection a group with this many members, or sets the last error. */
int group_open(struct qplink_conn *conn, uint64_t qps);

/* Deals the members to @rails, which are as in ipc_rail(); without any, to the group's own path. */
void group_resolve(struct qplink_conn *conn, struct bytes rails);

/*
 * Adds a request to its group, which is made if need be, and returns that. On failure it closes the
 * request, and returns NULL.
 */
struct qplink_conn *group_gather(struct qplink_conn *request, uint32_t max_qps);
bool group_has_all_requests(const struct qplink_conn *conn);

/* Has the members that join later accepted unasked, with QPs from this pool. */
void group_use_pool(struct qplink_conn *conn, struct qplink_pool *pool);

/* The first fails unless @conn may join @whole, and the second has it do so. */
int group_check_join(const struct qplink_conn *whole, const struct qplink_conn *conn);
void group_join(struct qplink_conn *whole, struct qplink_conn *conn);

/* Serves join() of struct session_ops. */
void group_take_join(struct qplink_context *context, const struct ipc_msg *request);

/* Lets the application see a member that is being accepted unasked. */
void group_show_joiner(struct qplink_conn *member);

/* Whether it is a member whose handshake is its group's. */
static inline bool is_first_member(const struct qplink_conn *conn)
{
	return conn->whole && conn->label.qps;
}

/* Posts what has happened to the members of a ready group while nobody could be told. */
void group_post_missed(struct qplink_conn *conn);

/* A connection calls the first three if it is a member, and the others if it is a group. */
void group_member_event(struct qplink_conn *member, enum qplink_event_type type);
void group_member_has_qp(struct qplink_conn *member, enum call_style style);
void group_let_go(struct qplink_conn *member);
void group_review(struct qplink_conn *conn, struct qplink_conn *changed);
/* Passes its end on to the members. Returns whether one is still being flushed. */
bool group_end(struct qplink_conn *conn, const struct conn_input *input);
void group_close(struct qplink_conn *conn);

#endif
