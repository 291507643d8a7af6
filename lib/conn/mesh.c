// SPDX-License-Identifier: BSD-2-Clause
/*
 * Connects one rank of a job to the others. Each rank listens, and calls the lower ranks, waiting
 * for those that are late. On first use either end may call, and the pair's key settles calls that
 * cross.
 */
#include <stdio.h>
#include <sys/param.h>

#include "lib/conn/host.h"
#include "lib/conn/listener.h"
#include "lib/conn/pool.h"
#include "lib/conn/resolve.h"

#define RANKS_MAX 1000000
#define DEFAULT_TIMEOUT_MS 60000

/* The longest list of ranks in a sentence. */
#define RANK_LIST_SIZE 160

/* What the mesh knows of one of the other ranks. It holds a reference to each connection. */
struct member {
	char *host;
	struct qplink_conn *call;  /* ours, until it is ready or has failed */
	struct qplink_conn *conn;  /* once one has been ready */
	usec_t deadline;	   /* 0 until the rank is wanted */
	enum qplink_reason reason; /* why our call failed */
	char *message;
};

struct qplink_mesh {
	struct handle handle;
	char job[QPLINK_SERVICE_MAX + 1];
	uint32_t rank, ranks;
	struct member *members; /* by rank */
	uint32_t wanted;	/* qplink_mesh_wait() has asked for the ranks below this */
	uint32_t missing;	/* members without a connection */
	uint32_t failed;	/* those of them that have been given up */

	struct qplink_pool *pool;
	bool owns_pool;
	struct qplink_listener *listener;
	struct listener_owner owner;
	struct conn_driver driver; /* of the calls */

	struct qplink_resolve_options path; /* its names are the next two */
	char device[QPLINK_DEVICE_MAX + 1], source[QPLINK_ADDRESS_MAX + 1];
	struct qplink_conn_options options; /* its data is the next */
	struct copied_bytes data;
};

/* Returns false if the name does not fit. */
static bool name_service(const struct qplink_mesh *mesh, uint32_t rank,
			 char service[QPLINK_SERVICE_MAX + 1])
{
	char name[QPLINK_SERVICE_MAX + sizeof("/4294967295")];
	const int length = snprintf(name, sizeof(name), "%s/%u", mesh->job, rank);

	if (length > QPLINK_SERVICE_MAX)
		return false;
	memcpy(service, name, (size_t)length + 1);
	return true;
}

/* Both ends of a pair arrive at the same key, which differs from that of any other pair or job. */
static uint64_t pair_key(const struct qplink_mesh *mesh, uint32_t other)
{
	const uint64_t low = other < mesh->rank ? other : mesh->rank,
		       high = other + mesh->rank - low;
	uint64_t key = 0;

	for (const char *at = mesh->job; *at; at++)
		key = (key + (unsigned char)*at) * UINT64_C(0x9e3779b97f4a7c15);
	return (key ^ (high * RANKS_MAX + low)) | UINT64_C(1) << 63;
}

static void give_up(struct qplink_mesh *mesh, struct member *member, enum qplink_reason reason,
		    const char *message)
{
	if (member->conn || member->reason)
		return;
	member->reason = reason;
	member->message = strdup(message);
	mesh->failed++;
	mesh->handle.context->loop.changed = true;
}

/*
 * The application never hears of a call that does not become ready, so its pool waits for the QP.
 */
static void drop_call(struct member *member)
{
	struct qplink_conn *conn = member->call;

	member->call = NULL;
	if (!conn)
		return;
	if (!conn->handle.closed)
		conn_close(conn);
	handle_put(&conn->handle);
}

static void adopt(struct qplink_mesh *mesh, struct qplink_conn *conn)
{
	struct member *member = &mesh->members[conn->peer_rank];

	handle_get(&conn->handle);
	member->conn = conn;
	mesh->missing--;
	mesh->failed -= member->reason != QPLINK_REASON_NONE;
	conn->handle.user = mesh->handle.user;
	event_post(&conn->handle, QPLINK_EVENT_READY);
}

