# SPDX-License-Identifier: BSD-2-Clause

# What people read and write, which the command needs too.
noinst_LTLIBRARIES += proto/libtext.la
proto_libtext_la_SOURCES = \
	proto/text/key_file.c proto/text/key_file.h \
	proto/text/printable.c proto/text/printable.h \
	proto/text/quantity.c proto/text/quantity.h

# The formats and the negotiation, which is all that the client library needs.
noinst_LTLIBRARIES += proto/libformats.la
proto_libformats_la_LIBADD = proto/libtext.la
proto_libformats_la_SOURCES = \
	proto/base/address.c proto/base/address.h \
	proto/base/container.h \
	proto/base/extension.h \
	proto/base/fault.c proto/base/fault.h \
	proto/base/replay.c proto/base/replay.h \
	proto/base/table.c proto/base/table.h \
	proto/base/timer.c proto/base/timer.h \
	proto/base/timing.h \
	proto/base/wire.h \
	proto/qp/layout.h \
	proto/qp/negotiate.c proto/qp/negotiate.h \
	proto/codec/msg.h \
	proto/codec/native.c proto/codec/native.h \
	proto/codec/refusal.c proto/codec/refusal.h \
	proto/codec/udapl.c proto/codec/udapl.h \
	proto/ipc/ipc.c proto/ipc/ipc.h \
	proto/base/transport.c proto/base/transport.h \
	proto/ipc/label.c proto/ipc/label.h \
	proto/ipc/mailbox.c proto/ipc/mailbox.h \
	proto/ipc/record.c proto/ipc/record.h

# The same with the engine, for the daemon.
noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_LIBADD = proto/libformats.la
proto_libproto_la_SOURCES = \
	proto/qp/deciders.c proto/qp/deciders.h \
	proto/engine/claim.c \
	proto/engine/conn.c \
	proto/engine/contact.c proto/engine/contact.h \
	proto/engine/datagram.c proto/engine/datagram.h \
	proto/engine/directory.c \
	proto/engine/engine.c proto/engine/engine.h \
	proto/engine/engine_private.h \
	proto/engine/handshake.c proto/engine/handshake.h \
	proto/engine/pacing.c proto/engine/pacing.h \
	proto/engine/path_trial.c proto/engine/path_trial.h \
	proto/engine/paths.c proto/engine/paths.h \
	proto/engine/peer_state.c \
	proto/engine/receive.c

PROTO_TESTS = \
	test/unit/address_test \
	test/unit/contact_test \
	test/unit/datagram_test \
	test/unit/directory_test \
	test/unit/engine_test \
	test/unit/extension_test \
	test/unit/handshake_test \
	test/unit/ipc_test \
	test/unit/mailbox_test \
	test/unit/native_test \
	test/unit/negotiate_test \
	test/unit/orphan_test \
	test/unit/path_trial_test \
	test/unit/record_test \
	test/unit/timer_test
check_PROGRAMS += $(PROTO_TESTS)
TESTS += $(PROTO_TESTS)
noinst_HEADERS += test/unit/proto_test.h
PROTO_TEST_LIBS = proto/libproto.la $(CMOCKA_LIBS)
test_unit_address_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_contact_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_datagram_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_directory_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_engine_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_extension_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_handshake_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_ipc_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_mailbox_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_native_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_negotiate_test_LDADD = lib/common/libcommon.la $(PROTO_TEST_LIBS)
test_unit_orphan_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_path_trial_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_record_test_LDADD = $(PROTO_TEST_LIBS)
test_unit_timer_test_LDADD = $(PROTO_TEST_LIBS)

check_PROGRAMS += test/unit/udapl_test
TESTS += test/unit/udapl_test
test_unit_udapl_test_SOURCES = test/unit/udapl_test.c test/unit/udapl_captures.h
test_unit_udapl_test_LDADD = $(PROTO_TEST_LIBS)
