// SPDX-License-Identifier: BSD-2-Clause
/* Fuzzes the key file, and what daemons say about their keys before they trust each other. */
#include <stdio.h>

#include "daemon/security/keyring.h"
#include "test/fuzz/fuzz.h"

static void check_round_trip(const struct keyring *keyring)
{
	char text[KEY_FILE_MAX];
	FILE *out = fmemopen(text, sizeof(text), "w");
	struct keyring copy;
	struct fault fault;

	fputs("qplink-keys 1", out);
	for (const struct key *key = keyring->keys; key < keyring->keys + KEYS_MAX && key->id;
	     key++) {
		assert(keyring_find(keyring, key->id) == key && keyring_accepts(keyring, key));
		fprintf(out, "\nkey %08x ", key->id);
		for (size_t i = 0; i < KEY_SECRET_SIZE; i++)
			fprintf(out, "%02x", key->secret[i]);
	}
	assert(!fclose(out));
	assert(!keyring_parse(&copy, text, strlen(text), &fault));
	assert(!memcmp(&copy, keyring, sizeof(copy)));
}

static void check_file(const char *text, size_t size)
{
	static const struct keyring empty;
	struct keyring keyring;
	struct fault fault;

	if (keyring_parse(&keyring, text, size, &fault)) {
		assert(is_sentence(fault.text) && !memcmp(&keyring, &empty, sizeof(empty)));
		return;
	}
	/* A file never turns authentication off. */
	assert(!keyring_accepts(&keyring, &empty.keys[0]));
	check_round_trip(&keyring);
}

static void check_refusal(const uint8_t *data, size_t size)
{
	uint8_t buffer[REFUSAL_MAX];
	struct wire copy = wire_writer(buffer, sizeof(buffer));
	struct refusal_frame refusal;
	const enum match match = refusal_decode(data, size, &refusal);

	assert(match != MATCH_INCOMPLETE || size < REFUSAL_MAX);
	if (match != MATCH_YES)
		return;
	copy.at = refusal_encode(buffer, &refusal);
	assert(is_copy_of_frame(&copy, data));
	assert(is_sentence(key_ids_text(&refusal.keys).text));
}

static void check_offer(const uint8_t *data, size_t size)
{
	uint8_t identity[KEY_OFFER_SIZE];
	struct key_ids keys;

	if (key_offer_find(data, size, &keys) != MATCH_YES)
		return;
	key_offer_encode(identity, &keys);
	assert(memmem(data, size, identity, sizeof(identity)));
	/* However the stream is cut, an offer is never taken for stray traffic. */
	for (size_t part = 0; part < KEY_OFFER_SIZE; part++)
		assert(key_offer_find(data, part, &keys) == MATCH_INCOMPLETE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_file((const char *)data, size);
	check_refusal(data, size);
	check_offer(data, size);
	return 0;
}