static int admit(struct listener_owner *owner, struct qplink_conn *conn, struct fault *fault)
{
	const struct qplink_mesh *mesh = container_of(owner, struct qplink_mesh, owner);
	const struct label *label = &conn->label;

	if (!label->ranks)
		return fault_set(fault, QPLINK_REASON_REJECTED,
				 "this is rank %u of a mesh, which only its other ranks may call",
				 mesh->rank);
	if (label->ranks != mesh->ranks || label->rank >= mesh->ranks)
		return fault_set(fault, QPLINK_REASON_REJECTED,
				 "rank %u has a list of %u hosts, but rank %u one of %u",
				 mesh->rank, mesh->ranks, label->rank, label->ranks);
	if (label->rank == mesh->rank ||
	    (mesh->members[label->rank].conn &&
	     conn_state_has_ended(mesh->members[label->rank].conn->state)))
		return fault_set(fault, QPLINK_REASON_REJECTED,
				 "the mesh has had a rank %u already", label->rank);
	conn->peer_rank = label->rank;
	return 0;
}

static void take(struct listener_owner *owner, struct qplink_conn *conn)
{
	struct qplink_mesh *mesh = container_of(owner, struct qplink_mesh, owner);
	struct member *member = &mesh->members[conn->peer_rank];

	drop_call(member);
	if (member->conn)
		conn_close(conn);
	else
		adopt(mesh, conn);
}

static int connect_call(const struct qplink_mesh *mesh, struct qplink_conn *conn)
{
	const usec_t now = clock_now(), deadline = mesh->members[conn->peer_rank].deadline;
	struct qplink_conn_options options = mesh->options;
	char service[QPLINK_SERVICE_MAX + 1];

	options.flags |= QPLINK_CONN_WAIT;
	options.key = pair_key(mesh, conn->peer_rank);
	options.timeout_ms =
		deadline > now + MILLISECOND ? (uint32_t)((deadline - now) / MILLISECOND) : 1;
	conn->label.rank = mesh->rank;
	conn->label.ranks = mesh->ranks;
	name_service(mesh, conn->peer_rank, service);
	return conn_start(conn, service, &options);
}

static int draw_qp(const struct qplink_mesh *mesh, struct qplink_conn *conn)
{
	conn->pool = mesh->pool;
	pool_hold(conn->pool);
	return conn_draw_qp(conn, mesh->pool, NON_BLOCKING);
}

/* A call that has crossed leaves the rank's own to come. */
static void end_call(struct qplink_mesh *mesh, struct member *member, enum qplink_reason reason,
		     const char *message)
{
	if (reason != QPLINK_REASON_CROSSED)
		give_up(mesh, member, reason, message);
	drop_call(member);
}

static void on_call_event(struct conn_driver *driver, struct qplink_conn *conn,
			  enum qplink_event_type type)
{
	struct qplink_mesh *mesh = container_of(driver, struct qplink_mesh, driver);
	struct member *member = &mesh->members[conn->peer_rank];
	const struct fault earlier_error = *last_fault();

	if (type == QPLINK_EVENT_READY) {
		conn->driver = NULL;
		conn_leave_pool(conn);
		adopt(mesh, conn);
		member->call = NULL;
		handle_put(&conn->handle);
	} else if (type == QPLINK_EVENT_FAILED) {
		end_call(mesh, member, conn->handle.reason, handle_message(&conn->handle));
	} else if ((type == QPLINK_EVENT_RESOLVED && draw_qp(mesh, conn)) ||
		   (type == QPLINK_EVENT_QP_CREATED && connect_call(mesh, conn))) {
		end_call(mesh, member, last_fault()->reason, last_fault()->text);
	}
	*last_fault() = earlier_error;
}

static void call(struct qplink_mesh *mesh, uint32_t rank)
{
	struct member *member = &mesh->members[rank];
	struct qplink_conn *conn = conn_new(mesh->handle.context, 0);

	if (!conn) {
		give_up(mesh, member, QPLINK_REASON_NO_RESOURCES, "out of memory");
		return;
	}
	handle_get(&conn->handle);
	member->call = conn;
	conn->driver = &mesh->driver;
	conn->peer_rank = rank;
	if (resolve_begin(conn, member->host, &mesh->path))
		end_call(mesh, member, last_fault()->reason, last_fault()->text);
}

/* Starts the rank's deadline, unless it is wanted already. */
static void want(struct qplink_mesh *mesh, uint32_t rank, bool calls)
{
	struct member *member = &mesh->members[rank];

	if (rank == mesh->rank || member->deadline || member->conn)
		return;
	member->deadline = clock_now() + mesh->options.timeout_ms * MILLISECOND;
	if (mesh->handle.deadline.deadline.when == NEVER)
		handle_set_deadline(&mesh->handle, member->deadline);
	if (calls)
		call(mesh, rank);
}

