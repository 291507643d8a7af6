// SPDX-License-Identifier: BSD-2-Clause
/* Finding the path to a host, once for all the connections that ask the same. */
#include "lib/conn/resolve.h"

#include "lib/conn/group.h"
#include "lib/conn/host.h"
#include "lib/ipc/session.h"

/* Nobody tells us when a name's addresses change, or a trial of ports would come out otherwise. */
#define ANSWER_LIFETIME SECOND

/* The daemon says when any other answer is out of date, so this only bounds their memory. */
#define LASTING_ANSWER_LIFETIME (600 * SECOND)

#define RAILS_PAUSE (250 * MILLISECOND)

/* Compared as bytes, up to the end of the host's text. */
struct lookup_key {
	struct ipc_route route;
	bool wants_rails;
	char host[HOST_TEXT_MAX + 1];
};

/* One question to the daemon. The context owns it, and closes it when nobody needs it any more. */
struct lookup {
	struct handle handle;
	struct lookup_key key;
	struct host host;
	struct qplink_conn *waiting; /* never empty before the answer, always after it */
	struct ipc_resolved answer;
	struct copied_bytes rails;
	struct fault *refusal; /* the last, while the host's daemon is being waited for */
	bool is_by_name;
	bool shared; /* it is in the context's table */
	UT_hash_handle by_key;
};

static size_t key_size(const struct lookup_key *key)
{
	return offsetof(struct lookup_key, host) + strlen(key->host);
}

static void unshare_lookup(struct lookup *lookup)
{
	if (lookup->shared)
		HASH_DELETE(by_key, lookup->handle.context->lookups, lookup);
	lookup->shared = false;
}

static void lookup_close(struct handle *handle)
{
	struct lookup *lookup = (struct lookup *)handle;

	if (handle->closed)
		return;
	unshare_lookup(lookup);
	host_cancel(&lookup->host);
	handle_close(handle);
}

void lookups_forget(struct qplink_context *context)
{
	struct lookup *lookup, *next;

	HASH_ITER(by_key, context->lookups, lookup, next) {
		if (lookup->waiting)
			unshare_lookup(lookup);
		else
			lookup_close(&lookup->handle);
	}
}

static void ask_daemon(struct handle *handle)
{
	const struct lookup *lookup = (struct lookup *)handle;
	struct ipc_msg msg = { .op = IPC_RESOLVE, .handle = handle->id };

	if (!session_is_up(handle->context) || lookup->host.lookup)
		return;
	msg.resolve.route = lookup->key.route;
	msg.resolve.wants_rails = lookup->key.wants_rails;
	msg.resolve.count = lookup->host.count;
	memcpy(msg.resolve.peers, lookup->host.addresses, sizeof(msg.resolve.peers));
	session_send(handle->context, &msg);
}

static void give_answer(struct qplink_conn *conn, const struct lookup *lookup)
{
	conn->path = lookup->answer;
	if (conn->group)
		group_resolve(conn, (struct bytes){ lookup->rails.data, lookup->rails.size });
	conn_apply(conn, (struct conn_input){ CONN_EV_RESOLVED });
}

static void lookup_succeed(struct lookup *lookup, const struct ipc_resolved *answer)
{
	const usec_t lifetime =
		answer->lasts && !lookup->is_by_name ? LASTING_ANSWER_LIFETIME : ANSWER_LIFETIME;
	struct qplink_conn *conn;

	lookup->answer = *answer;
	while ((conn = lookup->waiting)) {
		DL_DELETE(lookup->waiting, conn);
		conn->lookup = NULL;
		give_answer(conn, lookup);
	}
	if (lookup->shared)
		handle_set_deadline(&lookup->handle, clock_now() + lifetime);
	else
		lookup_close(&lookup->handle);
}

static void lookup_fail(struct lookup *lookup, const struct fault *fault)
{
	while (lookup->waiting)
		conn_end(lookup->waiting, fault);
}

static void name_found(struct handle *handle, const struct fault *fault)
{
	if (fault)
		lookup_fail((struct lookup *)handle, fault);
	else
		ask_daemon(handle);
}

/* Only the host's daemon can show which rails work. */
static bool pause_for_rails(struct lookup *lookup, const struct fault *fault)
{
	if (!lookup->key.wants_rails || !reason_is_worth_waiting_out(fault->reason))
		return false;
	lookup->refusal = lookup->refusal ?: malloc(sizeof(*fault));
	if (!lookup->refusal)
		return false;
	*lookup->refusal = *fault;
	handle_set_deadline(&lookup->handle, clock_now() + RAILS_PAUSE);
	return true;
}

static void lookup_expire(struct handle *handle)
{
	if (((struct lookup *)handle)->waiting)
		ask_daemon(handle);
	else
		lookup_close(handle);
}

static void lookup_receive(struct handle *handle, const struct ipc_msg *msg)
{
	struct lookup *lookup = (struct lookup *)handle;
	struct fault fault;

	if (!lookup->waiting)
		return;
	if (msg->op == IPC_RESOLVED && !bytes_copy(&lookup->rails, msg->data)) {
		lookup_fail(lookup, &(struct fault){ QPLINK_REASON_NO_RESOURCES });
	} else if (msg->op == IPC_RESOLVED) {
		lookup_succeed(lookup, &msg->resolved);
	} else if (msg->op == IPC_ENDED) {
		fault_from_end(&fault, &msg->end);
		if (!pause_for_rails(lookup, &fault))
			lookup_fail(lookup, &fault);
	}
}

