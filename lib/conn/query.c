// SPDX-License-Identifier: BSD-2-Clause
/* Questions to the daemon, and the rows that it answers with. */
#include "lib/conn/host.h"
#include "lib/ipc/session.h"

/* The service thread takes rows whether or not the application does, and a watch has no last. */
#define WATCH_UNREAD_MAX ((size_t)4 << 20)

/* One allocation: the fields are followed by their strings. */
struct row {
	struct row *prev, *next;
	size_t size;
	size_t count;
	struct qplink_field fields[];
};

struct qplink_query {
	struct handle handle;
	struct ipc_query question;
	char argument[IPC_ARGUMENT_MAX + 1];
	struct host host;
	enum { QUERY_UNSENT, QUERY_ASKED, QUERY_OVER } state;
	struct row *rows;
	struct row *taken;
	size_t unread_bytes;
	uint64_t missed; /* once a watch misses a row, it misses all until it has caught up */
	struct qplink_field gap[2];
};

static const char *append_text(char **at, const char *text)
{
	const char *start = *at;

	*at = stpcpy(*at, text) + 1;
	return start;
}

static struct row *row_parse(struct bytes data, struct fault *fault)
{
	struct wire wire = wire_reader(data.data, data.size);
	size_t count = 0, size = sizeof(struct row);
	struct ipc_field field;
	struct row *row;
	char *strings;

	for (; wire_left(&wire) && !wire.failed; count++) {
		field = (struct ipc_field){ 0 };
		ipc_field(&wire, &field);
		size += sizeof(*row->fields) + strlen(field.key) + strlen(field.text) + 2;
	}
	row = wire.failed ? NULL : malloc(size);
	if (!row) {
		fault_set(fault,
			  wire.failed ? QPLINK_REASON_PROTOCOL_ERROR : QPLINK_REASON_NO_RESOURCES,
			  "cannot read a row of the daemon's answer");
		return NULL;
	}
	*row = (struct row){ .size = size, .count = count };
	strings = (char *)&row->fields[count];
	wire = wire_reader(data.data, data.size);
	for (size_t i = 0; i < count; i++) {
		field = (struct ipc_field){ 0 };
		ipc_field(&wire, &field);
		row->fields[i].key = append_text(&strings, field.key);
		row->fields[i].text = append_text(&strings, field.text);
		row->fields[i].number = field.number;
		row->fields[i].type = (enum qplink_field_type)field.type;
	}
	return row;
}

static void withdraw_question(struct qplink_query *query)
{
	if (query->state == QUERY_ASKED)
		session_send_close(query->handle.context, query->handle.id, QPLINK_REASON_CLOSED,
				   "");
	query->state = QUERY_OVER;
}

static void query_fail(struct qplink_query *query, const struct fault *fault)
{
	withdraw_question(query);
	handle_end(&query->handle, fault);
	event_post(&query->handle, QPLINK_EVENT_QUERY);
}

static void ask(struct handle *handle)
{
	struct qplink_query *query = (struct qplink_query *)handle;
	struct ipc_msg msg = { .op = IPC_QUERY, .handle = handle->id, .query = query->question };

	if (!session_is_up(handle->context) || query->host.lookup || query->state != QUERY_UNSENT)
		return;
	msg.data = (struct bytes){ (const uint8_t *)query->argument, strlen(query->argument) };
	msg.query.host.count = query->host.count;
	memcpy(msg.query.host.peers, query->host.addresses, sizeof(msg.query.host.peers));
	session_send(handle->context, &msg);
	query->state = QUERY_ASKED;
	handle_set_deadline(handle, NEVER);
}

static void name_found(struct handle *handle, const struct fault *fault)
{
	if (fault && !handle->reason)
		query_fail((struct qplink_query *)handle, fault);
	else
		ask(handle);
}

static bool is_behind(const struct qplink_query *query)
{
	return query->missed ||
	       (query->unread_bytes >= WATCH_UNREAD_MAX && !strcmp(query->question.topic, "watch"));
}

/* The daemon reports its own gaps as take_gap() does. */
static uint64_t events_in(const struct row *row)
{
	const bool is_gap = row->count >= 2 && !strcmp(row->fields[0].text, "missed");

	return is_gap ? row->fields[1].number : 1;
}

static void add_row(struct qplink_query *query, struct bytes data)
{
	struct fault fault;
	struct row *row = row_parse(data, &fault);

	if (!row) {
		query_fail(query, &fault);
	} else if (is_behind(query)) {
		query->missed += events_in(row);
		free(row);
	} else {
		DL_APPEND(query->rows, row);
		query->unread_bytes += row->size;
		event_post(&query->handle, QPLINK_EVENT_QUERY);
	}
}

static void query_receive(struct handle *handle, const struct ipc_msg *msg)
{
	struct qplink_query *query = (struct qplink_query *)handle;
	struct fault fault;

	if (query->state != QUERY_ASKED)
		return;
	if (msg->op == IPC_ROW) {
		add_row(query, msg->data);
	} else if (msg->op == IPC_DONE) {
		query->state = QUERY_OVER;
		event_post(handle, QPLINK_EVENT_QUERY);
	} else if (msg->op == IPC_ENDED) {
		query->state = QUERY_OVER;
		fault_from_end(&fault, &msg->end);
		query_fail(query, &fault);
	}
}

