// SPDX-License-Identifier: BSD-2-Clause
/* The key file, TLS between buffers, datagram tags, the replay window and the request rate. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>
#include <openssl/evp.h>

#include "daemon/security/rate.h"
#include "daemon/security/tags.h"

#define SECRET "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1F"
#define KEY(id) "key " id " " SECRET "\n"
#define HEAD "qplink-keys 1\n"
#define DATAGRAM_SIZE 64

static const struct key one = { 1, { 1 } }, two = { 2, { 2 } };
static struct tls_context *context;
static struct tagger *tagger;
static struct fault fault;

static void each_number_passes_once(void **state)
{
	struct replay_window window = { 0 };
	const uint64_t top = 5 * (uint64_t)REPLAY_WINDOW;

	assert_false(replay_admit(&window, 0));
	for (uint64_t n = 2; n <= top; n += 2) {
		assert_true(replay_admit(&window, n));
		assert_true(replay_admit(&window, n - 1));
	}
	for (uint64_t n = 0; n <= top; n++)
		assert_false(replay_admit(&window, n));
}

static void the_window_has_an_exact_edge(void **state)
{
	struct replay_window window = { 0 };

	assert_true(replay_admit(&window, REPLAY_WINDOW - 1));
	assert_true(replay_admit(&window, UINT64_MAX));
	assert_false(replay_admit(&window, UINT64_MAX - REPLAY_WINDOW));
	for (uint64_t back = 1; back < REPLAY_WINDOW; back++)
		assert_true(replay_admit(&window, UINT64_MAX - back));
	assert_false(replay_admit(&window, UINT64_MAX));
}

static void a_key_file_is_read(void **state)
{
	static const char text[] = HEAD "# old\n" KEY("0000000a") "\n\tkey fFffffff  " SECRET "\r";
	struct keyring ring;
	struct key changed;

	assert_int_equal(keyring_parse(&ring, text, strlen(text), &fault), 0);
	assert_int_equal(ring.keys[0].id, 10);
	assert_int_equal(ring.keys[1].id, UINT32_MAX);
	for (size_t i = 0; i < KEY_SECRET_SIZE; i++)
		assert_int_equal(ring.keys[1].secret[i], i);

	changed = ring.keys[1];
	assert_true(keyring_accepts(&ring, &changed));
	changed.secret[KEY_SECRET_SIZE - 1]++;
	assert_false(keyring_accepts(&ring, &changed));
	assert_false(keyring_accepts(&ring, &(struct key){ 0 }));
}

static void a_bad_key_file_is_explained_and_not_quoted(void **state)
{
	static const char *const cases[][2] = {
		{ "", "not a key file" },
		{ KEY("00000001"), "not a key file" },
		{ "qplink-keys 2\n" KEY("00000001"), "not version 1" },
		{ HEAD, "no key" },
		{ HEAD KEY("00000000"), "line 2 is not" },
		{ HEAD KEY("0x000001"), "line 2 is not" },
		{ HEAD "key 00000001 " SECRET "0", "line 2 is not" },
		{ HEAD "key 00000001 " SECRET " more", "line 2 is not" },
		{ HEAD KEY("00000001") KEY("00000001"), "line 3 repeats" },
		{ HEAD KEY("00000001") KEY("00000002") KEY("00000003"), "line 4 follows 2" },
	};
	struct keyring ring;

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		assert_true(keyring_parse(&ring, cases[i][0], strlen(cases[i][0]), &fault) < 0);
		assert_non_null(strstr(fault.text, cases[i][1]));
		assert_null(strstr(fault.text, "0a0b"));
		assert_int_equal(ring.keys[0].id, 0);
	}
}

static void a_key_file_must_be_private(void **state)
{
	char path[] = "/tmp/qplink-key-XXXXXX";
	const int fd = mkstemp(path);
	struct keyring ring;

	assert_true(dprintf(fd, HEAD KEY("00000001")) > 0);
	assert_int_equal(keyring_load(&ring, path, &fault), 0);
	for (const mode_t *mode = (const mode_t[]){ 0640, 0620, 0604, 0602, 0 }; *mode; mode++) {
		fchmod(fd, *mode);
		assert_true(keyring_load(&ring, path, &fault) < 0);
		assert_non_null(strstr(fault.text, "others can read or change it"));
	}
	unlink(path);
	close(fd);
}

struct channel {
	struct tls *ends[2]; /* the dialler first */
	struct evbuffer *sent;
	uint8_t bytes[4096];
};

static struct wire arrive(struct channel *channel)
{
	const int size = evbuffer_remove(channel->sent, channel->bytes, sizeof(channel->bytes));

	return wire_reader(channel->bytes, (size_t)size);
}

