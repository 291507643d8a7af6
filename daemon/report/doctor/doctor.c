// SPDX-License-Identifier: BSD-2-Clause
/* Runs the doctor's checkup of a peer: its daemon, and then each rail to it. */
#include "daemon/report/doctor/doctor.h"

#include <stdio.h>

#include "daemon/base/identity.h"
#include "daemon/conn/empty_request.h"
#include "daemon/report/doctor/checkup.h"
#include "daemon/report/doctor/doctor_host.h"
#include "daemon/report/doctor/finding.h"

#define ROUNDS 15
#define ROUND_GAP (200 * MILLISECOND)

/* A path that is known to be dead is probed only to learn in which direction. */
#define ROUNDS_IF_DEAD 3

static void fail(struct checkup *checkup, const char *check, const char *remedy)
{
	finding_failed(&checkup->row, check, &checkup->outcome, remedy);
	checkup_finish(checkup);
}

static const struct port *port_with_id(const struct checkup *checkup, uint32_t id)
{
	return devices_port(checkup->row.report->manager->transports->devices, id);
}

static void fail_as_gone(struct checkup *checkup)
{
	fault_set(&checkup->outcome, QPLINK_REASON_NO_PATH,
		  "a daemon or a device went away during the check");
	fail(checkup, "data_path", "run the doctor again");
}

static void check_next_rail(struct checkup *checkup);

static void probe_round(struct checkup *checkup)
{
	struct size_trial *trial = &checkup->trial;
	const struct port *port = port_with_id(checkup, trial->route.local_port);
	struct peer *peer = checkup_peer(checkup);

	if (!peer || !port) {
		fail_as_gone(checkup);
	} else if (probe_passed(trial) || !trial->rounds_left--) {
		probe_send_findings(&checkup->row, trial, port, peer);
		checkup_wait(checkup, 0, check_next_rail);
	} else {
		probe_send(trial, port, peer);
		checkup_wait(checkup, ROUND_GAP, probe_round);
	}
}

static void begin_probes(struct checkup *checkup, struct ud_route route, unsigned int rounds)
{
	checkup->trial = (struct size_trial){ random_u64(), route, rounds };
	checkup_wait(checkup, 0, probe_round);
}

void doctor_probed(struct report *report, struct peer_link *link, const struct msg *msg)
{
	struct checkup *checkup;
	const struct port *port;
	bool was_blocked;

	/* Only a datagram's size has been checked against what its message claims. */
	if (link->kind != LINK_DATAGRAM && msg->op != MSG_RECEIPT)
		return;
	DL_SEARCH_SCALAR(report->checkups, checkup, trial.token, msg->probe.token);
	if (!checkup || checkup->step != probe_round || checkup_peer(checkup) != link->peer)
		return;
	port = port_with_id(checkup, checkup->trial.route.local_port);
	if (!port)
		return;
	was_blocked = !checkup->trial.back;
	probe_take_answer(&checkup->trial, port, msg);
	if (was_blocked && checkup->trial.back)
		checkup->trial.rounds_left = ROUNDS;
	if (checkup->trial.rounds_left == ROUNDS || probe_passed(&checkup->trial))
		checkup_wait(checkup, 0, probe_round);
}

static void warn_of_rail(struct checkup *checkup, const struct port *port, const char *trouble,
			 const char *remedy)
{
	char message[256];

	snprintf(message, sizeof(message), "%s port %u %s", port->device->name, port->number,
		 trouble);
	row_text(&checkup->row, "rail", port->device->name);
	finding_warning(&checkup->row, "data_path", message, remedy);
}

