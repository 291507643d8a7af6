# SPDX-License-Identifier: BSD-2-Clause
# What the daemon and the library share.
noinst_LTLIBRARIES += lib/common/libcommon.la
lib_common_libcommon_la_SOURCES = \
	lib/common/clock.c lib/common/clock.h \
	lib/common/device_name.c lib/common/device_name.h \
	lib/common/gate.c lib/common/gate.h \
	lib/common/qp_attr.c lib/common/qp_attr.h \
	lib/common/workers.c lib/common/workers.h

check_PROGRAMS += test/unit/workers_test
TESTS += test/unit/workers_test
test_unit_workers_test_LDADD = lib/common/libcommon.la proto/libformats.la $(CMOCKA_LIBS)