/* A call of our own has the same deadline, and knows better why it failed. */
static void mesh_expire(struct handle *handle)
{
	struct qplink_mesh *mesh = (struct qplink_mesh *)handle;
	const usec_t now = clock_now();
	usec_t next = NEVER;

	for (struct member *member = mesh->members; member < mesh->members + mesh->ranks;
	     member++) {
		const usec_t when = member->call ? now + 100 * MILLISECOND : member->deadline;

		if (!member->deadline || member->conn || member->reason)
			continue;
		if (when <= now)
			give_up(mesh, member, QPLINK_REASON_TIMED_OUT,
				"it has not called; check that it runs, with the same job and hosts");
		else
			next = MIN(next, MAX(when, member->deadline));
	}
	handle_set_deadline(handle, next);
}

/*
 * Writes runs of missing ranks, such as "2, 5-7", and ends with "..." if there is no room for all.
 */
static void list_missing(const struct qplink_mesh *mesh, char list[RANK_LIST_SIZE])
{
	size_t length = 0;

	list[0] = '\0';
	for (uint32_t first = 0, last; first < mesh->ranks; first = last + 1) {
		last = first;
		if (first == mesh->rank || mesh->members[first].conn)
			continue;
		while (last + 1 < mesh->ranks && last + 1 != mesh->rank &&
		       !mesh->members[last + 1].conn)
			last++;
		if (length + sizeof(", 999999-999999, ...") > RANK_LIST_SIZE) {
			snprintf(list + length, RANK_LIST_SIZE - length, ", ...");
			return;
		}
		length += (size_t)snprintf(list + length, RANK_LIST_SIZE - length, "%s%u",
					   length ? ", " : "", first);
		if (last > first)
			length += (size_t)snprintf(list + length, RANK_LIST_SIZE - length, "-%u",
						   last);
	}
}

static const char *cause_of(const struct member *member)
{
	return member->message ?: reason_advice(member->reason);
}

static int explain_missing(const struct qplink_mesh *mesh)
{
	const struct member *member = mesh->members;
	char list[RANK_LIST_SIZE];

	while (member->conn || !member->reason)
		member++;
	list_missing(mesh, list);
	return negative(fault_set(
		last_fault(), member->reason, "the mesh \"%s\" lacks %s %s; rank %u, at %s: %s",
		mesh->job, mesh->missing > 1 ? "ranks" : "rank", list,
		(uint32_t)(member - mesh->members), member->host, cause_of(member)));
}

static bool is_settled(const struct handle *handle)
{
	const struct qplink_mesh *mesh = (const struct qplink_mesh *)handle;

	return !mesh->missing || mesh->failed;
}

int qplink_mesh_wait(struct qplink_mesh *mesh, int timeout_ms)
{
	int error = handle_enter(handle_of(mesh));
	struct qplink_context *context;

	if (error)
		return error;
	context = mesh->handle.context;
	while (mesh->wanted < mesh->ranks)
		want(mesh, mesh->wanted++, true);
	error = handle_wait(&mesh->handle, is_settled, 0, caller_timeout(timeout_ms));
	if (!error && mesh->missing)
		error = explain_missing(mesh);
	return context_leave(context, error);
}

struct member_wait {
	const struct qplink_mesh *mesh;
	const struct member *member;
};

static bool member_is_settled(const void *arg)
{
	const struct member_wait *wait = arg;

	return wait->mesh->handle.closed || wait->member->conn || wait->member->reason;
}

static int await_member(struct qplink_mesh *mesh, uint32_t rank, struct qplink_conn **conn,
			int timeout_ms)
{
	const struct member_wait wait = { mesh, &mesh->members[rank] };
	const struct member *member = wait.member;
	int error;

	want(mesh, rank, true);
	error = loop_wait(mesh->handle.context, member_is_settled, &wait,
			  caller_timeout(timeout_ms));
	if (error)
		return error;
	if (mesh->handle.closed)
		return fail(CLOSED, "another thread closed the handle");
	if (!member->conn)
		return negative(fault_set(last_fault(), member->reason,
					  "the mesh \"%s\" lacks rank %u, at %s: %s", mesh->job,
					  rank, member->host, cause_of(member)));
	if (member->conn->handle.closed)
		return fail(CLOSED, "the application has closed the connection to rank %u", rank);
	*conn = member->conn;
	conn_show_state(*conn);
	return 0;
}

