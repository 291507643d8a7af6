# SPDX-License-Identifier: BSD-2-Clause
# What the daemon and the library share.
noinst_LTLIBRARIES += lib/common/libcommon.la
lib_common_libcommon_la_SOURCES = \
	lib/common/gate.c lib/common/gate.h \
	lib/common/qp_attr.c lib/common/qp_attr.h \
	lib/common/workers.c lib/common/workers.h
