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
