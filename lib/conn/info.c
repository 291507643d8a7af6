// SPDX-License-Identifier: BSD-2-Clause
/* What a connection tells the application about itself. */
#include "lib/conn/control.h"

#include <stdio.h>

#include "lib/conn/group.h"

static void describe_path(const struct qplink_conn *conn, struct qplink_info *info)
{
	const struct ipc_resolved *path = &conn->path;

	info->transport = path->route.transport;
	info->port_num = path->route.port_num;
	memcpy(info->device, path->route.device, sizeof(info->device));
	memcpy(info->gid.raw, path->port.gid, GID_SIZE);
	info->lid = path->port.lid;
	if (path->route.peer.kind != ADDRESS_NONE)
		snprintf(info->peer, sizeof(info->peer), "%s",
			 address_text(&path->route.peer).text);
	if (path->route.peer.kind == ADDRESS_IP)
		address_to_socket(&path->route.peer, &info->peer_address);
	if (path->local.kind == ADDRESS_IP)
		address_to_socket(&path->local, &info->address);
}

static void describe_agreement(const struct qplink_conn *conn, struct qplink_info *info)
{
	memcpy(info->peer_gid.raw, conn->peer.port.gid, GID_SIZE);
	info->peer_lid = conn->peer.port.lid;
	info->peer_qpn = conn->peer.qpn;
	info->peer_rd_in = conn->peer.rd_in;
	info->peer_rd_out = conn->peer.rd_out;
	info->peer_min_rd_out = conn->peer.min_rd_out;
	info->qp_type = (enum ibv_qp_type)(conn->qp_kind ?: qp_kind_facing(conn->peer.qp_kind));
	info->peer_qkey = conn->peer.extras.qkey;
	info->peer_srq_num = conn->peer.extras.srq_num;
	info->flow_label = conn->plan.flow_label;
	info->gid_index = conn->plan.sgid_index;
	info->mtu = mtu_bytes(conn->plan.mtu);
	info->rd_in = conn->plan.rd_in;
	info->rd_out = conn->plan.rd_out;
}

static void describe(const struct qplink_conn *conn, struct qplink_info *result)
{
	struct qplink_info info = {
		.state = conn_public_state(conn->state),
		.reason = conn->handle.reason,
		.message = handle_message(&conn->handle),
		.drive = conn->drive,
		.qp_type = (enum ibv_qp_type)conn->qp_kind,
		.qpn = conn->qpn,
		.asked_rd_in = conn->options.rd_in,
		.asked_rd_out = conn->options.rd_out,
		.peer_uid = conn->peer_uid,
		.peer_pid = conn->peer_pid,
		.authenticated = conn->authenticated,
		.incoming = conn->incoming,
		.data = conn->peer_data.data,
		.data_size = conn->peer_data.size,
		.path_state = conn->path_state,
		.control_unconfirmed = control_unconfirmed(conn),
		.key = conn->label.key,
		.peer_rank = conn->peer_rank,
		.group = conn->group ? conn->group->conn : conn->whole,
		.qps = conn->group ? conn->group->qps : 1,
		.qp_index = conn->whole ? conn->label.qp_index : 0,
	};

	memcpy(info.service, conn->service, sizeof(info.service));
	describe_path(conn, &info);
	if (conn_has_plan(conn))
		describe_agreement(conn, &info);
	result_write(result, &info, sizeof(info));
}

int qplink_get_info(struct qplink_conn *conn, struct qplink_info *info)
{
	int error = result_check(info, "the info");

	if (!error)
		error = handle_enter(handle_of(conn));
	if (error)
		return error;
	conn_show_state(conn);
	describe(conn, info);
	return context_leave(conn->handle.context, 0);
}

void qplink_conn_set_user(struct qplink_conn *conn, void *user)
{
	handle_set_user(handle_of(conn), user);
}

void *qplink_conn_user(struct qplink_conn *conn)
{
	return handle_user(handle_of(conn));
}
