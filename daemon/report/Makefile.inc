# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += daemon/libreport.la
daemon_libreport_la_SOURCES = \
	daemon/report/actions.c daemon/report/actions.h \
	daemon/report/detail.c daemon/report/detail.h \
	daemon/report/selection.c daemon/report/selection.h \
	daemon/report/series.c daemon/report/series.h \
	daemon/report/describe.c \
	daemon/report/describe.h \
	daemon/report/doctor/checkup.c daemon/report/doctor/checkup.h \
	daemon/report/doctor/path_rows.c \
	daemon/report/listing.c daemon/report/listing.h \
	daemon/report/doctor/doctor.c \
	daemon/report/doctor/doctor.h \
	daemon/report/doctor/doctor_host.c \
	daemon/report/doctor/doctor_host.h \
	daemon/report/doctor/finding.c \
	daemon/report/doctor/finding.h \
	daemon/report/doctor/probe.c \
	daemon/report/doctor/probe.h \
	daemon/report/failures.c \
	daemon/report/failures.h \
	daemon/report/figures.c \
	daemon/report/figures.h \
	daemon/report/metrics.c \
	daemon/report/metrics.h \
	daemon/report/query.c \
	daemon/report/query.h \
	daemon/report/report.c \
	daemon/report/report.h \
	daemon/report/row.c \
	daemon/report/row.h \
	daemon/report/visibility.c \
	daemon/report/visibility.h \
	daemon/report/watch.c \
	daemon/report/watch.h
DAEMON_REPORT_LIBS = daemon/libreport.la $(DAEMON_CONN_LIBS)

check_PROGRAMS += test/unit/report_test
TESTS += test/unit/report_test
test_unit_report_test_SOURCES = test/unit/report_test.c test/unit/daemon_stage.c test/unit/daemon_stage.h
test_unit_report_test_LDADD = $(DAEMON_REPORT_LIBS) $(CMOCKA_LIBS)
