// SPDX-License-Identifier: BSD-2-Clause
/*
 * Connects every node to every other, and holds the connections until it is ended.
 *
 *   bench-mesh tcp|ud COUNT|pairs [SOCKET]=HOST...
 *
 * A node is the daemon at SOCKET, known to the others as HOST. It makes COUNT connections to each
 * other node, all at once. One with no socket is somebody else's server of the service "bench".
 *
 * With "pairs", any two nodes get one connection, and only a few are under way at a time: the model
 * adapters serve one call after another, and would answer a whole burst too late.
 */
#include <poll.h>
#include <qplink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test/bench/rig.h"

#define NODES_MAX 1024
#define PAIRS_WINDOW 16
#define TIMEOUT_MS 300000

static struct node {
	const char *host;
	struct qplink_context *context;
	struct rig rig;
} nodes[NODES_MAX];

static struct pollfd fds[NODES_MAX];
static int node_count, connections, ends_awaited, failed;

static void check(int error)
{
	if (error)
		errx(1, "%s", qplink_last_message());
}

static void open_node(char *argument)
{
	struct qplink_open_options options = { .size = sizeof(options) };
	struct node *node = &nodes[node_count];
	struct pollfd *fd = &fds[node_count++];
	struct qplink_listener *listener;

	options.socket = strsep(&argument, "=");
	node->host = argument;
	must(node->host);
	fd->fd = -1;
	if (!options.socket[0])
		return;
	check(qplink_open(&options, &node->context));
	check(qplink_listen(node->context, "bench", NULL, &listener));
	*fd = (struct pollfd){ .fd = qplink_fd(node->context), .events = POLLIN };
}

static void create_qp(struct node *node, struct qplink_conn *conn)
{
	struct qplink_qp_options options = { .size = sizeof(options) };

	if (!node->rig.pd)
		rig_open(&node->rig, qplink_verbs(conn));
	options.pd = node->rig.pd;
	options.send_cq = options.recv_cq = node->rig.shape.send_cq;
	options.srq = node->rig.shape.srq;
	options.cap = node->rig.shape.cap;
	check(qplink_create_qp(conn, &options));
}

static void take_event(struct node *node, const struct qplink_event *event)
{
	const struct qplink_conn_options options = { .size = sizeof(options),
						     .timeout_ms = TIMEOUT_MS };

	if (event->type == QPLINK_EVENT_RESOLVED) {
		create_qp(node, event->conn);
		check(qplink_connect_start(event->conn, "bench", &options));
	} else if (event->type == QPLINK_EVENT_REQUEST) {
		create_qp(node, event->conn);
		check(qplink_accept_start(event->conn, NULL));
		ends_awaited++;
	} else if (event->type == QPLINK_EVENT_READY) {
		ends_awaited--;
	} else if (event->type == QPLINK_EVENT_FAILED) {
		warnx("%s", event->message);
		ends_awaited--;
		failed++;
	} else if (event->type == QPLINK_EVENT_DISCONNECTED) {
		warnx("%s", event->message);
		failed++;
	}
}

static void await_ends(int most_left)
{
	struct qplink_event event = { .size = sizeof(event) };

	while (ends_awaited > most_left && poll(fds, (nfds_t)node_count, -1) > 0)
		for (int i = 0; i < node_count; i++)
			while (fds[i].revents && !qplink_get_event(nodes[i].context, &event, 0))
				take_event(&nodes[i], &event);
}

static void call(const struct node *node, const struct node *other, enum qplink_transport transport)
{
	const struct qplink_resolve_options options = { .size = sizeof(options),
							.transport = transport,
							.timeout_ms = TIMEOUT_MS };
	struct qplink_conn *conn;

	check(qplink_resolve_start(node->context, other->host, &options, &conn));
	connections++;
	ends_awaited++;
}

static void call_all(const struct node *node, enum qplink_transport transport, int count)
{
	for (const struct node *other = nodes; other < nodes + node_count; other++)
		for (int i = 0; other != node && i < count; i++)
			call(node, other, transport);
}

/* The later nodes at an odd distance and the earlier at an even one. The rest call this node. */
static void call_half(const struct node *node, enum qplink_transport transport)
{
	for (const struct node *other = nodes; other < nodes + node_count; other++) {
		if (other == node || (other > node) != ((other - node) % 2 != 0))
			continue;
		await_ends(PAIRS_WINDOW - 1);
		call(node, other, transport);
	}
}

int main(int argc, char **argv)
{
	enum qplink_transport transport;

	if (argc < 5 || argc > NODES_MAX + 3)
		errx(2, "usage: bench-mesh tcp|ud COUNT|pairs [SOCKET]=HOST...");
	transport = strcmp(argv[1], "ud") ? QPLINK_TRANSPORT_TCP : QPLINK_TRANSPORT_UD;
	for (int i = 3; i < argc; i++)
		open_node(argv[i]);
	for (int i = 0; i < node_count; i++) {
		if (!nodes[i].context)
			continue;
		if (!strcmp(argv[2], "pairs"))
			call_half(&nodes[i], transport);
		else
			call_all(&nodes[i], transport, count_argument(argv[2]));
	}
	await_ends(0);
	printf("{\"event\":\"mesh\",\"connections\":%d,\"failed\":%d}\n", connections,
	       failed + ends_awaited);
	fflush(stdout);
	return pause();
}
