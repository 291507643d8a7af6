# SPDX-License-Identifier: BSD-2-Clause
AC_PREREQ([2.69])
AC_INIT([qplink], [1.1.0])
AC_CONFIG_SRCDIR([proto/base/wire.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([build-aux/m4])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_LN_S
AC_PROG_SED
LT_INIT
AM_CONDITIONAL([BUILD_SHARED], [test "$enable_shared" = yes])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

# Libraries
PKG_CHECK_MODULES([IBVERBS], [libibverbs])
PKG_CHECK_MODULES([IBUMAD], [libibumad])
PKG_CHECK_MODULES([EVENT], [libevent_core >= 2.1])
PKG_CHECK_MODULES([OPENSSL], [openssl >= 3])
PKG_CHECK_MODULES([SYSTEMD], [libsystemd])
PKG_CHECK_MODULES([NETLINK], [libnl-3.0])
PKG_CHECK_MODULES([JSON], [json-c])
PKG_CHECK_MODULES([SMARTCOLS], [smartcols >= 2.31])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing: install uthash])])
AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxhash.h is missing: install xxHash's development files])])

# Before 4.2.2 iniparser has no pkg-config file.
PKG_CHECK_MODULES([INIPARSER], [iniparser], [], [
	AC_CHECK_LIB([iniparser], [iniparser_load], [INIPARSER_LIBS=-liniparser],
		[AC_MSG_ERROR([libiniparser is missing: install iniparser's development files])])
])
save_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $INIPARSER_CFLAGS"
AC_CHECK_HEADERS([iniparser/iniparser.h iniparser.h], [have_iniparser_h=yes; break])
CPPFLAGS=$save_CPPFLAGS
AS_IF([test "$have_iniparser_h" != yes],
	[AC_MSG_ERROR([iniparser.h is missing: install iniparser's development files])])

# Optional libraries
AC_ARG_WITH([rdmacm], [AS_HELP_STRING([--without-rdmacm], [leave out the cm transport and the preload])])
AS_IF([test "$with_rdmacm" != no], [
	PKG_CHECK_MODULES([RDMACM], [librdmacm >= 1.3], [have_rdmacm=yes],
		[AC_MSG_WARN([librdmacm is missing: there will be no cm transport, and no preload])])
])
AS_IF([test "$have_rdmacm" = yes], [
	PKG_CHECK_VAR([RDMACM_LIBDIR], [librdmacm], [libdir])
	AC_DEFINE_UNQUOTED([REAL_LIBRDMACM], ["$RDMACM_LIBDIR/librdmacm.so.1"],
		[The library to which the preload hands rsockets and multicast.])
])
AM_CONDITIONAL([HAVE_RDMACM], [test "$have_rdmacm" = yes])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes],
	[AC_MSG_WARN([cmocka is missing: "make check" needs it])])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

# Warnings that both gcc and clang know
QPLINK_CFLAGS="-std=gnu11 -pthread -Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 \
-Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wpointer-arith -Wundef \
-Wwrite-strings -Wvla -Wimplicit-fallthrough -Wno-missing-field-initializers"
QPLINK_LDFLAGS="-pthread -Wl,-z,relro,-z,now"

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [QPLINK_CFLAGS="$QPLINK_CFLAGS -Werror"])

AC_ARG_ENABLE([sanitizers],
	[AS_HELP_STRING([--enable-sanitizers=LIST], [build with address,undefined or with thread])],
	[], [enable_sanitizers=no])
AS_IF([test "$enable_sanitizers" = yes], [enable_sanitizers=address,undefined])
AS_IF([test "$enable_sanitizers" != no], [
	QPLINK_CFLAGS="$QPLINK_CFLAGS -fsanitize=$enable_sanitizers -fno-sanitize-recover=all"
	QPLINK_CFLAGS="$QPLINK_CFLAGS -fno-omit-frame-pointer"
	QPLINK_LDFLAGS="$QPLINK_LDFLAGS -fsanitize=$enable_sanitizers"
])

AC_SUBST([QPLINK_CFLAGS])
AC_SUBST([QPLINK_LDFLAGS])

# No source has to include this header: the compiler is given it with -include.
AC_CONFIG_HEADERS([build-aux/config.h])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
