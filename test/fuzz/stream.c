// SPDX-License-Identifier: BSD-2-Clause
/* Fuzzes the native codec with the bytes of a stream. */
#include "proto/engine/contact.h"
#include "proto/codec/native.h"
#include "test/fuzz/fuzz.h"

/* The fixed fields are written back as they came, and the features are those in the tail. */
static void check_fields(const struct msg *msg, const uint8_t *frame)
{
	uint8_t buffer[NATIVE_FRAME_MAX];
	struct wire copy = wire_writer(buffer, sizeof(buffer));
	struct hello bare_hello = msg->hello ? *msg->hello : (struct hello){ 0 };
	const uint32_t features = msg->features | bare_hello.features;
	struct msg bare = *msg;

	bare.hello = &bare_hello;
	bare.features = bare_hello.features = 0;
	bare_hello.fabric.flags = bare_hello.service_pkey = 0;
	bare_hello.hardware = bare.verify_called = 0;
	bare.label = (struct label){ 0 };
	drop_details(&bare.offer);
	assert(native_encode(&copy, &bare) && is_copy_of_frame(&copy, frame));
	if (msg->op == MSG_HELLO || msg->op == MSG_REQ || msg->op == MSG_REP ||
	    msg->op == MSG_OFFER)
		assert(features ==
		       tail_u32(tail_of_frame(&copy, frame), NATIVE_EXTENSION_FEATURES));
	else
		assert(!features);
}

static void check_round_trip(const struct msg *msg, const uint8_t *frame)
{
	uint8_t buffer[NATIVE_FRAME_MAX];
	struct wire copy = wire_writer(buffer, sizeof(buffer)), reader, tight;
	struct hello hello;
	struct msg again;

	check_fields(msg, frame);
	assert(native_encode(&copy, msg));
	reader = wire_reader(buffer, copy.at);
	assert(native_decode(&reader, &again, &hello) && again.features == msg->features);
	assert(!msg->hello || hello.features == msg->hello->features);
	tight = wire_writer(buffer, copy.at - 1);
	assert(!native_encode(&tight, msg) && !tight.at && !tight.failed);
}

static void check_hello(const struct msg *msg, const uint8_t *frame, size_t size)
{
	const struct hello ours = { .version_min = NATIVE_VERSION_MIN,
				    .version_max = NATIVE_VERSION_MAX };
	struct fault fault;

	/* However the stream is cut, a greeting is never taken for stray traffic. */
	for (size_t part = 0; size <= NATIVE_HELLO_MAX && part <= MIN(size, 16); part++)
		assert(native_may_greet(frame, part));
	if (!contact_agree(&ours, msg->hello, &fault)) {
		assert(is_sentence(fault.text));
		return;
	}
	assert(msg->hello->epoch && IS_TERMINATED(msg->hello->name));
	assert(is_sentence(address_text(&msg->hello->called).text) || !msg->hello->called.kind);
	check_round_trip(msg, frame);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct wire stream = wire_reader(data, size);
	struct hello hello;
	struct msg msg;

	(void)native_may_greet(data, size);
	while (wire_left(&stream) && !stream.failed) {
		const uint8_t *frame = data + stream.at;
		const size_t claimed = wire_frame_size(frame, wire_left(&stream));

		/* A daemon would hang up, but the frames that follow are worth trying too. */
		if (!native_decode(&stream, &msg, &hello))
			continue;
		assert(data + stream.at == frame + claimed && IS_TERMINATED(msg.service));
		if (msg.op == MSG_HELLO)
			check_hello(&msg, frame, claimed);
		else if (msg.op != MSG_NONE)
			check_round_trip(&msg, frame);
	}
	return 0;
}
