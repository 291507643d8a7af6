# SPDX-License-Identifier: BSD-2-Clause
# The tests that hold this tree to what released versions wrote and accepted.

check_PROGRAMS += test/unit/frozen/abi_test test/unit/frozen/formats_test
TESTS += test/unit/frozen/abi_test test/unit/frozen/formats_test test/unit/frozen/test_settings.py
test_unit_frozen_abi_test_LDADD = $(CMOCKA_LIBS)
test_unit_frozen_formats_test_SOURCES = test/unit/frozen/formats_test.c \
	test/unit/frozen/examples.h
test_unit_frozen_formats_test_LDADD = $(DAEMON_SECURITY_LIBS) proto/libproto.la $(CMOCKA_LIBS)
EXTRA_DIST += test/unit/frozen/.gitattributes test/unit/frozen/1.0.0 \
	test/unit/frozen/test_settings.py test/compat/releases.txt \
	test/compat/growing.abignore test/compat/test_releases.py