/* Returns true if probes have begun. */
static bool check_rail(struct checkup *checkup, const struct peer *peer, const struct rail *rail)
{
	const struct peer_path *path =
		rail->meets_peer ? engine_find_path(peer, &rail->ends) : NULL;
	const struct port *port = port_with_id(checkup, rail->port);

	if (!port)
		return false;
	if (!path) {
		warn_of_rail(checkup, port, "has no route to an active port of that host",
			     "if it should have, compare `qplink devices` on both hosts");
	} else if (path->standing == PATH_CANNOT_BE_CHECKED) {
		warn_of_rail(checkup, port,
			     "was not tried, since it cannot send that host datagrams",
			     "try it with `qplink selftest --device NAME HOST`");
	} else if (!trial_is_usable(&path->trial) && rail->fit == FIT_ROUTED &&
		   checkup->rails.count > 1 && rail != checkup->rails.rails) {
		warn_of_rail(checkup, port, "reaches that host only by a router, which drops RDMA",
			     "if it is meant to carry RDMA, let UDP port 4791 through");
	} else {
		begin_probes(checkup, ud_route_of_path(path),
			     trial_has_failed(&path->trial) ? ROUNDS_IF_DEAD : ROUNDS);
		return true;
	}
	return false;
}

static void check_next_rail(struct checkup *checkup)
{
	const struct peer *peer = checkup_peer(checkup);

	while (peer && checkup->next_rail < checkup->rails.count)
		if (check_rail(checkup, peer, &checkup->rails.rails[checkup->next_rail++]))
			return;
	if (peer)
		checkup_finish(checkup);
	else
		fail_as_gone(checkup);
}

/* A peer that does not check paths answers only by its link, which need not be the wanted rail. */
static void probe_link(struct checkup *checkup, const struct peer *peer)
{
	const struct ud_route route = ud_route_of_link(native_peer_of(peer));
	const struct port *wanted = checkup->resolution.path.port;

	checkup->rails.count = 0;
	if (route.local_port == port_id(wanted)) {
		begin_probes(checkup, route, ROUNDS);
		return;
	}
	warn_of_rail(checkup, wanted, "was not tried, since that host takes datagrams on another",
		     "try it with `qplink selftest --device NAME HOST`");
	checkup_finish(checkup);
}

static void after_fabric_request(struct checkup *checkup)
{
	const struct peer *peer = checkup_peer(checkup);

	if (peer && peer->links[LINK_DATAGRAM].up)
		probe_link(checkup, peer);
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

static bool has_rail_to_check(const struct checkup *checkup, const struct peer *peer)
{
	for (size_t i = 0; i < checkup->rails.count; i++) {
		const struct rail *rail = &checkup->rails.rails[i];
		const struct peer_path *path =
			rail->meets_peer ? engine_find_path(peer, &rail->ends) : NULL;

		if (path && path->standing != PATH_CANNOT_BE_CHECKED)
			return true;
	}
	return false;
}

static void after_survey(struct checkup *checkup)
{
	const struct peer *peer = checkup_peer(checkup);
	struct row *row = &checkup->row;

	if (!peer) {
		fail_as_gone(checkup);
	} else if (peer->links[LINK_DATAGRAM].up && has_rail_to_check(checkup, peer)) {
		check_next_rail(checkup);
	} else if (peer->links[LINK_DATAGRAM].up && peer->port_count && checkup->rails.count &&
		   !checkup->rails.rails->meets_peer) {
		fault_set(&checkup->outcome, QPLINK_REASON_NO_PATH,
			  "%s port %u has no route to an active port of that host",
			  checkup->resolution.path.port->device->name,
			  checkup->resolution.path.port->number);
		fail(checkup, "peer_port", "compare `qplink devices` on both hosts");
	} else if (peer->links[LINK_DATAGRAM].up) {
		probe_link(checkup, peer);
	} else if (either_lacks_ud(checkup, peer)) {
		finding_warning(row, "data_path",
				"it was not tried, since one of the adapters has no UD",
				"try it with `qplink selftest HOST`");
		checkup_finish(checkup);
	} else {
		/* A request over the fabric is told why there is no link. */
		checkup_request(checkup, &row->report->native->ud.transport, after_fabric_request);
	}
}

static void after_request(struct checkup *checkup)
{
	const struct peer *peer = checkup_peer(checkup);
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
	checkup_survey(checkup, after_survey);
}

int answer_doctor(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct resolution resolution = { 0 };

	if (!doctor_check_host(row, &query->host, &resolution) || !query->host.count)
		return 0;
	return checkup_begin(row, &query->host.route, &resolution, after_request, fault);
}