static void query_daemon_lost(struct handle *handle)
{
	static const struct fault lost = { QPLINK_REASON_DAEMON_RESTARTED,
					   "qplinkd went away before its answer was complete" };
	struct qplink_query *query = (struct qplink_query *)handle;

	if (query->state == QUERY_ASKED)
		query_fail(query, &lost);
}

static void query_expire(struct handle *handle)
{
	struct qplink_query *query = (struct qplink_query *)handle;
	struct fault fault;

	if (query->host.lookup)
		host_explain_timeout(&query->host, &fault);
	else
		session_explain_timeout(handle->context, &fault, "cannot ask");
	query_fail(query, &fault);
}

static void query_describe(struct handle *handle, struct qplink_event *event)
{
	event->query = (struct qplink_query *)handle;
}

static void query_close(struct handle *handle)
{
	struct qplink_query *query = (struct qplink_query *)handle;

	withdraw_question(query);
	host_cancel(&query->host);
	handle_close(handle);
}

static void query_free(struct handle *handle)
{
	struct qplink_query *query = (struct qplink_query *)handle;
	struct row *row, *next;

	DL_FOREACH_SAFE(query->rows, row, next) {
		free(row);
	}
	free(query->taken);
}

/* A topic's argument follows its name and a space. */
static int read_topic(const char *topic, struct ipc_query *question,
		      char argument[IPC_ARGUMENT_MAX + 1])
{
	const size_t length = strcspn(topic, " ");

	if (!length || length >= sizeof(question->topic))
		return name_read(question->topic, sizeof(question->topic), topic, "a topic");
	memcpy(question->topic, topic, length);
	return name_read(argument, IPC_ARGUMENT_MAX + 1, topic[length] ? topic + length + 1 : NULL,
			 "a topic's argument");
}

int qplink_query(struct qplink_context *context, const char *topic, const char *host_text,
		 const struct qplink_resolve_options *given, struct qplink_query **result)
{
	static const struct handle_ops ops = {
		.receive = query_receive,
		.daemon_lost = query_daemon_lost,
		.daemon_connected = ask,
		.expire = query_expire,
		.describe = query_describe,
		.close = query_close,
		.free = query_free,
	};
	struct qplink_resolve_options options;
	struct ipc_query question = { 0 };
	char argument[IPC_ARGUMENT_MAX + 1] = "";
	struct qplink_query *query;
	struct host host = { 0 };
	int error;

	if (!topic || !result)
		return fail_null("the topic or the place for the query");
	*result = NULL;
	error = read_options(&options, given, 0);
	if (!error)
		error = route_from_options(&question.host.route, &options);
	if (!error)
		error = read_topic(topic, &question, argument);
	if (!error && host_text)
		error = host_parse(&host, host_text);
	if (!error)
		error = context_enter(context);
	if (error)
		return error;
	query = handle_new(context, &ops, sizeof(*query), 0);
	if (!query)
		return context_leave(context, fail_no_memory());
	query->handle.user = options.user;
	query->question = question;
	memcpy(query->argument, argument, sizeof(argument));
	query->host = host;
	handle_set_deadline(&query->handle, session_deadline(context, options.timeout_ms));
	if (host_text && !host.count)
		error = host_look_up(&query->host, &query->handle, name_found);
	else
		ask(&query->handle);
	if (error)
		handle_close(&query->handle);
	else
		*result = query;
	return context_leave(context, error);
}

static bool has_answer(const struct handle *handle)
{
	const struct qplink_query *query = (const struct qplink_query *)handle;

	return query->rows || query->missed || query->state == QUERY_OVER;
}

static void take_row(struct qplink_query *query, const struct qplink_field **fields, size_t *count)
{
	struct row *row = query->rows;

	DL_DELETE(query->rows, row);
	query->unread_bytes -= row->size;
	free(query->taken);
	query->taken = row;
	*fields = row->fields;
	*count = row->count;
}

static void take_gap(struct qplink_query *query, const struct qplink_field **fields, size_t *count)
{
	query->gap[0] = (struct qplink_field){ "event", "missed", 0, QPLINK_FIELD_TEXT };
	query->gap[1] = (struct qplink_field){ "count", "", query->missed, QPLINK_FIELD_NUMBER };
	query->missed = 0;
	*fields = query->gap;
	*count = sizeof(query->gap) / sizeof(*query->gap);
}

static int take_next(struct qplink_query *query, const struct qplink_field **fields, size_t *count)
{
	if (query->rows)
		take_row(query, fields, count);
	else if (query->missed)
		take_gap(query, fields, count);
	else if (query->handle.reason)
		return handle_failure(&query->handle);
	else
		return fail_as(ENODATA, NONE, "there are no more rows");
	if (has_answer(&query->handle))
		event_post(&query->handle, QPLINK_EVENT_QUERY);
	return 0;
}

int qplink_query_next(struct qplink_query *query, const struct qplink_field **fields, size_t *count,
		      int timeout_ms)
{
	struct handle *handle = handle_of(query);
	int error = fields && count ? handle_enter(handle) : fail_null("fields or count");

	if (error)
		return error;
	error = handle_wait(handle, has_answer, EVENT_BIT(QUERY), caller_timeout(timeout_ms));
	if (!error)
		error = take_next(query, fields, count);
	return context_leave(handle->context, error);
}

void qplink_query_close(struct qplink_query *query)
{
	handle_close_call(handle_of(query));
}
