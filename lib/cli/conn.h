/* SPDX-License-Identifier: BSD-2-Clause */
/* What serve, ping and bench do alike with a connection. */
#ifndef LIB_CLI_CONN_H
#define LIB_CLI_CONN_H

#include <qplink.h>

#include "lib/cli/command.h"

/* At exit, how long to wait for a QP transition in flight. */
#define FINISH_TIMEOUT_MS 5000

/* clang-format off */
#define TRANSPORT_OPTION(value) \
	{ "transport", OPTION_TRANSPORT, value, 0, 0, \
	  "tcp, ud, scm, ucm or cm (default: the daemon's)" }
#define DEVICE_OPTION(name) \
	{ "device", OPTION_NAME, .text = (name), \
	  .help = "the RDMA device to use (default: the one for HOST)" }
#define WARM_OPTION(value, when) \
	{ "warm", OPTION_NUMBER, value, 0, 1000000, "QPs to make ahead, " when " (default: 0)" }
#define RD_IN_OPTION(value, fallback) \
	{ "rd-in", OPTION_NUMBER, value, 0, UINT8_MAX, \
	  "READs to serve at once (default: " fallback ")" }
#define RD_OUT_OPTION(value, fallback) \
	{ "rd-out", OPTION_NUMBER, value, 0, UINT8_MAX, \
	  "READs to issue at once (default: " fallback ")" }
/* clang-format on */

/* The depths are options' values, so either may be OPTION_UNSET. */
struct qplink_conn_options conn_options(int64_t rd_in, int64_t rd_out);

struct qplink_info conn_info(struct qplink_conn *conn);

/* "rc", "uc" or "ud". */
const char *qp_type_name(enum ibv_qp_type type);

/* The open members of a group, or else the connection itself. */
#define for_each_member(conn, member) \
	for (uint32_t index_ = 0; ((member) = conn_next_member(conn, &index_));)

struct qplink_conn *conn_next_member(struct qplink_conn *conn, uint32_t *index);

/* The "connected" event. Only with --json does it cost a query of the QP. */
void conn_report(struct qplink_conn *conn);

/* Prints an event about a connection's path. Returns false for any other. */
bool conn_report_path(const struct qplink_event *event);

/* Closes a connection at any stage, after waiting until its QP no longer uses our queues. */
void conn_finish(struct qplink_conn *conn);

#endif
