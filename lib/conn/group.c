// SPDX-License-Identifier: BSD-2-Clause
/* Gathers the members of a group, and makes one outcome of theirs. */
#include "lib/conn/group.h"

#include <sys/param.h>
#include <sys/random.h>

#include "lib/conn/listener.h"
#include "proto/ipc/label.h"

/* An application walks a group by index, so a peer must not make that walk endless. */
#define GROUP_INDEXES 1000000

struct qplink_conn *conn_next_part(const struct qplink_conn *conn, uint32_t *place)
{
	if (!conn->group)
		return (*place)++ ? NULL : wire_for_writing(conn);
	while (*place < QPLINK_GROUP_MAX && !conn->group->members[*place])
		++*place;
	return *place < QPLINK_GROUP_MAX ? conn->group->members[(*place)++] : NULL;
}

/* Returns QPLINK_GROUP_MAX if there is none. The first places are kept until the group is ready. */
static uint32_t free_place(const struct group *group)
{
	uint32_t place = conn_state_was_ready(group->conn->state) ? 0 : group->first_qps;

	while (place < QPLINK_GROUP_MAX && group->members[place])
		place++;
	return place;
}

static void add_member(struct group *group, struct qplink_conn *member, uint32_t place)
{
	group->members[place] = member;
	group->qps = MAX(group->qps, member->label.qp_index + 1);
	member->whole = group->conn;
	handle_get(&member->handle);
	handle_get(&group->conn->handle);
}

void group_let_go(struct qplink_conn *member)
{
	struct qplink_conn *whole = member->whole;

	for (uint32_t place = 0; place < QPLINK_GROUP_MAX; place++)
		if (whole->group->members[place] == member)
			whole->group->members[place] = NULL;
	member->whole = NULL;
	if (whole->handle.closed && !whole->group->is_ending_members &&
	    !conn_next_part(whole, &(uint32_t){ 0 }))
		conn_report_release(whole);
	handle_put(&member->handle);
	handle_put(&whole->handle);
}

static void on_joiner_event(struct conn_driver *driver, struct qplink_conn *member,
			    enum qplink_event_type type);

static bool make_group(struct qplink_conn *conn, uint64_t id, uint32_t qps)
{
	struct group *group = malloc(sizeof(*group));

	if (!group)
		return false;
	*group = (struct group){ conn, id, .first_qps = qps, .qps = qps,
				 .joiners.event = on_joiner_event };
	conn_become_group(conn, group);
	return true;
}

int group_open(struct qplink_conn *conn, uint64_t qps)
{
	struct qplink_context *context = conn->handle.context;
	uint64_t id;

	if (qps > QPLINK_GROUP_MAX)
		return fail(INVALID, "a group has at most %d QPs, not %ju", QPLINK_GROUP_MAX,
			    (uintmax_t)qps);
	if (session_check_feature(context, IPC_FEATURE_LABELS, "groups"))
		return last_error();
	/* Whoever knows the id, and has the same uid, can add QPs to the group. */
	if (getrandom(&id, sizeof(id), 0) != sizeof(id))
		return fail(NO_RESOURCES, "cannot get a random number: %s", strerror(errno));
	if (!make_group(conn, id | 1, (uint32_t)qps))
		return fail_no_memory();
	for (uint32_t index = 0; index < qps; index++) {
		struct qplink_conn *member = conn_new(context, 0);

		if (!member)
			return fail_no_memory();
		member->label = (struct label){ .group = conn->group->id,
						.qp_index = index,
						.qps = (uint32_t)qps };
		add_member(conn->group, member, index);
	}
	return 0;
}

void group_resolve(struct qplink_conn *conn, struct bytes rails)
{
	struct wire wire = wire_reader(rails.data, rails.size);
	struct qplink_conn *member;

	for_each_part(conn, member) {
		if (!wire_left(&wire))
			wire = wire_reader(rails.data, rails.size);
		ipc_rail(&wire, &member->path);
		if (wire.failed)
			member->path = conn->path;
		conn_apply(member, (struct conn_input){ CONN_EV_RESOLVED });
	}
	conn->path = conn->group->members[0]->path;
}