/* Every byte arrives on its own. */
static bool channel_open(struct channel *channel, const struct key *ours, const struct key *theirs)
{
	enum tls_progress progress;

	channel->ends[0] = tls_new(context, ours, &(struct key_ids){ { ours->id, 7 } });
	channel->ends[1] = tls_new(context, theirs, NULL);
	channel->sent = evbuffer_new();
	progress = tls_handshake(channel->ends[0], NULL, channel->sent);
	for (size_t turn = 1; turn < 4 && progress != TLS_FAILED; turn++) {
		const struct wire flight = arrive(channel);
		struct key_ids offer = { { 0 } };

		for (size_t i = 0; i < flight.size && progress != TLS_FAILED; i++) {
			struct wire byte = wire_reader(flight.in + i, 1);

			if (turn == 1)
				assert_int_equal(key_offer_find(flight.in, i, &offer),
						 MATCH_INCOMPLETE);
			progress = tls_handshake(channel->ends[turn % 2], &byte, channel->sent);
		}
		if (turn == 1) {
			assert_int_equal(key_offer_find(flight.in, flight.size, &offer), MATCH_YES);
			assert_true(offer.ids[0] == ours->id && offer.ids[1] == 7);
		}
	}
	return progress == TLS_ESTABLISHED;
}

static void channel_close(struct channel *channel)
{
	tls_free(channel->ends[0]);
	tls_free(channel->ends[1]);
	evbuffer_free(channel->sent);
}

static void tls_needs_the_secret(void **state)
{
	struct channel channel;

	assert_false(channel_open(&channel, &one, &(struct key){ one.id, { 9 } }));
	channel_close(&channel);
}

static void tls_hides_records_and_refuses_altered_ones(void **state)
{
	struct evbuffer *plain = evbuffer_new();
	struct channel channel;
	char text[16] = "";

	assert_true(channel_open(&channel, &one, &one));
	for (uint8_t damage = 0; damage < 2; damage++) {
		struct wire in, out = wire_writer(text, sizeof(text));

		evbuffer_add(plain, "private", sizeof("private"));
		assert_true(tls_encrypt(channel.ends[1], plain, channel.sent));
		in = arrive(&channel);
		assert_null(memmem(in.in, in.size, "private", strlen("private")));
		channel.bytes[8] ^= damage;
		assert_int_equal(tls_decrypt(channel.ends[0], &in, &out, channel.sent), !damage);
		assert_int_equal(out.at, damage ? 0 : sizeof("private"));
	}
	assert_string_equal(text, "private");
	evbuffer_free(plain);
	channel_close(&channel);
}

/* Opens a channel, whose session those that are not NULL adopt. */
static void meet(struct sessions *dialler, struct sessions *acceptor, const struct key *key)
{
	struct channel channel;
	struct session session;

	assert_true(channel_open(&channel, key, key));
	assert_true(session_export(&session, channel.ends[0], key, SESSION_DIALLER));
	if (dialler)
		sessions_adopt(dialler, &session);
	assert_true(session_export(&session, channel.ends[1], key, SESSION_ACCEPTOR));
	sessions_adopt(acceptor, &session);
	channel_close(&channel);
}

static enum tag_verdict pass(const struct sessions *from, struct sessions *to)
{
	uint8_t datagram[DATAGRAM_SIZE] = { 0 };
	static uint64_t sequence;

	assert_true(tag_write(tagger, from, datagram, sizeof(datagram)));
	return tag_check(tagger, to, datagram, sizeof(datagram), ++sequence);
}

static void a_tag_covers_every_bit_and_one_direction(void **state)
{
	struct sessions a = { 0 }, b = { 0 };
	uint8_t datagram[DATAGRAM_SIZE] = { 0 };

	meet(&a, &b, &one);
	assert_true(tag_write(tagger, &a, datagram, sizeof(datagram)));
	for (size_t bit = 0; bit < 8 * sizeof(datagram); bit++) {
		datagram[bit / 8] ^= 1U << bit % 8;
		assert_int_not_equal(tag_check(tagger, &b, datagram, sizeof(datagram), 1),
				     TAG_GOOD);
		datagram[bit / 8] ^= 1U << bit % 8;
	}
	assert_int_equal(tag_check(tagger, &a, datagram, sizeof(datagram), 1), TAG_ALTERED);
	assert_int_equal(tag_check(tagger, &b, datagram, sizeof(datagram), 1), TAG_GOOD);
	assert_int_equal(tag_check(tagger, &b, datagram, sizeof(datagram), 1), TAG_REPLAYED);
}

