# SPDX-License-Identifier: BSD-2-Clause
sbin_PROGRAMS += daemon/qplinkd
daemon_qplinkd_LDADD = daemon/libsecurity.la $(DAEMON_RDMA_LIBS)
daemon_qplinkd_SOURCES = \
	daemon/base/acceptor.c \
	daemon/base/acceptor.h \
	daemon/conn/attempt.c \
	daemon/client/client.c \
	daemon/client/client.h \
	daemon/command.c \
	daemon/daemon.c \
	daemon/daemon.h \
	daemon/conn/endpoint.c \
	daemon/conn/endpoint.h \
	daemon/conn/explain.c \
	daemon/conn/explain.h \
	daemon/conn/fair_queue.c \
	daemon/conn/fair_queue.h \
	daemon/main.c \
	daemon/conn/recovery.c \
	daemon/conn/recovery.h \
	daemon/report/describe.c \
	daemon/report/describe.h \
	daemon/report/doctor/doctor.c \
	daemon/report/doctor/doctor.h \
	daemon/report/doctor/doctor_host.c \
	daemon/report/doctor/doctor_host.h \
	daemon/report/failures.c \
	daemon/report/failures.h \
	daemon/report/figures.c \
	daemon/report/figures.h \
	daemon/report/doctor/finding.c \
	daemon/report/doctor/finding.h \
	daemon/report/metrics.c \
	daemon/report/metrics.h \
	daemon/report/doctor/probe.c \
	daemon/report/doctor/probe.h \
	daemon/report/query.c \
	daemon/report/query.h \
	daemon/report/report.c \
	daemon/report/report.h \
	daemon/report/row.c \
	daemon/report/row.h \
	daemon/report/state.h \
	daemon/report/watch.c \
	daemon/report/watch.h \
	daemon/conn/resolve.c \
	daemon/conn/resolve.h \
	daemon/security/security.c \
	daemon/security/security.h \
	daemon/report/visibility.c \
	daemon/report/visibility.h \
	daemon/conn/service.c \
	daemon/conn/service.h \
	daemon/transport/native/channel.c \
	daemon/transport/native/channel.h \
	daemon/transport/native/native.c \
	daemon/transport/native/native.h \
	daemon/transport/udapl/scm.c \
	daemon/transport/udapl/scm.h \
	daemon/transport/udapl/scm_listen.c \
	daemon/transport/native/opening.c \
	daemon/transport/native/opening.h \
	daemon/transport/native/screen.c \
	daemon/transport/native/screen.h \
	daemon/transport/stream.c \
	daemon/transport/stream.h \
	daemon/transport/native/tcp.c \
	daemon/transport/transport.c \
	daemon/transport/transport.h \
	daemon/transport/udapl/ucm.c \
	daemon/transport/native/ud.c \
	daemon/transport/native/ud.h \
	daemon/transport/native/ud_greeting.c \
	daemon/transport/udapl/udapl.c \
	daemon/transport/udapl/udapl.h \
	daemon/client/unix_socket.c \
	daemon/client/unix_socket.h \
	daemon/security/quota.c \
	daemon/security/quota.h

TESTS += test/unit/test_qplinkd.py
EXTRA_DIST += test/unit/test_qplinkd.py

check_PROGRAMS += test/unit/fair_queue_test
TESTS += test/unit/fair_queue_test
test_unit_fair_queue_test_LDADD =  $(CMOCKA_LIBS)
test_unit_fair_queue_test_SOURCES = test/unit/fair_queue_test.c daemon/conn/fair_queue.c

check_PROGRAMS += test/unit/stream_test test/unit/ucm_test
TESTS += test/unit/stream_test test/unit/ucm_test
TRANSPORT_TEST_LIBS = $(DAEMON_CONFIG_LIBS) $(CMOCKA_LIBS)
test_unit_stream_test_SOURCES = test/unit/stream_test.c daemon/transport/stream.c
test_unit_stream_test_LDADD = daemon/libsecurity.la $(TRANSPORT_TEST_LIBS)
test_unit_ucm_test_SOURCES = test/unit/ucm_test.c test/unit/ucm_stage.c test/unit/ucm_stage.h \
	daemon/transport/udapl/ucm.c daemon/transport/udapl/udapl.c
test_unit_ucm_test_LDADD = $(TRANSPORT_TEST_LIBS)
