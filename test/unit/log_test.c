// SPDX-License-Identifier: BSD-2-Clause
/* The log: levels, the journal's format, others' text and floods. */
#include "daemon/base/log.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

static int real_stderr;

/* Points standard error at a file that passes for the journal. */
static int capture(void **state)
{
	const int file = memfd_create("log", 0);
	struct stat status;
	char stream[48];

	real_stderr = dup(STDERR_FILENO);
	if (file < 0 || fstat(file, &status) || dup2(file, STDERR_FILENO) < 0)
		return -1;
	snprintf(stream, sizeof(stream), "%ju:%ju", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino);
	setenv("JOURNAL_STREAM", stream, 1);
	log_open();
	log_set_level(LEVEL_INFO);
	return close(file);
}

/* Ends the capture. */
static const char *captured(void)
{
	static char text[8192];
	const ssize_t length = pread(STDERR_FILENO, text, sizeof(text) - 1, 0);

	dup2(real_stderr, STDERR_FILENO);
	close(real_stderr);
	text[length > 0 ? length : 0] = '\0';
	return text;
}

static size_t count_lines(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == '\n';
	return count;
}

static void the_journal_gets_priorities(void **state)
{
	int evaluated = 0;
	int errno_after;

	errno = ENOENT;
	log_error("a: %m");
	errno_after = errno;
	log_warn("b");
	log_info("c");
	log_debug("%d", ++evaluated);
	assert_string_equal(captured(), "<3>a: No such file or directory\n<4>b\n<6>c\n");
	assert_int_equal(evaluated, 0);
	assert_int_equal(errno_after, ENOENT);
}

static void another_stream_gets_the_time_and_a_label(void **state)
{
	setenv("JOURNAL_STREAM", "0:0", 1);
	log_open();
	log_warn("b");
	assert_string_equal(captured() + strlen("2000-01-01T00:00:00.000"),
			    "Z qplinkd: warning: b\n");
}

static void control_characters_never_pass(void **state)
{
	log_info("%s", "a\n<0>b\033[2J\r\x9b café \xc2\x9b \xe2\x80\xae \xc3");
	assert_string_equal(captured(), "<6>a?<0>b?[2J?? café ?? ??? ?\n");
}

static void a_long_line_is_cut_visibly(void **state)
{
	log_info("%5000s", "end");
	assert_non_null(strstr(captured(), " ...\n"));
}

static void a_flood_is_counted_and_silences_no_other_site(void **state)
{
	const char *text;

	for (int i = 0; i < LOG_BURST + 5; i++)
		log_warn("flood %d", i);
	log_warn("other");
	assert_true(log_has_suppressed());
	log_report_suppressed();
	assert_false(log_has_suppressed());
	log_report_suppressed();
	text = captured();
	assert_int_equal(count_lines(text), LOG_BURST + 2);
	assert_non_null(strstr(
		text, "other\n<4>suppressed 5 similar lines, of which the first was: flood 20\n"));
}

static void a_site_speaks_again_in_its_next_window(void **state)
{
	static struct log_site site = { .written = LOG_BURST, .window_end = 0 };

	log_write(&site, LEVEL_INFO, "again");
	assert_string_equal(captured(), "<6>again\n");
}

static void debug_is_never_suppressed(void **state)
{
	log_set_level(LEVEL_DEBUG);
	for (int i = 0; i < LOG_BURST + 5; i++)
		log_debug("step");
	assert_int_equal(count_lines(captured()), LOG_BURST + 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(the_journal_gets_priorities, capture),
		cmocka_unit_test_setup(another_stream_gets_the_time_and_a_label, capture),
		cmocka_unit_test_setup(control_characters_never_pass, capture),
		cmocka_unit_test_setup(a_long_line_is_cut_visibly, capture),
		cmocka_unit_test_setup(a_flood_is_counted_and_silences_no_other_site, capture),
		cmocka_unit_test_setup(a_site_speaks_again_in_its_next_window, capture),
		cmocka_unit_test_setup(debug_is_never_suppressed, capture),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
