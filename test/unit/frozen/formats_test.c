// SPDX-License-Identifier: BSD-2-Clause
/*
 * Holds today's codecs to the bytes that 1.0.0 wrote, and to the limits of what it reads.
 *
 * Each example must encode to its frozen bytes. Those bytes, once decoded, must encode to
 * themselves again, which shows that every field was read into its own place.
 * With --print, the program prints the lines of a bytes.txt from the codecs that it is linked to.
 */
#include "test/unit/frozen/examples.h"

#include <limits.h>

/* The limits of 1.0.0. They are numbers here because the product's own constants could move. */
enum {
	OLD_FRAME_MAX = 8192,
	OLD_HELLO_MAX = 512,
	OLD_DATAGRAM_FRAMES_MAX = 976,
	OLD_CLIENT_FRAME_MAX = 6144,
	OLD_RECORD_MAX = 512,
	OLD_DATA_MAX = 4096,
	OLD_DATAGRAM_DATA_MAX = 512,
	OLD_TEXT_MAX = 320,
};

/* An extension of a type that no release knows, and an operation that none does. */
#define UNKNOWN_TAIL "7ffe 0003 010203"
#define UNKNOWN_OP 0xfe
#define OP_AT 2

static const uint8_t filler[OLD_DATA_MAX + 1];
static struct tagger *tagger;

static FILE *open_frozen(const char *name)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s/test/unit/frozen/1.0.0/%s", getenv("srcdir") ?: ".", name);
	file = fopen(path, "re");
	if (!file)
		fail_msg("cannot open %s: %s", path, strerror(errno));
	return file;
}

static struct frame frozen(const char *name)
{
	FILE *file = open_frozen("bytes.txt");
	char key[64], hex[2048];
	bool found = false;

	while (!found && fscanf(file, "%63s %2047[^\n]", key, hex) == 2)
		found = !strcmp(key, name);
	fclose(file);
	if (!found)
		fail_msg("bytes.txt has no %s", name);
	return from_hex(found ? hex : "");
}

static void assert_frozen(const char *name, struct frame frame)
{
	const struct frame expected = frozen(name);

	if (frame.size != expected.size)
		fail_msg("%s has %zu bytes, not %zu", name, frame.size, expected.size);
	for (size_t i = 0; i < frame.size; i++)
		if (frame.bytes[i] != expected.bytes[i])
			fail_msg("byte %zu of %s is %02x, not %02x", i, name, frame.bytes[i],
				 expected.bytes[i]);
}

static struct frame with_tail(struct frame frame)
{
	const struct frame tail = from_hex(UNKNOWN_TAIL);

	memcpy(frame.bytes + frame.size, tail.bytes, tail.size);
	frame.size += tail.size;
	return frame;
}

/* The same for what begins with its length. */
static struct frame frame_with_tail(struct frame frame)
{
	frame = with_tail(frame);
	resize_frame(&frame, frame.size);
	return frame;
}

/* These two give no bytes for a message that the encoder refuses. */
static struct frame native_bytes(const struct msg *msg)
{
	struct frame frame = { 0 };
	struct wire wire = wire_writer(frame.bytes, sizeof(frame.bytes));

	frame.size = native_encode(&wire, msg) ? wire.at : 0;
	return frame;
}

static struct frame client_bytes(const struct ipc_msg *msg)
{
	struct frame frame = { 0 };
	struct wire wire = wire_writer(frame.bytes, sizeof(frame.bytes));

	frame.size = ipc_encode(&wire, msg) ? wire.at : 0;
	return frame;
}

static struct frame field_bytes(struct ipc_field field)
{
	struct frame frame = { 0 };
	struct wire wire = wire_writer(frame.bytes, sizeof(frame.bytes));

	ipc_field(&wire, &field);
	frame.size = wire.failed ? 0 : wire.at;
	return frame;
}

static struct frame record_bytes(const struct record *record)
{
	struct frame frame = { 0 };

	frame.size = record_write(record, frame.bytes).size;
	return frame;
}

static struct frame refusal_bytes(const struct refusal_frame *refusal)
{
	struct frame frame = { 0 };

	frame.size = refusal_encode(frame.bytes, refusal);
	return frame;
}

static struct frame key_offer_bytes(const struct key_ids *keys)
{
	struct frame frame = { .size = KEY_OFFER_SIZE };

