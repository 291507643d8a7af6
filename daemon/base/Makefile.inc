# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += daemon/libbase.la
daemon_libbase_la_SOURCES = \
	daemon/base/acceptor.c daemon/base/acceptor.h \
	daemon/base/identity.c daemon/base/identity.h \
	daemon/base/log.c daemon/base/log.h \
	daemon/base/log_output.c daemon/base/log_output.h \
	daemon/base/loop.c daemon/base/loop.h \
	daemon/base/notify.c daemon/base/notify.h

# Each DAEMON_*_LIBS is one layer with all that lies under it, which is all that its tests may link.
DAEMON_BASE_LIBS = daemon/libbase.la lib/common/libcommon.la proto/libproto.la \
	$(EVENT_LIBS) $(SYSTEMD_LIBS)

check_PROGRAMS += test/unit/log_test
TESTS += test/unit/log_test
test_unit_log_test_LDADD = $(DAEMON_BASE_LIBS) $(CMOCKA_LIBS)
