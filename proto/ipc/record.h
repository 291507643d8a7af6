/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What a library keeps for the daemon about a ready connection, and hands to the next one.
 * That may be a later release, so fields are only ever added, at the end.
 */
#ifndef PROTO_IPC_RECORD_H
#define PROTO_IPC_RECORD_H

#include "proto/base/timing.h"
#include "proto/codec/msg.h"
#include "proto/ipc/ipc.h"

struct record {
	struct claim claim; /* without its owner, who is whoever hands it in */
	enum qplink_transport transport;
	enum qplink_drive drive;
	bool is_caller;
	char service[QPLINK_SERVICE_MAX + 1];
	char device[QPLINK_DEVICE_MAX + 1];
	struct address peer;
	struct offer offer, peer_offer;
	struct qp_plan plan;
	int32_t rd_in_asked, rd_out_asked;
	usec_t started_at;
};

struct bytes record_write(const struct record *record, uint8_t buffer[IPC_RECORD_MAX]);

/* A record has been in the client's hands, so it is checked like any other input. */
bool record_read(struct bytes bytes, struct record *record);

#endif
