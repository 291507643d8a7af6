// SPDX-License-Identifier: BSD-2-Clause
/* Settings: what loads, what is refused and in which words, and what they answer. */
#include "daemon/config/ini.h"
#include "daemon/config/value.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static struct settings_error error;

static struct settings *parse(const char *text)
{
	struct settings *settings = settings_parse(text, strlen(text), &error);

	if (!settings)
		fail_msg("%s\nwas refused: %s", text, error.text);
	return settings;
}

static void assert_refused(struct settings *settings, const char *words)
{
	if (settings)
		fail_msg("loaded, instead of: %s", words);
	if (!strstr(error.text, words))
		fail_msg("\"%s\" lacks \"%s\"", error.text, words);
}

static void assert_same(struct settings *a, struct settings *b)
{
	assert_memory_equal(a, b, sizeof(*a));
	free(a);
	free(b);
}

static struct address ip(const char *text)
{
	struct address address = { .kind = ADDRESS_IP };

	assert_true(ip_parse(address.bytes, text));
	return address;
}

static void defaults_are_complete_and_valid(void **state)
{
	struct settings *settings = parse("");
	struct fault fault;

	assert_string_equal(settings->daemon.socket, QPLINK_DEFAULT_SOCKET);
	assert_int_equal(settings->network.port, QPLINK_DEFAULT_PORT);
	assert_int_equal(settings->network.listen.count, 0);
	assert_int_equal(settings->network.transport, QPLINK_TRANSPORT_TCP);
	assert_int_equal(settings->network.device.count, 0);
	assert_int_equal(settings->peers.timeout, 10000000);
	assert_int_equal(settings->limits.output, 8388608);
	assert_int_equal(settings->qp.defaults.mtu, 4096);
	assert_int_equal(qp_options_check(&settings->qp.defaults, &fault), 0);
	free(settings);
}

static void every_qp_range_ends_at_a_valid_wish(void **state)
{
	struct fault fault;

	for_each_setting(row) {
		struct settings *settings;

		if (strcmp(row->section, QP_SECTION) != 0 || row->choices)
			continue;
		settings = parse(value_printf("[qp]\n%s=%d", row->key, (int)row->max).text);
		assert_int_equal(number_load(row, (char *)settings + row->offset), row->max);
		assert_int_equal(qp_options_check(&settings->qp.defaults, &fault), 0);
		free(settings);
	}
}

static void files_as_people_save_them_load_like_clean_ones(void **state)
{
	static const char clean[] = "[peers]\ntimeout = 90s\n[security]\nallow_udapl = yes\n";
	static const char *const saved[] = {
		"\xef\xbb\xbf[peers]\r\ntimeout = 90s\r\n[security]\r\nallow_udapl = yes\r\n",
		"[peers]\rtimeout = 90s\r[security]\rallow_udapl = yes",
		"[PEERS]\nTimeOut=90S\n[Security]\nALLOW_UDAPL=True\n",
		"  [ peers ]\t\n\ttimeout\t=\t90 s  \n\n[security]\nallow_udapl\xc2\xa0= on\n",
		"[peers]\ntimeout = \"90s\" # a\n[security]\nallow_udapl = 'yes'; it's b\n",
		"[peers] ; a = b\ntimeout = 90s# c\n[security] # [d]\nallow_udapl = 1;\n",
		"[peers]\n# in C:\\\ntimeout = 1.5min ; \\\n[security]\nallow_udapl = yes\n",
		"[security]\n[peers]\ntimeout = 90000 msec\n[security]\nallow_udapl = yes\n",
	};

	for (size_t i = 0; i < COUNT(saved); i++)
		assert_same(parse(saved[i]), parse(clean));
}

static void an_invisible_character_within_a_path_is_kept(void **state)
{
	struct settings *settings = parse("[daemon]\nsocket =\xc2\xa0/x\xc2\xa0y\xc2\xa0\n");

	assert_string_equal(settings->daemon.socket, "/x\xc2\xa0y");
	free(settings);
}

static void units_are_exact(void **state)
{
	struct settings *settings = parse("[ud]\nwindow = 1.5K\nanswer_delay = 0\n"
					  "retry_min = .0025s\n[qp]\npkey = 0X80fF\n");

	assert_int_equal(settings->ud.window, 1536);
	assert_int_equal(settings->ud.answer_delay, 0);
	assert_int_equal(settings->ud.retry_min, 2500);
	assert_int_equal(settings->qp.defaults.pkey, 0x80ff);
	free(settings);
}

