# SPDX-License-Identifier: BSD-2-Clause
include_HEADERS += include/qplink.h
pkginclude_HEADERS += include/qplink/types.h

lib_LTLIBRARIES += lib/libqplink.la
lib_libqplink_la_SOURCES = \
	lib/conn.c \
	lib/conn.h \
	lib/context.c \
	lib/context.h \
	lib/device.c \
	lib/device.h \
	lib/error.c \
	lib/error.h \
	lib/event.c \
	lib/handle.c \
	lib/handle.h \
	lib/handshake.c \
	lib/host.c \
	lib/host.h \
	lib/info.c \
	lib/link.c \
	lib/link.h \
	lib/listener.c \
	lib/loop.c \
	lib/loop.h \
	lib/move.c \
	lib/qp.c \
	lib/query.c \
	lib/resolve.c \
	lib/resolve.h \
	lib/session.c \
	lib/session.h
lib_libqplink_la_LIBADD = lib/common/libcommon.la proto/libproto.la $(IBVERBS_LIBS)
# nodelete, because another thread may be in the library's fork handlers during a dlclose().
lib_libqplink_la_LDFLAGS = $(AM_LDFLAGS) -version-info 1:0:0 -Wl,-z,nodelete -Wl,--gc-sections \
	-Wl,--version-script=$(srcdir)/lib/qplink.map
EXTRA_lib_libqplink_la_DEPENDENCIES = lib/qplink.map
EXTRA_DIST += lib/qplink.map lib/qplink.pc.in

pkgconfig_DATA += lib/qplink.pc
CLEANFILES += lib/qplink.pc
lib/qplink.pc: lib/qplink.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && $(SED) -e 's|@prefix[@]|$(prefix)|' \
		-e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
		-e 's|@version[@]|$(VERSION)|' $(srcdir)/lib/qplink.pc.in >$@

# The installed archive is one object in which only qplink_* is global, so that the library's
# inner names cannot clash with a program's.
OBJCOPY ?= objcopy
install-exec-hook: hide-archive-symbols
.PHONY: hide-archive-symbols
hide-archive-symbols:
	archive='$(DESTDIR)$(libdir)/libqplink.a'; test ! -f "$$archive" || { \
		$(CC) -r -nostdlib -Wl,--whole-archive "$$archive" -o "$$archive.o" && \
		$(OBJCOPY) --wildcard --keep-global-symbol='qplink_*' "$$archive.o" && \
		rm "$$archive" && $(AR) rcs "$$archive" "$$archive.o" && \
		chmod 644 "$$archive" && rm "$$archive.o"; }
