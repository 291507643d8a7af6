# SPDX-License-Identifier: BSD-2-Clause

check_PROGRAMS += test/unit/log_test test/unit/settings_test
TESTS += test/unit/log_test test/unit/settings_test
test_unit_log_test_LDADD = daemon/libconfig.la proto/libproto.la $(CMOCKA_LIBS)
test_unit_settings_test_LDADD = daemon/libconfig.la proto/libproto.la $(CMOCKA_LIBS)
EXTRA_DIST += test/unit/test_qplinkd.py

check_PROGRAMS += test/unit/workers_test test/unit/path_test test/unit/verbs_test
TESTS += test/unit/workers_test test/unit/path_test test/unit/verbs_test
RDMA_TEST_LIBS = daemon/librdma.la lib/common/libcommon.la daemon/libconfig.la \
	proto/libproto.la $(CMOCKA_LIBS)
test_unit_workers_test_LDADD = lib/common/libcommon.la proto/libproto.la $(CMOCKA_LIBS)
test_unit_path_test_LDADD = $(RDMA_TEST_LIBS)
test_unit_verbs_test_LDADD = $(RDMA_TEST_LIBS)

check_PROGRAMS += test/unit/library/context_test test/unit/library/handshake_test
TESTS += test/unit/library/context_test test/unit/library/handshake_test
LIBRARY_STAGE = test/unit/library/fake_verbs.c test/unit/library/stage.c test/unit/library/stage.h
test_unit_library_context_test_SOURCES = test/unit/library/context_test.c $(LIBRARY_STAGE)
test_unit_library_context_test_LDADD = lib/libqplink.la proto/libproto.la $(CMOCKA_LIBS)
test_unit_library_handshake_test_SOURCES = test/unit/library/handshake_test.c $(LIBRARY_STAGE)
test_unit_library_handshake_test_LDADD = lib/libqplink.la proto/libproto.la $(CMOCKA_LIBS)

PROTO_TESTS = \
	test/unit/address_test \
	test/unit/contact_test \
	test/unit/datagram_test \
	test/unit/directory_test \
	test/unit/fair_queue_test \
	test/unit/handshake_test \
	test/unit/ipc_test \
	test/unit/native_test \
	test/unit/negotiate_test \
	test/unit/orphan_test \
	test/unit/record_test \
	test/unit/timer_test
check_PROGRAMS += $(PROTO_TESTS)
TESTS += $(PROTO_TESTS)
noinst_HEADERS += test/unit/proto_test.h test/unit/record_holder.h
PROTO_TEST_LIBS = proto/libproto.la $(CMOCKA_LIBS)
test_unit_address_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_contact_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_datagram_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_directory_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_fair_queue_test_SOURCES = test/unit/fair_queue_test.c daemon/conn/fair_queue.c
test_unit_fair_queue_test_LDADD = $(CMOCKA_LIBS)
test_unit_handshake_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_ipc_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_native_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_negotiate_test_LDADD = lib/common/libcommon.la $(PROTO_TEST_LIBS)
test_unit_orphan_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_record_test_SOURCES = test/unit/record_test.c daemon/conn/record.c
test_unit_record_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_timer_test_LDADD = $(PROTO_TEST_LIBS)

check_PROGRAMS += test/unit/udapl_test
TESTS += test/unit/udapl_test
test_unit_udapl_test_SOURCES = test/unit/udapl_test.c test/unit/udapl_captures.h
test_unit_udapl_test_LDADD = $(PROTO_TEST_LIBS)

check_PROGRAMS += test/unit/stream_test test/unit/ucm_test
TESTS += test/unit/stream_test test/unit/ucm_test
TRANSPORT_TEST_LIBS = daemon/libconfig.la $(PROTO_TEST_LIBS) $(EVENT_LIBS)
test_unit_stream_test_SOURCES = test/unit/stream_test.c daemon/transport/stream.c
test_unit_stream_test_LDADD = daemon/libsecurity.la $(TRANSPORT_TEST_LIBS)
test_unit_ucm_test_SOURCES = test/unit/ucm_test.c test/unit/ucm_stage.c test/unit/ucm_stage.h \
	daemon/transport/udapl/ucm.c daemon/transport/udapl/udapl.c
test_unit_ucm_test_LDADD = $(TRANSPORT_TEST_LIBS)
