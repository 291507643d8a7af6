// SPDX-License-Identifier: BSD-2-Clause
/* Tries a path with datagrams of each size, and says what came of it. */
#include "daemon/report/doctor/probe.h"

#include <sys/param.h>

#include "daemon/report/doctor/finding.h"
#include "daemon/report/report.h"

static uint8_t local_mtu(const struct size_trial *trial, const struct port *port)
{
	return port_gid_mtu(port, trial->route.to.local_gid);
}

void probe_send(const struct size_trial *trial, const struct port *port, struct peer *peer)
{
	const uint32_t largest = trial->back ? trial->mtu : PROBE_SIZE_MIN;
	struct native_peer *remote = native_peer_of(peer);

	for (uint32_t size = PROBE_SIZE_MIN; size <= largest; size *= 2) {
		struct msg msg = { .op = MSG_PROBE,
				   .probe = { trial->token, (uint16_t)size,
					      local_mtu(trial, port) } };

		if (size > trial->there)
			ud_send_by(remote, &trial->route, &msg);
		msg.probe.wants_echo = true;
		if (size > trial->back)
			ud_send_by(remote, &trial->route, &msg);
	}
}

void probe_take_answer(struct size_trial *trial, const struct port *port, const struct msg *msg)
{
	trial->mtu = mtu_bytes(MIN(msg->probe.mtu, local_mtu(trial, port)));
	trial->there = MAX(trial->there, msg->probe.size);
	if (msg->op == MSG_ECHO)
		trial->back = MAX(trial->back, msg->probe.size);
}

static const char *direction(const struct size_trial *trial, const struct peer *peer)
{
	if (trial->there > trial->back)
		return "on the way back";
	return peer->links[LINK_STREAM].up ? "on the way there" : "on the way there or back";
}

static void send_blocked(struct row *row, const struct size_trial *trial, const struct port *port,
			 const struct peer *peer)
{
	const struct service_peer *to = &trial->route.to;
	struct fault fault;

	fault_set(&fault, QPLINK_REASON_UNREACHABLE,
		  "the peer's daemon answers, but RDMA datagrams between %s here, on %s port %u, "
		  "and %s there are lost %s",
		  gid_text(to->local_gid).text, port->device->name, port->number,
		  gid_text(to->port.gid).text, direction(trial, peer));
	finding_failed(row, "data_path", &fault,
		       port->is_ethernet ?
			       "let UDP port 4791 through both hosts' firewalls and the switches, "
			       "and check the routes between these two addresses" :
			       "check that both ports are in one subnet, and in the partition "
			       "that qp.pkey names");
}

static void send_too_large(struct row *row, const struct size_trial *trial, const struct peer *peer)
{
	char remedy[160];
	struct fault fault;

	fault_set(&fault, QPLINK_REASON_NO_PATH,
		  "both ports allow an MTU of %u, but datagrams of more than %u bytes are lost %s",
		  trial->mtu, trial->back, direction(trial, peer));
	snprintf(remedy, sizeof(remedy),
		 "raise the MTU of the switches and routers in between, or set qp.mtu = %u",
		 MAX(trial->back, mtu_bytes(MTU_256)));
	row_number(row, "passed", trial->back);
	finding_failed(row, "mtu", &fault, remedy);
}

/* Connections never ask for more than qp.mtu, unless their application does. */
static uint32_t configured_mtu(const struct port *port, const struct peer *peer)
{
	struct qp_settings qp;

	settings_qp(manager_of(peer)->settings,
		    (struct qp_scope){ port->device->name, &peer->address }, &qp);
	return qp.defaults.mtu > 0 ? (uint32_t)qp.defaults.mtu : PROBE_SIZE_MAX;
}

void probe_send_findings(struct row *row, const struct size_trial *trial, const struct port *port,
			 const struct peer *peer)
{
	const uint32_t needed = MIN(trial->mtu, configured_mtu(port, peer));

	row_text(row, "rail", port->device->name);
	if (!trial->back) {
		send_blocked(row, trial, port, peer);
		return;
	}
	finding_ok(row, "data_path", "RDMA datagrams from %s port %u reach %s and come back",
		   port->device->name, port->number, gid_text(trial->route.to.port.gid).text);
	row_text(row, "rail", port->device->name);
	row_number(row, "mtu", needed);
	if (trial->back < needed)
		send_too_large(row, trial, peer);
	else
		finding_ok(row, "mtu", "datagrams of %u bytes, the agreed MTU, pass both ways",
			   needed);
}