static void mistakes_are_named(void **state)
{
	static const char *const cases[][2] = {
		{ "\r\n[qp]\r\n\r\nsl = 16",
		  "text:4: qp.sl cannot be '16'; it must be a whole number from 0 to 15" },
		{ "[qp]\nrd_in = 010", "010 has a leading zero" },
		{ "[qp]\nrd_in = 12abc", "cannot be '12abc'" },
		{ "[qp]\nrd_in = -1", "cannot be '-1'" },
		{ "[qp]\nrd_in = 4294967297", "cannot be '4294967297'" },
		{ "[qp]\nrd_in =", "cannot be ''" },
		{ "[qp]\nmtu = 1500", "one of 256, 512, 1024, 2048, 4096" },
		{ "[qp]\ndrive = \033[2J", "cannot be '?[2J'" },
		{ "[network]\ntransport = \uff55\uff44", "(? marks a byte that is not ASCII)" },
		{ "[peers]\ntimeout = 10", "from 100ms to 1d, with a unit" },
		{ "[peers]\ntimeout = 1,5s", "cannot be '1,5s'" },
		{ "[peers]\ntimeout = 1.0000001s", "cannot be" },
		{ "[peers]\ntimeout = 999999999999999d", "cannot be" },
		{ "[ud]\nwindow = 32KB", "KiB, MiB or GiB" },
		{ "[ud]\nretry_max = 100ms", "retry_initial = 200ms (the default) must not exceed "
					     "ud.retry_max = 100ms (text:2)" },
		{ "[security]\nallow_udapl = never", "one of yes, no" },
		{ "[security]\nallow =", "cannot be ''" },
		{ "[security]\nallow = ,", "cannot be ','" },
		{ "[security]\nallow = 10.0.0.1/8", "no host bits" },
		{ "[security]\nallow = 10.0.0.0/33", "cannot be" },
		{ "[security]\nallow = 10.0.0.0/8; 10.1.0.0/16", "commas in a list" },
		{ "[security]\nallow = all\nallow = ::1", "text:3: security.allow was set to" },
		{ "[security]\nallow = ::1\nallow = all", "text:3: security.allow cannot be" },
		{ "[security]\nkey_file = /a#b", "quotes around the value" },
		{ "[security]\nkey_file = ~/key", "a plain path" },
		{ "[security]\nkey_file = \"/a", "quotes must enclose" },
		{ "[security]\nkey_file = \"/a\" b", "quotes must enclose" },
		{ "[security]\nkey_file = /a\\\n", "backslash" },
		{ "[security]\nadmin_group = no-such-group", "existing group" },
		{ "[security]\nreserve = a:no-such-user", "existing user" },
		{ "[security]\nreserve = a*b:0", "SERVICE:USER" },
		{ "[network]\nlisten = 192.0.2.1:7620", "without a port" },
		{ "[network]\ndevice = mlx5_0, mlx5/1", "devices' names" },
		{ "[network]\nport = 07711",
		  "07711 has a leading zero, which could mean octal; for decimal, write 7711" },
		{ "[qp]\nmtu = 01024", "write 1024" },
		{ "[network]\nlisten = 192.000.002.010", "write 192.0.2.10" },
		{ "[qp subnet 192.0.02.0/024]", "write 192.0.2.0/24" },
		{ "[qp service 'x']", "without quotes" },
		{ "[qp service a*b]", "service NAME" },
		{ "[qp service x]\ndrive = client", "cannot be set for a service" },
		{ "[qp service a*]\nmax_rd_out = 1\n[qp service ab]\nmin_rd_out = 2",
		  "(inherited) in [qp service ab]" },
		{ "[qp]\nsl = 1\n[ud]\n[qp]\nSL = 2", "text:5: qp.sl is also set on line 2" },
		{ "[qp]\nrd-in = 1", "unknown key 'rd-in' in [qp]; did you mean rd_in in [qp]?" },
		{ "[peers]\ntimout = 1s", "did you mean timeout in [peers]?" },
		{ "[daemon]\nport = 1", "did you mean port in [network]?" },
		{ "[peers]\nzzz = 1", "the keys are timeout, redial, forget" },
		{ "port = 1", "text:1: 'port' stands before any [SECTION]" },
		{ "[netwrok]", "did you mean [network]?" },
		{ "[]", "unknown section []" },
		{ "[ud device rxe0]", "unknown section" },
		{ "[qp rxe0]", "must be 'device NAME', 'service NAME'" },
		{ "[qp] sl = 1", "alone on the line" },
		{ "[qp]\nsl: 1", "text:2: expected KEY = VALUE" },
	};

	for (size_t i = 0; i < COUNT(cases); i++)
		assert_refused(settings_parse(cases[i][0], strlen(cases[i][0]), &error),
			       cases[i][1]);
	assert_refused(settings_parse("\xff\xfe[\0q\0", 6, &error), "UTF-16");
}

