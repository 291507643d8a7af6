// SPDX-License-Identifier: BSD-2-Clause
/* Fuzzes the client protocol with a packet from either side, and the rows and records in it. */
#include "proto/ipc/ipc.h"
#include "proto/ipc/mailbox.h"
#include "proto/ipc/record.h"
#include "proto/qp/layout.h"
#include "test/fuzz/fuzz.h"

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
	struct bytes fixed;
	uint32_t features;

	if (!record_read(data, &record)) {
		/* The refusal quotes these. */
		assert(IS_TERMINATED(record.service) && IS_TERMINATED(record.device));
		(void)address_text(&record.peer);
		return;
	}
	assert(record.claim.link < LINK_KINDS &&
	       is_sentence(address_text(&record.claim.address).text));
	features = record.claim.features;
	record.claim.features = 0;
	record.claim.hardware = 0;
	record.group.id = 0;
	drop_details(&record.offer);
	drop_details(&record.peer_offer);
	fixed = record_write(&record, buffer);
	assert(is_copy_of(fixed, data));
	assert(features ==
	       tail_u32((struct bytes){ data.data + fixed.size, data.size - fixed.size },
			RECORD_EXTENSION_FEATURES));
}

/* The library negotiates on whatever terms it is given, or infers from a 1.0.0 daemon's draft. */
static void check_terms(const struct ipc_request *request, struct bytes tail)
{
	const struct bytes sent = tail_find(tail, IPC_EXTENSION_TERMS);
	struct local_end end = { .terms = request->terms, .qp_kind = request->offer.qp_kind };
	uint8_t buffer[IPC_FRAME_MAX];
	struct wire copy = wire_writer(buffer, sizeof(buffer));
	struct qp_plan plan;
	struct fault fault;
	struct offer reply;

	assert(request->has_terms == (sent.data != NULL));
	wire_qp_terms(&copy, &end.terms);
	assert(!sent.data || is_copy_of((struct bytes){ buffer, copy.at }, sent));
	qp_options_init(&end.options);
	if (negotiate_accept(&end, &request->offer, &reply, &plan, &fault))
		assert(is_sentence(fault.text));
	else
		assert(plan.rd_out <= request->offer.rd_in);
}

/* A CONTROL's data comes from another host's library, and may confirm what was never sent. */
static void check_mailbox_frame(struct bytes frame)
{
	struct mailbox mailbox = { 0 };
	uint8_t buffer[MAILBOX_FRAME_MAX];

	for (int i = 0; i < 3; i++)
		mailbox_put(&mailbox, (struct bytes){ 0 }, false);
	mailbox_next_frame(&mailbox, 1, buffer);
	mailbox_receive(&mailbox, frame);
	while (mailbox_next_frame(&mailbox, 1, buffer).size)
		assert(mailbox.sent <= mailbox.queued);
	assert(mailbox.taken_by_peer <= mailbox.confirmed && mailbox.confirmed <= mailbox.sent);
	mailbox_clear(&mailbox);
}

/* The fixed fields are written back as they came, and the rest is what the tail holds. */
static void check_frame(const struct ipc_msg *msg, const uint8_t *frame)
{
	uint8_t buffer[IPC_FRAME_MAX];
	struct wire copy = wire_writer(buffer, sizeof(buffer));
	struct ipc_msg bare = *msg;

	assert(ipc_encode(&copy, msg));
	if (msg->op == IPC_HELLO) {
		bare.hello.features = bare.hello.wants_routes = 0;
	} else if (msg->op == IPC_CLOSE || msg->op == IPC_ENDED) {
		bare.end.is_inferred = 0;
	} else if (msg->op == IPC_REQUEST) {
		bare.request.has_terms = false;
		bare.request.label = (struct label){ 0 };
		bare.request.rd_in_is_scarce = 0;
		bare.request.plan.static_rate = bare.request.plan.flow_label = 0;
		drop_details(&bare.request.offer);
	} else if (msg->op == IPC_MOVE || msg->op == IPC_READY) {
		bare.ready.plan.static_rate = bare.ready.plan.flow_label = 0;
		bare.ready.path_state = bare.ready.has_control = 0;
		drop_details(&bare.ready.offer);
	} else if (msg->op == IPC_CONNECT) {
		bare.start.ece = (struct ece){ 0 };
		bare.start.label = (struct label){ 0 };
		bare.start.extras = (struct qp_extras){ 0 };
		bare.start.waits = 0;
	} else if (msg->op == IPC_LISTEN || msg->op == IPC_LISTENING) {
		bare.listen.is_shared = bare.listen.max_qps = bare.listen.takes_cm = 0;
	} else if (msg->op == IPC_CONTROL) {
		check_mailbox_frame(msg->data);
	} else if (msg->op == IPC_ACCEPT) {
		bare.start.has_plan = false;
		bare.start.extras = (struct qp_extras){ 0 };
	} else if (msg->op == IPC_RESOLVE) {
		bare.resolve.wants_rails = 0;
	} else if (msg->op == IPC_RESOLVED) {
		bare.resolved.lasts = bare.resolved.in_place_of = 0;
	} else if (msg->op == IPC_MOVED) {
		bare.agreed = (struct ece){ 0 };
	}
	copy = wire_writer(buffer, sizeof(buffer));
	assert(ipc_encode(&copy, &bare) && is_copy_of_frame(&copy, frame));
	if (msg->op == IPC_HELLO)
		assert(msg->hello.features ==
		       tail_u32(tail_of_frame(&copy, frame), IPC_EXTENSION_FEATURES));
	else if (msg->op == IPC_REQUEST)
		check_terms(&msg->request, tail_of_frame(&copy, frame));
}

static void check_rails(struct bytes data)
{
	struct wire rails = wire_reader(data.data, data.size);
	struct ipc_resolved rail = { 0 };

	while (wire_left(&rails) && !rails.failed)
		ipc_rail(&rails, &rail);
	assert(strnlen(rail.route.device, sizeof(rail.route.device)) <= QPLINK_DEVICE_MAX);
}

static void check_contents(const struct ipc_msg *msg)
{
	struct fault fault;

	if (msg->op == IPC_ROW)
		check_row(msg->data);
	else if (msg->op == IPC_CLAIM)
		check_record(msg->data);
	else if (msg->op == IPC_RESOLVED)
		check_rails(msg->data);
	else if (msg->op == IPC_REQUEST)
		assert(!msg->request.label.qps ||
		       msg->request.label.qp_index < msg->request.label.qps);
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
		struct ipc_msg msg;

		if (!ipc_decode(&packet, &msg))
			continue;
		check_frame(&msg, frame);
		check_contents(&msg);
	}
	return 0;
}
