// SPDX-License-Identifier: BSD-2-Clause
/* Finds the connection that `qplink show` or `qplink end` names. */
#include "daemon/report/selection.h"

#include "daemon/report/visibility.h"
#include "proto/text/quantity.h"

int selection_read(struct selection *selection, const struct row *row,
		   const struct ipc_query *query, struct fault *fault)
{
	uint64_t qpn;

	if (!number_parse(row->argument, &qpn) || !qpn || qpn > QPN_MAX)
		return fault_set(
			fault, QPLINK_REASON_INVALID,
			"name a connection by the number of its local QP, as `qplink list` shows it");
	selection->qpn = (uint32_t)qpn;
	memcpy(selection->device, query->host.route.device, sizeof(selection->device));
	selection->peer = query->host;
	return 0;
}

static const char *device_of(const struct endpoint *endpoint)
{
	return endpoint->port ? endpoint->port->device->name : "";
}

static bool is_at(const struct endpoint *endpoint, const struct ipc_resolve *host)
{
	for (uint8_t i = 0; i < host->count; i++) {
		struct address named = host->peers[i];

		if (named.kind == ADDRESS_IP && !named.port)
			named.port = endpoint->peer.port;
		if (address_equal(&named, &endpoint->peer))
			return true;
	}
	return !host->count;
}

struct endpoint *selection_find(const struct selection *selection, const struct row *row,
				struct fault *fault)
{
	struct endpoint *found = NULL, *endpoint, *next;
	const struct client *client;

	DL_FOREACH(row->report->manager->clients->all, client) {
		if (!client_may_see(row->client, client->uid))
			continue;
		HASH_ITER(by_handle, client->endpoints, endpoint, next) {
			if (endpoint->holder.conn->offer.qpn != selection->qpn ||
			    !is_at(endpoint, &selection->peer) ||
			    (selection->device[0] &&
			     strcmp(selection->device, device_of(endpoint)) != 0))
				continue;
			if (found && strcmp(device_of(found), device_of(endpoint)) != 0) {
				fault_set(fault, QPLINK_REASON_INVALID,
					  "both %s and %s have a QP %u; name the device",
					  device_of(found), device_of(endpoint), selection->qpn);
				return NULL;
			}
			if (found && !address_equal(&found->peer, &endpoint->peer)) {
				fault_set(
					fault, QPLINK_REASON_INVALID,
					"connections with both %s and %s have the QP %u; name the peer",
					address_text(&found->peer).text,
					address_text(&endpoint->peer).text, selection->qpn);
				return NULL;
			}
			/*
			 * A number is reused at once, so an older connection may have lost its QP.
			 */
			if (!found || endpoint->started_at > found->started_at)
				found = endpoint;
		}
	}
	if (!found)
		fault_set(fault, QPLINK_REASON_INVALID,
			  "no connection that uid %u may see has the QP %u", row->client->uid,
			  selection->qpn);
	return found;
}
