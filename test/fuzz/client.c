// SPDX-License-Identifier: BSD-2-Clause
/* Fuzzes the client protocol with a packet from either side, and the rows and records in it. */
#include "proto/ipc/ipc.h"
#include "test/fuzz/fuzz.h"
#include "proto/ipc/record.h"

static void check_row(struct bytes data)
{
	struct wire row = wire_reader(data.data, data.size);

	while (wire_left(&row)) {
		const size_t start = row.at;
		uint8_t buffer[IPC_ROW_MAX];
		struct wire copy = wire_writer(buffer, sizeof(buffer));
		struct ipc_field field = { 0 };

		ipc_field(&row, &field);
		if (row.failed)
			return;
		assert(IS_TERMINATED(field.key) && IS_TERMINATED(field.text));
		ipc_field(&copy, &field);
		assert(!copy.failed && copy.at == row.at - start);
		assert(!memcmp(buffer, data.data + start, copy.at));
	}
}

static void check_record(struct bytes data)
{
	uint8_t buffer[IPC_RECORD_MAX];
	struct record record;

	if (!record_read(data, &record)) {
		/* The refusal quotes these. */
		assert(IS_TERMINATED(record.service) && IS_TERMINATED(record.device));
		(void)address_text(&record.peer);
		return;
	}
	assert(record.claim.link < LINK_KINDS &&
	       is_sentence(address_text(&record.claim.address).text));
	assert(is_copy_of(record_write(&record, buffer), data));
}

static void check_contents(const struct ipc_msg *msg)
{
	struct fault fault;

	if (msg->op == IPC_ROW)
		check_row(msg->data);
	else if (msg->op == IPC_CLAIM)
		check_record(msg->data);
	else if (msg->op == IPC_RESOLVE)
		assert(msg->resolve.count <= IPC_ADDRESSES_MAX);
	else if (msg->op == IPC_CONNECT || msg->op == IPC_ACCEPT)
		assert(!qp_options_check(&msg->start.options, &fault) || is_sentence(fault.text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire packet = wire_reader(data, size);

	/* Also bare, since a mutation that changes their length breaks the frame around them. */
	check_row((struct bytes){ data, size });
	check_record((struct bytes){ data, size });
	while (wire_left(&packet) && !packet.failed) {
		const uint8_t *frame = data + packet.at;
		uint8_t buffer[IPC_FRAME_MAX];
		struct wire copy = wire_writer(buffer, sizeof(buffer));
		struct ipc_msg msg;

		if (!ipc_decode(&packet, &msg))
			continue;
		assert(ipc_encode(&copy, &msg) && is_copy_of_frame(&copy, frame));
		check_contents(&msg);
	}
	return 0;
}
