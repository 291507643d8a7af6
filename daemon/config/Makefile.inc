# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += daemon/libconfig.la
daemon_libconfig_la_SOURCES = \
	daemon/config/builder.c daemon/config/builder.h \
	daemon/config/ini.c daemon/config/ini.h \
	daemon/config/load.c \
	daemon/config/lookup.c \
	daemon/config/names.c \
	daemon/config/numbers.c \
	daemon/config/print.c \
	daemon/config/settings.c daemon/config/settings.h \
	daemon/config/subnet.c daemon/config/subnet.h \
	daemon/config/table.c daemon/config/table.h \
	daemon/config/value.c daemon/config/value.h
daemon_libconfig_la_LIBADD = $(INIPARSER_LIBS)
DAEMON_CONFIG_LIBS = daemon/libconfig.la $(DAEMON_BASE_LIBS)

check_PROGRAMS += test/unit/settings_test
TESTS += test/unit/settings_test
test_unit_settings_test_LDADD = $(DAEMON_CONFIG_LIBS) $(CMOCKA_LIBS)
