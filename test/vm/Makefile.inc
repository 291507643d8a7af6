# SPDX-License-Identifier: BSD-2-Clause

EXTRA_LTLIBRARIES += test/vm/programs/lid-adapter.la
GUEST_FILES += test/vm/programs/lid-adapter.la
test_vm_programs_lid_adapter_la_SOURCES = test/vm/programs/lid-adapter.c
test_vm_programs_lid_adapter_la_LDFLAGS = $(PRELOAD_FLAGS)
test_vm_programs_lid_adapter_la_LIBADD = $(IBVERBS_LIBS) -ldl

EXTRA_LTLIBRARIES += test/vm/programs/rtr-trap.la
GUEST_FILES += test/vm/programs/rtr-trap.la
test_vm_programs_rtr_trap_la_SOURCES = test/vm/programs/rtr-trap.c
test_vm_programs_rtr_trap_la_LDFLAGS = $(PRELOAD_FLAGS)

EXTRA_LTLIBRARIES += test/vm/programs/faulty-fabric.la
GUEST_FILES += test/vm/programs/faulty-fabric.la
test_vm_programs_faulty_fabric_la_SOURCES = test/vm/programs/faulty-fabric.c
test_vm_programs_faulty_fabric_la_LDFLAGS = $(PRELOAD_FLAGS)
test_vm_programs_faulty_fabric_la_LIBADD = $(IBVERBS_LIBS) -ldl

EXTRA_PROGRAMS += test/vm/programs/bare-client
GUEST_FILES += test/vm/programs/bare-client

EXTRA_PROGRAMS += test/vm/programs/puppet/puppet
GUEST_FILES += test/vm/programs/puppet/puppet
test_vm_programs_puppet_puppet_LDADD = lib/libqplink.la $(IBVERBS_LIBS) $(JSON_LIBS)
test_vm_programs_puppet_puppet_SOURCES = test/vm/programs/puppet/puppet.h
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/conn.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/data.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/datagram.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/events.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/lines.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/listener.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/main.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/qp.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/query.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/script.c
test_vm_programs_puppet_puppet_SOURCES += test/vm/programs/puppet/traffic.c

EXTRA_PROGRAMS += test/vm/programs/udapl/dtest-partner test/vm/programs/udapl/dat-peer
GUEST_FILES += test/vm/programs/udapl/dtest-partner test/vm/programs/udapl/dat-peer
test_vm_programs_udapl_dtest_partner_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
test_vm_programs_udapl_dtest_partner_SOURCES = \
	test/vm/programs/udapl/dtest.c \
	test/vm/programs/udapl/dtestcm.c \
	test/vm/programs/udapl/partner.c \
	test/vm/programs/udapl/partner.h \
	test/vm/programs/udapl/side_channel.c
test_vm_programs_udapl_dat_peer_SOURCES = test/vm/programs/udapl/dat-peer.c
test_vm_programs_udapl_dat_peer_LDADD = -ldat2
EXTRA_DIST += test/vm/programs/udapl/sockets.py

EXTRA_LTLIBRARIES += test/vm/programs/udapl/held-disconnect.la
GUEST_FILES += test/vm/programs/udapl/held-disconnect.la
test_vm_programs_udapl_held_disconnect_la_SOURCES = test/vm/programs/udapl/held-disconnect.c
test_vm_programs_udapl_held_disconnect_la_LDFLAGS = $(PRELOAD_FLAGS)
test_vm_programs_udapl_held_disconnect_la_LIBADD = -ldl

EXTRA_DIST += $(wildcard $(addprefix $(srcdir)/test/vm/,*.py lab/*.py lab/boot/* support/*.py))

EXTRA_LTLIBRARIES += test/vm/programs/heap-probe.la
GUEST_FILES += test/vm/programs/heap-probe.la
test_vm_programs_heap_probe_la_SOURCES = test/vm/programs/heap-probe.c
test_vm_programs_heap_probe_la_LDFLAGS = $(PRELOAD_FLAGS)
test_vm_programs_heap_probe_la_LIBADD = -ldl

EXTRA_PROGRAMS += test/vm/programs/stress/stress
GUEST_FILES += test/vm/programs/stress/stress
THREADED_GUEST_FILES += test/vm/programs/stress/stress
test_vm_programs_stress_stress_SOURCES = test/vm/programs/stress/stress.h \
	test/vm/programs/stress/main.c test/vm/programs/stress/churn.c \
	test/vm/programs/stress/fork.c test/vm/programs/stress/starve.c \
	test/vm/programs/stress/threads.c
test_vm_programs_stress_stress_LDADD = lib/libqplink.la $(IBVERBS_LIBS) -ldl
