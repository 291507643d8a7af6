// SPDX-License-Identifier: BSD-2-Clause
/* The fields that several topics have in common. */
#include "daemon/report/describe.h"

#include <stdio.h>

#include "daemon/conn/group.h"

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

static void add_agreed_path(struct row *row, const struct endpoint *endpoint)
{
	const struct conn *conn = endpoint->holder.conn;
	const struct ece *ece = endpoint->is_caller ? &conn->peer_offer.ece : &conn->offer.ece;
	char text[sizeof("0xffffffff:0xffffffff")];

	if (conn->offer.held.chosen) {
		snprintf(text, sizeof(text), "0x%04x", conn->offer.held.chosen);
		row_text(row, "pkey", text);
	}
	if (conn->offer.port.fabric == FABRIC_INFINIBAND) {
		row_number(row, "sl", conn->plan.sl);
		row_text(row, "path", conn->offer.record.dlid ? "record" : "guess");
	}
	if (ece->vendor_id) {
		snprintf(text, sizeof(text), "0x%x:0x%x", ece->vendor_id, ece->options);
		row_text(row, "ece", text);
	}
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
	if (endpoint->member)
		row_number(row, "qp_index", endpoint->member->qp_index);
	add_asked(row, "asked_rd_in", endpoint->rd_in_asked);
	if (agreed)
		row_number(row, "rd_in", conn->plan.rd_in);
	add_asked(row, "asked_rd_out", endpoint->rd_out_asked);
	if (agreed) {
		row_number(row, "rd_out", conn->plan.rd_out);
		row_number(row, "mtu", mtu_bytes(conn->plan.mtu));
		row_text(row, "path_state", path_state_name(endpoint_path_state(endpoint)));
		add_agreed_path(row, endpoint);
	}
}
