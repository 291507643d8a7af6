# SPDX-License-Identifier: BSD-2-Clause

EXTRA_LTLIBRARIES += test/harness/programs/lid-adapter.la
GUEST_FILES += test/harness/programs/lid-adapter.la
test_harness_programs_lid_adapter_la_SOURCES = test/harness/programs/lid-adapter.c
test_harness_programs_lid_adapter_la_LDFLAGS = $(PRELOAD_FLAGS)
test_harness_programs_lid_adapter_la_LIBADD = $(IBVERBS_LIBS) -ldl

EXTRA_LTLIBRARIES += test/harness/programs/rtr-trap.la
GUEST_FILES += test/harness/programs/rtr-trap.la
test_harness_programs_rtr_trap_la_SOURCES = test/harness/programs/rtr-trap.c
test_harness_programs_rtr_trap_la_LDFLAGS = $(PRELOAD_FLAGS)
test_harness_programs_rtr_trap_la_LIBADD = -ldl

EXTRA_LTLIBRARIES += test/harness/programs/faulty-fabric.la
GUEST_FILES += test/harness/programs/faulty-fabric.la
test_harness_programs_faulty_fabric_la_SOURCES = test/harness/programs/faulty-fabric.c
test_harness_programs_faulty_fabric_la_LDFLAGS = $(PRELOAD_FLAGS)
test_harness_programs_faulty_fabric_la_LIBADD = $(IBVERBS_LIBS) -ldl

EXTRA_PROGRAMS += test/harness/programs/bare-client
GUEST_FILES += test/harness/programs/bare-client

EXTRA_PROGRAMS += test/harness/programs/own-qps
GUEST_FILES += test/harness/programs/own-qps
test_harness_programs_own_qps_LDADD = lib/libqplink.la $(IBVERBS_LIBS)

EXTRA_PROGRAMS += test/harness/programs/puppet/puppet
GUEST_FILES += test/harness/programs/puppet/puppet
test_harness_programs_puppet_puppet_LDADD = lib/libqplink.la $(IBVERBS_LIBS) $(JSON_LIBS)
test_harness_programs_puppet_puppet_SOURCES = test/harness/programs/puppet/puppet.h
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/conn.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/control.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/data.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/datagram.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/events.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/lines.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/listener.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/main.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/mesh.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/pool.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/qp.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/query.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/script.c
test_harness_programs_puppet_puppet_SOURCES += test/harness/programs/puppet/traffic.c

EXTRA_PROGRAMS += test/harness/programs/udapl/dtest-partner test/harness/programs/udapl/dat-peer
GUEST_FILES += test/harness/programs/udapl/dtest-partner test/harness/programs/udapl/dat-peer
test_harness_programs_udapl_dtest_partner_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
test_harness_programs_udapl_dtest_partner_SOURCES = \
	test/harness/programs/udapl/dtest.c \
	test/harness/programs/udapl/dtestcm.c \
	test/harness/programs/udapl/partner.c \
	test/harness/programs/udapl/partner.h \
	test/harness/programs/udapl/side_channel.c
test_harness_programs_udapl_dat_peer_SOURCES = test/harness/programs/udapl/dat-peer.c
test_harness_programs_udapl_dat_peer_LDADD = -ldat2
EXTRA_DIST += test/harness/programs/udapl/sockets.py

EXTRA_LTLIBRARIES += test/harness/programs/udapl/held-disconnect.la
GUEST_FILES += test/harness/programs/udapl/held-disconnect.la
test_harness_programs_udapl_held_disconnect_la_SOURCES = test/harness/programs/udapl/held-disconnect.c
test_harness_programs_udapl_held_disconnect_la_LDFLAGS = $(PRELOAD_FLAGS)
test_harness_programs_udapl_held_disconnect_la_LIBADD = -ldl

EXTRA_DIST += $(wildcard $(addprefix $(srcdir)/test/harness/,*.md lab/*.py support/*.py))
EXTRA_DIST += $(wildcard $(addprefix $(srcdir)/test/vm/,*.py guests/*.py guests/boot/*))

EXTRA_LTLIBRARIES += test/harness/programs/heap-probe.la
GUEST_FILES += test/harness/programs/heap-probe.la
test_harness_programs_heap_probe_la_SOURCES = test/harness/programs/heap-probe.c
test_harness_programs_heap_probe_la_LDFLAGS = $(PRELOAD_FLAGS)
test_harness_programs_heap_probe_la_LIBADD = -ldl

EXTRA_PROGRAMS += test/harness/programs/stress/stress
GUEST_FILES += test/harness/programs/stress/stress
test_harness_programs_stress_stress_SOURCES = test/harness/programs/stress/stress.h \
	test/harness/programs/stress/main.c test/harness/programs/stress/churn.c \
	test/harness/programs/stress/fork.c test/harness/programs/stress/starve.c \
	test/harness/programs/stress/threads.c
test_harness_programs_stress_stress_LDADD = lib/libqplink.la $(IBVERBS_LIBS) -ldl
EXTRA_DIST += test/harness/README.md

EXTRA_PROGRAMS += test/harness/programs/conformance
GUEST_FILES += test/harness/programs/conformance
test_harness_programs_conformance_LDADD = $(IBVERBS_LIBS)

EXTRA_PROGRAMS += test/harness/programs/cm-ece
GUEST_FILES += test/harness/programs/cm-ece
test_harness_programs_cm_ece_LDADD = $(RDMACM_LIBS) $(IBVERBS_LIBS)
