/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes any record, for the tests and the fuzzer, by way of an endpoint that matches it. */
#ifndef TEST_UNIT_RECORD_HOLDER_H
#define TEST_UNIT_RECORD_HOLDER_H

#include <string.h>

#include "daemon/conn/record.h"

static inline struct bytes write_as_holder(const struct record *record,
					   uint8_t buffer[IPC_RECORD_MAX])
{
	const struct claim *claim = &record->claim;
	const struct transport transport = { .id = record->transport };
	struct peer peer = { .id = claim->host, .address = claim->address };
	struct peer_link link = { .peer = &peer, .kind = claim->link };
	struct device device = { 0 };
	struct port port = { .device = &device };
	struct conn conn = {
		.link = &link,
		.local = claim->local,
		.remote = claim->remote,
		.process = claim->process,
		.peer_process = claim->peer_process,
		.offer = record->offer,
		.peer_offer = record->peer_offer,
		.plan = record->plan,
	};
	struct endpoint endpoint = {
		.conn = &conn,
		.transport = &transport,
		.port = &port,
		.peer = record->peer,
		.drive = record->drive,
		.is_caller = record->is_caller,
		.rd_in_asked = (int16_t)record->rd_in_asked,
		.rd_out_asked = (int16_t)record->rd_out_asked,
		.started_at = record->started_at,
	};

	memcpy(endpoint.service, record->service, sizeof(endpoint.service));
	memcpy(device.name, record->device, sizeof(record->device));
	return record_write(&endpoint, buffer);
}

#endif
