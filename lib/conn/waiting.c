// SPDX-License-Identifier: BSD-2-Clause
/* Asks again for a service that is not there yet. */
#include "lib/conn/waiting.h"

#include <sys/param.h>

#include "lib/conn/group.h"
#include "lib/conn/index.h"
#include "lib/conn/loan.h"

/*
 * A daemon that runs says when the listener has come, so the pauses only have to find the daemon.
 */
#define PAUSE_MIN (50 * MILLISECOND)
#define PAUSE_WITHOUT_DAEMON_MAX (250 * MILLISECOND)
#define PAUSE_MAX SECOND

/* An attempt with less time than this would fail for the wrong reason. */
#define ATTEMPT_MIN (20 * MILLISECOND)

/*
 * If the deadline cut off an attempt that no news had prompted, a timeout would hide the reason
 * that was being outwaited. So the last such attempt leaves time for its answer.
 */
static usec_t end_of_pause(const struct qplink_conn *conn)
{
	const usec_t end = clock_now() + conn->pause;

	return end + MIN(conn->pause, PAUSE_WITHOUT_DAEMON_MAX) < conn->deadline ? end :
										   conn->deadline;
}

bool waiting_pause(struct qplink_conn *conn, const struct fault *fault)
{
	const bool has_daemon =
		fault->reason == QPLINK_REASON_NO_SERVICE || fault->reason == QPLINK_REASON_BUSY;

	if (!(conn->flags & QPLINK_CONN_WAIT) || !reason_is_worth_waiting_out(fault->reason) ||
	    conn->plan.mtu || conn_step(conn->state, CONN_EV_NOT_YET).next != CONN_PAUSED)
		return false;
	conn_apply(conn, (struct conn_input){ CONN_EV_NOT_YET });
	DL_APPEND(conn->handle.context->paused, conn);
	free(conn->last_refusal);
	conn->last_refusal = strdup(fault->text);
	conn->pause_reason = fault->reason;
	conn->pause = MIN(MAX(2 * conn->pause, PAUSE_MIN),
			  has_daemon ? PAUSE_MAX : PAUSE_WITHOUT_DAEMON_MAX);
	handle_set_deadline(&conn->handle, MIN(end_of_pause(conn), conn->waits_until));
	return true;
}

void waiting_end(struct qplink_conn *conn)
{
	DL_DELETE(conn->handle.context->paused, conn);
}

static void ask_again(struct qplink_conn *conn)
{
	const struct bytes data = { conn->unsent_data.data, conn->unsent_data.size };
	struct qplink_conn *keyed = is_first_member(conn) ? conn->whole : conn;
	struct fault fault;

	/* The other end's call may have come and taken the key during the pause. */
	index_release_key(keyed);
	if (index_claim_key(keyed, &fault)) {
		conn_fail(keyed, fault.reason, fault.text);
		return;
	}
	if (clock_now() >= conn->waits_until)
		conn->flags &= ~(uint32_t)QPLINK_CONN_WAIT;
	loan_put(conn->loan);
	conn->loan = NULL;
	/* The daemon may still be sending the old attempt's last messages. */
	if (!handle_renumber(&conn->handle)) {
		conn_fail(conn, QPLINK_REASON_NO_RESOURCES, NULL);
		return;
	}
	handle_set_deadline(&conn->handle, conn->deadline);
	conn_apply(conn, (struct conn_input){ CONN_EV_ASK_AGAIN });
	if (session_is_up(conn->handle.context))
		conn_apply(conn, (struct conn_input){ CONN_EV_DAEMON_UP, data });
}

void waiting_expire(struct qplink_conn *conn)
{
	const usec_t now = clock_now();
	struct fault fault;

	if (now >= conn->deadline) {
		fault_set(&fault, conn->pause_reason, "waited in vain: %s",
			  conn->last_refusal ?: reason_advice(conn->pause_reason));
		conn_end(conn, &fault);
	} else if (now + ATTEMPT_MIN > conn->deadline) {
		handle_set_deadline(&conn->handle, conn->deadline);
	} else if (conn->qp && conn->qp->job != QP_IDLE) {
		handle_set_deadline(&conn->handle, now + MILLISECOND); /* RELEASED is on its way */
	} else {
		ask_again(conn);
	}
}

void waiting_service_up(struct qplink_context *context, struct bytes service)
{
	struct qplink_conn *conn;

	/* Asking again may end a whole group, and so is not done while the list is being walked. */
	DL_FOREACH(context->paused, conn)
		if (service.size == strlen(conn->service) &&
		    !memcmp(service.data, conn->service, service.size))
			handle_set_deadline(&conn->handle, clock_now());
}
