# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += daemon/libtransport.la
daemon_libtransport_la_SOURCES = \
	daemon/transport/cm/cm.h \
	daemon/transport/foreign.c \
	daemon/transport/foreign.h \
	daemon/transport/native/channel.c \
	daemon/transport/native/channel.h \
	daemon/transport/native/filter.c \
	daemon/transport/native/filter.h \
	daemon/transport/native/native.c \
	daemon/transport/native/native.h \
	daemon/transport/native/native_private.h \
	daemon/transport/native/opening.c \
	daemon/transport/native/opening.h \
	daemon/transport/native/tcp.c \
	daemon/transport/native/ud.c \
	daemon/transport/native/ud.h \
	daemon/transport/native/ud_greeting.c \
	daemon/transport/native/ud_paths.c daemon/transport/native/ud_ports.c \
	daemon/transport/stream.c \
	daemon/transport/stream.h \
	daemon/transport/transport.c \
	daemon/transport/transport.h \
	daemon/transport/udapl/scm.c \
	daemon/transport/udapl/scm.h \
	daemon/transport/udapl/scm_listen.c \
	daemon/transport/udapl/ucm.c \
	daemon/transport/udapl/ucm.h \
	daemon/transport/udapl/udapl.c \
	daemon/transport/udapl/udapl.h
if HAVE_RDMACM
daemon_libtransport_la_SOURCES += daemon/transport/cm/cm.c daemon/transport/cm/cm_call.c \
	daemon/transport/cm/cm_private.h
daemon_libtransport_la_LIBADD = $(RDMACM_LIBS)
else
daemon_libtransport_la_LIBADD = daemon/libcm_absent.la
endif

# Every build compiles it, so that it cannot go stale.
noinst_LTLIBRARIES += daemon/libcm_absent.la
daemon_libcm_absent_la_SOURCES = daemon/transport/cm/cm_absent.c

DAEMON_TRANSPORT_LIBS = daemon/libtransport.la daemon/libsecurity.la $(DAEMON_RDMA_LIBS)

check_PROGRAMS += test/unit/stream_test
TESTS += test/unit/stream_test
test_unit_stream_test_LDADD = $(DAEMON_TRANSPORT_LIBS) $(CMOCKA_LIBS)

# This test stands in for the service QP and the devices, so it does not link daemon/rdma.
check_PROGRAMS += test/unit/ucm_test
TESTS += test/unit/ucm_test
test_unit_ucm_test_SOURCES = test/unit/ucm_test.c test/unit/ucm_stage.c test/unit/ucm_stage.h
test_unit_ucm_test_LDADD = daemon/libtransport.la $(DAEMON_SECURITY_LIBS) $(CMOCKA_LIBS)
