// SPDX-License-Identifier: BSD-2-Clause
/*
 * Runs a checkup, step by step. The doctor sends the peer an empty request, and then probes the
 * data path.
 */
#include "daemon/report/doctor/doctor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/identity.h"
#include "daemon/conn/empty_request.h"
#include "daemon/report/doctor/doctor_host.h"
#include "daemon/report/doctor/finding.h"
#include "daemon/report/doctor/probe.h"
#include "daemon/report/report.h"

#define CHECKUPS_PER_USER 16

#define ROUNDS 15
#define ROUND_GAP (200 * MILLISECOND)

/* One "doctor" query about a peer. It ends with its last finding, or with its client. */
struct checkup {
	struct row row;
	struct resolution resolution;
	struct loop_timer next_step;
	void (*step)(struct checkup *checkup);

	struct conn_holder request;
	struct fault outcome; /* of the last request */
	struct host_id host;  /* peers come and go, so it is looked up at each step */

	struct path_trial trial;
	unsigned int rounds;
	struct checkup *prev, *next;
};

static void checkup_free(struct checkup *checkup)
{
	struct report *report = checkup->row.report;

	DL_DELETE(report->checkups, checkup);
	empty_request_cancel(&checkup->request);
	port_put(checkup->resolution.path.port);
	loop_timer_cancel(report->manager->loop, &checkup->next_step);
	free(checkup);
}

static void finish(struct checkup *checkup)
{
	row_send_end(&checkup->row);
	checkup_free(checkup);
}

static void fail(struct checkup *checkup, const char *check, const char *remedy)
{
	finding_failed(&checkup->row, check, &checkup->outcome, remedy);
	finish(checkup);
}

static void step_after(struct checkup *checkup, usec_t wait)
{
	loop_timer_start(checkup->row.report->manager->loop, &checkup->next_step, wait);
}

static void on_step(struct loop_timer *timer)
{
	struct checkup *checkup = container_of(timer, struct checkup, next_step);

	checkup->step(checkup);
}

static struct peer *peer_of(const struct checkup *checkup)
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
	step_after(checkup, 0);
}

static const struct conn_holder_ops request_ops = { .ended = on_request_ended };

/* @then follows from the loop, however the request ends. */
static void send_request(struct checkup *checkup, struct transport *transport,
			 void (*then)(struct checkup *checkup))
{
	struct conn *conn = empty_request_send(checkup->row.client, transport, &checkup->resolution,
					       &checkup->outcome);

	checkup->step = then;
	/* What we know of the peer's service QP may be old. */
	if (conn && conn->link->up)
		native_greet(checkup->row.report->native, conn->link->peer);
	if (conn)
		holder_attach(&checkup->request, &request_ops, conn);
	else
		step_after(checkup, 0);
}

static void probe_round(struct checkup *checkup)
{
	struct peer *peer = peer_of(checkup);

	if (!peer || !peer->links[LINK_DATAGRAM].up) {
		fault_set(&checkup->outcome, QPLINK_REASON_NO_PATH,
			  "a daemon or a device went away during the check");
		fail(checkup, "data_path", "run the doctor again");
	} else if (probe_passed(&checkup->trial) || checkup->rounds++ == ROUNDS) {
		probe_send_findings(&checkup->row, &checkup->trial, peer);
		finish(checkup);
	} else {
		probe_send(&checkup->trial, peer);
		checkup->step = probe_round;
		step_after(checkup, ROUND_GAP);
	}
}

void doctor_probed(struct report *report, struct peer_link *link, const struct msg *msg)
{
	struct peer *peer = link->peer;
	struct checkup *checkup;
	bool was_blocked;

	/* Only a datagram's size has been checked against what its message claims. */
	if (!peer->links[LINK_DATAGRAM].up ||
	    (link->kind != LINK_DATAGRAM && msg->op != MSG_RECEIPT))
		return;
	if (msg->op == MSG_PROBE) {
		probe_answer(peer, &msg->probe);
		return;
	}
	DL_SEARCH_SCALAR(report->checkups, checkup, trial.token, msg->probe.token);
	if (!checkup || checkup->step != probe_round || peer_of(checkup) != peer)
		return;
	was_blocked = !checkup->trial.back;
	probe_take_answer(&checkup->trial, peer, msg);
	if (was_blocked && checkup->trial.back)
		checkup->rounds = 0;
	if (!checkup->rounds || probe_passed(&checkup->trial))
		step_after(checkup, 0);
}

