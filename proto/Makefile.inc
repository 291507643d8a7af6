# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/base/address.c \
	proto/base/address.h \
	proto/engine/conn.c \
	proto/engine/contact.c \
	proto/engine/contact.h \
	proto/base/container.h \
	proto/engine/datagram.c \
	proto/engine/datagram.h \
	proto/engine/directory.c \
	proto/engine/engine.c \
	proto/engine/engine.h \
	proto/engine/engine_private.h \
	proto/base/fault.c \
	proto/base/fault.h \
	proto/engine/handshake.c \
	proto/engine/handshake.h \
	proto/ipc/ipc.c \
	proto/ipc/ipc.h \
	proto/qp/layout.c \
	proto/qp/layout.h \
	proto/codec/msg.h \
	proto/codec/native.c \
	proto/codec/native.h \
	proto/qp/negotiate.c \
	proto/qp/negotiate.h \
	proto/engine/receive.c \
	proto/codec/refusal.c \
	proto/codec/refusal.h \
	proto/base/replay.c \
	proto/base/replay.h \
	proto/base/table.h \
	proto/base/timer.c \
	proto/base/timer.h \
	proto/base/timing.h \
	proto/codec/udapl.c \
	proto/codec/udapl.h \
	proto/base/wire.c \
	proto/base/wire.h
