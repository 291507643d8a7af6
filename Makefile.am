# SPDX-License-Identifier: BSD-2-Clause
# One non-recursive build: each folder's Makefile.inc appends (+=) to the variables below.
#
# configure sets NAME_CFLAGS and NAME_LIBS for IBVERBS, EVENT, OPENSSL, SYSTEMD, NETLINK,
# JSON, SMARTCOLS, INIPARSER, RDMACM and CMOCKA. The CFLAGS of all of them are in AM_CPPFLAGS, so a target
# names only its LIBS. Every file sees _GNU_SOURCE, PACKAGE_VERSION, SYSCONFDIR and PKGLIBDIR.
# librdmacm and cmocka are optional: see the conditionals HAVE_RDMACM and HAVE_CMOCKA.

ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -D_GNU_SOURCE -include $(top_builddir)/build-aux/config.h \
	-DSYSCONFDIR='"$(sysconfdir)"' -DPKGLIBDIR='"$(pkglibdir)"' \
	-I$(top_srcdir) -I$(top_srcdir)/lib/include -I$(top_srcdir)/proto/include \
	$(IBVERBS_CFLAGS) $(IBUMAD_CFLAGS) $(EVENT_CFLAGS) $(OPENSSL_CFLAGS) $(NETLINK_CFLAGS) \
	$(SYSTEMD_CFLAGS) $(JSON_CFLAGS) $(SMARTCOLS_CFLAGS) \
	$(INIPARSER_CFLAGS) $(RDMACM_CFLAGS) $(CMOCKA_CFLAGS)
AM_CFLAGS = $(QPLINK_CFLAGS)
AM_LDFLAGS = $(QPLINK_LDFLAGS)

# Compile each library object once, as PIC: libtool then puts that one in static libraries too.
if BUILD_SHARED
%.lo: AM_LIBTOOLFLAGS = --tag=disable-static
endif

bin_PROGRAMS =
sbin_PROGRAMS =
lib_LTLIBRARIES =
pkglib_LTLIBRARIES =
include_HEADERS =
pkginclude_HEADERS =
pkgconfig_DATA =
dist_doc_DATA =
dist_man_MANS =
noinst_PROGRAMS =
noinst_LTLIBRARIES =
noinst_LIBRARIES =
noinst_HEADERS =
check_PROGRAMS =
check_LTLIBRARIES =
check_LIBRARIES =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = LICENSE README.md run test/tasks test/pyproject.toml test/.clang-tidy \
	.ci/run .clang-format .clang-tidy .flake8 .gitignore

# Definitions that only some targets get, and that clang-tidy needs to read their sources.
LINT_CPPFLAGS =

# What the end-to-end tests need in their hosts, besides all that is installed or is in
# noinst_PROGRAMS: programs, and preloads (link those with $(PRELOAD_FLAGS)). List each one in
# EXTRA_PROGRAMS or EXTRA_LTLIBRARIES too, so that a plain `make` leaves it out.
EXTRA_PROGRAMS =
EXTRA_LTLIBRARIES =
GUEST_FILES =
PRELOAD_FLAGS = $(AM_LDFLAGS) -module -avoid-version -shared -rpath $(pkglibdir)

include proto/Makefile.inc
include lib/common/Makefile.inc
include lib/Makefile.inc
include daemon/base/Makefile.inc
include daemon/config/Makefile.inc
include daemon/rdma/Makefile.inc
include daemon/security/Makefile.inc
include daemon/transport/Makefile.inc
include daemon/client/Makefile.inc
include daemon/conn/Makefile.inc
include daemon/report/Makefile.inc
include daemon/Makefile.inc
include lib/cli/Makefile.inc
include lib/rdmacm/Makefile.inc
include lib/examples/Makefile.inc
include conf/Makefile.inc
include doc/Makefile.inc
include test/unit/frozen/Makefile.inc
include test/sim/Makefile.inc
include test/fuzz/Makefile.inc
include test/harness/Makefile.inc
include test/loopback/Makefile.inc
include test/bench/Makefile.inc

CLEANFILES += $(GUEST_FILES)

# For ./run. The second make starts once the generated sources exist.
.PHONY: built-sources product guest-files check-programs
built-sources: $(BUILT_SOURCES)
product: built-sources
	@$(MAKE) $(AM_MAKEFLAGS) $(sbin_PROGRAMS) $(bin_PROGRAMS)
guest-files: built-sources
	@$(MAKE) $(AM_MAKEFLAGS) all-am $(GUEST_FILES)
check-programs: built-sources
	@$(MAKE) $(AM_MAKEFLAGS) all-am $(check_LIBRARIES) $(check_LTLIBRARIES) $(check_PROGRAMS)
