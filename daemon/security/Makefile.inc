# SPDX-License-Identifier: BSD-2-Clause
# What needs no running daemon, and its tests.

noinst_LTLIBRARIES += daemon/libsecurity.la
daemon_libsecurity_la_LIBADD = $(EVENT_LIBS) $(OPENSSL_LIBS)
daemon_libsecurity_la_SOURCES = \
	daemon/security/keyring.c \
	daemon/security/keyring.h \
	daemon/security/rate.h \
	daemon/security/tags.c \
	daemon/security/tags.h \
	daemon/security/tls.c \
	daemon/security/tls.h

check_PROGRAMS += test/unit/security_test
test_unit_security_test_LDADD = daemon/libsecurity.la proto/libproto.la $(CMOCKA_LIBS)
TESTS += test/unit/security_test test/unit/keygen.sh
EXTRA_DIST += test/unit/keygen.sh
