# SPDX-License-Identifier: BSD-2-Clause
# The preload that runs librdmacm programs over qplink. It does not link librdmacm.

if HAVE_RDMACM
if BUILD_SHARED
pkglib_LTLIBRARIES += lib/rdmacm/libqplink-rdmacm.la
TESTS += test/unit/rdmacm_symbols.sh

# In this folder the preload has librdmacm's name, for LD_LIBRARY_PATH.
replacementdir = $(pkglibdir)/rdmacm
install-exec-local:
	$(MKDIR_P) "$(DESTDIR)$(replacementdir)"
	cd "$(DESTDIR)$(replacementdir)" && rm -f librdmacm.so librdmacm.so.1 && \
		$(LN_S) ../libqplink-rdmacm.so librdmacm.so.1 && $(LN_S) librdmacm.so.1 librdmacm.so
uninstall-hook:
	rm -f "$(DESTDIR)$(replacementdir)/librdmacm.so" "$(DESTDIR)$(replacementdir)/librdmacm.so.1"
endif
endif
lib_rdmacm_libqplink_rdmacm_la_SOURCES = \
	lib/rdmacm/address.c \
	lib/rdmacm/alarm.c \
	lib/rdmacm/channel.c lib/rdmacm/channel.h \
	lib/rdmacm/connect.c \
	lib/rdmacm/endpoint.c \
	lib/rdmacm/event.c \
	lib/rdmacm/exports.c lib/rdmacm/exports.h \
	lib/rdmacm/id.c lib/rdmacm/id.h \
	lib/rdmacm/multicast.c \
	lib/rdmacm/process.c lib/rdmacm/process.h \
	lib/rdmacm/qp.c \
	lib/rdmacm/real.c lib/rdmacm/real.h \
	lib/rdmacm/rsockets.c \
	lib/rdmacm/trailer.c lib/rdmacm/trailer.h \
	lib/rdmacm/translate.c lib/rdmacm/translate.h
lib_rdmacm_libqplink_rdmacm_la_LIBADD = lib/libqplink.la $(IBVERBS_LIBS) -ldl
# Our calls to our own rdma_* must stay ours, whatever else is preloaded. A thread runs in here.
lib_rdmacm_libqplink_rdmacm_la_LDFLAGS = $(PRELOAD_FLAGS) -Wl,-Bsymbolic-functions -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/lib/rdmacm/rdmacm.map
EXTRA_lib_rdmacm_libqplink_rdmacm_la_DEPENDENCIES = lib/rdmacm/rdmacm.map
EXTRA_DIST += lib/rdmacm/rdmacm.map test/unit/rdmacm_symbols.sh

EXTRA_PROGRAMS += test/harness/programs/cm-transcript
if HAVE_RDMACM
GUEST_FILES += test/harness/programs/cm-transcript
endif
test_harness_programs_cm_transcript_SOURCES = \
	test/harness/programs/rdmacm/calls.c \
	test/harness/programs/rdmacm/lifetimes.c \
	test/harness/programs/rdmacm/scenarios.c \
	test/harness/programs/rdmacm/transcript.c test/harness/programs/rdmacm/transcript.h
test_harness_programs_cm_transcript_LDADD = $(RDMACM_LIBS) $(IBVERBS_LIBS)
