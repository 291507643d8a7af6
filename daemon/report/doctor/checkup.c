// SPDX-License-Identifier: BSD-2-Clause
/* The steps that the queries about a peer have in common. */
#include "daemon/report/doctor/checkup.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/conn/empty_request.h"

#define CHECKUPS_PER_USER 16
#define SURVEY_GAP (20 * MILLISECOND)

/* Two rounds of CHECKs fit in it: the best path's of each port, and then the others'. */
#define SURVEY_TIMEOUT (8 * SECOND)

void checkup_free(struct checkup *checkup)
{
	struct report *report = checkup->row.report;

	DL_DELETE(report->checkups, checkup);
	empty_request_cancel(&checkup->request);
	port_put(checkup->resolution.path.port);
	loop_timer_cancel(report->manager->loop, &checkup->next_step);
	free(checkup);
}

void checkup_finish(struct checkup *checkup)
{
	row_send_end(&checkup->row);
	checkup_free(checkup);
}

void checkup_wait(struct checkup *checkup, usec_t wait, checkup_step_fn *then)
{
	checkup->step = then;
	loop_timer_start(checkup->row.report->manager->loop, &checkup->next_step, wait);
}

static void on_step(struct loop_timer *timer)
{
	struct checkup *checkup = container_of(timer, struct checkup, next_step);

	checkup->step(checkup);
}

struct peer *checkup_peer(const struct checkup *checkup)
{
	return engine_peer_by_id(&checkup->row.report->manager->engine, &checkup->host);
}

static void on_request_ended(struct conn_holder *holder, const struct ending *ending)
{
	struct checkup *checkup = container_of(holder, struct checkup, request);

	if (ending->text.size)
		fault_set(&checkup->outcome, ending->reason, "%s%.*s",
			  ending->by_peer ? "on that host, " : "",
			  (int)MIN(ending->text.size, MSG_TEXT_MAX), ending->text.data);
	else
		fault_set(&checkup->outcome, ending->reason, "%s", reason_advice(ending->reason));
	checkup->host = holder->conn->link->peer->id;
	holder_detach(holder);
	checkup_wait(checkup, 0, checkup->step);
}

void checkup_request(struct checkup *checkup, struct transport *transport, checkup_step_fn *then)
{
	static const struct conn_holder_ops ops = { .ended = on_request_ended };
	struct conn *conn = empty_request_send(checkup->row.client, transport, &checkup->resolution,
					       &checkup->outcome);

	checkup->step = then;
	/* What we know of the peer's ports may be old. */
	if (conn && conn->link->up)
		native_greet(checkup->row.report->native, conn->link->peer);
	if (conn)
		holder_attach(&checkup->request, &ops, conn);
	else
		checkup_wait(checkup, 0, then);
}

static void survey(struct checkup *checkup)
{
	struct report *report = checkup->row.report;
	struct peer *peer = checkup_peer(checkup);
	const usec_t took = report_now(report) - checkup->began_at;

	if (!peer ||
	    rails_survey(viewpoint_of(report->manager, checkup->row.client), peer, &checkup->route,
			 checkup->began_at, &checkup->rails) ||
	    took > SURVEY_TIMEOUT) {
		checkup->after_survey(checkup);
		return;
	}
	/* No connection has the engine ask the daemon for the sign of life that a verdict needs. */
	if (peer->daemon_heard_at + 10 * SURVEY_GAP < report_now(report))
		native_greet(report->native, peer);
	checkup_wait(checkup, SURVEY_GAP, survey);
}

void checkup_survey(struct checkup *checkup, checkup_step_fn *then)
{
	struct peer *peer = checkup_peer(checkup);

	checkup->after_survey = then;
	checkup->began_at = report_now(checkup->row.report);
	if (peer)
		engine_check_paths_now(peer);
	checkup_wait(checkup, 0, survey);
}

int checkup_resolve(const struct row *row, const struct ipc_resolve *host,
		    struct resolution *resolution, struct fault *fault)
{
	struct ipc_resolve native = *host;

	native.route.transport =
		address_is_fabric(&host->peers[0]) ? QPLINK_TRANSPORT_UD : QPLINK_TRANSPORT_TCP;
	return resolve_first_usable(viewpoint_of(row->report->manager, row->client), &native,
				    resolution, fault);
}

int checkup_begin(const struct row *row, const struct ipc_route *route,
		  const struct resolution *resolution, checkup_step_fn *then, struct fault *fault)
{
	struct report *report = row->report;
	struct checkup *checkup;
	unsigned int owned = 0;

	DL_FOREACH(report->checkups, checkup)
		owned += checkup->row.client->uid == row->client->uid;
	if (owned >= CHECKUPS_PER_USER)
		return fault_set(fault, QPLINK_REASON_QUOTA,
				 "uid %u is checking %d hosts already, which is the most at once",
				 row->client->uid, CHECKUPS_PER_USER);
	checkup = calloc(1, sizeof(*checkup));
	if (!checkup)
		return fault_no_memory(fault);
	loop_timer_init(&checkup->next_step, on_step);
	row_init(&checkup->row, report, row->client, row->handle);
	checkup->resolution = *resolution;
	checkup->route = *route;
	checkup->route.peer = resolution->peer;
	port_get(resolution->path.port);
	DL_APPEND(report->checkups, checkup);
	checkup_request(checkup, resolution->transport, then);
	return TOPIC_CONTINUES;
}

void checkups_close(struct report *report, const struct client *client, const uint64_t *handle)
{
	struct checkup *checkup, *next;

	DL_FOREACH_SAFE(report->checkups, checkup, next)
		if (checkup->row.client == client && (!handle || checkup->row.handle == *handle))
			checkup_free(checkup);
}
