# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += daemon/libsecurity.la
daemon_libsecurity_la_SOURCES = \
	daemon/security/keyring.c \
	daemon/security/keyring.h \
	daemon/security/quota.c \
	daemon/security/quota.h \
	daemon/security/rate.h \
	daemon/security/security.c \
	daemon/security/security.h \
	daemon/security/tags.c \
	daemon/security/tags.h \
	daemon/security/tls.c \
	daemon/security/tls.h
daemon_libsecurity_la_LIBADD = $(EVENT_LIBS) $(OPENSSL_LIBS)
DAEMON_SECURITY_LIBS = daemon/libsecurity.la $(DAEMON_CONFIG_LIBS)

check_PROGRAMS += test/unit/security_test
TESTS += test/unit/security_test
test_unit_security_test_LDADD = $(DAEMON_SECURITY_LIBS) $(CMOCKA_LIBS)

TESTS += test/unit/keygen.sh
EXTRA_DIST += test/unit/keygen.sh
