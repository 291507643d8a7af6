// SPDX-License-Identifier: BSD-2-Clause
/* The table of transports. */
#include "daemon/transport/native/native.h"
#include "daemon/transport/stream.h"
#include "daemon/transport/udapl/udapl.h"

static const struct transport *const transports[] = {
	&tcp_transport,
	&ud_transport,
	&scm_transport,
	&ucm_transport,
};

#define TRANSPORT_COUNT (sizeof(transports) / sizeof(transports[0]))

const struct transport *transport_find(enum qplink_transport id)
{
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		if (transports[i]->id == id)
			return transports[i];
	return NULL;
}

const struct transport *transport_of(const struct peer_link *link)
{
	const struct remote *remote = link->peer->user;

	return remote->transports[link->kind];
}

bool link_is_authenticated(const struct peer_link *link)
{
	const struct remote *remote = link->peer->user;

	return remote->authenticated;
}

void transport_send(struct peer_link *link, const struct msg *msg)
{
	transport_of(link)->send(link, msg);
}

void transport_conn_freed(struct conn *conn)
{
	struct remote *remote = conn->link->peer->user;

	if (remote && remote->forget)
		remote->forget(remote, conn);
}

void transport_peer_freed(struct peer *peer)
{
	struct remote *remote = peer->user;

	if (remote)
		remote->free(remote);
	peer->user = NULL;
}

bool transports_start(struct daemon *daemon)
{
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		if (!transports[i]->start(daemon))
			return false;
	return true;
}

void transports_stop(struct daemon *daemon)
{
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		transports[i]->stop(daemon);
}

void transports_flush(struct daemon *daemon)
{
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		if (transports[i]->flush)
			transports[i]->flush(daemon);
	streams_flush(daemon);
}

static void unlisten_first(struct daemon *daemon, const struct ipc_listen *options, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (transports[i]->unlisten)
			transports[i]->unlisten(daemon, options);
}

int transports_listen(struct daemon *daemon, const struct ipc_listen *options, struct fault *fault)
{
	for (size_t i = 0; i < TRANSPORT_COUNT; i++) {
		const int error =
			transports[i]->listen ? transports[i]->listen(daemon, options, fault) : 0;

		if (error) {
			unlisten_first(daemon, options, i);
			return error;
		}
	}
	return 0;
}

void transports_unlisten(struct daemon *daemon, const struct ipc_listen *options)
{
	unlisten_first(daemon, options, TRANSPORT_COUNT);
}

void transports_device_changed(struct daemon *daemon, struct device *device,
			       enum device_change change)
{
	for (size_t i = 0; i < TRANSPORT_COUNT; i++)
		if (transports[i]->device_changed)
			transports[i]->device_changed(daemon, device, change);
}
