// SPDX-License-Identifier: BSD-2-Clause
/* The command line's pure parts: its checks of data, and its care with others' text. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "lib/cli/command.h"
#include "lib/cli/probe.h"
#include "lib/cli/text.h"

static void any_wrong_byte_is_found(void **state)
{
	uint8_t data[600];

	pattern_fill(data, sizeof(data), 7);
	assert_int_equal(pattern_mismatch(data, sizeof(data), 7), sizeof(data));
	for (uint32_t i = 0; i < sizeof(data); i++) {
		data[i] ^= 1;
		assert_int_equal(pattern_mismatch(data, sizeof(data), 7), i);
		data[i] ^= 1;
	}
	assert_true(pattern_mismatch(data, sizeof(data), 8) < 4);
	assert_true(pattern_mismatch(data + 256, 256, 7) < 4);
}

static void a_request_has_these_bytes(void **state)
{
	const struct probe_request sent = { PROBE_RESERVE, 0x10203, 0xa1b2c3d4 };
	uint8_t message[PROBE_HEADER_SIZE];
	struct probe_request got;

	assert_int_equal(probe_put_request(message, &sent), PROBE_HEADER_SIZE);
	assert_memory_equal(message, "QPLP\0\0\0\2\0\1\2\3\xa1\xb2\xc3\xd4", PROBE_HEADER_SIZE);
	assert_true(probe_get_request(message, sizeof(message), &got));
	assert_memory_equal(&got, &sent, sizeof(got));
	assert_false(probe_get_request(message, sizeof(message) - 1, &got));
	message[0] = 'q';
	assert_false(probe_get_request(message, sizeof(message), &got));
}

static void only_its_own_good_answer_satisfies_a_request(void **state)
{
	const struct probe_request request = { PROBE_WRITTEN, 100, 42 };
	char problem[128];

	assert_true(probe_answer_is_good(probe_answer(PROBE_GOOD, 42), &request, problem,
					 sizeof(problem)));
	assert_false(probe_answer_is_good(probe_answer(PROBE_GOOD, 43), &request, problem,
					  sizeof(problem)));
	assert_false(probe_answer_is_good(probe_answer(PROBE_CORRUPT, 42), &request, problem,
					  sizeof(problem)));
	assert_string_equal(problem, "byte 42 of a WRITE of 100 bytes was wrong when it arrived");
}

static void text_stays_text(void **state)
{
	static const struct {
		enum text_medium medium;
		const char *given, *shown;
	} cases[] = {
		{ TEXT_TERMINAL, "größe € 😀", "größe € 😀" },
		{ TEXT_TERMINAL, "a\033[2J\nb\x7f", "a\\x1b[2J\\x0ab\\x7f" },
		{ TEXT_TERMINAL, "\xc2\x9b", "\\xc2\\x9b" },
		{ TEXT_TERMINAL, "\xe2\x80\xa8", "\\xe2\\x80\\xa8" },
		{ TEXT_JSON, "a\n\"é", "a\n\"é" },
		{ TEXT_JSON, "\xff\xc0\xaf", "\\xff\\xc0\\xaf" },
		{ TEXT_JSON, "\xed\xa0\x80", "\\xed\\xa0\\x80" },
		{ TEXT_JSON, "cut \xe2\x82", "cut \\xe2\\x82" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *clean = text_clean(cases[i].given, cases[i].medium);

		assert_string_equal(clean, cases[i].shown);
		free(clean);
	}
	assert_int_equal(text_width("größe"), 5);
}

static void durations_read_well(void **state)
{
	static const struct {
		uint64_t ms;
		const char *shown;
	} cases[] = {
		{ 0, "0ms" },	     { 999, "999ms" },	   { 59999, "59.9s" },
		{ 187000, "3m07s" }, { 3600000, "1h00m" }, { 97200000, "1d03h" },
	};
	char text[32];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		text_duration(text, sizeof(text), cases[i].ms);
		assert_string_equal(text, cases[i].shown);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_wrong_byte_is_found),
		cmocka_unit_test(a_request_has_these_bytes),
		cmocka_unit_test(only_its_own_good_answer_satisfies_a_request),
		cmocka_unit_test(text_stays_text),
		cmocka_unit_test(durations_read_well),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