static void limits_are_enforced_but_spare_comments(void **state)
{
	static char text[INI_SIZE_MAX + 1];
	char *end = stpcpy(text, "[security]\n");

	for (int i = 0; i < SUBNET_LIST_MAX; i++)
		end += sprintf(end, "allow = 10.0.0.%d\n", i);
	free(parse(text));
	sprintf(end, "allow = ::1");
	assert_refused(settings_parse(text, strlen(text), &error), "up to 256");

	memset(text, '#', sizeof(text));
	assert_same(settings_parse(text, INI_SIZE_MAX, &error), parse(""));
	assert_refused(settings_parse(text, sizeof(text), &error), "larger than");
	memset(text, '=', sizeof(text));
	text[0] = 'a';
	assert_refused(settings_parse(text, 2000, &error), "text:1: longer than 1000 bytes");
}

static const char with_overrides[] = "[qp subnet 10.1.128.0/17]\nsl = 3\n"
				     "[qp subnet 10.0.0.0/8]\nsl = 2\nrd_in = 0\n"
				     "[qp subnet ::/0]\nsl = 6\n"
				     "[QP Device Rxe0]\nsl = 1\nrd_in = 4\ndrive = client\n"
				     "[qp]\nrd_out = 9\n";

static void a_reserved_name_covers_its_long_forms_unless_they_are_reserved_too(void **state)
{
	struct settings *settings =
		parse("[security]\nreserve = db:1001, db*:1002, db@10.*:1003\n");

	assert_true(settings_allow_service(settings, "db@192.0.2.9", 1001));
	assert_false(settings_allow_service(settings, "db@192.0.2.9", 1002));
	assert_true(settings_allow_service(settings, "db@10.0.0.7", 1003));
	assert_false(settings_allow_service(settings, "db@10.0.0.7", 1001));
	free(settings);
}

static void a_service_section_beats_the_others_and_a_name_beats_a_pattern(void **state)
{
	static const struct {
		const char *service;
		int sl;
	} cases[] = { { "db", 1 },   { "db@192.0.2.9", 1 }, { "db2", 2 },	 { "db@home", 2 },
		      { "disk", 3 }, { "bulk", 4 },	    { "db@10.0.0.7", 5 } };
	struct settings *settings =
		parse("[qp service db]\nsl = 1\n[qp service db*]\nsl = 2\n"
		      "[qp service db@10.*]\nsl = 5\n"
		      "[qp service d*]\nsl = 3\n[qp subnet 10.0.0.1]\nsl = 4\n");
	const struct address peer = ip("10.0.0.1");
	struct qp_settings qp;

	for (size_t i = 0; i < COUNT(cases); i++) {
		settings_qp(settings, (struct qp_scope){ NULL, &peer, cases[i].service }, &qp);
		assert_int_equal(qp.defaults.sl, cases[i].sl);
	}
	free(settings);
}

static void a_second_option_replaces_the_devices_as_it_did_the_device(void **state)
{
	static const char *const options[] = { "network.device=a", "network.device=b,c" };
	struct settings *settings = settings_load(
		&(struct settings_sources){ .options = options, .option_count = 2 }, &error);

	assert_int_equal(settings->network.device.count, 2);
	assert_string_equal(settings->network.device.items[0], "b");
	free(settings);
}

static void the_narrowest_override_wins_key_by_key(void **state)
{
	static const struct {
		const char *device, *peer;
		int sl, rd_in;
		enum qplink_drive drive;
	} cases[] = {
		{ "rxe0", "192.0.2.1", 0, 16, QPLINK_DRIVE_AUTO },
		{ "Rxe0", "192.0.2.1", 1, 4, QPLINK_DRIVE_CLIENT },
		{ "Rxe0", "10.1.127.255", 2, 0, QPLINK_DRIVE_CLIENT },
		{ NULL, "10.1.128.0", 3, 0, QPLINK_DRIVE_AUTO },
		{ NULL, "2001:db8::1", 6, 16, QPLINK_DRIVE_AUTO },
	};
	const struct address lid = { .kind = ADDRESS_LID, .lid = 1 };
	struct settings *settings = parse(with_overrides);
	struct qp_settings qp;

	for (size_t i = 0; i < COUNT(cases); i++) {
		const struct address peer = ip(cases[i].peer);

		settings_qp(settings, (struct qp_scope){ cases[i].device, &peer }, &qp);
		assert_int_equal(qp.defaults.sl, cases[i].sl);
		assert_int_equal(qp.defaults.rd_in, cases[i].rd_in);
		assert_int_equal(qp.defaults.rd_out, 9);
		assert_int_equal(qp.drive, cases[i].drive);
	}
	settings_qp(settings, (struct qp_scope){ NULL, &lid }, &qp);
	assert_int_equal(qp.defaults.sl, 0);
	free(settings);
}

