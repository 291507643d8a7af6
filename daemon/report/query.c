// SPDX-License-Identifier: BSD-2-Clause
/* What the daemon tells about itself. */
#include "daemon/report/query.h"

#include <unistd.h>

#include "daemon/report/describe.h"
#include "daemon/report/doctor/doctor.h"
#include "daemon/report/figures.h"
#include "daemon/report/watch.h"
#include "daemon/report/visibility.h"
#include "daemon/conn/service.h"
#include "daemon/transport/native/native.h"
#include "daemon/transport/udapl/udapl.h"

static void add_figure(struct row *row, const struct figure *figure)
{
	row_number(row, figure->key, figure->value);
}

static int tell_status(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct daemon *daemon = row->client->daemon;
	const struct engine *engine = &daemon->engine;
	const struct key_ids keys = keyring_ids(&daemon->security->keyring);

	row_text(row, "host", engine->self.name);
	row_text(row, "version", PACKAGE_VERSION);
	row_number(row, "pid", (uint64_t)getpid());
	row_number(row, "uptime_ms", age_ms(daemon, daemon->started_at));
	row_number(row, "port", daemon->settings->network.port);
	row_text(row, "transport", transport_name(daemon->settings->network.transport));
	row_text(row, "cluster_key", key_ids_text(&keys).text);
	figures_each(row, add_figure);
	row_send(row);
	return 0;
}

static void tell_listener(struct row *row, const struct listener *listener)
{
	describe_holder(row, listener->client, listener->options.service);
	row_text(row, "state", "listening");
	if (listener->options.device[0])
		row_text(row, "device", listener->options.device);
	row_number(row, "age_ms", age_ms(row->client->daemon, listener->started_at));
	row_send(row);
}

static void tell_endpoint(struct row *row, const struct endpoint *endpoint)
{
	describe_holder(row, endpoint->client, endpoint->service);
	row_text(row, "state", hs_state_name(endpoint->conn->hs.state));
	describe_connection(row, endpoint);
	row_number(row, "age_ms", age_ms(row->client->daemon, endpoint->started_at));
	row_send(row);
}

static int tell_list(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	const struct endpoint *endpoint, *next_endpoint;
	const struct listener *listener, *next_listener;
	const struct client *client;

	DL_FOREACH(row->client->daemon->clients->all, client) {
		if (!client_may_see(row->client, client->uid))
			continue;
		HASH_ITER(by_handle, client->listeners, listener, next_listener)
			tell_listener(row, listener);
		HASH_ITER(by_handle, client->endpoints, endpoint, next_endpoint)
			tell_endpoint(row, endpoint);
	}
	return 0;
}

static const char *link_state(const struct peer_link *link)
{
	if (!link->up)
		return "down";
	return link->silent ? "silent" : "up";
}

static int tell_peers(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct daemon *daemon = row->client->daemon;
	const struct peer *peer;

	DL_FOREACH(daemon->engine.peers, peer) {
		row_text(row, "address", address_text(&peer->address).text);
		row_text(row, "name", peer->name);
		row_text(row, "state", peer_state_name(peer->state));
		row_flag(row, "authenticated", peer->user && link_is_authenticated(peer->links));
		row_number(row, "version", peer->contact.version);
		row_text(row, "tcp", link_state(&peer->links[LINK_STREAM]));
		row_text(row, "ud", link_state(&peer->links[LINK_DATAGRAM]));
		row_number(row, "connections", peer->states[HS_READY]);
		row_number(row, "handshakes", count_handshakes(peer->states));
		if (peer->contact.heard_at)
			row_number(row, "heard_ms", age_ms(daemon, peer->contact.heard_at));
		row_send(row);
	}
	return 0;
}

static void add_choice(struct row *row, const struct path *path)
{
	const struct address address = ud_address(row->client->daemon, path);
	const struct address ucm = ucm_address(row->client->daemon, path->port);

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

	settings_qp(row->client->daemon->settings, device->name, NULL, &qp);
	row_text(row, "device", device->name);
	row_number(row, "port", port->number);
	row_text(row, "state", port->state == IBV_PORT_ACTIVE ? "active" : "down");
	row_text(row, "link", port->is_ethernet ? "ethernet" : "infiniband");
	row_number(row, "mtu", mtu_bytes(port->mtu));
	row_text(row, "driven_by", drive_name(device_drive(device, qp.drive)));
}

/* Without a peer to go by: the GID that would be taken for a host that routing says nothing of. */
static void tell_port(struct row *row, const struct port *port)
{
	const struct address loopback = { .bytes = { [10] = 0xff, 0xff, 127, 0, 0, 1 },
					  .kind = ADDRESS_IP };
	const struct path_constraints wish = { .device = port->device->name,
					       .port_num = port->number };
	const struct path_view view = daemon_view(row->client->daemon);
	struct fault fault;
	struct path path;

	add_port(row, port);
	if (path_for_caller(&view, &loopback, &wish, &path, &fault)) {
		row_text(row, "why", fault.text);
	} else {
		path.why = "the port's best GID; for each peer, routing may pick another";
		add_choice(row, &path);
	}
	row_send(row);
}

static int tell_devices(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	struct daemon *daemon = row->client->daemon;
	struct resolution resolution;

	if (query->host.count) {
		const int error = resolve_first_usable(daemon, &query->host, &resolution, fault);

		if (error)
			return error;
		add_port(row, resolution.path.port);
		add_choice(row, &resolution.path);
		row_send(row);
		return 0;
	}
	for (struct device *device = devices_first(daemon->devices); device;
	     device = device->next) {
		for (uint8_t i = 0; i < device->port_count; i++)
			tell_port(row, &device->ports[i]);
		if (device->open_error) {
			row_text(row, "device", device->name);
			row_text(row, "state", "unusable");
			row_text(row, "why", strerror(device->open_error));
			row_send(row);
		}
	}
	return 0;
}

static const struct topic {
	const char *name;
	tell_fn *tell;
} topics[] = {
	{ "status", tell_status },   { "list", tell_list },	    { "peers", tell_peers },
	{ "devices", tell_devices }, { "failures", tell_failures }, { "watch", tell_watch },
	{ "metrics", tell_metrics }, { "doctor", tell_doctor },
};

static int tell(struct row *row, const struct ipc_query *query, struct fault *fault)
{
	/* One packet holds hundreds of questions, and each answer may list every connection. */
	if (row->client->backlog_size > row->client->daemon->settings->limits.output)
		return fault_set(
			fault, QPLINK_REASON_QUOTA,
			"earlier answers fill limits.output; ask again once they are read");
	for (size_t i = 0; i < sizeof(topics) / sizeof(*topics); i++)
		if (!strcmp(topics[i].name, query->topic))
			return topics[i].tell(row, query, fault);
	return fault_set(fault, QPLINK_REASON_INVALID, "qplinkd %s knows no such topic",
			 PACKAGE_VERSION);
}

void query_answer(struct client *client, const struct ipc_msg *msg)
{
	struct fault fault;
	struct row row;
	int result;

	row_init(&row, client, msg->handle);
	result = tell(&row, &msg->query, &fault);
	if (result < 0)
		client_send_fault(client, msg->handle, &fault);
	else if (result != TELL_LATER)
		row_send_end(&row);
}

void query_close(struct client *client, const uint64_t *handle)
{
	watch_close(client, handle);
	doctor_close(client, handle);
}
