// SPDX-License-Identifier: BSD-2-Clause
/* Keeps the list of transports, and passes each call to the transport that it concerns. */
#include "daemon/transport/transport.h"

#include <assert.h>

void transports_add(struct transports *transports, struct transport *transport)
{
	assert(!transports_find(transports, transport->id));
	transport->shared = transports;
	LL_APPEND(transports->list, transport);
}

struct transport *transports_find(const struct transports *transports, enum qplink_transport id)
{
	struct transport *transport;

	LL_SEARCH_SCALAR(transports->list, transport, id, id);
	return transport;
}

void transports_stop(struct transports *transports)
{
	struct transport *transport;

	LL_FOREACH(transports->list, transport)
		transport->ops->stop(transport);
	transports->list = NULL;
	assert(!transports->streams.unflushed);
}

void transports_flush(struct transports *transports)
{
	struct transport *transport;

	/* Streams go first, since a datagram is of no use before the HELLO that introduces it. */
	streams_flush(&transports->streams);
	LL_FOREACH(transports->list, transport)
		if (transport->ops->flush)
			transport->ops->flush(transport);
}

/* Undoes listen() on the transports that come before @end, or on all if that is NULL. */
static void unlisten_before(struct transports *transports, const struct ipc_listen *options,
			    const struct transport *end)
{
	for (struct transport *each = transports->list; each != end; each = each->next)
		if (each->ops->unlisten)
			each->ops->unlisten(each, options);
}

int transports_listen(struct transports *transports, const struct ipc_listen *options,
		      struct fault *fault)
{
	struct transport *transport;

	LL_FOREACH(transports->list, transport) {
		int error;

		if (!transport->ops->listen)
			continue;
		error = transport->ops->listen(transport, options, fault);
		if (error) {
			unlisten_before(transports, options, transport);
			return error;
		}
	}
	return 0;
}

void transports_unlisten(struct transports *transports, const struct ipc_listen *options)
{
	unlisten_before(transports, options, NULL);
}

void transports_device_changed(struct transports *transports, struct device *device,
			       enum device_change change)
{
	struct transport *transport;

	LL_FOREACH(transports->list, transport)
		if (transport->ops->device_changed)
			transport->ops->device_changed(transport, device, change);
}

void transport_send(struct peer_link *link, const struct msg *msg)
{
	transport_of(link)->ops->send(link, msg);
}

void transport_conn_freed(struct conn *conn)
{
	struct transport_peer *base = transport_peer_of(conn->link->peer);

	if (base && base->conn_freed)
		base->conn_freed(base, conn);
}

void transport_peer_freed(struct peer *peer)
{
	struct transport_peer *base = transport_peer_of(peer);

	if (base)
		base->free(base);
	peer->user = NULL;
}
