// SPDX-License-Identifier: BSD-2-Clause
/* The "paths" topic. */
#include "daemon/report/doctor/checkup.h"
#include "daemon/report/doctor/doctor.h"

static void add_path(struct row *row, const struct peer_path *path)
{
	const struct transports *transports = row->report->manager->transports;
	const struct port *port = devices_port(transports->devices, path->ends.local_port);

	row_text(row, "peer", address_text(&path->peer->address).text);
	if (port) {
		row_text(row, "device", port->device->name);
		row_number(row, "port", port->number);
	}
	row_text(row, "gid", gid_text(path->ends.local.gid).text);
	row_text(row, "peer_gid", gid_text(path->ends.remote.gid).text);
	if (path->ends.remote.lid)
		row_number(row, "peer_lid", path->ends.remote.lid);
	row_text(row, "state", path_state_name(path->trial.state));
	row_number(row, "connections", path->users);
}

/* @otherwise is what to say of a path that works, and may be NULL. */
static void send_path(struct row *row, const struct peer_path *path, const char *otherwise)
{
	struct fault fault;

	add_path(row, path);
	if (path->trial.state == QPLINK_PATH_DEAD) {
		explain_dead_path(row->report->manager->transports, path, &fault);
		row_text(row, "why", fault.text);
	} else if (path->standing == PATH_CANNOT_BE_CHECKED) {
		row_text(row, "why", "a daemon does not check paths, or datagrams cannot take it");
	} else if (otherwise) {
		row_text(row, "why", otherwise);
	}
	row_send(row);
}

/* Without the peer's ports, all that is known is where a connection would start. */
static void send_guess(struct row *row, const struct resolution *resolution)
{
	row_text(row, "peer", address_text(&resolution->peer).text);
	row_text(row, "device", resolution->path.port->device->name);
	row_number(row, "port", resolution->path.port->number);
	row_text(row, "gid", gid_text(resolution->path.local.address.gid).text);
	row_text(row, "state", path_state_name(QPLINK_PATH_UNCHECKED));
	row_text(row, "why", "the host names no ports, as release 1.0.0 does not");
	row_send(row);
}

static void after_survey(struct checkup *checkup)
{
	const struct peer *peer = checkup_peer(checkup);

	for (size_t i = 0; peer && i < checkup->rails.count; i++) {
		const struct rail *rail = &checkup->rails.rails[i];
		const struct peer_path *path =
			rail->meets_peer ? engine_find_path(peer, &rail->ends) : NULL;

		if (path)
			send_path(&checkup->row, path, rail->why);
	}
	if (peer &&
	    !(peer->contact.features & peer->engine->self.features & PEER_FEATURE_CHECKS_PATHS))
		send_guess(&checkup->row, &checkup->resolution);
	checkup_finish(checkup);
}

static void after_request(struct checkup *checkup)
{
	struct fault fault;

	if (checkup->outcome.reason == QPLINK_REASON_NO_SERVICE) {
		checkup_survey(checkup, after_survey);
		return;
	}
	fault_set(&fault, checkup->outcome.reason, "asking %s for its ports failed: %s",
		  address_text(&checkup->resolution.peer).text, checkup->outcome.text);
	text_make_printable(fault.text);
	client_send_fault(checkup->row.client, checkup->row.handle, &fault);
	checkup_free(checkup);
}

int answer_paths(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	const struct conn_manager *manager = row->report->manager;
	const struct peer_path *path;
	struct resolution resolution;
	const struct peer *peer;

	if (query->host.count)
		return checkup_resolve(row, &query->host, &resolution, fault) ?:
			       checkup_begin(row, &query->host.route, &resolution, after_request,
					     fault);
	DL_FOREACH(manager->engine.peers, peer)
		DL_FOREACH(peer->paths, path)
			send_path(row, path, NULL);
	return 0;
}