	key_offer_encode(frame.bytes, keys);
	return frame;
}

static struct frame datagram_bytes(const struct datagram_header *header)
{
	const struct sessions sessions = { .current = tag_session };
	struct datagram datagram = { 0 };
	struct frame frame = { 0 };

	assert_true(datagram_add(&datagram, &native_examples[0].msg));
	frame.size = datagram_seal(&datagram, header);
	memcpy(frame.bytes, datagram.bytes, frame.size);
	if (header->tagged)
		assert_true(tag_write(tagger, &sessions, frame.bytes, frame.size));
	return frame;
}

/* These decode bytes, and encode the result again. */
static struct frame native_again(struct frame frame)
{
	struct wire wire = wire_reader(frame.bytes, frame.size);
	struct hello hello;
	struct msg msg;

	assert_true(native_decode(&wire, &msg, &hello));
	assert_int_equal(wire_left(&wire), 0);
	return native_bytes(&msg);
}

static struct frame client_again(struct frame frame)
{
	struct wire wire = wire_reader(frame.bytes, frame.size);
	struct ipc_msg msg;

	assert_true(ipc_decode(&wire, &msg));
	assert_int_equal(wire_left(&wire), 0);
	return client_bytes(&msg);
}

static struct frame record_again(struct frame frame)
{
	struct record record;

	assert_true(record_read((struct bytes){ frame.bytes, frame.size }, &record));
	return record_bytes(&record);
}

static struct frame refusal_again(struct frame frame)
{
	struct refusal_frame refusal;

	assert_int_equal(refusal_decode(frame.bytes, frame.size, &refusal), MATCH_YES);
	return refusal_bytes(&refusal);
}

static void native_frames_keep_their_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(native_examples); i++) {
		const struct native_example *example = &native_examples[i];
		const char *name = example->name;

		assert_frozen(name, native_bytes(&example->msg));
		assert_frozen(name, native_again(frozen(name)));
		assert_frozen(name, native_again(frame_with_tail(frozen(name))));
	}
}

static void client_frames_keep_their_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(client_examples); i++) {
		const struct client_example *example = &client_examples[i];
		const char *name = example->name;

		assert_frozen(name, client_bytes(&example->msg));
		assert_frozen(name, client_again(frozen(name)));
		assert_frozen(name, client_again(frame_with_tail(frozen(name))));
	}
}

static void row_fields_keep_their_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(field_examples); i++) {
		const struct field_example *example = &field_examples[i];
		const struct frame frame = frozen(example->name);
		struct wire wire = wire_reader(frame.bytes, frame.size);
		struct ipc_field field = { 0 };

		assert_frozen(example->name, field_bytes(example->field));
		ipc_field(&wire, &field);
		assert_false(wire.failed);
		assert_frozen(example->name, field_bytes(field));
	}
}

static void restart_records_keep_their_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(record_examples); i++) {
		const struct record_example *example = &record_examples[i];
		const char *name = example->name;

		assert_frozen(name, record_bytes(&example->record));
		assert_frozen(name, record_again(frozen(name)));
		assert_frozen(name, record_again(with_tail(frozen(name))));
	}
}

/* 1.0.0 ignores what follows its fields, so it reads such a message as the frozen one. */
static void assert_frozen_with_tail(const char *name, bool is_frame, const char *tail,
				    struct frame written)
{
	const struct frame extra = from_hex(tail);
	struct frame expected = frozen(name);

	memcpy(expected.bytes + expected.size, extra.bytes, extra.size);
	expected.size += extra.size;
	if (is_frame)
		resize_frame(&expected, expected.size);
	assert_int_equal(written.size, expected.size);
	assert_memory_equal(written.bytes, expected.bytes, expected.size);
}

#define FEATURES 0x81828384
#define FEATURES_TAIL "0001 0004 81828384"

static void native_features_follow_the_frozen_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(native_examples); i++) {
		const char *name = native_examples[i].name;
		struct msg msg = native_examples[i].msg;
		const bool has_features = msg.hello || msg.op == MSG_REQ || msg.op == MSG_REP;
		const char *tail = has_features ? FEATURES_TAIL : "";
		struct hello hello = msg.hello ? *msg.hello : (struct hello){ 0 };

		msg.hello = &hello;
		msg.features = hello.features = FEATURES;
		assert_frozen_with_tail(name, true, tail, native_bytes(&msg));
		assert_frozen_with_tail(name, true, tail,
					native_again(frame_with_tail(native_bytes(&msg))));
	}
}

