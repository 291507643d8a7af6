# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += daemon/libclient.la
daemon_libclient_la_SOURCES = \
	daemon/client/client.c \
	daemon/client/client.h \
	daemon/client/loan.c \
	daemon/client/loan.h \
	daemon/client/unix_socket.c \
	daemon/client/unix_socket.h
DAEMON_CLIENT_LIBS = daemon/libclient.la daemon/libsecurity.la $(DAEMON_RDMA_LIBS)

check_PROGRAMS += test/unit/client_test
TESTS += test/unit/client_test
test_unit_client_test_SOURCES = test/unit/client_test.c test/unit/daemon_stage.c test/unit/daemon_stage.h
test_unit_client_test_LDADD = $(DAEMON_CLIENT_LIBS) $(CMOCKA_LIBS)
