# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += daemon/libconn.la
daemon_libconn_la_SOURCES = \
	daemon/conn/address_race.c daemon/conn/address_race.h \
	daemon/conn/empty_request.c daemon/conn/empty_request.h \
	daemon/conn/attempt.c \
	daemon/conn/command.c \
	daemon/conn/command.h \
	daemon/conn/endpoint.c \
	daemon/conn/endpoint.h \
	daemon/conn/endpoint_path.c \
	daemon/conn/endpoint_start.c \
	daemon/conn/explain.c \
	daemon/conn/explain.h \
	daemon/conn/fair_queue.c \
	daemon/conn/fair_queue.h \
	daemon/conn/group.c daemon/conn/group.h \
	daemon/conn/manager.c \
	daemon/conn/manager.h \
	daemon/conn/pairing.c daemon/conn/pairing.h \
	daemon/conn/port_change.c \
	daemon/conn/recovery.c \
	daemon/conn/recovery.h \
	daemon/conn/resolve.c \
	daemon/conn/resolve.h \
	daemon/conn/service_name.c daemon/conn/service_name.h \
	daemon/conn/service.c \
	daemon/conn/service.h
DAEMON_CONN_LIBS = daemon/libconn.la daemon/libclient.la $(DAEMON_TRANSPORT_LIBS)

check_PROGRAMS += test/unit/fair_queue_test
TESTS += test/unit/fair_queue_test
test_unit_fair_queue_test_LDADD = $(DAEMON_CONN_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/manager_test
TESTS += test/unit/manager_test
test_unit_manager_test_SOURCES = test/unit/manager_test.c test/unit/daemon_stage.c test/unit/daemon_stage.h
test_unit_manager_test_LDADD = $(DAEMON_CONN_LIBS) $(CMOCKA_LIBS)