static void client_features_and_terms_follow_the_frozen_bytes(void **state)
{
	const struct ipc_start start = { START_FIELDS };

	for (size_t i = 0; i < COUNT(client_examples); i++) {
		const char *name = client_examples[i].name, *tail = "";
		struct ipc_msg msg = client_examples[i].msg;

		if (msg.op == IPC_HELLO) {
			msg.hello.features = FEATURES;
			tail = FEATURES_TAIL;
		} else if (msg.op == IPC_REQUEST) {
			msg.request.has_terms = true;
			msg.request.terms =
				(struct qp_terms){ { PORT, 1, 2, 3, 4 }, start.options, 0x050607 };
			tail = "0002 005a c0c1c2c3c4c5c6c7c8c9cacbcccdcecf 5152 02 04 01 02 03 04 "
			       "00000101 00000102 00000103 00000104 00000105 00000106 00000107 "
			       "00000108 00000109 ffffffff 0000010b 0000010c 00050607 "
			       "00000000 0000 0000 00 00 00 00 00 00";
		}
		assert_frozen_with_tail(name, true, tail, client_bytes(&msg));
		assert_frozen_with_tail(name, true, tail,
					client_again(frame_with_tail(client_bytes(&msg))));
	}
}

static void a_records_features_follow_the_frozen_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(record_examples); i++) {
		const char *name = record_examples[i].name;
		struct record record = record_examples[i].record;

		record.claim.features = FEATURES;
		assert_frozen_with_tail(name, false, FEATURES_TAIL, record_bytes(&record));
		assert_frozen_with_tail(name, false, FEATURES_TAIL,
					record_again(with_tail(record_bytes(&record))));
	}
}

static void refusals_keep_their_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(refusal_examples); i++) {
		const struct refusal_example *example = &refusal_examples[i];
		const char *name = example->name;

		assert_frozen(name, refusal_bytes(&example->refusal));
		assert_frozen(name, refusal_again(frozen(name)));
		assert_frozen(name, refusal_again(frame_with_tail(frozen(name))));
	}
}

static void the_key_offer_keeps_its_bytes(void **state)
{
	const struct frame offer = frozen("key_offer");
	struct frame tls_record = from_hex("16 0301 00");
	struct key_ids keys;

	assert_frozen("key_offer", key_offer_bytes(&offered_keys));
	tls_record.bytes[tls_record.size++] = (uint8_t)offer.size;
	memcpy(tls_record.bytes + tls_record.size, offer.bytes, offer.size);
	assert_int_equal(key_offer_find(tls_record.bytes, tls_record.size + offer.size, &keys),
			 MATCH_YES);
	assert_frozen("key_offer", key_offer_bytes(&keys));
}

static void datagrams_and_their_tags_keep_their_bytes(void **state)
{
	for (size_t i = 0; i < COUNT(datagram_examples); i++) {
		const struct datagram_example *example = &datagram_examples[i];
		const struct frame frame = frozen(example->name);
		struct engine engine = { .self.epoch = example->header.dst_epoch };
		struct sessions sessions = { .current = tag_session };
		struct received_datagram arrival;

		assert_frozen(example->name, datagram_bytes(&example->header));
		assert_int_equal(datagram_open(&engine, frame.bytes, frame.size, &arrival),
				 DATAGRAM_GOOD);
		assert_int_equal(wire_left(&arrival.frames), frozen("native.hello").size);
		assert_frozen(example->name, datagram_bytes(&arrival.header));
		if (example->header.tagged)
			assert_int_equal(tag_check(tagger, &sessions, frame.bytes, frame.size,
						   arrival.header.sequence),
					 TAG_GOOD);
	}
}

static void key_files_give_the_same_keys(void **state)
{
	static const struct {
		const char *name;
		size_t keys;
	} files[] = { { "keys/one.key", 1 }, { "keys/two.key", 2 }, { "keys/edited.key", 2 } };

	for (size_t i = 0; i < COUNT(files); i++) {
		FILE *file = open_frozen(files[i].name);
		char text[1024];
		const size_t size = fread(text, 1, sizeof(text), file);
		struct key expected[COUNT(file_keys)] = { 0 };
		struct keyring keyring;
		struct fault fault;

		fclose(file);
		memcpy(expected, file_keys, files[i].keys * sizeof(*expected));
		assert_int_equal(keyring_parse(&keyring, text, size, &fault), 0);
		assert_memory_equal(keyring.keys, expected, sizeof(expected));
	}
}