static void a_session_that_one_end_missed_is_given_up(void **state)
{
	struct sessions a = { 0 }, b = { 0 };

	meet(&a, &b, &one);
	assert_int_equal(pass(&a, &b), TAG_GOOD);
	meet(NULL, &b, &one);
	meet(NULL, &b, &one);
	assert_int_equal(pass(&b, &a), TAG_UNKNOWN_SESSION);
	assert_int_equal(pass(&a, &b), TAG_GOOD);
	assert_int_equal(pass(&b, &a), TAG_GOOD);
}

static void crossed_dials_end_in_one_session(void **state)
{
	struct sessions a = { 0 }, b = { 0 };

	meet(NULL, &a, &one);
	meet(&a, &b, &one);
	assert_int_equal(pass(&a, &b), TAG_GOOD);
	assert_int_equal(pass(&b, &a), TAG_GOOD);
}

static void a_withdrawn_key_takes_its_sessions_along(void **state)
{
	struct sessions a = { 0 }, b = { 0 };

	meet(&a, &b, &one);
	meet(&a, &b, &two);
	sessions_withdraw(&b, &(struct keyring){ { one } });
	assert_int_equal(pass(&a, &b), TAG_UNKNOWN_SESSION);
	assert_int_equal(pass(&b, &a), TAG_GOOD);
	sessions_withdraw(&b, &(struct keyring){ { two } });
	assert_false(sessions_exist(&b));
}

static void a_refusal_is_recognised_only_when_whole(void **state)
{
	static const uint8_t expected[] = { 0, 25, 15, 'Q', 'P', 'L', 'K', 3, 0, 0, 0, 1, 0,
					    0, 0,  2,  0,   0,	 0,   0,   0, 0, 0, 9, 0 };
	struct refusal_frame refusal = { REFUSAL_WRONG_KEY, { { 1, 2 } }, 9 };
	uint8_t frame[REFUSAL_MAX];

	assert_int_equal(refusal_encode(frame, &refusal), sizeof(expected));
	assert_memory_equal(frame, expected, sizeof(expected));
	for (size_t size = 0; size < sizeof(expected); size++)
		assert_int_equal(refusal_decode(frame, size, &refusal), MATCH_INCOMPLETE);
	assert_int_equal(refusal_decode(frame, sizeof(expected), &refusal), MATCH_YES);
	assert_true(refusal.keys.ids[1] == 2 && refusal.epoch == 9);
	frame[3]++;
	assert_int_equal(refusal_decode(frame, sizeof(expected), &refusal), MATCH_NO);
}

static uint32_t admitted(struct rate *rate, uint32_t uid, usec_t now)
{
	uint32_t count = 0;

	while (rate_admit(rate, 160, uid, now))
		count++;
	return count;
}

static void one_user_cannot_spend_anothers_rate(void **state)
{
	struct rate rate = { 0 };

	assert_int_equal(admitted(&rate, 1000, SECOND), 160);
	assert_int_equal(admitted(&rate, 1001, 2 * SECOND - 1), 160 / FAIR_SHARES);
	assert_int_equal(admitted(&rate, 1000, 2 * SECOND), 160);
}

static int start(void **state)
{
	context = tls_context_new(&fault);
	tagger = context ? tagger_new(&fault) : NULL;
	if (!tagger)
		puts(fault.text);
	return !tagger;
}

static int stop(void **state)
{
	tagger_free(tagger);
	tls_context_free(context);
	return 0;
}

static void fips_mode_is_named_as_the_obstacle(void **state)
{
	struct fault for_tags, for_tls;

	assert_true(EVP_set_default_properties(NULL, "fips=yes"));
	assert_null(tagger_new(&for_tags));
	assert_null(tls_context_new(&for_tls));
	assert_true(EVP_set_default_properties(NULL, ""));
	assert_non_null(strstr(for_tags.text, "FIPS"));
	assert_non_null(strstr(for_tls.text, "FIPS"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_number_passes_once),
		cmocka_unit_test(the_window_has_an_exact_edge),
		cmocka_unit_test(a_key_file_is_read),
		cmocka_unit_test(a_bad_key_file_is_explained_and_not_quoted),
		cmocka_unit_test(a_key_file_must_be_private),
		cmocka_unit_test(tls_needs_the_secret),
		cmocka_unit_test(tls_hides_records_and_refuses_altered_ones),
		cmocka_unit_test(a_tag_covers_every_bit_and_one_direction),
		cmocka_unit_test(a_session_that_one_end_missed_is_given_up),
		cmocka_unit_test(crossed_dials_end_in_one_session),
		cmocka_unit_test(a_withdrawn_key_takes_its_sessions_along),
		cmocka_unit_test(a_refusal_is_recognised_only_when_whole),
		cmocka_unit_test(one_user_cannot_spend_anothers_rate),
		cmocka_unit_test(fips_mode_is_named_as_the_obstacle),
	};

	return cmocka_run_group_tests(tests, start, stop);
}
