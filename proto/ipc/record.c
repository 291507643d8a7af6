// SPDX-License-Identifier: BSD-2-Clause
/* The layout of the restart record. One function both reads and writes it. */
#include "proto/ipc/record.h"

#include "proto/base/extension.h"
#include "proto/codec/native.h"
#include "proto/qp/layout.h"

static void wire_claim(struct wire *wire, struct claim *claim)
{
	wire_conn_id(wire, &claim->local);
	wire_conn_id(wire, &claim->remote);
	wire_host_id(wire, &claim->host);
	wire_address(wire, &claim->address);
	wire_enum(wire, &claim->link);
	wire_process_id(wire, &claim->peer_process);
	wire_require(wire, claim->local.serial && claim->remote.serial &&
				   claim->address.kind != ADDRESS_NONE && claim->link < LINK_KINDS);
}

/* The daemon keeps the depth that was asked for in 16 bits. */
static void wire_asked_depth(struct wire *wire, int32_t *depth)
{
	wire_i32(wire, depth);
	wire_require(wire, *depth >= OPTION_UNSET && *depth <= INT16_MAX);
}

static void extension_group(struct wire *body, struct group_place *group)
{
	struct wire value;

	if (!extension_begin(body, RECORD_EXTENSION_GROUP, group->id != 0, &value))
		return;
	wire_u64(&value, &group->id);
	wire_u32(&value, &group->qp_index);
	wire_bool(&value, &group->keeps_to_device);
	extension_end(body, &value);
}

static void wire_record(struct wire *wire, struct record *record)
{
	wire_claim(wire, &record->claim);
	wire_enum(wire, &record->transport);
	wire_enum(wire, &record->drive);
	wire_require(wire,
		     record->drive >= QPLINK_DRIVE_DAEMON && record->drive <= QPLINK_DRIVE_MANUAL);
	wire_bool(wire, &record->is_caller);
	wire_text(wire, record->service, sizeof(record->service));
	wire_text(wire, record->device, sizeof(record->device));
	wire_address(wire, &record->peer);
	wire_offer(wire, &record->offer);
	wire_offer(wire, &record->peer_offer);
	wire_plan(wire, &record->plan);
	wire_asked_depth(wire, &record->rd_in_asked);
	wire_asked_depth(wire, &record->rd_out_asked);
	wire_u64(wire, &record->started_at);
	extension_u32(wire, RECORD_EXTENSION_FEATURES, &record->claim.features);
	extension_offer_details(wire, RECORD_EXTENSION_OFFER_DETAILS, &record->offer);
	extension_offer_details(wire, RECORD_EXTENSION_PEER_OFFER_DETAILS, &record->peer_offer);
	extension_u64(wire, RECORD_EXTENSION_HARDWARE, &record->claim.hardware);
	extension_group(wire, &record->group);
}

INLINES_LAYOUT struct bytes record_write(const struct record *record,
					 uint8_t buffer[IPC_RECORD_MAX])
{
	struct wire wire = wire_writer(buffer, IPC_RECORD_MAX);

	wire_record(&wire, wire_for_writing(record));
	return (struct bytes){ buffer, wire.at };
}

bool record_read(struct bytes bytes, struct record *record)
{
	struct wire wire = wire_reader(bytes.data, bytes.size);

	memset(record, 0, sizeof(*record));
	wire_record(&wire, record);
	record->claim.far_port = record->peer_offer.port;
	return !wire.failed;
}
