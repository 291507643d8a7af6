// SPDX-License-Identifier: BSD-2-Clause
/* Trying the data path to a peer, and answering a peer that does. */
#include "daemon/report/doctor/probe.h"

#include <sys/param.h>

#include "daemon/report/doctor/finding.h"
#include "daemon/report/report.h"

static const struct port *port_to(struct peer *peer)
{
	return ud_local_port(native_peer_of(peer));
}

static uint8_t mtu_to(struct peer *peer)
{
	return port_gid_mtu(port_to(peer), native_peer_of(peer)->to.local_gid);
}

static void send_on(struct peer_link *link, enum msg_op op, struct probe probe)
{
	probe.mtu = mtu_to(link->peer);
	transport_send(link, &(struct msg){ .op = op, .probe = probe });
}

void probe_send(const struct path_trial *trial, struct peer *peer)
{
	const uint32_t largest = trial->back ? trial->mtu : PROBE_SIZE_MIN;
	struct peer_link *link = &peer->links[LINK_DATAGRAM];

	for (uint32_t size = PROBE_SIZE_MIN; size <= largest; size *= 2) {
		struct probe probe = { .token = trial->token, .size = (uint16_t)size };

		if (size > trial->there)
			send_on(link, MSG_PROBE, probe);
		probe.wants_echo = true;
		if (size > trial->back)
			send_on(link, MSG_PROBE, probe);
	}
}

/* One answer, never larger than the question, and only to where the peer's greeting pointed. */
void probe_answer(struct peer *peer, const struct probe *probe)
{
	const bool on_stream = !probe->wants_echo && peer->links[LINK_STREAM].up;

	send_on(&peer->links[on_stream ? LINK_STREAM : LINK_DATAGRAM],
		probe->wants_echo ? MSG_ECHO : MSG_RECEIPT, *probe);
}

void probe_take_answer(struct path_trial *trial, struct peer *peer, const struct msg *msg)
{
	trial->mtu = mtu_bytes(MIN(msg->probe.mtu, mtu_to(peer)));
	trial->there = MAX(trial->there, msg->probe.size);
	if (msg->op == MSG_ECHO)
		trial->back = MAX(trial->back, msg->probe.size);
}

static const char *direction(const struct path_trial *trial, const struct peer *peer)
{
	if (trial->there > trial->back)
		return "on the way back";
	return peer->links[LINK_STREAM].up ? "on the way there" : "on the way there or back";
}

static void send_blocked(struct row *row, const struct path_trial *trial, struct peer *peer)
{
	const struct service_peer *to = &native_peer_of(peer)->to;
	struct fault fault;

	fault_set(&fault, QPLINK_REASON_UNREACHABLE,
		  "the peer's daemon answers, but RDMA datagrams between %s here and %s there are "
		  "lost %s",
		  gid_text(to->local_gid).text, gid_text(to->port.gid).text,
		  direction(trial, peer));
	finding_failed(row, "data_path", &fault,
		       port_to(peer)->is_ethernet ?
			       "let UDP port 4791 through both hosts' firewalls and the switches, "
			       "and check the routes between these two addresses" :
			       "check that both ports are in one subnet, and in the partition "
			       "that qp.pkey names");
}

static void send_too_large(struct row *row, const struct path_trial *trial, struct peer *peer)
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
static uint32_t configured_mtu(struct peer *peer)
{
	struct qp_settings qp;

	settings_qp(manager_of(peer)->settings, port_to(peer)->device->name, &peer->address, &qp);
	return qp.defaults.mtu > 0 ? (uint32_t)qp.defaults.mtu : PROBE_SIZE_MAX;
}

void probe_send_findings(struct row *row, const struct path_trial *trial, struct peer *peer)
{
	const uint32_t needed = MIN(trial->mtu, configured_mtu(peer));

	if (!trial->back) {
		send_blocked(row, trial, peer);
		return;
	}
	finding_ok(row, "data_path", "RDMA datagrams reach %s and come back",
		   gid_text(native_peer_of(peer)->to.port.gid).text);
	row_number(row, "mtu", needed);
	if (trial->back < needed)
		send_too_large(row, trial, peer);
	else
		finding_ok(row, "mtu", "datagrams of %u bytes, the agreed MTU, pass both ways",
			   needed);
}
