// SPDX-License-Identifier: BSD-2-Clause
/* The application's calls that end a connection, wait for its end, or close it. */
#include "lib/conn/group.h"

/* Whether one of the connection's QPs passes the test. */
static bool any_qp(const struct qplink_conn *conn, bool (*test)(const struct qp *qp))
{
	const struct qplink_conn *part;

	for_each_part(conn, part)
		if (part->qp && test(part->qp))
			return true;
	return false;
}

static bool is_flushing(const struct qp *qp)
{
	return qp->job == QP_FLUSHING;
}

static bool is_busy(const struct qp *qp)
{
	return qp->job != QP_IDLE;
}

static bool is_not_flushing(const void *arg)
{
	return !any_qp(arg, is_flushing);
}

static int end_call(struct qplink_conn *conn, enum qplink_reason reason, const char *cause)
{
	const int error = handle_enter(handle_of(conn));
	struct qplink_context *context;

	if (error)
		return error;
	context = conn->handle.context;
	handle_get(&conn->handle);
	conn_fail(conn, reason, cause);
	work_run_here(context);
	/* If the peer's end came first, a worker may still be flushing. */
	loop_wait(context, is_not_flushing, conn, UNTIL_OUTCOME);
	handle_put(&conn->handle);
	return context_leave(context, 0);
}

int qplink_disconnect(struct qplink_conn *conn)
{
	return end_call(conn, QPLINK_REASON_CLOSED, NULL);
}

int qplink_abort(struct qplink_conn *conn, const char *cause)
{
	return end_call(conn, QPLINK_REASON_QP_FAILED, cause);
}

static bool is_at_rest(const struct handle *handle)
{
	const struct qplink_conn *conn = (const struct qplink_conn *)handle;

	return (conn->state == CONN_FAILED || conn->state == CONN_DISCONNECTED) &&
	       !any_qp(conn, is_busy);
}

int qplink_wait_end(struct qplink_conn *conn, int timeout_ms)
{
	int error = handle_enter(handle_of(conn));

	if (error)
		return error;
	error = handle_wait(&conn->handle, is_at_rest,
			    EVENT_BIT(FAILED) | EVENT_BIT(DISCONNECTED) | EVENT_BIT(QP_LOST),
			    caller_timeout(timeout_ms));
	return context_leave(conn->handle.context, error);
}

static bool has_no_qp(const void *arg)
{
	const struct qplink_conn *conn = arg;

	return conn->group ? !conn_next_part(conn, &(uint32_t){ 0 }) : !conn->qp;
}

bool conn_close_and_release(struct qplink_conn *conn)
{
	conn_close(conn);
	if (any_qp(conn, qp_is_in_transition))
		return false;
	/* The wait is for a flush that another thread had begun, and for what follows it. */
	work_run_here(conn->handle.context);
	loop_wait(conn->handle.context, has_no_qp, conn, UNTIL_OUTCOME);
	return true;
}

/* Which QPs a close reports as still in use. */
enum close_reports { ANY_QP, QP_WITH_APPLICATION_OBJECTS };

static int close_call(struct qplink_conn *conn, enum close_reports reports)
{
	struct qplink_context *context;
	int error;

	if (!conn)
		return 0;
	error = handle_enter(&conn->handle);
	if (error)
		return error;
	context = conn->handle.context;
	handle_get(&conn->handle);
	if (!conn_close_and_release(conn) &&
	    (reports == ANY_QP || conn->group || conn->qp->uses_application_objects)) {
		conn->owes_released_event = true;
		error = fail_as(EINPROGRESS, NONE, "the QP is in use until the RELEASED event");
	}
	handle_put(&conn->handle);
	return context_leave(context, error);
}

/* Link-time optimisation keeps a version that an attribute gives, but only GCC has one. */
#if __has_attribute(symver)
#define VERSIONED(function, symbol) \
	__attribute__((symver(symbol))) int function(struct qplink_conn *conn)
#else
#define VERSIONED(function, symbol)                \
	__asm__(".symver " #function ", " symbol); \
	int function(struct qplink_conn *conn)
#endif

/* Only the shared library has symbol versions. */
#ifdef PIC
/* Programs that were linked against 1.0.0 expect no RELEASED for a QP with default objects. */
VERSIONED(conn_close_of_release_1_0, "qplink_conn_close@QPLINK_1.0");
VERSIONED(conn_close_of_release_1_1, "qplink_conn_close@@QPLINK_1.1");

int conn_close_of_release_1_0(struct qplink_conn *conn)
{
	return close_call(conn, QP_WITH_APPLICATION_OBJECTS);
}

int conn_close_of_release_1_1(struct qplink_conn *conn)
#else
int qplink_conn_close(struct qplink_conn *conn)
#endif
{
	return close_call(conn, ANY_QP);
}
