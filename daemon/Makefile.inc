# SPDX-License-Identifier: BSD-2-Clause
sbin_PROGRAMS += daemon/qplinkd
daemon_qplinkd_LDADD = daemon/libsecurity.la \
	daemon/librdma.la lib/common/libcommon.la daemon/libconfig.la \
	proto/libproto.la $(EVENT_LIBS) $(SYSTEMD_LIBS)
daemon_qplinkd_SOURCES = \
	daemon/acceptor.c \
	daemon/acceptor.h \
	daemon/attempt.c \
	daemon/client.c \
	daemon/client.h \
	daemon/command.c \
	daemon/daemon.c \
	daemon/daemon.h \
	daemon/endpoint.c \
	daemon/endpoint.h \
	daemon/explain.c \
	daemon/explain.h \
	daemon/fair_queue.c \
	daemon/fair_queue.h \
	daemon/identity.c \
	daemon/identity.h \
	daemon/main.c \
	daemon/notify.c \
	daemon/notify.h \
	daemon/record.c \
	daemon/record.h \
	daemon/recovery.c \
	daemon/recovery.h \
	daemon/report/describe.c \
	daemon/report/describe.h \
	daemon/report/doctor.c \
	daemon/report/doctor.h \
	daemon/report/doctor_host.c \
	daemon/report/doctor_host.h \
	daemon/report/failures.c \
	daemon/report/failures.h \
	daemon/report/figures.c \
	daemon/report/figures.h \
	daemon/report/finding.c \
	daemon/report/finding.h \
	daemon/report/metrics.c \
	daemon/report/metrics.h \
	daemon/report/probe.c \
	daemon/report/probe.h \
	daemon/report/query.c \
	daemon/report/query.h \
	daemon/report/report.c \
	daemon/report/report.h \
	daemon/report/row.c \
	daemon/report/row.h \
	daemon/report/state.h \
	daemon/report/watch.c \
	daemon/report/watch.h \
	daemon/resolve.c \
	daemon/resolve.h \
	daemon/security/security.c \
	daemon/security/security.h \
	daemon/security/visibility.c \
	daemon/security/visibility.h \
	daemon/service.c \
	daemon/service.h \
	daemon/transport/channel.c \
	daemon/transport/channel.h \
	daemon/transport/native.c \
	daemon/transport/native.h \
	daemon/transport/scm.c \
	daemon/transport/scm.h \
	daemon/transport/scm_listen.c \
	daemon/transport/opening.c \
	daemon/transport/opening.h \
	daemon/transport/screen.c \
	daemon/transport/screen.h \
	daemon/transport/stream.c \
	daemon/transport/stream.h \
	daemon/transport/tcp.c \
	daemon/transport/transport.c \
	daemon/transport/transport.h \
	daemon/transport/ucm.c \
	daemon/transport/ud.c \
	daemon/transport/ud.h \
	daemon/transport/ud_greeting.c \
	daemon/transport/udapl.c \
	daemon/transport/udapl.h \
	daemon/unix_socket.c \
	daemon/unix_socket.h \
	daemon/user.c \
	daemon/user.h

TESTS += test/unit/test_qplinkd.py
