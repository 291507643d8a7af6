# SPDX-License-Identifier: BSD-2-Clause

EXTRA_PROGRAMS += test/bench/bench-flood test/bench/bench-floor test/bench/bench-mesh test/bench/bench-plain test/bench/bench-rdmacm
GUEST_FILES += test/bench/bench-flood test/bench/bench-floor test/bench/bench-mesh test/bench/bench-plain test/bench/bench-rdmacm
BENCH_RIG = test/bench/counters.c test/bench/counters.h test/bench/rig.c test/bench/rig.h
test_bench_bench_flood_SOURCES = test/bench/flood.c $(BENCH_RIG)
test_bench_bench_flood_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
test_bench_bench_floor_SOURCES = test/bench/floor.c $(BENCH_RIG)
test_bench_bench_floor_LDADD = lib/common/libcommon.la proto/libproto.la $(IBVERBS_LIBS)
test_bench_bench_mesh_SOURCES = test/bench/mesh.c $(BENCH_RIG)
test_bench_bench_mesh_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
test_bench_bench_plain_SOURCES = test/bench/plain.c $(BENCH_RIG)
test_bench_bench_plain_LDADD = lib/libqplink.la $(IBVERBS_LIBS)
test_bench_bench_rdmacm_SOURCES = test/bench/rdmacm.c $(BENCH_RIG)
test_bench_bench_rdmacm_LDADD = $(RDMACM_LIBS) $(IBVERBS_LIBS)

EXTRA_LTLIBRARIES += test/bench/slow-verbs.la
GUEST_FILES += test/bench/slow-verbs.la
test_bench_slow_verbs_la_SOURCES = test/bench/slow-verbs.c
test_bench_slow_verbs_la_LDFLAGS = $(PRELOAD_FLAGS)

EXTRA_DIST += $(wildcard $(srcdir)/test/bench/*.py) test/bench/counted.sh