/* Datagrams to a host all take one pair of ports, which need not be the one that was asked about.
 */
static void begin_probes(struct checkup *checkup, const struct peer *peer)
{
	const struct port *wanted = checkup->resolution.path.port;
	const struct port *used = ud_local_port(native_peer_of(peer));
	char message[256];

	if (used == wanted) {
		probe_round(checkup);
		return;
	}
	snprintf(message, sizeof(message),
		 "%s port %u was not tried, since datagrams to this host leave by %s port %u",
		 wanted->device->name, wanted->number, used->device->name, used->number);
	finding_warning(&checkup->row, "data_path", message,
			"try it with `qplink selftest --device NAME HOST`");
	finish(checkup);
}

static void after_fabric_request(struct checkup *checkup)
{
	const struct peer *peer = peer_of(checkup);

	if (peer && peer->links[LINK_DATAGRAM].up)
		begin_probes(checkup, peer);
	else
		fail(checkup, "peer_port", NULL);
}

static void explain_failed_request(struct checkup *checkup)
{
	const struct address *peer = &checkup->resolution.peer;

	switch (checkup->outcome.reason) {
	case QPLINK_REASON_VERSION_MISMATCH:
		fail(checkup, "version", NULL);
		break;
	case QPLINK_REASON_AUTH_FAILED:
		fail(checkup, "key", NULL);
		break;
	case QPLINK_REASON_DENIED:
		fail(checkup, "allow", "see that each host's security.allow admits the other");
		break;
	case QPLINK_REASON_TIMED_OUT:
		fault_set(&checkup->outcome, QPLINK_REASON_TIMED_OUT, "%s gave no answer in %u s",
			  address_text(peer).text, (unsigned int)(EMPTY_REQUEST_TIMEOUT / SECOND));
		fail(checkup, "peer",
		     address_is_fabric(peer) ?
			     "check the address against `qplink devices` there, since it changes "
			     "at each restart; a host name gets a closer diagnosis" :
			     "check that the host is up, that no firewall drops this TCP port, and "
			     "that its qplinkd is not stopped");
		break;
	default:
		fail(checkup, "peer", NULL);
		break;
	}
}

static bool either_lacks_ud(const struct checkup *checkup, const struct peer *peer)
{
	const struct native_peer *remote = native_peer_of(peer);

	return (remote && remote->lacks_ud) ||
	       ud_port_lacks_ud(&checkup->row.report->native->ud, checkup->resolution.path.port);
}

static void after_request(struct checkup *checkup)
{
	const struct peer *peer = peer_of(checkup);
	struct row *row = &checkup->row;

	if (!peer || checkup->outcome.reason != QPLINK_REASON_NO_SERVICE) {
		explain_failed_request(checkup);
		return;
	}
	finding_ok(row, "peer", "qplinkd on %s answers, and admits this host", peer->name);
	finding_ok(row, "version", "both speak version %u of the protocol", peer->contact.version);
	finding_ok(row, "key", "%s",
		   peer_is_authenticated(peer) ?
			   "both hold the same cluster key" :
			   "no cluster key is in use, so peers are not authenticated");
	if (peer->links[LINK_DATAGRAM].up) {
		begin_probes(checkup, peer);
	} else if (either_lacks_ud(checkup, peer)) {
		finding_warning(row, "data_path",
				"it was not tried, since one of the adapters has no UD",
				"try it with `qplink selftest HOST`");
		finish(checkup);
	} else {
		/* A request over the fabric is told why there is no link. */
		send_request(checkup, &row->report->native->ud.transport, after_fabric_request);
	}
}

static int begin(const struct row *row, const struct resolution *resolution, struct fault *fault)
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
	checkup->trial.token = random_u64();
	port_get(resolution->path.port);
	DL_APPEND(report->checkups, checkup);
	send_request(checkup, resolution->transport, after_request);
	return TOPIC_CONTINUES;
}

int answer_doctor(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct resolution resolution = { 0 };

	if (!doctor_check_host(row, &query->host, &resolution) || !query->host.count)
		return 0;
	return begin(row, &resolution, fault);
}

void doctor_close(struct report *report, struct client *client, const uint64_t *handle)
{
	struct checkup *checkup, *next;

	DL_FOREACH_SAFE(report->checkups, checkup, next)
		if (checkup->row.client == client && (!handle || checkup->row.handle == *handle))
			checkup_free(checkup);
}
