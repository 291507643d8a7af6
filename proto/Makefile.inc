# SPDX-License-Identifier: BSD-2-Clause
noinst_LTLIBRARIES += proto/libproto.la
proto_libproto_la_SOURCES = \
	proto/address.c \
	proto/address.h \
	proto/conn.c \
	proto/contact.c \
	proto/contact.h \
	proto/container.h \
	proto/datagram.c \
	proto/datagram.h \
	proto/directory.c \
	proto/engine.c \
	proto/engine.h \
	proto/engine_private.h \
	proto/fault.c \
	proto/fault.h \
	proto/handshake.c \
	proto/handshake.h \
	proto/ipc.c \
	proto/ipc.h \
	proto/layout.c \
	proto/layout.h \
	proto/msg.h \
	proto/native.c \
	proto/native.h \
	proto/negotiate.c \
	proto/negotiate.h \
	proto/receive.c \
	proto/refusal.c \
	proto/refusal.h \
	proto/replay.c \
	proto/replay.h \
	proto/table.h \
	proto/timer.c \
	proto/timer.h \
	proto/timing.h \
	proto/udapl.c \
	proto/udapl.h \
	proto/wire.c \
	proto/wire.h