/* The group shows the application what its first member knows. */
static void follow_first_member(struct qplink_conn *conn)
{
	const struct qplink_conn *first = conn->group->members[0];

	conn->path = first->path;
	conn->path_state = first->path_state;
	conn->peer = first->peer;
	conn->plan = first->plan;
	conn->drive = first->drive;
	conn->has_control = first->has_control;
	if (!bytes_copy(&conn->peer_data,
			(struct bytes){ first->peer_data.data, first->peer_data.size }))
		conn_fail(conn, QPLINK_REASON_NO_RESOURCES, NULL);
}

static struct qplink_conn *open_incoming(const struct qplink_conn *request, uint32_t max_qps)
{
	struct qplink_context *context = request->handle.context;
	struct qplink_conn *conn = conn_new(context, 0);

	if (!conn)
		return NULL;
	if (!make_group(conn, request->label.group, request->label.qps) ||
	    !table_add(context->incoming_groups, by_id, id, conn->group)) {
		conn_close(conn);
		return NULL;
	}
	conn->group->is_gathering = true;
	conn->group->max_qps = max_qps;
	conn->incoming = true;
	conn->is_shared = request->is_shared;
	conn->path = request->path;
	conn->label = request->label;
	conn->peer_uid = request->peer_uid;
	conn->peer_pid = request->peer_pid;
	conn->authenticated = request->authenticated;
	memcpy(conn->service, request->service, sizeof(conn->service));
	conn_apply(conn, (struct conn_input){ CONN_EV_REQUEST });
	return conn;
}

static void turn_away(struct qplink_conn *request, enum qplink_reason reason, const char *cause)
{
	conn_fail(request, reason, cause);
	conn_close(request);
}

static bool is_from_caller(const struct group *group, const struct qplink_conn *request)
{
	return request->peer_uid == group->conn->peer_uid &&
	       request->authenticated == group->conn->authenticated &&
	       request->label.caller == group->conn->label.caller;
}

static bool is_awaited(const struct group *group, const struct qplink_conn *request)
{
	return group->is_gathering && is_from_caller(group, request) &&
	       request->label.qps == group->first_qps && !group->members[request->label.qp_index];
}

struct qplink_conn *group_gather(struct qplink_conn *request, uint32_t max_qps)
{
	const struct group *group =
		table_find(request->handle.context->incoming_groups, by_id, &request->label.group);
	struct qplink_conn *conn;

	if (request->label.qps > max_qps || (group && !is_awaited(group, request))) {
		turn_away(request, QPLINK_REASON_REJECTED, "the request does not fit its group");
		return NULL;
	}
	conn = group ? group->conn : open_incoming(request, max_qps);
	if (!conn) {
		turn_away(request, QPLINK_REASON_NO_RESOURCES, NULL);
		return NULL;
	}
	add_member(conn->group, request, request->label.qp_index);
	if (!request->label.qp_index)
		follow_first_member(conn);
	return conn;
}

bool group_has_all_requests(const struct qplink_conn *conn)
{
	for (uint32_t index = 0; index < conn->group->first_qps; index++)
		if (!conn->group->members[index])
			return false;
	return true;
}

void group_use_pool(struct qplink_conn *conn, struct qplink_pool *pool)
{
	if (!conn->incoming || conn->group->pool)
		return;
	conn->group->pool = pool;
	handle_get(handle_of(pool));
}

int group_check_join(const struct qplink_conn *whole, const struct qplink_conn *conn)
{
	if (whole->handle.context != conn->handle.context || !whole->group || whole->incoming)
		return fail(INVALID, "a QP can join only a group that this context has called");
	if (conn->group || conn->incoming)
		return fail(INVALID, "only a connect with a single QP can join a group");
	if (conn_expect(whole, QPLINK_STATE_READY, "join the group"))
		return last_error();
	if (free_place(whole->group) == QPLINK_GROUP_MAX)
		return fail(INVALID, "the group has %d members; close those that it has lost",
			    QPLINK_GROUP_MAX);
	return 0;
}

