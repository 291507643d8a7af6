// SPDX-License-Identifier: BSD-2-Clause
/* Answers the clients' queries about the daemon, topic by topic. */
#include "daemon/report/query.h"

#include <sys/param.h>
#include <unistd.h>

#include "daemon/report/actions.h"
#include "daemon/report/describe.h"
#include "daemon/report/doctor/checkup.h"
#include "daemon/report/doctor/doctor.h"
#include "daemon/report/failures.h"
#include "daemon/report/figures.h"
#include "daemon/report/listing.h"
#include "daemon/report/watch.h"
#include "daemon/rdma/driver.h"

static void add_figure(struct row *row, const struct figure *figure)
{
	row_number(row, figure->key, figure->value);
}

static int answer_status(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct report *report = row->report;
	const struct engine *engine = &report->manager->engine;
	const struct key_ids keys = keyring_ids(&report->manager->transports->security->keyring);

	row_text(row, "host", engine->self.name);
	row_text(row, "version", PACKAGE_VERSION);
	row_number(row, "pid", (uint64_t)getpid());
	row_number(row, "uptime_ms", age_ms(report, report->manager->started_at));
	row_number(row, "port", report->manager->settings->network.port);
	row_text(row, "transport", transport_name(report->manager->settings->network.transport));
	row_text(row, "cluster_key", key_ids_text(&keys).text);
	if (report->manager->drain_reason[0])
		row_text(row, "drain_reason", report->manager->drain_reason);
	figures_each(row, add_figure);
	row_send(row);
	return 0;
}

static const char *link_state(const struct peer_link *link)
{
	if (!link->up)
		return "down";
	return link->silent ? "silent" : "up";
}

static uint32_t count_paths(const struct peer *peer, enum qplink_path_state state)
{
	const struct peer_path *path;
	uint32_t count = 0;

	DL_FOREACH(peer->paths, path)
		count += path->trial.state == state;
	return count;
}

static int answer_peers(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct report *report = row->report;
	const struct peer *peer;

	DL_FOREACH(report->manager->engine.peers, peer) {
		row_text(row, "address", address_text(&peer->address).text);
		row_text(row, "name", peer->name);
		row_text(row, "state", peer_state_name(peer->state));
		row_flag(row, "authenticated", peer_is_authenticated(peer));
		row_number(row, "version", peer->contact.version);
		row_text(row, "tcp", link_state(&peer->links[LINK_STREAM]));
		row_text(row, "ud", link_state(&peer->links[LINK_DATAGRAM]));
		row_number(row, "paths_working", count_paths(peer, QPLINK_PATH_WORKING));
		row_number(row, "paths_dead", count_paths(peer, QPLINK_PATH_DEAD));
		row_number(row, "connections", peer->states[HS_READY]);
		row_number(row, "handshakes", count_handshakes(peer->states));
		if (peer->contact.heard_at)
			row_number(row, "heard_ms", age_ms(report, peer->contact.heard_at));
		row_send(row);
	}
	return 0;
}

static void add_choice(struct row *row, const struct path *path)
{
	const struct address address = ud_address(&row->report->native->ud, path);
	const struct address ucm = ucm_address(row->report->ucm, path->port);

	row_text(row, "gid", gid_text(path->local.address.gid).text);
	row_number(row, "gid_index", path->local.gid_index);
	if (address.kind)
		row_text(row, "address", address_text(&address).text);
	if (ucm.kind)
		row_text(row, "ucm_address", address_text(&ucm).text);
	row_text(row, "why", path->why);
}

static void add_port(struct row *row, const struct port *port)
{
	const struct device *device = port->device;
	struct qp_settings qp;

	settings_qp(row->report->manager->settings, (struct qp_scope){ device->name }, &qp);
	row_text(row, "device", device->name);
	row_text(row, "driver", device_driver(device)->name);
	row_number(row, "port", port->number);
	row_text(row, "state", port->state == IBV_PORT_ACTIVE ? "active" : "down");
	row_text(row, "link", port->is_ethernet ? "ethernet" : "infiniband");
	row_number(row, "mtu", mtu_bytes(port->mtu));
	row_text(row, "driven_by", drive_name(device_drive(device, qp.drive)));
}

