# SPDX-License-Identifier: BSD-2-Clause

check_PROGRAMS += test/unit/log_test test/unit/settings_test
TESTS += test/unit/log_test test/unit/settings_test
test_unit_log_test_LDADD = daemon/libconfig.la proto/libproto.la $(CMOCKA_LIBS)
test_unit_settings_test_LDADD = daemon/libconfig.la proto/libproto.la $(CMOCKA_LIBS)
EXTRA_DIST += test/unit/test_qplinkd.py
