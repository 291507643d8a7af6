// SPDX-License-Identifier: BSD-2-Clause
/* Sets a connection's options from the command line, describes it and ends it. */
#include "lib/cli/conn.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "lib/cli/output.h"

static uint32_t depth(int64_t option)
{
	return option == OPTION_UNSET ? 0 : QPLINK_EXACTLY(option);
}

struct qplink_conn_options conn_options(int64_t rd_in, int64_t rd_out)
{
	return (struct qplink_conn_options){
		.size = sizeof(struct qplink_conn_options),
		.rd_in = depth(rd_in),
		.rd_out = depth(rd_out),
	};
}

struct qplink_info conn_info(struct qplink_conn *conn)
{
	struct qplink_info info = { .size = sizeof(info) };

	qplink_get_info(conn, &info);
	return info;
}

struct qplink_conn *conn_next_member(struct qplink_conn *conn, uint32_t *index)
{
	struct qplink_conn *member = qplink_member(conn, (*index)++);
	/* The info takes a while to fill in, and a connection that is no group needs none. */
	const uint32_t count = member || qplink_member(conn, 0) == conn ? 0 : conn_info(conn).qps;

	while (!member && *index < count)
		member = qplink_member(conn, (*index)++);
	return member;
}

const char *qp_type_name(enum ibv_qp_type type)
{
	if (type == IBV_QPT_UD)
		return "ud";
	return type == IBV_QPT_UC ? "uc" : "rc";
}

static void report_json(struct ibv_qp *qp, const struct qplink_info *info)
{
	const int mask = IBV_QP_PATH_MTU | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MAX_QP_RD_ATOMIC;
	char gid[INET6_ADDRSTRLEN];
	char peer_gid[INET6_ADDRSTRLEN];
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr = { 0 };
	/* These three keys are the device's word or nothing: it may have been removed since. */
	bool known = ibv_query_qp(qp, &attr, mask, &init) == 0;
	/* A UD QP has no path of its own. */
	const int mtu = qp->qp_type == IBV_QPT_UD ? (int)info->mtu : 128 << attr.path_mtu;

	output_json("connected",
		    FIELDS(field_text("service", info->service), field_text("peer", info->peer),
			   field_text("transport", qplink_transport_name(info->transport)),
			   field_text("driven_by", qplink_drive_name(info->drive)),
			   field_text("device", info->device), field_number("port", info->port_num),
			   field_text("gid", inet_ntop(AF_INET6, &info->gid, gid, sizeof(gid))),
			   field_text("peer_gid", inet_ntop(AF_INET6, &info->peer_gid, peer_gid,
							    sizeof(peer_gid))),
			   field_text("path_state", qplink_path_state_name(info->path_state)),
			   field_number("qpn", info->qpn), field_number("peer_qpn", info->peer_qpn),
			   field_optional("mtu", known ? mtu : -1),
			   field_optional("rd_in", known ? attr.max_dest_rd_atomic : -1),
			   field_optional("rd_out", known ? attr.max_rd_atomic : -1),
			   field_optional("asked_rd_in", info->asked_rd_in),
			   field_optional("asked_rd_out", info->asked_rd_out),
			   field_number("peer_rd_in", info->peer_rd_in),
			   field_number("peer_rd_out", info->peer_rd_out),
			   field_text("type", qp_type_name(info->qp_type)),
			   field_optional("qp_index", info->group ? (int64_t)info->qp_index : -1)));
}

static const char *show_depth(char *text, size_t size, uint32_t got, int32_t asked)
{
	if (asked < 0)
		snprintf(text, size, "%u", got);
	else
		snprintf(text, size, "%u (asked %d)", got, asked);
	return text;
}

void conn_report(struct qplink_conn *conn)
{
	struct qplink_info info = conn_info(conn);
	char rd_in[32];
	char rd_out[32];

	if (output_is_json()) {
		report_json(qplink_qp(conn), &info);
		return;
	}
	output_line("connected %s %s over %s: %s QP %u to QP %u, MTU %u, rd_in %s, rd_out %s, "
		    "driven by the %s",
		    info.incoming ? "from" : "to", info.peer, qplink_transport_name(info.transport),
		    info.device, info.qpn, info.peer_qpn, info.mtu,
		    show_depth(rd_in, sizeof(rd_in), info.rd_in, info.asked_rd_in),
		    show_depth(rd_out, sizeof(rd_out), info.rd_out, info.asked_rd_out),
		    qplink_drive_name(info.drive));
}

bool conn_report_path(const struct qplink_event *event)
{
	struct qplink_info info;

	if (event->type != QPLINK_EVENT_PATH_DOWN && event->type != QPLINK_EVENT_PATH_UP)
		return false;
	info = conn_info(event->conn);
	output_event(event->type == QPLINK_EVENT_PATH_UP ? "path_up" : "path_down",
		     FIELDS(field_text("device", event->device), field_number("qpn", info.qpn),
			    field_text("peer", info.peer), field_text("message", event->message)),
		     "QP %u: %s", info.qpn, event->message);
	return true;
}

void conn_finish(struct qplink_conn *conn)
{
	if (!conn)
		return;
	if (conn_info(conn).state != QPLINK_STATE_READY) {
		qplink_disconnect(conn);
		qplink_wait_end(conn, FINISH_TIMEOUT_MS);
	}
	qplink_conn_close(conn);
}
