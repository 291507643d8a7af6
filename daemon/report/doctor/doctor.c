// SPDX-License-Identifier: BSD-2-Clause
/*
 * The course of a checkup. The doctor visits a peer with a request for the empty service, which
 * nobody can listen for. So it meets every obstacle that a connection would, and no_service is
 * the good answer. Then it probes the data path.
 */
#include "daemon/report/doctor/doctor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "daemon/base/identity.h"
#include "daemon/report/doctor/doctor_host.h"
#include "daemon/report/doctor/finding.h"
#include "daemon/report/doctor/probe.h"
#include "daemon/report/state.h"
#include "daemon/transport/native/native.h"

#define CHECKUPS_PER_USER 16

/* Long enough for a neighbour that does not answer ARP to be reported as such. */
#define VISIT_TIMEOUT (4 * SECOND)

#define ROUNDS 15
#define ROUND_GAP (200 * MILLISECOND)

struct checkup {
	struct row row;
	struct resolution resolution;
	struct event *next_step;
	void (*step)(struct checkup *checkup);

	struct conn *visit;
	struct fault outcome; /* of the last visit */
	struct host_id host;  /* peers come and go, so it is looked up at each step */

	struct path_trial trial;
	unsigned int rounds;
	struct checkup *prev, *next;
};

static void checkup_free(struct checkup *checkup)
{
	DL_DELETE(checkup->row.client->daemon->report->checkups, checkup);
	if (checkup->visit)
		engine_close(checkup->visit, QPLINK_REASON_CLOSED, NULL, (struct bytes){ 0 });
	port_put(checkup->resolution.path.port);
	event_free(checkup->next_step);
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
	const struct timeval time = to_timeval(wait);

	evtimer_add(checkup->next_step, &time);
}

static void on_step(evutil_socket_t fd, short what, void *arg)
{
	struct checkup *checkup = arg;

	daemon_wake(checkup->row.client->daemon);
	checkup->step(checkup);
}

static struct peer *peer_of(const struct checkup *checkup)
{
	return engine_peer_by_id(&checkup->row.client->daemon->engine, &checkup->host);
}

/* @then follows from the loop, however the visit ends. */
static void visit(struct checkup *checkup, const struct transport *transport,
		  void (*then)(struct checkup *checkup))
{
	const struct resolution *resolution = &checkup->resolution;
	const struct client *client = checkup->row.client;
	struct connect_request request = {
		.proposal.end = { .terms.path = resolution->path.local,
				  .terms.defaults = client->daemon->settings->qp.defaults,
				  .qp_kind = QP_RC },
		.proposal.process = client->process,
		.uid = client->uid,
		.service = "",
		.called = &resolution->peer,
		.timeout = VISIT_TIMEOUT,
	};
	struct peer_link *link =
		transport->reach(client->daemon, &request, &resolution->path, &checkup->outcome);

	qp_options_init(&request.proposal.end.options);
	checkup->step = then;
	/* What we know of the peer's service QP may be old. */
	if (link && link->up)
		native_greet(link->peer);
	checkup->visit = link ? engine_connect(link, &request, &checkup->outcome) : NULL;
	if (!checkup->visit)
		step_after(checkup, 0);
}

void doctor_visit_ended(struct conn *conn, const struct ending *ending)
{
	const struct peer *peer = conn->link->peer;
	struct checkup *checkup;

	DL_SEARCH_SCALAR(daemon_of(peer)->report->checkups, checkup, visit, conn);
	if (!checkup)
		return;
	if (ending->text.size)
		fault_set(&checkup->outcome, ending->reason, "%s%.*s",
			  ending->by_peer ? "on that host, " : "",
			  (int)MIN(ending->text.size, MSG_TEXT_MAX), ending->text.data);
	else
		fault_set(&checkup->outcome, ending->reason, "%s", reason_advice(ending->reason));
	checkup->host = peer->id;
	checkup->visit = NULL;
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
		probe_tell(&checkup->row, &checkup->trial, peer);
		finish(checkup);
	} else {
		probe_send(&checkup->trial, peer);
		checkup->step = probe_round;
		step_after(checkup, ROUND_GAP);
	}
}

void doctor_probed(struct peer_link *link, const struct msg *msg)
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
	DL_SEARCH_SCALAR(daemon_of(peer)->report->checkups, checkup, trial.token, msg->probe.token);
	if (!checkup || checkup->step != probe_round || peer_of(checkup) != peer)
		return;
	was_blocked = !checkup->trial.back;
	probe_take_answer(&checkup->trial, peer, msg);
	if (was_blocked && checkup->trial.back)
		checkup->rounds = 0;
	if (!checkup->rounds || probe_passed(&checkup->trial))
		step_after(checkup, 0);
}

static void after_fabric_visit(struct checkup *checkup)
{
	const struct peer *peer = peer_of(checkup);

	if (peer && peer->links[LINK_DATAGRAM].up)
		probe_round(checkup);
	else
		fail(checkup, "peer_port", NULL);
}

static void fail_visit(struct checkup *checkup)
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
			  address_text(peer).text, (unsigned int)(VISIT_TIMEOUT / SECOND));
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

static void after_visit(struct checkup *checkup)
{
	const struct peer *peer = peer_of(checkup);
	struct row *row = &checkup->row;

	if (!peer || checkup->outcome.reason != QPLINK_REASON_NO_SERVICE) {
		fail_visit(checkup);
		return;
	}
	finding_ok(row, "peer", "qplinkd on %s answers, and admits this host", peer->name);
	finding_ok(row, "version", "both speak version %u of the protocol", peer->contact.version);
	finding_ok(row, "key", "%s",
		   link_is_authenticated(&peer->links[LINK_STREAM]) ?
			   "both hold the same cluster key" :
			   "no cluster key is in use, so peers are not authenticated");
	if (peer->links[LINK_DATAGRAM].up)
		probe_round(checkup);
	else /* a request over the fabric is told why there is no link */
		visit(checkup, &ud_transport, after_fabric_visit);
}

static int begin(const struct row *row, const struct resolution *resolution, struct fault *fault)
{
	struct daemon *daemon = row->client->daemon;
	struct checkup *checkup;
	unsigned int owned = 0;

	DL_FOREACH(daemon->report->checkups, checkup)
		owned += checkup->row.client->uid == row->client->uid;
	if (owned >= CHECKUPS_PER_USER)
		return fault_set(fault, QPLINK_REASON_QUOTA,
				 "uid %u is checking %d hosts already, which is the most at once",
				 row->client->uid, CHECKUPS_PER_USER);
	checkup = calloc(1, sizeof(*checkup));
	if (checkup)
		checkup->next_step = evtimer_new(daemon->base, on_step, checkup);
	if (!checkup || !checkup->next_step) {
		free(checkup);
		return fault_no_memory(fault);
	}
	row_init(&checkup->row, row->client, row->handle);
	checkup->resolution = *resolution;
	checkup->trial.token = random_u64();
	port_get(resolution->path.port);
	DL_APPEND(daemon->report->checkups, checkup);
	visit(checkup, resolution->transport, after_visit);
	return TELL_LATER;
}

int tell_doctor(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct resolution resolution;

	if (!doctor_check_host(row, &query->host, &resolution) || !query->host.count)
		return 0;
	return begin(row, &resolution, fault);
}

void doctor_close(struct client *client, const uint64_t *handle)
{
	struct checkup *checkup, *next;

	DL_FOREACH_SAFE(client->daemon->report->checkups, checkup, next)
		if (checkup->row.client == client && (!handle || checkup->row.handle == *handle))
			checkup_free(checkup);
}
