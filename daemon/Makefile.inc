# SPDX-License-Identifier: BSD-2-Clause
sbin_PROGRAMS += daemon/qplinkd
daemon_qplinkd_SOURCES = daemon/daemon.c daemon/daemon.h daemon/main.c
daemon_qplinkd_LDADD = $(DAEMON_REPORT_LIBS)

TESTS += test/unit/test_qplinkd.py
EXTRA_DIST += test/unit/test_qplinkd.py