int qplink_mesh_conn(struct qplink_mesh *mesh, uint32_t rank, struct qplink_conn **conn,
		     int timeout_ms)
{
	int error =
		conn ? handle_enter(handle_of(mesh)) : fail_null("the place for the connection");
	struct qplink_context *context;

	if (error)
		return error;
	context = mesh->handle.context;
	*conn = NULL;
	handle_get(&mesh->handle);
	if (rank >= mesh->ranks || rank == mesh->rank)
		error = fail(INVALID, "rank %u of %u has no connection to a rank %u", mesh->rank,
			     mesh->ranks, rank);
	else
		error = await_member(mesh, rank, conn, timeout_ms);
	handle_put(&mesh->handle);
	return context_leave(context, error);
}

/* Another part of the library, or the application, may have closed a handle that the mesh holds. */
static void close_and_put(struct handle *handle)
{
	if (!handle)
		return;
	if (!handle->closed)
		handle->ops->close(handle);
	handle_put(handle);
}

static void stop_connecting(struct qplink_mesh *mesh)
{
	close_and_put(handle_of(mesh->listener));
	mesh->listener = NULL;
	for (uint32_t rank = 0; mesh->members && rank < mesh->ranks; rank++)
		drop_call(&mesh->members[rank]);
}

static void mesh_close(struct handle *handle)
{
	struct qplink_mesh *mesh = (struct qplink_mesh *)handle;

	handle_close(handle);
	stop_connecting(mesh);
	for (uint32_t rank = 0; mesh->members && rank < mesh->ranks; rank++) {
		close_and_put(handle_of(mesh->members[rank].conn));
		mesh->members[rank].conn = NULL;
	}
	if (mesh->owns_pool)
		close_and_put(handle_of(mesh->pool));
	else if (mesh->pool)
		handle_put(handle_of(mesh->pool));
}

static void mesh_pool_closed(struct handle *handle, const struct qplink_pool *pool)
{
	struct qplink_mesh *mesh = (struct qplink_mesh *)handle;

	for (uint32_t rank = 0; pool == mesh->pool && rank < mesh->ranks; rank++)
		if (mesh->members[rank].call)
			end_call(mesh, &mesh->members[rank], QPLINK_REASON_CLOSED,
				 "the mesh's pool has been closed");
}

static void mesh_free(struct handle *handle)
{
	struct qplink_mesh *mesh = (struct qplink_mesh *)handle;

	for (uint32_t rank = 0; mesh->members && rank < mesh->ranks; rank++) {
		free(mesh->members[rank].host);
		free(mesh->members[rank].message);
	}
	free(mesh->members);
	free(mesh->data.data);
}

void qplink_mesh_close(struct qplink_mesh *mesh)
{
	struct qplink_context *context;

	if (!mesh || handle_enter(&mesh->handle))
		return;
	context = mesh->handle.context;
	handle_get(&mesh->handle);
	stop_connecting(mesh);
	for (uint32_t rank = 0; !mesh->handle.closed && rank < mesh->ranks; rank++) {
		struct qplink_conn *conn = mesh->members[rank].conn;

		if (!conn || conn->handle.closed)
			continue;
		handle_get(&conn->handle);
		conn_close_and_release(conn);
		handle_put(&conn->handle);
	}
	if (!mesh->handle.closed)
		mesh_close(&mesh->handle);
	handle_put(&mesh->handle);
	context_leave(context, 0);
}

static int copy_hosts(struct qplink_mesh *mesh, const char *const *hosts)
{
	mesh->members = calloc(mesh->ranks, sizeof(*mesh->members));
	if (!mesh->members)
		return fail_no_memory();
	for (uint32_t rank = 0; rank < mesh->ranks; rank++) {
		struct host parsed;

		if (!hosts[rank])
			return fail(INVALID, "the host of rank %u is NULL", rank);
		if (host_parse(&parsed, hosts[rank]))
			return last_error();
		mesh->members[rank].host = strdup(hosts[rank]);
		if (!mesh->members[rank].host)
			return fail_no_memory();
	}
	return 0;
}

static int take_pool(struct qplink_mesh *mesh, struct qplink_pool *given)
{
	if (given && handle_of(given)->context != mesh->handle.context)
		return fail(INVALID, "the pool belongs to another context");
	mesh->owns_pool = !given;
	mesh->pool = given ?: pool_new_empty(mesh->handle.context);
	if (!mesh->pool)
		return fail_no_memory();
	handle_get(handle_of(mesh->pool));
	return 0;
}