void lookup_leave(struct qplink_conn *conn)
{
	struct lookup *lookup = conn->lookup;

	DL_DELETE(lookup->waiting, conn);
	conn->lookup = NULL;
	if (!lookup->waiting)
		lookup_close(&lookup->handle);
}

void lookup_explain_timeout(const struct qplink_conn *conn, struct fault *fault)
{
	if (conn->lookup->host.lookup)
		host_explain_timeout(&conn->lookup->host, fault);
	else if (conn->lookup->refusal)
		*fault = *conn->lookup->refusal;
	else
		session_explain_timeout(conn->handle.context, fault, "cannot choose a path");
}

static void lookup_free(struct handle *handle)
{
	free(((struct lookup *)handle)->rails.data);
	free(((struct lookup *)handle)->refusal);
}

static int lookup_start(struct qplink_context *context, const struct lookup_key *key,
			struct lookup **result)
{
	static const struct handle_ops ops = {
		.receive = lookup_receive,
		.daemon_connected = ask_daemon,
		.free = lookup_free,
		.expire = lookup_expire,
		.close = lookup_close,
	};
	struct lookup *lookup;
	struct host host;
	int error = host_parse(&host, key->host);

	if (error)
		return error;
	lookup = handle_new(context, &ops, sizeof(*lookup), 0);
	if (!lookup)
		return fail_no_memory();
	memcpy(&lookup->key, key, sizeof(*key));
	lookup->host = host;
	lookup->is_by_name = !host.count;
	HASH_ADD(by_key, context->lookups, key, key_size(key), lookup);
	lookup->shared = lookup->by_key.tbl != NULL;
	if (host.count)
		ask_daemon(&lookup->handle);
	else
		error = host_look_up(&lookup->host, &lookup->handle, name_found);
	if (error)
		lookup_close(&lookup->handle);
	*result = lookup;
	return error;
}

static int join_lookup(struct qplink_conn *conn, const struct lookup_key *key, uint32_t timeout_ms)
{
	struct qplink_context *context = conn->handle.context;
	struct lookup *lookup;

	HASH_FIND(by_key, context->lookups, key, key_size(key), lookup);
	if (lookup && !lookup->waiting) {
		give_answer(conn, lookup);
		return 0;
	}
	if (!lookup) {
		const int error = lookup_start(context, key, &lookup);

		if (error)
			return error;
	}
	conn->lookup = lookup;
	DL_APPEND(lookup->waiting, conn);
	handle_set_deadline(&conn->handle, session_deadline(context, timeout_ms));
	return 0;
}

static bool is_resolved(const struct handle *handle)
{
	return ((const struct qplink_conn *)handle)->state != CONN_RESOLVING;
}

static int await_path(struct qplink_conn *conn)
{
	const int error = handle_wait(&conn->handle, is_resolved,
				      EVENT_BIT(RESOLVED) | EVENT_BIT(FAILED), UNTIL_OUTCOME);

	if (error)
		return error;
	return conn_state_has_ended(conn->state) ? handle_failure(&conn->handle) : 0;
}

static int make_key(struct lookup_key *key, const char *host,
		    const struct qplink_resolve_options *options)
{
	int error;

	memset(key, 0, sizeof(*key));
	key->wants_rails = options->flags & QPLINK_RESOLVE_ALL_RAILS;
	if (key->wants_rails && !options->qps)
		return fail(INVALID, "only a group can use all rails; set qps too");
	error = route_from_options(&key->route, options);
	return error ? error : name_read(key->host, sizeof(key->host), host, "a host");
}

int resolve_begin(struct qplink_conn *conn, const char *host,
		  const struct qplink_resolve_options *options)
{
	struct lookup_key key;
	int error = make_key(&key, host, options);

	if (!error && options->transport == QPLINK_TRANSPORT_CM)
		error = session_check_feature(conn->handle.context, IPC_FEATURE_CM, "cm transport");
	if (!error && options->qps)
		error = group_open(conn, options->qps);
	return error ? error : join_lookup(conn, &key, options->timeout_ms);
}

static int resolve(struct qplink_context *context, const char *host,
		   const struct qplink_resolve_options *given, struct qplink_conn **result,
		   enum call_style style)
{
	struct qplink_resolve_options options;
	struct qplink_conn *conn;
	int error;

	if (!host || !result)
		return fail_null("the host or the place for the connection");
	*result = NULL;
	error = read_options(&options, given, QPLINK_RESOLVE_ALL_RAILS);
	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	conn = conn_new(context, 0);
	if (!conn)
		return context_leave(context, fail_no_memory());
	conn->handle.user = options.user;
	error = resolve_begin(conn, host, &options);
	if (!error && style == BLOCKING)
		error = await_path(conn);
	if (!error)
		*result = conn;
	else if (!conn->handle.closed)
		conn_close(conn);
	return context_leave(context, error);
}

int qplink_resolve(struct qplink_context *context, const char *host,
		   const struct qplink_resolve_options *options, struct qplink_conn **conn)
{
	return resolve(context, host, options, conn, BLOCKING);
}

int qplink_resolve_start(struct qplink_context *context, const char *host,
			 const struct qplink_resolve_options *options, struct qplink_conn **conn)
{
	return resolve(context, host, options, conn, NON_BLOCKING);
}