static void no_section_may_need_more_depth_than_it_allows(void **state)
{
	static const char *const cases[][2] = {
		{ "[qp]\nmin_rd_out = 5\nmax_rd_out = 4", "min_rd_out = 5 (text:2) must not" },
		{ "[qp device rxe0]\nmin_rd_out = 5\nmax_rd_out = 4",
		  "min_rd_out = 5 must not exceed max_rd_out = 4 in [qp device rxe0]" },
		{ "[qp device rxe0]\nmax_rd_out = 4\n[qp]\nmin_rd_out = 5",
		  "min_rd_out = 5 (inherited) must not exceed max_rd_out = 4 in [qp device" },
		{ "[qp subnet 10.1.0.0/16]\nmin_rd_out = 5\n[qp subnet 10.0.0.0/8]\nmax_rd_out = 4",
		  "max_rd_out = 4 (inherited) in [qp subnet 10.1.0.0/16]" },
	};

	for (size_t i = 0; i < COUNT(cases); i++)
		assert_refused(settings_parse(cases[i][0], strlen(cases[i][0]), &error),
			       cases[i][1]);
	free(parse("[qp]\nmax_rd_out = 2\n[qp device rxe0]\nmin_rd_out = 4\nmax_rd_out = 4"));
	free(parse("[qp subnet 10.0.0.0/8]\nmin_rd_out = 5\n"
		   "[qp subnet 10.0.0.0/16]\nmin_rd_out = 0\nmax_rd_out = 4\n"
		   "[qp subnet 192.0.2.0/24]\nmax_rd_out = 4\n"
		   "[qp device rxe0]\nmax_rd_out = 4"));
}

static void printed_settings_load_again(void **state)
{
	static const char *const texts[] = {
		"",
		with_overrides,
		("[daemon]\nsocket = \"/it's #1; x\"\n[network]\nlisten = 2001:db8::1\n"
		 "device = rxe0\n[peers]\ntimeout = 1.000001s\n[qp]\npkey = 0x8001\n[security]\n"
		 "allow = 10.0.0.0/8, ::1 0.0.0.0/0\nadmin_group = root\nreserve = \"a#*:root\"\n"
		 "reserve = b:c:7\n"),
	};

	for (size_t i = 0; i < COUNT(texts); i++) {
		struct settings *settings = parse(texts[i]);
		char *printed;
		size_t size;
		FILE *out = open_memstream(&printed, &size);

		settings_print(settings, out);
		fclose(out);
		assert_same(parse(printed), settings);
		free(printed);
	}
}

static void allow_admits_its_subnets_alone(void **state)
{
	struct settings *open = parse("");
	struct settings *closed = parse("[security]\nallow = 192.0.2.0/25\nallow = ::/0\n");
	const struct address inside = ip("192.0.2.127");
	const struct address outside = ip("192.0.2.128");
	const struct address lid = { .kind = ADDRESS_LID };

	assert_true(settings_allow_peer(open, &outside));
	assert_true(settings_allow_peer(open, &lid));
	assert_true(settings_allow_peer(closed, &inside));
	assert_false(settings_allow_peer(closed, &outside));
	assert_false(settings_allow_peer(closed, &lid));
	free(open);
	free(closed);
}

static void the_closest_reservation_decides(void **state)
{
	struct settings *settings = parse("[security]\nreserve = db:3, db*:1, db*:2, d*:root\n");

	assert_true(settings_allow_service(settings, "web", 9));
	assert_true(settings_allow_service(settings, "dns", 0));
	assert_false(settings_allow_service(settings, "dns", 1));
	assert_true(settings_allow_service(settings, "db1", 1));
	assert_true(settings_allow_service(settings, "db1", 2));
	assert_false(settings_allow_service(settings, "db1", 0));
	assert_true(settings_allow_service(settings, "db", 3));
	assert_false(settings_allow_service(settings, "db", 1));
	free(settings);
}

static void a_reload_keeps_what_needs_a_restart(void **state)
{
	struct settings *running = parse("");
	struct settings *fresh = parse("[network]\nport = 1\nlisten = ::1\n[qp]\nsl = 2\n");

	assert_int_equal(settings_keep_fixed(fresh, running), 2);
	assert_same(fresh, parse("[qp]\nsl = 2\n"));
	free(running);
}

