# SPDX-License-Identifier: BSD-2-Clause
check_PROGRAMS += test/sim/sim
TESTS += test/sim/sim
test_sim_sim_SOURCES = \
	test/sim/app.c \
	test/sim/checks.c \
	test/sim/clients.c \
	test/sim/control.c \
	test/sim/daemon.c \
	test/sim/fabric.c \
	test/sim/host.c \
	test/sim/jobs.c \
	test/sim/main.c \
	test/sim/qp.c \
	test/sim/scenarios.c \
	test/sim/sim.h \
	test/sim/stream.c \
	test/sim/timing.h \
	test/sim/world.c
test_sim_sim_LDADD = lib/common/libcommon.la proto/libproto.la