void group_join(struct qplink_conn *whole, struct qplink_conn *conn)
{
	conn->label.group = whole->group->id;
	conn->label.qp_index = whole->group->qps;
	conn->peer_rank = whole->peer_rank;
	memcpy(conn->service, whole->service, sizeof(conn->service));
	add_member(whole->group, conn, free_place(whole->group));
}

static bool is_shown(const struct qplink_conn *conn)
{
	return !conn->driver && conn_public_state(conn->state) == QPLINK_STATE_READY;
}

void group_show_joiner(struct qplink_conn *member)
{
	member->driver = NULL;
	conn_leave_pool(member);
}

/* A member that is accepted from the pool is hidden until it is ready, or is looked for. */
static void on_joiner_event(struct conn_driver *driver, struct qplink_conn *member,
			    enum qplink_event_type type)
{
	const struct group *group = container_of(driver, struct group, joiners);

	if (type == QPLINK_EVENT_QP_CREATED) {
		conn_accept_unasked(member, &group->accept);
	} else if (type == QPLINK_EVENT_FAILED) {
		conn_close(member);
	} else if (type == QPLINK_EVENT_READY) {
		group_show_joiner(member);
		if (is_shown(group->conn))
			event_post(&member->handle, type);
	}
}

static bool has_room(const struct group *group)
{
	const struct qplink_conn *member;
	uint32_t live = 0;

	for_each_part(group->conn, member)
		live += !conn_state_has_ended(member->state);
	return live < group->max_qps && free_place(group) < QPLINK_GROUP_MAX;
}

void group_take_join(struct qplink_context *context, const struct ipc_msg *msg)
{
	struct group *group =
		table_find(context->incoming_groups, by_id, &msg->request.label.group);
	struct qplink_conn *request = request_new(context, msg);

	if (!request)
		return;
	if (!group || group->conn->state == CONN_REQUESTED || !is_from_caller(group, request)) {
		turn_away(request, QPLINK_REASON_REJECTED,
			  "the group that it is to join has ended here");
		return;
	}
	if (!has_room(group) || request->label.qp_index < group->first_qps ||
	    request->label.qp_index >= GROUP_INDEXES) {
		turn_away(request, QPLINK_REASON_REJECTED,
			  "the group has as many QPs as its listener allows");
		return;
	}
	memcpy(request->service, group->conn->service, sizeof(request->service));
	request->peer_rank = group->conn->peer_rank;
	add_member(group, request, free_place(group));
	if (group->pool) {
		request->driver = &group->joiners;
		conn_draw_unasked(request, group->pool);
	} else {
		event_post(&request->handle, QPLINK_EVENT_REQUEST);
	}
}

void group_member_event(struct qplink_conn *member, enum qplink_event_type type)
{
	if (type == QPLINK_EVENT_DISCONNECTED)
		type = QPLINK_EVENT_QP_LOST;
	/* group_post_missed() makes up for this. */
	if (type == QPLINK_EVENT_READY && member->whole->group->pool && !is_shown(member->whole))
		return;
	if (conn_state_was_ready(member->state) && type != QPLINK_EVENT_READY ?
		    is_shown(member->whole) :
		    !is_first_member(member))
		event_post(&member->handle, type);
}

void group_post_missed(struct qplink_conn *conn)
{
	struct qplink_conn *member;

	if (!is_shown(conn))
		return;
	for_each_part(conn, member) {
		if (member->handle.closed || !conn_state_was_ready(member->state))
			continue;
		if (!is_first_member(member) && conn->group->pool)
			event_post(&member->handle, QPLINK_EVENT_READY);
		if (member->state == CONN_DISCONNECTED)
			event_post(&member->handle, QPLINK_EVENT_QP_LOST);
		else if (member->path_state == QPLINK_PATH_DEAD)
			event_post(&member->handle, QPLINK_EVENT_PATH_DOWN);
	}
}

