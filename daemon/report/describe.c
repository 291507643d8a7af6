// SPDX-License-Identifier: BSD-2-Clause
/* The fields that several topics have in common. */
#include "daemon/report/describe.h"

void describe_holder(struct row *row, const struct client *client, const char *service)
{
	row_number(row, "pid", client->process.pid);
	if (client->program[0])
		row_text(row, "process", client->program);
	row_number(row, "uid", client->uid);
	row_text(row, "service", service);
}

static void add_asked(struct row *row, const char *key, int16_t asked)
{
	if (asked >= 0)
		row_number(row, key, (uint64_t)asked);
}

void describe_connection(struct row *row, const struct endpoint *endpoint)
{
	const struct conn *conn = endpoint->holder.conn;
	const bool agreed = conn->plan.mtu && conn->peer_offer.qpn;

	row_text(row, "peer", address_text(&endpoint->peer).text);
	row_text(row, "transport", transport_name(endpoint->transport->id));
	if (endpoint->port)
		row_text(row, "device", endpoint->port->device->name);
	if (conn->offer.qpn)
		row_number(row, "qpn", conn->offer.qpn);
	if (conn->peer_offer.qpn)
		row_number(row, "peer_qpn", conn->peer_offer.qpn);
	add_asked(row, "asked_rd_in", endpoint->rd_in_asked);
	if (agreed)
		row_number(row, "rd_in", conn->plan.rd_in);
	add_asked(row, "asked_rd_out", endpoint->rd_out_asked);
	if (agreed) {
		row_number(row, "rd_out", conn->plan.rd_out);
		row_number(row, "mtu", mtu_bytes(conn->plan.mtu));
	}
}
