# SPDX-License-Identifier: BSD-2-Clause
include_HEADERS += lib/include/qplink.h
pkginclude_HEADERS += proto/include/qplink/types.h

lib_LTLIBRARIES += lib/libqplink.la
lib_libqplink_la_SOURCES = \
	lib/base/context.c \
	lib/base/context.h \
	lib/base/error.c \
	lib/base/error.h \
	lib/base/event.c \
	lib/base/handle.c \
	lib/base/handle.h \
	lib/base/loop.c \
	lib/base/loop.h \
	lib/base/work.c \
	lib/base/work.h \
	lib/conn/actions.c \
	lib/conn/conn.c \
	lib/conn/conn.h \
	lib/conn/conn_qp.c \
	lib/conn/control.c \
	lib/conn/control.h \
	lib/conn/device_events.c \
	lib/conn/device_events.h \
	lib/conn/ending.c \
	lib/conn/handshake.c \
	lib/conn/host.c \
	lib/conn/host.h \
	lib/conn/info.c \
	lib/conn/group.c \
	lib/conn/group.h \
	lib/conn/index.c \
	lib/conn/index.h \
	lib/conn/listener.c \
	lib/conn/listener.h \
	lib/conn/loan.c \
	lib/conn/loan.h \
	lib/conn/mesh.c \
	lib/conn/messages.c \
	lib/conn/messages.h \
	lib/conn/pool.c \
	lib/conn/pool.h \
	lib/conn/query.c \
	lib/conn/resolve.c \
	lib/conn/resolve.h \
	lib/conn/state.c \
	lib/conn/state.h \
	lib/conn/waiting.c \
	lib/conn/waiting.h \
	lib/ipc/daemon_socket.c \
	lib/ipc/daemon_socket.h \
	lib/ipc/session.c \
	lib/ipc/session.h \
	lib/verbs/device.c \
	lib/verbs/device.h \
	lib/verbs/qp.c \
	lib/verbs/qp.h \
	lib/verbs/qp_creation.c \
	lib/verbs/qp_creation.h \
	lib/context.c
lib_libqplink_la_LIBADD = lib/common/libcommon.la proto/libformats.la $(IBVERBS_LIBS)
# nodelete, because another thread may be in the library's fork handlers during a dlclose().
lib_libqplink_la_LDFLAGS = $(AM_LDFLAGS) -version-info 2:0:1 -Wl,-z,nodelete -Wl,--gc-sections \
	-Wl,--version-script=$(srcdir)/lib/qplink.map
EXTRA_lib_libqplink_la_DEPENDENCIES = lib/qplink.map
EXTRA_DIST += lib/qplink.map lib/qplink.pc.in test/unit/symbol_versions.sh
TESTS += test/unit/symbol_versions.sh
AM_TESTS_ENVIRONMENT = export COMPILE='$(CC) $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS)';

pkgconfig_DATA += lib/qplink.pc
CLEANFILES += lib/qplink.pc
lib/qplink.pc: lib/qplink.pc.in Makefile
	$(AM_V_GEN)$(MKDIR_P) lib && $(SED) -e 's|@prefix[@]|$(prefix)|' \
		-e 's|@libdir[@]|$(libdir)|' -e 's|@includedir[@]|$(includedir)|' \
		-e 's|@version[@]|$(VERSION)|' $(srcdir)/lib/qplink.pc.in >$@

# The installed archive is one object in which only qplink_* is global, so that the library's
# inner names cannot clash with a program's. Names cannot be hidden in the compiler's form for
# link-time optimisation, so only the machine code is kept.
OBJCOPY ?= objcopy
install-exec-hook: hide-archive-symbols
.PHONY: hide-archive-symbols
hide-archive-symbols:
	archive='$(DESTDIR)$(libdir)/libqplink.a'; test ! -f "$$archive" || { \
		$(CC) -r -nostdlib -fno-lto -Wl,--whole-archive "$$archive" -o "$$archive.o" && \
		$(OBJCOPY) --wildcard --keep-global-symbol='qplink_*' -R '.gnu.lto_*' \
			-R '.gnu.debuglto_*' "$$archive.o" && \
		{ $(NM) "$$archive.o" | grep -q ' T qplink_open$$' || \
		  ! echo 'with -flto, add -ffat-lto-objects or --disable-static' >&2; } && \
		rm "$$archive" && $(AR) rcs "$$archive" "$$archive.o" && \
		chmod 644 "$$archive" && rm "$$archive.o"; }

check_PROGRAMS += test/unit/library/context_test test/unit/library/handshake_test
TESTS += test/unit/library/context_test test/unit/library/handshake_test
LIBRARY_STAGE = test/unit/library/fake_verbs.c test/unit/library/stage.c test/unit/library/stage.h
test_unit_library_context_test_SOURCES = test/unit/library/context_test.c $(LIBRARY_STAGE)
test_unit_library_context_test_LDADD = lib/libqplink.la proto/libproto.la $(CMOCKA_LIBS)
test_unit_library_handshake_test_SOURCES = test/unit/library/handshake_test.c $(LIBRARY_STAGE)
test_unit_library_handshake_test_LDADD = lib/libqplink.la proto/libproto.la $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/library/ending_test
TESTS += test/unit/library/ending_test
test_unit_library_ending_test_SOURCES = test/unit/library/ending_test.c $(LIBRARY_STAGE)
test_unit_library_ending_test_LDADD = lib/libqplink.la proto/libproto.la $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/library/state_test
TESTS += test/unit/library/state_test
test_unit_library_state_test_SOURCES = test/unit/library/state_test.c lib/conn/state.c
# With flags of its own, its copy of state.c does not clash with the library's.
test_unit_library_state_test_CFLAGS = $(AM_CFLAGS)
test_unit_library_state_test_LDADD = $(CMOCKA_LIBS)