static int copy_options(struct qplink_mesh *mesh, const struct qplink_mesh_options *options)
{
	struct qplink_resolve_options *path = &mesh->path;
	int error = read_options(path, options->path, QPLINK_RESOLVE_ALL_RAILS);

	if (!error)
		error = conn_read_options(&mesh->options, options->conn);
	if (!error)
		error = name_read(mesh->device, sizeof(mesh->device),
				  path->device ?: pool_only_device(mesh->pool), "a device's name");
	if (!error)
		error = name_read(mesh->source, sizeof(mesh->source), path->source, "the source");
	if (error)
		return error;
	if (!bytes_copy(&mesh->data, (struct bytes){ mesh->options.data, mesh->options.data_size }))
		return fail_no_memory();
	mesh->options.size = sizeof(mesh->options);
	mesh->options.data = mesh->data.data;
	mesh->options.timeout_ms = mesh->options.timeout_ms ?: DEFAULT_TIMEOUT_MS;
	path->timeout_ms = path->timeout_ms ?: mesh->options.timeout_ms;
	path->device = mesh->device[0] ? mesh->device : NULL;
	path->source = mesh->source[0] ? mesh->source : NULL;
	return 0;
}

static int start_listening(struct qplink_mesh *mesh)
{
	const struct qplink_listen_options options = {
		.device = mesh->path.device,
		.timeout_ms = mesh->options.timeout_ms,
		.flags = QPLINK_LISTEN_NO_REQUEST_EVENTS,
		.pool = mesh->pool,
		.accept = &mesh->options,
		.max_qps = mesh->path.qps,
	};
	char service[QPLINK_SERVICE_MAX + 1];
	struct qplink_listener *listener;
	int error;

	if (!name_service(mesh, mesh->ranks - 1, service))
		return fail(
			INVALID,
			"the job's name is too long: with a slash and a rank it must fit in %d bytes",
			QPLINK_SERVICE_MAX);
	name_service(mesh, mesh->rank, service);
	error = listener_open(mesh->handle.context, service, &options, &mesh->owner, BLOCKING,
			      &listener);
	if (error)
		return error;
	mesh->listener = listener;
	handle_get(handle_of(listener));
	return 0;
}

static int mesh_start(struct qplink_mesh *mesh, const char *job, const char *const *hosts,
		      const struct qplink_mesh_options *options)
{
	int error =
		session_check_feature(mesh->handle.context, IPC_FEATURE_LABELS, "keys or meshes");

	if (!error)
		error = name_read(mesh->job, sizeof(mesh->job), job, "a job's name");
	if (!error)
		error = copy_hosts(mesh, hosts);
	if (!error)
		error = take_pool(mesh, options->pool);
	if (!error)
		error = copy_options(mesh, options);
	if (!error)
		error = start_listening(mesh);
	for (uint32_t rank = 0;
	     !error && !(options->flags & QPLINK_MESH_ON_FIRST_USE) && rank < mesh->ranks; rank++)
		want(mesh, rank, rank < mesh->rank);
	return error;
}

int qplink_mesh_open(struct qplink_context *context, const char *job, uint32_t rank,
		     const char *const *hosts, uint32_t ranks,
		     const struct qplink_mesh_options *given, struct qplink_mesh **result)
{
	static const struct handle_ops ops = {
		.free = mesh_free,
		.pool_closed = mesh_pool_closed,
		.expire = mesh_expire,
		.close = mesh_close,
	};
	struct qplink_mesh_options options;
	struct qplink_mesh *mesh;
	int error;

	if (!job || !hosts || !result)
		return fail_null("the job, the hosts or the place for the mesh");
	*result = NULL;
	if (rank >= ranks || ranks > RANKS_MAX)
		return fail(
			INVALID,
			"there is no rank %u among %u: they count from 0, and there are at most %d",
			rank, ranks, RANKS_MAX);
	error = read_options(&options, given, QPLINK_MESH_ON_FIRST_USE);
	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	mesh = handle_new(context, &ops, sizeof(*mesh), 0);
	if (!mesh)
		return context_leave(context, fail_no_memory());
	mesh->handle.user = options.user;
	mesh->rank = rank;
	mesh->ranks = ranks;
	mesh->missing = ranks - 1;
	mesh->owner = (struct listener_owner){ admit, take };
	mesh->driver.event = on_call_event;
	handle_get(&mesh->handle);
	error = mesh_start(mesh, job, hosts, &options);
	if (!error)
		*result = mesh;
	else if (!mesh->handle.closed)
		mesh_close(&mesh->handle);
	handle_put(&mesh->handle);
	return context_leave(context, error);
}