static void unknown_operations_are_passed_over(void **state)
{
	struct frame native = frozen("native.req"), client = frozen("client.connect");
	struct wire wire = wire_reader(native.bytes, native.size);
	struct ipc_msg ipc;
	struct hello hello;
	struct msg msg;

	native.bytes[OP_AT] = UNKNOWN_OP;
	assert_true(native_decode(&wire, &msg, &hello));
	assert_int_equal(msg.op, MSG_NONE);
	assert_int_equal(wire_left(&wire), 0);

	client.bytes[OP_AT] = UNKNOWN_OP;
	wire = wire_reader(client.bytes, client.size);
	assert_true(ipc_decode(&wire, &ipc));
	assert_int_equal(wire_left(&wire), 0);
}

static void unknown_reasons_fabrics_and_device_changes_are_read(void **state)
{
	const struct msg reject = { .op = MSG_REJ, IDS, .reason = 0xfe };
	const struct ipc_msg device = DEVICE(0xfe);
	struct msg reply = { .op = MSG_REP, IDS, .offer = OTHER_OFFER };

	reply.offer.port.fabric = 0xfe;
	assert_true(native_again(native_bytes(&reject)).size);
	assert_true(native_again(native_bytes(&reply)).size);
	assert_true(client_again(client_bytes(&device)).size);
}

static void values_that_the_release_refuses_are_never_written(void **state)
{
	const struct msg good = { .op = MSG_REP, IDS, .offer = OTHER_OFFER };
	struct hello hello = asking_hello;
	struct msg msg = good;

	assert_true(native_bytes(&msg).size);
	msg.offer.port.mtu = 6;
	assert_false(native_bytes(&msg).size);

	msg = good;
	msg.data = (struct bytes){ filler, OLD_DATA_MAX + 1 };
	assert_false(native_bytes(&msg).size);

	msg = (struct msg){ .op = MSG_REJ, .reason = QPLINK_REASON_BUSY };
	msg.text = (struct bytes){ filler, OLD_TEXT_MAX + 1 };
	assert_false(native_bytes(&msg).size);

	hello.called.kind = 4;
	assert_false(native_bytes(&(struct msg){ .op = MSG_HELLO, .hello = &hello }).size);
	assert_false(field_bytes((struct ipc_field){ .key = "key", .type = 4 }).size);
}

static void the_longest_messages_fit_what_the_release_reads(void **state)
{
	struct record record = record_examples[0].record;
	struct hello hello = asking_hello;

	for (size_t i = 0; i < COUNT(native_examples); i++) {
		const struct native_example *example = &native_examples[i];
		struct msg msg = example->msg;

		msg.features = FEATURES;
		memset(msg.service, 's', QPLINK_SERVICE_MAX);
		msg.text = (struct bytes){ filler, OLD_TEXT_MAX };
		msg.data = (struct bytes){ filler, OLD_DATAGRAM_DATA_MAX };
		assert_in_range(native_again(native_bytes(&msg)).size, 1, OLD_DATAGRAM_FRAMES_MAX);
		msg.data.size = OLD_DATA_MAX;
		assert_in_range(native_again(native_bytes(&msg)).size, 1, OLD_FRAME_MAX);
	}
	for (size_t i = 0; i < COUNT(client_examples); i++) {
		const struct client_example *example = &client_examples[i];
		struct ipc_msg msg = example->msg;

		if (msg.op == IPC_REQUEST)
			msg.request.has_terms = true;
		msg.data = (struct bytes){ filler, OLD_DATA_MAX };
		assert_in_range(client_again(client_bytes(&msg)).size, 1, OLD_CLIENT_FRAME_MAX);
	}

	hello.features = record.claim.features = FEATURES;
	memset(hello.name, 'h', sizeof(hello.name) - 1);
	assert_in_range(native_bytes(&(struct msg){ .op = MSG_HELLO, .hello = &hello }).size, 1,
			OLD_HELLO_MAX);
	memset(record.service, 's', QPLINK_SERVICE_MAX);
	memset(record.device, 'd', QPLINK_DEVICE_MAX);
	assert_in_range(record_again(record_bytes(&record)).size, 1, OLD_RECORD_MAX);
}