void group_member_has_qp(struct qplink_conn *member, enum call_style style)
{
	struct qplink_conn *conn = member->whole;

	if (conn_state_has_ended(conn->state))
		return;
	conn->group->owes_qp_event |= style == NON_BLOCKING;
	for_each_part(conn, member)
		if (!member->qpn)
			return;
	conn->qpn = conn->group->members[0]->qpn;
	conn->qp_kind = conn->group->members[0]->qp_kind;
	conn->handle.context->loop.changed = true;
	if (conn->group->owes_qp_event)
		conn_post(conn, QPLINK_EVENT_QP_CREATED);
}

static enum member_stage stage_of(const struct qplink_conn *member)
{
	if (conn_state_has_ended(member->state))
		return MEMBER_ENDED;
	return conn_state_was_ready(member->state) ? MEMBER_READY : MEMBER_PENDING;
}

static void end_with(struct qplink_conn *conn, const struct qplink_conn *member)
{
	struct fault fault;

	fault_set(&fault, member->handle.reason, "%s", handle_message(&member->handle));
	if (!conn->incoming)
		bytes_copy(&conn->peer_data,
			   (struct bytes){ member->peer_data.data, member->peer_data.size });
	/* The peer hears the cause from the member that had it. */
	conn_apply(conn, (struct conn_input){ CONN_EV_END, .fault = &fault, .cause = "" });
}

static bool is_being_flushed(const struct qplink_conn *conn)
{
	const struct qplink_conn *member;

	for_each_part(conn, member)
		if (member->state == CONN_FAILING || member->state == CONN_DISCONNECTING)
			return true;
	return false;
}

void group_review(struct qplink_conn *conn, struct qplink_conn *changed)
{
	struct group_tally tally = { conn->group->first_qps, conn_state_was_ready(conn->state) };
	const struct qplink_conn *member, *cause = changed;

	if (conn->group->is_ending_members)
		return;
	if (conn_state_has_ended(conn->state)) {
		if (!conn->handle.closed && !is_being_flushed(conn))
			conn_apply(conn, (struct conn_input){ CONN_EV_FLUSHED });
		return;
	}
	for_each_part(conn, member)
		if ((is_first_member(member) ||
		     (tally.was_ready && conn_state_was_ready(member->state))) &&
		    group_count(&tally, stage_of(member),
				member->has_ended_alone ? QPLINK_REASON_PEER_QP_FAILED :
							  member->handle.reason))
			cause = member;
	if (group_stage(&tally) == MEMBER_ENDED) {
		/* With no flush to wait for, it has posted this already. */
		event_withdraw(&changed->handle, QPLINK_EVENT_QP_LOST);
		end_with(conn, cause);
	} else if (group_stage(&tally) == MEMBER_READY && !tally.was_ready) {
		follow_first_member(conn);
		conn_apply(conn, (struct conn_input){ CONN_EV_READY });
		group_post_missed(conn);
	}
}

bool group_end(struct qplink_conn *conn, const struct conn_input *input)
{
	struct qplink_conn *member;

	table_remove(conn->handle.context->incoming_groups, by_id, conn->group);
	conn->group->is_ending_members = true;
	for_each_part(conn, member) {
		conn_apply(member, *input);
	}
	conn->group->is_ending_members = false;
	return is_being_flushed(conn);
}

void group_close(struct qplink_conn *conn)
{
	struct group *group = conn->group;
	struct qplink_conn *member;

	if (group->pool)
		handle_put(handle_of(group->pool));
	group->pool = NULL;
	group->is_ending_members = true;
	for_each_part(conn, member)
		if (!member->handle.closed)
			conn_close(member);
	group->is_ending_members = false;
	if (!conn_next_part(conn, &(uint32_t){ 0 }))
		conn_report_release(conn);
}

struct qplink_conn *qplink_member(struct qplink_conn *conn, uint32_t index)
{
	struct qplink_conn *member;

	if (handle_enter(handle_of(conn)))
		return NULL;
	for_each_part(conn, member)
		if ((conn->group ? member->label.qp_index : 0) == index && !member->handle.closed &&
		    (member == conn || !member->driver))
			break;
	if (member)
		conn_show_state(member);
	context_leave(conn->handle.context, 0);
	return member;
}
