# SPDX-License-Identifier: BSD-2-Clause
# The preload that runs librdmacm programs over qplink. It needs librdmacm's headers alone.

if HAVE_RDMACM
if BUILD_SHARED
pkglib_LTLIBRARIES += rdmacm/libqplink-rdmacm.la
TESTS += test/unit/rdmacm_symbols.sh
endif
endif
rdmacm_libqplink_rdmacm_la_SOURCES = \
	rdmacm/address.c \
	rdmacm/alarm.c \
	rdmacm/call.c rdmacm/call.h \
	rdmacm/channel.c rdmacm/channel.h \
	rdmacm/connect.c \
	rdmacm/endpoint.c \
	rdmacm/event.c \
	rdmacm/id.c rdmacm/id.h \
	rdmacm/process.c rdmacm/process.h \
	rdmacm/qp.c \
	rdmacm/trailer.c rdmacm/trailer.h \
	rdmacm/translate.c rdmacm/translate.h \
	rdmacm/unsupported.c
rdmacm_libqplink_rdmacm_la_LIBADD = lib/libqplink.la $(IBVERBS_LIBS)
# Our calls to our own rdma_* must stay ours, whatever else is preloaded. A thread runs in here.
rdmacm_libqplink_rdmacm_la_LDFLAGS = $(PRELOAD_FLAGS) -Wl,-Bsymbolic-functions -Wl,-z,nodelete \
	-Wl,--version-script=$(srcdir)/rdmacm/rdmacm.map
EXTRA_rdmacm_libqplink_rdmacm_la_DEPENDENCIES = rdmacm/rdmacm.map
EXTRA_DIST += rdmacm/rdmacm.map test/unit/rdmacm_symbols.sh

EXTRA_PROGRAMS += test/vm/programs/cm-transcript
if HAVE_RDMACM
GUEST_FILES += test/vm/programs/cm-transcript
endif
test_vm_programs_cm_transcript_SOURCES = \
	test/vm/programs/rdmacm/calls.c \
	test/vm/programs/rdmacm/lifetimes.c \
	test/vm/programs/rdmacm/scenarios.c \
	test/vm/programs/rdmacm/transcript.c test/vm/programs/rdmacm/transcript.h
test_vm_programs_cm_transcript_LDADD = $(RDMACM_LIBS) $(IBVERBS_LIBS)