/* A lower limit would refuse what 1.0.0 sends, and a higher one would send what it refuses. */
static void limits_and_constants_are_unchanged(void **state)
{
	assert_int_equal(NATIVE_VERSION_MIN, 1);
	assert_int_equal(NATIVE_FRAME_MAX, OLD_FRAME_MAX);
	assert_int_equal(NATIVE_HELLO_MAX, OLD_HELLO_MAX);
	assert_int_equal(HOST_NAME_SIZE, 65);
	assert_int_equal(PROBE_SIZE_MIN, 128);
	assert_int_equal(PROBE_SIZE_MAX, 4096);
	assert_int_equal(REFUSAL_MAX, 256);
	assert_int_equal(DATAGRAM_QKEY, 0x51504c4b);
	assert_int_equal(DATAGRAM_MAX - DATAGRAM_HEADER_SIZE - DATAGRAM_TAG_SIZE,
			 OLD_DATAGRAM_FRAMES_MAX);
	assert_int_equal(IPC_VERSION_MIN, 1);
	assert_int_equal(IPC_PACKET_MAX, 32768);
	assert_int_equal(IPC_FRAME_MAX, OLD_CLIENT_FRAME_MAX);
	assert_int_equal(IPC_RECORD_MAX, OLD_RECORD_MAX);
	assert_int_equal(IPC_ROW_MAX, 4096);
	assert_int_equal(IPC_ADDRESSES_MAX, 4);
	assert_int_equal(IPC_HANDLE_DAEMON, UINT64_C(1) << 63);
}

static void print_line(const char *name, struct frame frame)
{
	printf("%s ", name);
	for (size_t i = 0; i < frame.size; i++)
		printf("%02x", frame.bytes[i]);
	putchar('\n');
}

static void print_examples(void)
{
	for (size_t i = 0; i < COUNT(native_examples); i++)
		print_line(native_examples[i].name, native_bytes(&native_examples[i].msg));
	for (size_t i = 0; i < COUNT(datagram_examples); i++)
		print_line(datagram_examples[i].name, datagram_bytes(&datagram_examples[i].header));
	for (size_t i = 0; i < COUNT(refusal_examples); i++)
		print_line(refusal_examples[i].name, refusal_bytes(&refusal_examples[i].refusal));
	print_line("key_offer", key_offer_bytes(&offered_keys));
	for (size_t i = 0; i < COUNT(client_examples); i++)
		print_line(client_examples[i].name, client_bytes(&client_examples[i].msg));
	for (size_t i = 0; i < COUNT(field_examples); i++)
		print_line(field_examples[i].name, field_bytes(field_examples[i].field));
	for (size_t i = 0; i < COUNT(record_examples); i++)
		print_line(record_examples[i].name, record_bytes(&record_examples[i].record));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(native_frames_keep_their_bytes),
		cmocka_unit_test(client_frames_keep_their_bytes),
		cmocka_unit_test(row_fields_keep_their_bytes),
		cmocka_unit_test(restart_records_keep_their_bytes),
		cmocka_unit_test(native_features_follow_the_frozen_bytes),
		cmocka_unit_test(client_features_and_terms_follow_the_frozen_bytes),
		cmocka_unit_test(a_records_features_follow_the_frozen_bytes),
		cmocka_unit_test(refusals_keep_their_bytes),
		cmocka_unit_test(the_key_offer_keeps_its_bytes),
		cmocka_unit_test(datagrams_and_their_tags_keep_their_bytes),
		cmocka_unit_test(key_files_give_the_same_keys),
		cmocka_unit_test(unknown_operations_are_passed_over),
		cmocka_unit_test(unknown_reasons_fabrics_and_device_changes_are_read),
		cmocka_unit_test(values_that_the_release_refuses_are_never_written),
		cmocka_unit_test(the_longest_messages_fit_what_the_release_reads),
		cmocka_unit_test(limits_and_constants_are_unchanged),
	};
	struct fault fault;
	int failures = 0;

	tagger = tagger_new(&fault);
	if (!tagger) {
		fprintf(stderr, "%s\n", fault.text);
		return EXIT_FAILURE;
	}
	if (argc == 2 && !strcmp(argv[1], "--print"))
		print_examples();
	else
		failures = cmocka_run_group_tests(tests, NULL, NULL);
	tagger_free(tagger);
	return failures;
}