/* Without a peer to go by: the GID that would be taken for a host that routing says nothing of. */
static void send_port(struct row *row, const struct port *port)
{
	const struct address loopback = { .bytes = { [10] = 0xff, 0xff, 127, 0, 0, 1 },
					  .kind = ADDRESS_IP };
	const struct path_constraints constraints = { .device = port->device->name,
						      .port_num = port->number };
	const struct path_view view =
		transports_view_of(row->report->manager->transports, row->client->netns);
	struct fault fault;
	struct path path;

	add_port(row, port);
	if (path_for_caller(&view, &loopback, &constraints, &path, &fault)) {
		row_text(row, "why", fault.text);
	} else {
		path.why = "the port's best GID; for each peer, routing may pick another";
		add_choice(row, &path);
	}
	row_send(row);
}

static int answer_devices(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct report *report = row->report;
	struct resolution resolution;

	if (query->host.count) {
		const int error = resolve_first_usable(viewpoint_of(report->manager, row->client),
						       &query->host, &resolution, fault);

		if (error)
			return error;
		add_port(row, resolution.path.port);
		add_choice(row, &resolution.path);
		row_send(row);
		return 0;
	}
	for (struct device *device = devices_first(report->manager->transports->devices); device;
	     device = device->next) {
		for (uint8_t i = 0; i < device->port_count; i++)
			send_port(row, &device->ports[i]);
		if (device->open_error) {
			row_text(row, "device", device->name);
			row_text(row, "state", "unusable");
			row_text(row, "why", strerror(device->open_error));
			row_send(row);
		}
	}
	return 0;
}

static void send_setting(const struct setting_line *line, void *row)
{
	row_text(row, "section", line->section);
	row_text(row, "key", line->key);
	row_text(row, "value", line->value);
	row_flag(row, "default", line->is_default);
	row_send(row);
}

static int answer_config(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	settings_each(row->report->manager->settings, send_setting, row);
	return 0;
}

static const struct topic {
	const char *name;
	topic_fn *answer;
} topics[] = {
	{ "status", answer_status },   { "list", answer_list },		{ "peers", answer_peers },
	{ "devices", answer_devices }, { "failures", answer_failures }, { "watch", answer_watch },
	{ "metrics", answer_metrics }, { "doctor", answer_doctor },	{ "paths", answer_paths },
	{ "show", answer_show },       { "config", answer_config },	{ "end", answer_end },
	{ "drain", answer_drain },     { "resume", answer_resume },
};

static int answer_topic(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	const int error = row_check_room(row->client, fault);

	if (error)
		return error;
	for (size_t i = 0; i < sizeof(topics) / sizeof(*topics); i++)
		if (!strcmp(topics[i].name, query->topic))
			return topics[i].answer(row, query, fault);
	return fault_set(fault, QPLINK_REASON_INVALID, "qplinkd %s knows no such topic",
			 PACKAGE_VERSION);
}

void query_answer(struct report *report, struct client *client, const struct ipc_msg *msg)
{
	char argument[IPC_ARGUMENT_MAX + 1] = "";
	struct fault fault;
	struct row row;
	int result;

	if (client->output_closed)
		return;
	row_init(&row, report, client, msg->handle);
	if (msg->data.size)
		memcpy(argument, msg->data.data, MIN(msg->data.size, IPC_ARGUMENT_MAX));
	row.argument = argument;
	result = answer_topic(&row, &msg->query, &fault);
	if (result < 0)
		client_send_fault(client, msg->handle, &fault);
	else if (result != TOPIC_CONTINUES)
		row_send_end(&row);
}

void query_close(struct report *report, struct client *client, const uint64_t *handle)
{
	watch_close(report, client, handle);
	checkups_close(report, client, handle);
	listing_close(report, client, handle);
}