static int enter_scratch(void **state)
{
	static char folder[] = "/tmp/qplink-settings-XXXXXX";

	*state = folder;
	unsetenv("QPLINK_SOCKET");
	unsetenv("CREDENTIALS_DIRECTORY");
	return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	return remove(path);
}

static int remove_scratch(void **state)
{
	return nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

static void later_sources_beat_earlier_ones(void **state)
{
	static const char *const options[] = { "qp.sl=1", "qp.sl = 4",
					       "qp subnet 10.0.0.0/8.sl=5" };
	const struct settings_sources sources = { "main.conf", false, options, COUNT(options) };

	assert_int_equal(mkdir("main.conf.d", 0700), 0);
	write_file("main.conf", "[qp]\nsl=1\nrd_in=1\nrd_out=1\n[security]\nallow=::1,::2\n");
	write_file("main.conf.d/20.conf", "[qp]\nsl=3\nrd_in=3\n[security]\nallow=::3\n");
	write_file("main.conf.d/10.conf", "[qp]\nrd_in=2\n[qp subnet 10.0.0.0/8]\nmtu=256\n");
	write_file("main.conf.d/30.conf.dpkg-old", "rubbish");
	write_file("main.conf.d/.#20.conf", "rubbish");
	assert_same(settings_load(&sources, &error),
		    parse("[qp]\nsl=4\nrd_in=3\nrd_out=1\n[security]\nallow=::3\n"
			  "[qp subnet 10.0.0.0/8]\nsl=5\nmtu=256\n"));

	write_file("main.conf.d/30.conf", "\nsl=1\n");
	assert_refused(settings_load(&sources, &error), "main.conf.d/30.conf:2: 'sl' stands");
}

static void only_the_default_file_may_be_missing(void **state)
{
	static const char *const option = "sl=1";
	struct settings_sources sources = { .file = "absent.conf", .file_optional = true };

	assert_same(settings_load(&sources, &error), parse(""));
	sources.file_optional = false;
	assert_refused(settings_load(&sources, &error), "absent.conf: cannot open: No such file");
	sources.file = ".";
	assert_refused(settings_load(&sources, &error), "Is a directory");
	sources = (struct settings_sources){ .options = &option, .option_count = 1 };
	assert_refused(settings_load(&sources, &error), "-o: expected SECTION.KEY=VALUE");
}

static void the_environment_replaces_defaults_only(void **state)
{
	static const char explicit[] = "[daemon]\nsocket=/b\n[security]\nkey_file=none\n";
	struct settings *from_environment;
	struct settings *from_file;

	setenv("CREDENTIALS_DIRECTORY", ".", 1);
	from_environment = parse("");
	assert_string_equal(from_environment->security.key_file, "");
	free(from_environment);

	write_file("qplink.key", "");
	setenv("QPLINK_SOCKET", "/a", 1);
	from_environment = parse("");
	from_file = parse(explicit);
	unsetenv("QPLINK_SOCKET");
	unsetenv("CREDENTIALS_DIRECTORY");
	assert_same(from_environment,
		    parse("[daemon]\nsocket=/a\n[security]\nkey_file=./qplink.key\n"));
	assert_same(from_file, parse(explicit));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_complete_and_valid),
		cmocka_unit_test(every_qp_range_ends_at_a_valid_wish),
		cmocka_unit_test(files_as_people_save_them_load_like_clean_ones),
		cmocka_unit_test(an_invisible_character_within_a_path_is_kept),
		cmocka_unit_test(units_are_exact),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(limits_are_enforced_but_spare_comments),
		cmocka_unit_test(
			a_reserved_name_covers_its_long_forms_unless_they_are_reserved_too),
		cmocka_unit_test(a_service_section_beats_the_others_and_a_name_beats_a_pattern),
		cmocka_unit_test(a_second_option_replaces_the_devices_as_it_did_the_device),
		cmocka_unit_test(the_narrowest_override_wins_key_by_key),
		cmocka_unit_test(no_section_may_need_more_depth_than_it_allows),
		cmocka_unit_test(printed_settings_load_again),
		cmocka_unit_test(allow_admits_its_subnets_alone),
		cmocka_unit_test(the_closest_reservation_decides),
		cmocka_unit_test(a_reload_keeps_what_needs_a_restart),
		cmocka_unit_test(later_sources_beat_earlier_ones),
		cmocka_unit_test(only_the_default_file_may_be_missing),
		cmocka_unit_test(the_environment_replaces_defaults_only),
	};

	return cmocka_run_group_tests(tests, enter_scratch, remove_scratch);
}
