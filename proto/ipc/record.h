/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The restart record: what a library keeps for the daemon about a ready connection, and hands to
 * the next daemon. That may be of an earlier or later release, so the record grows only by
 * extensions in its tail, up to IPC_RECORD_MAX bytes in all. The library never reads it.
 */
#ifndef PROTO_IPC_RECORD_H
#define PROTO_IPC_RECORD_H

#include "proto/base/timing.h"
#include "proto/codec/msg.h"
#include "proto/ipc/ipc.h"

/* The types of extension in a record's tail. A number is never reused. */
enum record_extension {
	RECORD_EXTENSION_FEATURES = 1,
	RECORD_EXTENSION_OFFER_DETAILS = 2,
	RECORD_EXTENSION_PEER_OFFER_DETAILS = 3,
	RECORD_EXTENSION_HARDWARE = 4,
	RECORD_EXTENSION_GROUP = 5,
};

/* A QP's place in its group. */
struct group_place {
	uint64_t id; /* 0: it is in none */
	uint32_t qp_index;
	bool keeps_to_device; /* its listener named one, so QPs that join must be on it too */
};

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
	struct group_place group;
};

/* The result lies in @buffer. */
struct bytes record_write(const struct record *record, uint8_t buffer[IPC_RECORD_MAX]);

/* A record has been in the client's hands, so it is checked like any other input. */
bool record_read(struct bytes bytes, struct record *record);

#endif
